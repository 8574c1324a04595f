"""Quality control: choosing the SNPs and the samples to search, and dealing with missing calls."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpubio.epistasis.data import packing
from gpubio.epistasis.data.genotypes import ABSENT, Genotypes
from gpubio.epistasis.method.cross_validation import check_pairs
from gpubio.epistasis.options import SearchOptions
from gpubio.runtime.errors import InputError, counted, listed
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.notes import warning

SEARCHED = "searched"
BYTES_PER_TASK = 2**21
MISSINGNESS_ALPHA = 0.01
_HANDLING = {
    "draw": "were drawn from other samples, whatever their trait, that match at linked SNPs",
    "level": "count as one more genotype, as in Java MDR",
    "drop": "leave their sample out of each combination that holds the SNP",
    "impute": "were replaced by the SNP's commonest genotype",
    "complete": "removed their sample from the study",
}
_RISKS = {
    "level": "the search may find the genotyping batch and not the biology",
    "drop": "badly typed SNPs are favoured",
    "impute": "imputing makes the groups look different",
    "complete": "the samples that remain are biased",
}


@dataclass(frozen=True)
class Cleaned:
    genotypes: Genotypes
    samples: np.ndarray
    """The place of each sample among those that were read."""
    missing: np.ndarray
    """The number of calls that each SNP still lacks, with one row for the cases and one for the controls."""
    snp_table: pd.DataFrame | None
    """Each SNP that was read, with what became of it. This is None if no quality filter was asked for."""
    notes: list[str]
    undrawn: Genotypes | None = None
    """The genotypes before their missing calls were drawn, if any were."""


def restrict(genotypes: Genotypes, names: list[str], must_exist: bool) -> tuple[Genotypes, list[str]]:
    """Return the named SNPs in the study's order, and a note on any names that matched none."""
    places = {name: place for place, name in enumerate(genotypes.snps)}
    places = {name.casefold(): place for name, place in places.items()} | places
    found = {name: places.get(name, places.get(name.casefold())) for name in names}
    absent = [name for name, place in found.items() if place is None]
    if len(absent) == len(found) == 1 and not must_exist and re.search(r"[/\\]|\.[a-z]+$", absent[0]):
        raise InputError(f"There is no file {listed(absent)}, and {genotypes.name} has no SNP of that name.")
    if len(absent) == len(found) or (absent and must_exist):
        raise InputError(f"{genotypes.name} has no SNP {listed(absent)}; its SNPs are {listed(genotypes.snps)}.")
    notes = [f"{counted(len(absent), 'name')} of the SNP list matched none: {listed(absent)}."] if absent else []
    return genotypes.take_snps(np.unique([place for place in found.values() if place is not None])), notes


def clean(job: Job, genotypes: Genotypes, options: SearchOptions) -> Cleaned:
    notes = []
    snp_table = None
    samples = np.arange(len(genotypes.trait))
    if options.min_maf or options.min_call_rate or options.max_r2 < 1:
        reasons = reasons_to_drop(job, genotypes, options)
        snp_table = pd.DataFrame({"snp": list(genotypes.snps), "status": np.where(reasons == "", SEARCHED, reasons)})
        notes.append(f"{np.count_nonzero(reasons != ''):,} of {len(reasons):,} SNPs failed the quality filters.")
        genotypes = genotypes.take_snps(np.flatnonzero(reasons == ""))
    if len(genotypes.snps) < options.min_order:
        raise InputError(
            f"Order {options.min_order} needs that many SNPs, and there are {len(genotypes.snps)} to search."
        )

    missing = genotypes.count_missing(job.threads)
    undrawn = None
    if missing.any():
        from gpubio.epistasis.method import imputation

        notes += _notes_on_missing(genotypes, missing, options.missing)
        job.announce("missing calls")
        if options.missing == "draw":
            undrawn = genotypes
            genotypes = imputation.with_drawn(job, genotypes, options.seed)
            missing = np.zeros_like(missing)
        elif options.missing == "impute":
            genotypes = imputation.with_commonest(job, genotypes)
            missing = np.zeros_like(missing)
        elif options.missing == "complete":
            samples = _complete_samples(job, genotypes, options.matched)
            genotypes = genotypes.take_samples(job.threads, samples)
            missing = np.zeros_like(missing)
            notes.append(f"That leaves {genotypes.describe_samples()}.")
    return Cleaned(genotypes, samples, missing, snp_table, notes, undrawn)


def _notes_on_missing(genotypes: Genotypes, missing: np.ndarray, handling: str) -> list[str]:
    samples = len(genotypes.trait)
    cases = int(genotypes.trait.sum())
    share = missing.sum() / (samples * len(genotypes.snps))
    notes = [f"{counted(missing.sum(), 'missing call')} ({share:.2%}) {_HANDLING[handling]} (missing={handling!r})."]
    if not genotypes.is_quantitative:
        uneven = missingness_differs(missing[0], missing[1], cases, samples - cases)
        if len(uneven):
            names = listed([genotypes.snps[snp] for snp in uneven])
            fact = f"Cases and controls differ in how often {names} is missing"
            is_hidden = handling == "draw"
            notes.append(
                f"{fact}, which drawn calls hide." if is_hidden else warning(f"{fact}, so {_RISKS[handling]}.")
            )
    return notes


