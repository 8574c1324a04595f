"""A sheet of an .xlsx workbook as tab-separated lines, so that it is read like any other table."""

import datetime
import io
import warnings
import zipfile
from typing import Any

from gpubio.runtime.errors import InputError, byte_size, listed, quoted
from gpubio.runtime.files.text import ALWAYS_FITS, MEMORY_PER_BYTE, FileContent, check_memory, within_memory

MOST_ROWS = 2**20  # Excel's own limit
MOST_CELLS = 10**8
MOST_COMPRESSION = 100  # spreadsheet programs reach about 20
# Built-in formats of dates and times in Chinese, Japanese, Korean and Thai (ECMA-376, 18.8.30), unknown to openpyxl.
LOCAL_DATE_FORMATS = frozenset({*range(27, 37), *range(50, 59), *range(71, 79), 81})


def sheet_lines(content: FileContent, sheet: str | None, least_width: int) -> tuple[list[str], list[str]]:
    """The named sheet, or else the first with two rows of ``least_width`` cells; and a note if there were others."""
    import openpyxl

    try:
        # openpyxl remarks on styles that it cannot read.
        with warnings.catch_warnings(action="ignore"), within_memory(content.name):
            _check_unpacked_size(content)
            book = openpyxl.load_workbook(io.BytesIO(content.data), read_only=True, data_only=True)
            styles = enumerate(book._cell_styles)
            book._date_formats = {*book._date_formats, *(at for at, s in styles if s.numFmtId in LOCAL_DATE_FORMATS)}
            titles = [page.title for page in book.worksheets]
            if sheet is not None and sheet not in titles:
                raise InputError(f"{content.name} has no sheet {quoted(sheet)}; it has {listed(titles)}.")
            filled = []
            for title in titles if sheet is None else [sheet]:
                rows = _rows(book[title], f"{content.name}, sheet {quoted(title)},")
                if sum(sum(map(bool, row)) >= least_width for row in rows) >= 2:
                    break
                filled += [(title, rows)] if any(map(any, rows)) else []
            else:
                if not filled:
                    raise InputError(f"{content.name}{'' if sheet is None else f', sheet {quoted(sheet)},'} is empty.")
                title, rows = filled[0]
    except InputError:
        raise
    except Exception as error:  # a damaged workbook fails in zip, XML or openpyxl itself, each in its own way
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{content.name} is not a readable .xlsx workbook ({cause}). Save it again.") from None
    width = max(map(len, rows))
    height = sum(map(bool, rows))
    check_memory(content.name, f"{height:,} x {width:,} cells", height * width * MEMORY_PER_BYTE)
    lines = ["\t".join(row) + "\t" * (width - len(row)) if row else "" for row in rows]
    if sheet is None and len(titles) > 1:
        return lines, [f"{content.name}: read the sheet {quoted(title)}, one of {listed(titles)}."]
    return lines, []


def _check_unpacked_size(content: FileContent) -> None:
    size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content.data)).infolist())
    if size > max(ALWAYS_FITS, MOST_COMPRESSION * len(content.data)):
        raise InputError(
            f"{content.name} unpacks to {byte_size(size)}, over {MOST_COMPRESSION} times its size, as no saved "
            "workbook does. Save the sheet as CSV."
        )


def _rows(page: Any, where: str) -> list[list[str]]:
    """Without the empty cells that end a row. A few bytes can place a cell anywhere, or repeat a long text."""
    page.reset_dimensions()  # some programs record a wrong size
    rows: list[list[str]] = []
    cells = 0
    size = 0
    checked = ALWAYS_FITS
    for values in page.iter_rows(values_only=True):
        cells += len(values)
        if cells > MOST_CELLS or len(rows) == MOST_ROWS:
            raise InputError(f"{where} spans over {MOST_ROWS:,} rows or {MOST_CELLS:,} cells. Save its table as CSV.")
        size += len(values) + sum(len(value) for value in values if isinstance(value, str))
        if size > checked:
            check_memory(where, "cells", size * MEMORY_PER_BYTE)
            checked = size + ALWAYS_FITS
        row = ["" if value is None else _cell_text(value) for value in values]
        while row and not row[-1]:
            row.pop()
        rows.append(row)
    return rows


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, str):
        return '"' + " ".join(value.split()).replace('"', '""') + '"' if value.strip() else ""
    return str(value)
