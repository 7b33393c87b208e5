"""The parts that every page is built from. Each shows its text as plain text."""

from myotome_app.widgets.basics import Button, IconButton, choice, column, form, label, offer, row, tip
from myotome_app.widgets.panels import Card, EmptyState, Fold, Notice, scrolling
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
    "choice",
    "column",
    "form",
    "label",
    "offer",
    "row",
    "scrolling",
    "tip",
]
