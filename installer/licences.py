"""One file with the licence of everything that the installers carry."""

import html
import re
import zipfile
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

from installer.ingredients import conda_packages
from installer.stages import delete

NAME = "Third-party licences.txt"

_INTRODUCTION = """Myotome is under the MIT licence. Each part below that it comes with has its own terms.

Qt, PySide6 and the other LGPL libraries are unchanged, separate files that you may replace.
Their sources are at https://download.qt.io and on each library's page at https://pypi.org.
The LGPL adds permissions to the GPL, which is the reason why the text of the GPL is here too.
"""
_LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice|copyright", re.IGNORECASE)
# Qt's wheels, Eigen in pydensecrf and GCC's runtime name these licences without their text.
_REFERRED_TO = ("LGPL-3", "LGPL-2.1", "GPL-3", "MPL-2.0", "Apache-2.0")


def gather(python: Path, site: Path, target: Path) -> None:
    """Write the file. The wheels' own copies then go: some lie deeper than Windows lets a path be."""
    parts = [_INTRODUCTION]
    for title, files in _components(python, site):
        parts.append(f"{'=' * 100}\n{title}\n{'=' * 100}")
        parts += [f"--- {path.name}\n{_text(path)}" for path in files if path.is_file()]
    target.write_text("\n\n".join(parts), encoding="utf-8")
    for folder in site.glob("*.dist-info/licenses"):
        delete(folder)


def _components(python: Path, site: Path) -> Iterator[tuple[str, list[Path]]]:
    for record in conda_packages(python):
        files = Path(record["extracted_package_dir"]).glob("info/licenses/**/*")
        yield f"{record['name']} {record['version']}: {record['license']}", sorted(files)
    for library in sorted(distributions(path=[str(site)]), key=lambda library: library.name.lower()):
        about = library.metadata
        classified = [line for line in about.get_all("Classifier", []) if line.startswith("License")]
        stated = about["License-Expression"] or about["License"] or "; ".join(classified)
        texts = [
            site / path
            for path in library.files or []
            if _LICENCE_FILE.search(str(path)) and path.suffix not in (".py", ".pyc")
        ]
        yield f"{library.name} {library.version}: {stated}", texts
    yield "Licences named above", [Path("/usr/share/common-licenses", name) for name in _REFERRED_TO]


def _text(path: Path) -> str:
    if path.suffix.lower() != ".docx":
        return path.read_text(errors="replace")
    # Microsoft's runtime has its terms as a Word document.
    markup = zipfile.Path(path, "word/document.xml").read_text(encoding="utf-8")
    return html.unescape(re.sub(r"<[^>]*>", "", markup.replace("</w:p>", "\n")))
