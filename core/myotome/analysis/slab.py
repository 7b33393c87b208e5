"""Finding a standard slab in one scan."""

from collections.abc import Mapping

import numpy as np

from myotome.analysis.geometry import Stack, is_partly_labelled, unknown_slices, without_islands
from myotome.analysis.metrics import labelled
from myotome.analysis.runs import in_memory_order, voxels_by_label
from myotome.analysis.settings import Slab, is_called
from myotome.errors import MyotomeError
from myotome.imaging import Coverage, LabelMap
from myotome.imaging.coverage import COMPLETE


def locate(
    slab: Slab, labels: LabelMap, attributes: Mapping[str, str], coverage: Coverage = COMPLETE
) -> tuple[float, float]:
    """The slab's two ends as positions of the map's `Stack`. Slice numbers count from 1, as stored."""
    zero = _level(slab.level, labels, attributes, coverage)
    if slab.unit == "mm":
        unit = 1 / Stack(labels.grid).step_mm
    else:
        top = _level(slab.top or slab.level, labels, attributes, coverage, upper=not slab.top)
        if top <= zero:
            raise MyotomeError(f"A slab in percent needs a second level above '{slab.level}'.")
        unit = (top - zero) / 100
    return zero + slab.start * unit, zero + slab.end * unit


def _level(
    name: str, labels: LabelMap, attributes: Mapping[str, str], coverage: Coverage, upper: bool = False
) -> float:
    stack = Stack(labels.grid)
    try:
        number = float(attributes.get(name, name))
    except ValueError:
        return _end_of(name, labels, coverage, upper)
    if not 1 <= number <= stack.size:
        raise MyotomeError(
            f"The level '{name}' is slice {number:g}, but the slices run from 1 to {stack.size}."
        )
    return stack.position(number - 1)


def _end_of(name: str, labels: LabelMap, coverage: Coverage, upper: bool) -> float:
    found = voxels_by_label(in_memory_order(labels))
    voxels = next((one for label, one in found.items() if is_called(labels.structure(label), name)), None)
    if voxels is None:
        raise MyotomeError(f"There is no structure '{name}', and no slice number is marked under that name.")
    if is_partly_labelled(voxels, unknown_slices(labelled(coverage, labels.grid, voxels.grid))):
        raise MyotomeError(f"'{name}' is only partly labelled, so its ends are unknown.")
    stack = Stack(voxels.grid)
    filled = np.flatnonzero(stack.counts(without_islands(voxels)))
    if filled[-1] == stack.size - 1 if upper else filled[0] == 0:
        raise MyotomeError(f"The {'upper' if upper else 'lower'} end of '{name}' is outside the scan.")
    return float(filled[-1] + 0.5 if upper else filled[0] - 0.5)
