"""Finding a table's separator and header, and leaving out the titles, comments and footnotes around it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpubio.runtime.errors import InputError, counted
from gpubio.runtime.files import numbers

SEPARATORS = ("\t", ";", ",", "|", " ")  # in order of preference: a comma may also be a decimal mark
SAMPLED_LINES = 60
SAMPLED_CHARACTERS = 400_000
FOOTNOTES_LISTED = 5


class Record(NamedTuple):
    """A row of a table, with the number of its first line and its number of cells."""

    line: int
    text: str
    width: int


def differ_only_in_digits(name: str, other: str) -> bool:
    """Tell whether two names seem to be of one series, as GSM101 and GSM102 are."""
    return name != other and re.sub(r"\d+", "0", name) == re.sub(r"\d+", "0", other)


def are_row_numbers(cells: Sequence[str]) -> bool:
    """Tell whether the cells count from 0 or 1 in some order, like the row numbers that pandas and R write."""
    return len(cells) > 1 and any(set(cells) == set(map(str, range(first, first + len(cells)))) for first in (0, 1))


def without_backslashes(line: str) -> str:
    """Double the quotes that R's write.table escapes with a backslash, as every other program does."""
    if line[:1] == '"' and '\\"' in line and (line.count('"') - line.count('\\"')) % 2 == 0:
        return line.replace('\\"', '""')
    return line


def split_cells(text: str, separator: str) -> list[str]:
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])


def spaces_to_tabs(line: str) -> str:
    return "\t".join(
        '"' + cell.replace('"', '""') + '"' if '"' in cell else cell for cell in split_cells(line.strip(), " ")
    )


