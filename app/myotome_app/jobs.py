"""Long work. A QThread owns each job, runs its step in a child process and relays the reports as signals.

So the window never imports torch, never freezes, and outlives a crash of the step.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import Any, Literal

from PySide6.QtCore import QObject, QThread, Signal

from myotome.workflow.outcome import Outcome

State = Literal["waiting", "running", "done", "cancelled", "error", "crash"]


class Job(QThread):
    """One run of `step`, such as "train.train". Connect to its signals right after starting it.

    It may run `through` another step, which then gets the arguments.
    `ended` always comes last; `succeeded` comes just before it if the step returned an outcome.
    """

    progressed = Signal()
    noted = Signal(str)
    reported = Signal(str, object)  # The kind and data of a `Progress.event`.
    succeeded = Signal(object)
    ended = Signal()
    _received = Signal(object)

    def __init__(
        self, title: str, step: str, arguments: dict[str, Any], *, quiet: bool = False, through: str = ""
    ) -> None:
        from pydantic_core import to_jsonable_python

        super().__init__()
        self.title, self.step, self.quiet = title, step, quiet
        self._called = through or step
        self.arguments = to_jsonable_python(arguments, fallback=os.fspath)
        self.state: State = "waiting"
        self.fraction = 0.0
        self.message = ""
        self.notes: list[str] = []
        self.outcome: Outcome | None = None
        self.stopping = False
        self._first_progress: tuple[float, float] | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._last: dict[str, Any] = {"report": "crash", "message": "The job could not be started."}
        self._received.connect(self._receive)
        self.finished.connect(self._end)

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def seconds_left(self) -> float | None:
        if self._first_progress is None:
            return None
        since, start = self._first_progress
        elapsed, gained = time.monotonic() - since, self.fraction - start
        return elapsed * (1 - self.fraction) / gained if elapsed > 2 and gained > 0 else None

    def begin(self) -> None:
        self.state = "running"
        self.message = "Starting"
        self.start()
        self.progressed.emit()

    def stop(self) -> None:
        """Ask the step to finish tidily. Asked a second time, end it at once."""
        if self.state == "waiting":
            self._last = {"report": "cancelled"}
            self._end()
        elif self.state == "running":
            again, self.stopping = self.stopping, True
            if self._process and again:
                self._process.kill()
            elif self._process:
                self._order(b"stop\n")
            self.progressed.emit()

    def run(self) -> None:
        with tempfile.TemporaryFile() as log, _launch(log) as process:
            request = json.dumps({"step": self._called, "arguments": self.arguments})
            self._order(request.encode() + b"\n", process)
            self._process = process
            if self.stopping:
                self._order(b"stop\n")
            assert process.stdout
            for line in process.stdout:
                # A process that is killed can leave half a line.
                if not line.endswith(b"\n"):
                    break
                report = json.loads(line)
                if report["report"] not in ("update", "note", "event"):
                    self._last = report
                    return
                self._received.emit(report)
            code = process.wait()
            log.seek(0)
            message = (
                f"'{self.title}' ended without warning (code {code}). Memory may have run out."
                f"\n\n{log.read()[-8000:].decode(errors='replace')}"
            )
            self._last = {"report": "cancelled"} if self.stopping else {"report": "crash", "message": message}

    def _order(self, line: bytes, process: "subprocess.Popen[bytes] | None" = None) -> None:
        process = process or self._process
        assert process and process.stdin
        with suppress(OSError, ValueError):  # It has ended already.
            process.stdin.write(line)
            process.stdin.flush()

    def _receive(self, report: dict[str, Any]) -> None:
        if report["report"] == "update":
            self.fraction, self.message = report["fraction"], report["message"] or self.message
            self._first_progress = self._first_progress or (time.monotonic(), self.fraction)
            self.progressed.emit()
        elif report["report"] == "note":
            self.notes.append(report["message"])
            self.noted.emit(report["message"])
        else:
            self.reported.emit(report["kind"], report["data"])

    def _end(self) -> None:
        self.wait()
        self.state = self._last["report"]
        self.message = self._last.get("message", "Stopped. What was finished has been kept.")
        if self.state == "done":
            self.outcome = Outcome(**self._last["outcome"])
            self.message = self.outcome.summary
            self.succeeded.emit(self.outcome)
        self.ended.emit()


def _launch(log: Any) -> "subprocess.Popen[bytes]":
    # -P keeps a stray module in the current folder from being imported.
    command = [sys.executable, "-P", "-m", "myotome.workflow.runner"]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
    # A lower priority keeps the window smooth while the job fills every core.
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.BELOW_NORMAL_PRIORITY_CLASS
        return subprocess.Popen(command, creationflags=flags, **pipes)
    process = subprocess.Popen(command, **pipes)
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + 5)
    return process


class JobQueue(QObject):
    """Runs jobs in order. A quiet job, which a page starts by itself, waits only for others of its kind."""

    added = Signal(object)
    ended = Signal(object)
    changed = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.all: list[Job] = []

    @property
    def active(self) -> list[Job]:
        return [job for job in self.all if job.active]

    def find(self, step: str) -> Job | None:
        """The first waiting or running job of a step."""
        return next((job for job in self.active if job.step == step), None)

    def add(self, job: Job) -> Job:
        self.all.append(job)
        job.progressed.connect(self.changed)
        job.ended.connect(lambda: self._finish(job))
        self.added.emit(job)
        self._advance()
        return job

    def stop_all(self) -> None:
        for job in reversed(self.active):
            job.stop()

    def _finish(self, job: Job) -> None:
        self.ended.emit(job)
        self._advance()

    def _advance(self) -> None:
        first_in_lane = {job.step.partition(".")[0] * job.quiet: job for job in reversed(self.active)}
        for job in first_in_lane.values():
            if job.state == "waiting":
                job.begin()
        self.changed.emit()
