"""Reading a sheet of an .xlsx, .xls or .ods workbook as tab-separated lines, so that it is treated like any table."""

import contextlib
import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files.file_types import ZIP_MAGIC
from gpubio.runtime.files.text import MEMORY_PER_BYTE, FileContent, check_memory, within_memory

if TYPE_CHECKING:
    from python_calamine import CalamineSheet


def sheet_lines(content: FileContent, sheet: str | None, least_width: int) -> tuple[list[str], list[str]]:
    """Return the lines of a sheet, and a note that names it if it was chosen from several.

    Without a name, the first sheet that has two rows of ``least_width`` cells is read, or else the first with any cell.
    """
    from python_calamine import SheetTypeEnum, load_workbook

    name = content.name
    with _explaining_failure(name):
        book = load_workbook(io.BytesIO(_prepared(content)))
        titles = [page.name for page in book.sheets_metadata if page.typ == SheetTypeEnum.WorkSheet]
        if sheet is not None and sheet not in titles:
            raise InputError(f"{name} has no sheet {quoted(sheet)}; it has {listed(titles)}.")
        chosen = None
        for title in titles if sheet is None else [sheet]:
            rows = _rows(book.get_sheet_by_name(title))
            is_table = sum(sum(map(bool, row)) >= least_width for row in rows) >= 2
            if is_table or (chosen is None and any(rows)):
                chosen = (title, rows)
            if is_table:
                break
    if chosen is None:
        raise InputError(f"{name} is empty." if sheet is None else f"{name}, sheet {quoted(sheet)}, is empty.")
    title, rows = chosen
    width = max(map(len, rows))
    height = sum(map(bool, rows))
    check_memory(name, f"{height:,} x {width:,} cells", height * width * MEMORY_PER_BYTE)
    lines = ["\t".join(row) + "\t" * (width - len(row)) if row else "" for row in rows]
    if sheet is None and len(titles) > 1:
        return lines, [f"{name}: read the sheet {quoted(title)}, one of {listed(titles)}."]
    return lines, []


@contextlib.contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        with within_memory(name):
            yield
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic of calamine's Rust code is no Exception
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{name} is not a readable workbook ({cause}). Save its table as CSV.") from None


def _prepared(content: FileContent) -> bytes:
    """Check that a zipped workbook fits in memory, and mark its error cells as text.

    Calamine ends the process if it runs out of memory, and would let "#DIV/0!" pass for a missing value.
    """
    if not content.data.startswith(ZIP_MAGIC):
        return content.data
    with zipfile.ZipFile(io.BytesIO(content.data)) as archive:
        members = archive.infolist()
        check_memory(content.name, "unpacked sheets", sum(member.file_size for member in members) * MEMORY_PER_BYTE)
        parts = {member.filename: archive.read(member) for member in members}
    check_memory(content.name, "cells", _shared_text_size(parts) * MEMORY_PER_BYTE)
    with zipfile.ZipFile(marked := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(b' t="e"', b' t="str"') if name.endswith(".xml") else part)
    return marked.getvalue()


def _shared_text_size(parts: dict[str, bytes]) -> int:
    """An .xlsx file stores each text once, and calamine copies it into every cell that refers to it."""
    lengths = dict(enumerate(map(len, parts.get("xl/sharedStrings.xml", b"").split(b"</si>"))))
    references = (match for part in parts.values() for match in re.finditer(rb' t="s"[^>]*><v>(\d{1,9})', part))
    return sum(lengths.get(int(match[1]), 0) for match in references)


def _rows(sheet: "CalamineSheet") -> list[list[str]]:
    """Return each row's cells as they would stand in a TSV file, without the empty ones at its end."""
    rows = []
    for values in sheet.iter_rows() if sheet.height else ():
        row = list(map(_cell_text, values))
        while row and not row[-1]:
            row.pop()
        rows.append(row)
    return rows


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")  # workbooks store the gene ID 7157 as a float too
    if isinstance(value, str):
        return '"' + " ".join(value.split()).replace('"', '""') + '"' if value.strip() else ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)
