"""A throwaway Debian with a screen, an ordinary user and no network."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from installer.ingredients import tool_python
from installer.stages import Cache, output, run

HOME = "/home/user"
USER = 1000
PATIENCE_S = 300

_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# Everything that is started inside, and every mount, ends with this process.
_HOLD = """
set -e
mount --types proc proc "$0/proc"
for shared in /dev /sys /tmp/.X11-unix; do mkdir -p "$0$shared"; mount --rbind $shared "$0$shared"; done
ip link set lo up
read -r own _ < /proc/self/stat
echo $own
exec sleep infinity
"""


def expect(condition: object, claim: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)


def eventually(condition: Callable[[], object], claim: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition() and time.monotonic() < deadline:
        time.sleep(1)
    expect(condition(), claim)


@dataclass
class System:
    root: Path
    holder: int
    display: str
    cache: Cache
    pictures: Path

    def command(self, *words: object, as_root: bool = False, **variables: str) -> list[str]:
        """The command line that runs `words` inside. Only root, who installs packages, has the network."""
        spaces = ["--mount", "--pid"] if as_root else ["--mount", "--pid", "--net"]
        user = 0 if as_root else USER
        settings = {"PATH": _PATH, "HOME": HOME, "LANG": "C.UTF-8", "DISPLAY": self.display} | variables
        settings |= {name: value for name, value in os.environ.items() if name.startswith("OMP_")}
        return [
            *(
                "nsenter",
                f"--target={self.holder}",
                *spaces,
                "chroot",
                f"--userspec={user}:{user}",
                str(self.root),
            ),
            *("env", "-i", f"--chdir={HOME}", *(f"{name}={value}" for name, value in settings.items())),
            *map(str, words),
        ]

    def run(self, *words: object, **options: Any) -> str:
        return output(*self.command(*words, **options), stdin=subprocess.DEVNULL, timeout=PATIENCE_S)

    def outside(self, path: str) -> Path:
        return self.root / path.lstrip("/")

    def windows(self, title: str) -> list[str]:
        search = ["xdotool", "search", "--onlyvisible", "--name", title]
        return subprocess.run(search, env=self._screen, capture_output=True, text=True).stdout.split()

    def press(self, title: str, keys: str) -> None:
        """Wait for a window, and type into it."""
        eventually(lambda: self.windows(title), f"a window '{title}' is open")
        time.sleep(3)
        window = self.windows(title)[-1]
        run(
            "xdotool",
            "mousemove",
            "--window",
            window,
            5,
            5,
            "windowfocus",
            window,
            "sleep",
            1,
            "key",
            keys,
            env=self._screen,
        )

    def photograph(self, name: str) -> None:
        grab = "import sys, PIL.ImageGrab; PIL.ImageGrab.grab().save(sys.argv[1])"
        run(tool_python(self.cache), "-c", grab, self.pictures / f"{name}.png", env=self._screen)

    @property
    def _screen(self) -> dict[str, str]:
        return os.environ | {"DISPLAY": self.display, "LANG": "C.UTF-8"}


@contextmanager
def fresh_system(cache: Cache, pictures: Path, suite: str, *packages: str) -> Iterator[System]:
    def make(folder: Path) -> None:
        run("debootstrap", "--variant=minbase", suite, folder, stdout=subprocess.DEVNULL)
        run("chroot", folder, "useradd", "--create-home", f"--uid={USER}", "user")
        run("chroot", folder, "apt-get", "-qq", "update")
        run(
            "chroot",
            folder,
            "apt-get",
            "-qq",
            "install",
            "--no-install-recommends",
            *packages,
            stdout=subprocess.DEVNULL,
        )

    if os.geteuid() != 0:
        sys.exit("The checks need root, to set up a Debian of their own.")
    pristine = cache.stage(f"system-{suite}", make, packages)
    pictures.mkdir(exist_ok=True)
    with cache.scratch() as scratch:
        root = scratch / "root"
        run("cp", "--archive", pristine, root)
        apart = ("unshare", "--mount", "--net", "--pid", "--kill-child")
        with (
            _server("Xvfb", "-displayfd", "1", "-ac", "-noreset", "-screen", "0", "1440x900x24") as screen,
            _server(*apart, "sh", "-c", _HOLD, str(root)) as holder,
        ):
            yield System(root, int(holder), f":{screen}", cache, pictures)


@contextmanager
def _server(*command: str) -> Iterator[str]:
    """Run a program that prints one line when it is ready, and give that line."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()
