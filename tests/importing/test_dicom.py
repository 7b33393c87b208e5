import gzip
import re
import zipfile

import numpy as np
import pydicom
import pytest
from pydicom.fileset import FileSet
from tests.helpers import lopsided, same
from tests.scanner import PATIENT, write_series

from myotome import formats

SCAN, LABELS = lopsided()
SCAN = SCAN.with_data(SCAN.data.round())


def plus(number):
    return SCAN.with_data(SCAN.data + number)


def test_one_folder_of_series_echoes_and_contrasts_is_split_and_never_interleaved(project, source, imported):
    folder = source / "visit"
    for number, kind in enumerate(("WATER", "FAT")):
        write_series(folder, plus(number), 1, ending="", ImageType=["DERIVED", "PRIMARY", "DIXON", kind])
    for number, echo in ((2, 10), (3, 20)):
        write_series(folder, plus(number), 2, ending="", EchoTime=echo)
    write_series(folder, SCAN.crop(np.s_[:, :, :1]), 3, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    FileSet().write(folder)
    (folder / "readme.txt").write_text("stray")
    said, cases = imported()
    found = {
        channel.name: float((project.cases.image(case, channel).data - SCAN.data).mean())
        for case, _, _ in cases.values()
        for channel in case.channels
    }
    assert found == {"water": 0, "fat": 1, "echo 1": 2, "echo 2": 3} and "localisers" in said
    assert len(cases) == 2 and len({case.subject for case, _, _ in cases.values()}) == 1


@pytest.mark.parametrize("syntax", [pydicom.uid.RLELossless, pydicom.uid.JPEGLSLossless])
def test_compressed_and_rescaled_slices(source, imported, syntax):
    for path in write_series(source / "a", SCAN, RescaleSlope=0.5, RescaleIntercept=-3):
        dataset = pydicom.dcmread(path)
        dataset.compress(syntax)
        dataset.save_as(path)
    assert same(imported()[1]["a"][1], SCAN.with_data(SCAN.data / 2 - 3))


def test_a_missing_slice_and_missing_geometry_are_named(source, imported):
    write_series(source / "gap", SCAN, skip=[4], PatientID="one")
    write_series(source / "flat", plus(1), PixelSpacing=None, PatientID="two")
    write_series(source / "good", plus(2), PatientID="three")
    said, cases = imported(fails=True)
    assert "1 slice is missing" in said and "between slices 4 and 5" in said and "no geometry" in said
    assert list(cases) == ["good"] and same(cases["good"][1], plus(2))


def test_an_anonymisers_one_id_does_not_make_everybody_one_subject(source, imported):
    for number, name in enumerate("abc"):
        write_series(source / name, plus(number), PatientID="12345", StudyDate=f"2026010{number + 1}")
    assert len({case.subject for case, _, _ in imported()[1].values()}) == 3


def test_nothing_of_the_patient_reaches_a_project_model_table_report_or_message(
    project, source, myotome, tmp_path
):
    for number, name in enumerate(("Zyxwv Quirinal 1961-02-03", "HOSP-8675309", "hosp_8675309 broken")):
        tags = {"SeriesDescription": "thigh of Zyxwv", "StudyDate": f"2026010{number + 1}"}
        write_series(source / "images" / name, plus(number), skip=[4] * (number == 2), **tags)
        formats.write_labels(source / "labels" / f"{name}.nii.gz", LABELS)
    out = tmp_path / "out"
    runs = [myotome("import", project.root, source / "images", "--labels", source / "labels", fails=True)]
    name = project.cases.all()[0].name
    for command, *options in (
        ("train", "--steps", 2, "--set", "width=4"),
        ("segment", "--case", name, "--refine", "none", "-o", out),
        ("evaluate", "-o", out),
        ("export-model", "-o", out / "model.myomodel"),
        (
            "export-labels",
            "-o",
            out,
            "--format",
            "dicom-seg",
            "--result",
            "reference",
            "--series",
            source / "images",
        ),
    ):
        runs.append(myotome(command, project.root, *options))
    texts = [(ran.out + ran.err).encode() for ran in runs]
    for path in (path for folder in (project.root, out) for path in folder.rglob("*") if path.is_file()):
        texts += [
            str(path).encode(),
            gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes(),
        ]
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                texts += map(archive.read, archive.namelist())
    private = re.compile(rb"zyxwv\b|quirinal|8675309\b|1961.?02.?03\b", re.IGNORECASE)
    assert (
        all(private.search(value.encode()) for value in PATIENT.values())
        and len(list(out.glob("*.dcm"))) == 2
    )
    assert not [found for text in texts if (found := private.search(text))]
