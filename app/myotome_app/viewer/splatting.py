"""Drawing a 3D scene as points with NumPy alone, for when OpenGL is missing or still starting."""

import numpy as np

from myotome_app.viewer.layers import Camera, Panel, rgb

# More points than this cannot be turned smoothly.
_MOST_POINTS = 80_000


class Splats:
    def __init__(self, panel: Panel) -> None:
        step = sum(len(layer.points) for layer in panel.layers) // _MOST_POINTS + 1
        points, colors = [np.empty((0, 3))], [np.empty((0, 3), np.uint8)]
        normals = [np.empty((0, 3))]
        for layer in panel.layers:
            normals.append(
                np.zeros_like(layer.points[::step]) if layer.normals is None else layer.normals[::step]
            )
            points.append(layer.points[::step])
            own = rgb(layer.color) if layer.colors is None else layer.colors[::step]
            colors.append(np.broadcast_to(own, points[-1].shape))
        self._points, self._colors = np.concatenate(points), np.concatenate(colors)
        self._normals = np.concatenate(normals)
        self._unlit = ~self._normals.any(axis=1)
        self._solid = any(layer.faces is not None for layer in panel.layers)

    def draw(self, camera: Camera, width: int, height: int, dot: int) -> np.ndarray:
        """RGBA rows, transparent where there is no point. `dot` is a point's width in pixels."""
        dot *= 2 if self._solid else 1
        picture = np.zeros((height, width, 4), np.uint8)
        x, y, near = camera.project(self._points, width, height).T
        shown = np.flatnonzero((x >= 0) & (x < width - dot) & (y >= 0) & (y < height - dot))
        if not len(shown):
            return picture
        near = near[shown]
        depth = ((near - near.min()) * (255 / (np.ptp(near) + 1e-6))).astype(np.uint8)
        # Far points are drawn first. Those that face no known way are darker the farther they are.
        order = np.argsort(depth, kind="stable")
        shown = shown[order]
        shaded = np.full((len(shown), 4), 255, np.uint8)
        light = np.where(
            np.asarray(self._unlit)[shown], depth[order] / 255, np.abs(self._normals @ camera.axes[2])[shown]
        )
        shaded[:, :3] = self._colors[shown] * (0.5 + 0.5 * light[:, None])
        corner = y[shown].astype(np.intp) * width + x[shown].astype(np.intp)
        square = (np.arange(dot)[:, None] * width + np.arange(dot)).ravel()
        picture.view(np.uint32).ravel()[corner[:, None] + square] = shaded.view(np.uint32)
        return picture
