"""Writes DICOM as scanners do, with pydicom alone."""

import numpy as np
import pydicom
from pydicom import uid

PATIENT = {"PatientName": "Zyxwv^Quirinal", "PatientID": "HOSP-8675309", "PatientBirthDate": "19610203"}


def write_series(folder, image, number=1, *, ending=".dcm", skip=(), **tags):
    """One file a slice, with names and instance numbers in no order. A tag given as None is left out."""
    folder.mkdir(parents=True, exist_ok=True)
    lps = np.diag([-1, -1, 1, 1]) @ image.grid.affine
    tags = {**PATIENT, "SeriesNumber": number, "Modality": "MR", "SliceThickness": 1.234} | tags
    person = [str(tags["PatientID"]), str(tags.get("StudyDate"))]
    tags = {
        "StudyInstanceUID": uid.generate_uid(entropy_srcs=person),
        "FrameOfReferenceUID": uid.generate_uid(entropy_srcs=[*person, "frame"]),
        "SeriesInstanceUID": uid.generate_uid(entropy_srcs=[*person, str(number)]),
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "PixelSpacing": [f"{step:.6f}" for step in image.grid.spacing[1::-1]],
        "ImageOrientationPatient": [f"{part:.6f}" for part in (lps[:3, :2] / image.grid.spacing[:2]).T.flat],
    } | tags
    files = []
    for k, order in enumerate(np.random.default_rng(number).permutation(image.grid.shape[2]).tolist()):
        dataset = pydicom.Dataset()
        dataset.SOPClassUID, dataset.InstanceNumber = uid.MRImageStorage, order + 1
        position = [f"{part:.5f}" for part in lps[:3, 3] + k * lps[:3, 2]]
        dataset.update(
            {
                key: value
                for key, value in ({"ImagePositionPatient": position} | tags).items()
                if value is not None
            }
        )
        dataset.set_pixel_data(np.ascontiguousarray(image.data[:, :, k].T, np.int16), "MONOCHROME2", 16)
        if k not in skip:
            files.append(folder / f"IM{len(list(folder.iterdir())):04}{order}{ending}")
            dataset.save_as(files[-1], enforce_file_format=True)
    return files


def write_amira(path, labels, encoding, names=("Exterior", "Rectus_femoris", "Sartorius")):
    """A label field in LPS. `encoding` is "", "HxByteRLE" or "HxZip"."""
    import zlib
    from itertools import groupby

    flipped = labels.canonical().crop(np.s_[::-1, ::-1, :])
    ends = flipped.grid.to_world([(0, 0, 0), np.subtract(flipped.grid.shape, 1)]) * (-1, -1, 1)
    data = flipped.data.astype(np.uint8).tobytes(order="F")
    if encoding == "HxZip":
        data = zlib.compress(data)
    elif encoding:
        # Pieces of one value are runs, and the others are spelt out.
        pieces = [data[at : at + 20] for at in range(0, len(data), 20)]
        data = b"".join(
            bytes([len(one), one[0]]) if len(list(groupby(one))) == 1 else bytes([128 + len(one)]) + one
            for one in pieces
        )
    materials = "".join(
        f"  {name} {{\n   Id {at + 1},\n   Color 1 0.2 0\n  }}\n" for at, name in enumerate(names)
    )
    header = (
        f"# AmiraMesh BINARY-LITTLE-ENDIAN 2.1\n\ndefine Lattice {' '.join(map(str, flipped.grid.shape))}\n\n"
        f"Parameters {{\n Materials {{\n{materials} }}\n BoundingBox {' '.join(map(str, ends.T.flat))},\n"
        f' CoordType "uniform"\n}}\n\nLattice {{ byte Labels '
        f"}} @1{encoding and f'({encoding},{len(data)})'}\n\n@1\n"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header.encode() + data + b"\n")
