"""Scoring a thigh-sized pair, beside MONAI; and how quickly the command answers."""

import sys
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Figure, command, myotome, seconds
from benchmarks.monai_compare import monai_scores
from benchmarks.scans import large_pair
from benchmarks.studies import scratch
from myotome import formats
from myotome.analysis.metrics import METRICS, compare


def run() -> Iterator[Figure]:
    reference, prediction = large_pair(seed=5)
    theirs = {}
    ours = seconds(lambda: compare(reference, prediction), 5)
    peer = seconds(
        lambda: theirs.update(
            monai_scores(reference.data, prediction.data, reference.grid.spacing, reference.labels)
        )
    )
    found = compare(reference, prediction)
    worst = max(
        np.abs(np.subtract([getattr(found[label], name) for name in METRICS], row)).max()
        for label, row in theirs.items()
    )
    yield Figure("All metrics of 25 structures in 256×256×500, as a library call", ours, "s")
    yield Figure("MONAI, over that", peer / ours, "×", at_least=40)
    yield Figure("Largest difference from MONAI", worst, at_most=1e-3)
    with scratch() as folder:
        files = folder / "reference.nii.gz", folder / "prediction.nii.gz"
        for file, labels in zip(files, (reference, prediction), strict=True):
            formats.write_labels(file, labels)
        ours = seconds(lambda: myotome("compare", *files, "-o", folder), 3)
        peer = command(sys.executable, "-m", "benchmarks.monai_compare", *files, folder / "monai.csv").seconds
    yield Figure("`compare` on the same files", ours, "s")
    yield Figure("A MONAI script, over that", peer / ours, "×", at_least=10)
    yield Figure("`--help`", seconds(lambda: myotome("--help"), 5), "s", at_most=0.3)
