"""A synthetic label map the size of the muscle paper's scans, and a flawed prediction of it."""

import numpy as np

from myotome.imaging import Grid, LabelMap

SHAPE = (256, 256, 500)
SPACING = (1.1, 1.1, 1.0)
STRUCTURES = 25


def large_labels(seed: int = 0, shape: tuple[int, int, int] = SHAPE, *, error_mm: float = 0) -> LabelMap:
    """One limb of 25 spindle-shaped muscles that touch and twist, stored as NIfTI stores it.

    With `error_mm`, each muscle wanders and swells by about that much along its length.
    """
    random, errors = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    grid = Grid.regular(SHAPE, SPACING).with_shape(shape)
    height = np.linspace(0, 1, shape[2], dtype=np.float32)
    y, x = (np.linspace(-140, 140, shape[axis], dtype=np.float32) for axis in (1, 0))
    data = np.zeros(shape[::-1], np.uint8)
    depth = np.ones(shape[::-1], np.float32)
    for at in range(STRUCTURES):
        waves = error_mm * np.sin(np.outer(errors.uniform(5, 25, 3), height) + errors.uniform(0, 7, (3, 1)))
        turn = 2.4 * at + random.uniform(-0.3, 0.3) * (height - 0.5)
        out = 17 * np.sqrt(at + 0.5) * (0.8 + 0.2 * height)
        along = (height - random.uniform(0.4, 0.6)) / random.uniform(0.2, 0.42)
        radius = (random.uniform(13, 24) + waves[2] / 2) * np.sqrt(np.maximum(1 - along**2, 0))
        levels = _span(radius > 1)
        across = [
            ((axis - centre[levels, None]) / np.maximum(radius[levels, None], 1e-3)).astype(np.float32) ** 2
            for axis, centre in ((y, out * np.sin(turn) + waves[0]), (x, out * np.cos(turn) + waves[1]))
        ]
        rows, columns = (_span(one.min(axis=0) < 1) for one in across)
        here = across[0][:, rows, None] + across[1][:, None, columns]
        box = levels, rows, columns
        data[box][here < depth[box]] = at + 1
        np.minimum(depth[box], here, out=depth[box])
    return LabelMap(data.T, grid)


def large_pair(seed: int = 0, shape: tuple[int, int, int] = SHAPE) -> tuple[LabelMap, LabelMap]:
    """A reference, and a prediction with every boundary off and three stray islands a structure."""
    prediction = large_labels(seed, shape, error_mm=1.5)
    random = np.random.default_rng([seed, 2])
    for label in np.repeat(np.arange(1, STRUCTURES + 1), 3):
        corner = random.uniform(0.1, 0.9, 3) * shape
        size = np.maximum(random.uniform(3, 8, 3) / prediction.grid.spacing, 1)
        prediction.data[tuple(map(slice, corner.astype(int), (corner + size).astype(int)))] = label
    return large_labels(seed, shape), prediction


def _span(marked: np.ndarray) -> slice:
    where = np.flatnonzero(marked)
    return slice(where[0], where[-1] + 1)
