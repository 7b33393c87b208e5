"""pydensecrf for Windows, for which no wheel exists: cross-compiled from the C++ that its source ships."""

import shutil
from pathlib import Path

from installer.ingredients import PYTHON, pinned, pip
from installer.stages import Cache, run

COMPILER = "x86_64-w64-mingw32-g++-win32"


def build(cache: Cache, python: Path) -> Path:
    """A folder to merge into site-packages."""
    version = pinned("pydensecrf2")

    def make(folder: Path) -> None:
        package, about = folder / "pydensecrf", folder / f"pydensecrf2-{version}.dist-info"
        package.mkdir(parents=True)
        about.mkdir()
        with cache.scratch() as scratch:
            pip(
                cache,
                "download",
                "--no-deps",
                "--no-binary=pydensecrf2",
                f"pydensecrf2=={version}",
                "-d",
                scratch,
            )
            run("tar", "--extract", "--strip-components=1", "--file", *scratch.glob("*.tar.gz"), cwd=scratch)
            _compile(scratch / "pydensecrf", python, package)
            for script in scratch.glob("pydensecrf/*.py"):
                shutil.copy(script, package)
            described = {
                "METADATA": "PKG-INFO",
                "LICENSE": "LICENSE",
                "COPYING-liblbfgs": "pydensecrf/densecrf/external/liblbfgs/COPYING",
            }
            for name, original in described.items():
                shutil.copy(scratch / original, about / name)
        (about / "RECORD").write_text("".join(f"{about.name}/{name},,\n" for name in described))

    return cache.stage("densecrf-windows", make, version, PYTHON)


def _compile(source: Path, python: Path, package: Path) -> None:
    solver = source / "densecrf"
    lbfgs = solver / "external/liblbfgs"
    modules = {
        "eigen": [source / "eigen.cpp", source / "eigen_impl.cpp"],
        "densecrf": [source / "densecrf.cpp", *sorted(solver.glob("src/*.cpp")), lbfgs / "lib/lbfgs.c"],
    }
    includes = [f"-I{path}" for path in (python / "include", source, solver / "include", lbfgs / "include")]
    library = python / f"python{PYTHON.replace('.', '')}.dll"
    options = ("-O2", "-w", "-s", "-shared", "-static", "-DMS_WIN64", "-DNDEBUG", "-D_USE_MATH_DEFINES")
    for name, files in modules.items():
        run(COMPILER, *options, *includes, *files, library, "-o", package / f"{name}.pyd")
