"""Working the real window from a script, for screenshots and benchmarks."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QEventLoop, QSettings, QTimer
from PySide6.QtWidgets import QApplication, QDialog

from myotome_app import background, problems


class Driver:
    def __init__(self, width: int = 1366, height: int = 768) -> None:
        self.application = QApplication.instance() or QApplication(["myotome"])
        self._preferences = tempfile.TemporaryDirectory()
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, self._preferences.name)
        background.favour_the_window()
        from myotome_app.window import Window

        self.window = Window()
        self.window.resize(width, height)
        self.window.show()
        # Without a window manager nobody else does this, and shortcuts need it.
        self.window.activateWindow()

    def pause(self, milliseconds: int) -> None:
        loop = QEventLoop()
        QTimer.singleShot(milliseconds, loop.quit)
        loop.exec()

    def until(self, condition: Callable[[], object], seconds: float = 900) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if problems.open_problems or time.monotonic() > deadline:
                raise RuntimeError("The window shows an error, or never got there.")
            self.pause(3)

    def settle(self) -> None:
        for _ in range(3):
            self.until(lambda: background.is_idle() and not self.window.jobs.active)
            self.pause(200)

    def open(self, project: Path, page: str = "cases") -> Any:
        self.window.open_project(project)
        self.until(lambda: self.window.workspace and self.window.workspace.session.project.root == project)
        return self.go(page)

    def go(self, page: str) -> Any:
        workspace = self.window.workspace
        assert workspace
        workspace.show_page(page)
        self.until(lambda: workspace.page is workspace.pages.get(page))
        return workspace.page

    def dialog(self) -> Any:
        def shown() -> list[QDialog]:
            return [
                top for top in QApplication.topLevelWidgets() if isinstance(top, QDialog) and top.isVisible()
            ]

        self.until(shown)
        return shown()[0]

    def close(self) -> None:
        self.window.jobs.stop_all()
        self.settle()
        self.window.close()
