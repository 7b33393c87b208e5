"""MetaImage: one .mha file, or an .mhd header with its voxels beside it."""

from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from isal import isal_zlib

from myotome.formats.raster import FLIP_LPS, Header, affine_of, make_header, truncated, voxel_chunks
from myotome.imaging import Grid

_TYPES = {"u1": "UCHAR", "i1": "CHAR", "u2": "USHORT", "i2": "SHORT", "u4": "UINT", "i4": "INT"}
_TYPES |= {"u8": "ULONG_LONG", "i8": "LONG_LONG", "f4": "FLOAT", "f8": "DOUBLE"}


def read_header(path: Path) -> Header:
    return _open(path)[0]


def read(path: Path) -> tuple[Header, np.ndarray]:
    header, reader = _open(path)
    try:
        data = sitk.GetArrayFromImage(reader.Execute())
    except RuntimeError:
        raise truncated(path) from None
    if reader.GetNumberOfComponents() > 1:
        data = np.moveaxis(data, -1, 0)
    return header, data.T.reshape((*header.grid.shape, header.volumes), order="F")


def _open(path: Path) -> tuple[Header, Any]:
    reader: Any = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    axes = reader.GetDimension()
    affine = None
    if axes >= 3:
        steps = np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing()
        affine = FLIP_LPS @ affine_of(steps[:3, :3].T, reader.GetOrigin()[:3])
    shape = [*reader.GetSize(), *[1] * (3 - axes), reader.GetNumberOfComponents()]
    return make_header(path, shape, affine), reader


def write(path: Path, data: np.ndarray, grid: Grid) -> None:
    """Written here, because ITK changes the ending of a name that it does not expect."""
    lps = FLIP_LPS @ grid.affine + 0.0
    packer = isal_zlib.compressobj(1)
    voxels = np.moveaxis(data, 3, 0) if data.ndim == 4 else data
    packed = [*(packer.compress(chunk) for chunk in voxel_chunks(voxels)), packer.flush()]
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": sum(map(len, packed)),
        "TransformMatrix": " ".join(map(str, (lps[:3, :3] / grid.spacing).T.flat)),
        "Offset": " ".join(map(str, lps[:3, 3])),
        "ElementSpacing": " ".join(map(str, grid.spacing)),
        "DimSize": " ".join(map(str, grid.shape)),
        "ElementNumberOfChannels": data.size // grid.size,
        "ElementType": f"MET_{_TYPES[data.dtype.str[1:]]}",
        "ElementDataFile": "LOCAL",
    }
    with path.open("wb") as file:
        file.write("".join(f"{key} = {value}\n" for key, value in fields.items()).encode())
        file.writelines(packed)
