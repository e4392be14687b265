"""Workloads without a target, which show whether any feature or size is unduly slow."""

import hashlib
import random
import resource
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile

from .data import ROWS
from .servers import DATABASE, PASSWORD, USER, BenchmarkError, Server
from .workloads import Load, Work, Workload, insert, same_rows, scan, stores, sysbench

CLIENT_FLAGS = 0x8209  # long password, with a database, protocol 4.1, secure connection
UTF8MB4 = 45


def queries(count: int, make: Callable[[random.Random], str]) -> Load:
    """One client sends `count` statements for each unit of size."""

    def load(proxy: Server, backend: Server, size: int) -> Work:
        generator = random.Random(size)
        statements = "".join(f"{make(generator)};\n" for _ in range(count * size))
        return Work(count * size, same_rows(statements, proxy, backend))

    return load


def key(generator: random.Random, limit: int = ROWS) -> int:
    return generator.randrange(1, limit)


def in_list(length: int, count: int) -> Workload:
    def make(generator: random.Random) -> str:
        keys = ",".join(map(str, generator.sample(range(ROWS), length)))
        return f"SELECT id, k FROM sbtest1 WHERE id IN ({keys})"

    return Workload(f"in-{length}", f"IN list of {length:,}", "query", queries(count, make))


def by_uuid(generator: random.Random) -> str:
    digest = hashlib.md5(str(key(generator, 20_000)).encode()).hexdigest()
    return f"SELECT n FROM devices WHERE uuid = '{digest[:8]}-ab-{digest[8:]}'"


def new_shape(generator: random.Random) -> str:
    return f"SELECT c AS c{random.getrandbits(48)} FROM sbtest1 WHERE id = {key(generator)}"


def on_shards(count: int) -> list[Workload]:
    def point(generator: random.Random) -> str:
        return f"SELECT n FROM split{count} WHERE id = {key(generator, 20_000)}"

    def top(generator: random.Random) -> str:
        return f"SELECT id FROM split{count} WHERE id > {key(generator, 10_000)} ORDER BY id LIMIT 10"

    return [
        Workload(f"point-{count}", f"Point select, {count:,} shards", "query", queries(5000, point)),
        Workload(f"top-{count}", f"Top 10 of {count:,} shards", "query", queries(10_000 // count, top)),
    ]


def join(generator: random.Random) -> str:
    return f"SELECT s.c, o.total FROM sbtest1 s JOIN orders o ON o.buyer = s.id WHERE s.id = {key(generator)}"


def repeated(name: str, description: str, count: int, query: str) -> Workload:
    return Workload(name, description, "query", queries(count, lambda _: query))


def load_data(proxy: Server, backend: Server, size: int) -> Work:
    count = 100_000 * size
    with NamedTemporaryFile("w") as file:
        file.writelines(f"{key}\t{key % 997}\t{key:0119}\t{key:059}\n" for key in range(count))
        file.flush()
        return stores(f"LOAD DATA LOCAL INFILE '{file.name}' INTO TABLE inserted", count, proxy, backend)


def sysbench_insert(proxy: Server, backend: Server, size: int) -> Work:
    work = sysbench("oltp_insert", "--auto-inc=off", "--mysql-ignore-errors=1062", clients=16)(
        proxy, backend, size
    )
    # The next round draws the same ids.
    proxy.sql(f"DELETE FROM sbtest1 WHERE id NOT BETWEEN 1 AND {ROWS}")
    return work


def on_both_protocols(
    name: str, description: str, script: str, *options: str, clients: int
) -> list[Workload]:
    def workload(protocol: str, mode: str) -> Workload:
        load = sysbench(script, f"--db-ps-mode={mode}", *options, clients=clients)
        return Workload(f"{name}-{protocol}", f"{description}, {protocol}", "query", load)

    return [workload("text", "disable"), workload("prepared", "auto")]


def transactions(script: str) -> list[Workload]:
    # Both copies of the table drift apart, so these run after the workloads that compare answers.
    name, errors = script.replace("_", "-"), "--mysql-ignore-errors=1213,1062"
    return on_both_protocols(name, f"sysbench {script}", f"oltp_{script}", errors, clients=16)


WIDE = [
    *on_both_protocols("one", "Point select, one client", "oltp_point_select", clients=1),
    Workload(
        "tls",
        "Point select over TLS, 64 clients",
        "query",
        sysbench("oltp_point_select", "--db-ps-mode=disable", "--mysql-ssl=on"),
    ),
    Workload(
        "reconnect",
        "A new connection for each query",
        "query",
        sysbench(str(Path(__file__).with_name("reconnect.lua")), clients=8),
    ),
    Workload("uuid", "Murmur on a UUID", "query", queries(5000, by_uuid)),
    Workload("new-shapes", "A new shape each time", "query", queries(5000, new_shape)),
    in_list(10, 2000),
    in_list(1000, 100),
    in_list(100_000, 2),
    *on_shards(64),
    *on_shards(1024),
    repeated("groups-10", "GROUP BY, 10 groups", 5, "SELECT id % 10, SUM(total) FROM orders GROUP BY 1"),
    repeated("groups-many", "GROUP BY, 200,000 groups", 1, "SELECT buyer, AVG(total) FROM orders GROUP BY 1"),
    repeated("offset", "OFFSET 190,000", 5, "SELECT id, c FROM sbtest1 ORDER BY id LIMIT 190000, 10"),
    Workload("join-small", "Gathered join of one row", "query", queries(300, join)),
    repeated(
        "join-large",
        "Gathered join of all rows",
        1,
        "SELECT COUNT(*), SUM(o.total), MAX(s.k) FROM sbtest1 s JOIN orders o ON o.buyer = s.id",
    ),
    Workload("wide-rows", "Scan of 200 columns", "row", scan("SELECT * FROM wide", ordered=False)),
    Workload("blobs", "16 MiB BLOBs", "row", scan("SELECT body FROM blobs ORDER BY id", ordered=True)),
    Workload("insert-1", "One-row INSERT", "row", insert(1, rows_per_size=5000)),
    Workload("load-data", "LOAD DATA LOCAL", "row", load_data),
    *transactions("read_only"),
    *transactions("update_index"),
    *transactions("read_write"),
    Workload("sysbench-insert", "sysbench insert", "query", sysbench_insert),
]


def send(client: socket.socket, sequence: int, payload: bytes) -> bytes:
    client.sendall(struct.pack("<I", len(payload) | sequence << 24) + payload)
    return client.recv(4096)[4:]


def log_in(client: socket.socket) -> None:
    after_version = client.recv(4096)[4:].partition(b"\0")[2]
    salt = after_version[4:12] + after_version[31:43]
    hashed = hashlib.sha1(PASSWORD.encode()).digest()
    mask = hashlib.sha1(salt + hashlib.sha1(hashed).digest()).digest()
    proof = bytes(a ^ b for a, b in zip(hashed, mask, strict=True))
    names = f"{USER}\0\x14".encode() + proof + f"{DATABASE}\0".encode()
    if send(client, 1, struct.pack("<IIB23x", CLIENT_FLAGS, 1 << 24, UTF8MB4) + names)[0] != 0:
        raise BenchmarkError("an idle client could not log in")


def idle_mebibytes(proxy: Server, clients: int) -> float:
    """The proxy's memory with so many clients, each of which has run one query."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        for _ in range(clients):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", proxy.port)))
            log_in(client)
            if send(client, 0, b"\x03SELECT c FROM sbtest1 WHERE id = 1")[0] != 1:
                raise BenchmarkError("an idle client's query failed")
        return proxy.mebibytes("VmRSS")
