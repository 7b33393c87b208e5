"""Records on disk, and the lock that lets several processes change them."""

import hashlib
import os
import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from myotome.errors import MyotomeError
from myotome.files import PARTIAL, remove, safe_name, write_text

R = TypeVar("R", bound=BaseModel)

_LOCK_WAIT_S = 60
# No write takes this long, so nothing is still filling a staged file of this age.
_ABANDONED_S = 24 * 3600


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        # The system releases this lock when its process dies, so a crash never leaves it held.
        self._lock = FileLock(root / ".lock", timeout=_LOCK_WAIT_S)

    @property
    def read_only(self) -> bool:
        return not os.access(self.root, os.W_OK)

    def require_writable(self) -> None:
        if self.read_only:
            raise MyotomeError(f"{self.root} is read-only. Copy it to a folder of your own to change it.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this only to read, change and write records, never during long work. It may be nested."""
        self.require_writable()
        try:
            self._lock.acquire()
        except Timeout:
            raise MyotomeError(
                f"Another program is busy with {self.root}. Try again when it is done."
            ) from None
        try:
            yield
        finally:
            self._lock.release()


def load(kind: type[R], path: Path) -> R:
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        raise MyotomeError(
            f"{path} is gone. If it was removed, restore it from the project's trash."
        ) from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise MyotomeError(f"{path} is damaged ({where} {first['msg']}). Restore it from a backup.") from None


def load_all(kind: type[R], folder: Path, name: str) -> list[R]:
    """The record called `name` in each finished subfolder."""
    return [load(kind, child / name) for child in subfolders(folder) if (child / name).exists()]


def save(path: Path, record: BaseModel) -> None:
    write_text(path, record.model_dump_json(indent=1))


def changed(record: R, changes: dict[str, object]) -> R:
    """A copy with new values, checked now so that nothing unreadable is ever stored."""
    unknown = changes.keys() - type(record).model_fields.keys()
    if unknown:
        raise TypeError(f"{type(record).__name__} has no field {', '.join(sorted(unknown))}.")
    return type(record).model_validate(dict(record) | changes)


def subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return [Path(entry.path) for entry in entries if entry.is_dir() and entry.name[0] != "."]
    except FileNotFoundError:
        return []


def new_id(name: str, seed: str = "") -> str:
    """A folder name that a person can recognise, short enough for Windows' limit on paths.

    It is random unless a `seed` is given.
    """
    tail = hashlib.sha256(seed.encode()).hexdigest()[:8] if seed else secrets.token_hex(4)
    return f"{safe_name(name[:24])}-{tail}"


def free_name(name: str, taken: Collection[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name} ({number})"
    return candidate


def checked_name(name: str, taken: Collection[str], what: str) -> str:
    name = name.strip()
    if not name:
        raise MyotomeError(f"A {what} needs a name.")
    if name in taken:
        raise MyotomeError(f"There is already a {what} called '{name}'. Choose another name.")
    return name


def clear_abandoned(folder: Path) -> None:
    """Delete what a process that died was still writing."""
    for path in folder.glob(f"{PARTIAL}*"):
        try:
            if time.time() - path.stat().st_mtime > _ABANDONED_S:
                remove(path)
        except FileNotFoundError:
            continue
