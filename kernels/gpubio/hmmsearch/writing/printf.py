"""Formatting many rows at once, as C's printf does. Python would take longer over them than a GPU over the search.

A width counts the bytes of UTF-8, as in HMMER.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpubio.runtime.compute.jit import inlined, lean_kernel

i64: Any = np.int64
u64: Any = np.uint64
truth: Any = np.bool_  # Numba would compile a helper again for each literal argument

ROWS_AT_ONCE = 2**12
BLANK, _ZERO, _MINUS, _PLUS, _POINT, _EXPONENT = b" 0-+.e"

_CONVERSION = re.compile(r"%(-?)(\*|\d*)(?:\.(\*|\d))?([sdfg])")
_TEXT, _WHOLE, _FIXED, _TWO_DIGITS = b"sdfg"
_KIND, _IS_LEFT = range(2)
_VALUE, _SIZE, _WIDTH, _PRECISION = range(4)
_LARGEST = 1e15
_LONGEST_NUMBER = 24
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(-308, 309)])
_TOO_NEAR = 1e-6  # to halfway between two last digits, for a product of doubles to settle the rounding


class Texts(NamedTuple):
    """Strings as bytes, end to end."""

    data: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, strings: Sequence[str], encoding: str = "utf-8") -> "Texts":
        joined = "".join(strings)
        data = joined.encode(encoding, "replace")
        parts = strings if len(data) == len(joined) else [text.encode(encoding, "replace") for text in strings]
        sizes = np.fromiter(map(len, parts), np.int64, len(parts))
        return cls(np.frombuffer(data, np.uint8), np.append(0, np.cumsum(sizes)))

    def strings(self) -> list[str]:
        data = self.data[: self.starts[-1]].tobytes()
        bounds = itertools.pairwise(self.starts.tolist())
        if data.isascii():
            text = data.decode()
            return [text[first:last] for first, last in bounds]
        return [data[first:last].decode(errors="ignore") for first, last in bounds]  # a precision can cut a character


def formatted(template: str, *columns: Any) -> Iterator[str]:
    """Yield ``template % row`` for each row. It may hold %s, %d, %.1f and the like, and %.2g, with widths and ``*``.

    A column is an array, or one number for all the rows. Text is an array of objects.
    """
    for written, redone in _parts(template, columns):
        lines = written.strings()
        for row, line in redone.items():
            lines[row] = line.decode(errors="ignore")
        yield from lines


def formatted_text(template: str, *columns: Any) -> Iterator[str]:
    """As ``formatted``, but with many rows in each string."""
    for (data, starts), redone in _parts(template, columns):
        pieces = []
        first = 0
        for row, line in redone.items():
            pieces += [data[starts[first] : starts[row]].data, memoryview(line)]
            first = row + 1
        yield b"".join([*pieces, data[starts[first] : starts[-1]].data]).decode(errors="ignore")


def _parts(template: str, columns: Sequence[Any]) -> Iterator[tuple[Texts, dict[int, bytes]]]:
    columns = np.broadcast_arrays(*columns)
    for first in range(0, len(columns[0]), ROWS_AT_ONCE):
        yield _some_rows(template, [column[first : first + ROWS_AT_ONCE] for column in columns])


def _some_rows(template: str, columns: list[np.ndarray]) -> tuple[Texts, dict[int, bytes]]:
    """Return the rows as the kernel writes them, and Python's versions of those that it doubts."""
    rows = len(columns[0])
    conversions = _CONVERSION.findall(template)
    literals = Texts.of(_CONVERSION.split(template)[:: _CONVERSION.groups + 1])
    kinds = np.array([(ord(kind), bool(is_left)) for is_left, _, _, kind in conversions])
    fields = np.zeros((len(kinds), 4, rows))
    coming = iter(columns)
    texts = [literals.data]
    for field, (_, width, precision, kind) in zip(fields, conversions, strict=True):
        field[_WIDTH] = next(coming) if width == "*" else int(width or 0)
        field[_PRECISION] = next(coming) if precision == "*" else int(precision or -1)
        if kind == "s":
            own = Texts.of(next(coming).tolist())
            field[_VALUE] = own.starts[:-1] + sum(map(len, texts))
            field[_SIZE] = np.diff(own.starts)
            texts.append(own.data)
        else:
            field[_VALUE] = next(coming)
            field[_SIZE] = _LONGEST_NUMBER
    size = np.maximum(fields[:, _SIZE], fields[:, _WIDTH]).sum() + rows * len(literals.data)
    written = Texts(np.empty(int(size), np.uint8), np.zeros(rows + 1, np.int64))
    is_doubtful = np.zeros(rows, bool)
    _write_rows(kinds, fields, literals.starts, np.concatenate(texts), *written, is_doubtful)
    redone = {}
    for row in np.flatnonzero(is_doubtful).tolist():
        values = (column[row] for column in columns)
        encoded = tuple(value.encode(errors="replace") if isinstance(value, str) else value.item() for value in values)
        redone[row] = template.encode() % encoded
    return written, redone


