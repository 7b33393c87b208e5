"""Writing findings to a folder."""

from collections.abc import Sequence
from pathlib import Path

from myotome.progress import Progress
from myotome.report.csv_files import write_csv
from myotome.report.findings import Findings, cells

WORKBOOK, PAGE = "results.xlsx", "report.html"


def write_tables(folder: Path, findings: Findings, always: Sequence[str]) -> None:
    """A CSV file for each table. Those in `always` are written even if they have no row."""
    for name in dict.fromkeys([*always, *findings.names]):
        frame = findings.exported(name)
        write_csv(
            folder / f"{name}.csv", list(frame), cells(frame), decimal_comma=findings.settings.decimal_comma
        )


def write_report(folder: Path, findings: Findings, progress: Progress) -> None:
    """The workbook, the figures, and the page that shows them."""
    from myotome.report import figures
    from myotome.report.page import write_page
    from myotome.report.workbook import write_workbook

    progress.update(0, "Writing the workbook")
    write_workbook(folder / WORKBOOK, findings)
    drawn: list[tuple[str, str, Path]] = []
    for chart, picture in figures.write_all(folder / "figures", findings):
        drawn.append((chart.title, chart.caption, picture))
        progress.check()
        progress.update(min(0.1 + len(drawn) / 14, 1), "Drawing figures")
    write_page(folder / PAGE, findings, drawn)
