"""The cells of a CSV file or an Excel workbook, as text."""

import csv
import datetime
import io
import re
from collections import Counter
from pathlib import Path
from typing import Any

from myotome.errors import MyotomeError
from myotome.formats.raster import reading

MAX_TABLE_BYTES = 16 * 2**20
_MAX_ROWS, _MAX_COLUMNS = 100_000, 500

# A row's number in the file, and its cells.
Row = tuple[int, list[str]]


def read_text(path: Path) -> str:
    _require_small(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise MyotomeError(
            f"{path} is not UTF-8 text. In Excel, save it as 'CSV UTF-8' or as .xlsx."
        ) from None


def _require_small(path: Path) -> None:
    if not path.is_file():
        raise MyotomeError(f"{path} is not a file. Check the name.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise MyotomeError(f"{path} is larger than the limit of 16 MB for a table. Is it the right file?")


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")


def read_sheets(path: Path) -> list[list[Row]]:
    """Each sheet's rows, without the empty ones. A text file is one sheet."""
    with reading(path):
        sheets = _workbook(path) if is_workbook(path) else [_delimited(path)]
    numbered = [
        [
            (at, [cell.replace("\N{NO-BREAK SPACE}", " ").strip() for cell in row])
            for at, row in enumerate(rows, 1)
        ]
        for rows in sheets
    ]
    return [[(at, cells) for at, cells in rows if any(cells)] for rows in numbered]


def heading(cell: str) -> str:
    """Equal for "Subject ID", "subject_id" and "SubjectID"."""
    return re.sub(r"[\W_]+", "", cell.casefold())


def _delimited(path: Path) -> list[list[str]]:
    text = read_text(path)

    def regularity(delimiter: str) -> int:
        # Titles and decimal commas mislead csv.Sniffer. The true separator gives the most rows one width.
        rows = csv.reader(io.StringIO(text[:65536]), delimiter=delimiter)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    rows = csv.reader(io.StringIO(text), delimiter=max("\t;,|", key=regularity), skipinitialspace=True)
    return list(rows)


def _workbook(path: Path) -> list[list[list[str]]]:
    import openpyxl

    _require_small(path)
    if path.suffix.lower() in (".xls", ".ods"):
        raise MyotomeError(f"{path} is in a format that Myotome does not read. Save it as .xlsx or CSV.")
    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    sheets = []
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            # Some programs write a wrong size into the file.
            sheet.reset_dimensions()
            rows = zip(range(_MAX_ROWS), sheet.iter_rows(), strict=False)
            sheets.append([[_shown(cell) for cell in row[:_MAX_COLUMNS]] for _, row in rows])
    return sheets


def _shown(cell: Any) -> str:
    """A cell as Excel shows it where that matters: the number 7 formatted as 000 is the ID "007"."""
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if type(value) in (int, float) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return "" if value is None else str(value)
