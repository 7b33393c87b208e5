"""The parts that every page is built from. Each shows its text as plain text."""

from myotome_app.widgets.basics import Button, IconButton, column, form, label, row, tip
from myotome_app.widgets.panels import Card, EmptyState, Fold, Notice
from myotome_app.widgets.table import Column, Table

__all__ = [
    "Button",
    "Card",
    "Column",
    "EmptyState",
    "Fold",
    "IconButton",
    "Notice",
    "Table",
    "column",
    "form",
    "label",
    "row",
    "tip",
]
