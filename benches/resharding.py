"""Measure an online `mycat-rs reshard` from 4 murmur nodes to 5 and back, in a throw-away MariaDB server.

The fifth node is on a dataHost of its own, so every batch is a two-phase commit. Each round copies the
same rows with `copy`, reshards there and back with no clients, and does so again beside sysbench's
point selects, heavy and light. It prints the medians as Markdown.
"""

import argparse
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from proxy.command import BINARY_HELP, launch, program
from proxy.servers import DATABASE, PASSWORD, USER, BenchmarkError, Rig, Server, run

LOADS = {"16 busy clients": ["--threads=16"], "1,000 selects a second": ["--threads=8", "--rate=1000"]}
COLUMNS = "id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL"


@dataclass(frozen=True)
class Run:
    """One whole `reshard` command, with its survey."""

    moved_rows: int
    table_rows: int
    seconds: float


def rates(name: str, runs: list[Run]) -> dict[str, float]:
    seconds = sum(each.seconds for each in runs)
    return {
        f"{name}, moved rows a second": sum(each.moved_rows for each in runs) / seconds,
        f"{name}, table rows a second": sum(each.table_rows for each in runs) / seconds,
    }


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
        self.backend.sql(f"CREATE DATABASE target; CREATE TABLE target.sbtest1 ({COLUMNS})")
        rate = self.copy(self.backend, "target")
        self.backend.sql("DROP DATABASE target")
        return rate

    def reshard(self, count: int) -> Run:
        write_layout(self.conf, self.backend, count)
        started = time.monotonic()
        plan = run([*self.program, "reshard", "--yes"]).decode()
        return Run(int(plan.split()[1].replace(",", "")), self.rows, time.monotonic() - started)

    def p99(self, load: list[str], seconds: int) -> float:
        """In microseconds."""
        fixed = [f"--table-size={self.rows}", "--rand-type=uniform", "--db-ps-mode=disable"]
        measure = [f"--time={seconds}", "--percentile=99"]
        report = self.proxy.sysbench("oltp_point_select", *fixed, *load, *measure, "run")
        if found := re.search(r"99th percentile:\s+([\d.]+)", report):
            return 1000 * float(found[1])
        raise BenchmarkError(f"no percentile in {report}")

    def p99_while_resharding(self, load: list[str], seconds: int) -> tuple[float, list[Run]]:
        """The median over the spells of load that it takes to reshard there and back."""
        with ThreadPoolExecutor() as pool:
            runs, spells = pool.submit(lambda: [self.reshard(5), self.reshard(4)]), []
            while not runs.done():
                spells.append(self.p99(load, seconds))
            return median(spells), runs.result()

    def round(self, seconds: int) -> dict[str, float]:
        figures = {"`copy`, rows a second": self.plain_copy()}
        figures |= rates("4 nodes to 5", [self.reshard(5)]) | rates("5 nodes to 4", [self.reshard(4)])
        for name, load in LOADS.items():
            figures[f"{name}: p99 at rest, µs"] = self.p99(load, seconds)
            figures[f"{name}: p99 while resharding, µs"], runs = self.p99_while_resharding(load, seconds)
            figures |= rates(f"{name}: resharding", runs)
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/reshard", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=5, help="of each spell of point selects")
    parser.add_argument("--binary", type=Path, help=BINARY_HELP)
    arguments = parser.parse_args()
    binary = program(arguments.binary)
    with Rig() as rig:
        cluster = Cluster(rig, binary, arguments.rows)
        rounds = [cluster.round(arguments.seconds) for _ in range(arguments.rounds)]
        run([*cluster.program, "verify"])
        if int(cluster.proxy.sql("SELECT COUNT(*) FROM sbtest1")) != arguments.rows:
            raise BenchmarkError("rows were lost or doubled")
    print("| Measure | Median | Range |\n|---|---|---|")
    for name in rounds[0]:
        values = [each[name] for each in rounds]
        print(f"| {name} | {median(values):,.0f} | {min(values):,.0f} to {max(values):,.0f} |")


if __name__ == "__main__":
    launch("benches/reshard", main)
