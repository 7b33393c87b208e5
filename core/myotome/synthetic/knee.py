"""Synthetic sagittal knee scans on the ACL paper's voxel grid, and simulated raters.

Femur, tibia and two dark cruciate ligaments lie in bright fluid; only the ACL is labelled. They show
the workflow and test it. They are not anatomy, and say nothing about accuracy on real scans.
"""

import numpy as np
from scipy import ndimage

from myotome.imaging import Grid, Image, LabelMap, Structure
from myotome.synthetic.thigh import _smooth_noise

CHANNELS = ("scan",)
# The paper's voxels, and the 256 × 256 × 20 that it keeps of each scan. The slices run left to right.
SHAPE = (20, 256, 256)
FIELD_MM = np.array([1.5, 0.365, 0.365]) * SHAPE
STRUCTURES = (Structure(1, "Anterior cruciate ligament"),)

# How far each draws outside the true boundary, and how unsteadily, in mm.
_HABITS = {
    "simulated rater A": (-0.35, 0.55),
    "simulated rater B": (-0.15, 0.45),
    "simulated re-test": (-0.05, 0.30),
}
RATERS = tuple(_HABITS)


def generate(seed: int, shape: tuple[int, int, int] = SHAPE) -> tuple[list[Image], LabelMap]:
    """One subject's scan and true label."""
    random = np.random.default_rng(seed)
    spacing = FIELD_MM / shape
    grid = Grid.regular(shape, spacing, (spacing - FIELD_MM) / 2)
    size, shift = random.uniform(0.88, 1.12), random.normal(0, (0.8, 2.5, 2.5))
    x, y, z = (
        ((along * spacing[axis] + grid.affine[axis, 3] - shift[axis]) / size).astype(np.float32)
        for axis, along in enumerate(np.indices(shape, sparse=True))
    )
    y, z = (along + _smooth_noise(random, shape, (3, 7, 7)) for along in (y, z))

    def band(start: tuple[float, ...], end: tuple[float, ...], radius: float) -> np.ndarray:
        """A ligament that fans out towards both ends."""
        ends = np.array([start, end]) + random.normal(0, 1, (2, 3))
        run = (ends[1] - ends[0]).tolist()
        offsets = [along - origin for along, origin in zip((x, y, z), ends[0].tolist(), strict=True)]
        place = sum(offset * step for offset, step in zip(offsets, run, strict=True)) / np.dot(run, run)
        apart = sum((offset - place * step) ** 2 for offset, step in zip(offsets, run, strict=True))
        return (apart < (radius * (1 + 1.2 * (place - 0.5) ** 2)) ** 2) & (np.abs(place - 0.5) < 0.62)

    notch = 13 * np.exp(-((x / 9) ** 2))
    femur = np.minimum(np.hypot(y + 3, z - 22 - notch) - 24, np.maximum(np.abs(y - 2) - 17, 30 - z))
    tibia = np.maximum(z + 12, np.abs(y) - 27 - 0.3 * (z + 12))
    bone = np.minimum(femur, tibia)
    acl = band((4, -11, 12), (-2, 9, -12), random.uniform(3.5, 4.5)) & (bone > 0)
    pcl = band((-8, -2, 10), (-6, -26, -13), 3.6) & (bone > 0)

    texture = _smooth_noise(random, shape, (shape[0], shape[1] // 8, shape[2] // 8))
    signal = np.where(np.hypot(y, z) < 33, 0.85, 0.5) + 0.08 * texture
    for tissue, level in ((bone < 1.8, 0.55), (bone < 0, 0.08), (bone < -1, 0.42), (pcl, 0.1)):
        signal = np.where(tissue, level + 0.02 * texture, signal)
    signal = np.where(acl, random.uniform(0.2, 0.32) + 0.04 * texture, signal)
    signal *= random.uniform(700, 1100) * np.exp(0.12 * _smooth_noise(random, shape, (2, 3, 3)))
    blurred = ndimage.gaussian_filter(signal.astype(np.float32), 0.45 / spacing)
    noise = 28 * random.standard_normal((2, *shape), dtype=np.float32)
    scan = Image(np.hypot(blurred + noise[0], noise[1]).astype(np.int16), grid)
    return [scan], LabelMap(acl.astype(np.uint8), grid, STRUCTURES)


def simulate_rater(labels: LabelMap, name: str, seed: int) -> LabelMap:
    """The true label as one of `RATERS` might draw it: with a bias of their own, and a wandering outline."""
    random = np.random.default_rng([seed, RATERS.index(name)])
    bias, unsteadiness = _HABITS[name]
    data = np.zeros_like(labels.data)
    for label, tight in labels.boxes.items():
        box = labels.grid.grow(tight, 4)
        mask = labels.data[box] == label
        inside, outside = (ndimage.distance_transform_edt(one, labels.grid.spacing) for one in (mask, ~mask))
        wander = unsteadiness * 2 * _smooth_noise(random, mask.shape, (6, 6, 6))
        data[box][inside - outside + bias + random.normal(0, 0.1) + wander > 0] = label
    return labels.with_data(data)
