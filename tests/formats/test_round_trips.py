"""What is written comes back, here and in other libraries."""

import highdicom
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.helpers import ORIENTATIONS, lopsided, reoriented, same, tilted
from tests.scanner import write_amira, write_series

from myotome import formats
from myotome.formats import label_table
from myotome.imaging import Grid, Image, LabelMap, Structure

ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha")
NAMES = (Structure(205, "Vastus latéral 股", "#102030"), Structure(420, "=SUM(A1) <b>", "#fedcba"))


def by_itk(path):
    image = sitk.ReadImage(path)
    affine = np.eye(4)
    affine[:3] = np.column_stack(
        [np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin()]
    )
    return Image(sitk.GetArrayFromImage(image).T, Grid(image.GetSize(), np.diag([-1, -1, 1, 1]) @ affine))


@pytest.mark.parametrize("ending", ENDINGS)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32), kind=st.sampled_from(["u1", "i2", "u2", "i4", "f4", "f8"]))
def test_any_image_comes_back_here_and_in_itk(tmp_path_factory, ending, seed, kind):
    random = np.random.default_rng(seed)
    grid = Grid.regular(
        tuple(random.integers(2, 9, 3)), random.uniform(0.2, 9, 3), random.uniform(-200, 200, 3)
    )
    image = tilted(Image(random.uniform(0, 250, grid.shape).astype(kind), grid), random.uniform(-40, 40, 3))
    image, path = reoriented(image, ORIENTATIONS[seed % 48]), tmp_path_factory.mktemp("scan") / f"a{ending}"
    formats.write_image(path, image)
    assert same(formats.read_image(path), image) and same(by_itk(path), image)
    if ".nii" in ending:
        header = nibabel.load(path).header
        assert np.allclose(header.get_qform(), header.get_sform(), atol=0.02)


@pytest.mark.parametrize("ending", [*ENDINGS, ".seg.nrrd"])
def test_labels_are_the_same_under_all_48_orientations(tmp_path, ending):
    labels = lopsided((205, 420))[1].with_structures(NAMES)
    for orientation in ORIENTATIONS:
        formats.write_labels(tmp_path / f"a{ending}", reoriented(labels, orientation))
        found = formats.read_labels(tmp_path / f"a{ending}")
        assert found.digest() == labels.digest() and found.structures == (
            NAMES if ending == ".seg.nrrd" else ()
        )
    assert same(by_itk(tmp_path / f"a{ending}"), labels)


def test_dicom_is_the_same_under_all_48_orientations(tmp_path):
    scan = tilted(lopsided()[0].crop(np.s_[2:7, 1:5, :3]))
    scan = scan.with_data(scan.data.round())
    for at, orientation in enumerate(ORIENTATIONS):
        write_series(tmp_path / str(at), reoriented(scan, orientation))
        assert same(formats.read_image(tmp_path / str(at)), scan)


@pytest.mark.parametrize("orientation", ORIENTATIONS[::11])
def test_dicom_seg_lines_up_with_its_series_here_and_in_highdicom(tmp_path, orientation):
    scan, labels = map(tilted, lopsided((205, 420)))
    write_series(tmp_path / "series", reoriented(scan, orientation))
    formats.write_labels(tmp_path / "a.dcm", labels.with_structures(NAMES), series=tmp_path / "series")
    found = formats.read_labels(tmp_path / "a.dcm", like=scan.grid)
    assert same(found.on(labels.grid), labels) and [one.name for one in found.structures] == [
        one.name for one in NAMES
    ]
    volume = highdicom.seg.segread(tmp_path / "a.dcm").get_volume(combine_segments=True)
    other = LabelMap(
        np.array([0, 205, 420])[volume.array], Grid(volume.shape, np.diag([-1, -1, 1, 1]) @ volume.affine)
    )
    assert same(other.on(labels.grid), labels)


@pytest.mark.parametrize("encoding", ["", "HxByteRLE", "HxZip"])
def test_amira_label_fields(tmp_path, encoding):
    labels = lopsided()[1]
    write_amira(tmp_path / "a.am", labels, encoding)
    found = formats.read_labels(tmp_path / "a.am")
    assert same(found, labels) and found.structures[1] == Structure(2, "Sartorius", "#ff3300")


def test_an_itk_snap_table_comes_back(tmp_path):
    label_table.write(tmp_path / "a.label", NAMES)
    assert tuple(label_table.read(tmp_path / "a.label")) == NAMES
