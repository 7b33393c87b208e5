import numpy as np
import pytest

from myotome import formats
from myotome.imaging import Grid, Image, LabelMap, Structure

STRUCTURES = (Structure(205, "=SUM(A1)"), Structure(420, "<b>Grácilis $x$</b>"))
GRID = Grid.regular((70, 22, 24), (1.0, 1.25, 4.0), (-35, 4, 100))


def boxes(height):
    """Both structures in both legs: 6 × 6 and 5 × 4 voxels across, and `height` slices tall."""
    data = np.zeros(GRID.shape, np.uint16)
    for x in (5, 55):
        data[x : x + 6, 3:9, 2 : 2 + height], data[x : x + 5, 11:15, 2 : 2 + height] = 205, 420
    return LabelMap(data, GRID, STRUCTURES)


def height(subject, method):
    """The "short" method lacks 1 to 3 slices, and the "tall" one adds 0 or 1."""
    return 12 + subject + {"reference": 0, "short": -1 - subject % 3, "tall": subject % 2}[method]


@pytest.fixture
def cohort(project):
    """Eight subjects in two groups, each with a reference and two imported results."""
    project.put_structures(STRUCTURES)
    for subject in range(8):
        scan = Image(np.random.default_rng(subject).normal(100, 10, GRID.shape).astype(np.float32), GRID)
        attributes = {"group": "AB"[subject // 4], "age": str(30.5 + subject), "code": f"00{subject}"}
        case = project.cases.add(f"p{subject}", [("T1", "", scan)], split="test", attributes=attributes)
        for method in ("reference", "short", "tall"):
            project.results.add(
                case,
                method,
                "reference" if method == "reference" else "import",
                boxes(height(subject, method)),
            )
    return project


@pytest.fixture
def folders(tmp_path):
    """The same label maps as loose files, in a folder for each method."""
    for method in ("reference", "short", "tall"):
        for subject in range(8):
            formats.write_labels(
                tmp_path / method / f"p{subject}{'_seg' * (method == 'tall')}.nii.gz",
                boxes(height(subject, method)),
            )
    return tmp_path
