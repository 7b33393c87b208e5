"""A different method for each structure."""

from collections.abc import Mapping

import numpy as np

from myotome import refine as methods
from myotome.progress import SILENT, Progress
from myotome.refine.evidence import Evidence, Refined


def mix(plan: Mapping[int, str], evidence: Evidence, progress: Progress = SILENT) -> Refined:
    """Each label as its method leaves it. A voxel that two want stays with the one that had it."""
    labels = evidence.labels
    used = [name for name in (methods.RAW, *methods.METHODS) if name in plan.values()]
    data = np.zeros_like(labels.data)
    flags: dict[int, list[str]] = {}
    for number, name in enumerate(used):
        share = progress.part(number / len(used), (number + 1) / len(used))
        refined = Refined(labels) if name == methods.RAW else methods.apply(name, evidence, share)
        if len(used) == 1:
            return refined
        for label, box in refined.labels.boxes.items():
            if plan.get(label) == name:
                wanted = refined.labels.data[box] == label
                data[box][wanted & ((data[box] == 0) | (labels.data[box] == label))] = label
        flags |= {label: remarks for label, remarks in refined.flags.items() if plan.get(label) == name}
    return Refined(labels.with_data(data), flags)
