"""Which part of a scan a reference speaks for."""

from dataclasses import dataclass

import numpy as np

from myotome.imaging.grid import Grid


@dataclass(frozen=True)
class Coverage:
    """The structures and slices that were labelled; `None` means all. The rest is unknown, not background.

    `slices` count from 0 along `axis` of the scan's own grid.
    """

    labels: tuple[int, ...] | None = None
    slices: tuple[int, ...] | None = None
    axis: int = 2

    @property
    def is_complete(self) -> bool:
        return self.labels is None and self.slices is None

    def covers(self, label: int) -> bool:
        return self.labels is None or label in self.labels

    def mask(self, grid: Grid) -> np.ndarray:
        """True on the labelled slices: a read-only array of the grid's shape that takes no memory."""
        along = np.full(grid.shape[self.axis], self.slices is None)
        along[list(self.slices or ())] = True
        return np.broadcast_to(
            along.reshape([-1 if axis == self.axis else 1 for axis in range(3)]), grid.shape
        )


COMPLETE = Coverage()
