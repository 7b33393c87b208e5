"""The icon, in the forms that Windows wants."""

from pathlib import Path

from installer.ingredients import tool_python
from installer.stages import ICON, Cache, run

_CONVERT = """
from PIL import Image
icon = Image.open("icon.png").convert("RGBA")
icon.save("myotome.ico", sizes=[(side, side) for side in (16, 24, 32, 48, 64, 256)])
panel = Image.new("RGB", (328, 628), "#e9eef3")
panel.paste(small := icon.resize((200, 200), Image.LANCZOS), (64, 90), small)
panel.save("panel.bmp")
"""


def draw(cache: Cache, folder: Path) -> None:
    """Write myotome.ico, and panel.bmp for the side of the wizard."""
    run("rsvg-convert", "--width=256", "--height=256", ICON, "--output", folder / "icon.png")
    run(tool_python(cache), "-c", _CONVERT, cwd=folder)
