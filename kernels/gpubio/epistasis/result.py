"""The result of an MDR search."""

import copy
import functools
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpubio.epistasis.data.genotypes import ABSENT
from gpubio.epistasis.data.layout import HIGH, LOW
from gpubio.epistasis.method.cells import MISSING_NAME, Fit, fit_cells
from gpubio.epistasis.method.cross_validation import Outcome, rule_of, scored_values
from gpubio.epistasis.options import HIGHEST_ORDER, Options
from gpubio.epistasis.writing import genotypes
from gpubio.runtime import checks, results
from gpubio.runtime.errors import InputError, counted, listed, quoted
from gpubio.runtime.files import inputs, output
from gpubio.runtime.files.names import join_names, names_of
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.result_folders import Saved, write_saved
from gpubio.runtime.files.runs import Run

ARRAYS = ("calls.npy", "drawn.npy")
TABLES = ("summary", "top", "folds", "null", "snps")
FILES = (*(f"{name}.tsv" for name in (*TABLES, "cells", "interactions", "samples", "levels")), *ARRAYS)
ENTROPY_SNPS = 10
MOST_ENTROPY_SNPS = 200
INTERACTION_TESTS = 20

Model = int | str | Iterable[str] | None


class Models:
    """The best models of each order. Made by ``search`` or ``gpubio.load``, and never changed: tables are copies.

    A ``model`` argument is None for the best of all, an order for that order's best, or SNPs of the listed models,
    as a list or joined by commas.
    """

    def __init__(self, run: Run, tables: dict[str, Any], kept: genotypes.Excerpt, fold: np.ndarray) -> None:
        """A table is a DataFrame, or its columns by name."""
        self._run = run
        self._columns = tables
        self._kept = kept
        self._fold = fold
        self._genotypes = kept.searched

    @property
    def summary(self) -> pd.DataFrame:
        """Each order's model. Of its figures, only CV testing is an honest estimate for new samples."""
        return self._table("summary")

    @property
    def best(self) -> list[str]:
        """The SNPs of the best model over all orders."""
        return [self._genotypes.snps[snp] for snp in self._members(None)]

    @property
    def top(self) -> pd.DataFrame:
        """The leading models of each order, by their training score over all folds."""
        return self._table("top")

    @property
    def folds(self) -> pd.DataFrame:
        """The winner of each fold of each order, with its training and testing counts."""
        return self._table("folds")

    @property
    def null(self) -> pd.DataFrame:
        """The best model of each permutation, in the order drawn. Empty without permutations."""
        return self._table("null")

    @property
    def snps(self) -> pd.DataFrame:
        """What the filters made of each SNP. Empty without filters."""
        return self._table("snps")

    @property
    def run(self) -> Run:
        """What run.json holds: parameters, seed, inputs, device, seconds by stage, notes and findings."""
        return copy.deepcopy(self._run)

    def cells(self, model: Model = None) -> pd.DataFrame:
        """Each combination of the model's genotypes, with its samples and its risk, fitted to all samples."""
        return self._fit(self._members(model)).table

    def classify(self, model: Model = None) -> pd.Series:
        """MDR's constructed attribute: for each sample 1 (high risk), 0 (low), or NaN (unassigned or dropped)."""
        snps = self._members(model)
        labels = self._fit(snps).labels
        name = join_names(self._genotypes.snps[snp] for snp in snps)
        values = np.select([labels == HIGH, labels == LOW], [1, 0], np.nan)
        return pd.Series(values, pd.Index(list(self._genotypes.samples), name="sample"), name=name)

    def interactions(self, count: int | None = None) -> pd.DataFrame:
        """For the top pairs, a regression test of interaction beyond main effects, with any covariates.

        ``p`` ignores the search; ``p_bonferroni`` allows for all the pairs that were searched. Drawn calls are left
        out. ``count`` is 20 by default; a result holds only as many pairs as ``top`` asked the search for.
        """
        from gpubio.epistasis.method.regression import InteractionTest, interaction_test

        data = self._kept.as_called
        top = self._tables["top"]
        pairs = top["snps"][top["order"] == 2].tolist()
        pairs = pairs[: INTERACTION_TESTS if count is None else self._checked_count(count, len(pairs))]
        covariates = None if data.covariates is None else data.covariates.to_numpy()
        tests = [
            interaction_test(data.codes(self._members(p)), data.trait, covariates, data.is_quantitative) for p in pairs
        ]
        table = pd.DataFrame(tests, columns=InteractionTest._fields)
        table = table.astype({"n": np.int64, "statistic": float, "df": np.int64, "p": float})
        table.insert(0, "snps", pd.array(pairs, dtype=str))
        return table.assign(p_bonferroni=np.minimum(1, table["p"] * self._run.findings["pairs_before_relief"]))

    def entropy(self, snps: Iterable[str] | None = None, *, joint: str = "table") -> tuple[pd.DataFrame, pd.DataFrame]:
        """What each SNP tells of status, and what each pair gains beyond that, in bits and in % of status's entropy.

        Args:
            snps: SNPs of the listed models; by default ten of the leading ones.
            joint: A pair is its full "table" (scikit-mdr), or its high and low "mdr" attribute (Java MDR).
        """
        from gpubio.epistasis.method.entropy import entropy_tables

        joint = checks.choice("joint", joint, ("table", "mdr"))
        chosen = self._leading_snps(ENTROPY_SNPS) if snps is None else self._places(snps)
        if len(chosen) > MOST_ENTROPY_SNPS:
            raise InputError(f"That is {len(chosen):,} SNPs, and the limit is {MOST_ENTROPY_SNPS}.")
        return entropy_tables(self._genotypes.take_snps(np.array(sorted(chosen))), joint=joint)

    def to_mdr(self, path: AnyPath) -> None:
        """Write MDR text: the SNPs of the listed models, each order's constructed attribute, and the trait.

        A call that was missing and drawn is written as missing.
        """
        data = self._kept.as_called
        columns = {}
        for snp, codes in enumerate(data.codes(list(range(len(data.snps)))).T):
            levels = np.array([*data.levels(snp), MISSING_NAME], object)
            columns[data.snps[snp]] = levels[np.where(codes == ABSENT, -1, codes.astype(int))]
        for order in self._tables["summary"]["order"].tolist():
            attribute = self.classify(order)
            columns[f"MDR({attribute.name})"] = attribute.map({1: "1", 0: "0"}).fillna(MISSING_NAME).to_numpy(object)
        name = next(name for name in ("status", "MDR(status)") if name not in columns)
        columns[name] = data.trait if data.is_quantitative else data.trait.astype(np.int64)
        output.write_table(path, pd.DataFrame(columns), inputs.of_run(self._run.inputs))

    def save(self, folder: AnyPath) -> Path:
        """Write the tables, the listed models' genotypes and run.json, for ``gpubio.load`` and for other programs."""
        tables, arrays = genotypes.to_saved(self._kept, self._fold)
        derived = {"cells": self._all_cells(), "interactions": self.interactions()}
        return write_saved(Saved(self._run, self._tables | derived | tables, arrays, derived.keys()), folder)

    def __repr__(self) -> str:
        row = self._best_row
        folds = self._run.parameters["folds"]
        unit, name = ("t", "t") if self._genotypes.is_quantitative else ("ba", "balanced accuracy")
        facts = [f"CV testing {name} {row[f'cv_testing_{unit}']:.4f}", f"consistency {row['cvc']}/{folds}"]
        facts = facts if folds > 1 else [f"{name} {row[f'overall_{unit}']:.4f}, not cross-validated"]
        facts += [] if np.isnan(row["p_value"]) else [f"p = {row['p_value']:.3g}"]
        return f"Best model: {' x '.join(self.best)} ({', '.join(facts)})"

    def _repr_html_(self) -> str:
        return results.html_summary(
            f"{self!r}, in {self._genotypes.describe_samples()}", self._run, self._tables["summary"]
        )

    @classmethod
    def _restore(cls, saved: Saved, device: str, threads: int | None) -> "Models":
        Options.checked(saved.run.parameters)
        return cls(saved.run, {name: saved.tables[name] for name in TABLES}, *genotypes.from_saved(saved))

    def _table(self, name: str) -> pd.DataFrame:
        # Left to copy them itself, pandas also joins the columns into blocks, which takes half as long again.
        table = pd.DataFrame({heading: values.copy() for heading, values in self._columns[name].items()}, copy=False)
        return table if len(table) else table.astype({column: str for column in table if table[column].dtype == object})

    @functools.cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        return {name: self._table(name) for name in TABLES}

    @property
    def _best_row(self) -> pd.Series:
        return self._tables["summary"].iloc[self._tables["summary"]["is_best"].argmax()]

    @functools.cached_property
    def _place_of(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self._genotypes.snps)}

    def _places(self, snps: str | Iterable[str]) -> list[int]:
        names = list(dict.fromkeys(names_of("snps", snps, joined=True)))
        if unknown := [name for name in names if name not in self._place_of]:
            raise InputError(
                f"No listed model holds {listed(unknown)}. To score any SNPs, call search with model=[...]."
            )
        return [self._place_of[name] for name in names]

    def _members(self, model: Model) -> list[int]:
        table = self._tables["summary"]
        if isinstance(model, Iterable):
            snps = self._places(model)
        else:
            order = self._best_row["order"] if model is None else model
            order = checks.whole_number("model", order, table["order"].min(), table["order"].max())
            snps = self._places(table["snps"][table["order"] == order].iloc[0])
        if not 1 <= len(snps) <= HIGHEST_ORDER:
            raise InputError(f"A model has 1 to {HIGHEST_ORDER} SNPs; {quoted(model)} has {len(snps)}.")
        return snps

    def _checked_count(self, count: int, listed_pairs: int) -> int:
        count = checks.whole_number("count", count, 1)
        parameters = self._run.parameters
        if not listed_pairs:
            raise InputError("The search did not include pairs. Search again with order 2 among its orders.")
        searched = min(self._run.findings["pairs_before_relief"], math.comb(parameters["keep"] or 2**31, 2))
        if listed_pairs < min(count, searched):
            raise InputError(
                f"count is {count:,}, but the search listed only its top {counted(listed_pairs, 'pair')}. "
                f"Search again with top={min(count, searched)}, or ask for fewer."
            )
        return count

    def _leading_snps(self, most: int) -> list[int]:
        top = self._tables["top"].sort_values("rank", kind="stable")["snps"].head(10 * most)
        models = [self._best_row["snps"], *self._tables["summary"]["snps"], *top]
        return list(dict.fromkeys(snp for model in models for snp in self._places(model)))[:most]

    @functools.cached_property
    def _outcome(self) -> Outcome:
        data = self._genotypes
        return Outcome(data.is_case, self._fold, scored_values(data), data.is_quantitative)

    def _fit(self, snps: list[int]) -> Fit:
        options = Options.checked(self._run.parameters)
        return fit_cells(
            self._genotypes, snps, self._outcome, rule_of(options, self._outcome), options.missing == "drop"
        )

    def _all_cells(self) -> pd.DataFrame:
        parts = []
        for order, snps in zip(*(self._tables["summary"][name] for name in ("order", "snps")), strict=True):
            table = self.cells(order)
            names = pd.DataFrame(
                {"order": order, "snps": snps, "genotypes": [join_names(cell) for cell in table.index]}
            )
            parts.append(names.join(table.reset_index(drop=True)))
        return pd.concat(parts, ignore_index=True)
