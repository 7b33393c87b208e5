"""Writes that are whole or absent, whenever the process dies or the disk fills."""

import errno
import os
import re
import secrets
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from myotome.errors import MyotomeError

PARTIAL = ".partial-"
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def safe_name(text: str) -> str:
    """`text` as one file name that is legal on every system and cannot leave its folder."""
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", unicodedata.normalize("NFC", text)).strip(". ")
    name = name.encode()[:180].decode(errors="ignore").rstrip(". ")
    return f"_{name}" if not name or _WINDOWS_DEVICES.fullmatch(name) else name


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Give a hidden file to write, with the same ending as `path`, which it then replaces."""
    with _staged(path) as partial:
        yield partial
        _flush(partial)
        partial.replace(path)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Give a hidden folder to fill, which then becomes `path`. `path` must not exist."""
    with _staged(path) as partial:
        partial.mkdir()
        yield partial
        for file in partial.rglob("*"):
            if file.is_file():
                _flush(file)
        partial.rename(path)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as partial:
        partial.write_text(text, encoding="utf-8")


def remove(path: Path) -> None:
    """Delete a file or folder that nothing depends on, if it can be deleted."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    partial = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
    except OSError as error:
        raise MyotomeError(f"Cannot write {path}: {_cause(error)}") from error
    finally:
        remove(partial)


def _flush(path: Path) -> None:
    # Without this, a power cut after the rename can leave a finished name on an empty file.
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _cause(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the disk is full. Free some space and run this step again."
    if isinstance(error, PermissionError) or error.errno == errno.EROFS:
        return (
            "it is open in another program, such as Excel, or the folder is read-only. "
            "Close it or choose another place, then try again."
        )
    return f"{error.strerror or error}."
