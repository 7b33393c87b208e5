"""A network's confidence, kept small."""

from dataclasses import dataclass

import numpy as np

from myotome.imaging.grid import Box, Grid
from myotome.imaging.resampling import resample


@dataclass(frozen=True, eq=False)
class Probabilities:
    """The few likeliest labels of each voxel, likeliest first.

    Both arrays have the shape (rank, *grid.shape). `labels` holds the user's values, with 0 for
    background; `values` holds each one's probability as uint8, 255 being certainty.
    """

    labels: np.ndarray
    values: np.ndarray
    grid: Grid

    def of(self, label: int) -> np.ndarray:
        """One label's probability from 0 to 1; 0 where it is not among the likeliest."""
        return (self.values * (self.labels == label)).max(axis=0) * np.float32(1 / 255)

    def crop(self, box: Box) -> "Probabilities":
        return Probabilities(self.labels[:, *box], self.values[:, *box], self.grid.crop(box))

    def on(self, grid: Grid) -> "Probabilities":
        """On another grid, by nearest voxel. Outside this one, background is certain."""
        if grid.matches(self.grid):
            return self
        labels = [resample(rank, self.grid, grid, linear=False) for rank in self.labels]
        values = [
            resample(rank, self.grid, grid, linear=False, outside=0 if at else 255)
            for at, rank in enumerate(self.values)
        ]
        return Probabilities(np.stack(labels), np.stack(values), grid)
