"""Finding the IDs and the samples in an expression table, among its annotation columns and summary rows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files import numbers
from gpubio.runtime.files.layout import are_row_numbers, differ_only_in_digits
from gpubio.runtime.files.tables import Table
from gpubio.runtime.notes import warning

_ID_HEADING = re.compile(
    r"(genes?|probe(set)?|protein|transcript|feature|sample|ensembl|entrez|orf|locus)[\W_]*(gene|id|name)?s?"
    r"|(.*[\W_])?id([\W_]ref)?|name|m/?z|mass|time",
    re.I,
)
_UNNAMED = re.compile(r"|X|Unnamed: 0|\.\.\.1")  # as left by a second trip through R or pandas
_TOTAL = re.compile(r"(grand )?totals?:?|sum|mean|average", re.I)
# HTSeq and STAR add these rows for unassigned reads. Early HTSeq wrote no underscores, and R puts an X before them.
_SUMMARY_COUNT = re.compile(
    r"(X?__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)
_OTHER_NAME = re.compile("symbol|name|description|title", re.I)
LEAST_SHARE_OF_DISTINCT_IDS = 0.8
CELLS_LOOKED_AT = 100


def is_summary_count(name: str) -> bool:
    return bool(_SUMMARY_COUNT.fullmatch(name))


def is_id_heading(heading: str) -> bool:
    return bool(_ID_HEADING.fullmatch(heading))


def with_ids_first(table: Table) -> Table:
    """Move the IDs to the first column, and drop any row numbers. Refuse a table that has no IDs."""
    if len(table.header) < 2 or not _begins_with_numbers(table):
        return table
    columns = list(range(len(table.header)))
    if _UNNAMED.fullmatch(table.header[0]) and all(cell.isdigit() for cell in table.text(0)):
        if (ids := _ids_after_row_numbers(table)) is None:
            return table
        note = f"The first column only numbers the rows, so the IDs are those under {quoted(table.header[ids])}."
        return _rearranged(table, ids, columns[1:], note)
    if not table.header[0] or is_id_heading(table.header[0]):
        return table
    if (ids := _column_of_names(table)) is not None and not _begins_with_numeric_ids(table, ids):
        return _rearranged(table, ids, columns, f"The IDs are those under {quoted(table.header[ids])}.")
    if table.lines and _begins_with_values(table):
        raise InputError(
            f"{table.name}: the first column, {quoted(table.header[0])}, holds values ({listed(table.text(0), 3)}) "
            'where the IDs should be. Put the IDs first; if these are the IDs, head their column "id".'
        )
    return table


def measured_rows(ids: list[str], values: np.ndarray, notes: list[str]) -> np.ndarray:
    """Mark the rows to keep: all but closing totals, counts of unassigned reads, and rows without ID or value."""
    keep = np.array([not is_summary_count(name) for name in ids], bool)
    for row in reversed(range(1, len(ids))):
        if not _TOTAL.fullmatch(ids[row]):
            break
        keep[row] = False
    if not keep.all():
        left_out = [ids[row] for row in np.flatnonzero(~keep)]
        notes.append(f"Left out, being totals or counts of unassigned reads: {listed(left_out)}.")
    unnamed = [row for row, name in enumerate(ids) if not name]
    keep[unnamed] = ~np.isnan(values[unnamed]).all(axis=1)
    return keep


def _rearranged(table: Table, ids: int, columns: list[int], note: str) -> Table:
    order = [ids, *(column for column in columns if column != ids)]
    cells = table.cells.iloc[:, order].set_axis(range(len(order)), axis=1)
    header = [table.header[column] for column in order]
    notes = [*table.notes, note] if table.lines else table.notes  # a DataFrame needs no such note
    return replace(table, header=header, cells=cells, notes=notes)


def _ids_after_row_numbers(table: Table) -> int | None:
    if is_id_heading(table.header[1]):
        return 1
    ids = 1 if _holds_names(table, 1) else _column_of_names(table)
    # Sorting or filtering leaves gaps in row numbers, but such numbers before symbols are Entrez IDs.
    if ids is None or (_OTHER_NAME.search(table.header[ids]) and not are_row_numbers(table.text(0))):
        return None
    return ids


def _column_of_names(table: Table) -> int | None:
    """Find the only later column that could hold the IDs, or else the first such column with an ID heading."""
    not_numeric = [column for column, kind in enumerate(table.cells.dtypes) if column and kind.kind not in "iuf"]
    columns = [column for column in not_numeric if _holds_names(table, column)]
    if len(columns) == 1:
        return columns[0]
    return next((column for column in columns if is_id_heading(table.header[column])), None)


def _holds_names(table: Table, column: int) -> bool:
    names = table.text(column)
    is_text = 2 * len(table.numbers(column)[1]) >= len(names)
    return is_text and len(set(names)) >= LEAST_SHARE_OF_DISTINCT_IDS * len(names)


def _first_values(table: Table) -> list[float]:
    """Parse the top cells of the first column, and return those that are numbers or are marked as missing."""
    parsed = (numbers.parse_number(str(cell), table.decimal) for cell in table.cells[0].iloc[:CELLS_LOOKED_AT])
    return [value for value in parsed if value is not None]


def _begins_with_numbers(table: Table) -> bool:
    """Tell whether the first column is mostly numbers. A few bad cells must not make a sample pass for the IDs."""
    return len(_first_values(table)) > 0.75 * min(CELLS_LOOKED_AT, len(table.cells))


def _begins_with_numeric_ids(table: Table, names: int) -> bool:
    """Tell whether the first column holds numeric IDs, such as Entrez IDs before the symbols in column ``names``."""
    cells = table.text(0)
    first = np.array(_first_values(table))
    if re.search("entrez|locus|ncbi|probe|spot|id$", table.header[0], re.I):
        return True
    if _begins_with_values(table) or (first != np.floor(first)).any() or len(set(cells)) < len(cells):
        return False
    return names == 1 and not is_id_heading(table.header[names])


def _begins_with_values(table: Table) -> bool:
    first = np.array(_first_values(table))
    fractions = 2 * np.count_nonzero(first > np.floor(first)) > len(first)
    return differ_only_in_digits(*table.header[:2]) or bool(fractions and (first[1:] < first[:-1]).any())


# Annotations that are numbers, or mostly numbers, and so could pass for a sample.
_NUMERIC_ANNOTATION = re.compile(
    r"(gene|transcript|effective|exon)?(chr|chrom|chromosome(name)?|(start|end|stop)(pos|position)?|pos|position|strand"
    r"|length|width|gc(content)?)|(entrez(gene)?|locuslink|ncbi(gene)?|hgnc|mgi|tax(on)?)(id)?|(gene|probe|protein)id"
    r"|(row|base)?(mean|median|sum)|average|aveexpr|total|sd|stdev|variance|log2?(fc|foldchange)|lfcse|stat"
    r"|(adj)?[pq]val(ue)?|padj|fdr"
)
_LIKE_ID_HEADING = re.compile(r"symbol|name|accession|identifier|id$|^\D*(gene|probe|protein)\D*$|^X$", re.I)
_ALT_NAMES = ("symbol", "genename|^gene$|^name$", "description|title")


class SampleColumns(NamedTuple):
    columns: list[int]
    values: np.ndarray
    alt_names: list[str] | None
    """Each row's symbol or description, if a column holds them."""
    has_all_numbers: bool
    """Whether only columns of text were left out."""


