"""What the distinct cells of a categorical column mean: genotypes, other levels, or missing calls.

A *stray* is a value among genotypes that is not one of them. It may be a code for missing, a typing error, a dosage or
a real category. If a code for missing were taken for a level, the search could find the genotyping batch. So the user
has to say which it is.
"""

import functools
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpubio.epistasis.data.genotypes import ABSENT
from gpubio.epistasis.reading.columns import MISSING_CODES, is_missing, word_levels
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files.numbers import parse_number

COPIES = ("0", "1", "2")
_COPY_NUMBERS = {0.0, 1.0, 2.0}
RARE_SHARE = 0.2
_NO_CALL = re.compile(r"([0Nn.?-])[/|:_ ]?\1|no ?call|undetermined", re.I)
_ZERO_PADDED = re.compile(r"0[1-9]")
_NEGATIVE = re.compile(r"-\d")
_JOINED = re.compile(r"([A-Za-z0-4?-])([A-Za-z0-4?-])")
_PARTED = re.compile(r"([ACGT]+|[A-Za-z0-4.?-]) ?[/|:_ ] ?([ACGT]+|[A-Za-z0-4.?-])")
# Other pairs of letters, such as AL and LA, are more likely places than genotypes.
_ALLELE = re.compile(r"[ACGT]+|[BDI0-4-]", re.I)


@dataclass(frozen=True)
class Coding:
    """How the distinct cells of one column are coded."""

    codes: list[int]
    """The code of each distinct cell, or ABSENT if the cell is a missing call."""
    levels: Sequence[str]
    biallelic: bool = False
    merged: bool = False
    """Whether a heterozygote was written in both orders, such as AG and GA."""
    half_calls: int = 0
    """How many calls had only one allele."""
    respelled: bool = False
    """Whether several spellings of one word were merged."""
    strays: tuple[str, ...] = ()
    """Any words in a column that is mostly genotypes, or any fractions between 0 and 2."""


def code_cells(cells: list[str], counts: Sequence[int], decimal: str, minus_one_is_missing: bool) -> Coding:
    """Code the distinct ``cells`` of a column. ``counts`` says how often each of them occurs."""
    if coding := _code_pairs(cells, counts):
        return coding
    values = [cell_value(cell, decimal) for cell in cells]
    if "00" in cells and any(_ZERO_PADDED.fullmatch(cell) for cell in cells):
        values[cells.index("00")] = 0
    known = {value for value in values if value is not None and value == value}
    if None not in values and known <= ({-1, 0, 1, 2} if minus_one_is_missing else {0, 1, 2}):
        return Coding([int(value) if value in (0, 1, 2) else ABSENT for value in values], COPIES, True)

    words = ["" if _NO_CALL.fullmatch(word) else word for word in word_levels(cells)]
    names = [
        word if value is None or (word and not known) else f"{value:.15g}" if value == value else ""
        for word, value in zip(words, values, strict=True)
    ]
    order = {name: (math.inf if value is None else value, name) for name, value in zip(names, values, strict=True)}
    levels = sorted(filter(None, order), key=lambda name: order[name] if known else (0, name))
    code_of = {level: code for code, level in enumerate(levels)}
    return Coding(
        [code_of.get(name, ABSENT) for name in names],
        levels,
        respelled=any(word not in ("", cell) for word, cell in zip(words, cells, strict=True)),
        strays=_stray_words(cells, values, counts) or _fractions(cells, values, known),
    )


@functools.lru_cache(4096)
def cell_value(cell: str, decimal: str) -> float | None:
    """Return the number in a cell, or NaN if the cell is missing, or None if it is text."""
    if is_missing(cell) or _NO_CALL.fullmatch(cell):
        return math.nan
    value = parse_number(unicodedata.normalize("NFKC", cell), decimal)
    return math.nan if value in MISSING_CODES else None if value in (math.inf, -math.inf) else value


def _stray_words(cells: list[str], values: list[float | None], counts: Sequence[int]) -> tuple[str, ...]:
    has_pairs = any(value is None and is_genotype(cell) for cell, value in zip(cells, values, strict=True))
    calls = 0
    words = {}
    for cell, value, count in zip(cells, values, counts, strict=True):
        if value in (0, 1, 2) or (value is None and is_genotype(cell)):
            calls += count
        elif value is None or (has_pairs and value == value):
            words[cell] = count
    return tuple(words) if calls > 2 * sum(words.values()) else ()


def _fractions(cells: list[str], values: list[float | None], known: set[float]) -> tuple[str, ...]:
    if not all(0 <= value <= 2 for value in known):
        return ()
    return tuple(cell for cell, value in zip(cells, values, strict=True) if value and value % 1 > 0)


def genotype_names(other: str, counted: str) -> tuple[str, str, str]:
    """Name the genotypes with 0, 1 and 2 copies of ``counted``. An allele that was never seen is named "?"."""
    other, counted = ("?" if allele in ("", "0", ".") else allele for allele in (other, counted))
    return _name(other, other), _name(other, counted), _name(counted, counted)


