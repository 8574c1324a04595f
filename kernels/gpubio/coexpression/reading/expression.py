"""An expression table in memory, from a file or from whatever the user already holds."""

import itertools
import re
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gpubio.coexpression.reading.dates import notes_on_dates
from gpubio.coexpression.reading.h5ad import is_h5ad, read_h5ad
from gpubio.coexpression.reading.identifiers import genes_in_by_ids, looks_transposed
from gpubio.coexpression.reading.layout import (
    is_gene_annotation,
    is_id_heading,
    is_read_tally,
    measured_rows,
    sample_columns,
    with_ids_first,
)
from gpubio.runtime import checks
from gpubio.runtime.compute import host
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError, byte_size, counted, listed, quoted
from gpubio.runtime.files.paths import as_path, is_path
from gpubio.runtime.files.tables import Table, label, read_table, table_from_frame
from gpubio.runtime.files.text import file_sha256
from gpubio.runtime.notes import warning

LARGEST_VALUE = 1e100  # whose squares can still be summed
_PLINK_HEADINGS = ["FID", "IID", "PAT", "MAT"]


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """Genes x samples, as understood. Made by ``read_expression``, and accepted by ``build``."""

    name: str
    genes: tuple[str, ...]
    samples: tuple[str, ...]
    values: np.ndarray
    """Read-only float64, NaN where missing."""
    alt_names: tuple[str, ...]
    """Each gene's symbol or description, or "" if the table gave none."""
    notes: tuple[str, ...]
    _file_sha256: str = field(default="")
    _genes_in: str = field(default="auto")
    """As asked for."""
    _genes_were_in: str = field(default="rows")
    _options: dict[str, str] = field(default_factory=dict)
    """Those of first_sample, decimal and sheet that were given."""
    _seconds: float = field(default=0.0)
    _looks_transposed: bool = field(default=False)
    _may_be_turned: bool = field(default=False)
    """Whether nothing said where the genes are, and reading the other way round would give just the transpose."""
    _may_hold_annotation: bool = field(default=False)

    def __repr__(self) -> str:
        return f"{self.name}: {counted(len(self.genes), 'gene')} x {counted(len(self.samples), 'sample')}"

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, index=pd.Index(self.genes, name="gene"), columns=list(self.samples), copy=True)


def read_expression(
    data: Any,
    *,
    genes_in: str = "auto",
    first_sample: str | None = None,
    decimal: str = "auto",
    sheet: str | None = None,
) -> Expression:
    """Read a CSV, TSV, .xlsx or .h5ad file, a DataFrame, an AnnData or a 2-D array.

    Args:
        data: A path, or the object itself. In a file the IDs are the first column, or the only one of text.
        genes_in: "rows" or "columns". "auto" means rows, but columns for AnnData or where they have gene IDs.
        first_sample: The first column of values, where annotation columns before it are not recognised as such.
        decimal: "." or ",", for a file whose numbers could be read both ways.
        sheet: The sheet of a workbook; by default the first that holds a table.
    """
    started = time.perf_counter()
    first_sample, sheet = (None if name is None else str(name) for name in (first_sample, sheet))
    with Threads(host.usable_cores(), lambda _: None) as threads:
        expression = load_expression(threads, data, genes_in, first_sample, decimal, sheet)
    if isinstance(data, Expression):
        return expression
    given = {"first_sample": first_sample, "decimal": None if decimal == "auto" else decimal, "sheet": sheet}
    options = {name: value for name, value in given.items() if value is not None}
    return replace(expression, _options=options, _seconds=time.perf_counter() - started)


def load_expression(
    threads: Threads,
    data: Any,
    genes_in: str,
    first_sample: str | None = None,
    decimal: str = "auto",
    sheet: str | None = None,
) -> Expression:
    genes_in = checks.choice("genes_in", genes_in, ("auto", "rows", "columns"))
    if isinstance(data, Expression):
        if genes_in == "auto":
            return data
        if genes_in != data._genes_were_in:
            raise InputError(f'{data!r} has been read already. Give genes_in="{genes_in}" to read_expression instead.')
        return replace(data, _genes_in=genes_in, _looks_transposed=False, _may_be_turned=False)
    if is_h5ad(data):
        grid = _from_anndata(read_h5ad(data), as_path(data).name, file_sha256(data))
    elif is_path(data):
        grid = _from_table(read_table(data, decimal=decimal, sheet=sheet), first_sample, genes_in)
    elif isinstance(data, pd.DataFrame):
        grid = _from_frame(data, first_sample, genes_in)
    elif hasattr(data, "obs_names") and hasattr(data, "X"):
        grid = _from_anndata(data, "AnnData", "")
    else:
        grid = _from_array(data)
    if genes_in != "auto":
        grid.genes_in = genes_in
    return replace(_finish(threads, grid), _genes_in=genes_in)


