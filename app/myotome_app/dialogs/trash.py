"""Restoring what was removed."""

from PySide6.QtWidgets import QDialog, QWidget

from myotome.project.trash import Removed
from myotome.text import count
from myotome_app.background import in_background
from myotome_app.session import Session
from myotome_app.widgets import Button, Column, Table, ask, column, label, row


class TrashDialog(QDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent, windowTitle="Trash")
        self.resize(620, 420)
        self._session, self._trash = session, session.project.trash
        columns = [
            Column("Name", lambda item: item.name),
            Column("Kind", lambda item: item.kind),
            Column("Removed", lambda item: f"{item.removed.astimezone():%Y-%m-%d %H:%M}"),
        ]
        self.table = Table(columns, lambda item: item.id, multiple=True)
        self.restore = Button("Restore", "restore", self._restore, primary=True)
        self.empty = Button("Empty the trash", "delete-forever-outline", self._empty)
        self.table.selection_changed.connect(self._update_buttons)
        advice = label("Removed cases, results and models stay here until you empty the trash.", "muted")
        buttons = row(self.empty, None, Button("Close", on_click=self.accept), self.restore)
        self.setLayout(column(advice, self.table, buttons, margin=14))
        self._update_buttons()
        self._load()

    def _load(self, _: object = None) -> None:
        in_background(self, self._trash.all, self._show)

    def _show(self, items: list[Removed]) -> None:
        self.table.set_rows(items)
        self._update_buttons()

    def _update_buttons(self) -> None:
        locked = self._session.why_locked
        self.restore.block(locked or ("" if self.table.selected else "Select what to restore first."))
        self.empty.block(locked or ("" if self.table.rows else "The trash is empty."))

    def _restore(self) -> None:
        # Cases come back first, since their results need them.
        items = sorted(self.table.selected, key=lambda item: item.kind != "case")
        self._session.change(lambda: [self._trash.restore(item) for item in items], self._load, owner=self)

    def _empty(self) -> None:
        question = f"Delete {count(len(self.table.rows), 'item')} for good?"
        if ask.confirm(self, question, "This cannot be undone.", "Delete"):
            self._session.change(self._trash.empty, self._load, owner=self)
