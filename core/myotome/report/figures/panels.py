"""Slices of the best, a middling and the worst case: scan, reference, prediction and both as contours."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb

from myotome.imaging.structure import PREDICTION_GREEN, REFERENCE_PURPLE
from myotome.report.figures.chart import Chart
from myotome.report.findings import Findings

_HEADINGS = ("Scan", "Reference", "Prediction", "Contours")


def examples(chart: Chart, findings: Findings, metric: str, label: int) -> None:
    shown = findings.examples
    tall = max(one.planes.shape[1] * one.aspect / one.planes.shape[2] for one in shown)
    inches = (11, 0.9 + len(shown) * (2.6 * min(tall, 1.4) + 0.3))
    cells = iter(chart.axes(inches, "", "", (len(shown), len(_HEADINGS)), left=0.15, below=0.3))
    for example in shown:
        grey = np.repeat(example.planes[0, :, :, None] / 255, 3, axis=2)
        maps = example.planes[1:] * (example.planes[1:] == label) if label else example.planes[1:]
        owner = pd.DataFrame({"_case": [example.case], "_result": example.result, "label": label})
        for heading, labels in zip(_HEADINGS, (None, *maps, None), strict=True):
            axes, picture = next(cells), grey.copy()
            for value, color in example.colors.items() if labels is not None else ():
                inside = labels == int(value)
                picture[inside] = 0.45 * picture[inside] + 0.55 * np.array(to_rgb(color))
            axes.imshow(picture, aspect=example.aspect, interpolation="none")
            axes.set_axis_off()
            if example is shown[0]:
                axes.set_title(heading, y=1)
            if heading == _HEADINGS[0]:
                axes.text(0, -0.02, example.title, transform=axes.transAxes, va="top")
                axes.text(
                    0.02, 0.5, example.left_edge, transform=axes.transAxes, color="white", weight="bold"
                )
            # A click anywhere on the picture opens its case.
            x, y = np.mgrid[0 : grey.shape[1] : 25j, 0 : grey.shape[0] : 25j].reshape(2, -1)
            chart.link(axes, x, y, owner.iloc[[0] * len(x)])
        for labels, color in zip(maps, (REFERENCE_PURPLE, PREDICTION_GREEN), strict=True):
            axes.add_collection(
                LineCollection(list(_borders(labels)), colors=color, lw=0.7, capstyle="projecting"),
                autolim=False,
            )
    chart.caption = (
        "The slice in which the reference is largest. Its contours are purple, and the prediction's green."
    )


def _borders(labels: np.ndarray) -> np.ndarray:
    """The edges between unlike pixels, each as two points."""
    beside = np.argwhere(np.diff(labels, axis=1))[:, None, ::-1] + np.array([(0.5, -0.5), (0.5, 0.5)])
    below = np.argwhere(np.diff(labels, axis=0))[:, None, ::-1] + np.array([(-0.5, 0.5), (0.5, 0.5)])
    return np.concatenate([beside, below])
