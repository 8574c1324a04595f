"""A study in memory: two bits a call, and the trait."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from gpubio.epistasis.data import packing
from gpubio.epistasis.data.packing import MISSING
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import counted

MOST_LEVELS = 63
ABSENT = 255
"""A missing call wherever codes take a whole byte."""


@dataclass(frozen=True, eq=False, repr=False)
class Genotypes:
    """A "SNP" is any categorical column, such as sex or centre. Its levels are coded from 0."""

    name: str
    snps: Sequence[str]
    samples: Sequence[str]
    packed: np.ndarray
    """uint8, ceil(samples / 4) x SNPs: see ``packing``. Codes 0 to 2, or MISSING. All 0 for a wide column."""
    levels: Callable[[int], Sequence[str]]
    """The names of a SNP's codes, such as ("GG", "AG", "AA"). A function, since few are ever needed."""
    trait: np.ndarray
    """float64, never NaN. For a case-control study, 1 and 0."""
    is_quantitative: bool = False
    wide: Mapping[int, np.ndarray] = field(default_factory=dict)
    """The columns of 4 to MOST_LEVELS levels: uint8 codes, or ABSENT."""
    biallelic: np.ndarray | None = None
    """Which SNPs' codes count the copies of one allele. None means all."""
    chromosomes: np.ndarray | None = None
    """A number for each SNP's chromosome, if the file gave any."""
    covariates: pd.DataFrame | None = None
    """float64, never NaN; a row for each sample, with text coded as 0/1 columns."""
    notes: tuple[str, ...] = ()
    inputs: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The name and SHA-256 of each file that was read."""
    read_with: Mapping[str, object] = field(default_factory=dict)
    """The columns that were named, for the record of a run."""

    def __repr__(self) -> str:
        return f"{self.name}: {counted(len(self.snps), 'SNP')} x {self.describe_samples()}"

    def describe_samples(self) -> str:
        if self.is_quantitative:
            return f"{counted(len(self.trait), 'sample')} (quantitative trait)"
        cases = int(self.trait.sum())
        classes = f"{counted(cases, 'case')}, {counted(len(self.trait) - cases, 'control')}"
        return f"{counted(len(self.trait), 'sample')} ({classes})"

    @property
    def is_case(self) -> np.ndarray:
        """All true for a quantitative trait."""
        return np.ones(len(self.trait), bool) if self.is_quantitative else self.trait == 1

    def codes(self, snps: Sequence[int] | np.ndarray) -> np.ndarray:
        """uint8, samples x ``snps``, ABSENT where missing."""
        codes = packing.unpack(self.packed[:, snps], len(self.trait))
        codes[codes == MISSING] = ABSENT
        if self.wide:
            for place, snp in enumerate(snps):
                if snp in self.wide:
                    codes[:, place] = self.wide[snp]
        return codes

    def take_snps(self, snps: np.ndarray) -> "Genotypes":
        positions = snps.tolist()
        levels = self.levels
        return replace(
            self,
            snps=[self.snps[snp] for snp in positions],
            packed=self.packed.take(snps, axis=1),
            levels=lambda snp: levels(positions[snp]),
            wide={place: self.wide[snp] for place, snp in enumerate(positions) if snp in self.wide},
            biallelic=None if self.biallelic is None else self.biallelic[snps],
            chromosomes=None if self.chromosomes is None else self.chromosomes[snps],
        )

    def take_samples(self, threads: Threads, samples: np.ndarray) -> "Genotypes":
        return replace(
            self,
            samples=[self.samples[sample] for sample in samples.tolist()],
            packed=packing.take_samples(threads, self.packed, samples),
            trait=self.trait[samples],
            wide={snp: codes[samples] for snp, codes in self.wide.items()},
            covariates=None if self.covariates is None else self.covariates.iloc[samples],
        )
