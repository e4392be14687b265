"""Measure an online `mycat-rs reshard` from 4 murmur nodes to 5 against `copy`, in a throw-away MariaDB.

The fifth node is on a dataHost of its own, so every batch is a two-phase commit. Each round runs both
commands on the same rows, with no clients and beside each load of point selects. It prints the medians
as Markdown.
"""

import argparse
import json
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import TypeVar

from proxy.command import BINARY_HELP, launch, program
from proxy.servers import DATABASE, PASSWORD, USER, BenchmarkError, Rig, Server, run

LOADS = {
    "none": [],
    "64 busy": ["--threads=64"],
    "16 busy": ["--threads=16"],
    "1,000 selects a second": ["--threads=8", "--rate=1000"],
}
COLUMNS = "id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL"
SELECTS = Path(__file__).with_suffix(".lua")
CONNECTING_SECONDS = 0.5
# A server that takes less CPU than this in a second has purged what was deleted.
IDLE_NANOSECONDS = 10_000_000
T = TypeVar("T")


def write_layout(conf: Path, backend: Server, count: int) -> None:
    writer = f'<writeHost host="w" url="127.0.0.1:{backend.port}" user="{USER}" password="{PASSWORD}"/>'
    hosts = "".join(
        f'<dataHost name="host{index}" maxCon="100" minCon="8" balance="0" dbType="mysql" dbDriver="native">'
        f"<heartbeat>select 1</heartbeat>{writer}</dataHost>"
        for index in range(2)
    )
    nodes = "".join(f'<dataNode name="dn{i}" dataHost="host{i // 4}" database="shard{i}"/>' for i in range(5))
    table = f'<table name="sbtest1" dataNode="dn$0-{count - 1}" rule="by-id"/>'
    schema = f'<schema name="{DATABASE}">{table}</schema>{nodes}{hosts}'
    rule = (
        '<tableRule name="by-id"><rule><columns>id</columns><algorithm>ring</algorithm></rule></tableRule>'
        '<function name="ring" class="io.mycat.route.function.PartitionByMurmurHash">'
        f'<property name="count">{count}</property></function>'
    )
    for root, body in [("schema", schema), ("rule", rule)]:
        text = f'<mycat:{root} xmlns:mycat="http://io.mycat/">{body}</mycat:{root}>'
        (conf / f"{root}.xml").write_text(text)


