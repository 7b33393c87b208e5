"""Synthetic Dixon scans of both thighs: skin fat, femur and touching muscles, with a bias field and noise.

They show the workflow and test it. They are not anatomy, and say nothing about accuracy on real scans.
"""

import numpy as np
from scipy import ndimage

from myotome.imaging import Grid, Image, LabelMap, Structure

CHANNELS = ("fat", "water")
FIELD_MM = np.array([392.0, 210.0, 300.0])
SHAPE = (224, 120, 30)

# Name; centre at the knee end and at the hip end as (lateral, front) in leg radii; size; and the
# height of the belly, from 0 at the knee to 1 at the hip.
_MUSCLES = (
    ("Rectus femoris", (0.05, 0.80), (0.10, 0.72), 0.30, 0.65),
    ("Vastus lateralis", (0.68, 0.22), (0.72, 0.18), 0.46, 0.60),
    ("Vastus intermedius", (0.26, 0.44), (0.34, 0.36), 0.33, 0.55),
    ("Vastus medialis", (-0.40, 0.36), (-0.22, 0.34), 0.38, 0.25),
    ("Sartorius", (-0.84, -0.12), (-0.50, 0.72), 0.21, 0.50),
    ("Gracilis", (-0.70, -0.52), (-0.87, -0.12), 0.20, 0.60),
    ("Adductor magnus", (-0.34, -0.16), (-0.40, -0.14), 0.42, 0.80),
    ("Semimembranosus", (-0.32, -0.62), (-0.42, -0.66), 0.31, 0.30),
    ("Semitendinosus", (0.02, -0.80), (-0.04, -0.74), 0.27, 0.60),
    ("Biceps femoris", (0.42, -0.52), (0.36, -0.56), 0.35, 0.40),
)
STRUCTURES = tuple(Structure(label, muscle[0]) for label, muscle in enumerate(_MUSCLES, 1))


def generate(
    seed: int, shape: tuple[int, int, int] = SHAPE, *, wasting: float = 0.0
) -> tuple[list[Image], LabelMap]:
    """One subject's fat and water images and true labels. Both legs share the label values.

    `wasting`, from 0 to 1, makes the muscles thinner and fattier.
    """
    random = np.random.default_rng(seed)
    spacing = FIELD_MM / shape
    grid = Grid.regular(shape, spacing, (spacing - FIELD_MM) / 2)
    x, y, z = (np.linspace(-0.5, 0.5, size, dtype=np.float32) for size in shape)
    x, y, height = x[:, None, None] * FIELD_MM[0], y[None, :, None] * FIELD_MM[1], z[None, None, :] + 0.5

    radius = random.uniform(58, 68) * (1 - 0.12 * wasting) * (0.74 + 0.26 * np.sin(height * np.pi / 2))
    skin = 1 + (random.uniform(8, 17) + 4 * wasting) / radius
    apart, turn = random.uniform(92, 98) - 8 * (1 - height), random.normal(0, 0.1)
    across = np.abs(x - random.normal(0, 3)) - apart + 3.5 * _smooth_noise(random, shape, (9, 5, 3))
    along = y - random.normal(0, 5) + 3.5 * _smooth_noise(random, shape, (9, 5, 3))
    lateral = ((across * np.cos(turn) - along * np.sin(turn)) / radius).astype(np.float32)
    front = ((across * np.sin(turn) + along * np.cos(turn)) / radius).astype(np.float32)
    outwards = np.hypot(lateral, front)
    from_femur = np.hypot(lateral - 0.16, front - 0.1) * radius

    labels, margin = _share_out(random, lateral, front, height)
    # The muscles' outer faces bulge, which leaves wedges of fat between them.
    labels[(outwards > 1 - 0.1 * np.exp(-margin / 0.07)) | (from_femur < 14)] = 0
    fattiness = np.r_[0.92, random.uniform(0.03, 0.10, len(_MUSCLES)) * (1 + 3 * wasting)][labels]
    fascia = 0.5 * np.exp(-((margin * radius / max(spacing[0], 1.5)) ** 2))
    marbling = 0.025 * _smooth_noise(random, shape, (shape[0] // 3, shape[1] // 3, 4))
    fraction = np.clip(fattiness + (fascia + marbling) * (labels > 0), 0, 0.95)
    cortex = (from_femur < 14) & (from_femur > 8)
    signal = (outwards < skin) * np.where(cortex, 0.05, 1.0)
    signal *= random.uniform(700, 1100) * np.exp(0.15 * _smooth_noise(random, shape, (3, 3, 2)))

    def acquire(part: np.ndarray) -> Image:
        blurred = ndimage.gaussian_filter(part.astype(np.float32), (0.5, 0.5, 0))
        # A magnitude image: the noise is Rician.
        noise = 16 * random.standard_normal((2, *shape), dtype=np.float32)
        return Image(np.hypot(blurred + noise[0], noise[1]).astype(np.int16), grid)

    return [acquire(signal * fraction), acquire(signal * (1 - fraction))], LabelMap(labels, grid, STRUCTURES)


def _share_out(
    random: np.random.Generator, lateral: np.ndarray, front: np.ndarray, height: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give each voxel to the muscle whose edge is nearest. Also return its lead over the runner-up."""
    best, second = np.full((2, *lateral.shape), np.inf, np.float32)
    labels = np.zeros(lateral.shape, np.uint8)
    for label, (_, knee, hip, size, belly) in enumerate(_MUSCLES, 1):
        shift = random.normal(0, 0.03, 2)
        centre = [np.float32(knee[at] + (hip[at] - knee[at]) * height + shift[at]) for at in (0, 1)]
        reach = size * random.uniform(0.88, 1.12) * (1 - 1.3 * (height - belly - random.normal(0, 0.05)) ** 2)
        distance = np.hypot(lateral - centre[0], front - centre[1]) - np.float32(reach)
        labels[distance < best] = label
        second = np.minimum(second, np.maximum(distance, best))
        best = np.minimum(best, distance)
    return labels, second - best


def _smooth_noise(random: np.random.Generator, shape: tuple[int, ...], knots: tuple[int, ...]) -> np.ndarray:
    """A field of about unit size that varies smoothly between `knots` random values an axis."""
    field = random.standard_normal(np.maximum(knots, 2), dtype=np.float32)
    for axis, size in enumerate(shape):
        gaps = np.linspace(0, field.shape[axis] - 1, size)[:, None] - np.arange(field.shape[axis])
        weights = np.exp(-1.5 * gaps**2, dtype=np.float32)
        weights /= weights.sum(axis=1, keepdims=True)
        field = np.moveaxis(np.tensordot(weights, field, (1, axis)), 0, axis)
    return field
