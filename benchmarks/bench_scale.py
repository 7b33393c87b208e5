"""Whole commands on cohorts and on large scans, all synthetic, beside the plain cost of reading the data."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Cost, Figure, command, myotome
from benchmarks.scans import large_labels
from benchmarks.studies import scratch
from myotome import formats
from myotome.formats import label_table
from myotome.imaging import Grid, Image, LabelMap, Structure
from myotome.machine import parallel_map
from myotome.synthetic import knee, thigh

_READ = (
    "import sys, pathlib, nibabel; [nibabel.load(f).get_fdata(dtype='f4').size for f in "
    "pathlib.Path(sys.argv[1]).iterdir() if f.suffix == '.gz']"
)


def run() -> Iterator[Figure]:
    for part in (cohorts, large_knee, both_thighs):
        yield from part()


def _workflow(folder: Path, files: Path, model: Path) -> dict[str, Cost]:
    myotome("new", folder)
    costs = {"reading with nibabel": command(sys.executable, "-c", _READ, files)}
    costs["import"] = myotome("import", folder, files, "--split", "test")
    myotome("import-model", folder, model)
    return costs | {
        "segment": myotome("segment", folder, "--refine", "none"),
        "refine": myotome("refine-results", folder, "--method", "shape-fit"),
        "evaluate": myotome("evaluate", folder, "--no-report"),
        "export": myotome("export-labels", folder, "-o", folder / "maps"),
        "report": myotome("evaluate", folder),
    }


def _model(folder: Path, *training: object) -> tuple[Path, Cost]:
    myotome("new", folder / "teacher")
    myotome("import", folder / "teacher", folder / "training", "--split", "train")
    cost = myotome("train", folder / "teacher", *training)
    myotome("export-model", folder / "teacher", "-o", folder / "model")
    return folder / "model", cost


def _write(folder: Path, seed: int, images: list[Image], labels: LabelMap) -> None:
    for name, image in zip(("_fat", "_water") if len(images) > 1 else ("",), images, strict=True):
        formats.write_image(folder / f"s{seed}{name}.nii.gz", image)
    formats.write_labels(folder / f"s{seed}_seg.nii.gz", labels)
    label_table.write(folder / "names.label", labels.structures)


def cohorts() -> Iterator[Figure]:
    with scratch() as folder:
        for name, seeds in (("training", range(4)), ("10", range(10, 20)), ("100", range(10, 110))):
            parallel_map(lambda seed, name=name: _write(folder / name, seed, *thigh.generate(seed)), seeds)
        model, _ = _model(folder, "--steps", 400)
        few, many = (_workflow(folder / f"study {size}", folder / size, model) for size in ("10", "100"))
    for step, cost in many.items():
        ours = step != "reading with nibabel"
        yield Figure(f"100 thighs of 224×120×30, {step}", cost.seconds, "s")
        if ours:
            yield Figure(
                f"{step}: time of 100 cases over 10", cost.seconds / few[step].seconds, "×", at_most=11
            )
            yield Figure(
                f"{step}: peak memory of 100 cases over 10",
                cost.peak_gb / few[step].peak_gb,
                "×",
                at_most=1.5,
            )


def _single(title: str, folder: Path, minutes: float) -> Iterator[Figure]:
    model, training = _model(folder, "--minutes", minutes)
    costs = {f"train --minutes {minutes:g}": training} | _workflow(folder / "study", folder / "test", model)
    for step, cost in costs.items():
        yield Figure(f"{title}, {step}", cost.seconds, "s")
    yield Figure(
        f"{title}: highest peak memory", max(cost.peak_gb for cost in costs.values()), "GB", at_most=8
    )


def large_knee() -> Iterator[Figure]:
    with scratch() as folder:
        for seed, place in enumerate(("training", "training", "test")):
            _write(folder / place, seed, *knee.generate(seed, (80, 384, 384)))
        yield from _single("A knee of 384×384×80", folder, 0.5)


def large_thighs(seed: int) -> tuple[list[Image], LabelMap]:
    """Both limbs at 1 mm, each muscle and side with a value of its own."""
    right = large_labels(seed, (256, 320, 550)).data
    data = np.asfortranarray(np.concatenate([(right[::-1] + np.uint8(25)) * (right[::-1] > 0), right]))
    grid = Grid.regular(data.shape)
    names = [
        Structure(at + 25 * (side == "left"), f"Muscle {at} {side}")
        for side in ("right", "left")
        for at in range(1, 26)
    ]
    grey = np.r_[0, np.tile(200 + 30 * np.random.default_rng(0).permutation(25), 2)].astype(np.int16)[data]
    grey += np.random.default_rng(seed).integers(0, 16, data.shape[::-1], np.int16).T
    return [Image(grey, grid)], LabelMap(data, grid, tuple(names))


def both_thighs() -> Iterator[Figure]:
    with scratch() as folder:
        for seed, place in enumerate(("training", "test")):
            _write(folder / place, seed, *large_thighs(seed))
        yield from _single("Both thighs, 512×320×550, 50 structures", folder, 1)
