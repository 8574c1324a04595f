"""Choosing the genes and samples to analyse: the user's lists, the transform, cleaning, and the filters."""

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpubio.coexpression.method.statistics import row_medians
from gpubio.coexpression.method.transforms import Transformed, transformed
from gpubio.coexpression.options import DataOptions
from gpubio.coexpression.reading.dates import notes_on_dates
from gpubio.coexpression.reading.expression import Expression
from gpubio.coexpression.reading.selection import refuse_odd_samples
from gpubio.runtime.compute.jit import summing_kernel
from gpubio.runtime.errors import InputError, counted, listed
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.notes import warning

FEWEST = 4
VALUES_PER_TASK = 2**18

# What became of each gene: the status column of the gene table.
ANALYSED = "analysed"
NO_EDGES = "no edges"
NOT_LISTED = "not in gene list"
TOO_MANY_MISSING = "too many missing"
CONSTANT = "constant"
FILTERED = "filtered out"
RARELY_SEEN = "rarely seen"


@dataclass(frozen=True)
class Selection:
    status: np.ndarray
    """For every gene of the input."""
    filter_scores: np.ndarray | None
    samples: list[str]
    values: np.ndarray
    """The analysed genes in the analysed samples."""
    findings: dict[str, Any]
    """How the values were transformed."""
    notes: list[str]


def select(
    job: Job, expression: Expression, options: DataOptions, gene_list: list[str] | None, exclude_samples: Iterable[str]
) -> Selection:
    notes: list[str] = []
    status = np.full(len(expression.genes), ANALYSED, object)
    if gene_list is not None:
        status[~_listed_genes(expression, gene_list, notes)] = NOT_LISTED
    allowed = _allowed_samples(expression, exclude_samples)
    if min(wanted := np.count_nonzero(status == ANALYSED), allowed.sum()) < FEWEST:
        raise InputError(f"A network needs {FEWEST} genes and {FEWEST} samples; this is {wanted} x {allowed.sum()}.")
    expression = _only_samples(job, expression, allowed)
    if expression._may_hold_annotation and not options.keep_odd_samples:
        refuse_odd_samples(expression)

    # Libraries are sized by all genes, and not only by those of a list.
    scaled = transformed(job.threads, expression, options.transform)
    notes += scaled.notes
    status[scaled.is_rare & (status == ANALYSED)] = RARELY_SEEN
    wanted = np.count_nonzero(status == ANALYSED)

    samples = np.ones(len(expression.samples), bool)
    scores = None
    values, variances = _clean(job, expression.name, scaled, status, samples)
    count = math.ceil(round(options.keep * wanted, 9)) if options.keep <= 1 else int(options.keep)
    if count < len(values):
        if count < FEWEST:
            raise InputError(f"keep={options.keep:g} leaves {counted(count, 'gene')}; a network needs {FEWEST}.")
        rows = np.flatnonzero(status == ANALYSED)
        scores = np.full(len(status), np.nan)
        scores[rows] = variances if options.gene_filter == "variance" else _filter_scores(job, values, options, notes)
        ranking = np.argsort(scores[rows] if options.gene_filter == "entropy" else -scores[rows], kind="stable")
        status[rows[ranking[count:]]] = FILTERED
        values, _ = _clean(job, expression.name, scaled, status, samples)

    for reason in (TOO_MANY_MISSING, CONSTANT):
        if dropped := [expression.genes[gene] for gene in np.flatnonzero(status == reason)]:
            notes.append(f"Dropped {counted(len(dropped), 'gene')} ({reason}): {listed(dropped)}.")
    if dropped := [expression.samples[sample] for sample in np.flatnonzero(~samples)]:
        notes.append(
            warning(f"Dropped {counted(len(dropped), 'sample')} with half or more missing: {listed(dropped)}.")
        )
    if values.shape[1] < 15:
        notes.append(warning(f"With {values.shape[1]} samples, correlations are mostly noise; 15 or more are advised."))
    names = list(itertools.compress(expression.samples, samples))
    return Selection(status, scores, names, values, scaled.findings, notes)


@summing_kernel
def entropy(values: np.ndarray) -> np.ndarray:
    """Of each gene's shares |x| / sum |x|, a missing value counting as the gene's mean."""
    result = np.empty(len(values))
    for gene in range(len(values)):
        row = values[gene]
        count = 0
        total = 0.0
        for value in row:
            count = count + (value == value)
            total = total + (value if value == value else 0.0)
        mean = total / count
        total = 0.0
        weighted = 0.0
        for value in row:
            size = abs(value if value == value else mean)
            total = total + size
            weighted = weighted + (size * math.log(size) if size else 0.0)
        result[gene] = math.log(total) - weighted / total if total else math.log(len(row))
    return result


def median_absolute_deviation(values: np.ndarray) -> np.ndarray:
    return row_medians(np.abs(values - row_medians(values)[:, None]))


