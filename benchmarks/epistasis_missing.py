"""False positives and power of each way to treat missing calls.

python -m benchmarks.epistasis_missing [STUDIES]

A study has 500 cases, 500 controls and 60 SNPs, of which the first six are badly typed. Single SNPs and pairs are
searched with 19 permutations, so p is 0.05 if the best model beats them all.
"""

import sys
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from gpubio import DataWarning, epistasis
from gpubio.runtime.options import options_of

MODES = options_of(epistasis.search)["missing"].choices

PEOPLE = 1000
SNPS = 60
BADLY_TYPED = 6
PERMUTATIONS = 19
HERITABILITY = 0.02

Study = tuple[np.ndarray, np.ndarray]
"""Calls, -1 where missing, and status."""


def batch(seed: int) -> Study:
    """Cases lack 8% of the six SNPs' calls, and controls 0.5%."""
    return _with_gaps(seed, *_unlinked(seed), 0.08)


def linked_batch(seed: int, in_cases: float = 0.2) -> Study:
    """Cases lack 20%, and each of the six has a partner, far down the table, with which its r squared is about 0.9."""
    calls, status = _unlinked(seed)
    random = np.random.default_rng([seed, 1])
    other = random.permuted(calls[:, :BADLY_TYPED], axis=0)
    calls[:, -BADLY_TYPED:] = np.where(random.random(other.shape) < 0.05, other, calls[:, :BADLY_TYPED])
    return _with_gaps(seed, calls, status, in_cases)


def failed_block(seed: int) -> Study:
    """The six are one block of linked SNPs, which fails whole in 20% of the cases and 0.5% of the controls."""
    calls, status = _unlinked(seed)
    random = np.random.default_rng([seed, 1])
    founder = random.binomial(2, 0.4, (PEOPLE, 1))
    other = random.binomial(2, 0.4, (PEOPLE, BADLY_TYPED))
    calls[:, :BADLY_TYPED] = np.where(random.random(other.shape) < 0.03, other, founder)
    calls[random.random(PEOPLE) < np.where(status, 0.2, 0.005), :BADLY_TYPED] = -1
    return calls, status


def by_genotype(seed: int) -> Study:
    """Half of the six SNPs' heterozygotes fail, in cases and controls alike."""
    calls, status = _unlinked(seed)
    random = np.random.default_rng([seed, 1])
    own = calls[:, :BADLY_TYPED]
    own[(own == 1) & (random.random(own.shape) < 0.5)] = -1
    return calls, status


def at_random(seed: int) -> Study:
    """The six SNPs lack 30% of their calls, whatever the status and the genotype."""
    return _with_gaps(seed, *_unlinked(seed), 0.3, 0.3)


def planted(seed: int, first: int) -> Study:
    """As ``batch``, with an interacting pair in the columns from ``first``."""
    frame = epistasis.simulate(snps=SNPS, cases=500, controls=500, heritability=HERITABILITY, seed=seed)
    status = frame.pop("status").to_numpy()
    pair = frame.attrs["planted"]
    others = frame.columns.drop(pair).tolist()
    return _with_gaps(seed, frame[others[:first] + pair + others[first:]].to_numpy(copy=True), status, 0.08)


def _unlinked(seed: int) -> Study:
    random = np.random.default_rng(seed)
    return random.binomial(2, random.uniform(0.1, 0.5, SNPS), (PEOPLE, SNPS)), np.arange(PEOPLE) < PEOPLE // 2


def _with_gaps(seed: int, calls: np.ndarray, status: np.ndarray, in_cases: float, in_controls: float = 0.005) -> Study:
    draws = np.random.default_rng([seed, 2]).random((PEOPLE, BADLY_TYPED))
    calls[:, :BADLY_TYPED][draws < np.where(status, in_cases, in_controls)[:, None]] = -1
    return calls, status


def best_model(study: Study, seed: int, **options: object) -> tuple[list[int], float]:
    """Its SNPs' columns, and its p-value."""
    given: dict = {"max_order": 2, "permutations": PERMUTATIONS, "seed": seed, "threads": 1, "device": "cpu"} | options
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        found = epistasis.search(study[0], status=study[1], progress=False, **given)
    return [int(name.removeprefix("snp_")) - 1 for name in found.best], found.summary.query("is_best")["p_value"].item()


def main(studies: int) -> None:
    def share(make: Callable[[int], Study], counts: Callable[[list[int], float], bool], **options: int) -> list[str]:
        made = [make(seed) for seed in range(studies)]
        hits = (
            [counts(*best_model(study, seed, missing=mode, **options)) for seed, study in enumerate(made)]
            for mode in MODES
        )
        return [f"{np.mean(own):.1%}" for own in hits]

    rows = {
        f"p <= 0.05, {make.__name__}": share(make, lambda _, p: p <= 0.05)
        for make in (batch, linked_batch, failed_block, by_genotype)
    }
    rows["best pair holds a badly typed SNP (19.2% by chance)"] = share(
        at_random, lambda snps, _: min(snps) < BADLY_TYPED, min_order=2, permutations=0
    )
    for name, first in (("well typed", BADLY_TYPED), ("badly typed", 0)):
        rows[f"power, {name} pair"] = share(
            lambda seed, first=first: planted(seed, first),  # type: ignore[misc]
            lambda snps, p, first=first: snps == [first, first + 1] and p <= 0.05,  # type: ignore[misc]
        )
    print(pd.DataFrame(rows, index=MODES).T.to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
