"""Deleting what Myotome never loads. The checks run every feature on what is left."""

import re
from pathlib import Path

from installer.stages import delete, output

_PYTHON = """
    **/__pycache__ include share man libs Scripts Tools etc conda-meta **/*.pdb **/*.a **/*.lib **/*.o
    compiler_compat lib/python3.1 lib/pkgconfig lib/cmake lib/engines-3 lib/ossl-modules
    lib/libpython* lib/python*/config-*
    **/lib-dynload/readline* **/lib-dynload/_curses* **/lib-dynload/nis* **/_tkinter* **/_test*.pyd
    **/lib-dynload/_test* **/xxlimited* api-ms-win-* vcamp140.dll vccorlib140.dll DLLs/*.ico
"""
_STANDARD_LIBRARY = "test idlelib tkinter turtledemo turtle.py ensurepip lib2to3 venv curses pydoc_data"
_LIBRARIES = """
    **/tests **/*.lib **/*.a **/*.pxd **/*.pyx share *.pth
    torch/include torch/share torch/test torch/bin/[!t]* torch/bin/t[!o]*
    torch/testing/_internal/py312_* torch/lib/*test*.so torch/lib/libbackend_with_compiler.so
    numpy/_core/include
    skimage/data/*.png skimage/data/*.jpg skimage/data/*.np[yz] skimage/data/*.tif skimage/data/*.gif
    statsmodels/datasets/**/*.csv pydicom/data/test_files pydicom/data/charset_files
    matplotlib/mpl-data/sample_data pyqtgraph/examples pyvista/examples/*.vt? pyvista/examples/*.ply
    vtkmodules/*.pyi PySide6/*.pyi PySide6/*.exe PySide6/opengl32sw.dll PySide6/Qt/libexec
    PySide6/doc PySide6/glue PySide6/include PySide6/typesystems PySide6/scripts
    PySide6/**/qml PySide6/**/metatypes PySide6/**/translations PySide6/**/resources
    PySide6/**/*qpdf.* PySide6/**/*virtualkeyboard* PySide6/**/platforms/*qvnc* PySide6/**/platforms/*eglfs*
    PySide6/**/platforms/*linuxfb* PySide6/**/platforms/*vkkhr* PySide6/**/platforms/*minimalegl*
"""
# Qt is kept by name, because some of its other modules and its tools are GPL only.
_QT_MODULES = "Core Gui Widgets OpenGL OpenGLWidgets Svg SvgWidgets Test Network PrintSupport DBus"
_QT_PLUGINS = r"platform.*|styles|imageformats|iconengines|xcbgl.*|wayland-(shell.*|decoration.*|.*-client)"
# Accelerators, virtual reality, the web, and the formats of other sciences.
_VTK_UNUSED = re.compile(
    r"vtk(Accelerators|Web|Testing|Geovis|Serialization|Rendering(OpenXR|VR|WebXR)|IO(Xdmf|VeraOut|VPIC|TRUCHAS"
    r"|SegY|CGNS|CONVERGE|IOSS|CityGML|Cesium|MINC|NetCDF|PIO|SQL|OggTheora|H5|FLUENT|ERF|AMR|OMF|LANL|FDS))"
)
_SHARED_LIBRARIES = """
    vtk.libs/* vtkmodules/lib*.so* PySide6/Qt6*.dll PySide6/*pyside6qml* PySide6/Qt/lib/*
"""


def trim_python(root: Path, standard_library: Path) -> None:
    _delete(root, _PYTHON)
    _delete(standard_library, _STANDARD_LIBRARY)


def trim_libraries(site: Path) -> None:
    _delete(site, _LIBRARIES)
    for path in _matches(site, "PySide6/Qt*.pyd PySide6/Qt*.so"):
        if path.name.split(".")[0].removeprefix("Qt") not in _QT_MODULES.split():
            delete(path)
    for path in _matches(site, "PySide6/**/plugins/*"):
        if not re.fullmatch(_QT_PLUGINS, path.name):
            delete(path)
    for path in _matches(site, "PySide6/*"):
        if path.is_file() and not path.suffix and path.name.islower():  # Designer, Linguist and the like.
            delete(path)
    for path in _matches(site, "vtkmodules/vtk*"):
        if _VTK_UNUSED.match(path.name):
            delete(path)
    _delete_unlinked(site)


def _delete_unlinked(site: Path) -> None:
    """Delete the shared libraries of Qt and VTK that nothing remaining is linked to."""
    unused = {path.name.lower(): path for path in _matches(site, _SHARED_LIBRARIES)}
    binaries = "vtkmodules/*.pyd vtkmodules/*.so PySide6/**/*.pyd PySide6/**/*.dll PySide6/**/*.so"
    waiting = [path for path in _matches(site, binaries) if path.name.lower() not in unused]
    while waiting:
        linked = re.findall(r"(?:NEEDED|DLL Name:)\s+(\S+)", output("objdump", "-p", waiting.pop()))
        waiting += [unused.pop(name.lower()) for name in linked if name.lower() in unused]
    for path in unused.values():
        delete(path)


def _matches(root: Path, patterns: str) -> list[Path]:
    return [path for pattern in patterns.split() for path in root.glob(pattern)]


def _delete(root: Path, patterns: str) -> None:
    for path in _matches(root, patterns):
        delete(path)
