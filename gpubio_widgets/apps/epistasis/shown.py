"""What is on screen, and the words for it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpubio import InputError
from gpubio.epistasis import Models
from gpubio_widgets.apps.epistasis.state import Plan, Request

PRESS_RUN = "Press Run to search."


class Result:
    """A search's models, with what the tabs keep asking of them."""

    def __init__(self, request: Request, models: Models, permutations_wanted: int = 0) -> None:
        self.permutations_wanted = permutations_wanted
        self.request = request
        self.models = models
        self.run = models.run
        self.summary = models.summary
        self.best = self.summary[self.summary["is_best"]].iloc[0]
        self.folds: int = self.run.parameters["folds"]
        self.is_quantitative: bool = self.run.findings["is_quantitative"]
        self.is_explicit: bool = self.run.parameters["permutation_test"] != "status"
        self.unit, self.chance = ("t", 0.0) if self.is_quantitative else ("ba", 0.5)
        self.score_name = "t statistic" if self.is_quantitative else "balanced accuracy"
        self.statistic = f"{'cv_testing' if self.folds > 1 else 'overall'}_{self.unit}"
        self.statistic_name = f"{'CV testing' if self.folds > 1 else 'Overall'} {self.score_name}"
        self.p_name = "p (beyond main effects)" if self.is_explicit else "p (associated)"

    def figures(self, values: pd.Series) -> list[str]:
        return [f"{value:.{2 if self.is_quantitative else 4}f}" for value in values]

    def folds_won(self, rows: pd.DataFrame) -> list[str]:
        return [f"{won}/{self.folds}" for won in rows["cvc"]]


@dataclass
class Shown:
    """Only the loop touches it."""

    plan: Plan | None = None
    planted: list[str] = field(default_factory=list)
    result: Result | None = None
    selected: str = ""
    """A listed model's SNPs, joined by commas."""
    leaders: pd.DataFrame | None = None
    """While a search is under way."""
    null: np.ndarray = field(default_factory=lambda: np.empty(0))
    is_permuting: bool = False

    @property
    def study_name(self) -> str:
        return "Simulated study" if self.planted or self.plan is None else self.plan.study.genotypes.name

    def need_result(self) -> Result:
        if self.result is None:
            raise InputError(PRESS_RUN)
        return self.result


def model_label(snps: str) -> str:
    return snps.replace(",", " × ")
