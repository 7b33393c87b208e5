"""Which side each part of a structure is on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from myotome.analysis.runs import count_voxels, in_memory_order
from myotome.imaging import Grid, LabelMap, Side
from myotome.imaging.sides import Midline, find_midline

# Where each leg has values of its own, this much of a structure may still reach over the midline.
_SPILL = 0.05


@dataclass(frozen=True)
class Limbs:
    """`fixed` holds the structures that lie on one side as a whole. The rest part at the `midline`, or
    without one belong to `side`."""

    fixed: dict[int, Side]
    midline: Midline | None = None
    side: Side = ""

    @classmethod
    def of(cls, labels: LabelMap, side: Side = "") -> "Limbs":
        """`side` is that of a single limb, where it is known. A side in a structure's name comes first."""
        named: dict[int, Side] = {
            structure.label: structure.side for structure in labels.structures if structure.side
        }
        midline = None if side else find_midline(labels)
        if midline is None:
            return cls(named, side=side)
        labels = in_memory_order(labels)
        whole, right = count_voxels(labels.data), count_voxels(labels.data * midline.right_mask(labels.grid))
        shares = {label: right.get(label, 0) / count for label, count in whole.items()}
        one_sided: dict[int, Side] = {
            label: "right" if share > 0.5 else "left"
            for label, share in shares.items()
            if min(share, 1 - share) < _SPILL
        }
        own_values = len(one_sided) > len(shares) / 2 and len(set(one_sided.values())) == 2
        return cls((one_sided if own_values else {}) | named, midline)

    def parts(self, grid: Grid, labels: list[int]) -> Iterator[tuple[np.ndarray | None, dict[int, Side]]]:
        """Regions of the grid (None for all of it), each with the structures to take from it and
        their side.
        """
        shared = [label for label in labels if label not in self.fixed and self.midline]
        if whole := {label: self.fixed.get(label, self.side) for label in labels if label not in shared}:
            yield None, whole
        if shared and self.midline:
            right = self.midline.right_mask(grid)
            yield ~right, dict.fromkeys(shared, "left")
            yield right, dict.fromkeys(shared, "right")
