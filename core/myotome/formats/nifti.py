"""NIfTI, the format of a project's own files."""

from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from myotome.imaging import Grid


def read(path: Path) -> tuple[np.ndarray, Grid]:
    image = nibabel.Nifti1Image.from_bytes(igzip.decompress(path.read_bytes()))
    return np.asarray(image.dataobj), Grid(image.shape[:3], image.affine)


def write(path: Path, data: np.ndarray, grid: Grid) -> None:
    image = nibabel.Nifti1Image(data, grid.affine)
    image.header.set_xyzt_units("mm")
    path.write_bytes(igzip.compress(image.to_bytes(), 1, mtime=0))
