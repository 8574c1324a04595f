"""A domain's alignment as HMMER's report shows it: in blocks that fit the width, with names and positions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpubio.hmmsearch.data.hits import ANNOTATIONS
from gpubio.hmmsearch.writing.printf import ROWS_AT_ONCE, Texts, digits_of, put_blanks, put_bytes, put_number
from gpubio.runtime.compute.jit import exact_helper, lean_kernel

i64: Any = np.int64
truth: Any = np.bool_  # Numba would compile a helper again for each literal argument

FEWEST_COLUMNS = 40

# The lines of a block in their order, by what ends them. The annotations that a profile lacks are left out.
_ENDINGS = Texts.of([" CS\n", " RF\n", " MM\n", "\n", "\n", "\n", " PP\n"])
_ENDING_BYTES = _ENDINGS.data.copy()
_ENDING_STARTS = _ENDINGS.starts
_FLAGS = np.array([ANNOTATIONS[tag] for tag in ("CS", "RF", "MM")])
_CONSENSUS, _MATCHES, _RESIDUES, _POSTERIORS = range(3, 7)
_LINES = 7
_FIELDS = ("annotations", "profile_from", "profile_to", "ali_from", "ali_to")
_NEWLINE, _DOT, _DASH = b"\n.-"


def alignments(
    domains: np.ndarray, rows: np.ndarray, profiles: np.ndarray, targets: np.ndarray, width: int
) -> Iterator[str]:
    """Yield the alignment of each of these rows of ``domains``, with its names. A width of 0 gives one block."""
    for first in range(0, len(rows), ROWS_AT_ONCE):
        part = slice(first, first + ROWS_AT_ONCE)
        lines = Texts.of(domains["lines"][rows[part]].tolist(), "latin-1")
        names = Texts.of(np.stack([profiles[part], targets[part]], axis=1).ravel().tolist())
        numbers = np.stack([domains[field][rows[part]] for field in _FIELDS], axis=1)
        sizes = np.diff(lines.starts)
        beside = np.diff(names.starts).reshape(-1, 2).max(axis=1) + 50  # the most that a line has besides its columns
        room = 2 * sizes + (sizes // FEWEST_COLUMNS + _LINES) * beside
        written = Texts(np.empty(room.sum(), np.uint8), np.zeros(len(sizes) + 1, np.int64))
        _write_blocks(lines.data.copy(), lines.starts, names.data.copy(), names.starts, numbers, width, *written)
        yield from written.strings()


@exact_helper
def _count_of(flags: int) -> int:
    return (flags & 1) + (flags >> 1 & 1) + (flags >> 2 & 1)


@exact_helper
def _put_latin_1(out: np.ndarray, at: int, letters: np.ndarray) -> int:
    for letter in letters:
        if letter >= 128:
            out[np.uint64(at)] = 0xC0 | letter >> 6
            at += 1
        out[np.uint64(at)] = letter & 0xBF if letter >= 128 else letter
        at += 1
    return at


@lean_kernel
def _write_blocks(
    lines: np.ndarray,
    line_starts: np.ndarray,
    names: np.ndarray,
    name_starts: np.ndarray,
    numbers: np.ndarray,
    width: int,
    out: np.ndarray,
    starts: np.ndarray,
) -> None:
    at = zero = i64(0)
    one = zero + 1
    no = truth(False)
    for domain in range(len(numbers)):
        flags, node, last_node, position, last_position = numbers[domain]
        annotations = _count_of(flags)
        columns = (line_starts[domain + 1] - line_starts[domain] + 1) // (annotations + 4) - 1
        own_names = name_starts[2 * domain :]
        longest_name = max(own_names[1] - own_names[0], own_names[2] - own_names[1])
        digits = digits_of(max(last_node, last_position))
        step = max(width - longest_name - 2 * digits - 5, FEWEST_COLUMNS) if width else columns
        for start in range(0, columns, step):
            if start:
                out[at] = _NEWLINE
                at += 1
            for line in range(_LINES):
                if line < _CONSENSUS and not flags & _FLAGS[line]:
                    continue
                stored = _count_of(flags & (_FLAGS[line] - 1)) if line < _CONSENSUS else annotations + line - _CONSENSUS
                first = line_starts[domain] + stored * (columns + 1)
                letters = lines[first + start : first + min(start + step, columns)]
                if line in (_CONSENSUS, _RESIDUES):
                    is_target = i64(line == _RESIDUES)
                    begin = end = position if is_target else node
                    for letter in letters:
                        end += letter != (_DASH if is_target else _DOT)
                    node, position = (node, end) if is_target else (end, position)
                    is_empty = is_target and end == begin
                    at = put_blanks(out, at, 2 + longest_name - (own_names[is_target + 1] - own_names[is_target]))
                    at = put_bytes(out, at, names, own_names[is_target], own_names[is_target + 1])
                    at = put_number(out, at, zero if is_empty else begin, zero, no, digits + 1)
                    if is_empty:
                        out[at - 1] = _DASH
                    at = put_blanks(out, _put_latin_1(out, put_blanks(out, at, one), letters), one)
                    at = put_number(out, at, zero if is_empty else end - 1, zero, no, digits if is_empty else -digits)
                    if is_empty:
                        out[at - 1] = _DASH
                else:
                    at = _put_latin_1(out, put_blanks(out, at, longest_name + digits + 4), letters)
                for index in range(_ENDING_STARTS[line], _ENDING_STARTS[line + 1]):
                    out[at] = _ENDING_BYTES[index]
                    at += 1
        starts[domain + 1] = at
