"""Set up and run Myotome from this checkout: `python3 run.py demo`, `python3 run.py test`.

The first run makes a virtual environment in .venv with the tested versions. Anything but `test`
and `setup [SYSTEM PACKAGE]...` is passed on to the `myotome` command.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install_system_packages(more: list[str]) -> None:
    """On Debian and Ubuntu, add what Qt, OpenGL and the CRF's compiler need, if anything is missing."""
    if not shutil.which("apt-get"):
        return
    wanted = (ROOT / ".ci" / "packages.txt").read_text().split() + more
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
    lines = subprocess.check_output(query, text=True).replace(",", " ").splitlines()
    present = {word for line in lines if line.startswith("installed ") for word in line.split()}
    if missing := [name for name in wanted if name not in present]:
        print("Installing system packages:", *missing, flush=True)
        apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        subprocess.check_call([*apt, "update"])
        subprocess.check_call([*apt, "install", "--yes", "--no-install-recommends", *missing])


def install_python_packages(extras: str) -> None:
    recipe = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    done = ENVIRONMENT / f"installed-{extras}-{hashlib.sha256(recipe + bytes(ROOT)).hexdigest()[:12]}"
    if done.exists():
        return
    print(f"Installing into {ENVIRONMENT}. The first time takes a few minutes.", flush=True)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt"]
    subprocess.check_call([*pip, "--editable", f".[{extras}]"], cwd=ROOT)
    done.touch()


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is the first thing an old Python meets
        sys.exit("Myotome needs Python 3.11 or newer.")
    developing = arguments[:1] in (["test"], ["setup"])
    install_system_packages(arguments[1:] if arguments[:1] == ["setup"] else [])
    install_python_packages("crf,dev" if developing else "crf")
    if arguments[:1] == ["setup"]:
        return 0
    if not developing:
        return subprocess.call([str(PYTHON), "-m", "myotome_app", *arguments])
    screen = ["xvfb-run", "-a", "-s", "-screen 0 1600x1000x24"] if shutil.which("xvfb-run") else []
    # One test process a core, so each keeps to one thread.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    pytest = [str(PYTHON), "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadgroup"]
    return subprocess.call([*screen, *pytest, *arguments[1:]], cwd=ROOT, env=os.environ | threads)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
