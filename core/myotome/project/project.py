"""Creating and opening a project folder."""

import json
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from myotome.errors import MyotomeError
from myotome.imaging import Structure
from myotome.project import store
from myotome.project.cases import Cases
from myotome.project.models import Models
from myotome.project.presets import load_preset
from myotome.project.records import FORMAT_VERSION, Study
from myotome.project.results import Results
from myotome.project.trash import Trash

PROJECT_FILE = "project.myotome"


class Project:
    """An open project. It caches nothing, so it always shows what other processes have finished."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._store = store.Store(root)
        self.trash = Trash(self._store)
        self.cases = Cases(self._store, self.trash)
        self.results = Results(self._store, self.trash, self.cases, lambda: self.structures)
        self.models = Models(self._store, self.trash)

    @classmethod
    def create(cls, folder: Path | str, preset: str = "custom", *, synthetic: bool = False) -> "Project":
        load_preset(preset)
        root = Path(folder).absolute()
        if (root / PROJECT_FILE).exists():
            raise MyotomeError(f"{root} is already a project. Open it, or choose another folder.")
        if root.exists() and (not root.is_dir() or any(path.name[0] != "." for path in root.iterdir())):
            raise MyotomeError(f"{root} is already in use. Choose a new or empty folder for the project.")
        store.save(root / PROJECT_FILE, Study(preset=preset, synthetic=synthetic))
        return cls(root)

    @classmethod
    def open(cls, path: "Path | str | Project") -> "Project":
        """Open a project by its folder or its project file. Opening changes nothing on disk."""
        if isinstance(path, Project):
            return path
        root = Path(path).absolute()
        if root.name == PROJECT_FILE:
            root = root.parent
        file = root / PROJECT_FILE
        if not file.is_file():
            raise MyotomeError(
                f"{root} is not a Myotome project: it holds no {PROJECT_FILE}. Create one first."
            )
        try:
            newer = json.loads(file.read_bytes())["format"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError):
            raise MyotomeError(f"{file} is damaged. Restore it from a backup.") from None
        if newer:
            raise MyotomeError(f"{root} was saved by a newer Myotome. Install the latest release to open it.")
        store.load(Study, file)
        return cls(root)

    def __fspath__(self) -> str:
        return str(self.root)

    @property
    def name(self) -> str:
        return self.root.name

    @property
    def read_only(self) -> bool:
        return self._store.read_only

    @property
    def exports(self) -> Path:
        return self.root / "exports"

    @property
    def cache(self) -> Path:
        """For what can be computed again. Deleting this folder loses nothing."""
        return self.root / "cache"

    def require_writable(self) -> None:
        self._store.require_writable()

    def locked(self) -> AbstractContextManager[None]:
        """Keep other writers out for a moment, to make several changes as one."""
        return self._store.locked()

    @property
    def study(self) -> Study:
        return store.load(Study, self.root / PROJECT_FILE)

    @property
    def structures(self) -> list[Structure]:
        return self.study.structures

    def put_structures(self, structures: Iterable[Structure]) -> None:
        """Add structures, or replace the name and colour of those with the same label value."""
        with self.locked():
            merged = {known.label: known for known in [*self.structures, *structures]}
            self._change(structures=[merged[label] for label in sorted(merged)])

    def settings(self, step: str) -> dict[str, Any]:
        """The choices that a step has remembered in this project."""
        return self.study.settings.get(step, {})

    def remember(self, step: str, **choices: Any) -> None:
        with self.locked():
            settings = self.study.settings
            self._change(settings=settings | {step: settings.get(step, {}) | choices})

    def _change(self, **changes: object) -> None:
        study = self.study
        updated = store.changed(study, changes)
        if updated != study:
            store.save(self.root / PROJECT_FILE, updated)
