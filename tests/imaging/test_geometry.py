import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from tests.helpers import ORIENTATIONS, lopsided, reoriented, world_points

from myotome.imaging import Coverage, Grid, Image, LabelMap, Probabilities


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_every_storage_order_is_the_same_volume(orientation):
    _, labels = lopsided()
    stored = reoriented(labels, orientation)
    assert np.array_equal(stored.canonical().data, labels.data)
    assert np.array_equal(labels.on(stored.grid).data, stored.data)
    assert stored.digest() == labels.digest()
    assert np.array_equal(stored.data[stored.boxes[2]], np.full_like(stored.data[stored.boxes[2]], 2))
    # At half the resolution, every new centre lies on a border between old voxels.
    coarse = labels.grid.with_shape((12, 10, 5))
    assert np.array_equal(stored.on(coarse).data, labels.on(coarse).data)


def test_canonical_order_of_oblique_scans_equals_nibabels():
    for seed, orientation in enumerate(ORIENTATIONS[::5]):
        scan = reoriented(lopsided()[0], orientation)
        turn = np.eye(4)
        turn[:3, :3] = Rotation.from_rotvec(np.random.default_rng(seed).uniform(-0.3, 0.3, 3)).as_matrix()
        oblique = Image(scan.data, Grid(scan.grid.shape, turn @ scan.grid.affine))
        expected = nibabel.as_closest_canonical(nibabel.Nifti1Image(oblique.data, oblique.grid.affine))
        assert np.array_equal(oblique.canonical().data, expected.dataobj)
        assert np.allclose(oblique.canonical().grid.affine, expected.affine)


def test_a_cropped_and_flipped_mask_returns_to_its_place():
    _, labels = lopsided()
    small = reoriented(labels.crop((slice(3, 21), slice(2, 16), slice(1, 9))), ORIENTATIONS[29])
    assert np.array_equal(small.on(labels.grid).data, labels.data)


def test_a_grid_elsewhere_gets_only_the_outside_value():
    scan, _ = lopsided()
    for shift in (-800.0, 800.0, 800.3):
        far = Grid.regular(scan.grid.shape, scan.grid.spacing, scan.grid.affine[:3, 3] + [shift, 0, 0])
        assert np.isnan(scan.on(far, outside=np.nan).data).all()


def test_linear_resampling_reproduces_a_ramp_in_the_world():
    source, target = lopsided()[0].grid, Grid.regular((9, 9, 9), 1.7, (-29.0, 15.0, 73.0))
    slope = np.array([1.0, -2.0, 0.5])
    ramp = Image(world_points(source) @ slope, source)
    assert np.allclose(ramp.on(target).data, world_points(target) @ slope, atol=1e-3)


def test_rounded_geometry_matches_but_half_a_voxel_does_not():
    grid = Grid.regular((200, 200, 30), (0.8203125, 0.8203125, 3), (-101.23456, 7.0, 1.0))
    assert grid.matches(Grid(grid.shape, grid.affine.round(4)))
    assert not grid.matches(Grid.regular(grid.shape, grid.spacing, (-100.8, 7.0, 1.0)))


def test_new_spacing_keeps_the_field_of_view():
    grid = lopsided()[0].grid
    assert np.allclose(grid.with_spacing(2.0).corners(), grid.corners())


def test_the_digest_sees_values_and_position():
    _, labels = lopsided()
    changed = labels.data.copy()
    changed[0, 0, 0] = 1
    moved = Grid.regular(labels.grid.shape, labels.grid.spacing, 0.0)
    digests = {labels.digest(), labels.with_data(changed).digest(), LabelMap(labels.data, moved).digest()}
    assert len(digests) == 3


def test_labels_keep_large_values_and_refuse_fractions():
    grid = Grid.regular((2, 1, 1))
    assert LabelMap(np.array([205, 420]).reshape(grid.shape), grid).labels == [205, 420]
    with pytest.raises(ValueError, match="whole numbers"):
        LabelMap(np.full(grid.shape, 0.5), grid)


def test_coverage_masks_only_its_slices():
    mask = Coverage(slices=(1, 3), axis=1).mask(Grid.regular((2, 5, 3)))
    assert mask.sum(axis=(0, 2)).tolist() == [0, 6, 0, 6, 0]


def test_background_is_certain_outside_the_probabilities():
    grid = Grid.regular((1, 1, 1))
    top = Probabilities(*np.array([[7, 0], [204, 51]], np.uint8).reshape(2, 2, 1, 1, 1), grid)
    wider = top.on(Grid.regular((2, 1, 1)))
    assert wider.of(7).ravel() == pytest.approx([0.8, 0])
    assert wider.of(0).ravel() == pytest.approx([0.2, 1])
