"""A label map as runs of equal voxels. One pass finds every structure, however far its islands stray."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from myotome.imaging import Grid, LabelMap

# Voxels handled at once: few enough to stay in the processor's cache.
CHUNK = 1 << 18


def in_memory_order(labels: LabelMap) -> LabelMap:
    """The same map with its axes ordered as its memory is, the last one running fastest."""
    order = np.argsort([-abs(stride) for stride in labels.data.strides], kind="stable")
    data = np.ascontiguousarray(labels.data.transpose(order))
    return LabelMap(data, Grid(data.shape, labels.grid.affine[:, [*order, 3]]), labels.structures)


@dataclass(frozen=True, eq=False)
class Voxels:
    """One structure, as runs along the grid's last axis. `starts` index the flattened grid."""

    starts: np.ndarray
    lengths: np.ndarray
    grid: Grid

    @cached_property
    def count(self) -> int:
        return int(self.lengths.sum())

    @cached_property
    def first(self) -> np.ndarray:
        """The index (i, j, k) of each run's first voxel."""
        return np.column_stack(np.unravel_index(self.starts, self.grid.shape))

    def _spread(self, values: np.ndarray, step: float) -> np.ndarray:
        """For each voxel, its run's value plus a `step` for each voxel before it in the run."""
        before = np.cumsum(self.lengths) - self.lengths
        return np.repeat(values - step * before, self.lengths) + step * np.arange(self.count)

    def index(self) -> tuple[np.ndarray, ...]:
        """Every voxel, for indexing an array of the grid's shape."""
        i, j, k = self.first.T
        return np.repeat(i, self.lengths), np.repeat(j, self.lengths), self._spread(k, 1)

    def along(self, direction: np.ndarray) -> np.ndarray:
        """Each voxel centre's position along a direction of the world, in mm."""
        steps = direction @ self.grid.affine[:3]
        return self._spread(self.first @ steps[:3] + steps[3], steps[2])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and covariance, in world mm, of the solid that the voxels fill."""
        middles = self.first + np.outer(self.lengths - 1, [0, 0, 0.5])
        weights = self.lengths / self.count
        centre = weights @ middles
        middles -= centre
        spread = (middles.T * weights) @ middles + np.diag([1, 1, weights @ self.lengths**2]) / 12
        steps = self.grid.affine[:3, :3]
        return self.grid.to_world(centre), steps @ spread @ steps.T


def find_runs(data: np.ndarray, same_as: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
    """The start, length and value of each labelled run; with `same_as`, only where that array agrees."""
    width = data.shape[-1]
    flat, other = data.reshape(-1), None if same_as is None else same_as.reshape(-1)
    size = max(CHUNK // width, 1) * width
    found = []
    for at in range(0, len(flat), size):
        part = flat[at : at + size]
        if other is not None:
            part = part * (part == other[at : at + size])
        begins = np.empty(len(part) + 1, bool)
        np.not_equal(part[1:], part[:-1], out=begins[1:-1])
        begins[::width] = True
        edges = np.flatnonzero(begins)
        values = part[edges[:-1]]
        kept = np.flatnonzero(values != 0)
        starts = edges[kept]
        found.append((starts + at, edges[kept + 1] - starts, values[kept]))
    return tuple(np.concatenate(column) for column in zip(*found, strict=True))


def count_voxels(data: np.ndarray, same_as: np.ndarray | None = None) -> dict[int, int]:
    _, lengths, values = find_runs(data, same_as)
    counts = np.bincount(values, lengths)
    return {label: int(counts[label]) for label in np.flatnonzero(counts).tolist()}


def voxels_by_label(labels: LabelMap, same_as: LabelMap | None = None) -> dict[int, Voxels]:
    starts, lengths, values = find_runs(labels.data, same_as.data if same_as else None)
    return {label: Voxels(starts[at], lengths[at], labels.grid) for label, at in by_value(values).items()}


def by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    """The positions of each value that occurs, in rising order."""
    order = np.argsort(values, kind="stable")
    counts = np.bincount(values)
    ends = np.cumsum(counts)
    return {
        value: order[ends[value] - counts[value] : ends[value]] for value in np.flatnonzero(counts).tolist()
    }
