"""Dialogs that the pages and menus open."""

import importlib

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from myotome_app.background import in_background


def open_dialog(parent: QWidget, name: str, *arguments: object) -> None:
    """Open a dialog, named as in "trash.TrashDialog", once its libraries have loaded in the background."""
    module, _, kind = name.partition(".")

    def show(loaded: object) -> None:
        dialog = getattr(loaded, kind)(*arguments, parent)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.open()

    in_background(parent, lambda: importlib.import_module(f"{__name__}.{module}"), show)
