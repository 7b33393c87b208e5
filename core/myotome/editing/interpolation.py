"""Filling the slices between drawn ones."""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from myotome.editing.selection import Patch, in_plane
from myotome.errors import MyotomeError
from myotome.imaging import LabelMap
from myotome.imaging.sides import find_midline


def between_slices(labels: LabelMap, label: int, axis: int) -> Patch:
    """The structure in every slice across `axis` that lacks it and lies between two that have it.

    Each limb is filled by itself, so they may be drawn on different slices and are never joined.
    """
    if label not in labels.boxes:
        raise MyotomeError(
            "Draw this structure on two slices first. The slices between them are then filled."
        )
    box = labels.boxes[label]
    drawn = labels.data[box] == label
    limbs = [drawn]
    if midline := find_midline(labels):
        right = midline.right_mask(labels.grid.crop(box))
        limbs = [drawn & right, drawn & ~right]
    spacing = labels.grid.spacing[list(in_plane(axis))]
    filled = np.zeros_like(drawn)
    for limb in limbs:
        slices, result = np.moveaxis(limb, axis, 0), np.moveaxis(filled, axis, 0)
        for low, high in pairwise(np.flatnonzero(slices.any(axis=(1, 2)))):
            if high - low > 1:
                result[low + 1 : high] |= _morph(slices[low], slices[high], int(high - low), spacing)
    if not filled.any():
        raise MyotomeError("This structure has no empty slice between two drawn ones in this view.")
    return Patch(box, filled)


def _morph(first: np.ndarray, last: np.ndarray, steps: int, spacing: np.ndarray) -> np.ndarray:
    """Blend two outlines' signed distances while sliding one onto the other: they need not overlap."""
    depths = [_depth(np.pad(mask, 1), spacing) for mask in (first, last)]
    travel = np.argwhere(last).mean(axis=0) - np.argwhere(first).mean(axis=0)
    between = []
    for share in np.arange(1, steps) / steps:
        start = ndimage.shift(depths[0], share * travel, order=1, mode="nearest")
        end = ndimage.shift(depths[1], (share - 1) * travel, order=1, mode="nearest")
        between.append(((1 - share) * start + share * end)[1:-1, 1:-1] > 0)
    return np.array(between)


def _depth(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(mask, spacing) - ndimage.distance_transform_edt(~mask, spacing)
