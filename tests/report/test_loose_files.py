import numpy as np
from pytest import approx
from tests.helpers import ORIENTATIONS, read_csv, reoriented
from tests.report.conftest import GRID, STRUCTURES, boxes

from myotome import formats
from myotome.imaging import Grid, Image, LabelMap, Structure


def test_compare_gives_the_numbers_that_a_project_gives(folders, cohort, myotome):
    myotome("compare", *(folders / name for name in ("reference", "short", "tall")), "-o", folders / "out")
    myotome("evaluate", cohort.root, "--no-report")
    assert sorted(path.name for path in (folders / "out").glob("[!.]*")) == ["metrics.csv", "statistics.csv"]
    for table, keys in (
        ("metrics", "case label method dice hd95_mm assd_mm"),
        ("statistics", "metric label n p p_adjusted"),
    ):
        loose, own = (
            [[row[key] for key in keys.split()] for row in read_csv(folder / f"{table}.csv")]
            for folder in (folders / "out", cohort.exports)
        )
        assert loose == own and loose


def test_cases_without_a_partner_and_damaged_files_are_named(folders, myotome):
    (folders / "short/p1.nii.gz").unlink()
    (folders / "short/p2.nii.gz").write_bytes(b"broken")
    ran = myotome("compare", folders / "reference", folders / "short", "-o", folders / "out", fails=True)
    assert "p1" in ran.err and "Failed: p2" in ran.err
    assert [row["case"] for row in read_csv(folders / "out/unpaired.csv")] == ["p1"]
    assert len(read_csv(folders / "out/metrics.csv")) == 6 * 2


def test_two_files_meet_by_position_and_by_name(tmp_path, myotome):
    truth = boxes(12)
    swapped = LabelMap(
        (truth.data == 205) * 2 + (truth.data == 420),
        GRID,
        (Structure(1, STRUCTURES[1].name), Structure(2, STRUCTURES[0].name)),
    )
    formats.write_labels(tmp_path / "truth.seg.nrrd", truth)
    formats.write_labels(
        tmp_path / "a/mine.seg.nrrd", reoriented(swapped.crop(np.s_[3:, 2:, 1:20]), ORIENTATIONS[29])
    )
    formats.write_labels(tmp_path / "b/mine.nii", boxes(6))
    myotome(
        "compare",
        tmp_path / "truth.seg.nrrd",
        tmp_path / "a/mine.seg.nrrd",
        tmp_path / "b/mine.nii",
        "-o",
        tmp_path,
    )
    found = {(row["method"], row["label"]): float(row["dice"]) for row in read_csv(tmp_path / "metrics.csv")}
    assert found == approx(
        {("a/mine", "205"): 1, ("a/mine", "420"): 1, ("b/mine", "205"): 2 / 3, ("b/mine", "420"): 2 / 3}
    )
    formats.write_labels(tmp_path / "far.nii", LabelMap(truth.data, Grid.regular(GRID.shape, 1, 900)))
    assert (
        "does not overlap"
        in myotome(
            "compare", tmp_path / "truth.seg.nrrd", tmp_path / "far.nii", "-o", tmp_path, fails=True
        ).err
    )


def test_measure_takes_scans_by_case_name(folders, myotome):
    for subject in range(8):
        for name, level in (("fat", 10 + subject), ("water", 90 - subject)):
            scan = Image(np.where(boxes(20).data > 0, level, 0).astype(np.float32), GRID)
            formats.write_image(
                folders / "scans" / f"p{subject}_{name}.nii.gz", reoriented(scan, ORIENTATIONS[subject])
            )
    scans = folders / "scans"
    myotome(
        "measure",
        folders / "reference",
        "--fat",
        scans,
        "--water",
        scans,
        "--slab",
        "0:20",
        "--level",
        "Label 205",
        "-o",
        folders / "out",
    )
    rows = [
        row
        for row in read_csv(folders / "out/measurements.csv")
        if (row["label"], row["side"]) == ("205", "left")
    ]
    assert [float(row["fat_fraction_percent"]) for row in rows] == approx(list(range(10, 18)))
    assert {(row["method"], row["signal_channel"]) for row in rows} == {("reference", "water")}
    assert {row["length_mm"] for row in read_csv(folders / "out/measurements_slab.csv")} == {"20"}

    myotome("measure", folders / "short/p0.nii.gz", "--image", scans / "p5_fat.nii.gz", "-o", folders / "out")
    share = np.mean(boxes(20).data > 0)
    assert float(read_csv(folders / "out/measurements.csv")[0]["median_signal_z"]) == approx(
        np.sqrt((1 - share) / share)
    )
    assert not (folders / "out/measurements_slab.csv").exists()
