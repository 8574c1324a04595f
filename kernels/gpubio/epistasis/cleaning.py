"""Choosing the SNPs and samples to search, and dealing with missing calls."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpubio.epistasis import imputation, packing, quality
from gpubio.epistasis.genotypes import ABSENT, Genotypes
from gpubio.epistasis.options import Options
from gpubio.epistasis.problem import count_missing
from gpubio.epistasis.seating import check_pairs
from gpubio.runtime.errors import InputError, counted, listed
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.notes import warning

SEARCHED = "searched"
BYTES_PER_TASK = 2**21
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
    """Their places among the samples that were read."""
    missing: np.ndarray
    """As ``count_missing``."""
    verdicts: pd.DataFrame | None
    """snp and status, if a quality filter was asked for."""
    notes: list[str]
    undrawn: Genotypes | None = None
    """``genotypes`` before their missing calls were drawn, if any were."""


def restrict(genotypes: Genotypes, names: list[str], must_exist: bool) -> tuple[Genotypes, list[str]]:
    """The named SNPs, in the study's order, and notes."""
    places = {name: place for place, name in enumerate(genotypes.snps)}
    places = {name.casefold(): place for name, place in places.items()} | places
    found = {name: places.get(name, places.get(name.casefold())) for name in names}
    absent = [name for name, place in found.items() if place is None]
    if len(absent) == len(found) or (absent and must_exist):
        raise InputError(f"{genotypes.name} has no SNP {listed(absent)}; its SNPs are {listed(genotypes.snps)}.")
    notes = [f"{counted(len(absent), 'name')} of the SNP list matched none: {listed(absent)}."] if absent else []
    return genotypes.take_snps(np.unique([place for place in found.values() if place is not None])), notes


def clean(job: Job, genotypes: Genotypes, options: Options, seed: int) -> Cleaned:
    notes = []
    verdicts = None
    samples = np.arange(len(genotypes.trait))
    if options.min_maf or options.min_call_rate or options.max_r2 < 1:
        limits = {"min_maf": options.min_maf, "min_call_rate": options.min_call_rate, "max_r2": options.max_r2}
        reasons = quality.failures(job, genotypes, **limits, ld_window=options.ld_window)
        verdicts = pd.DataFrame({"snp": list(genotypes.snps), "status": np.where(reasons == "", SEARCHED, reasons)})
        notes.append(f"{np.count_nonzero(reasons != ''):,} of {len(reasons):,} SNPs failed the quality filters.")
        genotypes = genotypes.take_snps(np.flatnonzero(reasons == ""))
    if len(genotypes.snps) < options.min_order:
        raise InputError(
            f"Order {options.min_order} needs that many SNPs, and there are {len(genotypes.snps)} to search."
        )

    missing = count_missing(job, genotypes)
    undrawn = None
    if missing.any():
        notes += _notes_on_missing(genotypes, missing, options.missing)
        job.announce("missing calls")
        if options.missing == "draw":
            undrawn = genotypes
            genotypes = imputation.with_drawn(job, genotypes, seed)
            missing = np.zeros_like(missing)
        elif options.missing == "impute":
            genotypes = imputation.with_commonest(job, genotypes)
            missing = np.zeros_like(missing)
        elif options.missing == "complete":
            samples = _complete_samples(job, genotypes, options.matched)
            genotypes = genotypes.take_samples(job.threads, samples)
            missing = np.zeros_like(missing)
            notes.append(f"That leaves {genotypes.describe_samples()}.")
    return Cleaned(genotypes, samples, missing, verdicts, notes, undrawn)


def _notes_on_missing(genotypes: Genotypes, missing: np.ndarray, handling: str) -> list[str]:
    samples = len(genotypes.trait)
    cases = int(genotypes.trait.sum())
    share = missing.sum() / (samples * len(genotypes.snps))
    notes = [f"{counted(missing.sum(), 'missing call')} ({share:.2%}) {_HANDLING[handling]} (missing={handling!r})."]
    if not genotypes.is_quantitative:
        uneven = quality.missingness_differs(missing[0], missing[1], cases, samples - cases)
        if len(uneven):
            names = listed([genotypes.snps[snp] for snp in uneven])
            fact = f"Cases and controls differ in how often {names} is missing"
            is_hidden = handling == "draw"
            notes.append(
                f"{fact}, which drawn calls hide." if is_hidden else warning(f"{fact}, so {_RISKS[handling]}.")
            )
    return notes


def _complete_samples(job: Job, genotypes: Genotypes, matched: bool) -> np.ndarray:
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
