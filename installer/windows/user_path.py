"""Run by the installer: `add` or `remove` the command's folder on the user's PATH.

NSIS cannot do this safely, because it cuts long strings short.
"""

import sys
import winreg
from pathlib import Path

assert sys.platform == "win32"

folder = str(Path(sys.prefix).parent / "bin")
with winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
    try:
        path, kind = winreg.QueryValueEx(key, "Path")
    except FileNotFoundError:
        path, kind = "", winreg.REG_EXPAND_SZ
    entries = [entry for entry in path.split(";") if entry.lower() != folder.lower()] if path else []
    if sys.argv[1] == "add":
        entries.append(folder)
    winreg.SetValueEx(key, "Path", 0, kind, ";".join(entries))
