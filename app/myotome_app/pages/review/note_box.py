"""A case's note, saved as it is typed."""

from concurrent.futures import Future, wait

from PySide6.QtCore import QSignalBlocker, QTimer
from PySide6.QtWidgets import QPlainTextEdit

from myotome.project import Case
from myotome_app.background import in_background
from myotome_app.pages.review.current import CurrentCase


class NoteBox(QPlainTextEdit):
    def __init__(self, current: CurrentCase) -> None:
        super().__init__(placeholderText="A note on this case", tabChangesFocus=True)
        self._current = current
        self._case: Case | None = None
        self._writing: Future[None] | None = None
        self._timer = QTimer(self, singleShot=True, interval=1000)
        self._timer.timeout.connect(self.save)
        self.setFixedHeight(2 * self.fontMetrics().height() + 22)
        self.textChanged.connect(self._timer.start)
        current.leaving.connect(self.save)
        current.changed.connect(self._follow)

    def save(self) -> None:
        case, note, earlier, session = self._case, self.toPlainText(), self._writing, self._current.session
        self._timer.stop()
        if not (case and self.document().isModified()):
            return
        self.document().setModified(False)

        def write() -> None:
            wait([earlier] if earlier else [])
            session.project.cases.update(case, note=note)

        self._writing = in_background(self, write, lambda _: session.refresh())

    def finish(self) -> None:
        self.save()
        wait([self._writing] if self._writing else [])

    def _follow(self) -> None:
        case, shown = self._current.case, self._case
        self.setReadOnly(not case or bool(self._current.session.why_locked))
        if case and shown and case.id == shown.id:
            # A record that was read while the user typed is older than the text.
            if case.note == shown.note or self.hasFocus() or self.document().isModified():
                self._case = case
                return
        else:
            self.save()
        self._case = case
        with QSignalBlocker(self):
            self.setPlainText(case.note if case else "")
