"""Putting the genotypes, the status and the covariates of a study together."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpubio.epistasis.data.genotypes import Genotypes, Study
from gpubio.epistasis.options import ReadingOptions
from gpubio.epistasis.reading import samples
from gpubio.epistasis.reading.columns import Column, as_array, find_heading, is_status_heading, sequence_column
from gpubio.epistasis.reading.formats import read_source
from gpubio.epistasis.reading.phenotypes import (
    Covariate,
    check_varies,
    code_status,
    covariate_frame,
    looks_like_genotypes,
)
from gpubio.epistasis.reading.samples import Joined
from gpubio.epistasis.reading.source import Source
from gpubio.epistasis.reading.variants import blank_impossible_calls
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError, counted, listed, quoted
from gpubio.runtime.files.names import label
from gpubio.runtime.files.paths import as_path, is_path
from gpubio.runtime.notes import warning


def read_genotypes(threads: Threads, data: Any, options: ReadingOptions) -> Genotypes:
    """Read a study. Its samples keep their order, and those that lack the status or a covariate are dropped."""
    status = options.status
    covariates = options.covariates
    ignored = _names(options.ignore)
    if isinstance(data, Study):
        if status is not None or covariates is not None or ignored:
            raise InputError(f"{data!r} has been read already. Give status, covariates and ignore when reading it.")
        return data._genotypes
    wanted = _covariate_names(covariates)
    set_aside = wanted + ignored + _taken_from(data, status, covariates)
    source = read_source(threads, data, status, set_aside, options.other_calls)
    status_table = _status_table(source, status)
    status_column = _choose_status(status_table, wanted + ignored, source.notes)
    # Whether 1 is a case may show only in the rows of other samples.
    is_plink_coded = len(status_column.cells) > (status_table.rows >= 0).sum() and looks_like_genotypes(status_column)
    used = status_column if is_plink_coded else status_column.only(status_table.rows)
    trait, is_quantitative = code_status(used, source.notes, options.status_coding)
    trait = np.where(status_table.rows < 0, np.nan, trait[status_table.rows])

    adjusted, headings = _covariates(source, covariates, wanted, status_table, status_column, ignored)
    kept = _complete_samples(source, trait, adjusted)
    check_varies(status_column, trait[kept], is_quantitative)
    frame = covariate_frame(adjusted, kept, source.notes)
    _refuse_repeated_ids(source)
    _blank_impossible_calls(source, status_table)
    genotypes = Genotypes(
        source.name,
        source.snps,
        source.samples,
        source.packed,
        source.levels,
        trait,
        is_quantitative,
        source.wide,
        source.biallelic,
        source.chromosomes,
        notes=tuple(dict.fromkeys(source.notes)),
        inputs=source.inputs,
        read_with={
            "status": status if isinstance(status, str) and not _is_file(status) else None,
            "ignore": ignored,
            "status_coding": options.status_coding,
            "other_calls": options.other_calls,
        },
    )
    del source  # so that each copy of the calls can be freed as the next is made
    genotypes = _without(genotypes, [name for name in ignored if find_heading(name, headings) is None])
    if len(kept) < len(trait):
        genotypes = genotypes.take_samples(threads, kept)
    return genotypes if frame is None else replace(genotypes, covariates=frame)


def _refuse_repeated_ids(source: Source) -> None:
    if source.has_ids and len(set(source.samples)) < len(source.samples):
        repeated = [name for name, count in Counter(source.samples).items() if count > 1]
        raise InputError(
            f"{source.name} has several samples with the ID {listed(repeated)}, and a person who is in both training "
            "and testing spoils cross-validation. Keep one row for each person, or give different people different "
            "IDs. If the column is no sample ID, leave it out with `ignore`."
        )


def _names(given: Any) -> list[str]:
    if given is None:
        return []
    return [label(name) for name in (given if isinstance(given, Iterable) and not isinstance(given, str) else [given])]


def _taken_from(data: Any, *given: Any) -> list[str]:
    """Return the columns of a DataFrame that were given again, as in status=frame["asthma"]. They are not SNPs."""
    if not isinstance(data, pd.DataFrame):
        return []
    parts = [part for part in given if isinstance(part, pd.Series | pd.DataFrame) and part.index.equals(data.index)]
    names = [name for part in parts for name in ([part.name] if isinstance(part, pd.Series) else part.columns)]
    return [name for name in names if isinstance(name, str) and name in data.columns]


def _covariate_names(covariates: Any) -> list[str]:
    """Return the columns that ``covariates`` names, if it names any. A string is a path if such a file exists."""
    if isinstance(covariates, str):
        return [] if _is_file(covariates) else [covariates]
    is_listing = isinstance(covariates, list | tuple | set | pd.Index)
    return _names(covariates) if is_listing and all(isinstance(name, str) for name in covariates) else []


def _is_file(name: str) -> bool:
    try:
        return as_path(name).is_file()
    except OSError:  # too long for a path
        return False


def _status_table(source: Source, status: Any) -> Joined:
    """Return the columns among which the status is, with the row of each sample."""
    in_order = np.arange(len(source.samples))
    if source.status is not None and (status is None or (isinstance(status, str) and _is_heading(status, source))):
        return Joined([source.status], in_order)
    if status is None:
        raise InputError(f"{source.name} holds no status. Give a table of sample IDs and status as `status`.")
    if isinstance(status, str) and not _is_file(status):
        raise InputError(
            f"`status` is {quoted(status)}, which is neither a file nor a column of {source.name}. Check the spelling."
        )
    if isinstance(status, Mapping):
        status = pd.Series(status)
    if is_path(status) or isinstance(status, pd.DataFrame | pd.Series):
        return samples.join(source, status, "status")
    column = sequence_column("status", status)
    samples.check_length(source, "status", len(column.cells))
    return Joined([column], in_order)


def _is_heading(name: str, source: Source) -> bool:
    return source.status is not None and source.status.heading.casefold() == name.casefold()


def _choose_status(table: Joined, set_aside: list[str], notes: list[str]) -> Column:
    if len(table.columns) == 1:
        return table.columns[0]
    aside = {name.casefold() for name in set_aside}
    free = [column for column in table.columns if column.heading.casefold() not in aside]
    if not free:
        raise InputError("The status table has no column left for the status. Check `covariates` and `ignore`.")
    likely = [column for column in free if column.heading.casefold() == "status"]
    likely = likely or [column for column in free if is_status_heading(column.heading)] or free
    if len(likely) > 1:
        raise InputError(
            f"The status could be any of {listed([column.heading for column in likely])} ({likely[0].origin} is the "
            "first). Head the right one 'status', or name the others in `covariates` or `ignore`."
        )
    notes.append(f"The status is {likely[0].origin}.")
    return likely[0]


def _blank_impossible_calls(source: Source, status_table: Joined) -> None:
    """Find the samples' sexes. A VCF holds none, but its status may come from a PLINK file that does."""
    if source.sex_linked is None or not any(map(len, source.sex_linked)):
        return
    offered = [(source.columns["SEX"], np.arange(len(source.samples)))] if "SEX" in source.columns else []
    offered += [(column, status_table.rows) for column in status_table.columns if column.from_plink]
    for column, rows in offered:
        if column.heading.casefold() == "sex":
            sexes = ["" if row < 0 else label(column.cells[row]) for row in rows.tolist()]
            source.notes += blank_impossible_calls(source.packed, source.sex_linked, sexes)
            return


