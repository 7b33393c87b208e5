"""Reading and writing files. Only this package knows LPS from RAS."""

from pathlib import Path

import numpy as np

from myotome.files import atomic_file
from myotome.formats import nifti
from myotome.imaging import Grid, Image, LabelMap


def read_image(path: Path) -> Image:
    return Image(*nifti.read(path))


def read_labels(path: Path) -> LabelMap:
    data, grid = nifti.read(path)
    return LabelMap(np.rint(data).astype(np.int32) if data.dtype.kind == "f" else data, grid)


def write_image(path: Path, image: Image) -> None:
    with atomic_file(path) as partial:
        nifti.write(partial, image.data, image.grid)


def write_labels(path: Path, labels: LabelMap) -> None:
    with atomic_file(path) as partial:
        nifti.write(partial, labels.data, labels.grid)


def read_stored(path: Path) -> tuple[np.ndarray, Grid]:
    """A 3D or 4D array that `write_stored` wrote: no checks or conversions are needed."""
    return nifti.read(path)


def write_stored(path: Path, data: np.ndarray, grid: Grid) -> None:
    nifti.write(path, data, grid)
