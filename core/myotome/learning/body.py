"""Finding the body in a scan, and the plane between two limbs, from brightness alone."""

from dataclasses import dataclass

import numpy as np

from myotome.imaging import Box, Image

_SAMPLES_AN_AXIS = 96
_TISSUE = 0.15
# Two limbs side by side are at least this much wider than deep; one limb is nearly round.
_TWO_LIMBS = 1.45


@dataclass(frozen=True)
class Body:
    """In the indices of the canonical grid. `midline` is None unless there may be two limbs.

    `ranges` is each channel's darkest and brightest, without outliers.
    """

    box: Box
    midline: int | None
    ranges: list[tuple[float, float]]
    tissue: np.ndarray


def find_body(channels: list[Image]) -> Body:
    """`channels` must be canonical."""
    grid = channels[0].grid
    steps = [-(-size // _SAMPLES_AN_AXIS) for size in grid.shape]
    picked = tuple(slice(step // 2, None, step) for step in steps)
    samples = np.nan_to_num(np.stack([image.data[picked] for image in channels], dtype="f4"), False, 0, 0, 0)
    ranges = [_range(sample) for sample in samples]
    low, high = np.array(ranges, np.float32).T[:, :, None, None, None]
    scaled = (samples - low) / (high - low)
    mask = _without_specks(scaled.max(axis=0) > _TISSUE)
    whole = tuple(slice(0, size) for size in grid.shape)
    if mask.sum() < 27:
        return Body(whole, None, ranges, scaled.reshape(len(channels), -1))

    box = []
    for axis, step in enumerate(steps):
        profile = mask.sum(axis=tuple(other for other in range(3) if other != axis))
        filled = np.flatnonzero(profile > 0.01 * profile.max())
        box.append(slice(max((filled[0] - 1) * step, 0), min((filled[-1] + 2) * step, grid.shape[axis])))
    middle = _midline(mask, grid.spacing * steps)
    midline = None if middle is None else round(middle * steps[0] + steps[0] // 2 + 0.5)
    return Body(tuple(box), midline, ranges, scaled[:, mask])


def _range(sample: np.ndarray) -> tuple[float, float]:
    ordered = np.sort(sample, axis=None)
    low = ordered[len(ordered) // 200]
    # The bright end is taken among tissue only, so that it does not depend on how much air there is.
    bright = ordered[np.searchsorted(ordered, ordered.mean()) :]
    high = bright[len(bright) * 98 // 100] if len(bright) else low
    return float(low), float(high if high > low else low + max(abs(low), 1))


def _without_specks(mask: np.ndarray) -> np.ndarray:
    """Keep voxels that have a neighbour on both sides along every long axis."""
    kept = mask.copy()
    for axis in np.flatnonzero(np.array(mask.shape) >= 32):
        source, target = np.moveaxis(mask, axis, 0), np.moveaxis(kept, axis, 0)
        target[1:] &= source[:-1]
        target[:-1] &= source[1:]
    return kept


def _midline(mask: np.ndarray, spacing: np.ndarray) -> float | None:
    """The thinnest place near the centre of a body that is wide enough to be two limbs."""
    # Measured slice by slice, since a limb that lies aslant is wide only when seen along its length.
    filled = mask[:, :, mask.any(axis=(0, 1))]
    spreads = []
    for axis in (0, 1):
        weights = filled.sum(axis=1 - axis) / filled.sum(axis=(0, 1))
        at = np.arange(len(weights)) * spacing[axis]
        spreads.append(np.sqrt(np.maximum(at**2 @ weights - (at @ weights) ** 2, 1e-9)))
    if np.median(spreads[0] / spreads[1]) < _TWO_LIMBS:
        return None
    profile = mask.sum(axis=(1, 2)).astype(float)
    at = np.arange(len(profile))
    centre = np.average(at, weights=profile)
    spread = np.sqrt(np.average((at - centre) ** 2, weights=profile))
    near = np.abs(at - centre) <= max(0.6 * spread, 1)
    lowest = profile[near].min()
    if lowest > 0.75 * min(profile[at <= centre].max(), profile[at >= centre].max()):
        return None
    return float(at[near & (profile <= lowest + 0.02 * profile.max())].mean())
