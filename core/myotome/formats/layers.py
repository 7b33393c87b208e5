"""Making one label map of several layers or masks, which may overlap."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from myotome.imaging import Grid, LabelMap, Structure
from myotome.progress import Progress

_LISTED_OVERLAPS = 6


@dataclass
class Segment:
    """One structure, cropped to its extent, so that hundreds fit in memory. Its `mask` may be empty."""

    structure: Structure
    mask: LabelMap | None


def split_layer(layer: LabelMap) -> list[Segment]:
    """The layer's named structures in their order, then any value that it holds without a name."""
    listed = dict.fromkeys([*(structure.label for structure in layer.structures), *layer.labels])
    segments = []
    for label in listed:
        part = layer.crop(layer.boxes[label]) if label in layer.boxes else None
        mask = part and LabelMap((part.data == label).view(np.uint8), part.grid)
        segments.append(Segment(layer.structure(label), mask))
    return segments


def merge(parts: Iterable[Segment], grid: Grid, path: Path, progress: Progress) -> LabelMap:
    """One map on `grid`. Values stay unless they clash; then all are numbered from 1 in their order.

    Where segments overlap the smaller wins, so that none that lies inside another is lost.
    """
    segments = list(parts)
    structures = [segment.structure for segment in segments]
    if len({structure.label for structure in structures}) < len(structures):
        structures = [
            Structure(at, old.name if old.is_named else "", "" if _has_default_color(old) else old.color)
            for at, old in enumerate(structures, 1)
        ]
    largest = max((structure.label for structure in structures), default=0)
    data = np.zeros(grid.shape, np.uint8 if largest < 256 else np.uint16, order="F")
    masks = [(new, old.mask) for new, old in zip(structures, segments, strict=True) if old.mask]
    masks.sort(key=lambda pair: -round(np.count_nonzero(pair[1].data) * pair[1].grid.voxel_ml, 6))
    lost: Counter[tuple[int, int]] = Counter()
    for structure, mask in masks:
        corners = grid.to_index(mask.grid.corners())
        low = np.clip(np.ceil(corners.min(axis=0)), 0, grid.shape).astype(int)
        high = np.clip(np.floor(corners.max(axis=0)) + 1, 0, grid.shape).astype(int)
        if (high > low).all():
            box = tuple(map(slice, low, high))
            inside = mask.on(grid.crop(box)).data > 0
            under = np.bincount(data[box][inside])
            lost.update(
                {(int(old), structure.label): int(under[old]) for old in np.flatnonzero(under) if old}
            )
            data[box][inside] = structure.label
    merged = LabelMap(data, grid, tuple(structures))
    if lost:
        listed = [
            f"{merged.structure(new).name} took {voxels} voxels from {merged.structure(old).name}"
            for (old, new), voxels in lost.most_common(_LISTED_OVERLAPS)
        ]
        more = f"; and {len(lost) - len(listed)} smaller overlaps" if len(lost) > len(listed) else ""
        progress.note(
            f"{path.name}: where structures overlap, the smaller was kept: {'; '.join(listed)}{more}."
        )
    return merged


def _has_default_color(structure: Structure) -> bool:
    return structure.color == Structure(structure.label).color
