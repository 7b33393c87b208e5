"""What is fetched: Python from conda-forge, and the pinned libraries from the Python package index."""

import json
import re
import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from installer.stages import SOURCE, Cache, output, run

PYTHON = "3.11"
PATCH_RELEASE = {"win-64": "3.11.16", "linux-64": "3.11.17"}
TOOLS = ("uv==0.14.0", "pillow==13.0.0")
CONSTRAINTS = SOURCE / "constraints.txt"
DEPENDENCIES = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]["dependencies"]

# What conda-forge's Python brings along and Myotome never loads. Three of them are GPL.
_LEFT_OUT = re.compile(r"readline|ld_impl.*|libgcc|libgomp|_openmp_mutex|ncurses|tk|zstd|tzdata|libnsl")
_SEEDED = ("pip", "setuptools", "wheel", "packaging")


def pinned(name: str) -> str:
    return re.findall(rf"^{name}==(\S+)", CONSTRAINTS.read_text(), re.MULTILINE)[0]


def tool_python(cache: Cache) -> Path:
    """A Python of the shipped version for this machine, so that wheels and bytecode match."""

    def make(folder: Path) -> None:
        _create(folder, "linux-64")
        run(folder / "bin/python", "-m", "pip", "install", "--quiet", "--root-user-action=ignore", *TOOLS)

    return cache.stage("tools", make, PATCH_RELEASE, TOOLS) / "bin/python"


def pip(cache: Cache, *arguments: object) -> None:
    run(tool_python(cache), "-m", "pip", "--quiet", *arguments)


def conda_python(cache: Cache, platform: str, *options: object) -> Path:
    return cache.stage(
        f"python-{platform}", lambda folder: _create(folder, platform, *options), PATCH_RELEASE, str(options)
    )


def conda_packages(python: Path) -> Iterator[dict[str, Any]]:
    """The records of the packages that are shipped. Those written in Python come from the wheels instead."""
    for path in sorted(python.glob("conda-meta/*.json")):
        record = json.loads(path.read_text())
        if not _LEFT_OUT.fullmatch(record["name"]) and record["name"] not in _SEEDED:
            yield record


def copy_python(python: Path, target: Path) -> None:
    for record in conda_packages(python):
        for name in record["files"]:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(python / name, target / name, follow_symlinks=False)


def requirements(cache: Cache, platform: str) -> list[str]:
    """Every library that Myotome needs on a platform but torch and pydensecrf, as name==version."""
    # pip cannot do this: it reads "only on Windows" conditions for the machine that it runs on.
    listed = output(
        *(tool_python(cache), "-m", "uv", "pip", "compile", SOURCE / "pyproject.toml", "-c", CONSTRAINTS),
        *("--python-version", PYTHON, "--python-platform", platform, "--no-annotate", "--no-header"),
    )
    return [line for line in listed.split() if not re.match(r"torch=|triton|nvidia-|cuda-", line)]


def install(cache: Cache, wheels: list[Path], target: Path, *options: str) -> None:
    only_these = ("--no-deps", "--no-index", "--no-compile", "--root-user-action=ignore")
    pip(cache, "install", *only_these, *options, "--target", target, *wheels)
    # Scripts for the build machine, and notes of its paths.
    shutil.rmtree(target / "bin", ignore_errors=True)
    for note in target.glob("*.dist-info/direct_url.json"):
        note.unlink()


def compile_bytecode(cache: Cache, folder: Path) -> None:
    """Users cannot always write beside the sources, and an installer does not keep their exact times."""
    options = ("-q", "-f", "-j0", "--invalidation-mode=unchecked-hash", "-s", folder)
    run(tool_python(cache), "-W", "ignore", "-m", "compileall", *options, folder)


def add_myotome(cache: Cache, site_packages: Path) -> None:
    with cache.scratch() as scratch:
        run(tool_python(cache), "-m", "uv", "build", "--quiet", "--wheel", SOURCE, "--out-dir", scratch)
        install(cache, list(scratch.glob("*.whl")), scratch / "installed")
        compile_bytecode(cache, scratch / "installed")
        shutil.copytree(scratch / "installed", site_packages, dirs_exist_ok=True)


def _create(folder: Path, platform: str, *options: object) -> None:
    run(
        *("micromamba", "create", "--yes", "--quiet", "--prefix", folder, "--platform", platform, *options),
        *("--override-channels", "--channel", "conda-forge", f"python={PATCH_RELEASE[platform]}"),
    )
