"""Naming a new project and choosing its preset."""

from pathlib import Path

from PySide6.QtCore import QStandardPaths, Qt, Signal
from PySide6.QtWidgets import QDialog, QLineEdit, QRadioButton, QWidget

from myotome.errors import MyotomeError, describe
from myotome.files import safe_name
from myotome.project import Project
from myotome.project.presets import PRESETS, load_preset
from myotome_app.widgets import Button, ask, column, form, label, row


class NewProjectDialog(QDialog):
    created = Signal(Path)

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, windowTitle="New project")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(560)
        self.name = QLineEdit("My study")
        self.name.selectAll()
        self.place = QLineEdit(
            QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
        )
        self.presets = {name: QRadioButton(load_preset(name).title) for name in PRESETS}
        self.presets["thigh"].setChecked(True)
        choices = column(spacing=4)
        for name, button in self.presets.items():
            button.setFixedWidth(84)
            choices.addLayout(row(button, label(load_preset(name).description, "muted"), None))
        self.problem = label(role="error", wrap=True)
        self.go = Button("Create", on_click=self._create, primary=True)
        self.go.setDefault(True)
        fields = form(
            ("Name", self.name),
            ("Create in", row(self.place, Button("Browse…", on_click=self._browse))),
            ("Anatomy", choices),
        )
        buttons = row(None, Button("Cancel", on_click=self.reject), self.go)
        self.setLayout(column(fields, self.problem, buttons, margin=16, spacing=12))
        self.name.textChanged.connect(self._check)
        self.place.textChanged.connect(self._check)

    def _check(self) -> None:
        if not self.name.text().strip():
            self.go.block("Give the project a name.")
        else:
            self.go.block("" if Path(self.place.text()).is_absolute() else "Choose a folder to create it in.")

    def _browse(self) -> None:
        if folder := ask.folder(self, "Create the project in", Path(self.place.text())):
            self.place.setText(str(folder))

    def _create(self) -> None:
        preset = next(name for name, button in self.presets.items() if button.isChecked())
        try:
            project = Project.create(Path(self.place.text()) / safe_name(self.name.text()), preset)
        except (MyotomeError, OSError) as error:
            self.problem.setText(describe(error))
            return
        self.created.emit(project.root)
        self.accept()