def _complete_samples(job: Job, genotypes: Genotypes, matched: bool) -> np.ndarray:
    """Return the places of the samples that have every call. A matched pair stays only if both do."""
    packed = genotypes.packed
    marks = np.empty((len(genotypes.packed), 1), np.uint8)

    def mark(first: int, last: int) -> None:
        marks[first:last, 0] = np.bitwise_or.reduce(packing.low_bit_where_missing(packed[first:last]), axis=1)

    job.threads.for_ranges(mark, len(packed), BYTES_PER_TASK // packed.shape[1])
    is_complete = packing.unpack(marks, len(genotypes.trait))[:, 0] == 0
    for codes in genotypes.wide.values():
        is_complete &= codes != ABSENT
    if matched:
        check_pairs(genotypes)
        is_complete = is_complete.reshape(-1, 2).all(axis=1).repeat(2)
    if len(set(genotypes.trait[is_complete].tolist())) < 2:
        raise InputError(
            f"Only {counted(is_complete.sum(), 'sample')} of {len(is_complete):,} have every call, too few to compare. "
            "Raise min_call_rate, or choose missing='draw'."
        )
    return np.flatnonzero(is_complete)


def reasons_to_drop(job: Job, genotypes: Genotypes, options: SearchOptions) -> np.ndarray:
    """Return for each SNP the first reason to leave it out, or "" if there is none.

    The trait plays no part in this, so it cannot bias a test.
    """
    from gpubio.epistasis.method.linkage import counts_alleles, prune

    samples = len(genotypes.trait)
    reasons = np.full(len(genotypes.snps), "", object)
    passes = counts_alleles(genotypes)
    if options.min_maf or options.min_call_rate:
        counts = packing.count_codes(job.threads, genotypes.packed, np.ones(samples, bool))
        typed = samples - counts[packing.MISSING]
        for snp, codes in genotypes.wide.items():
            typed[snp] = np.count_nonzero(codes != ABSENT)
        minor_copies = counts[1] + 2 * np.minimum(counts[0], counts[2])
        is_rare = passes & (minor_copies / np.maximum(1, 2 * typed) < options.min_maf)
        is_sparse = typed / samples < options.min_call_rate
        reasons[is_rare] = "rare allele"
        reasons[is_sparse] = "low call rate"
        passes &= ~(is_rare | is_sparse)
    if options.max_r2 < 1:
        partners = prune(job, genotypes, passes, options.max_r2, options.ld_window)
        linked = np.flatnonzero(partners >= 0)
        reasons[linked] = [f"linked to {genotypes.snps[partner]}" for partner in partners[linked].tolist()]
    return reasons


def missingness_differs(
    cases_missing: np.ndarray, controls_missing: np.ndarray, cases: int, controls: int
) -> np.ndarray:
    """Return the SNPs whose share of missing calls differs between cases and controls.

    The test is Fisher's, with the smaller tail doubled and with Bonferroni's correction for all the SNPs. A chi-square
    test would raise false alarms over a handful of calls.
    """
    if not (cases_missing.any() or controls_missing.any()):
        return np.empty(0, np.intp)
    most_in_tail = MISSINGNESS_ALPHA / (2 * len(cases_missing))
    missing = cases_missing.astype(np.int64) + controls_missing.astype(np.int64)
    cases_are_worse = cases_missing.astype(np.int64) * (cases + controls) > missing * cases
    worse_missing = np.where(cases_are_worse, cases_missing, controls_missing).astype(np.int64)
    worse = np.where(cases_are_worse, cases, controls)
    # The 2 x 2 table: a and b are the missing and typed calls of the worse class, and c and d those of the other.
    a = worse_missing
    b = worse - worse_missing
    c = missing - worse_missing
    d = cases + controls - worse - c
    log_factorial = np.concatenate([[0], np.log(np.arange(1, cases + controls + 1)).cumsum()])
    margins = log_factorial[cases] + log_factorial[controls] - log_factorial[-1]
    margins = margins + log_factorial[a + c] + log_factorial[b + d]
    chance = np.exp(margins - sum(log_factorial[cell] for cell in (a, b, c, d)))

    suspects = np.flatnonzero(chance < most_in_tail)
    a, b, c, d = (cell[suspects] for cell in (a, b, c, d))
    tail = term = chance[suspects]
    while (term > 1e-12 * most_in_tail).any():
        term = term * b * c / ((a + 1) * (d + 1))
        a += 1
        b -= 1
        c -= 1
        d += 1
        tail = tail + term
    return suspects[tail < most_in_tail]
