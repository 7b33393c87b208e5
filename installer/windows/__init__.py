"""The offline installer for Windows, built on Linux."""

import shutil
from pathlib import Path, PureWindowsPath

from installer import ingredients, licences, trimming
from installer.ingredients import CONSTRAINTS, DEPENDENCIES, PYTHON, pinned
from installer.stages import HERE, SOURCE, VERSION, Cache, delete, link_tree, run
from installer.windows import artwork, densecrf

PARTS = HERE / "windows"
SITE = "runtime/Lib/site-packages"
MANIFEST = "installed-files.txt"

_FOR_WINDOWS = ("--platform=win_amd64", f"--python-version={PYTHON}", "--only-binary=:all:")
_LIBRARY = f"python{PYTHON.replace('.', '')}"
_PROGRAMS = {
    "Myotome.exe": ("-DWINDOW", "-mwindows"),
    "bin/myotome.exe": ("-DCOMMAND",),
    "runtime/myotome-job.exe": ("-DJOB", "-mwindows"),
}


def build(cache: Cache, folder: Path, *, compress: bool) -> Path:
    installer = folder / f"Myotome-{VERSION}-windows-setup.exe"
    with cache.scratch() as scratch:
        files = scratch / "files"
        link_tree(_libraries(cache), files)
        ingredients.add_myotome(cache, files / SITE)
        artwork.draw(cache, scratch)
        _build_programs(scratch, files)
        shutil.copy(SOURCE / "LICENSE", files / "Licence.txt")
        shutil.copy(PARTS / "user_path.py", files / "runtime")
        # This file is all of Python's search path, so no other Python on the computer has any effect.
        (files / f"runtime/{_LIBRARY}._pth").write_text("Lib\nDLLs\nLib\\site-packages\n")

        names = [PureWindowsPath(path.relative_to(files)) for path in sorted(files.rglob("*"), reverse=True)]
        # In reverse order, a folder comes after everything in it.
        (scratch / MANIFEST).write_text("".join(f"{name}\r\n" for name in names), encoding="utf-16-le")
        settings = {
            "VERSION": VERSION,
            "BUILD": scratch,
            "OUTPUT": installer,
            "MANIFEST": MANIFEST,
            "LIBRARY": f"runtime\\{_LIBRARY}.dll",
            "LONGEST": max(len(str(name)) for name in names),
            "KILOBYTES": sum(path.stat().st_size for path in files.rglob("*")) // 1024,
            "COMPRESS": compress,
        }
        run(
            "makensis",
            "-V2",
            "-WX",
            *(f"-D{key}={value}" for key, value in settings.items()),
            PARTS / "setup.nsi",
        )
    return installer


def _libraries(cache: Cache) -> Path:
    """Everything but Myotome itself, laid out as it is installed."""

    def download(folder: Path) -> None:
        wanted = [*ingredients.requirements(cache, "x86_64-pc-windows-msvc"), f"torch=={pinned('torch')}"]
        ingredients.pip(cache, "download", "--no-deps", *_FOR_WINDOWS, "--dest", folder, *wanted)

    def make(folder: Path) -> None:
        runtime, site = folder / "runtime", folder / SITE
        ingredients.copy_python(python, runtime)
        # Conda finds these through PATH; beside Python's own library they are found without it.
        for library in runtime.glob("Library/bin/*.dll"):
            library.replace(runtime / library.name)
        delete(runtime / "Library")
        trimming.trim_python(runtime, runtime / "Lib")
        ingredients.install(cache, sorted(wheels.iterdir()), site, *_FOR_WINDOWS)
        link_tree(densecrf.build(cache, python), site)
        licences.gather(python, site, folder / licences.NAME)
        trimming.trim_libraries(site)
        ingredients.compile_bytecode(cache, runtime / "Lib")

    python = ingredients.conda_python(cache, "win-64")
    wheels = cache.stage("wheels-windows", download, CONSTRAINTS, DEPENDENCIES)
    recipe = (HERE / name for name in ("ingredients.py", "trimming.py", "licences.py", "windows/__init__.py"))
    return cache.stage("libraries-windows", make, CONSTRAINTS, DEPENDENCIES, *recipe)


def _build_programs(scratch: Path, files: Path) -> None:
    resources = scratch / "resources.o"
    defines = (f'-DVERSION=\\"{VERSION}\\"', f"-DNUMBERS={VERSION.replace('.', ',')},0")
    run("x86_64-w64-mingw32-windres", *defines, "-I", scratch, "-I", PARTS, PARTS / "launcher.rc", resources)
    for name, options in _PROGRAMS.items():
        (files / name).parent.mkdir(exist_ok=True)
        run(
            *("x86_64-w64-mingw32-gcc-win32", "-O2", "-s", "-Wall", "-Werror", "-municode", *options),
            # Python's own programs have this much stack, which deep imports need.
            *("-Wl,--stack,4000000", f'-DLIBRARY=L"{_LIBRARY}.dll"', PARTS / "launcher.c", resources),
            *("-lshlwapi", "-o", files / name),
        )
