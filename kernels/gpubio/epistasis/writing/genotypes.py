"""The few SNPs that a result keeps, with its samples, as tables and an array."""

import dataclasses

import numpy as np
import pandas as pd

from gpubio.epistasis.data import packing
from gpubio.epistasis.data.genotypes import ABSENT, Genotypes
from gpubio.runtime.files.result_folders import Saved

COVARIATE_PREFIX = "covariate:"


@dataclasses.dataclass(frozen=True)
class Excerpt:
    searched: Genotypes
    undrawn: Genotypes | None
    """The same before missing calls were drawn, if any were."""

    @property
    def as_called(self) -> Genotypes:
        return self.undrawn or self.searched


def excerpt(genotypes: Genotypes, snps: np.ndarray, undrawn: Genotypes | None) -> Excerpt:
    return Excerpt(_only(genotypes, snps), undrawn and _only(undrawn, snps))


def _only(genotypes: Genotypes, snps: np.ndarray) -> Genotypes:
    """These SNPs, with nothing that would keep the whole study in memory."""
    few = genotypes.take_snps(snps)
    levels = [tuple(few.levels(snp)) for snp in range(len(snps))]
    return dataclasses.replace(few, levels=levels.__getitem__)


def to_saved(kept: Excerpt, fold: np.ndarray) -> tuple[dict[str, pd.DataFrame], dict[str, np.ndarray]]:
    genotypes = kept.searched
    samples = pd.DataFrame({"sample": list(genotypes.samples), "trait": genotypes.trait, "fold": fold + 1})
    if genotypes.covariates is not None:
        samples = samples.join(genotypes.covariates.reset_index(drop=True).add_prefix(COVARIATE_PREFIX))
    snps = range(len(genotypes.snps))
    rows = [(snp, genotypes.snps[snp], code, name) for snp in snps for code, name in enumerate(genotypes.levels(snp))]
    levels = pd.DataFrame(rows, columns=["column", "snp", "code", "genotype"])
    arrays = {"calls": genotypes.codes(list(snps))}
    if kept.undrawn:
        arrays["drawn"] = kept.undrawn.codes(list(snps)) == ABSENT
    return {"samples": samples, "levels": levels}, arrays


def from_saved(saved: Saved) -> tuple[Excerpt, np.ndarray]:
    calls = saved.arrays["calls"]
    is_drawn = saved.arrays.get("drawn")
    undrawn = None if is_drawn is None else _genotypes(saved, np.where(is_drawn, ABSENT, calls))
    return Excerpt(_genotypes(saved, calls), undrawn), saved.tables["samples"]["fold"].to_numpy() - 1


def _genotypes(saved: Saved, calls: np.ndarray) -> Genotypes:
    samples = saved.tables["samples"]
    found = saved.run.findings
    by_column = saved.tables["levels"].groupby("column")["genotype"].agg(tuple).to_dict()
    levels = [by_column.get(snp, ()) for snp in range(len(found["kept_snps"]))]
    if calls.shape != (len(samples), len(levels)) or ((calls != ABSENT) & (calls >= list(map(len, levels)))).any():
        raise ValueError("its tables and its genotypes do not belong together")
    is_wide = np.array([len(names) > 3 for names in levels])
    covariates = samples.iloc[:, 3:].rename(columns=lambda name: name.removeprefix(COVARIATE_PREFIX))
    return Genotypes(
        saved.run.inputs["genotypes"]["name"],
        found["kept_snps"],
        samples["sample"].tolist(),
        packing.pack_codes(np.where(is_wide, 0, np.minimum(calls, packing.MISSING))),
        levels.__getitem__,
        samples["trait"].to_numpy(),
        found["is_quantitative"],
        {int(snp): calls[:, snp] for snp in np.flatnonzero(is_wide)},
        covariates=covariates if covariates.shape[1] else None,
    )
