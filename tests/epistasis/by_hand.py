"""Studies built straight from arrays, so that tests of the statistics do not lean on the file readers."""

import numpy as np
import pandas as pd

from gpubio.epistasis.data import packing
from gpubio.epistasis.data.genotypes import ABSENT, Genotypes
from gpubio.runtime.jobs.job import Job


def study(calls, trait, snps=None, **fields):
    """``calls`` is samples x SNPs, negative where missing. A column with a code above 2 is wide."""
    calls = np.asarray(calls, np.int8)
    is_wide = calls.max(axis=0) > 2
    with Job("cpu", 1) as job:
        packed, _ = packing.pack(job.threads, np.where(is_wide, np.int8(0), calls))
    return Genotypes(
        name="test",
        snps=[f"s{snp}" for snp in range(calls.shape[1])] if snps is None else list(snps),
        samples=[str(sample) for sample in range(len(calls))],
        packed=packed,
        levels=lambda snp: [str(level) for level in range(max(3, calls[:, snp].max() + 1))],
        trait=np.asarray(trait, float),
        wide={snp: as_codes(calls[:, snp]) for snp in np.flatnonzero(is_wide).tolist()},
        **fields,
    )


def as_codes(calls):
    return np.where(calls < 0, ABSENT, calls.astype(int)).astype(np.uint8)


def random_calls(seed, samples, snps, missing=0.0, wide=0):
    """Calls, and a status with both classes."""
    rng = np.random.default_rng(seed)
    calls = rng.binomial(2, rng.uniform(0.05, 0.95, snps), (samples, snps))
    for snp in rng.permutation(snps)[:wide]:
        calls[:, snp] = rng.integers(0, rng.integers(4, 9), samples)
    calls[rng.random(calls.shape) < missing] = -1
    return calls, rng.permutation(samples) < rng.integers(1, samples)


def mdr_study(table):
    """From a DataFrame, or a tab-separated file, of 0/1/2 columns and then status."""
    table = table if isinstance(table, pd.DataFrame) else pd.read_csv(table, sep="\t")
    return study(table.iloc[:, :-1].fillna(-1).to_numpy(int), table.iloc[:, -1], table.columns[:-1])