@inlined
def put_blanks(out: np.ndarray, at: int, count: int) -> int:
    """Like the next two, it writes at ``at``, and returns where it has ended."""
    for index in range(at, at + count):
        out[u64(index)] = BLANK
    return at + max(count, 0)


@inlined
def put_bytes(out: np.ndarray, at: int, source: np.ndarray, first: int, last: int) -> int:
    for index in range(last - first):
        out[u64(at + index)] = source[u64(first + index)]
    return at + last - first


@inlined
def put_number(out: np.ndarray, at: int, units: int, decimals: int, is_negative: bool, width: int) -> int:
    """Write ``units`` with a point before its last ``decimals`` digits. A negative width pads on the right."""
    digits = max(digits_of(units), decimals + 1)
    size = digits + (decimals > 0) + is_negative
    at = put_blanks(out, at, width - size)
    out[u64(at)] = _MINUS
    place = at + size
    rest = u64(units)
    for digit in range(digits):
        if digit and digit == decimals:
            place -= 1
            out[u64(place)] = _POINT
        place -= 1
        out[u64(place)] = u64(_ZERO) + rest % u64(10)
        rest //= u64(10)
    return put_blanks(out, at + size, -width - size)


@inlined
def digits_of(number: int) -> int:
    digits = 1
    power = 10
    while number >= power and digits < 18:
        power *= 10
        digits += 1
    return digits


@lean_kernel
def _write_rows(
    kinds: np.ndarray,
    fields: np.ndarray,
    literal_starts: np.ndarray,
    texts: np.ndarray,
    out: np.ndarray,
    starts: np.ndarray,
    is_doubtful: np.ndarray,
) -> None:
    """A row is left to Python if one of its numbers is doubtful: not finite, huge, or too near a tie to be rounded."""
    at = i64(0)
    for row in range(len(is_doubtful)):
        for field in range(len(kinds)):
            at = put_bytes(out, at, texts, literal_starts[field], literal_starts[field + 1])
            kind = kinds[field, _KIND]
            value = fields[field, _VALUE, row]
            width = int(fields[field, _WIDTH, row]) * (-1 if kinds[field, _IS_LEFT] else 1)
            precision = int(fields[field, _PRECISION, row])
            if kind == _TEXT:
                size = int(fields[field, _SIZE, row])
                size = min(size, precision) if precision >= 0 else size
                at = put_bytes(out, put_blanks(out, at, width - size), texts, int(value), int(value) + size)
                at = put_blanks(out, at, -width - size)
                continue
            if not abs(value) < _LARGEST or 0 < abs(value) < _POWERS[1]:
                is_doubtful[row] = True
                continue
            exponent = 0
            decimals = max(precision, 0)
            scaled = abs(value) * _POWERS[308 + decimals]
            if kind == _TWO_DIGITS and value:
                exponent = math.floor(math.log10(abs(value)))
                scaled = abs(value) / _POWERS[308 + exponent] * 10
            units = int(scaled + 0.5)
            is_doubtful[row] |= abs(scaled - units) > 0.5 - _TOO_NEAR or (scaled > 1e9 and kind != _WHOLE)
            tail = 0
            if kind == _TWO_DIGITS:
                if units == 100:
                    units = 10
                    exponent += 1
                tail = 0 if -4 <= exponent < 2 else 2 + max(2, digits_of(abs(exponent)))
                decimals = 1 if tail else 1 - exponent
                if decimals and units % 10 == 0:
                    units //= 10
                    decimals -= 1
            at = put_number(
                out, at, units, decimals, math.copysign(1, value) < 0, max(width - tail, 0) if tail else width
            )
            if tail:
                out[at] = _EXPONENT
                out[at + 1] = _MINUS if exponent < 0 else _PLUS
                out[at + 2] = _ZERO
                one_digit = abs(exponent) < 10
                at = put_number(out, at + 2 + one_digit, abs(exponent), i64(0), truth(False), i64(0))
        at = put_bytes(out, at, texts, literal_starts[-2], literal_starts[-1])
        starts[row + 1] = at
