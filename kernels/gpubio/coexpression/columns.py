"""Telling an expression table's samples from the annotation columns around them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpubio.coexpression.rows import is_id_heading, is_read_tally
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files import numbers
from gpubio.runtime.files.layout import differ_only_in_digits
from gpubio.runtime.files.tables import Table
from gpubio.runtime.notes import warning

# Annotations that are numbers, or mostly numbers, and so could pass for a sample.
_NUMERIC_ANNOTATION = re.compile(
    r"(gene|transcript|effective|exon)?(chr|chrom|chromosome(name)?|(start|end|stop)(pos|position)?|pos|position|strand"
    r"|length|width|gc(content)?)|(entrez(gene)?|locuslink|ncbi(gene)?|hgnc|mgi|tax(on)?)(id)?|(gene|probe|protein)id"
    r"|(row|base)?(mean|median|sum)|average|aveexpr|total|sd|stdev|variance|log2?(fc|foldchange)|lfcse|stat"
    r"|(adj)?[pq]val(ue)?|padj|fdr"
)
_OVER_IDS = re.compile(r"symbol|name|accession|identifier|id$|^\D*(gene|probe|protein)\D*$|^X$", re.I)
_ALT_NAMES = ("symbol", "genename|^gene$|^name$", "description|title")


class SampleColumns(NamedTuple):
    columns: list[int]
    values: np.ndarray
    alt_names: list[str] | None
    """Each row's other name."""
    has_all_numbers: bool
    """Whether only columns of text were left out."""


def is_gene_annotation(heading: str) -> bool:
    return bool(_NUMERIC_ANNOTATION.fullmatch(_key(heading)))


def sample_columns(table: Table, first_sample: str | None, genes_in_rows: bool, notes: list[str]) -> SampleColumns:
    parsed = {column: table.numbers(column) for column in range(1, len(table.header))}
    is_text = {column: _is_text(table.header[column], *parsed[column]) for column in parsed}
    # Where the columns are genes, GC is one of them.
    candidates = [c for c in parsed if not is_text[c] and not (genes_in_rows and is_gene_annotation(table.header[c]))]
    candidates = _with_spoilt_samples(table.header, candidates)
    if first_sample is not None:
        if first_sample not in table.header[1:]:
            raise InputError(
                f"{table.name} has no column {quoted(first_sample)}; it has {listed(table.header[1:], 12)}."
            )
        first = table.header.index(first_sample, 1)
        samples = list(range(first, max([first, *candidates]) + 1))
    else:
        samples = _guess_samples(table, candidates, {column: parsed[column][0] for column in candidates}, notes)
    if not samples:
        raise InputError(
            f"{table.name} has no columns of numbers; its columns are {listed(table.header)}. "
            "An expression table has a column of IDs and one column of values for each sample."
            + "".join(f" {note}" for note in table.notes)
        )
    if len(samples) > 1 and all(0 in parsed[column][1][:1] for column in samples):
        raise InputError(
            f"{table.place(0, samples[0])}: {quoted(table.text(samples[0])[0])} seems part of a second header row. "
            "Keep one row of names; groups belong in the traits table."
        )
    for column in samples:
        if len(texts := parsed[column][1]):
            raise InputError(
                f"{table.place(texts[0], column)}: {quoted(table.text(column)[texts[0]])} is not a number. "
                "Correct it, or write NA if it is missing."
            )
    _check_header(table, samples, is_vouched_for=first_sample is not None)
    others = sorted(set(parsed) - set(samples))
    if others:
        notes.append(f"Read as annotation, not as values: {listed([table.header[c] for c in others], 12)}.")
    values = np.array([parsed[column][0] for column in samples]).T
    text_columns = [column for column in others if is_text[column]]
    return SampleColumns(samples, values, _alt_names(table, text_columns), text_columns == others)


def _is_text(heading: str, values: np.ndarray, text_rows: np.ndarray) -> bool:
    count = int(np.count_nonzero(~np.isnan(values)))
    return len(text_rows) > count or (not count and bool(re.search("|".join(_ALT_NAMES), _key(heading))))


