"""The package for Debian and its relatives. It carries its own Python, in /opt/myotome."""

import shutil
from pathlib import Path

from installer import ingredients, licences, trimming
from installer.ingredients import CONSTRAINTS, DEPENDENCIES, PYTHON, pinned
from installer.stages import HERE, ICON, SOURCE, VERSION, Cache, delete, link_tree, output, run

PARTS = HERE / "debian"
RUNTIME = "opt/myotome/runtime"
SITE = f"{RUNTIME}/lib/python{PYTHON}/site-packages"

_PLACES = {
    "usr/share/applications/myotome.desktop": PARTS / "myotome.desktop",
    "usr/share/mime/packages/myotome.xml": PARTS / "project-type.xml",
    "usr/share/icons/hicolor/scalable/apps/myotome.svg": ICON,
    "usr/share/doc/myotome/copyright": SOURCE / "LICENSE",
}
_PROGRAMS = {"myotome": "myotome_app", "myotome-window": "myotome_app.launch"}


def build(cache: Cache, folder: Path, *, compress: bool) -> Path:
    package = folder / f"myotome_{VERSION}_amd64.deb"
    with cache.scratch() as root:
        link_tree(_libraries(cache), root)
        ingredients.add_myotome(cache, root / SITE)
        for place, original in _PLACES.items():
            (root / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, root / place)
        (root / "usr/bin").mkdir()
        for name, module in _PROGRAMS.items():
            script = root / "usr/bin" / name
            script.write_text((PARTS / "launcher.sh").read_text().format(runtime=RUNTIME, module=module))
            script.chmod(0o755)
        # This file is all of Python's search path, so no other Python on the computer has any effect.
        search = "".join(f"../lib/python{PYTHON}/{name}\n" for name in ("", "lib-dynload", "site-packages"))
        (root / RUNTIME / "bin/python._pth").write_text(search)

        size = output("du", "--summarize", "--apparent-size", "-k", root).split()[0]
        (root / "DEBIAN").mkdir()
        (root / "DEBIAN/control").write_text(
            (PARTS / "control").read_text().format(version=VERSION, size=size)
        )
        run("chmod", "--recursive", "u=rwX,go=rX", root)
        compression = ("-Zzstd", "-z9") if compress else ("-Znone",)
        run("dpkg-deb", "--root-owner-group", *compression, "--build", root, package)
    return package


def _libraries(cache: Cache) -> Path:
    """Everything but Myotome itself, laid out as it is installed."""

    def download(folder: Path) -> None:
        wanted = ingredients.requirements(cache, "x86_64-manylinux_2_28")
        wanted += [f"torch=={pinned('torch')}+cpu", f"pydensecrf2=={pinned('pydensecrf2')}"]
        ingredients.pip(cache, "wheel", "--no-deps", "--wheel-dir", folder, *wanted)

    def make(folder: Path) -> None:
        runtime, site = folder / RUNTIME, folder / SITE
        ingredients.copy_python(python, runtime)
        (runtime / f"bin/python{PYTHON}").replace(runtime / "python")
        delete(runtime / "bin")
        (runtime / "bin").mkdir()
        (runtime / "python").replace(runtime / "bin/python")
        trimming.trim_python(runtime, site.parent)
        ingredients.install(cache, sorted(wheels.iterdir()), site)
        notice = folder / "usr/share/doc/myotome" / licences.NAME
        notice.parent.mkdir(parents=True)
        licences.gather(python, site, notice)
        trimming.trim_libraries(site)
        ingredients.compile_bytecode(cache, site.parent)

    python = ingredients.conda_python(cache, "linux-64", "--relocate-prefix", f"/{RUNTIME}")
    wheels = cache.stage("wheels-linux", download, CONSTRAINTS, DEPENDENCIES)
    recipe = (HERE / name for name in ("ingredients.py", "trimming.py", "licences.py", "debian/__init__.py"))
    return cache.stage("libraries-linux", make, CONSTRAINTS, DEPENDENCIES, *recipe)
