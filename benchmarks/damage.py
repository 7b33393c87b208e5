"""Spoiling a label map with the errors that the muscle paper saw in its network's output.

They are blank regions, parts named as a neighbour, leaks, and islands. Sizes follow the structure's
own, so the same code damages a thigh and a hippocampus.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from myotome.imaging import Grid, LabelMap
from myotome.imaging.sides import find_midline

KINDS = ("blank", "misnamed", "leak", "island")
_MOST_ROUNDS = 40


@dataclass
class _Part:
    """One structure in one leg: its voxels' indices and world positions, and its radius across."""

    label: int
    index: np.ndarray
    world: np.ndarray
    radius: float


def damage(labels: LabelMap, seed: int, dice: float = 0.88, kinds: Sequence[str] = KINDS) -> LabelMap:
    """Add errors of each kind in turn, to every structure in turn, until the mean Dice falls to `dice`."""
    truth = labels.canonical()
    spoiler = _Spoiler(truth, np.random.default_rng(seed))
    for _ in range(_MOST_ROUNDS):
        for at in spoiler.random.permutation(len(spoiler.parts)):
            if spoiler.dice() <= dice:
                break
            getattr(spoiler, spoiler.random.choice(kinds))(spoiler.parts[at])
    return truth.with_data(spoiler.data).on(labels.grid)


def _parts(labels: LabelMap) -> list[_Part]:
    midline = find_midline(labels)
    parts = []
    for label, box in labels.boxes.items():
        index = np.argwhere(labels.data[box] == label) + [part.start for part in box]
        world = labels.grid.to_world(index).astype(np.float32)
        right = midline.distance(world) > 0 if midline else np.ones(len(index), bool)
        for leg in (right, ~right):
            if leg.sum() >= 20:
                area = leg.sum() / (np.ptp(index[leg, 2]) + 1) * labels.grid.spacing[:2].prod()
                parts.append(_Part(label, index[leg], world[leg], float(np.sqrt(area / np.pi))))
    return parts


class _Spoiler:
    def __init__(self, truth: LabelMap, random: np.random.Generator) -> None:
        self.truth, self.random = truth, random
        self.data = truth.data.copy()
        self.parts = _parts(truth)
        self._true = np.bincount(truth.data.ravel(order="K"))
        self._drawn, self._agreed = self._true.copy(), self._true.copy()

    def dice(self) -> float:
        at = self.truth.labels
        return float(np.mean(2 * self._agreed[at] / (self._true[at] + self._drawn[at])))

    def blank(self, part: _Part) -> None:
        self._paint(part.index[self._piece(part)], 0)

    def misnamed(self, part: _Part) -> None:
        piece = self._piece(part)
        near = part.world[piece][:: max(piece.sum() // 500, 1)]
        near = near + self.random.normal(size=near.shape) * [1, 1, 0] * max(part.radius, 3) / 2
        found = self.truth.data[tuple(_inside(np.rint(self.truth.grid.to_index(near)), self.truth.grid).T)]
        found = found[(found != 0) & (found != part.label)]
        if len(found):
            self._paint(part.index[piece], int(self.random.choice(found)))

    def leak(self, part: _Part) -> None:
        level = part.index[:, 2] == self.random.choice(part.index[:, 2])
        rim = part.world[level][np.argmax(part.world[level] @ self._across())]
        radii = part.radius * self.random.uniform(0.6, 1.3) * np.array([1, 1, self.random.uniform(1, 2.5)])
        self._spill(_ellipsoid(self.truth.grid, rim, radii), part.label)

    def island(self, part: _Part) -> None:
        for _ in range(self.random.integers(1, 4)):
            centre = self.random.choice(part.world) + self.random.normal(size=3) * 3 * part.radius
            radii = np.full(3, part.radius * self.random.uniform(0.2, 0.6))
            self._spill(_ellipsoid(self.truth.grid, centre, radii), part.label)

    def _across(self) -> np.ndarray:
        angle = self.random.uniform(0, 2 * np.pi)
        return np.array([np.cos(angle), np.sin(angle), 0])

    def _piece(self, part: _Part) -> np.ndarray:
        """A slab of up to a quarter of the length, anywhere along it; one time in three, half its width."""
        level = part.index[:, 2] - part.index[:, 2].min()
        slices = level.max() + 1
        thick = max(round(slices * self.random.uniform(0.08, 0.25)), 1)
        first = self.random.integers(slices - thick + 1)
        piece = (level >= first) & (level < first + thick)
        if piece.any() and self.random.random() < 1 / 3:
            across = part.world @ self._across()
            piece &= across >= np.median(across[piece])
        return piece

    def _spill(self, index: np.ndarray, label: int) -> None:
        """Into the background, and half of the time over other structures too."""
        self._paint(index if self.random.random() < 0.5 else index[self.data[tuple(index.T)] == 0], label)

    def _paint(self, index: np.ndarray, label: int) -> None:
        at = tuple(index.T)
        old, true = self.data[at], self.truth.data[at]
        self._drawn -= np.bincount(old, minlength=len(self._true))
        self._agreed -= np.bincount(old[old == true], minlength=len(self._true))
        self._drawn[label] += len(old)
        self._agreed[label] += np.count_nonzero(true == label)
        self.data[at] = label


def _inside(index: np.ndarray, grid: Grid) -> np.ndarray:
    return index[((index >= 0) & (index < grid.shape)).all(axis=1)].astype(int)


def _ellipsoid(grid: Grid, centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
    reach = (radii / grid.spacing).astype(int)
    offsets = np.indices(2 * reach + 1).reshape(3, -1).T - reach
    offsets = offsets[((offsets * grid.spacing / radii) ** 2).sum(axis=1) <= 1]
    return _inside(offsets + np.rint(grid.to_index(centre)), grid)
