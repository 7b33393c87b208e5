"""An export folder, which never mixes new files with those left from an earlier run."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from myotome.errors import MyotomeError
from myotome.files import PARTIAL, remove, write_text

# For each file that was exported here: the command, what it was made from, and its size and time.
MANIFEST = ".myotome-export.json"


@contextmanager
def exporting(folder: Path, command: str, fingerprint: str = "") -> Iterator[Path]:
    """Give a hidden folder to fill. Its files then replace all that `command` last wrote to `folder`."""
    require_folder(folder)
    staged = folder / f"{PARTIAL}{secrets.token_hex(4)}"
    try:
        staged.mkdir(parents=True)
        yield staged
        new = [path.relative_to(staged).as_posix() for path in staged.rglob("*") if path.is_file()]
        known = _read(folder)
        stale = [name for name, entry in known.items() if entry[0] == command and name not in new]
        for name in [*new, *stale]:
            _require_closed(folder / name)
        for name in stale:
            (folder / name).unlink()
            del known[name]
        for name in new:
            (folder / name).parent.mkdir(exist_ok=True)
            (staged / name).replace(folder / name)
            known[name] = [command, fingerprint, _stamp(folder / name), len(new)]
        write_text(folder / MANIFEST, json.dumps(known))
    except OSError as error:
        raise MyotomeError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    finally:
        remove(staged)


def require_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise MyotomeError(f"{folder} is a file. Give a folder for the tables.")


def is_current(folder: Path, command: str, fingerprint: str) -> bool:
    """Whether everything that `command` made from this fingerprint is still there, untouched."""
    own = {name: entry for name, entry in _read(folder).items() if entry[0] == command}
    return bool(own) and all(
        entry[1:] == [fingerprint, _stamp(folder / name), len(own)] for name, entry in own.items()
    )


def _read(folder: Path) -> dict[str, list[Any]]:
    """Only files that are there, and in the two places where exports go: the list decides what is deleted."""
    with suppress(OSError, ValueError):
        listed = json.loads((folder / MANIFEST).read_bytes())
        there = [
            path.relative_to(folder).as_posix() for path in (*folder.glob("*"), *folder.glob("figures/*"))
        ]
        return {name: listed[name] for name in there if name in listed}
    return {}


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _require_closed(path: Path) -> None:
    try:
        path.open("rb+").close()
    except FileNotFoundError:
        return
    except PermissionError:
        raise MyotomeError(
            f"Cannot replace {path}: it is open in another program, such as Excel, or is read-only. "
            "Close it and try again. Nothing in the folder was changed."
        ) from None
