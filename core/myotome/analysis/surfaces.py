"""The surface voxels of all structures, found in one pass, and the distances between two surfaces."""

from functools import cached_property

import numpy as np

from myotome.analysis.runs import CHUNK, by_value
from myotome.imaging import Grid, LabelMap

# Most voxels have the other surface within a few steps. Looking there is far quicker than a tree.
_REACH = 5
_MOST_LOOKS = 130


class Surfaces:
    """Voxels with a face neighbour outside their structure or the image.

    `known` is false on slices that nobody labelled, where `labels` must be 0: a neighbour there says
    nothing about where a structure ends. Pass a map that is `in_memory_order` for speed.
    """

    def __init__(self, labels: LabelMap, known: np.ndarray | None = None) -> None:
        # A margin all round lets every neighbour be a fixed step away in the flattened array.
        shift = np.eye(4)
        shift[:3, 3] = -_REACH
        self.grid = Grid(tuple(size + 2 * _REACH for size in labels.grid.shape), labels.grid.affine @ shift)
        _, height, width = self.grid.shape
        self._strides = np.array([height * width, width, 1])
        self._marks = np.zeros(self.grid.size, labels.data.dtype)
        thick = max(2 * CHUNK // (height * width), 4)
        found = [self._mark(labels.data, known, at, thick) for at in range(0, len(labels.data), thick)]
        index = np.concatenate(found)
        self._index = {label: index[at] for label, at in by_value(self._marks[index]).items()}

    def _mark(self, data: np.ndarray, known: np.ndarray | None, first: int, thick: int) -> np.ndarray:
        last = min(first + thick, len(data))
        low, high = max(first - 1, 0), min(last + 1, len(data))

        def padded(array: np.ndarray, outside: int) -> np.ndarray:
            block = np.full((last - first + 2, *self.grid.shape[1:]), outside, array.dtype)
            block[low - first + 1 : high - first + 1, _REACH:-_REACH, _REACH:-_REACH] = array[low:high]
            return block.reshape(-1)

        plane = int(self._strides[0])
        values, speaks = padded(data, 0), None if known is None else padded(known, 1)
        end = len(values) - plane
        edge = np.zeros(end - plane, bool)
        for step in self._strides.tolist():
            here, there = slice(plane - step, end), slice(plane, end + step)
            differs = values[here] != values[there]
            if speaks is not None:
                differs &= speaks[here] & speaks[there]
            edge |= differs[step:]
            edge |= differs[:-step]
        start = (first + _REACH) * plane
        marks = np.multiply(
            values[plane:end], edge.view(np.uint8), out=self._marks[start : start + len(edge)]
        )
        return np.flatnonzero(marks != 0) + start

    @property
    def labels(self) -> list[int]:
        return list(self._index)

    def points(self, label: int) -> np.ndarray:
        """The centres of a structure's surface voxels, in world mm."""
        return self._world(self._index[label])

    def _world(self, flat: np.ndarray) -> np.ndarray:
        index = np.empty((len(flat), 3))
        index[:, 0] = planes = flat // self._strides[0]
        rest = flat - planes * self._strides[0]
        index[:, 1] = rows = rest // self._strides[1]
        index[:, 2] = rest - rows * self._strides[1]
        return self.grid.to_world(index)

    def distances_to(self, other: "Surfaces", label: int) -> np.ndarray:
        """For each of `points(label)`, the mm to the nearest of `other`'s. Both share one grid."""
        margin = _REACH * int(self._strides.sum())
        waiting = self._index[label] - margin
        places = np.arange(len(waiting))
        distances = np.empty(len(waiting))
        for distance, steps in self._shells:
            missing = np.ones(len(waiting), bool)
            for step in steps:
                missing &= other._marks[margin + step :].take(waiting) != label
            distances[places] = distance
            kept = np.flatnonzero(missing)
            waiting, places = waiting.take(kept), places.take(kept)
            if not len(waiting):
                return distances
        distances[places] = _nearest(other.points(label), self._world(waiting + margin))
        return distances

    @cached_property
    def _shells(self) -> list[tuple[float, list[int]]]:
        """Steps to the nearby voxels, nearest first and grouped by distance, with none left out."""
        offsets = np.indices((2 * _REACH + 1,) * 3).reshape(3, -1).T - _REACH
        lengths = np.linalg.norm(offsets @ self.grid.affine[:3, :3].T, axis=1)
        beyond = (_REACH + 1) / np.linalg.norm(self.grid.inverse[:3, :3], axis=1).max()
        rounded = lengths.round(10)
        limit = min(beyond - 1e-9, np.sort(rounded)[_MOST_LOOKS])
        shells = [np.flatnonzero(rounded == length) for length in sorted(set(rounded[rounded < limit]))]
        return [(float(lengths[shell[0]]), (offsets[shell] @ self._strides).tolist()) for shell in shells]


def _nearest(targets: np.ndarray, points: np.ndarray) -> np.ndarray:
    from pykdtree.kdtree import KDTree

    # A shallow tree is quicker to build, which counts for more when few points ask.
    return KDTree(targets, leafsize=32 if len(points) * 20 > len(targets) else 256).query(points)[0]
