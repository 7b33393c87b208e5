"""Loss and Dice against steps."""

from typing import Any

import pyqtgraph as pg
from PySide6.QtWidgets import QWidget

from myotome_app import theme
from myotome_app.widgets import row

_PLOTS = {"loss": "Loss", "dice": "Dice"}


class Curves(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.points: list[dict[str, Any]] = []
        self.lines: dict[str, pg.PlotDataItem] = {}
        self._plots = {name: pg.PlotWidget(enableMenu=False) for name in _PLOTS}
        for name, plot in self._plots.items():
            plot.setAccessibleName(f"{_PLOTS[name]} curve")
            plot.setMouseEnabled(False, False)
            plot.hideButtons()
            plot.setLimits(xMin=0)
            plot.showGrid(y=True, alpha=0.15)
            plot.getPlotItem().setContentsMargins(4, 4, 14, 4)
            for side in ("left", "bottom"):
                plot.getAxis(side).enableAutoSIPrefix(False)
            for key in (name, f"validation_{name}"):
                self.lines[key] = plot.plot(antialias=True)
        self._plots["dice"].setYRange(0, 1, padding=0.02)
        self._legend = self._plots["dice"].addLegend(offset=(-10, -10))
        self.setLayout(row(*self._plots.values()))
        theme.current.changed.connect(self._paint)
        self._paint()

    def show_points(self, points: list[dict[str, Any]]) -> None:
        self.points = points
        for key, line in self.lines.items():
            known = [point for point in points if point.get(key) is not None]
            line.setData([point["step"] for point in known], [point[key] for point in known])
        self._legend.clear()
        self._legend.addItem(self.lines["dice"], "Training")
        if any(point.get("validation_dice") is not None for point in points):
            self._legend.addItem(self.lines["validation_dice"], "Validation")

    def _paint(self) -> None:
        colors = theme.current.colors
        for name, plot in self._plots.items():
            plot.setBackground(colors.surface)
            plot.setTitle(_PLOTS[name], color=colors.text)
            plot.setLabel("bottom", "Step", color=colors.muted)
            for side in ("left", "bottom"):
                plot.getAxis(side).setPen(colors.faint)
                plot.getAxis(side).setTextPen(colors.muted)
            self.lines[name].setPen(colors.accent, width=2)
            validation = self.lines[f"validation_{name}"]
            validation.setPen(colors.warning, width=2)
            validation.setSymbol("o")
            validation.setSymbolSize(5)
            validation.setSymbolPen(None)
            validation.setSymbolBrush(colors.warning)
        self._legend.setLabelTextColor(colors.text)
        self.show_points(self.points)