def is_gene_annotation(heading: str) -> bool:
    return bool(_NUMERIC_ANNOTATION.fullmatch(_key(heading)))


def sample_columns(table: Table, first_sample: str | None, genes_in_rows: bool, notes: list[str]) -> SampleColumns:
    """Find the columns that hold samples, and refuse the table if any of their cells is not a number."""
    parsed = {column: table.numbers(column) for column in range(1, len(table.header))}
    is_text = {column: _is_text(table.header[column], *parsed[column]) for column in parsed}
    # If the columns are genes, a heading such as GC names a gene and is no annotation.
    candidates = [c for c in parsed if not is_text[c] and not (genes_in_rows and is_gene_annotation(table.header[c]))]
    candidates = _with_similarly_named(table.header, candidates)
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
    _check_header(table, samples, is_confirmed=first_sample is not None)
    others = sorted(set(parsed) - set(samples))
    if others:
        notes.append(f"Read as annotation, not as values: {listed([table.header[c] for c in others], 12)}.")
    block = table.cells.iloc[:, samples[0] : samples[-1] + 1]
    if all(dtype.kind in "iuf" for dtype in set(block.dtypes)):
        values = block.to_numpy()  # usually a view, which spares a large table one copy
    else:
        values = np.array([parsed[column][0] for column in samples]).T
    text_columns = [column for column in others if is_text[column]]
    return SampleColumns(samples, values, _alt_names(table, text_columns), text_columns == others)


def _is_text(heading: str, values: np.ndarray, text_rows: np.ndarray) -> bool:
    count = int(np.count_nonzero(~np.isnan(values)))
    return len(text_rows) > count or (not count and bool(re.search("|".join(_ALT_NAMES), _key(heading))))


def _with_similarly_named(header: Sequence[str], candidates: list[int]) -> list[int]:
    """Add the columns that are named like the samples beside them, so that any text in them is reported."""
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
    """Take the longest run of numeric columns, without any whole-number columns that lead a table of fractions."""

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


def _check_header(table: Table, samples: list[int], is_confirmed: bool) -> None:
    """Refuse a table whose first row seems to be a gene's values. Numeric sample names, such as times, are fine."""
    names = [table.header[column] for column in samples]
    parsed = [numbers.parse_number(name, table.decimal) for name in names]
    if None in parsed or not table.lines or is_confirmed:
        return
    present = np.array([value for value in parsed if value == value])
    fractions = 2 * np.count_nonzero(present > np.floor(present)) > len(present)
    unordered = (present[1:] <= present[:-1]).any()
    is_a_row = differ_only_in_digits(table.header[0], table.text(0)[0]) or is_summary_count(table.header[0])
    if (fractions and unordered) or is_a_row:
        raise InputError(f"{table.name} has no header: its first row holds {listed(names)}. Add the sample names.")
    heads_the_ids = not table.header[0] or is_id_heading(table.header[0]) or _LIKE_ID_HEADING.search(table.header[0])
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
