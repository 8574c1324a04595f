"""Which letters are bases, and their planes."""

from typing import Any

import numpy as np

from gpubio.align.reading.masks import letters_between
from gpubio.runtime.compute.jit import inlined

NUCLEOTIDES = b"ACGTUNRYSWKMBDHVX"
"""IUPAC's, and the X of some repeat maskers."""

_A, _C, _G, _T, _U = b"ACGTU"


def table_of(letters: bytes) -> np.ndarray:
    """True at their codes, in either case."""
    table = np.zeros(256, np.bool_)
    table[list(letters + letters.lower())] = True
    return table


def shown(byte: int) -> str:
    return repr(chr(byte)) if byte < 128 else f"the byte {byte:#x}"


def advice_on(byte: int) -> str:
    """For a character that is not a base."""
    if chr(byte) in "EFILPQZefilpqz*":
        return "If this is protein, give DNA instead."
    if chr(byte) == "-":
        return "If this is an alignment, remove its gaps."
    if chr(byte) == ">":
        return "If files were joined, end each with a line break first."
    return "Give A, C, G, T or IUPAC letters."


@inlined
def planes_of(text: np.ndarray, at: int) -> tuple[Any, Any, Any]:
    """LOW, HIGH and UNKNOWN of 64 letters. U is T."""
    a = letters_between(text, at, _A, _A)
    c = letters_between(text, at, _C, _C)
    g = letters_between(text, at, _G, _G)
    t = letters_between(text, at, _T, _U)
    return c | t, g | t, ~(a | c | g | t)
