"""What the window expects of a page."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from myotome_app.session import Session
from myotome_app.widgets import column, label, row


class Page(QWidget):
    """A page is made when first visited, and deleted when its project closes.

    Put its main buttons in `header`, right of the title, and everything else in `body`.
    """

    def __init__(self, session: Session, title: str) -> None:
        super().__init__()
        self.session = session
        self._stale = True
        self.subtitle = label(role="muted")
        self.header = row(label(title, "title"), self.subtitle, None, spacing=10)
        self.body = column(self.header, margin=14, spacing=10)
        self.setLayout(self.body)
        session.changed.connect(self._project_changed)

    def refresh(self) -> None:
        """Show `session.snapshot`. Called when it has changed, but only while the page is in view."""

    def finish(self) -> bool:
        """Save what is pending and release what is held: the project is closing. False keeps it open."""
        return True

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self._stale:
            self._project_changed()

    def _project_changed(self) -> None:
        self._stale = not self.isVisible()
        if not self._stale:
            self.refresh()
