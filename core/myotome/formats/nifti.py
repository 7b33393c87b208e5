"""NIfTI 1 and 2, as one file or a pair, and Analyze. A project's own files are NIfTI 1.

Importing nibabel takes longer than reading a whole thigh, so the usual header (NIfTI 1, one file,
little-endian) is unpacked here, and nibabel reads all others.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

from myotome.errors import MyotomeError
from myotome.formats.raster import Header, affine_of, make_header, read_voxels, unzipped, write_voxels
from myotome.imaging import Grid

_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8"}
_TYPES |= {1280: "u8"}
_CODES = {kind: code for code, kind in _TYPES.items()}
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_MILLIMETRES, _SCANNER_FRAME, _LONGEST_AXIS = 2, 1, 32767

_FIELDS: dict[str, tuple[str, int]] = {
    "sizeof_hdr": ("<i4", 0),
    "dim": ("<8i2", 40),
    "datatype": ("<i2", 70),
    "bitpix": ("<i2", 72),
    "pixdim": ("<8f4", 76),
    "vox_offset": ("<f4", 108),
    "scl_slope": ("<f4", 112),
    "scl_inter": ("<f4", 116),
    "xyzt_units": ("u1", 123),
    "qform_code": ("<i2", 252),
    "sform_code": ("<i2", 254),
    **{f"quatern_{part}": ("<f4", 256 + 4 * at) for at, part in enumerate("bcd")},
    **{f"qoffset_{axis}": ("<f4", 268 + 4 * at) for at, axis in enumerate("xyz")},
    **{f"srow_{axis}": ("<4f4", 280 + 16 * at) for at, axis in enumerate("xyz")},
    "magic": ("S4", 344),
}
_LAYOUT = np.dtype(
    {
        "names": list(_FIELDS),
        "formats": [kind for kind, _ in _FIELDS.values()],
        "offsets": [offset for _, offset in _FIELDS.values()],
        "itemsize": 352,
    }
)


def read_header(path: Path) -> Header:
    return _open(path)[0]


def read(path: Path) -> tuple[Header, np.ndarray]:
    header, fields, order, source = _open(path)
    if int(fields["datatype"]) not in _TYPES:
        raise MyotomeError(f"{path} holds colour or complex voxels. Export it as a grey-level image.")
    shape = (*header.grid.shape, header.volumes)
    with unzipped(source) as stream:
        stream.seek(
            max(int(fields["vox_offset"]), _LAYOUT.itemsize if source == path and _single(path) else 0)
        )
        data = read_voxels(stream, source, shape, order + _TYPES[int(fields["datatype"])])
    slope, intercept = float(fields["scl_slope"]), float(fields["scl_inter"])
    if slope and math.isfinite(slope) and (slope, intercept) != (1, 0):
        data = data.astype(np.result_type(data.dtype, np.float32), copy=False)
        with np.errstate(all="ignore"):
            data *= slope
            data += intercept if math.isfinite(intercept) else 0
    return header, data


def has_fourth_axis(path: Path) -> bool:
    return len(_shape(_open(path)[1])) > 3


def _single(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def _open(path: Path) -> tuple[Header, Any, str, Path]:
    """The header, its raw fields, their byte order, and the file that holds the voxels."""
    head, source = (path, path) if _single(path) else (_partner(path, "hdr"), _partner(path, "img"))
    with unzipped(head) as stream:
        block = stream.read(540)
    if len(block) >= _LAYOUT.itemsize:
        fields: Any = np.frombuffer(block, _LAYOUT, 1)[0]
        if fields["sizeof_hdr"] == 348 and fields["magic"] == b"n+1":
            return _nifti_header(path, fields), fields, "<", source

    import nibabel

    for kind in (nibabel.Nifti2Header, nibabel.Nifti1Header):
        if kind.may_contain_header(block):
            fields = kind(block[: kind.sizeof_hdr], check=False)
            return _nifti_header(path, fields), fields, fields.endianness, source
    if _single(path) or not nibabel.AnalyzeHeader.may_contain_header(block):
        raise MyotomeError(f"{path} is damaged or not a NIfTI file: its header is missing. Export it again.")
    fields = nibabel.Spm2AnalyzeHeader(block[:348], check=False)
    fields["pixdim"] = np.abs(fields["pixdim"])
    header = make_header(path, _shape(fields), fields.get_best_affine())
    header.notes.append(_unoriented(path))
    return header, fields, fields.endianness, source


def _partner(path: Path, ending: str) -> Path:
    stem = path.name[: -7 if path.name.lower().endswith(".gz") else -4]
    for suffix in (ending, ending.upper(), f"{ending}.gz", f"{ending}.gz".upper()):
        if (partner := path.with_name(f"{stem}.{suffix}")).exists():
            return partner
    raise MyotomeError(f"{path} is half of a pair: {stem}.{ending} is missing. Put both in one folder.")


def _shape(fields: Any) -> list[int]:
    return fields["dim"][1 : 1 + max(int(fields["dim"][0]), 0)].tolist()


def _unoriented(path: Path) -> str:
    return f"{path.name} does not say which way the patient lay. Check left and right before using sides."


def _nifti_header(path: Path, fields: Any) -> Header:
    """The standard's order: the sform if it is set, else the qform, else the spacing alone."""
    with np.errstate(all="ignore"):
        spacing = np.abs(fields["pixdim"][1:4].astype(float))
        stated = []
        if fields["sform_code"] > 0:
            stated.append(np.array([*(fields[f"srow_{axis}"] for axis in "xyz"), (0, 0, 0, 1)], float))
        if fields["qform_code"] > 0:
            stated.append(_qform(fields, spacing))
        scale = np.diag([*[_MM_PER_UNIT.get(int(fields["xyzt_units"]) & 7, 1.0)] * 3, 1.0])
        header = make_header(path, _shape(fields), scale @ (stated or [np.diag([*spacing, 1])])[0])
        if not stated:
            header.notes.append(_unoriented(path))
        elif len(stated) == 2 and np.isfinite(stated[1]).all() and spacing.all():
            second = Grid(header.grid.shape, scale @ stated[1])
            if (
                np.abs(
                    header.grid.to_index(second.corners()) - header.grid.to_index(header.grid.corners())
                ).max()
                > 0.5
            ):
                header.second_grid = second
                header.notes.append(
                    f"{path.name} states two positions (qform and sform) that differ. The sform was used."
                )
    return header


