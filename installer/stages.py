"""Running the build's tools, and keeping its slow stages between builds."""

import hashlib
import runpy
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parent
ICON = SOURCE / "resources/myotome_resources/icons/myotome.svg"
VERSION: str = runpy.run_path(str(SOURCE / "core/myotome/__init__.py"))["__version__"]


def run(*command: object, **options: Any) -> "subprocess.CompletedProcess[str]":
    words = [str(word) for word in command]
    if not shutil.which(words[0]):
        sys.exit(f"{words[0]} is not installed. docs/install.md lists the tools that are needed.")
    return subprocess.run(words, check=True, text=True, **options)


def output(*command: object, **options: Any) -> str:
    return run(*command, stdout=subprocess.PIPE, **options).stdout


def delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def link_tree(source: Path, target: Path) -> None:
    """Copy a folder's contents as hard links. Such a copy may be deleted, but never edited."""
    target.mkdir(parents=True, exist_ok=True)
    run("cp", "--archive", "--link", "--force", f"{source}/.", target)


class Cache:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder

    def stage(self, name: str, make: Callable[[Path], object], *inputs: object) -> Path:
        """The folder that `make` fills. It is made again when an input, or an input file's text, changes."""
        texts = [item.read_text() if isinstance(item, Path) else item for item in inputs]
        key = hashlib.sha256(repr(texts).encode()).hexdigest()
        folder, stamp = self.folder / name, self.folder / f"{name}.done"
        if not (folder.is_dir() and stamp.is_file() and stamp.read_text() == key):
            print(f"Preparing {name}", flush=True)
            delete(stamp)
            delete(folder)
            make(folder)
            stamp.write_text(key)
        return folder

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the cache's disk, so that hard links reach it."""
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.folder) as folder:
            yield Path(folder)
