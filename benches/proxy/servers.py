"""The processes of a run: one MariaDB server, and the proxies in front of it."""

import os
import re
import secrets
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

USER = "bench"
PASSWORD = secrets.token_hex(12)
DATABASE = "sbtest"
TEMPLATES = Path(__file__).with_name("conf")
START_SECONDS = 60


class BenchmarkError(Exception):
    """A program failed, or an answer was wrong."""


def run(command: list[str], stdin: bytes = b"", folder: Path | None = None) -> bytes:
    done = subprocess.run(command, input=stdin, capture_output=True, cwd=folder)
    if done.returncode != 0:
        said = (done.stderr or done.stdout).decode(errors="replace").strip()
        raise BenchmarkError(f"{command[0]}: {said[-600:]}")
    return done.stdout


@dataclass(frozen=True)
class Server:
    """A process that answers MySQL clients on a loopback port."""

    name: str
    port: int
    pid: int
    start_seconds: float
    # Where sysbench finds the files for TLS, whose names it fixes.
    folder: Path

    def sql(self, statements: str) -> bytes:
        """Runs statements on one connection, and gives their rows as lines."""
        login = [
            "-h127.0.0.1",
            f"-P{self.port}",
            f"-u{USER}",
            f"-p{PASSWORD}",
            "--skip-ssl",
            "--local-infile",
        ]
        output = ["--batch", "--quick", "--raw", "--skip-column-names", "--max-allowed-packet=64M"]
        return run(["mariadb", "--no-defaults", *login, *output, DATABASE], statements.encode())

    def sysbench(self, *arguments: str) -> str:
        login = ["host=127.0.0.1", f"port={self.port}", f"user={USER}", f"password={PASSWORD}"]
        options = [f"--mysql-{option}" for option in [*login, f"db={DATABASE}"]]
        return run(["sysbench", *options, *arguments], folder=self.folder).decode()

    def cpu_nanoseconds(self) -> int:
        """User and system time of all threads. The id is what clock_getcpuclockid(3) gives on Linux."""
        return time.clock_gettime_ns(~self.pid << 3 | 2)

    def mebibytes(self, measure: str) -> float:
        """`VmRSS` is the memory in use, and `VmHWM` its peak."""
        return number_after(f"{measure}:", Path(f"/proc/{self.pid}/status").read_text()) / 1024


def number_after(label: str, text: str) -> int:
    if found := re.search(rf"{label}\s+(\d+)", text):
        return int(found[1])
    raise BenchmarkError(f"no {label} in {text}")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Rig(ExitStack):
    """Starts servers; leaving the `with` block ends them and removes their files."""

    def __init__(self) -> None:
        super().__init__()
        self._processes: dict[int, tuple[subprocess.Popen[bytes], list[str]]] = {}
        self.dir = Path(self.enter_context(TemporaryDirectory(prefix="mycat-rs-bench-")))
        self._tls = {"certificate": self.dir / "client-cert.pem", "key": self.dir / "client-key.pem"}
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
        run([*request, "-out", str(self._tls["certificate"]), "-keyout", str(self._tls["key"])])
        (self.dir / "cacert.pem").symlink_to(self._tls["certificate"])

    def mariadb(self, *overrides: str) -> Server:
        common = ["--no-defaults", f"--datadir={self.dir}/data", f"--tmpdir={self.dir}"]
        common += ["--user=root"] if os.geteuid() == 0 else []
        run(["mariadb-install-db", *common, "--skip-test-db"])
        account = self.dir / "account.sql"
        account.write_text(
            f"CREATE DATABASE {DATABASE};\n"
            f"CREATE USER {USER} IDENTIFIED BY '{PASSWORD}';\n"
            f"GRANT ALL ON *.* TO {USER};\n"
        )
        port = free_port()
        options = [
            f"--port={port}",
            f"--socket={self.dir}/socket",
            f"--init-file={account}",
            f"--ssl-cert={self._tls['certificate']}",
            f"--ssl-ca={self._tls['certificate']}",
            f"--ssl-key={self._tls['key']}",
            "--bind-address=127.0.0.1",
            "--skip-name-resolve",
            "--max-connections=2000",
            "--max-allowed-packet=64M",
            "--table-open-cache=4000",
            "--table-definition-cache=4000",
            "--character-set-server=utf8mb4",
            "--innodb-buffer-pool-size=512M",
            "--innodb-flush-log-at-trx-commit=2",
        ]
        return self._start("MariaDB", port, ["mariadbd", *common, *options, *overrides])

    def restart(self, server: Server) -> Server:
        """Kills a server as a crash would, and starts it again."""
        process, command = self._processes.pop(server.pid)
        process.kill()
        process.wait()
        return self._start(server.name, server.port, command)

    def haproxy(self, backend: Server, name: str = "HAProxy") -> Server:
        port = free_port()
        conf = self._configure(name, port, backend)
        return self._start(name, port, ["haproxy", "-db", "-f", str(conf / "haproxy.cfg")])

    def mycat(self, backend: Server, binary: Path, name: str = "mycat-rs", schema: str = "") -> Server:
        """`schema`, if given, replaces the text of schema.xml."""
        port = free_port()
        conf = self._configure(name, port, backend)
        if schema:
            (conf / "schema.xml").write_text(schema)
        return self._start(name, port, [str(binary), "console", "--conf", str(conf)])

    def _configure(self, name: str, port: int, backend: Server) -> Path:
        ports = {"port": port, "manager_port": free_port(), "backend_port": backend.port}
        conf = self.dir / name / "conf"
        conf.mkdir(parents=True)
        for template in TEMPLATES.iterdir():
            text = template.read_text().format(
                user=USER, password=PASSWORD, database=DATABASE, **ports, **self._tls
            )
            (conf / template.name).write_text(text)
        return conf

    def _start(self, name: str, port: int, command: list[str]) -> Server:
        log = self.dir / f"{name}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        self._processes[process.pid] = process, command
        self.enter_context(process)
        self.callback(process.kill)
        started = time.monotonic()
        while process.poll() is None and time.monotonic() < started + START_SECONDS:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=5) as client:
                if client.recv(1):
                    return Server(name, port, process.pid, time.monotonic() - started, self.dir)
            time.sleep(0.01)
        raise BenchmarkError(f"{name} did not start:\n{log.read_text(errors='replace')}")
