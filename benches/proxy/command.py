"""What every benchmark command shares: the program to measure, and how the command ends."""

import json
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from .servers import BenchmarkError

MANIFEST = Path(__file__).parents[2] / "Cargo.toml"
BINARY_HELP = "use this mycat-rs instead of building one"


def build() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    messages = subprocess.check_output([*command, f"--manifest-path={MANIFEST}"]).splitlines()
    return next(Path(path) for line in messages if (path := json.loads(line).get("executable")))


def program(given: Path | None) -> Path:
    return (given or build()).resolve(strict=True)


def launch(name: str, main: Callable[[], int | None]) -> None:
    # As after Ctrl-C, the servers are then ended too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except (BenchmarkError, OSError, subprocess.CalledProcessError) as problem:
        sys.exit(f"{name}: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)
