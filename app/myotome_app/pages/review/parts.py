"""Small widgets that the parts of the Review page share."""

from collections.abc import Callable, Sequence
from typing import Any

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QComboBox, QSizePolicy, QWidget

from myotome_app import theme
from myotome_app.widgets import tip


class Line(QWidget):
    """One line of plain text that never changes the layout: what does not fit is in its tooltip."""

    def __init__(self) -> None:
        super().__init__()
        self.text, self._color = "", "text"
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def say(self, text: str, color: str = "text") -> None:
        """`color` names one of the theme's."""
        if (text, color) != (self.text, self._color):
            self.text, self._color = text, color
            self.setToolTip(tip(text))
            self.update()

    def sizeHint(self) -> QSize:
        return QSize(60, self.fontMetrics().height() + 4)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setPen(QColor(getattr(theme.current.colors, self._color)))
            text = self.fontMetrics().elidedText(self.text, Qt.TextElideMode.ElideRight, self.width())
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, text)


class Choice(QComboBox):
    """A list of (text, value). `on_choice` gets the value, only when the user picks it.

    It takes no keyboard focus from a click, so that the arrow keys stay with the views.
    """

    def __init__(
        self,
        hint: str,
        on_choice: Callable[[Any], object],
        options: Sequence[tuple[str, Any]] = (),
        letters: int = 0,
    ) -> None:
        super().__init__()
        self._options: Sequence[tuple[str, Any]] = ()
        self._hint = hint
        self.setAccessibleName(hint)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        if letters:
            self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            self.setMinimumContentsLength(letters)
        self.activated.connect(lambda at: on_choice(self._options[at][1]))
        self.offer(options)
        self.block("")

    def offer(self, options: Sequence[tuple[str, Any]]) -> None:
        if options != self._options:
            self._options = options
            self.clear()
            self.addItems([text for text, _ in options])
            self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)

    def pick(self, value: object) -> None:
        with QSignalBlocker(self):
            self.setCurrentIndex(
                next((at for at, (_, each) in enumerate(self._options) if each == value), -1)
            )

    def block(self, reason: str) -> None:
        self.setEnabled(not reason)
        self.setToolTip(tip(reason or self._hint))