def _covariates(
    source: Source, given: Any, wanted: list[str], status_table: Joined, status: Column, ignored: list[str]
) -> tuple[list[Covariate], list[str]]:
    """Return the covariates, and the headings of all columns that are not SNPs."""
    in_order = np.arange(len(source.samples))
    offered = [(column, status_table.rows) for column in status_table.columns if column is not status]
    offered += [(column, in_order) for column in source.columns.values()]
    headings = [column.heading for column, _ in offered]
    if wanted:
        chosen = {}
        for name in wanted:
            if name.casefold() == status.heading.casefold():
                raise InputError(f"{quoted(name)} is the status, so it cannot also be a covariate.")
            if (position := find_heading(name, headings)) is None:
                raise InputError(
                    f"`covariates` names {quoted(name)}, which is neither a file nor a column of {source.name} or of "
                    "the status table. Check the spelling."
                )
            chosen[position] = Covariate(*offered[position])
        return list(chosen.values()), headings
    if given is None or (isinstance(given, list | tuple | set) and not given):
        return [], headings
    table = _covariate_table(source, given)
    own = [column.heading for column in table.columns]
    if repeated := [heading for heading, count in Counter(own).items() if count > 1]:
        raise InputError(f"Several covariates are named {quoted(repeated[0])}. Rename or remove one.")
    left_out = {find_heading(name, own) for name in ignored}
    columns = [column for position, column in enumerate(table.columns) if position not in left_out]
    is_status = [column.origin == status.origin or is_status_heading(column.heading) for column in columns]
    if any(is_status):
        skipped = [column.heading for column in itertools.compress(columns, is_status)]
        source.notes.append(f"Not adjusted for, since it seems to be the status: {listed(skipped)}.")
    kept = [column for column, is_skipped in zip(columns, is_status, strict=True) if not is_skipped]
    return [Covariate(column, table.rows) for column in kept], headings + own


def _covariate_table(source: Source, given: Any) -> Joined:
    if is_path(given) or isinstance(given, pd.DataFrame | pd.Series):
        return samples.join(source, given, "covariates")
    values = as_array(given)
    if values.ndim not in (1, 2):
        raise InputError(
            f"covariates must be column names, a path, a DataFrame or an array, not this {type(given).__name__}."
        )
    samples.check_length(source, "covariates", len(values))
    columns = values.reshape(len(values), -1).T
    return Joined(
        [sequence_column(f"covariate_{at}", cells) for at, cells in enumerate(columns, 1)], np.arange(len(values))
    )


def _complete_samples(source: Source, trait: np.ndarray, covariates: list[Covariate]) -> np.ndarray:
    """Return the places of the samples that have a status and every covariate, and note the others."""
    complete = np.ones(len(trait), bool)
    for name, values in [("status", trait), *((quoted(each.name), each.values) for each in covariates)]:
        if len(lacking := np.flatnonzero(complete & np.isnan(values))):
            names = [source.samples[sample] for sample in lacking.tolist()]
            note = f"Dropped {counted(len(names), 'sample')} with no {name}: {listed(names)}."
            source.notes.append(warning(note) if len(names) > len(trait) / 10 else note)
            complete[lacking] = False
    return np.flatnonzero(complete)


def _without(genotypes: Genotypes, snps: list[str]) -> Genotypes:
    if not snps:
        return genotypes
    unwanted = set(snps)
    if unknown := unwanted.difference(genotypes.snps):
        raise InputError(
            f"`ignore` names {listed(sorted(unknown))}, but {genotypes.name} has no such SNP or column. "
            "Check the spelling."
        )
    kept = np.flatnonzero([snp not in unwanted for snp in genotypes.snps])
    if not len(kept):
        raise InputError(f"`ignore` leaves none of the SNPs of {genotypes.name}.")
    return genotypes.take_snps(kept)
