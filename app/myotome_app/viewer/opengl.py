"""Whether this computer's OpenGL can run VTK.

A child process finds out, since a missing driver turns the whole window black and an old one crashes it.
"""

import os
import subprocess
import sys
from functools import cache

_NEEDED = (3, 2)
_PATIENCE_S = 60


@cache
def problem(platform: str = "") -> str:
    """Why OpenGL cannot be used with this Qt platform, or "" if it can. Takes a fraction of a second."""
    if platform in ("offscreen", "minimal"):
        return "there is no screen"
    try:
        probe = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_PATIENCE_S,
            env=os.environ | ({"QT_QPA_PLATFORM": platform} if platform else {}),
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except subprocess.TimeoutExpired:
        return "the graphics driver does not answer"
    if probe.returncode:
        return "no graphics driver offers OpenGL {}.{}, as is common on remote desktops".format(*_NEEDED)
    return ""


def _works() -> bool:
    from PySide6.QtGui import QGuiApplication, QOffscreenSurface, QOpenGLContext, QSurfaceFormat

    _application = QGuiApplication([])
    wanted = QSurfaceFormat()
    wanted.setVersion(*_NEEDED)
    wanted.setProfile(QSurfaceFormat.OpenGLContextProfile.CoreProfile)
    context, surface = QOpenGLContext(), QOffscreenSurface()
    context.setFormat(wanted)
    surface.setFormat(wanted)
    surface.create()
    if not (context.create() and context.makeCurrent(surface)) or context.isOpenGLES():
        return False
    return (context.format().majorVersion(), context.format().minorVersion()) >= _NEEDED


if __name__ == "__main__":
    sys.exit(0 if _works() else 1)