def unique_names(names: list[str]) -> tuple[list[str], list[str]]:
    """Repeats get .1, .2 and so on, as in R. Also returns the names that were repeated."""
    taken = set(names)
    if len(taken) == len(names):
        return names, []
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        new_name = name
        while seen[name] and new_name in taken:
            new_name = f"{name}.{seen[name]}"
            seen[name] += new_name in taken
        seen[name] += 1
        taken.add(new_name)
        result.append(new_name)
    return result, [name for name, count in seen.items() if count > 1]


@dataclass
class _Grid:
    """Values as the source lays them out."""

    name: str
    values: np.ndarray
    rows: list[str] | None = None
    columns: list[str] | None = None
    genes_in: str | None = None
    """None if nothing says, in which case they are taken to be in rows."""
    alt_names: dict[str, list[str]] = field(default_factory=dict)
    """Other names of the "rows" or of the "columns"."""
    notes: list[str] = field(default_factory=list)
    sha256: str = ""
    has_all_numbers: bool = True
    """False if a numeric column was left out as the genes' annotation."""
    may_hold_annotation: bool = True


def _from_table(table: Table, first_sample: str | None, genes_in: str) -> _Grid:
    if table.header[:4] == _PLINK_HEADINGS and first_sample is None:
        raise InputError(f"{table.name} looks like a PLINK table of genotypes, for gpubio epistasis.")
    table = with_ids_first(table)
    ids = table.text(0)
    notes = list(table.notes)
    side = _side_of_genes(genes_in, ids, table.header[1:], notes)
    found = sample_columns(table, first_sample, side != "columns", notes)
    keep = measured_rows(ids, found.values, notes)
    values = found.values if keep.all() else found.values[keep]
    ids = list(itertools.compress(ids, keep))
    alt_names = {"rows": list(itertools.compress(found.alt_names, keep))} if found.alt_names else {}
    header = [table.header[column] for column in found.columns]
    return _Grid(table.name, values, ids, header, side, alt_names, notes, table.sha256, found.has_all_numbers)


def _from_frame(frame: pd.DataFrame, first_sample: str | None, genes_in: str) -> _Grid:
    if frame.empty:
        raise InputError("DataFrame holds no expression values.")
    if frame.index.nlevels > 1 and frame.index.get_level_values(0).is_unique:
        frame = frame.reset_index(level=list(range(1, frame.index.nlevels)), allow_duplicates=True)
    headings = _texts(frame.columns)
    kinds = frame.dtypes.tolist()
    only_values = (
        all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in set(kinds))
        and kinds[0].kind == kinds[-1].kind
        and not is_id_heading(headings[0])
        and not (genes_in != "columns" and any(map(is_gene_annotation, headings)))
    )
    if only_values and first_sample is None:
        ids = _texts(frame.index)
        values = frame.to_numpy()
        notes = list[str]()
        side = _side_of_genes(genes_in, ids, headings, notes)
        keep = measured_rows(ids, values, notes)
        kept = values if keep.all() else values[keep]
        return _Grid("DataFrame", kept, list(itertools.compress(ids, keep)), headings, side, notes=notes)
    # Straight from read_csv, the IDs are still the first column.
    ids_in_column = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None and kinds[0].kind not in "iuf"
    return _from_table(table_from_frame(frame, with_index=not ids_in_column), first_sample, genes_in)


def _side_of_genes(genes_in: str, rows: list[str], columns: list[str], notes: list[str]) -> str | None:
    if genes_in != "auto":
        return genes_in
    side = genes_in_by_ids(rows, columns)
    if side == "columns":
        notes.append(f"Read with genes in columns, since those have gene IDs ({listed(columns, 3)}).")
    return side


