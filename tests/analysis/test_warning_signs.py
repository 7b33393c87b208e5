import numpy as np
import pytest

from myotome.analysis.warning_signs import measure_signs
from myotome.imaging import Grid, LabelMap


@pytest.mark.parametrize("width", [14, 22])
def test_a_gap_is_sought_along_the_whole_anatomy_whatever_the_shape_of_its_parts(width):
    data = np.zeros((30, 44, 30), np.uint8)
    data[4 : 4 + width, 4:22, 8:20], data[4 : 4 + width, 22:40, 8:20] = 1, 2
    data[:, 10:13] = 0
    signs = measure_signs(LabelMap(data, Grid.regular(data.shape)))
    assert (signs[1]["notch"].value, signs[2]["notch"].value) == (pytest.approx(3 / 15), 0)


def test_a_slab_that_is_wider_than_it_is_long_is_still_followed_from_end_to_end():
    data = np.zeros((40, 40, 20), np.uint8)
    data[4:36, 4:36] = 1
    data[:, :, 8:12] = 0
    assert measure_signs(LabelMap(data, Grid.regular(data.shape)))[1]["notch"].value == pytest.approx(4 / 16)
