"""What the benchmarks share: peers' environments, timing and the table that they print."""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

PEERS = Path(os.environ.get("SPANTRIAL_PEERS", Path(tempfile.gettempdir()) / "peers"))


def peer_python(name: str, *requirements: str) -> Path:
    """The interpreter of a peer's own environment, which is made on first use."""
    python, ready = PEERS / name / "bin" / "python", PEERS / name / "installed"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", PEERS / name], check=True)
        subprocess.run(
            [
                sys.executable,
                "-m",
                "uv",
                "pip",
                "install",
                "--compile-bytecode",
                "-qp",
                python,
                *requirements,
            ],
            check=True,
        )
        ready.touch()
    return python


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median wall time."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
