"""Reading and matching the names of genes, SNPs, nodes or samples that users give."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any

from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.file_types import what_it_looks_like
from gpubio.runtime.files.layout import are_row_numbers
from gpubio.runtime.files.paths import AnyPath, as_path, is_path
from gpubio.runtime.files.text import MEMORY_PER_SPLIT_BYTE, check_memory, read_file
from gpubio.runtime.files.workbooks import sheet_lines


def join_names(names: Iterable[str]) -> str:
    """Join names with commas. As in CSV, a name that holds a comma or a quote is put in quotes."""
    return ",".join('"' + name.replace('"', '""') + '"' if "," in name or '"' in name else name for name in names)


def split_names(joined: str) -> list[str]:
    """Split what ``join_names`` made, or what a user typed in the same way."""
    return [
        in_quotes.replace('""', '"') if in_quotes else name.strip()
        for in_quotes, name in re.findall(r'\s*(?:"((?:[^"]|"")+)"|([^,]+))\s*(?:,|$)', joined)
        if in_quotes or name.strip()
    ]


def label(value: Any) -> str:
    """Return a pandas label as it would be typed, with the levels of a MultiIndex joined and 7157 for 7157.0."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, tuple):
        return "_".join(filter(None, map(label, value)))
    if value is None or str(value) == "<NA>" or value != value:  # pandas' NA cannot be compared
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def names_of(keyword: str, names: Any, *, joined: bool = False) -> list[str]:
    """Return a keyword's value as a list of names. A string is one name or, if ``joined``, a list with commas."""
    if not isinstance(names, Iterable):
        raise InputError(f"{keyword} must be a list of names, not this {type(names).__name__}.")
    if isinstance(names, str):
        names = split_names(names) if joined else [names]
    return [label(name) for name in names]


def name_list(keyword: str, source: Any, known: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    """Return the names in a file or a list, and the entry that describes it among a run's inputs.

    The ``known`` names decide whether a space in the file separates two names or belongs to one.
    """
    if is_path(source):
        names, sha256 = read_names(source, {name.casefold() for name in known if name})
        return names, {"name": as_path(source).name, "sha256": sha256}
    names = names_of(keyword, source)
    return names, {"name": "list", "sha256": hashlib.sha256("\n".join(names).encode()).hexdigest()}


def read_names(path: AnyPath, known: Container[str] = ()) -> tuple[list[str], str]:
    """Return every name in a list or table, in reading order, and the file's SHA-256.

    Spaces and bars may separate names or belong to them. The casefolded names in ``known`` decide which.
    """
    content = read_file(path)
    lines = sheet_lines(content, None, least_width=1)[0] if content.is_workbook else content.lines()
    lines = [line for line in lines if line.strip(' \t,;"') and line[0] != "#"]
    check_memory(content.name, "names", sum(map(len, lines)) * MEMORY_PER_SPLIT_BYTE)
    rows = [_words_of_line(line, known) for line in lines]
    # Row numbers would pass for Entrez IDs.
    for first in (0, 1):
        if all(len(row) > 1 for row in rows[first:]) and are_row_numbers([row[0] for row in rows[first:]]):
            rows[first:] = [row[1:] for row in rows[first:]]
            break
    words = [cell for row in rows for cell in row if cell]
    kind = None if content.is_workbook else what_it_looks_like(content.data)
    if kind and not any(word.casefold() in known for word in words):
        raise InputError(f"{content.name} looks like {kind}. A list of names is needed here.")
    return words, content.sha256


def _words_of_line(line: str, known: Container[str]) -> list[str]:
    # Beside tabs or semicolons, a comma between digits is a decimal mark.
    separators = r'[\t;]|" +"|(?<!\d),|,(?!\d)' if re.search(r"[\t;]", line) else r',|" +"'
    cells = [cell.strip().strip("\"'").strip() for cell in re.split(separators, line)]
    if sum(map(bool, cells)) == 1 and (whole := max(cells)).casefold() not in known:
        words = [word.strip("\"'") for word in whole.split()]
        words = [part for word in words for part in ([word] if word.casefold() in known else word.split("|"))]
        if 2 * sum(word.casefold() in known for word in words) >= len(words):
            return words
    return cells


def file_or_names(text: str) -> str | list[str]:
    """Return the text of a box or a flag as it is if it names a file, and otherwise as a list of names."""
    # Unlike pathlib, os.path takes a list that is too long for a path.
    return text if os.path.isfile(os.path.expanduser(text)) else split_names(text)  # noqa: PTH111, PTH113


def assignments(source: str, items: Iterable[str]) -> dict[str, float]:
    """Parse items such as "CycD=1" and "p53=True". ``source`` names their box or flag in messages."""
    values: dict[str, float] = {}
    for item in items:
        node, _, figure = (part.strip() for part in item.rpartition("="))
        figure = {"true": "1", "false": "0"}.get(figure.lower(), figure)
        try:
            value = int(figure) if figure.isdecimal() else float(figure)
        except ValueError:
            node = ""
        if not node:
            raise InputError(f"{source} holds {quoted(item)}. Write NODE=VALUE, as in CycD=1 or p53=False.")
        if node in values and values[node] != value:
            raise InputError(f"{source} gives {quoted(node)} two values. Keep one.")
        values[node] = value
    return values


class KnownIds:
    """Finds IDs in another table, where they may be spelled a little differently."""

    def __init__(self, ids: Sequence[str]) -> None:
        spellings = {name: _loose(name) for name in ids}
        uses = Counter(spellings.values())
        self._exact = set(spellings)
        self._by_spelling = {spelling: name for name, spelling in spellings.items() if uses[spelling] == 1}

    def rows_in(self, cells: Sequence[str]) -> dict[str, list[int]]:
        """Return the rows of each ID that occurs among ``cells``."""
        found = {
            cell: cell if cell in self._exact else self._by_spelling.get(_loose(cell)) for cell in set(cells) if cell
        }
        rows: dict[str, list[int]] = {}
        for row, cell in enumerate(cells):
            if name := found.get(cell):
                rows.setdefault(name, []).append(row)
        return rows


def _loose(name: str) -> str:
    """Remove what R, spreadsheets and people change in an ID: case, punctuation, a leading X and leading zeros."""
    name = unicodedata.normalize("NFC", name)  # macOS keeps the accents of file names apart from their letters
    return re.sub(r"^x?0*(?=\d)", "", re.sub(r"[\W_]+", ".", name.casefold().removesuffix(".0")))
