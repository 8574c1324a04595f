"""MDR text, other tables and DataFrames. They have a row for each sample, and any categorical columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from gpubio.epistasis.reading import columns, levels
from gpubio.epistasis.reading.attributes import code_attributes
from gpubio.epistasis.reading.columns import find_heading, is_status_heading, table_column
from gpubio.epistasis.reading.phenotypes import is_two_classes, looks_like_genotypes
from gpubio.epistasis.reading.samples import PLINK_HEADINGS, has_labels, sample_names
from gpubio.epistasis.reading.source import Source
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files.layout import are_row_numbers
from gpubio.runtime.files.names import label
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.tables import Table, parse_table, table_from_frame
from gpubio.runtime.files.text import read_file

_SAVED_DATA = re.compile(rb"^@Datafile[ \t]*\r?\n(.*?)(?=^@|\Z)", re.M | re.S)


def from_text(threads: Threads, path: AnyPath, status: Any, set_aside: Sequence[str], other_calls: str) -> Source:
    """The columns that ``set_aside`` names are not read as SNPs."""
    content = read_file(path)
    if b"@Datafile" in content.data[:4096] and (saved := _SAVED_DATA.search(content.data)):
        # Blank lines stand for what came before, so that messages count lines as the file does.
        content = replace(content, data=b"\n" * content.data.count(b"\n", 0, saved.start(1)) + saved[1])
    table = parse_table(content, as_text=True)
    _refuse_missing_header(table)
    source = _from_table(threads, table, status, set_aside, other_calls)
    source.inputs["genotypes"] = {"name": table.name, "sha256": table.sha256}
    return source


def from_frame(
    threads: Threads, frame: pd.DataFrame, status: Any, set_aside: Sequence[str], other_calls: str
) -> Source:
    if frame.empty:
        raise InputError("DataFrame holds no genotypes.")
    source = _from_table(threads, table_from_frame(frame, with_index=False), status, set_aside, other_calls)
    source.index = frame.index
    if not source.has_ids and has_labels(frame.index):
        source.samples = [label(name) for name in frame.index.tolist()]
        source.has_ids = True
    return source


def _from_table(threads: Threads, table: Table, status: Any, set_aside: Sequence[str], other_calls: str) -> Source:
    header = table.header
    notes = list(table.notes)
    _refuse_repeated_headings(table)
    named = {name: find_heading(name, header) for name in set_aside}
    aside = {position for position in named.values() if position is not None}
    status_at = find_heading(status, header) if isinstance(status, str) else None
    is_raw = [columns.normalised(heading) for heading in header[:6]] == PLINK_HEADINGS
    ids = [0, 1] if is_raw else _id_columns(table, aside | {status_at})
    aside |= {2, 3, 4, 5} if is_raw else set()
    free = [position for position in range(len(header)) if position not in aside and position not in ids]
    if status is None and free:
        status_at = 5 if is_raw else _status_column(table, free, notes)
    elif unused := [position for position in free if position != status_at and is_status_heading(header[position])]:
        notes.append(f"Left out, since it seems to be another status: {listed([header[at] for at in unused])}.")
        aside.update(unused)
    attributes = [position for position in free if position != status_at and position not in aside]
    if not attributes:
        raise InputError(f"{table.name} has no column left for genotypes; it has {listed(header)}.")

    source = code_attributes(threads, table, attributes, notes, other_calls)
    source.columns = {header[position]: table_column(table, position) for position in sorted(aside)}
    source.status = None if status_at is None else table_column(table, status_at, from_plink=is_raw)
    if ids and ids[-1] in aside and len(set(table.text(ids[-1]))) < len(table.cells):
        return source  # such as the number of a matched pair
    if ids and (header[ids[-1]] or not are_row_numbers(table.text(ids[-1]))):
        source.samples = table.text(ids[-1])
        source.has_ids = True
        if len(ids) > 1 and columns.is_family_heading(header[ids[-2]]):
            source.families = list(zip(table.text(ids[-2]), source.samples, strict=True))
            source.samples = sample_names(source.families)
        notes.append(f"Column {quoted(header[ids[-1]] or ids[-1] + 1)} was taken for the sample IDs.")
    return source


def _refuse_missing_header(table: Table) -> None:
    header = table.header
    genotypes = [cell for cell in header if cell in levels.COPIES or levels.is_genotype(cell)]
    if 2 * len(genotypes) > len(header) and len(set(genotypes)) < len(genotypes):
        raise InputError(
            f"{table.name} begins with {listed(header, 4)}, which are values. Add a first line that names the columns."
        )


def _refuse_repeated_headings(table: Table) -> None:
    first_at: dict[str, int] = {}
    for position, heading in enumerate(table.header):
        where = f"{table.name}, header" + (f" above line {table.lines[0]}" if table.lines else "")
        if not heading and position:
            raise InputError(f"{where}: column {position + 1} has no name. Give it one, or remove it.")
        if first_at.setdefault(heading, position) != position:
            raise InputError(
                f"{where}: columns {first_at[heading] + 1} and {position + 1} are both named {quoted(heading)}. "
                "Rename or remove one."
            )


def _id_columns(table: Table, named_by_user: set[int | None]) -> list[int]:
    """Return the leading columns that only identify the rows. The last is the likeliest to name the samples."""
    header = table.header
    found = list[int]()
    for position, heading in enumerate(header[:-1][:3]):
        is_family = columns.is_family_heading(heading) and columns.is_id_heading(header[position + 1])
        is_unnamed = heading in ("", "Unnamed: 0")
        if is_family or columns.is_id_heading(heading):
            found.append(position)
        elif position in named_by_user:
            break
        elif is_unnamed or (not any(header[at] for at in found) and _are_distinct_names(table.text(position))):
            found.append(position)
        else:
            break
    elsewhere = [position for position, heading in enumerate(header) if columns.is_id_heading(heading)]
    return found if any(header[position] for position in found) else found + elsewhere[:1]


def _are_distinct_names(cells: list[str]) -> bool:
    if len(set(cells)) < len(cells) or len(cells) < 4:
        return False
    return all(levels.cell_value(cell, ".") is None for cell in cells) and not all(map(levels.is_genotype, cells))


def _status_column(table: Table, free: list[int], notes: list[str]) -> int:
    """Choose the status among the ``free`` columns: the last one, unless only another has a status' heading."""
    header = table.header
    last = free[-1]
    if is_status_heading(header[last]):
        return last
    column = table_column(table, last)
    named = [position for position in free if is_status_heading(header[position])]
    candidates = listed([header[position] for position in named])
    if not named:
        if looks_like_genotypes(column):
            raise InputError(
                f"{column.origin} is the last, so it should be the status, but it holds 0, 1 and 2 as a SNP does. "
                "Give status the name of a column, or a table of sample IDs and status."
            )
        notes.append(f"The last column, {quoted(header[last])}, was taken for the status.")
    elif is_two_classes(column):
        raise InputError(
            f"{table.name}: the status could be {candidates}, or the last column, {quoted(header[last])}. "
            "Name one with status."
        )
    elif len(named) > 1:
        raise InputError(f"{table.name}: the status could be any of {candidates}. Name one with status.")
    else:
        notes.append(f"Column {candidates} was taken for the status, although it is not the last.")
        return named[0]
    return last
