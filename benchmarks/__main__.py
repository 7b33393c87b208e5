"""Run benchmarks and print their figures as a Markdown table. Exits with 1 if a target is missed.

A benchmark is a module `bench_NAME.py` whose `run()` yields figures. `NAME.PART` runs one of its
other generators alone.
"""

import importlib
import sys
from pathlib import Path


def main(names: list[str]) -> int:
    known = [path.stem.removeprefix("bench_") for path in sorted(Path(__file__).parent.glob("bench_*.py"))]
    missed = False
    print("| Figure | Measured | Target | |\n|---|---|---|---|")
    for name in names or known:
        module, _, part = name.partition(".")
        if module not in known:
            sys.exit(f"There is no benchmark '{module}'. Choices: {', '.join(known)}.")
        for figure in getattr(importlib.import_module(f"benchmarks.bench_{module}"), part or "run")():
            print(figure.row(), flush=True)
            missed |= not figure.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
