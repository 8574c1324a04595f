"""How a table lies in its lines: the separator, the header, and the titles, comments and footnotes around them."""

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
MOST_FOOTNOTES_NAMED = 5


class Record(NamedTuple):
    line: int
    text: str
    width: int


def differ_only_in_digits(name: str, other: str) -> bool:
    """Whether two names seem to be of one series, as GSM101 and GSM102 are."""
    return name != other and re.sub(r"\d+", "0", name) == re.sub(r"\d+", "0", other)


def without_backslashes(line: str) -> str:
    """R's write.table puts a backslash before a quote within quotes, where all others double it."""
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
    """Lines from all through the file, fewer when they are long."""
    count = max(5, min(SAMPLED_LINES, SAMPLED_CHARACTERS // (1 + len(items[len(items) // 2]))))
    return list(items[:: max(1, len(items) // count)])


def guess_separator(lines: list[str]) -> str:
    """The first separator that cuts most lines into the same number of cells."""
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
    """The rows that hold anything, each with its number of cells. A quoted cell may span lines."""
    blank = f'{separator} \t\xa0"'
    position = 0
    while position < len(lines):
        text = lines[position]
        first = position
        position += 1
        # GEO series matrices put their metadata on lines that begin with "!".
        if not text.strip(blank) or text[0] == "!":
            continue
        if text.count('"') % 2 and text[0] != "#":
            reader = csv.reader((lines[at] + "\n" for at in range(first, len(lines))), delimiter=separator)
            width = len(next(reader))
            position = first + reader.line_num
            text = "\n".join(lines[first:position])
        else:
            # Only the part up to the last quote needs real parsing, and that is seldom more than the ID.
            quoted_end = text.rfind('"') + 1
            width = (len(split_cells(text[:quoted_end], separator)) or 1) + text.count(separator, quoted_end)
        yield Record(first + 1, text, width)


def split_header(records: list[Record], separator: str, name: str, notes: list[str]) -> tuple[list[str], list[Record]]:
    widths = Counter(record.width for record in records if record.text[0] != "#")
    if not widths:
        raise InputError(f"{name} holds no table.")
    width = max(widths, key=lambda w: (widths[w] * (w > 1), w))
    if width == 1:
        raise InputError(f"{name} has only one column. A table needs commas, semicolons or tabs between its cells.")

    def filled(record: Record) -> int:
        return sum(bool(cell.strip()) for cell in split_cells(record.text, separator))

    # A title may be padded to the table's width, but it fills few of its cells; a header may lack only its first.
    fullest = max(map(filled, [record for record in records if record.width == width][:20]))
    start = next(
        position
        for position, record in enumerate(records)
        if (
            (record.text[0] != "#" or (record.width == width and not _next_is_header(records, position, separator)))
            and (
                filled(record) >= max(2, 0.7 * (fullest - 1))
                or (record.width == width == 2 and record.text[0] in separator + '"')
                or (record.width == 1 and width == 2 and _next_is_data(records, position, separator))
            )
        )
        or record is records[-1]
    )
    if _groups_columns(records[start : start + 3], separator):
        notes.append(f"{name}: line {records[start].line} was taken for headings of groups of columns, and skipped.")
        start += 1
    header = [cell.strip() for cell in split_cells(records[start].text, separator)]
    body = [r for r in records[start + 1 :] if not (r.text[0] == "#" and (r.width != width or filled(r) == 1))]
    footnotes = []
    while body and " " in body[-1].text.strip() and body[-1].width < width and filled(body[-1]) == 1:
        footnotes.append(body.pop().line)
    if len(footnotes) > MOST_FOOTNOTES_NAMED:
        notes.append(f"{name}: lines {footnotes[-1]} to {footnotes[0]} were taken for footnotes and skipped.")
    else:
        notes += [f"{name}: line {line} was taken for a footnote and skipped." for line in footnotes]
    if not body:
        raise InputError(f"{name} has a header but no rows under it.")
    if len(header) == width - 1:
        # Either R left the row names without a heading, or each row ends with a separator.
        ends_empty = all(record.text.rstrip(" ").endswith(separator) for record in body)
        lacks_first = not ends_empty or (len(header) > 1 and differ_only_in_digits(header[0], header[1]))
        header = ["", *header] if lacks_first else [*header, ""]
    while len(header) > width and not header[-1]:
        header.pop()
    for position, record in enumerate(body):
        if record.width != len(header):
            body[position] = _without_padding(record, len(header), separator, name, records[start].line)
    return header, body


def _groups_columns(records: list[Record], separator: str) -> bool:
    """Whether the first of three rows has the gaps of merged cells, above a full row of names and one with numbers."""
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
    """Or marked missing."""
    return any(numbers.parse_number(cell, mark) is not None for mark in ".,")


def _next_is_header(records: list[Record], position: int, separator: str) -> bool:
    """Whether a line that begins with "#" is a comment above the header, rather than the header itself."""
    following = split_cells(records[position + 1].text, separator) if position + 1 < len(records) else []
    return not any(map(_is_number, filter(None, following)))


def _next_is_data(records: list[Record], position: int, separator: str) -> bool:
    """Whether a lone cell is R's header of a single column, rather than a title: a number or a level follows it."""
    cells = [split_cells(record.text, separator)[-1] for record in records[position + 1 : position + 30]]
    return bool(cells) and (cells[0] in cells[1:] or _is_number(cells[0]))


def _without_padding(record: Record, width: int, separator: str, name: str, header_line: int) -> Record:
    padding = separator * (record.width - width)
    if padding and record.text.endswith(padding):
        return Record(record.line, record.text.removesuffix(padding), width)
    remedy = (
        "Look for a quote that is never closed."
        if "\n" in record.text
        else "Is the file cut short? Mark missing values NA."
        if record.width < width
        else "Quote cells that hold the separator."
    )
    raise InputError(
        f"{name}, line {record.line}: {counted(record.width, 'cell')}, but the header on line {header_line} "
        f"has {width:,}. {remedy}"
    )
