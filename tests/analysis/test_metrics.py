from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from tests.helpers import ORIENTATIONS, lopsided, reoriented

from myotome import formats
from myotome.analysis import metrics
from myotome.imaging import Coverage, Grid, LabelMap


def surface(mask, known):
    """The definition, one voxel at a time."""
    points = []
    for index in np.argwhere(mask):
        for step in np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)]):
            near = index + step
            outside = (near < 0).any() or (near >= mask.shape).any()
            if outside or (known[tuple(near)] and not mask[tuple(near)]):
                points.append(index)
                break
    return np.array(points)


def brute_force(reference, prediction, label, known):
    true, found = (reference.data == label) & known, (prediction.data == label) & known
    apart = cdist(*(reference.grid.to_world(surface(mask, known)) for mask in (true, found)))
    there, back = apart.min(axis=1), apart.min(axis=0)
    shared = (true & found).sum()
    return (
        2 * shared / (true.sum() + found.sum()),
        shared / found.sum(),
        shared / true.sum(),
        100 * (found.sum() - true.sum()) / true.sum(),
        max(there.max(), back.max()),
        max(np.percentile(there, 95), np.percentile(back, 95)),
        np.concatenate([there, back]).mean(),
    )


def blocks(random, grid, values):
    data = np.zeros(grid.shape, np.uint16, order=random.choice(["C", "F"]))
    for value in random.choice([0, *values], 7):
        low = random.integers(0, grid.shape)
        data[tuple(map(slice, low, low + random.integers(1, 7, 3)))] = value
    return LabelMap(data if max(values) > 255 else data.astype(np.uint8), grid)


@settings(max_examples=80, deadline=None)
@given(st.integers(0, 10**9), st.booleans(), st.booleans())
def test_scores_equal_brute_force_on_any_grid(seed, wide, partial):
    random = np.random.default_rng(seed)
    affine = np.eye(4)
    shear = np.eye(3) + np.triu(random.uniform(-0.3, 0.3, (3, 3)), 1) * (seed % 3 == 0)
    affine[:3, :3] = Rotation.random(rng=random).as_matrix() @ shear * random.choice([0.4, 1, 1, 1.3, 6], 3)
    grid = Grid(tuple(random.integers(1, 22, 3)), affine)
    reference, prediction = (blocks(random, grid, (205, 420) if wide else (1, 255)) for _ in range(2))
    axis = seed % 3
    slices = tuple(np.flatnonzero(random.random(grid.shape[axis]) < 0.6).tolist())
    coverage = Coverage(slices=slices if partial else None, axis=axis)
    known = coverage.mask(grid)
    true, found = (set(np.unique(one.data[known]).tolist()) - {0} for one in (reference, prediction))

    scores = metrics.compare(reference, prediction, coverage)

    assert set(scores) == true | found
    assert metrics.dice(reference, prediction, coverage) == {label: one.dice for label, one in scores.items()}
    for label in true & found:
        assert astuple(scores[label])[:7] == pytest.approx(brute_force(reference, prediction, label, known))


def test_missed_and_invented_structures():
    nan = float("nan")
    scores = metrics.compare(lopsided((1, 2))[1], lopsided((1, 3))[1])
    assert astuple(scores[1])[:8] == (1, 1, 1, 0, 0, 0, 0, "ok")
    assert astuple(scores[2])[:8] == pytest.approx((0, nan, 0, -100, nan, nan, nan, "missed"), nan_ok=True)
    assert astuple(scores[3])[:8] == pytest.approx((0, 0, nan, nan, nan, nan, nan, "invented"), nan_ok=True)
    assert list(metrics.compare(lopsided((1, 2))[1], lopsided((1, 3))[1], Coverage(labels=(1,)))) == [1]


def test_maps_meet_by_position_and_a_cropped_reference_hides_no_error():
    reference = lopsided()[1]
    data = np.roll(reference.data, 1, axis=1)
    data[23, 19, 9] = 1
    prediction = reference.with_data(data)
    expected = metrics.compare(reference, prediction)
    cropped = reference.crop(np.s_[3:21, 2:16, 1:9])
    for one, other in zip(ORIENTATIONS, ORIENTATIONS[7:] + ORIENTATIONS[:7], strict=True):
        scores = metrics.compare(reoriented(cropped, one), reoriented(prediction, other))
        for label in (1, 2):
            assert astuple(scores[label]) == pytest.approx(astuple(expected[label]))


def test_scores_equal_monai_on_real_label_maps(real_data):
    from benchmarks.damage import damage
    from benchmarks.monai_compare import monai_scores

    for path in (
        sorted((real_data / "hippocampus" / "test" / "labels").iterdir())[0],
        real_data / "thigh-shapes" / "THIGH_003_0002.nii.gz",
    ):
        reference = formats.read_labels(path)
        prediction = damage(reference, seed=1)
        scores = metrics.compare(reference, prediction)
        labels = reference.labels[:3]
        expected = monai_scores(reference.data, prediction.data, reference.grid.spacing, labels)
        for label in labels:
            assert astuple(scores[label])[:7] == pytest.approx(expected[label], rel=1e-4, abs=1e-4)