def is_genotype(cell: str) -> bool:
    pair = _alleles(cell)
    return bool(pair) and all(map(_ALLELE.fullmatch, pair or ()))


def _name(*alleles: str) -> str:
    joiner = "" if all(len(allele) == 1 and not allele.isdigit() for allele in alleles) else "/"
    return joiner.join(sorted(alleles, key=lambda allele: (allele == "?", allele)))


@functools.lru_cache(4096)
def _alleles(cell: str) -> tuple[str, ...] | None:
    """Return the two alleles of a cell, or no alleles if it is missing, or None if it is not a pair of alleles."""
    if is_missing(cell) or cell in ("-9", "N") or (len(cell) > 3 and _NO_CALL.fullmatch(cell)):
        return ()
    match = _PARTED.fullmatch(cell) or _JOINED.fullmatch(cell)
    return match.groups() if match else None


def _code_pairs(cells: list[str], counts: Sequence[int]) -> Coding | None:
    """Code a column whose cells are pairs of alleles, such as AG or 0/1. Return None for any other column."""
    # Beside pairs, a lone 0 is a 00 that was read as a number.
    parsed = [() if cell == "0" else _alleles(cell) for cell in cells]
    pairs = [pair for pair in parsed if pair is not None]
    # Without other pairs, -1 is a number, and not a deletion beside allele 1.
    if len(pairs) < len(cells) or all(map(_NEGATIVE.fullmatch, itertools.compress(cells, pairs))):
        return None
    seen = {allele for pair in pairs for allele in pair}
    if len(seen - {"0", "N", ".", "?", "-"}) > 2:  # so not A and a
        pairs = [tuple(allele.upper() for allele in pair) for pair in pairs]
        seen = {allele.upper() for allele in seen}
    unknown = {"0", "N", ".", "?"}
    are_numbers = all(cell.isdigit() for cell, pair in zip(cells, pairs, strict=True) if pair)
    if not are_numbers and (seen - {".", "?"} <= {"0", "1"} or ("0", "1") in pairs):  # as in a VCF
        unknown.remove("0")
    if not any(pair.count("-") == 1 for pair in pairs):  # or else it is a deletion
        unknown.add("-")
    alleles = {allele for pair in pairs if unknown.isdisjoint(pair) for allele in pair}
    is_one_letter = len({allele.lower() for allele in alleles}) == 1 < len(alleles)
    if not alleles or not (is_one_letter or all(map(_ALLELE.fullmatch, seen - unknown))):
        return None
    halves = [len(unknown.intersection(pair)) == 1 and len(set(pair)) == 2 for pair in pairs]
    if are_numbers and (any(halves) or len(alleles) != 2):
        return None
    half_calls = sum(count for count, is_half in zip(counts, halves, strict=True) if is_half)
    pairs = [() if unknown.intersection(pair) else pair for pair in pairs]
    merged = any(pair != pair[::-1] and pair[::-1] in pairs for pair in pairs)
    copies = Counter(dict.fromkeys(alleles, 0))
    for pair, count in zip(pairs, counts, strict=True):
        for allele in pair:
            copies[allele] += count
    if len(alleles) > 2:
        levels = sorted({_name(*pair) for pair in pairs if pair})
        return Coding(
            [levels.index(_name(*pair)) if pair else ABSENT for pair in pairs], levels, False, merged, half_calls
        )
    rarer, commoner = ["?", *sorted(alleles, key=lambda allele: (copies[allele], allele))][-2:]
    names = (_name(commoner, commoner), _name(commoner, rarer), _name(rarer, rarer))
    return Coding([pair.count(rarer) if pair else ABSENT for pair in pairs], names, True, merged, half_calls)


def stray_numbers(columns: Mapping[int, Mapping[float, int]], other_calls: str) -> dict[int, set[float]]:
    """Return, for each column of 0, 1 and 2 that has any, the other numbers that may mean missing, such as 9.

    ``columns`` counts each value in each column of numbers. A fourth value that is common is taken for a category,
    unless the user says otherwise.
    """
    codes = set()
    for counts in columns.values():
        if len(counts) == 4 and counts.keys() > _COPY_NUMBERS:
            (code,) = counts.keys() - _COPY_NUMBERS
            if other_calls == "missing" or counts[code] < RARE_SHARE * sum(counts.values()):
                codes.add(code)
    with_codes = {snp: counts.keys() - _COPY_NUMBERS for snp, counts in columns.items()}
    return {snp: others for snp, others in with_codes.items() if others and others <= codes}


def stray_value_error(place: str, value: str, other_snps: list[str]) -> InputError:
    others = f" The like is in {listed(other_snps)}." if other_snps else ""
    return InputError(
        f"{place}: {quoted(value)} stands among genotypes.{others} Correct it (round dosages to 0, 1 or 2), or set "
        "other_calls (--other-calls): 'missing' if such values are missing calls, 'level' if they are categories."
    )