class Cluster:
    def __init__(self, rig: Rig, binary: Path, rows: int) -> None:
        self.backend, self.rows, self.folder = rig.mariadb("--innodb-buffer-pool-size=1G"), rows, rig.dir
        self.backend.sql("".join(f"CREATE DATABASE shard{index};" for index in range(5)))
        self.proxy = rig.mycat(self.backend, binary)
        self.conf = rig.dir / self.proxy.name / "conf"
        self.program = [str(binary), "--conf", str(self.conf)]
        write_layout(self.conf, self.backend, 4)
        run([*self.program, "reload"])
        self.proxy.sql(f"CREATE TABLE sbtest1 ({COLUMNS})")
        values = f"seq, seq % 1000, REPEAT(SHA1(seq), 3), SHA1(seq) FROM seq_1_to_{rows}"
        self.backend.sql(f"CREATE TABLE sbtest1 ({COLUMNS}); INSERT INTO sbtest1 SELECT {values}")
        self.copy(self.proxy, DATABASE)
        self.reset()

    def copy(self, target: Server, database: str) -> float:
        """Copies the unsharded table with 4 channels, and gives the rows a second."""

        def plugin(name: str, server: Server, database: str) -> dict[str, object]:
            url = f"jdbc:mysql://127.0.0.1:{server.port}/{database}"
            place = {"column": ["*"], "connection": [{"jdbcUrl": url, "table": ["sbtest1"]}]}
            return {"name": name, "parameter": {"username": USER, "password": PASSWORD, **place}}

        reader, writer = (
            plugin("mysqlreader", self.backend, DATABASE),
            plugin("mysqlwriter", target, database),
        )
        job = {"setting": {"speed": {"channel": 4}}, "content": [{"reader": reader, "writer": writer}]}
        (self.folder / "job.json").write_text(json.dumps({"job": job}))
        started = time.monotonic()
        run([*self.program, "copy", str(self.folder / "job.json")])
        return self.rows / (time.monotonic() - started)

    def plain_copy(self) -> float:
        return self.copy(self.backend, "target")

    def reshard(self, count: int = 5) -> float:
        """Gives the rows moved a second, over the whole command."""
        write_layout(self.conf, self.backend, count)
        started = time.monotonic()
        plan = run([*self.program, "reshard", "--yes"]).decode()
        return int(plan.split()[1].replace(",", "")) / (time.monotonic() - started)

    def reset(self) -> None:
        """Four shards as if just loaded, nothing on the fifth node or in the copy, and an idle server."""
        run([*self.program, "verify"])
        if int(self.proxy.sql("SELECT COUNT(*) FROM sbtest1")) != self.rows:
            raise BenchmarkError("rows were lost or doubled")
        if self.backend.sql("SHOW TABLES FROM shard4 LIKE 'sbtest1'"):
            self.reshard(4)
            self.backend.sql("".join(f"ALTER TABLE shard{index}.sbtest1 FORCE;" for index in range(4)))
            self.backend.sql("DROP TABLE shard4.sbtest1")
        self.backend.sql(f"CREATE OR REPLACE DATABASE target; CREATE TABLE target.sbtest1 ({COLUMNS})")
        while True:
            before = self.backend.cpu_nanoseconds()
            time.sleep(1.2)
            if self.backend.cpu_nanoseconds() - before < IDLE_NANOSECONDS:
                return

    def beside(self, load: list[str], work: Callable[[], T]) -> tuple[T, float]:
        """Also gives the 99th percentile of the selects over all of that time, in milliseconds."""
        stop = self.folder / "stop"
        stop.unlink(missing_ok=True)
        options = [f"--table-size={self.rows}", "--time=0", "--percentile=99", *load]
        with ThreadPoolExecutor() as pool:
            report = pool.submit(self.proxy.sysbench, str(SELECTS), *options, "run")
            try:
                time.sleep(CONNECTING_SECONDS)
                outcome = work()
            finally:
                stop.touch()
        if found := re.search(r"99th percentile:\s+([\d.]+)", report.result()):
            return outcome, float(found[1])
        raise BenchmarkError(f"no percentile in {report.result()}")

    def round(self, load: list[str], seconds: int) -> dict[str, float]:
        rates, slowdowns, figures = {}, {}, {}
        if load:
            _, figures["p99 at rest, ms"] = self.beside(load, lambda: time.sleep(seconds))
        for name, work in {"`copy`": self.plain_copy, "`reshard`": self.reshard}.items():
            if load:
                rates[name], p99 = self.beside(load, work)
                slowdowns[f"p99 beside {name} / at rest"] = p99 / figures["p99 at rest, ms"]
            else:
                rates[name] = work()
            self.reset()
        figures |= {f"{name}, rows a second": rate for name, rate in rates.items()}
        return figures | {"`reshard` / `copy`": rates["`reshard`"] / rates["`copy`"]} | slowdowns


def printed(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/reshard", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=5, help="of point selects at rest")
    parser.add_argument("--clients", choices=LOADS, action="append", help="all, unless given")
    parser.add_argument("--binary", type=Path, help=BINARY_HELP)
    arguments = parser.parse_args()
    binary = program(arguments.binary)
    with Rig() as rig:
        cluster = Cluster(rig, binary, arguments.rows)
        print("| Clients | Measure | Median | Range |\n|---|---|---|---|")
        for clients in arguments.clients or LOADS:
            rounds = [cluster.round(LOADS[clients], arguments.seconds) for _ in range(arguments.rounds)]
            for name in rounds[0]:
                values = [each[name] for each in rounds]
                middle, least, most = (printed(choose(values)) for choose in (median, min, max))
                print(f"| {clients} | {name} | {middle} | {least} to {most} |", flush=True)


if __name__ == "__main__":
    launch("benches/reshard", main)
