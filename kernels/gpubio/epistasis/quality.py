"""Which SNPs are too rare, too badly typed or too like a neighbour to search, and which may mislead."""

import numpy as np

from gpubio.epistasis import packing
from gpubio.epistasis.genotypes import ABSENT, Genotypes
from gpubio.epistasis.linkage import counts_alleles, linked_pairs, prune
from gpubio.runtime.jobs.job import Job

__all__ = ["failures", "linked_pairs", "missingness_differs"]

MISSINGNESS_ALPHA = 0.01


def failures(
    job: Job, genotypes: Genotypes, *, min_maf: float, min_call_rate: float, max_r2: float, ld_window: int
) -> np.ndarray:
    """For each SNP, "" or the first reason to leave it out. The trait plays no part, so this cannot bias a test."""
    samples = len(genotypes.trait)
    reasons = np.full(len(genotypes.snps), "", object)
    passes = counts_alleles(genotypes)
    if min_maf > 0 or min_call_rate > 0:
        counts = packing.count_codes(job.threads, genotypes.packed, np.ones(samples, bool))
        typed = samples - counts[packing.MISSING]
        for snp, codes in genotypes.wide.items():
            typed[snp] = np.count_nonzero(codes != ABSENT)
        minor_copies = counts[1] + 2 * np.minimum(counts[0], counts[2])
        is_rare = passes & (minor_copies / np.maximum(1, 2 * typed) < min_maf)
        is_sparse = typed / samples < min_call_rate
        reasons[is_rare] = "rare allele"
        reasons[is_sparse] = "low call rate"
        passes &= ~(is_rare | is_sparse)
    if max_r2 < 1:
        partners = prune(job, genotypes, passes, max_r2, ld_window)
        linked = np.flatnonzero(partners >= 0)
        reasons[linked] = [f"linked to {genotypes.snps[partner]}" for partner in partners[linked].tolist()]
    return reasons


def missingness_differs(
    cases_missing: np.ndarray, controls_missing: np.ndarray, cases: int, controls: int
) -> np.ndarray:
    """The SNPs whose share of missing calls differs by status, with Bonferroni's correction for all the SNPs.

    The test is Fisher's, doubling the smaller tail: a chi-square would raise false alarms over a handful of calls.
    """
    if not (cases_missing.any() or controls_missing.any()):
        return np.empty(0, np.intp)
    most_in_tail = MISSINGNESS_ALPHA / (2 * len(cases_missing))
    missing = cases_missing.astype(np.int64) + controls_missing.astype(np.int64)
    cases_are_worse = cases_missing.astype(np.int64) * (cases + controls) > missing * cases
    worse_missing = np.where(cases_are_worse, cases_missing, controls_missing).astype(np.int64)
    worse = np.where(cases_are_worse, cases, controls)
    # The 2 x 2 table: missing and typed in the worse typed class, then in the other.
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
        a = a + 1
        b = b - 1
        c = c - 1
        d = d + 1
        tail = tail + term
    return suspects[tail < most_in_tail]
