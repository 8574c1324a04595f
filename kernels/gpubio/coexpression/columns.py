"""Telling an expression table's samples from the annotation columns around them."""

import re

import numpy as np

from gpubio.runtime import numbers
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.notes import warning
from gpubio.runtime.tables import Table

# Annotations that are numbers, or mostly numbers, and so could pass for a sample.
_NUMERIC_ANNOTATION = re.compile(
    r"(gene|transcript|effective|exon)?(chr|chrom|chromosome(name)?|(start|end|stop)(pos|position)?|pos|position|strand"
    r"|length|width|gc(content)?)|(entrez(gene)?|locuslink|ncbi(gene)?|hgnc|mgi|tax(on)?)(id)?|(gene|probe|protein)id"
)
_ALT_NAMES = ("symbol", "genename|^gene$|^name$", "description|title")


def sample_columns(table: Table, first_sample: str | None) -> tuple[list[int], np.ndarray, list[str] | None, list[str]]:
    """The samples' columns, their values, each row's other name if there is one, and notes."""
    parsed = {column: table.numbers(column) for column in range(1, len(table.header))}
    is_text = {c: len(texts) > np.count_nonzero(~np.isnan(values)) for c, (values, texts) in parsed.items()}
    candidates = [c for c in parsed if not is_text[c] and not _NUMERIC_ANNOTATION.fullmatch(_key(table.header[c]))]
    notes: list[str] = []
    if first_sample is not None:
        if first_sample not in table.header[1:]:
            raise InputError(
                f"{table.name} has no column {quoted(first_sample)}; it has {listed(table.header[1:], 12)}."
            )
        last = max((c for c in parsed if not is_text[c]), default=0)
        samples = list(range(table.header.index(first_sample, 1), last + 1))
    else:
        samples = _guess_samples(table, candidates, {column: parsed[column][0] for column in candidates}, notes)
    if not samples:
        raise InputError(
            f"{table.name} has no columns of numbers; its columns are {listed(table.header)}. "
            "An expression table has IDs in its first column and one column of values for each sample."
        )
    for column in samples:
        if len(texts := parsed[column][1]):
            raise InputError(
                f"{table.place(texts[0], column)}: {quoted(table.text(column)[texts[0]])} is not a number. "
                "Correct it, or write NA if it is missing."
            )
    _refuse_missing_header(table, samples)
    others = sorted(set(parsed) - set(samples))
    if others:
        notes.append(f"Read as annotation, not as values: {listed([table.header[c] for c in others], 12)}.")
    values = np.array([parsed[column][0] for column in samples]).T
    return samples, values, _alt_names(table, [c for c in others if is_text[c]]), notes


def _guess_samples(table: Table, candidates: list[int], values: dict[int, np.ndarray], notes: list[str]) -> list[int]:
    """The longest run of numeric columns, less any whole-number columns that lead a table of fractions."""

    def is_whole(column: int) -> bool:
        return not (values[column] % 1 > 0).any()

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
                    "both sides of it. Correct or remove it, or name the first sample's column (first_sample)."
                )
    return samples


def _same_scale(column: np.ndarray, sample: np.ndarray) -> bool:
    column, sample = np.abs(column[~np.isnan(column)]), np.abs(sample[~np.isnan(sample)])
    if not len(column) or not len(sample):
        return True
    return bool(np.median(column) <= 2 * np.quantile(sample, 0.95))


def _refuse_missing_header(table: Table, samples: list[int]) -> None:
    """Sample names may be numbers, such as time points, but not a row of long fractions."""
    names = [table.header[column] for column in samples]
    parsed = [numbers.parse_number(name, table.decimal) for name in names]
    if None not in parsed:
        present = np.array([value for value in parsed if value == value])
        if np.mean(present % 1 > 0 if len(present) else 0) > 0.5 and (np.diff(present) < 0).any():
            raise InputError(f"{table.name} has no header: its first row holds {listed(names)}. Add the sample names.")


def _alt_names(table: Table, text_columns: list[int]) -> list[str] | None:
    for pattern in _ALT_NAMES:
        for column in text_columns:
            if re.search(pattern, _key(table.header[column])):
                return ["" if numbers.is_missing(name) else name for name in table.text(column)]
    return None


def _key(heading: str) -> str:
    return re.sub(r"[^a-z0-9]", "", heading.lower())
