"""How quickly the real window answers. It needs a screen, such as Xvfb."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PySide6.QtCore import QPointF, Qt, QTimer
from PySide6.QtTest import QTest
from tools.driver import Driver

from benchmarks.harness import Figure, seconds
from benchmarks.scans import large_pair
from benchmarks.studies import scratch
from myotome.imaging import Grid, Image, LabelMap, Structure
from myotome.project import Project

_FIRST_PAINT = """
import os
from myotome_app import launch, window
window.Window.paintEvent = lambda *_: os._exit(0)
launch.main()
"""


def _cohort(folder: Path, size: int) -> Project:
    project = Project.create(folder)
    project.put_structures(Structure(label, f"Muscle {label}") for label in range(1, 26))
    data = np.pad(np.ones((8, 8, 4), np.uint8), 4)
    labels = LabelMap(data, Grid.regular(data.shape))
    for number in range(size):
        case = project.cases.add(
            f"case {number}", [("scan", "", Image(data + np.float32(number), labels.grid))], split="test"
        )
        project.results.add(case, "reference", "reference", labels)
    return project


class _Stalls:
    """The longest that a 2 ms timer has had to wait."""

    def __init__(self) -> None:
        self.timer = QTimer(interval=2)
        self.timer.timeout.connect(self._tick)
        self.timer.start()
        self._last, self._longest = time.perf_counter(), 0.0

    def _tick(self) -> None:
        now = time.perf_counter()
        self._last, self._longest = now, max(self._longest, now - self._last)

    def during(self, title: str, work: Callable[[], object]) -> Figure:
        self._last, self._longest = time.perf_counter(), 0.0
        work()
        return Figure(f"Longest stall while {title}", 1000 * self._longest, "ms", at_most=100)


def run() -> Iterator[Figure]:
    yield Figure(
        "First paint after launch",
        seconds(lambda: subprocess.run([sys.executable, "-c", _FIRST_PAINT], check=True), 3),
        "s",
        at_most=1.5,
    )
    with scratch() as folder:
        project, (reference, prediction) = _cohort(folder / "500", 499), large_pair()
        noise = np.random.default_rng(0).integers(0, 60, reference.grid.shape[::-1], np.int16).T
        case = project.cases.add(
            "large",
            [("scan", "", Image(noise + reference.data * np.int16(9), reference.grid))],
            split="train",
        )
        project.results.add(case, "reference", "reference", reference)
        project.results.add(case, "tool", "import", prediction)
        listing = _cohort(folder / "2000", 2000)
        driver, stalls = Driver(), _Stalls()
        driver.settle()
        yield stalls.during(
            "a project of 500 cases opens", lambda: (driver.open(project.root), driver.settle())
        )
        yield stalls.during("Review opens and ranks it", lambda: (driver.go("review"), driver.settle()))
        yield from _review(driver, stalls, case.id)
        yield stalls.during("it is evaluated", lambda: (driver.go("evaluate"), driver.settle()))
        evaluate = driver.go("evaluate")
        yield stalls.during("a figure is drawn", lambda: (evaluate.tabs.setCurrentIndex(1), driver.settle()))

        def train() -> None:
            page = driver.go("train")
            page.settings.minutes.setValue(0.3)
            page.start.click()
            driver.settle()

        yield stalls.during("training", train)
        yield Figure("A project of 2,000 cases is listed", seconds(lambda: driver.open(listing.root)), "s")
        driver.close()


def _review(driver: Driver, stalls: _Stalls, large: str) -> Iterator[Figure]:
    page = driver.go("review")
    current, views, scene = page.current, page.slices.views, page.solid.scene
    view = views.views[2]

    def show(case: str) -> None:
        page.show_case(case)
        driver.until(lambda: not current.is_loading)
        views.repaint()

    show(page.session.snapshot.cases[0].id)
    driver.settle()
    yield Figure("A case of 256×256×500 opens", seconds(lambda: show(large)), "s", at_most=1)
    driver.settle()

    def frame(action: Callable[[], object]) -> float:
        return 1000 * seconds(lambda: (action(), driver.application.processEvents()), 41)

    yield Figure("A slice step", frame(lambda: current.state.step(2, 1)), "ms", at_most=16)
    QTest.keyClick(view, Qt.Key.Key_4)
    path = iter([QPointF(*view.projection.to_screen((60 + 3 * at, 128, 0))).toPoint() for at in range(43)])
    QTest.mousePress(view, Qt.MouseButton.LeftButton, pos=next(path))
    yield Figure("A move of the brush", frame(lambda: QTest.mouseMove(view, next(path))), "ms", at_most=16)
    assert current.editor.draft.in_progress
    yield stalls.during(
        "an edit is saved",
        lambda: (
            QTest.mouseRelease(view, Qt.MouseButton.LeftButton, pos=next(path)),
            driver.pause(1500),
            driver.settle(),
        ),
    )

    drawn: list[float] = []
    scene.drawn.connect(lambda: drawn.append(time.perf_counter()))
    start = time.perf_counter()
    yield stalls.during(
        "3D starts", lambda: (page.tabs.setCurrentIndex(1), driver.until(lambda: drawn), driver.settle())
    )
    yield Figure("The 3D overlay appears", drawn[0] - start, "s", at_most=1)
