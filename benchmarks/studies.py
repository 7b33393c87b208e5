"""Projects of the public scans, made with the commands that a user would type."""

import csv
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.harness import REAL_DATA, myotome


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def public_project(folder: Path, name: str) -> Path:
    myotome("new", folder)
    for split in ("train", "test"):
        source = REAL_DATA / name / split
        myotome("import", folder, source / "images", "--labels", source / "labels", "--split", split)
    return folder


def scores(project: Path) -> dict[str, dict[str, float]]:
    """Each method's means over the test cases' structures."""
    myotome("evaluate", project, "--no-report")
    with (project / "exports" / "metrics.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {
        method: {
            key: float(np.mean([float(row[key]) for row in rows if row["method"] == method and row[key]]))
            for key in ("dice", "rve_percent", "hd_mm", "assd_mm")
        }
        for method in dict.fromkeys(row["method"] for row in rows)
    }
