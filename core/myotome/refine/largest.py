"""The largest 3D piece of each structure in each leg."""

import numpy as np

from myotome.machine import parallel_map
from myotome.progress import Progress
from myotome.refine.evidence import Evidence, Refined
from myotome.shape.limbs import midline_of, pieces_by_limb


def refine(evidence: Evidence, progress: Progress) -> Refined:
    labels = evidence.labels
    midline = midline_of(labels, evidence.side)
    data = labels.data.copy(order="K")

    def clean(label: int) -> None:
        box = labels.boxes[label]
        pieces, limbs = pieces_by_limb(labels.data[box] == label, labels.grid.crop(box), midline)
        dropped = np.ones(pieces.max() + 1, bool)
        dropped[[0, *(max(sizes, key=sizes.__getitem__) for sizes in limbs)]] = False
        if dropped.any():
            data[box][dropped[pieces]] = 0

    parallel_map(clean, labels.labels)
    return Refined(labels.with_data(data))
