import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from tests.helpers import ORIENTATIONS, reoriented, world_points

from myotome import formats
from myotome.imaging import Grid, LabelMap, Structure
from myotome.imaging.sides import find_midline
from myotome.imaging.structure import mirror_pairs, name_key
from myotome.synthetic import thigh


@pytest.fixture(scope="module")
def legs():
    return thigh.generate(0, (112, 60, 12))[1]


def on_the_right(labels):
    return world_points(labels.grid)[..., 0] > 0


@pytest.mark.parametrize("orientation", ORIENTATIONS[::7])
def test_legs_are_told_apart_in_any_storage_order(legs, orientation):
    stored = reoriented(legs, orientation)
    inside = stored.data > 0
    assert np.array_equal(find_midline(stored).right_mask(stored.grid)[inside], on_the_right(stored)[inside])


def test_the_midline_follows_a_patient_who_lies_askew(legs):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("zy", [22, 10], degrees=True).as_matrix()
    turn[:3, 3] = 400
    askew = LabelMap(legs.data, Grid(legs.grid.shape, turn @ legs.grid.affine))
    inside = legs.data > 0
    assert np.array_equal(find_midline(askew).right_mask(askew.grid)[inside], on_the_right(legs)[inside])


def test_legs_with_values_of_their_own_are_found(legs):
    assert find_midline(legs.with_data(legs.data + np.uint8(20) * (on_the_right(legs) & (legs.data > 0))))


def test_one_leg_has_no_midline_even_with_an_island_or_few_muscles(legs):
    one = legs.data * on_the_right(legs)
    assert find_midline(legs.with_data(one)) is None
    assert find_midline(legs.with_data(one * np.isin(one, (2, 6)))) is None
    one[10:14, 28:32, 4:7] = 2
    assert find_midline(legs.with_data(one)) is None
    assert find_midline(legs.with_data(one * 0)) is None


def test_real_thighs_split_into_similar_halves(real_data):
    for path in sorted((real_data / "thigh-shapes").glob("THIGH_0[03]*")):
        labels = formats.read_labels(path)
        right = find_midline(labels).right_mask(labels.grid)
        assert 0.45 < right[labels.data > 0].mean() < 0.55
        assert find_midline(labels.with_data(labels.data * right)) is None


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("Left gracilis", "left"),
        ("gracilis_r", "right"),
        ("12 Soleus Right", "right"),
        ("VastusLateralisLeft", "left"),
        ("VL", ""),
        ("L", ""),
        ("left and right", ""),
    ],
)
def test_the_side_in_a_name(name, side):
    assert Structure(1, name).side == side


def test_spellings_and_twins():
    assert (
        name_key("Vastus Lateralis L") == name_key("left_vastus_lateralis") != name_key("vastus lateralis R")
    )
    structures = [Structure(1, "1 Soleus Left"), Structure(2, "2 Soleus Right"), Structure(3, "Femur left")]
    assert mirror_pairs(structures) == {1: 2, 2: 1}
