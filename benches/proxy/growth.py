"""How time grows with ten times the rows, and throughput with a second core."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .data import LARGE_ROWS
from .servers import Server
from .workloads import Load, answers, insert, sysbench

QUERIES = {
    "Scan": "SELECT * FROM large WHERE id <= {}",
    "Ordered merge": "SELECT * FROM large WHERE id <= {} ORDER BY id",
    "GROUP BY, a group for each row": "SELECT buyer, AVG(total) FROM large WHERE id <= {} GROUP BY 1",
    "OFFSET": "SELECT * FROM large ORDER BY id LIMIT {}, 10",
    "Gathered join": (
        "SELECT COUNT(*), SUM(b.total) FROM large a JOIN large b ON b.id = a.buyer WHERE a.id <= {}"
    ),
}


def seconds(load: Load, proxy: Server, backend: Server) -> float:
    return min(load(proxy, backend, 1).seconds for _ in range(2))


def by_size(proxy: Server, relay: Server, backend: Server) -> Iterator[list[str]]:
    """For each kind of work: its time at two sizes, their ratio, and that ratio through the relay."""
    sizes = [LARGE_ROWS // 10, LARGE_ROWS]
    loads = {name: [answers(query.format(size)) for size in sizes] for name, query in QUERIES.items()}
    loads["Five INSERTs"] = [insert(size // 20, rows_per_size=size // 4) for size in sizes]
    for name, pair in loads.items():
        (small, large), plain = ([seconds(load, each, backend) for load in pair] for each in (proxy, relay))
        times = [f"{each * 1000:.0f} ms" for each in (small, large)]
        yield [name, *times, f"{large / small:.1f}", f"{plain[1] / plain[0]:.1f}"]


def confine(pid: int, cores: set[int]) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cores)


def rate_on(cores: set[int], proxy: Server, backend: Server) -> float:
    """Point selects a second, with the proxy, the server and the load all sharing these cores."""
    for pid in (os.getpid(), proxy.pid, backend.pid):
        confine(pid, cores)
    rounds = [sysbench("oltp_point_select", "--db-ps-mode=disable")(proxy, backend, 2) for _ in range(3)]
    return sorted(work.units / work.seconds for work in rounds)[1]
