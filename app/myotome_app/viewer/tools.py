"""What the mouse does in a slice view. Each tool gets positions in the scan, never Qt's events."""

from dataclasses import dataclass

import numpy as np

from myotome.editing import selection
from myotome.errors import MyotomeError
from myotome_app.viewer.editor import Editor
from myotome_app.viewer.state import Voxel

# A click this near a polygon's first corner, in pixels, closes it.
_CLOSING_PIXELS = 8


@dataclass(frozen=True, eq=False)
class Pointer:
    """`voxel` is None beside the scan. `moved` is in pixels since the last event, rightwards and down."""

    axis: int
    index: np.ndarray
    voxel: Voxel | None
    right: bool
    moved: tuple[float, float]
    pixels_per_mm: float


class Tool:
    """`press` returns whether the tool wants the drag and release that follow."""

    title = icon = key = hint = ""
    edits = False

    def __init__(self, editor: Editor) -> None:
        self.editor, self.state = editor, editor.state

    def press(self, at: Pointer) -> bool:
        return True

    def drag(self, at: Pointer) -> None:
        pass

    def release(self) -> None:
        pass

    def double_click(self, at: Pointer) -> bool:
        return self.press(at)

    def confirm(self) -> None:
        """Enter was pressed."""

    def take_back(self) -> None:
        """Backspace was pressed."""

    def cancel(self) -> None:
        """Escape was pressed, or the tool or the case is about to change."""

    def outline(self, axis: int) -> list[np.ndarray]:
        """The corners drawn so far on this view's slice."""
        return []


class Zoom(Tool):
    title, icon, key = "Move and zoom", "magnify", "2"
    hint = "Drag to move. Drag up or down with the right button to zoom."

    def press(self, at: Pointer) -> bool:
        self._held = at.index
        return True

    def drag(self, at: Pointer) -> None:
        if at.right:
            self.state.zoom_by(1.01 ** -at.moved[1], self._held)
        else:
            self.state.pan(self._held - at.index)


class Crosshair(Zoom):
    title, icon, key = "Crosshair", "crosshairs", "1"
    hint = "Click to move all views there. Scroll for other slices, Ctrl+scroll to zoom."

    def press(self, at: Pointer) -> bool:
        super().press(at)
        self.drag(at)
        return True

    def drag(self, at: Pointer) -> None:
        if at.right:
            super().drag(at)
        else:
            self.state.set(cursor=self.state.nearest_voxel(at.index))


class Polygon(Tool):
    title, icon, key = "Polygon", "vector-polygon", "3"
    hint = "Click corners or drag an outline. Enter fills it; a right click erases inside it."
    edits = True

    def __init__(self, editor: Editor) -> None:
        super().__init__(editor)
        self._corners: list[np.ndarray] = []
        self._axis = 0

    def press(self, at: Pointer) -> bool:
        if not self.editor.begin():
            return False
        if at.right:
            self._close(0)
        elif not self.outline(at.axis):
            self._corners, self._axis = [at.index], at.axis
        elif len(self._corners) > 2 and self._pixels(at, self._corners[0]) < _CLOSING_PIXELS:
            self.confirm()
        else:
            self._corners.append(at.index)
        return bool(self._corners) and not at.right

    def drag(self, at: Pointer) -> None:
        if self.outline(at.axis) and self._pixels(at, self._corners[-1]) > 4:
            self._corners.append(at.index)

    def double_click(self, at: Pointer) -> bool:
        # Two quick clicks in different places are two corners.
        if len(self.outline(at.axis)) > 2 and self._pixels(at, self._corners[-1]) < 3:
            self.confirm()
            return False
        return self.press(at)

    def confirm(self) -> None:
        self._close(self.state.active)

    def take_back(self) -> None:
        del self._corners[-1:]

    def cancel(self) -> None:
        self._corners = []

    def outline(self, axis: int) -> list[np.ndarray]:
        here = self._corners and axis == self._axis and self._corners[0][axis] == self.state.cursor[axis]
        return self._corners if here else []

    def _close(self, label: int) -> None:
        if len(self.outline(self._axis)) > 2 and self.editor.begin():
            corners, self._corners = self._corners, []
            self.editor.apply("polygon", [(selection.polygon(self.state.grid, self._axis, corners), label)])

    def _pixels(self, at: Pointer, corner: np.ndarray) -> float:
        return float(np.linalg.norm((at.index - corner) * self.state.grid.spacing)) * at.pixels_per_mm


class Brush(Tool):
    title, icon, key = "Brush", "brush", "4"
    hint = "Drag to paint the chosen structure. The right button erases it."
    edits = True
    _erases = False

    def press(self, at: Pointer) -> bool:
        if not self.editor.begin():
            return False
        self._last = at.index
        self.drag(at)
        return True

    def drag(self, at: Pointer) -> None:
        editor = self.editor
        if editor.why_not:
            return
        # Scrolling in mid-stroke starts afresh on the new slice.
        start = self._last if self._last[at.axis] == at.index[at.axis] else at.index
        patch = selection.stroke(self.state.grid, at.axis, start, at.index, editor.brush_mm, ball=editor.ball)
        editor.write(patch, 0 if at.right or self._erases else self.state.active, protect=at.right or None)
        self._last = at.index

    def release(self) -> None:
        self.editor.finish(self.title.lower())

    cancel = release


class Eraser(Brush):
    title, icon, key = "Eraser", "eraser", "5"
    hint = "Drag to erase every structure. The right button erases only the chosen one."
    _erases = True


class Fill(Tool):
    title, icon, key = "Fill", "format-color-fill", "6"
    hint = "Click an area of this slice to give it the chosen structure. The right button clears it."
    edits = True

    def press(self, at: Pointer) -> bool:
        if at.voxel and self.editor.begin():
            try:
                patch = selection.area(self.state.labels, at.axis, at.voxel)
            except MyotomeError as error:
                self.editor.said.emit(str(error))
            else:
                self.editor.apply("fill", [(patch, 0 if at.right else self.state.active)])
        return False


class Piece(Tool):
    title, icon, key = "Relabel or delete a piece", "puzzle-outline", "7"
    hint = "Click a piece to give it the chosen structure, in all its slices. The right button deletes it."
    edits = True

    def press(self, at: Pointer) -> bool:
        if voxel := at.voxel:
            name, label = ("deletion", 0) if at.right else ("relabelling", self.state.active)
            self.editor.work_out(name, lambda labels: [(selection.piece(labels, voxel), label)])
        return False


class Pick(Tool):
    title, icon, key = "Pick a structure", "eyedropper", "8"
    hint = "Click a structure to choose it. Ctrl+click does this with any tool."

    def press(self, at: Pointer) -> bool:
        if at.voxel and (label := int(self.state.labels[at.voxel])):
            self.state.set(active=label)
        return False


class Contrast(Tool):
    title, icon, key = "Window and level", "contrast-circle", "9"
    hint = "Drag sideways for contrast (window), up or down for brightness (level)."

    def drag(self, at: Pointer) -> None:
        low, high = self.state.window
        level = (low + high) / 2 + at.moved[1] * (high - low) / 300
        half = max((high - low) / 2 * 1.005 ** at.moved[0], abs(level) * 1e-5, 1e-12)
        self.state.set(window=(level - half, level + half))


TOOLS = (Crosshair, Zoom, Polygon, Brush, Eraser, Fill, Piece, Pick, Contrast)
