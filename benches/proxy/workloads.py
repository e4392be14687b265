"""The kinds of load, and the workloads that have a target."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from .data import ROWS, take_inserted
from .servers import BenchmarkError, Server, number_after


@dataclass(frozen=True)
class Work:
    units: int
    seconds: float


# Called with the proxy, the server behind it and a size (1 is about a second of work).
# It checks the answers.
Load = Callable[[Server, Server, int], Work]


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    unit: str
    load: Load
    target: float | None = None


def timed_sql(server: Server, statements: str) -> tuple[bytes, float]:
    started = time.perf_counter()
    return server.sql(statements), time.perf_counter() - started


def same_rows(statements: str, proxy: Server, backend: Server) -> float:
    """Gives the seconds that the statements take through the proxy."""
    output, seconds = timed_sql(proxy, statements)
    if sorted(output.splitlines()) != sorted(backend.sql(statements).splitlines()):
        raise BenchmarkError(f"{proxy.name} gave other rows than the server")
    return seconds


def answers(query: str) -> Load:
    return lambda proxy, backend, size: Work(size, same_rows(f"{query};" * size, proxy, backend))


def sysbench(script: str, *options: str, clients: int = 64) -> Load:
    def load(proxy: Server, _backend: Server, size: int) -> Work:
        fixed = [f"--table-size={ROWS}", "--rand-type=uniform", f"--threads={clients}", f"--time={size}"]
        report = proxy.sysbench(script, *fixed, *options, "run")
        elapsed = report.partition("total time:")[2].partition("s")[0]
        return Work(number_after("queries:", report), float(elapsed))

    return load


def scan(query: str, *, ordered: bool) -> Load:
    def load(proxy: Server, backend: Server, size: int) -> Work:
        expected, seconds = backend.sql(query).splitlines(), 0.0
        for _ in range(2 * size):
            output, elapsed = timed_sql(proxy, query)
            rows, seconds = output.splitlines(), seconds + elapsed
            if (rows != expected) if ordered else (sorted(rows) != sorted(expected)):
                raise BenchmarkError(f"{proxy.name} gave other rows than the server for {query}")
        return Work(2 * size * len(expected), seconds)

    return load


def stores(statements: str, rows: int, proxy: Server, backend: Server) -> Work:
    _, seconds = timed_sql(proxy, statements)
    if (stored := take_inserted(backend)) != rows:
        raise BenchmarkError(f"{proxy.name} stored {stored} of {rows} rows")
    return Work(rows, seconds)


def insert(rows_each: int, rows_per_size: int = 50_000) -> Load:
    def load(proxy: Server, backend: Server, size: int) -> Work:
        keys = range(1, rows_per_size * size + 1)
        rows = [f"({key},{key % 997},'{key:0119}','{key:059}')" for key in keys]
        batches = (",".join(rows[start : start + rows_each]) for start in range(0, len(rows), rows_each))
        statements = "".join(f"INSERT INTO inserted (id,k,c,pad) VALUES {batch};\n" for batch in batches)
        return stores(statements, len(rows), proxy, backend)

    return load


HEADLINE = [
    Workload(
        "point-text",
        "Point select, text, 64 clients",
        unit="query",
        target=0.6,
        load=sysbench("oltp_point_select", "--db-ps-mode=disable"),
    ),
    Workload(
        "point-prepared",
        "Point select, prepared, 64 clients",
        unit="query",
        target=0.6,
        load=sysbench("oltp_point_select", "--db-ps-mode=auto"),
    ),
    Workload(
        "scan",
        "Full scan",
        unit="row",
        target=1.3,
        load=scan("SELECT * FROM sbtest1", ordered=False),
    ),
    Workload(
        "merge",
        "Scan with ordered merge",
        unit="row",
        target=2.5,
        load=scan("SELECT * FROM sbtest1 ORDER BY id", ordered=True),
    ),
    Workload(
        "insert",
        "1,000-row INSERT across shards",
        unit="row",
        target=5,
        load=insert(1000),
    ),
]
