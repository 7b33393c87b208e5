"""What the window remembers between runs, for this user."""

from pathlib import Path

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QSplitter

_RECENT_KEPT = 8


def settings() -> QSettings:
    return QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "Myotome", "Myotome")


def recent_projects() -> list[Path]:
    # The INI format gives a list of one back as a plain string, so the paths are kept as lines.
    return [Path(line) for line in str(settings().value("recent", "")).splitlines()]


def remember_project(folder: Path, *, exists: bool = True) -> None:
    others = [path for path in recent_projects() if path != folder]
    kept = [folder, *others] if exists else others
    settings().setValue("recent", "\n".join(map(str, kept[:_RECENT_KEPT])))


def remember_splitter(splitter: QSplitter, key: str) -> None:
    """Restore a splitter's sizes, and save them whenever the user moves it. Call it once it is filled."""
    if state := settings().value(f"splitters/{key}"):
        splitter.restoreState(state)
    splitter.splitterMoved.connect(lambda: settings().setValue(f"splitters/{key}", splitter.saveState()))
