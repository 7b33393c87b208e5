import numpy as np
import pytest
from pytest import approx
from scipy.spatial.transform import Rotation
from tests.helpers import SMALL, world_points

from myotome.errors import MyotomeError
from myotome.imaging import Grid, LabelMap, Structure
from myotome.imaging.meshing import Mesh
from myotome.shape import deformable
from myotome.shape.building import Source, build
from myotome.shape.meshes import voxelise
from myotome.shape.model_file import read_model, write_model
from myotome.shape.registration import Target, icp
from myotome.shape.surface import surface_of, transform
from myotome.synthetic import thigh

GRID = Grid.regular((44, 40, 56), (1.0, 1.1, 1.5), (-22, -21, -41))
POINTS = world_points(GRID)


def ellipsoid(radii=(8, 12, 25), points=POINTS):
    return LabelMap((((points / radii) ** 2).sum(axis=-1) < 1).astype(np.uint8), GRID)


def model_of(maps, **options):
    return build([Source(str(at), lambda labels=labels: labels) for at, labels in enumerate(maps)], **options)


@pytest.fixture(scope="module")
def model():
    return model_of([ellipsoid((8, 12, length)) for length in np.linspace(20, 32, 7)], particle_count=128)


def test_ellipsoids_that_vary_along_one_axis_give_one_dominant_mode(model):
    [shape] = model.shapes
    assert shape.quality.compactness[0] > 0.9
    assert np.ptp(shape.mesh.vertices, axis=0) == approx([16, 24, 52], rel=0.06)
    assert shape.quality.generalisation_mm[0] < 0.6 and shape.quality.specificity_mm[0] < 1
    slender = [np.divide(*np.ptp(shape.varied(np.array([sd])).vertices, axis=0)[[2, 1]]) for sd in (-1, 1)]
    # One standard deviation of the lengths is a sixth of their mean.
    assert sorted(slender) == approx([26 / 12 * 5 / 6, 26 / 12 * 7 / 6], rel=0.08)


def test_the_end_of_the_field_of_view_is_not_learnt_as_anatomy():
    whole = ellipsoid((8, 12, 30))
    [shape] = model_of(
        [whole, whole, *(whole.crop(np.s_[:, :, :top]) for top in (34, 37, 40))], particle_count=64
    ).shapes
    assert np.ptp(shape.mesh.vertices[:, 2]) == approx(60, rel=0.06)


def test_left_limbs_are_mirrored_onto_right_ones_also_under_their_own_values():
    labels = thigh.generate(0, SMALL)[1]
    data = labels.data * (labels.data <= 4)
    data[: SMALL[0] // 2] += np.uint8(100) * (data[: SMALL[0] // 2] > 0)
    shapes = model_of([LabelMap(data, labels.grid)], particle_count=32).shapes
    assert [(shape.label, shape.twin, shape.quality.samples) for shape in shapes] == [
        (at, Structure(at + 100), 2) for at in range(1, 5)
    ]


def test_icp_recovers_a_known_rigid_transform(model):
    known = np.eye(4)
    known[:3, :3], known[:3, 3] = (
        Rotation.from_euler("xyz", (9, -7, 15), degrees=True).as_matrix(),
        (3, -2, 5),
    )
    surface = model.shapes[0].surface()
    found = icp(surface, Target(surface.moved(known), 6), np.eye(4), np.geomspace(20, 3, 15))
    assert np.abs(transform(found, surface.points) - transform(known, surface.points)).max() < 0.2


def test_the_deformable_registration_recovers_a_known_bend(model):
    [shape] = model.shapes
    bend = np.array([4.0, 0, 0]) * np.sin(POINTS[..., 2:] / 14)
    bent = ellipsoid((8, 12, 26), POINTS - bend).data > 0
    start = Mesh(shape.mesh.vertices - shape.mesh.vertices.mean(axis=0), shape.mesh.faces)

    def dice(mesh):
        box, mask = voxelise(mesh, GRID)
        return 2 * (mask & bent[box]).sum() / (mask.sum() + bent.sum())

    assert (
        dice(start) < 0.85
        and dice(deformable.register(start, shape.cut, Target(surface_of(bent, GRID, 3000), 6))) > 0.96
    )


def test_a_model_file_comes_back_whole_and_any_other_file_is_refused(model, tmp_path):
    write_model(tmp_path / "model", model)
    [before], [after] = model.shapes, read_model(tmp_path / "model").shapes
    assert after.modes == approx(before.modes, abs=1e-5) and after.quality == before.quality
    stored = (tmp_path / "model").read_bytes()
    for spoilt in (stored[:-9], b"\x80\x04cos\nsystem\n.", stored.replace(b'format\\":1', b'format\\":9')):
        (tmp_path / "bad").write_bytes(spoilt)
        with pytest.raises(MyotomeError, match="not a shape model"):
            read_model(tmp_path / "bad")