def _with_spoilt_samples(header: Sequence[str], candidates: list[int]) -> list[int]:
    """A column named like the samples beside it is a sample whatever it holds, so that its text is reported."""
    chosen = set(candidates)
    for step, columns in ((-1, range(2, len(header))), (1, range(len(header) - 2, 0, -1))):
        for column in columns:
            neighbour = column + step
            if (
                column not in chosen
                and neighbour in chosen
                and differ_only_in_digits(header[column], header[neighbour])
            ):
                chosen.add(column)
    return sorted(chosen)


def _guess_samples(table: Table, candidates: list[int], values: dict[int, np.ndarray], notes: list[str]) -> list[int]:
    """The longest run of numeric columns, less any whole-number columns that lead a table of fractions."""

    def is_whole(column: int) -> bool:
        return not (values[column] > np.floor(values[column])).any()

    runs = np.split(np.array(candidates, int), np.flatnonzero(np.diff(candidates) > 1) + 1)
    samples = max(reversed(runs), key=len).tolist()
    leading = next((position for position, column in enumerate(samples) if not is_whole(column)), 0)
    # A sample of whole numbers among fractions is odd but possible; an annotation also lies far from its neighbours.
    while 0 < leading < len(samples) / 2 and not _same_scale(values[samples[0]], values[samples[leading]]):
        notes.append(
            warning(f"Column {quoted(table.header[samples.pop(0)])} does not look like a sample and was left out.")
        )
        leading -= 1
    for column in sorted(set(candidates) - set(samples)):
        if not np.isnan(values[column]).all() and _same_scale(values[column], values[samples[0]]):
            between = min(max(column, samples[0] - 1), samples[-1] + 1)
            if between != column and is_whole(column) == is_whole(samples[0]):
                raise InputError(
                    f"{table.name}: column {quoted(table.header[between])} is not a sample, but there are values on "
                    "both sides of it. Correct or remove it, or name the first sample's column (first_sample). If the "
                    'columns are genes, set genes_in="columns".'
                )
    return samples


def _same_scale(column: np.ndarray, sample: np.ndarray) -> bool:
    column = np.abs(column[~np.isnan(column)])
    sample = np.abs(sample[~np.isnan(sample)])
    if not len(column) or not len(sample):
        return True
    return bool(np.median(column) <= 2 * np.quantile(sample, 0.95))


def _check_header(table: Table, samples: list[int], is_vouched_for: bool) -> None:
    """Sample names may be numbers, such as time points, but not a gene's values."""
    names = [table.header[column] for column in samples]
    parsed = [numbers.parse_number(name, table.decimal) for name in names]
    if None in parsed or not table.lines or is_vouched_for:
        return
    present = np.array([value for value in parsed if value == value])
    fractions = 2 * np.count_nonzero(present > np.floor(present)) > len(present)
    unordered = (present[1:] <= present[:-1]).any()
    is_a_row = differ_only_in_digits(table.header[0], table.text(0)[0]) or is_read_tally(table.header[0])
    if (fractions and unordered) or is_a_row:
        raise InputError(f"{table.name} has no header: its first row holds {listed(names)}. Add the sample names.")
    heads_the_ids = not table.header[0] or is_id_heading(table.header[0]) or _OVER_IDS.search(table.header[0])
    if (fractions or unordered) and not heads_the_ids:
        raise InputError(
            f"{table.name} seems to have no header: its first row, {quoted(table.header[0])}, holds {listed(names)}. "
            f"Add the sample names; if these are they, set first_sample (--first-sample) to {quoted(names[0])}."
        )


def _alt_names(table: Table, text_columns: list[int]) -> list[str] | None:
    for pattern in _ALT_NAMES:
        for column in text_columns:
            if re.search(pattern, _key(table.header[column])):
                return ["" if numbers.is_missing(name) else name for name in table.text(column)]
    return None


def _key(heading: str) -> str:
    return re.sub(r"[^a-z0-9]", "", heading.lower())
