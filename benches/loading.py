"""Measure LOAD DATA LOCAL into four shards of a throw-away server, and into one table of it directly.

The proxy is timed with the server's local_infile on and off. The three ways take turns; the table has the
median of the rounds.
"""

import argparse
import os
import random
import time
from pathlib import Path
from statistics import median

from proxy.command import BINARY_HELP, launch, program
from proxy.data import COPIES, SHARDS, take_inserted
from proxy.servers import DATABASE, PASSWORD, USER, BenchmarkError, Rig, Server, free_port, run

COLUMNS = "id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL"


class LoadRig(Rig):
    def mysql(self) -> Server:
        common = [os.environ["MYCAT_MYSQLD"], "--no-defaults", f"--datadir={self.dir}/data"]
        common += ["--user=root"] if os.geteuid() == 0 else []
        account = self.dir / "account.sql"
        account.write_text(
            f"CREATE DATABASE {DATABASE};\n"
            f"CREATE USER {USER} IDENTIFIED WITH mysql_native_password BY '{PASSWORD}';\n"
            f"GRANT ALL ON *.* TO {USER};\n"
        )
        run([*common, "--initialize-insecure"])
        port = free_port()
        options = [f"--port={port}", f"--socket={self.dir}/socket", f"--init-file={account}"]
        options += ["--bind-address=127.0.0.1", "--mysqlx=OFF", "--mysql-native-password=ON"]
        options += ["--innodb-buffer-pool-size=512M", "--innodb-flush-log-at-trx-commit=2"]
        return self._start("MySQL", port, [*common, *options])


def write_rows(file: Path, count: int) -> None:
    """Lines of about 200 bytes, like sysbench's rows."""
    dice = random.Random(1)
    with file.open("w") as lines:
        for number in range(1, count + 1):
            long, short = dice.randbytes(60).hex(), dice.randbytes(30).hex()
            lines.write(f"{number}\t{dice.randrange(count)}\t{long}\t{short}\n")


def compare(rig: Rig, backend: Server, binary: Path, rows: int, rounds: int) -> None:
    file = rig.dir / "rows.tsv"
    write_rows(file, rows)
    backend.sql("".join(f"CREATE DATABASE {shard};" for shard in SHARDS))
    backend.sql("".join(f"CREATE TABLE {database}.inserted ({COLUMNS});" for database in COPIES))
    seconds: dict[str, list[float]] = {"direct": [], "ON": [], "OFF": []}
    for turn in range(rounds):
        for way, times in seconds.items():
            backend.sql(f"SET GLOBAL local_infile = {'OFF' if way == 'OFF' else 'ON'}")
            # A proxy reads the setting when it starts, and then only with each heartbeat.
            target = backend if way == "direct" else rig.mycat(backend, binary, f"{way}{turn}")
            started = time.monotonic()
            target.sql(f"LOAD DATA LOCAL INFILE '{file}' INTO TABLE inserted")
            times.append(time.monotonic() - started)
            if (stored := take_inserted(backend)) != rows:
                raise BenchmarkError(f"{stored} of {rows} rows were stored")
    direct, on, off = (median(times) for times in seconds.values())
    print(f"| {backend.name} | {rows / direct:,.0f} | {direct / on:.0%} | {direct / off:.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/load", description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--server", choices=["mariadb", "mysql"], help="only this one")
    parser.add_argument("--binary", type=Path, help=BINARY_HELP)
    arguments = parser.parse_args()
    binary = program(arguments.binary)
    print("| Server | Rows a second, directly | mycat-rs, `local_infile` on | Off |\n|---|---|---|---|")
    for name in [arguments.server] if arguments.server else ["mariadb", "mysql"]:
        with LoadRig() as rig:
            backend = rig.mysql() if name == "mysql" else rig.mariadb()
            compare(rig, backend, binary, arguments.rows, arguments.rounds)


if __name__ == "__main__":
    launch("benches/load", main)
