"""Synthetic scans for label maps that have none, painted in the grey levels of the real training scans."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from myotome.imaging import Coverage, Image, LabelMap
from myotome.learning.examples import Example, LabelledScan, prepare
from myotome.learning.plan import Plan

_TISSUE = 0.3
# The unlabelled tissue round the structures is this thick, as a share of their width.
_SHELL = (0.06, 0.25)


class Painter:
    def __init__(self, real: Sequence[Example], plan: Plan) -> None:
        self._plan = plan
        self._palettes = [_palette(example, plan.classes) for example in real[:8]]

    def examples(self, labels: LabelMap, seed: int) -> list[Example]:
        plan, random = self._plan, np.random.default_rng(seed)
        upright = labels.canonical()
        wanted = np.array([mm or 0 for mm in plan.layout.spacing])[np.argsort(plan.layout.order)]
        labels = upright.on(upright.grid.with_spacing(np.maximum(upright.grid.spacing, wanted)))
        axis = plan.layout.axis
        drawn = np.flatnonzero(np.moveaxis(labels.data, axis, 0).any(axis=(1, 2)))
        if not len(drawn):
            return []
        images = [Image(channel, labels.grid) for channel in self._painted(labels, drawn, random)]
        # Of the other slices nothing is known, not even the outline of the body.
        scan = LabelledScan(
            "", "", lambda: (images, labels), Coverage(slices=tuple(drawn.tolist()), axis=axis)
        )
        return prepare(scan, plan)[0]

    def _painted(self, labels: LabelMap, drawn: np.ndarray, random: np.random.Generator) -> np.ndarray:
        plan, axis = self._plan, self._plan.layout.axis
        table = np.zeros(65536, np.intp)
        for values in (plan.mirrored_values, plan.values):
            table[values] = np.arange(1, plan.classes)
        planes = np.moveaxis(table[labels.data], axis, 0)
        means, spreads = self._palettes[random.integers(len(self._palettes))]
        spacing = np.delete(labels.grid.spacing, axis)
        width = np.sqrt(np.count_nonzero(planes) / len(drawn) * spacing.prod())
        shell, seams = random.uniform(*_SHELL) * width, random.uniform(0, 0.5)
        painted = np.zeros((plan.channels, *planes.shape), np.float32)
        for at in drawn:
            plane = planes[at]
            # Closing the gaps first gives the smooth outline of a body.
            near = ndimage.distance_transform_edt(plane == 0, spacing) < shell + 0.2 * width
            body = ndimage.distance_transform_edt(ndimage.binary_fill_holes(near), spacing) > 0.2 * width
            border = seams * (ndimage.maximum_filter(plane, 2) != ndimage.minimum_filter(plane, 2))
            texture = 2 * ndimage.gaussian_filter(random.standard_normal(plane.shape), 0.8)
            grey = means[:, plane] + spreads[:, plane] * texture * np.where(plane, 0.8, 0.4)
            grey += border * (means[:, :1, None] - grey)
            painted[:, at] = ndimage.gaussian_filter(grey * body, (0, 0.5, 0.5))
        return np.moveaxis(painted, 1, axis + 1)


def _palette(example: Example, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's median and signed spread in each class. The background stands for unlabelled tissue."""
    image = np.asarray(example.image, np.float32).reshape(len(example.image), -1)
    labels = np.asarray(example.labels).ravel()
    structures = image[:, labels > 0] if (labels > 0).any() else image
    samples = [image[:, (labels == at) & ((at > 0) | (image.max(axis=0) > _TISSUE))] for at in range(classes)]
    samples = [sample if sample.size else structures for sample in samples]
    # Where fat rises, water falls.
    signs = np.sign((structures - structures.mean(axis=1, keepdims=True)) @ structures[0])[:, None]
    means, spreads = (
        np.stack([measure(sample, axis=1) for sample in samples], 1) for measure in (np.median, np.std)
    )
    return means, spreads * signs
