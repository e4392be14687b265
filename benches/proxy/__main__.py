"""Measure the CPU time that mycat-rs spends on a unit of work, as a multiple of HAProxy's.

HAProxy relays TCP, on one thread, to one table of 200,000 sysbench rows. mycat-rs serves the same
rows from four shards on the same MariaDB server. The proxies, the server and the load share one
core, because waking a second, half-idle core costs more than the proxy's own work. The two proxies
take turns; each figure is the median of the rounds. The table is printed as Markdown.
"""

import argparse
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from . import data, growth
from .command import BINARY_HELP, launch, program
from .servers import BenchmarkError, Rig, Server
from .wide import WIDE, idle_mebibytes
from .workloads import HEADLINE, Workload

WORKLOADS = HEADLINE + WIDE
MEMORY_TARGET_MEBIBYTES = 50
IDLE_CLIENTS = 10_000


@dataclass(frozen=True)
class Effort:
    rounds: int
    size: int


@dataclass(frozen=True)
class Cost:
    """Of one unit of work."""

    cpu_nanoseconds: float
    seconds: float


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description=__doc__,
        epilog="workloads:\n" + "\n".join(f"  {each.name:16} {each.description}" for each in WORKLOADS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="default: the first five")
    parser.add_argument("--wide", action="store_true", help="the other workloads, and idle clients")
    parser.add_argument("--growth", action="store_true", help="ten times the rows, and a second core")
    parser.add_argument("--short", action="store_true", help="one brief round of each workload")
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--binary", type=Path, help=BINARY_HELP)
    subject.add_argument("--control", action="store_true", help="measure a second HAProxy, to see the noise")
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)), help="default: the last")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - {each.name for each in WORKLOADS}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    return arguments


def cost(workload: Workload, proxy: Server, backend: Server, size: int) -> Cost:
    before = proxy.cpu_nanoseconds()
    work = workload.load(proxy, backend, size)
    return Cost((proxy.cpu_nanoseconds() - before) / work.units, work.seconds / work.units)


def compare(workload: Workload, relay: Server, subject: Server, backend: Server, effort: Effort) -> list[str]:
    """The table's cells: each proxy's CPU, their ratio, and the ratio of the times that clients saw."""
    for proxy in (subject, relay):
        workload.load(proxy, backend, 1)  # fills pools and caches
    rounds = [
        [cost(workload, proxy, backend, effort.size) for proxy in (relay, subject)]
        for _ in range(effort.rounds)
    ]
    ratios = [ours.cpu_nanoseconds / theirs.cpu_nanoseconds for theirs, ours in rounds]
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    medians = (median(each.cpu_nanoseconds for each in column) for column in zip(*rounds, strict=True))
    elapsed = median(ours.seconds / theirs.seconds for theirs, ours in rounds)
    costs = [f"{duration(each)} a {workload.unit}" for each in medians]
    return [*costs, f"{median(ratios):.2f}{spread}", f"{elapsed:.2f}"]


def duration(nanoseconds: float) -> str:
    if nanoseconds >= 1e6:
        return f"{nanoseconds / 1e6:.1f} ms"
    return f"{nanoseconds / 1000:.1f} µs" if nanoseconds >= 1000 else f"{nanoseconds:.0f} ns"


def print_row(work: str, *cells: str) -> None:
    print(f"| {work:36} |", *(f"{cell:19} |" for cell in cells), flush=True)


def report(workloads: list[Workload], relay: Server, subject: Server, backend: Server, effort: Effort) -> int:
    """Prints the table, and gives the number of workloads that failed."""
    failures = 0
    print_row("Work", relay.name, subject.name, "CPU multiple", "Time multiple", "CPU target")
    print_row("-" * 36, *["-" * 19] * 5)
    for workload in workloads:
        try:
            cells = compare(workload, relay, subject, backend, effort)
        except BenchmarkError as error:
            print(f"{workload.name}: {error}", file=sys.stderr)
            cells, failures = ["", "failed", "", ""], failures + 1
        print_row(workload.description, *cells, f"{workload.target:g}" if workload.target else "")
    peaks = [f"{proxy.mebibytes('VmHWM'):.0f} MiB" for proxy in (relay, subject)]
    print_row("Peak memory", *peaks, "", "", f"{MEMORY_TARGET_MEBIBYTES} MiB")
    return failures


def report_growth(rig: Rig, binary: Path, subject: Server, backend: Server, cores: set[int]) -> None:
    relay = rig.haproxy(backend)
    data.load_large(backend)
    print_row(
        "Work", f"{data.LARGE_ROWS // 10:,} rows", f"{data.LARGE_ROWS:,} rows", "Growth", "With HAProxy"
    )
    print_row("-" * 36, *["-" * 19] * 4)
    for cells in growth.by_size(subject, relay, backend):
        print_row(*cells)
    print(f"\nPeak memory is {subject.mebibytes('VmHWM'):.0f} MiB.")
    one = os.sched_getaffinity(0)
    alone = [growth.rate_on(one, each, backend) for each in (subject, relay)]
    # The proxy counts its cores when it starts.
    os.sched_setaffinity(0, cores)
    again = rig.mycat(backend, binary, "again")
    for before, first, each in zip(alone, (subject, relay), (again, relay), strict=True):
        after = growth.rate_on(cores, each, backend)
        print(f"{first.name}: {before:,.0f} selects a second on one core, {after:,.0f} on {len(cores)}.")


def main() -> int:
    arguments = parse_arguments()
    named = [each for each in WORKLOADS if each.name in arguments.workloads]
    workloads = named or (WIDE if arguments.wide else HEADLINE)
    effort = Effort(rounds=3, size=1) if arguments.wide else Effort(rounds=5, size=3)
    if arguments.short:
        effort = Effort(rounds=1, size=1)
    binary = None if arguments.control else program(arguments.binary)
    cores = {arguments.core, min(os.sched_getaffinity(0))}
    os.sched_setaffinity(0, {arguments.core})  # every child inherits it
    with Rig() as rig:
        print(f"Loading {data.ROWS:,} rows...", file=sys.stderr)
        backend = rig.mariadb()
        data.load(backend)
        subject = rig.mycat(backend, binary) if binary else rig.haproxy(backend, "Control")
        if arguments.growth and binary:
            report_growth(rig, binary, subject, backend, cores)
            return 0
        if any(each in WIDE for each in workloads):
            data.load_wide(backend, subject if binary else None)
        failures = report(workloads, rig.haproxy(backend), subject, backend, effort)
        if arguments.wide and binary:
            fresh = rig.mycat(backend, binary, "idle")
            print(f"\nStarting with 1,000 tables takes {fresh.start_seconds:.2f} s.", end=" ")
            print(f"{IDLE_CLIENTS:,} idle clients take {idle_mebibytes(fresh, IDLE_CLIENTS):.0f} MiB.")
        return 1 if failures else 0


if __name__ == "__main__":
    launch("benches/run", main)
