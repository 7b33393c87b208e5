"""What a 3D scene shows, and from where. Free of Qt, so it can be prepared on any thread."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from myotome.imaging.structure import PREDICTION_GREEN, REFERENCE_PURPLE

PURPLE, GREEN = REFERENCE_PURPLE, PREDICTION_GREEN

# From no distance to the scale's limit. It darkens steadily, so it also reads in grey.
SCALE = ("#d5dde5", "#fdd66a", "#f58b3c", "#d6334a", "#701a75")

MOST_PANELS = 3


def rgb(color: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(color[1:7]), np.uint8)


@dataclass(frozen=True, eq=False)
class Layer:
    """A cloud of points in world mm or, with `faces`, a surface. A `name` puts it in the legend.

    `colors` gives each point a colour of its own, as rows of RGB bytes. With `directions`, a cloud's
    points are lit as if they faced that way.
    """

    points: np.ndarray
    color: str = GREEN
    faces: np.ndarray | None = None
    name: str = ""
    colors: np.ndarray | None = None
    directions: np.ndarray | None = None

    @cached_property
    def normals(self) -> np.ndarray | None:
        """The unit vector that each point faces, where that is known."""
        summed = self.directions
        if self.faces is not None:
            first, second, third = self.points[self.faces.T]
            facing = np.cross(second - first, third - first).repeat(3, axis=0)
            summed = np.stack(
                [np.bincount(self.faces.ravel(), each, len(self.points)) for each in facing.T], 1
            )
        return None if summed is None else summed / (np.linalg.norm(summed, axis=1, keepdims=True) + 1e-12)


@dataclass(frozen=True, eq=False)
class Panel:
    layers: Sequence[Layer]
    title: str = ""


def scale_colors(values: np.ndarray, limit: float) -> np.ndarray:
    """The colour of each value on the scale from 0 to `limit`."""
    anchors = np.array([rgb(color) for color in SCALE])
    stops = np.linspace(0, limit, len(SCALE))
    return np.stack([np.interp(values, stops, channel) for channel in anchors.T], axis=1).astype(np.uint8)


@dataclass
class Camera:
    """A parallel view of `focus`, `span` mm high, with the head up. At no turn it faces the patient."""

    focus: np.ndarray = field(default_factory=lambda: np.zeros(3))
    span: float = 100.0
    turn: float = 20.0
    tilt: float = 15.0

    @property
    def axes(self) -> np.ndarray:
        """The world directions of the screen's right, its top, and towards the viewer."""
        turn, tilt = np.radians([self.turn, self.tilt])
        towards = np.array([-np.sin(turn) * np.cos(tilt), np.cos(turn) * np.cos(tilt), np.sin(tilt)])
        right = np.array([-np.cos(turn), -np.sin(turn), 0.0])
        return np.array([right, np.cross(towards, right), towards])

    def project(self, points: np.ndarray, width: float, height: float) -> np.ndarray:
        """Pixels from the left and from the top, and nearness to the viewer in pixels."""
        scaled = self.axes.T * (height / self.span) * [1, -1, 1]
        return (points - self.focus) @ scaled + [width / 2, height / 2, 0]

    def frame(self, panels: Sequence[Panel], aspect: float) -> None:
        """Show everything, in panels that are `aspect` times as wide as high."""
        clouds = [layer.points for panel in panels for layer in panel.layers if len(layer.points)]
        if not clouds:
            return
        seen = [self.axes @ cloud.T for cloud in clouds]
        low = np.min([each.min(axis=1) for each in seen], axis=0)
        high = np.max([each.max(axis=1) for each in seen], axis=0)
        self.focus = (low + high) / 2 @ self.axes
        self.span = 1.2 * max(high[1] - low[1], (high[0] - low[0]) / aspect, 5.0)