def _qform(fields: Any, spacing: np.ndarray) -> np.ndarray:
    vector = np.array([fields[f"quatern_{part}"] for part in "bcd"], float)
    # Near a half turn, 32 bits cannot resolve the scalar part, and the standard's own code takes 0.
    rest = 1 - vector @ vector
    scalar = math.sqrt(rest) if rest > 1e-7 else 0.0
    vector /= np.sqrt(scalar**2 + vector @ vector)
    cross = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * scalar * cross + 2 * cross @ cross
    steps = rotation * spacing * [1, 1, -1 if fields["pixdim"][0] < 0 else 1]
    return affine_of(steps.T, [fields[f"qoffset_{axis}"] for axis in "xyz"])


def write(path: Path, data: np.ndarray, grid: Grid) -> None:
    """Write a 3D or 4D array with an equal qform and sform, so that all viewers place it alike."""
    if max(data.shape) > _LONGEST_AXIS:
        raise MyotomeError(f"NIfTI holds at most {_LONGEST_AXIS} voxels along an axis. Write NRRD instead.")
    if data.dtype.str[1:] not in _CODES:
        data = data.astype(np.uint8 if data.dtype == bool else np.float32)
    handedness = np.sign(np.linalg.det(grid.affine))
    fields = np.zeros((), _LAYOUT)
    fields["sizeof_hdr"], fields["vox_offset"], fields["magic"] = 348, _LAYOUT.itemsize, b"n+1"
    fields["dim"] = [data.ndim, *data.shape, *[1] * (7 - data.ndim)]
    fields["datatype"], fields["bitpix"] = _CODES[data.dtype.str[1:]], 8 * data.itemsize
    fields["pixdim"] = [handedness, *grid.spacing, 1, 1, 1, 1]
    fields["scl_slope"], fields["xyzt_units"] = 1, _MILLIMETRES
    fields["qform_code"] = fields["sform_code"] = _SCANNER_FRAME
    quaternion = _quaternion(grid.affine[:3, :3] / grid.spacing * [1, 1, handedness])
    for part, axis, value, row in zip("bcd", "xyz", quaternion, grid.affine, strict=False):
        fields[f"quatern_{part}"], fields[f"qoffset_{axis}"], fields[f"srow_{axis}"] = value, row[3], row
    write_voxels(path, data, zipped=path.name.lower().endswith(".gz"), lead=fields.tobytes())


def _quaternion(rotation: np.ndarray) -> np.ndarray:
    """The vector part of the nearest unit quaternion, by Bar-Itzhack's method."""
    trace, skew = np.trace(rotation), (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    matrix = np.block([[rotation + rotation.T - trace * np.eye(3), skew[:, None]], [skew, trace]])
    best = np.linalg.eigh(matrix)[1][:, -1]
    return best[:3] * (-1 if best[3] < 0 else 1)