def sampled(items: Sequence[str]) -> list[str]:
    """Return lines from all through the file, and fewer of them when they are long."""
    count = max(5, min(SAMPLED_LINES, SAMPLED_CHARACTERS // (1 + len(items[len(items) // 2]))))
    return list(items[:: max(1, len(items) // count)])


def guess_separator(lines: list[str]) -> str:
    """Return the first separator that cuts most lines into the same number of cells.

    Excel's first line "sep=;" settles the matter, and is blanked in ``lines``.
    """
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.I):
        lines[0] = ""
        if declared[1] in SEPARATORS:
            return declared[1]
    filled = [line for line in lines if line and not line.isspace() and line[0] not in "#!"]
    sample = sampled(filled) if filled else []
    only_decimal_commas = all(" " in line.strip() and not re.search(r"(?<!\d),|,(?!\d)", line) for line in sample)
    agreement = {}
    for separator in SEPARATORS:
        if separator == "," and only_decimal_commas:
            continue
        try:
            widths = Counter(len(split_cells(line.strip(" "), separator)) for line in sample)
        except csv.Error:
            continue
        agreement[separator] = max((count for width, count in widths.items() if width > 1), default=0)
        if agreement[separator] > 0.6 * len(sample):
            return separator
    return max(agreement, key=lambda separator: agreement[separator], default="\t")


def records_of(lines: list[str], separator: str) -> Iterator[Record]:
    """Yield the rows that hold anything. A quoted cell may span lines."""
    blank = f'{separator} \t\xa0"'
    position = 0
    while position < len(lines):
        text = lines[position]
        first = position
        position += 1
        # GEO series matrices put their metadata on lines that begin with "!".
        if not text.strip(blank) or text[0] == "!":
            continue
        if '"' not in text:
            width = text.count(separator) + 1
        elif text.count('"') % 2 and text[0] != "#":
            reader = csv.reader((lines[at] + "\n" for at in range(first, len(lines))), delimiter=separator)
            width = len(next(reader))
            position = first + reader.line_num
            text = "\n".join(lines[first:position])
        else:
            # Only the part up to the last quote needs real parsing, and that is seldom more than the ID.
            quoted_end = text.rfind('"') + 1
            width = len(split_cells(text[:quoted_end], separator)) + text.count(separator, quoted_end)
        yield Record(first + 1, text, width)


def split_header(records: list[Record], separator: str, name: str, notes: list[str]) -> tuple[list[str], list[Record]]:
    """Return the column names and the rows of data, which all have that many cells. Skipped rows add to ``notes``."""
    width = _usual_width(records, name)
    start = _header_position(records, width, separator)
    if _groups_columns(records[start : start + 3], separator):
        notes.append(f"{name}: line {records[start].line} was taken for headings of groups of columns, and skipped.")
        start += 1
    body = [record for record in records[start + 1 :] if not _is_comment(record, width, separator)]
    footnotes = []
    while body and _is_footnote(body[-1], width, separator):
        footnotes.append(body.pop().line)
    if len(footnotes) > FOOTNOTES_LISTED:
        notes.append(f"{name}: lines {footnotes[-1]} to {footnotes[0]} were taken for footnotes and skipped.")
    else:
        notes += [f"{name}: line {line} was taken for a footnote and skipped." for line in footnotes]
    if not body:
        raise InputError(f"{name} has a header but no rows under it.")
    header = _column_names(records[start], body, width, separator)
    for position, record in enumerate(body):
        if record.width != len(header):
            body[position] = _without_padding(record, len(header), separator, name, records[start].line)
    return header, body


def _usual_width(records: list[Record], name: str) -> int:
    widths = Counter(record.width for record in records if record.text[0] != "#")
    if not widths:
        raise InputError(f"{name} holds no table.")
    if set(widths) == {1}:
        raise InputError(f"{name} has only one column. A table needs commas, semicolons or tabs between its cells.")
    return max(set(widths) - {1}, key=lambda width: (widths[width], width))


def _header_position(records: list[Record], width: int, separator: str) -> int:
    """Return the position of the first row that is neither a title nor a comment."""
    full_rows = [record for record in records if record.width == width][:20]
    fullest = max(_filled_cells(record, separator) for record in full_rows)
    for position, record in enumerate(records):
        if record.text[0] == "#" and (record.width != width or _next_is_header(records, position, separator)):
            continue
        # A title may be padded to the table's width, but it fills few of its cells. A header may lack only its first.
        if _filled_cells(record, separator) >= max(2, 0.7 * (fullest - 1)):
            return position
        if width == 2 and record.width == 2 and record.text[0] in separator + '"':
            return position
        if width == 2 and record.width == 1 and _next_is_data(records, position, separator):
            return position
    return len(records) - 1


def _column_names(header: Record, body: list[Record], width: int, separator: str) -> list[str]:
    names = [cell.strip() for cell in split_cells(header.text, separator)]
    if len(names) == width - 1:
        # Either R left the row names without a heading, or each row ends with a separator.
        ends_empty = all(record.text.rstrip(" ").endswith(separator) for record in body)
        lacks_first = not ends_empty or (len(names) > 1 and differ_only_in_digits(names[0], names[1]))
        names = ["", *names] if lacks_first else [*names, ""]
    while len(names) > width and not names[-1]:
        names.pop()
    return names


def _filled_cells(record: Record, separator: str) -> int:
    return sum(bool(cell.strip()) for cell in split_cells(record.text, separator))


def _is_comment(record: Record, width: int, separator: str) -> bool:
    """A row that begins with "#" is data if it is as wide as the table and holds more than one cell."""
    return record.text[0] == "#" and (record.width != width or _filled_cells(record, separator) == 1)


def _is_footnote(record: Record, width: int, separator: str) -> bool:
    return " " in record.text.strip() and record.width < width and _filled_cells(record, separator) == 1


def _groups_columns(records: list[Record], separator: str) -> bool:
    """Tell whether the first of three rows has the gaps of merged cells, above a row of names and one of numbers."""
    if len(records) < 3 or len({record.width for record in records}) > 1:
        return False
    above = [cell.strip() for cell in split_cells(records[0].text, separator)]
    if all(above[1:]):
        return False
    names, below = ([cell.strip() for cell in split_cells(record.text, separator)] for record in records[1:])
    return (
        len(set(names)) == len(names) and not any(map(_is_number, names)) and any(map(_is_number, filter(None, below)))
    )


def _is_number(cell: str) -> bool:
    """Tell whether a cell is a number with either decimal mark, or is marked as missing."""
    return any(numbers.parse_number(cell, mark) is not None for mark in ".,")


def _next_is_header(records: list[Record], position: int, separator: str) -> bool:
    """Tell whether a line that begins with "#" is a comment above the header, rather than the header itself."""
    following = split_cells(records[position + 1].text, separator) if position + 1 < len(records) else []
    return not any(map(_is_number, filter(None, following)))


def _next_is_data(records: list[Record], position: int, separator: str) -> bool:
    """Tell whether a number or a level follows a lone cell, which is then R's header of one column and no title."""
    cells = [split_cells(record.text, separator)[-1] for record in records[position + 1 : position + 30]]
    return bool(cells) and (cells[0] in cells[1:] or _is_number(cells[0]))


def _without_padding(record: Record, width: int, separator: str, name: str, header_line: int) -> Record:
    """Drop the empty cells that make a row too wide, and refuse a row that has another width for any other reason."""
    padding = separator * (record.width - width)
    if padding and record.text.endswith(padding):
        return Record(record.line, record.text.removesuffix(padding), width)
    if "\n" in record.text:
        remedy = "Look for a quote that is never closed."
    elif record.width < width:
        remedy = "Is the file cut short? Mark missing values NA."
    else:
        remedy = "Quote cells that hold the separator."
    raise InputError(
        f"{name}, line {record.line}: {counted(record.width, 'cell')}, but the header on line {header_line} "
        f"has {width:,}. {remedy}"
    )
