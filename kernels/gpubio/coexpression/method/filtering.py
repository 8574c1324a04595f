"""Dropping the genes and samples that cannot be used, and keeping the most variable genes."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubio.coexpression.data import ANALYSED, CONSTANT, FEWEST, FILTERED, RARELY_SEEN, TOO_MANY_MISSING, Expression
from gpubio.coexpression.method.statistics import row_medians
from gpubio.coexpression.method.transforms import Transformed, transformed
from gpubio.coexpression.options import DataOptions
from gpubio.runtime.compute.jit import summing_kernel
from gpubio.runtime.errors import InputError, counted, listed
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.notes import warning

ADVISED_SAMPLES = 15
VALUES_PER_TASK = 2**18


@dataclass(frozen=True)
class Filtered:
    status: np.ndarray
    """What became of each gene of the input."""
    scores: np.ndarray | None
    """Each gene's score under ``gene_filter``, if that dropped any."""
    samples: list[str]
    values: np.ndarray
    """The analysed genes in the analysed samples."""
    findings: dict[str, Any]
    """How the values were transformed."""
    notes: list[str]


def filter_genes(job: Job, expression: Expression, status: np.ndarray, options: DataOptions) -> Filtered:
    """Transform the values, and then clean and filter the genes whose ``status`` is ANALYSED. ``status`` is updated."""
    # The size factors come from all genes, and not only from those of a gene list.
    scaled = transformed(job.threads, expression, options.transform)
    notes = list(scaled.notes)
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
    if (left := values.shape[1]) < ADVISED_SAMPLES:
        notes.append(
            warning(f"With {left} samples, correlations are mostly noise; {ADVISED_SAMPLES} or more are advised.")
        )
    names = list(itertools.compress(expression.samples, samples))
    return Filtered(status, scores, names, values, scaled.findings, notes)


@summing_kernel
def entropy(values: np.ndarray) -> np.ndarray:
    """Return the entropy of each gene's shares |x| / sum |x|. A missing value counts as the gene's mean."""
    result = np.empty(len(values))
    for gene in range(len(values)):
        row = values[gene]
        count = 0
        total = 0.0
        for value in row:
            count += value == value
            total += value if value == value else 0.0
        mean = total / count
        total = 0.0
        weighted = 0.0
        for value in row:
            size = abs(value if value == value else mean)
            total += size
            weighted += size * math.log(size) if size else 0.0
        result[gene] = math.log(total) - weighted / total if total else math.log(len(row))
    return result


def median_absolute_deviation(values: np.ndarray) -> np.ndarray:
    return row_medians(np.abs(values - row_medians(values)[:, None]))


def _clean(
    job: Job, name: str, scaled: Transformed, status: np.ndarray, samples: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Drop genes that are constant or half missing, and samples that are half missing, as R's goodSamplesGenes does.

    ``status`` and the mask ``samples`` are updated. Returns the values that are left, and each row's variance.
    """
    scaled_row = np.cumsum(~scaled.is_rare) - 1
    while True:
        rows = np.flatnonzero(status == ANALYSED)
        if min(len(rows), samples.sum()) < FEWEST:
            raise InputError(
                f"{name}: dropping what is rarely seen, constant or half missing leaves {counted(len(rows), 'gene')} x "
                f"{counted(samples.sum(), 'sample')}. A network needs {FEWEST} of each."
            )
        values = subset(job, scaled.values, scaled_row[rows], samples)
        summary = np.empty((3, len(values)))
        present, variances, largest = summary
        job.threads.for_ranges(
            functools.partial(_describe_genes, values, summary), len(values), VALUES_PER_TASK // samples.sum()
        )
        sparse = (present < FEWEST) | (2 * present <= values.shape[1])
        constant = ~sparse & (variances <= (1e-10 * largest.max()) ** 2)
        status[rows[sparse]] = TOO_MANY_MISSING
        status[rows[constant]] = CONSTANT

        good = ~(sparse | constant)
        # A sample can be bad only if enough genes have missing values.
        incomplete = good & (present < values.shape[1])
        missing = (
            np.isnan(values)[incomplete].sum(axis=0)
            if incomplete.sum() > good.sum() / 2 - FEWEST
            else np.zeros(samples.sum())
        )
        bad_samples = (2 * missing >= good.sum()) | (good.sum() - missing < FEWEST)
        if good.sum() >= FEWEST:
            samples[np.flatnonzero(samples)[bad_samples]] = False
        if good.all() and not bad_samples.any():
            return values, variances


def subset(job: Job, values: np.ndarray, rows: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Return the ascending ``rows`` in the columns that the mask ``samples`` marks, read-only."""
    if len(rows) == len(values) and samples.all():
        return values
    part = np.empty((len(rows), samples.sum()))
    columns = slice(None) if samples.all() else samples
    job.threads.for_ranges(
        lambda first, last: np.copyto(part[first:last], values[rows[first:last]][:, columns]),
        len(rows),
        VALUES_PER_TASK // values.shape[1],
    )
    part.flags.writeable = False
    return part


@summing_kernel
def _describe_genes(values: np.ndarray, summary: np.ndarray, first: int, last: int) -> None:
    """Fill the three rows of ``summary`` with each gene's number of values, variance and largest absolute value."""
    for gene in range(first, last):
        row = values[gene]
        count = 0
        total = 0.0
        squares = 0.0
        largest = 0
        bits = row.view(np.int64)  # absolute values sort as their bits do, and a maximum of integers vectorises
        for s in range(len(row)):
            is_present = row[s] == row[s]
            count += is_present
            total += row[s] if is_present else 0.0
            largest = max(largest, bits[s] & 0x7FFF_FFFF_FFFF_FFFF if is_present else 0)
        mean = total / count
        for s in range(len(row)):
            squares += (row[s] - mean) * (row[s] - mean) if row[s] == row[s] else 0.0
        summary[0, gene] = count
        summary[1, gene] = squares / (count - 1)
        summary[2].view(np.int64)[gene] = largest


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