def _from_anndata(data: Any, name: str, sha256: str) -> _Grid:
    """Also takes an AnnData's ``raw``."""
    matrix = data.X
    if matrix is None:
        raise InputError(f"{name} has no X matrix. Put the layer that you want to use in X.")
    is_in_memory = isinstance(matrix, np.ndarray) or hasattr(matrix, "toarray")
    values = _from_array(matrix if is_in_memory else matrix[:]).values
    symbols = next((data.var[c] for c in data.var if re.search("symbol|(gene|feature).?name", str(c), re.I)), None)
    alt_names = {} if symbols is None else {"columns": _texts(symbols)}
    samples = _texts(data.obs_names)
    genes = _texts(data.var_names)
    return _Grid(name, values, samples, genes, "columns", alt_names, sha256=sha256, may_hold_annotation=False)


def _from_array(data: Any) -> _Grid:
    if hasattr(data, "toarray"):
        _check_room(data.shape)
        data = data.toarray()
    elif hasattr(data, "__cuda_array_interface__") and hasattr(data, "get"):
        data = data.get()
    try:
        values = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else np.asarray(data)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError(
            "Expression data must be a path, DataFrame, AnnData or 2-D array of numbers, "
            f"not this {type(data).__name__}."
        )
    return _Grid("array", values)


def _finish(threads: Threads, grid: _Grid) -> Expression:
    side = grid.genes_in or "rows"
    notes = list(grid.notes)
    source = grid.values
    genes = grid.rows
    samples = grid.columns
    alt_names = grid.alt_names.get(side)
    if side == "columns":
        source, genes, samples = source.T, samples, genes
    if side == "columns" and genes and (tallies := list(filter(is_read_tally, genes))):
        notes.append(f"Left out, being tallies: {listed(tallies)}.")
        keep = [gene not in tallies for gene in genes]
        source = source[keep]
        genes = list(itertools.compress(genes, keep))
        alt_names = alt_names and list(itertools.compress(alt_names, keep))
    if 0 in source.shape:
        raise InputError(f"{grid.name} holds no expression values.")
    genes = _names(genes, len(source), "gene", notes)
    samples = _names(samples, source.shape[1], "sample", notes)
    if grid.rows is not None:
        notes += notes_on_dates(genes, "gene names") or notes_on_dates(alt_names or (), "gene symbols")

    _check_room(source.shape)
    values = np.empty(source.shape)
    too_large = []

    def copy(first: int, last: int) -> None:
        part = values[first:last]
        part[:] = source[first:last]
        if np.fmax.reduce(part, axis=None) > LARGEST_VALUE or np.fmin.reduce(part, axis=None) < -LARGEST_VALUE:
            too_large.append(first)

    threads.for_ranges(copy, len(values), 2**18 // len(samples))
    if too_large:
        gene, sample = np.argwhere(np.abs(values) > LARGEST_VALUE)[0]
        raise InputError(
            f"{grid.name}: gene {quoted(genes[gene])} is {values[gene, sample]} in sample {quoted(samples[sample])}. "
            "If that is the logarithm of 0, take log2(x + 1) instead; otherwise mark it NA."
        )
    values.flags.writeable = False
    is_open = grid.genes_in is None
    looks_turned = len(samples) > len(genes) if grid.rows is None else looks_transposed(genes, samples)
    return Expression(
        grid.name,
        tuple(genes),
        tuple(samples),
        values,
        tuple(alt_names or [""] * len(genes)),
        tuple(notes),
        grid.sha256,
        _genes_were_in=side,
        _looks_transposed=is_open and looks_turned,
        _may_be_turned=is_open and grid.has_all_numbers and (genes, samples) == (grid.rows, grid.columns),
        _may_hold_annotation=grid.may_hold_annotation,
    )


def _names(given: list[str] | None, count: int, noun: str, notes: list[str]) -> list[str]:
    if given is None:
        return [f"{noun}_{number}" for number in range(1, count + 1)]
    if unnamed := given.count(""):
        notes.append(f"{counted(unnamed, noun)} had no ID; each is called {noun}_ and its position.")
    names, repeated = unique_names([name or f"{noun}_{number}" for number, name in enumerate(given, 1)])
    if repeated:
        notes.append(warning(f"Repeated {noun} IDs were kept apart by adding .1, .2 and so on: {listed(repeated)}."))
    return names


def _texts(names: Any) -> list[str]:
    return [label(name) for name in names.tolist()]


def _check_room(shape: tuple[int, ...]) -> None:
    needed = 8 * shape[0] * shape[1]
    free = host.available_memory()
    if 2 * needed > free:
        raise InputError(
            f"A {shape[0]:,} x {shape[1]:,} table takes {byte_size(needed)}, and at most {byte_size(free / 2)} fits. "
            "Select genes or pool cells first."
        )
