"""Below the views: what is under the mouse, what the tool does, and whether the edits are saved."""

from PySide6.QtWidgets import QWidget

from myotome_app.pages.review.current import CurrentCase
from myotome_app.pages.review.parts import Line
from myotome_app.viewer.slice_views import SliceViews
from myotome_app.viewer.state import Voxel
from myotome_app.widgets import label, row

_TURNING = "Drag to turn, with the right button to move. Scroll to zoom, double-click to fit."


class StatusLine(QWidget):
    def __init__(self, current: CurrentCase, views: SliceViews) -> None:
        super().__init__()
        self._current, self._state, self._views = current, current.state, views
        self._hovered: Voxel | None = None
        self.place, self.advice, self.saving = Line(), Line(), label(role="muted")
        layout = row(self.place, self.advice, self.saving, spacing=12)
        layout.setStretch(0, 2)
        layout.setStretch(1, 3)
        self.setLayout(layout)
        views.hovered.connect(self._hover)
        views.tool_changed.connect(self.advise)
        current.opened.connect(self.advise)
        current.editor.said.connect(self.advise)
        current.changed.connect(self._show_saving)
        self._state.listeners.append(self._follow)

    def advise(self, words: str = "") -> None:
        """Say something, or else how the tool is used."""
        usual = _TURNING if self._views.isVisible() != self.isVisible() else self._views.tool.hint
        self.advice.say(words or usual, "accent" if words else "muted")

    def _follow(self, changed: set[str]) -> None:
        self._hover(None if "grid" in changed else self._hovered)
        if changed == {"window"}:
            low, high = self._state.window
            self.advise(
                f"Window {high - low:.4g}, level {(high + low) / 2:.4g}. Ctrl+J sets them automatically."
            )

    def _hover(self, hovered: Voxel | None) -> None:
        self._hovered, state = hovered, self._state
        voxel = hovered or state.cursor
        value = int(state.labels[voxel])
        # A position is said in words, since files disagree on which way x and y run.
        world = zip(state.grid.to_world(voxel), ("LR", "PA", "IS"), strict=True)
        position = ", ".join(f"{ends[int(mm >= 0)]} {abs(mm):.1f}" for mm, ends in world)
        name = state.structure(value).name if value else "No structure"
        self.place.say(f"{name} · {position} mm · signal {state.scan[voxel]:.4g}")

    def _show_saving(self) -> None:
        saver = self._current.saver
        if saver and saver.unsaved:
            self.saving.setText("Not saved" if saver.error else "Saving…")
        else:
            self.saving.setText("Saved" if self._current.is_edited else "")
