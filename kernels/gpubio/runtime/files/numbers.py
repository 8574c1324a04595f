"""Reading numbers as people write them, with decimal commas, thousands separators and many words for "missing"."""

import math
import re
from collections.abc import Iterable, Sequence

from gpubio.runtime.errors import InputError, quoted

MISSING = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "null", "none", ".", "-", "–", "—", "?"})

_PLAIN = re.compile(r"[+-]?(?:(?:\d++\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.I | re.A)
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:[,'’ \xa0\u202f]\d{3})+(?:\.\d*)?", re.A),  # noqa: RUF001
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:[.'’ \xa0\u202f]\d{3})+(?:,\d*)?", re.A),  # noqa: RUF001
}


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def parse_number(cell: str, decimal: str) -> float | None:
    """Return the cell's value, NaN if it is marked missing, or None if it is text."""
    if is_missing(cell):
        return math.nan
    cell = cell.strip().replace("−", "-")
    if _GROUPED[decimal].fullmatch(cell):
        cell = re.sub(rf"[^\d+\-{decimal}]", "", cell)
    elif decimal == "," and "." in cell:
        return None
    cell = cell.replace(decimal, ".")
    return float(cell) if _PLAIN.fullmatch(cell) else None


def guess_decimal_mark(columns: Iterable[Sequence[str]], separator: str, file_name: str, remedy: str) -> str:
    """Return the decimal mark that more cells need, or "" if none needs one. Refuse numbers that stay in doubt."""
    votes = {".": 0, ",": 0}
    doubtful = None
    for column in columns:
        marked = [cell for cell in column if "." in cell or "," in cell]
        for cell in marked:
            readable = [mark for mark in votes if parse_number(cell, mark) is not None]
            if len(readable) == 1:
                votes[readable[0]] += 1
            elif readable and doubtful is None and not is_missing(cell) and _is_doubtful(cell, column, separator):
                doubtful = cell
        if votes["."] + votes[","] > 500:
            break
    if votes["."] or votes[","]:
        return max(votes, key=lambda mark: votes[mark])
    if doubtful is not None:
        raise InputError(f"{file_name}: {quoted(doubtful)} could be a decimal or a number in thousands. {remedy}")
    return ""


def _is_doubtful(cell: str, column: Sequence[str], separator: str) -> bool:
    """Tell whether a cell such as 1.234 may well mean 1234, as it may in a column that also holds 567."""
    if "," in cell:
        return separator != ";"
    least_digits = 1 if separator == ";" else 3
    return any(other.strip().isdigit() and len(other.strip()) >= least_digits for other in column)