def _listed_genes(expression: Expression, gene_list: list[str], notes: list[str]) -> np.ndarray:
    wanted = {name.casefold(): name for name in gene_list}
    names = [
        (gene.casefold(), alt.casefold()) for gene, alt in zip(expression.genes, expression.alt_names, strict=True)
    ]
    found = np.array([gene in wanted or alt in wanted for gene, alt in names])
    if found.sum() < FEWEST:
        raise InputError(
            f"Only {found.sum()} of the listed genes ({listed(gene_list, 3)}) are in {expression.name}, whose IDs "
            f"look like {listed(expression.genes[:3])}. A network needs {FEWEST}."
        )
    known = {name for pair in names for name in pair}
    if absent := [name for key, name in wanted.items() if key not in known]:
        notes.append(f"{counted(len(absent), 'name')} of the gene list matched no gene: {listed(absent)}.")
        notes += notes_on_dates(gene_list, "names of the gene list")
    return found


def _allowed_samples(expression: Expression, exclude_samples: Iterable[str]) -> np.ndarray:
    excluded = set(exclude_samples)
    if unknown := sorted(excluded - set(expression.samples)):
        raise InputError(f"Cannot exclude {listed(unknown)}: the samples are {listed(expression.samples)}.")
    return np.array([sample not in excluded for sample in expression.samples])


def _only_samples(job: Job, expression: Expression, allowed: np.ndarray) -> Expression:
    values = _subset(job, expression.values, np.arange(len(expression.genes)), allowed)
    return replace(expression, samples=tuple(itertools.compress(expression.samples, allowed)), values=values)


def _clean(
    job: Job, name: str, scaled: Transformed, status: np.ndarray, samples: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Drop bad genes and samples, in ``status`` and ``samples``, until none is left. Returns values and variances."""
    scaled_row = np.cumsum(~scaled.is_rare) - 1
    while True:
        rows = np.flatnonzero(status == ANALYSED)
        if min(len(rows), samples.sum()) < FEWEST:
            raise InputError(
                f"{name}: dropping what is rarely seen, constant or half missing leaves {counted(len(rows), 'gene')} x "
                f"{counted(samples.sum(), 'sample')}. A network needs {FEWEST} of each."
            )
        values = _subset(job, scaled.values, scaled_row[rows], samples)
        present, variances, largest = survey = np.empty((3, len(values)))
        job.threads.for_ranges(
            functools.partial(_survey, values, survey), len(values), VALUES_PER_TASK // samples.sum()
        )
        sparse = (present < FEWEST) | (2 * present <= values.shape[1])
        constant = ~sparse & (variances <= (1e-10 * largest.max()) ** 2)
        status[rows[sparse]] = TOO_MANY_MISSING
        status[rows[constant]] = CONSTANT

        good = ~(sparse | constant)
        # A sample can be bad only if the genes that have gaps are many enough.
        gappy = good & (present < values.shape[1])
        missing = (
            np.isnan(values)[gappy].sum(axis=0) if gappy.sum() > good.sum() / 2 - FEWEST else np.zeros(samples.sum())
        )
        bad_samples = (2 * missing >= good.sum()) | (good.sum() - missing < FEWEST)
        if good.sum() >= FEWEST:
            samples[np.flatnonzero(samples)[bad_samples]] = False
        if good.all() and not bad_samples.any():
            return values, variances


def _subset(job: Job, values: np.ndarray, rows: np.ndarray, samples: np.ndarray) -> np.ndarray:
    if len(rows) == len(values) and samples.all():
        return values
    subset = np.empty((len(rows), samples.sum()))
    columns = slice(None) if samples.all() else samples
    job.threads.for_ranges(
        lambda first, last: np.copyto(subset[first:last], values[rows[first:last]][:, columns]),
        len(rows),
        VALUES_PER_TASK // values.shape[1],
    )
    subset.flags.writeable = False
    return subset


@summing_kernel
def _survey(values: np.ndarray, survey: np.ndarray, first: int, last: int) -> None:
    """Each gene's count of values, variance, and largest absolute value."""
    for gene in range(first, last):
        row = values[gene]
        count = 0
        total = 0.0
        squares = 0.0
        largest = 0
        bits = row.view(np.int64)  # absolute values order as their bits do, and integers' maximum vectorises
        for s in range(len(row)):
            is_present = row[s] == row[s]
            count = count + is_present
            total = total + (row[s] if is_present else 0.0)
            largest = max(largest, bits[s] & 0x7FFF_FFFF_FFFF_FFFF if is_present else 0)
        mean = total / count
        for s in range(len(row)):
            squares += (row[s] - mean) * (row[s] - mean) if row[s] == row[s] else 0.0
        survey[0, gene] = count
        survey[1, gene] = squares / (count - 1)
        survey[2].view(np.int64)[gene] = largest


def _filter_scores(job: Job, values: np.ndarray, options: DataOptions, notes: list[str]) -> np.ndarray:
    score = entropy if options.gene_filter == "entropy" else median_absolute_deviation
    scores = np.empty(len(values))
    step = VALUES_PER_TASK // values.shape[1]
    job.threads.for_ranges(lambda a, b: np.copyto(scores[a:b], score(values[a:b])), len(values), step)
    if score is entropy and (values[:: max(1, len(values) // 200)] < 0).any():
        notes.append(
            warning("Entropy ignores sign, so it means little for negative values. Filter by variance instead.")
        )
    return scores
