"""Run a mixed load through mycat-rs while its two backends crash and it reloads, and watch it for leaks.

The table has the proxy's peaks for each tenth of the run. The run fails on a wrong answer, or if the
last tenth takes a quarter more memory or descriptors than the third, by when the caches are full.
"""

import argparse
import os
import signal
import time
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from pathlib import Path

from committing import schema
from proxy.command import BINARY_HELP, launch, program
from proxy.servers import BenchmarkError, Rig, Server, number_after

ACCOUNTS = 5000
CLIENTS = 64
STRETCHES = 10
GROWTH = 1.25
RELOAD_SECONDS = 5
CRASH_SECONDS = 30


def load(proxy: Server, rate: int, seconds: int) -> str:
    script = str(Path(__file__).with_suffix(".lua"))
    options = [f"--accounts={ACCOUNTS}", f"--threads={CLIENTS}", f"--rate={rate}", f"--time={seconds}"]
    return proxy.sysbench(script, *options, "--mysql-ignore-errors=all", "run")


def reload(proxy: Server, file: Path, text: str, turn: int) -> None:
    """Every other reload changes maxCon, and so replaces the pools."""
    file.write_text(text.replace('maxCon="100"', f'maxCon="{100 + turn // 2 % 2}"'))
    os.kill(proxy.pid, signal.SIGHUP)


def disturb(
    rigs: list[Rig], servers: list[Server], proxy: Server, running: Future[str], seconds: int
) -> bool:
    """Prints the table, and tells whether it is flat."""
    file = rigs[0].dir / proxy.name / "conf" / "schema.xml"
    text, ticks, started, peaks = file.read_text(), count(1), time.monotonic(), []
    print("| Minute | MiB | Descriptors |\n|---|---|---|")
    for stretch in range(1, STRETCHES + 1):
        memory, descriptors = 0.0, 0
        while time.monotonic() < started + seconds * stretch / STRETCHES and not running.done():
            time.sleep(1)
            if (tick := next(ticks)) % RELOAD_SECONDS == 0:
                reload(proxy, file, text, tick // RELOAD_SECONDS)
            if tick % CRASH_SECONDS == CRASH_SECONDS // 2 + 2:
                side = tick // CRASH_SECONDS % 2
                servers[side] = rigs[side].restart(servers[side])
            memory = max(memory, proxy.mebibytes("VmRSS"))
            descriptors = max(descriptors, len(os.listdir(f"/proc/{proxy.pid}/fd")))
        peaks.append((memory, descriptors))
        print(f"| {seconds * stretch / STRETCHES / 60:g} | {memory:.0f} | {descriptors} |", flush=True)
    return all(last <= early * GROWTH for early, last in zip(peaks[2], peaks[-1], strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=int, default=400, help="operations a second; default: %(default)s")
    parser.add_argument("--binary", type=Path, help=BINARY_HELP)
    arguments = parser.parse_args()
    binary, seconds = program(arguments.binary), round(arguments.minutes * 60)
    with ThreadPoolExecutor() as threads, Rig() as first, Rig() as second:
        # A killed server keeps only what it has written to its log.
        servers = [rig.mariadb("--innodb-flush-log-at-trx-commit=1") for rig in (first, second)]
        for side, server in enumerate(servers):
            server.sql(
                "CREATE TABLE accounts (id INT PRIMARY KEY, balance INT DEFAULT 0, visits INT DEFAULT 0); "
                f"INSERT INTO accounts (id) SELECT seq FROM seq_{2 - side}_to_{ACCOUNTS}_step_2"
            )
        proxy = first.mycat(servers[0], binary, schema=schema(servers))
        running = threads.submit(load, proxy, arguments.rate, seconds)
        is_flat = disturb([first, second], servers, proxy, running, seconds)
        report, log = running.result(), (first.dir / f"{proxy.name}.log").read_text()
        print(
            f"\n{number_after('total number of events:', report):,} operations, "
            f"{number_after('ignored errors:', report):,} errors, "
            f"{log.count('configuration reloaded')} reloads."
        )
        if "panicked" in log:
            raise BenchmarkError(log[log.index("panicked") :][:600])
        if (total := int(proxy.sql("SELECT SUM(balance) FROM accounts"))) != 0:
            raise BenchmarkError(f"the balances add up to {total}")
        if not is_flat:
            raise BenchmarkError("memory or descriptors grew")


if __name__ == "__main__":
    launch("benches/run soak", main)
