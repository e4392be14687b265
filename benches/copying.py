"""Measure `mycat-rs copy` and `mycat-rs split` on a table keyed by UUID, in a throw-away MariaDB server.

`speed` copies the table into another database of the same server with each tool in turn, checks every
copy by CHECKSUM TABLE, and prints the median of the rounds. `split` cuts the table, counts the rows of
each part, and then copies it once. Both print Markdown.
"""

import argparse
import json
import os
import shlex
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from proxy.command import BINARY_HELP, launch, program
from proxy.servers import DATABASE, PASSWORD, USER, BenchmarkError, Rig, Server, run

CHANNELS = 4
PARTS = 5
SERVER_OPTIONS = [
    "--innodb-buffer-pool-size=4G",
    "--innodb-log-file-size=1G",
    "--innodb-flush-log-at-trx-commit=1",
]
TABLE = """CREATE TABLE orders (
    id CHAR(36) PRIMARY KEY, customer INT NOT NULL, amount DECIMAL(12,2) NOT NULL,
    status VARCHAR(16) NOT NULL, note VARCHAR(100), created DATETIME NOT NULL)"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mebibytes: float


def load(server: Server, rows: int) -> None:
    uuid = "INSERT(INSERT(INSERT(INSERT(MD5(seq), 9, 0, '-'), 14, 0, '-'), 19, 0, '-'), 24, 0, '-')"
    server.sql(
        f"""{TABLE}; SET sort_buffer_size = 512 * 1024 * 1024;
        INSERT INTO orders SELECT {uuid} AS id, seq % 100000, seq % 99999 / 100,
            ELT(1 + seq % 3, 'new', 'paid', 'shipped'), IF(seq % 10 = 0, NULL, SHA1(seq)),
            '2024-01-01' + INTERVAL seq SECOND
        FROM seq_1_to_{rows} ORDER BY id; ANALYZE TABLE orders"""
    )


def commands(server: Server, binary: Path, folder: Path) -> dict[str, str]:
    """For each tool, a shell command that copies `orders` into the database `target`."""

    def plugin(name: str, database: str) -> dict[str, object]:
        connection = {"jdbcUrl": f"jdbc:mysql://127.0.0.1:{server.port}/{database}", "table": ["orders"]}
        account = {"username": USER, "password": PASSWORD}
        return {"name": name, "parameter": {**account, "column": ["*"], "connection": [connection]}}

    content = {"reader": plugin("mysqlreader", DATABASE), "writer": plugin("mysqlwriter", "target")}
    job = folder / "job.json"
    job.write_text(json.dumps({"job": {"setting": {"speed": {"channel": CHANNELS}}, "content": [content]}}))
    client = f"--no-defaults -h127.0.0.1 -P{server.port} -u{USER} -p{PASSWORD} --skip-ssl"
    login = f"-h 127.0.0.1 -P {server.port} -u {USER} -p {PASSWORD} -t {CHANNELS}"
    dump = shlex.quote(str(folder / "dump"))
    return {
        "`mariadb-dump \\| mariadb`": f"mariadb-dump {client} {DATABASE} orders | mariadb {client} target",
        "mydumper, myloader": f"mydumper {login} -B {DATABASE} -F 8 -o {dump}"
        f" && myloader {login} -B target -o -d {dump}",
        "`mycat-rs copy`": shlex.join([str(binary), "copy", str(job)]),
    }


def measure(server: Server, command: str, folder: Path) -> Cost:
    server.sql(f"DROP DATABASE IF EXISTS target; CREATE DATABASE target; USE target; {TABLE}")
    run(["rm", "-rf", str(folder / "dump")])
    started = time.monotonic()
    _, status, usage = os.wait4(os.posix_spawnp("bash", ["bash", "-c", command], os.environ), 0)
    seconds = time.monotonic() - started
    checksums = server.sql("CHECKSUM TABLE orders, target.orders").split()[1::2]
    if status != 0 or checksums[0] != checksums[1]:
        raise BenchmarkError(f"{command.split()[0]} did not copy the table")
    return Cost(seconds, usage.ru_maxrss / 1024)


def compare(server: Server, tools: dict[str, str], folder: Path, rows: int, rounds: int) -> None:
    results = [[measure(server, command, folder) for command in tools.values()] for _ in range(rounds)]
    print("| Tool | Rows a second | Multiple of the first (range) | Peak memory |\n|---|---|---|---|")
    for place, name in enumerate(tools):
        rate = rows / median(costs[place].seconds for costs in results)
        ratios = [costs[0].seconds / costs[place].seconds for costs in results]
        memory = max(costs[place].peak_mebibytes for costs in results)
        spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {name} | {rate:,.0f} | {spread} | {memory:.0f} MiB |")


def split(server: Server, binary: Path, rows: int) -> None:
    url = f"mysql://{USER}:{PASSWORD}@127.0.0.1:{server.port}/{DATABASE}"
    started = time.monotonic()
    lines = run([str(binary), "split", "--url", url, "--table", "orders", "--parts", str(PARTS)])
    seconds = time.monotonic() - started
    predicates = lines.decode().splitlines()
    counts = [int(server.sql(f"SELECT COUNT(*) FROM orders WHERE {each}")) for each in predicates]
    print("| Predicate | Rows |\n|---|---|")
    for predicate, count in zip(predicates, counts, strict=True):
        print(f"| `{predicate.replace('`', '')}` | {count:,} |")
    print(f"| All | {sum(counts):,} |\n\nThe split took {seconds:.1f} s.", flush=True)
    if sum(counts) != rows:
        raise BenchmarkError(f"the parts do not add up to {rows:,}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/copy", description=__doc__)
    parser.add_argument("what", choices=["speed", "split"], nargs="?", default="speed")
    parser.add_argument("--rows", type=int, help="default: 1 million for speed, 8 million for split")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--binary", type=Path, help=BINARY_HELP)
    arguments = parser.parse_args()
    rows = arguments.rows or {"speed": 1_000_000, "split": 8_000_000}[arguments.what]
    binary = program(arguments.binary)
    with Rig() as rig:
        print(f"Loading {rows:,} rows...", file=sys.stderr)
        server = rig.mariadb(*SERVER_OPTIONS)
        load(server, rows)
        tools = commands(server, binary, rig.dir)
        if arguments.what == "speed":
            compare(server, tools, rig.dir, rows, arguments.rounds)
        else:
            split(server, binary, rows)
            cost = measure(server, tools["`mycat-rs copy`"], rig.dir)
            print(f"The copy took {cost.seconds:.1f} s and {cost.peak_mebibytes:.0f} MiB.")


if __name__ == "__main__":
    launch("benches/copy", main)
