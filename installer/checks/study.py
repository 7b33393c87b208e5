"""The study that every installed copy must get through. It also shows that trimming took nothing needed."""

import csv
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from installer.checks.system import System, eventually, expect

NAME = "my stüdy"
# What the commands below do not load.
IMPORTS = (
    "import importlib, pkgutil, myotome, myotome_app, pyvista, tempfile, pathlib, openpyxl, nibabel, jpeg_ls;"
    "import statsmodels.stats.weightstats, vtkmodules.vtkImagingStencil, optuna;"
    "[importlib.import_module(found.name) for top in (myotome, myotome_app)"
    " for found in pkgutil.walk_packages(top.__path__, top.__name__ + '.') if '__main__' not in found.name];"
    "file = pathlib.Path(tempfile.mkdtemp(), 'a.stl'); pyvista.Sphere().save(file);"
    "print(len(myotome.formats.meshes.read_mesh(file)[1]))"
)


def by_commands(myotome: Callable[..., str], python: Callable[..., str], folder: Path) -> None:
    """`folder` is where the study appears, seen from outside."""
    expect(int(python("-c", IMPORTS)) > 0, "every module loads, and a surface comes back from a file")
    print(myotome("doctor"))
    print(myotome("demo", NAME, "--no-window"))
    with (folder / "exports/metrics.csv").open(encoding="utf-8") as table:
        dice = [float(row["dice"]) for row in csv.DictReader(table)]
    expect(sum(dice) / len(dice) > 0.6, f"the demo learns (mean Dice {sum(dice) / len(dice):.2f})")
    expect((folder / "exports/figures/boxes_dice.pdf").exists(), "the demo draws its figures")
    myotome("segment", NAME, "--case", "synthetic-09", "--refine", "crf", "-o", f"{NAME}/crf")
    myotome("convert", f"{NAME}/crf/synthetic-09.nii.gz", f"{NAME}/crf/é.mha")
    myotome("convert", f"{NAME}/crf/é.mha", f"{NAME}/crf/again.nii.gz")
    before, after = (folder / "crf" / name for name in ("synthetic-09.nii.gz", "again.nii.gz"))
    expect(
        after.read_bytes() == before.read_bytes(), "the CRF runs, and its result passes through ITK unchanged"
    )


def in_the_window(system: System, opening: list[str], folder: Path, name: str) -> None:
    title = "synthetic scans"
    with subprocess.Popen(opening, stdin=subprocess.DEVNULL) as opened:
        system.press(title, "ctrl+4")
        time.sleep(12)
        system.press(title, "v")
        time.sleep(12)
        system.photograph(f"{name}-3d")
        system.press(title, "ctrl+2")
        system.press(title, "ctrl+Return")
        eventually(lambda: list(folder.glob("training/*/report-0.json")), "the window starts a training")
        system.photograph(f"{name}-training")
        system.press(title, "ctrl+q")
        # From "Cancel" to "Stop and close".
        for keys in ("Tab", "space"):
            system.press("^Myotome$", keys)
        eventually(lambda: not system.windows(title), "the window closes")
        opened.wait()
    expect(len(list(folder.glob("models/*/model.json"))) == 2, "the stopped training left a model")


def contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
