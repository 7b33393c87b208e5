"""Drawing a 3D scene with OpenGL. Importing this takes a second, so do it in the background."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyvista

# The interactor would load these on the window's thread.
import vtkmodules.vtkInteractionWidgets
import vtkmodules.vtkViewsContext2D  # noqa: F401
from PySide6.QtWidgets import QWidget
from pyvistaqt import QtInteractor
from vtkmodules.vtkRenderingCore import vtkActor, vtkPolyDataMapper

from myotome_app.viewer.layers import MOST_PANELS, Camera, Layer, Panel, rgb


def actors(panels: Sequence[Panel]) -> list[list[vtkActor]]:
    """Each panel's layers as VTK draws them. This needs no OpenGL, so any thread may call it."""
    return [[_actor(layer) for layer in panel.layers if len(layer.points)] for panel in panels]


def _actor(layer: Layer) -> vtkActor:
    points: Any = layer.points.astype(np.float32)
    if layer.faces is None:
        data = pyvista.PolyData(points)
    else:
        data = pyvista.PolyData.from_regular_faces(points, layer.faces, deep=True)
    if layer.normals is not None:
        data.point_data.active_normals = np.asarray(layer.normals, points.dtype)
    if layer.colors is not None:
        data.point_data["colors"] = layer.colors
    mapper = vtkPolyDataMapper()
    mapper.SetInputData(data)
    mapper.SetScalarVisibility(layer.colors is not None)
    actor = vtkActor()
    actor.SetMapper(mapper)
    look = actor.GetProperty()
    look.SetColor(*rgb(layer.color) / 255)
    look.SetLighting(layer.normals is not None)
    shading = 0 if layer.normals is None else 0.4 if layer.faces is None else 0.7
    look.SetAmbient(1 - shading)
    look.SetDiffuse(shading)
    return actor


class VtkCanvas:
    """Panels side by side under one camera. The scene above it handles the mouse."""

    def __init__(self, parent: QWidget) -> None:
        self.widget = QtInteractor(
            parent, shape=(1, MOST_PANELS), border=False, multi_samples=0, auto_update=False, lighting="none"
        )
        self.widget.setAcceptDrops(False)
        for renderer in self.widget.renderers:
            renderer.add_light(pyvista.Light(light_type="headlight"))
        self._shown: list[list[vtkActor]] = []

    def show(self, panels: list[list[vtkActor]]) -> None:
        self._shown = panels
        for at, renderer in enumerate(self.widget.renderers):
            renderer.RemoveAllViewProps()
            count = max(len(panels), 1)
            renderer.SetDraw(at < count)
            if at < count:
                renderer.SetViewport(at / count, 0, (at + 1) / count, 1)
            for actor in panels[at] if at < len(panels) else ():
                renderer.AddActor(actor)

    def draw(self, camera: Camera, background: str, dot: int) -> None:
        _, up, towards = camera.axes
        for renderer in self.widget.renderers:
            renderer.SetBackground(*rgb(background) / 255)
            eye = renderer.GetActiveCamera()
            eye.ParallelProjectionOn()
            eye.SetParallelScale(camera.span / 2)
            eye.SetFocalPoint(*camera.focus)
            eye.SetPosition(*(camera.focus + 3000 * towards))
            eye.SetViewUp(*up)
            eye.SetClippingRange(1000, 5000)
        for panel in self._shown:
            for actor in panel:
                actor.GetProperty().SetPointSize(dot)
        self.widget.update()
