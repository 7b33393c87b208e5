"""A label map while it is being edited, with its history."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from myotome.editing.selection import Patch
from myotome.imaging import LabelMap
from myotome.imaging.volume import label_type

# The oldest steps are forgotten beyond this. A brush stroke takes a few kilobytes.
HISTORY_BYTES = 256 * 1024**2


@dataclass(frozen=True, eq=False)
class _Change:
    where: np.ndarray
    before: np.ndarray
    after: int


@dataclass(frozen=True, eq=False)
class _Step:
    name: str
    changes: list[_Change]
    size: int


class Draft:
    """`data` lies on `grid`, the canonical form of the original's. `version` grows with every change.

    Changes pile up until `finish` makes them one step to undo.
    """

    def __init__(self, labels: LabelMap) -> None:
        upright = labels.canonical()
        self.grid = upright.grid
        self.data = np.array(upright.data, order="F")
        self.version = 0
        self._open: list[_Change] = []
        self._done: list[_Step] = []
        self._undone: list[_Step] = []

    def snapshot(self) -> LabelMap:
        """A copy that later edits leave alone."""
        return LabelMap(self.data.copy(order="F"), self.grid)

    def write(self, patch: Patch, label: int, spare: Collection[int] = ()) -> int:
        """Label the patch's voxels, except those whose value is in `spare`. Returns how many changed."""
        if label > np.iinfo(self.data.dtype).max:
            self.data = self.data.astype(label_type(label), order="F")
        region = self.data[patch.box]
        index = np.nonzero((patch.mask & (region != label)).T)[::-1]
        before = region[index]
        free = ~np.isin(before, list(spare))
        if not free.any():
            return 0
        whole = [along[free] + part.start for along, part in zip(index, patch.box, strict=True)]
        # No scan has more than two billion voxels.
        where = np.ravel_multi_index(whole, self.data.shape, order="F").astype(np.uint32)
        self._open.append(_Change(where, before[free], label))
        self._undone.clear()
        self._put(where, label)
        return len(where)

    @property
    def in_progress(self) -> bool:
        return bool(self._open)

    def finish(self, name: str) -> None:
        if not self._open:
            return
        size = sum(change.where.nbytes + change.before.nbytes for change in self._open)
        self._done.append(_Step(name, self._open, size))
        self._open = []
        while len(self._done) > 1 and sum(step.size for step in self._done) > HISTORY_BYTES:
            del self._done[0]

    @property
    def to_undo(self) -> str:
        """The name of the step that `undo` would take back, or ""."""
        return self._done[-1].name if self._done else ""

    @property
    def to_redo(self) -> str:
        return self._undone[-1].name if self._undone else ""

    def undo(self) -> None:
        self.finish("edit")
        if self._done:
            self._undone.append(self._done.pop())
            for change in reversed(self._undone[-1].changes):
                self._put(change.where, change.before)

    def redo(self) -> None:
        if self._undone:
            self._done.append(self._undone.pop())
            for change in self._done[-1].changes:
                self._put(change.where, change.after)

    def _put(self, where: np.ndarray, values: np.ndarray | int) -> None:
        self.data.ravel(order="F")[where] = values
        self.version += 1
