"""Timing, peak memory, and figures set against their targets."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@dataclass
class Figure:
    """A measured value. A benchmark module's `run()` yields these."""

    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        high_enough = self.at_least is None or self.value >= self.at_least
        return high_enough and (self.at_most is None or self.value <= self.at_most)

    def row(self) -> str:
        bounds = [("≥", self.at_least), ("≤", self.at_most)]
        target = ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)
        return (
            f"| {self.name} | {self.value:.4g} {self.unit} | {target} | {'' if self.met else '**missed**'} |"
        )


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median wall time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return sorted(times)[len(times) // 2]


@dataclass
class Cost:
    seconds: float
    peak_gb: float


def command(*arguments: object) -> Cost:
    """Wall time and peak memory of a whole process, start-up included."""
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen([str(argument) for argument in arguments], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
        if status:
            log.seek(0)
            raise RuntimeError(f"{arguments} failed:\n{log.read().decode()[-3000:]}")
    return Cost(elapsed, usage.ru_maxrss / 1024**2)


def myotome(*arguments: object) -> Cost:
    return command(sys.executable, "-m", "myotome_app", *arguments)
