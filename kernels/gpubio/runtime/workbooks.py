"""A sheet of an .xlsx workbook as tab-separated lines, so that it is read like any other table."""

import datetime
import io
import warnings

from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.text import FileContent


def sheet_lines(content: FileContent, sheet: str | None, least_width: int) -> tuple[list[str], list[str]]:
    """The named sheet, or else the first with two rows of ``least_width`` cells; and a note if there were others."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl remarks on styles that it cannot read
            book = openpyxl.load_workbook(io.BytesIO(content.data), read_only=True, data_only=True)
            titles = [page.title for page in book.worksheets]
            if sheet is not None and sheet not in titles:
                raise InputError(f"{content.name} has no sheet {quoted(sheet)}; it has {listed(titles)}.")
            filled = []
            for title in titles if sheet is None else [sheet]:
                book[title].reset_dimensions()  # some programs record a wrong size
                rows = [[_cell_text(cell) for cell in row] for row in book[title].iter_rows(values_only=True)]
                if sum(sum(map(bool, row)) >= least_width for row in rows) >= 2:
                    break
                filled += [(title, rows)] if any(map(any, rows)) else []
            else:
                if not filled:
                    raise InputError(f"{content.name}{'' if sheet is None else f', sheet {quoted(sheet)},'} is empty.")
                title, rows = filled[0]
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged workbook fails in zip, XML or openpyxl itself, each in its own way
        raise InputError(f"{content.name} is not a readable .xlsx workbook ({error}). Save it again.") from None
    width = max(map(len, rows))
    lines = ["\t".join(row) + "\t" * (width - max(1, len(row))) for row in rows]
    if sheet is None and len(titles) > 1:
        return lines, [f"{content.name}: read the sheet {quoted(title)}, one of {listed(titles)}."]
    return lines, []


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, str):
        return '"' + " ".join(value.split()).replace('"', '""') + '"' if value.strip() else ""
    return "" if value is None else str(value)
