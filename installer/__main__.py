"""python -m installer windows | debian | check"""

import argparse
from pathlib import Path

from installer import debian, windows
from installer.checks import in_debian, under_wine
from installer.stages import SOURCE, Cache


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m installer", description="Build or check the installers.")
    parser.add_argument("--cache", type=Path, default=SOURCE / "build", help="where slow stages are kept")
    actions = parser.add_subparsers(dest="action", required=True)
    for name, what in (("windows", "the offline .exe"), ("debian", "the self-contained .deb")):
        build = actions.add_parser(name, help=f"build {what}")
        build.add_argument(
            "-o", "--output", type=Path, default=SOURCE / "dist", help="the folder to write to"
        )
        build.add_argument("--trial", action="store_true", help="do not compress")
    check = actions.add_parser("check", help="as root: install, use, upgrade and remove built installers")
    check.add_argument("installers", type=Path, nargs="+", help=".exe or .deb files")
    given = parser.parse_args()

    cache = Cache(given.cache.resolve())
    if given.action == "check":
        for path in given.installers:
            (under_wine if path.suffix == ".exe" else in_debian).check(cache, path.resolve())
        return
    given.output.mkdir(parents=True, exist_ok=True)
    system = windows if given.action == "windows" else debian
    built = system.build(cache, given.output.resolve(), compress=not given.trial)
    print(f"{built}: {built.stat().st_size / 1e6:.0f} MB")


main()
