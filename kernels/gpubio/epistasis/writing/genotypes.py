"""The few SNPs that a result keeps, as the files of a saved folder and as MDR text."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpubio.epistasis.data import packing
from gpubio.epistasis.data.genotypes import ABSENT, Genotypes
from gpubio.epistasis.method.cells import MISSING_NAME
from gpubio.runtime.files.result_folders import Saved

COVARIATE_PREFIX = "covariate:"


@dataclasses.dataclass(frozen=True)
class KeptGenotypes:
    """The SNPs of the listed models, in all samples."""

    searched: Genotypes
    undrawn: Genotypes | None
    """The same SNPs before their missing calls were drawn, if any were."""

    @classmethod
    def of(cls, searched: Genotypes, undrawn: Genotypes | None, snps: np.ndarray) -> "KeptGenotypes":
        return cls(_only(searched, snps), undrawn and _only(undrawn, snps))

    @classmethod
    def from_saved(cls, saved: Saved) -> "KeptGenotypes":
        calls = saved.arrays["calls"]
        is_drawn = saved.arrays.get("drawn")
        undrawn = None if is_drawn is None else _saved_genotypes(saved, np.where(is_drawn, ABSENT, calls))
        return cls(_saved_genotypes(saved, calls), undrawn)

    @property
    def as_called(self) -> Genotypes:
        """The genotypes with no drawn calls."""
        return self.undrawn or self.searched

    def saved_tables(self, fold: np.ndarray) -> dict[str, pd.DataFrame]:
        genotypes = self.searched
        samples = pd.DataFrame({"sample": list(genotypes.samples), "trait": genotypes.trait, "fold": fold + 1})
        if genotypes.covariates is not None:
            samples = samples.join(genotypes.covariates.reset_index(drop=True).add_prefix(COVARIATE_PREFIX))
        rows = [
            (snp, name, code, level)
            for snp, name in enumerate(genotypes.snps)
            for code, level in enumerate(genotypes.levels(snp))
        ]
        return {"samples": samples, "levels": pd.DataFrame(rows, columns=["column", "snp", "code", "genotype"])}

    def saved_arrays(self) -> dict[str, np.ndarray]:
        snps = np.arange(len(self.searched.snps))
        arrays = {"calls": self.searched.codes(snps)}
        if self.undrawn:
            arrays["drawn"] = self.undrawn.codes(snps) == ABSENT
        return arrays


def mdr_table(genotypes: Genotypes, attributes: Sequence[pd.Series]) -> pd.DataFrame:
    """Return the table of an MDR text file: the SNPs, the constructed attributes, and last the trait."""
    columns = {}
    for snp, codes in enumerate(genotypes.codes(np.arange(len(genotypes.snps))).T):
        levels = np.array([*genotypes.levels(snp), MISSING_NAME], object)
        columns[genotypes.snps[snp]] = levels[np.where(codes == ABSENT, -1, codes.astype(int))]
    for attribute in attributes:
        columns[f"MDR({attribute.name})"] = attribute.map({1: "1", 0: "0"}).fillna(MISSING_NAME).to_numpy(object)
    heading = "MDR(status)" if "status" in columns else "status"
    columns[heading] = genotypes.trait if genotypes.is_quantitative else genotypes.trait.astype(np.int64)
    return pd.DataFrame(columns)


def _only(genotypes: Genotypes, snps: np.ndarray) -> Genotypes:
    """Return these SNPs, without any reference that would keep the whole study in memory."""
    few = genotypes.take_snps(snps)
    levels = [tuple(few.levels(snp)) for snp in range(len(snps))]
    return dataclasses.replace(few, levels=levels.__getitem__)


def _saved_genotypes(saved: Saved, calls: np.ndarray) -> Genotypes:
    samples = saved.tables["samples"]
    findings = saved.run.findings
    by_column = saved.tables["levels"].groupby("column")["genotype"].agg(tuple).to_dict()
    levels = [by_column.get(snp, ()) for snp in range(len(findings["kept_snps"]))]
    if calls.shape != (len(samples), len(levels)) or ((calls != ABSENT) & (calls >= list(map(len, levels)))).any():
        raise ValueError("its tables and its genotypes do not belong together")
    is_wide = np.array([len(names) > 3 for names in levels])
    covariates = samples.iloc[:, 3:].rename(columns=lambda name: name.removeprefix(COVARIATE_PREFIX))
    return Genotypes(
        name=saved.run.inputs["genotypes"]["name"],
        snps=findings["kept_snps"],
        samples=samples["sample"].tolist(),
        packed=packing.pack_codes(np.where(is_wide, 0, np.minimum(calls, packing.MISSING))),
        levels=levels.__getitem__,
        trait=samples["trait"].to_numpy(),
        is_quantitative=findings["is_quantitative"],
        wide={int(snp): calls[:, snp] for snp in np.flatnonzero(is_wide)},
        covariates=covariates if covariates.shape[1] else None,
    )
