"""The peer of `myotome compare`: the same table from MONAI.

python -m benchmarks.monai_compare REFERENCE PREDICTION OUTPUT.csv

It is written to be quick: one structure at a time, with one set of distances for all three metrics.
"""

import csv
import sys
from collections.abc import Iterable
from pathlib import Path

import nibabel
import numpy as np
import torch
from monai.metrics.utils import get_edge_surface_distance


def monai_scores(
    reference: np.ndarray, prediction: np.ndarray, spacing: Iterable[float], labels: Iterable[int]
) -> dict[int, tuple[float, ...]]:
    scores = {}
    for label in labels:
        true, found = torch.from_numpy(reference == label), torch.from_numpy(prediction == label)
        sizes = [int(torch.count_nonzero(mask)) for mask in (true, found, true & found)]
        _, distances, _ = get_edge_surface_distance(
            found, true, spacing=[float(step) for step in spacing], symmetric=True
        )
        scores[label] = (
            2 * sizes[2] / (sizes[0] + sizes[1]),
            sizes[2] / sizes[1],
            sizes[2] / sizes[0],
            100 * (sizes[1] - sizes[0]) / sizes[0],
            max(float(one.max()) for one in distances),
            max(float(torch.quantile(one, 0.95)) for one in distances),
            float(torch.cat(distances).mean()),
        )
    return scores


def main(reference: str, prediction: str, output: str) -> None:
    files = [nibabel.load(path) for path in (reference, prediction)]
    true, found = (np.asarray(file.dataobj) for file in files)
    labels = np.flatnonzero(np.bincount(true.ravel(order="K")))[1:].tolist()
    scores = monai_scores(true, found, files[0].header.get_zooms(), labels)
    with Path(output).open("w", newline="") as file:
        csv.writer(file).writerows([label, *row] for label, row in scores.items())


if __name__ == "__main__":
    main(*sys.argv[1:])
