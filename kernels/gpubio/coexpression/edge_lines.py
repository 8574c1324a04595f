"""Millions of edges as lines of text. Python's own formatting would take several times as long."""

import functools
from collections.abc import Sequence

import numpy as np

DIGITS, GROUP = 15, 5  # as many digits as R writes
LOWEST_EXPONENT = -324
_SCIENTIFIC = np.dtype([("head", "S7"), ("middle", "S5"), ("tail", "S5"), ("exponent", "S5")])


def lines(fields: Sequence[bytes | np.ndarray]) -> bytes:
    """Each line joins the fields: bytes that all lines share, and arrays with bytes or a number for each line."""
    count = next(len(field) for field in fields if isinstance(field, np.ndarray))
    pieces: list[bytes] = [b""] * (count * len(fields))
    for place, field in enumerate(fields):
        if isinstance(field, bytes):
            pieces[place :: len(fields)] = [field] * count
        else:
            pieces[place :: len(fields)] = (scientific(field) if field.dtype.kind == "f" else field).tolist()
    return b"".join(pieces)


def scientific(values: np.ndarray) -> np.ndarray:
    """Finite numbers as bytes, such as 1.23456789012345e-02."""
    size = np.abs(values)
    exponent = np.floor(np.log10(np.where(size > 0, size, 1))).astype(np.int64)
    shift = DIGITS - 1 - exponent
    digits = np.rint(size * 10.0 ** (shift // 2) * 10.0 ** (shift - shift // 2)).astype(np.int64)  # lest it overflow
    carries = digits >= 10**DIGITS
    digits[carries] //= 10
    heads, groups, exponents = _tables()
    texts = np.empty(len(values), _SCIENTIFIC)
    texts["head"] = heads[(values < 0).astype(np.intp), digits // 10 ** (2 * GROUP)]
    texts["middle"], texts["tail"] = groups[digits // 10**GROUP % 10**GROUP], groups[digits % 10**GROUP]
    texts["exponent"] = exponents[exponent + carries - LOWEST_EXPONENT]
    return np.strings.lstrip(texts.view(f"S{_SCIENTIFIC.itemsize}"))


@functools.cache
def _tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The texts of a sign with the first five digits, of five more digits, and of an exponent."""
    digits = (np.arange(10**GROUP)[:, None] // 10 ** np.arange(GROUP)[::-1] % 10 + ord("0")).astype(np.uint8)
    pointed = np.insert(digits, 1, ord("."), axis=1)
    heads = np.stack([np.insert(pointed, 0, ord(sign), axis=1) for sign in " -"])
    exponents = np.array([b"e%+03d" % exponent for exponent in range(LOWEST_EXPONENT, -LOWEST_EXPONENT)])
    return heads.view("S7")[..., 0], digits.view("S5")[:, 0], exponents
