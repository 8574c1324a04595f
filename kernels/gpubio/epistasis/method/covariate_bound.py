"""A bound that lets covariates be fitted in each training fold, at little more than the cost of one fit.

Each fold has its own residuals, so scoring a combination would take a pass over the samples for each fold. But those
residuals r' are close to the residuals r of the fit on all samples. One pass with r gives each training fold's
*separation*, which bounds the score that r' can give. Only the few combinations that might win a fold are scored with
its own residuals, so the bound changes no result.

For cases and controls the separation is the sum over cells of |sum r|. If the positive r' add up to P and the negative
ones to -N, then however the cells are labelled,

    2 * P * (sensitivity + specificity - 1)  <=  separation + sum |r' - r| + 3 * |P - N|.

For a quantitative trait it is the sum over cells of (sum r)^2 / samples. If two groups of cells explain B of the sum of
squares S of n residuals r', then the pooled t^2 is (n - 2) * B / (S - B), and

    sqrt(B)  <=  sqrt(separation) + sqrt(sum (r' - r - c)^2),

for any constant c, since B does not depend on one.
"""

import numpy as np

from gpubio.epistasis.data.layout import ACCURACY, POOLED_T, UNASSIGNED, Rule, StudyArrays
from gpubio.epistasis.method.cross_validation import Outcome
from gpubio.runtime.jobs.job import Job

ROUNDING = 1e-9


class FoldFits:
    def __init__(
        self, job: Job, study: StudyArrays, outcome: Outcome, sample_order: np.ndarray, rule: Rule, drops_samples: bool
    ) -> None:
        """``rule`` is the one for scoring with a fold's own residuals."""
        assert outcome.fold_values is not None
        self.studies = []
        """The study with each fold's residuals, and last with the residuals of the fit on all samples."""
        for fold in range(study.folds):
            addends = job.upload(outcome.holding_out(fold).addends_in(sample_order))
            self.studies.append(study._replace(segments=study.segments._replace(addends=addends), rule=rule))
        self.studies.append(study)
        self._score = rule.score
        self._has_bound = rule.score in (ACCURACY, POOLED_T) and rule.tie != UNASSIGNED and not drops_samples
        is_training = outcome.fold != np.arange(study.folds)[:, None]
        self._samples = is_training.sum(axis=1)
        own = outcome.fold_values * is_training
        shifts = (outcome.fold_values - outcome.values) * is_training
        if rule.score == ACCURACY:
            self._total = np.maximum(own, 0).sum(axis=1)
            self._slack = np.abs(shifts).sum(axis=1) + 3 * np.abs(own.sum(axis=1)) + ROUNDING * self._total
        else:
            self._total = self._samples * own.var(axis=1, where=is_training)
            spread = self._samples * shifts.var(axis=1, where=is_training)
            self._slack = np.sqrt(spread) + ROUNDING * np.sqrt(self._total)

    def floors(self, to_beat: np.ndarray) -> np.ndarray:
        """Return the least separation that could reach each fold's score. The last score is returned unchanged."""
        floors = to_beat.copy()
        of_folds = to_beat[:, :-1]
        if not self._has_bound:
            floors[:, :-1] = 0
        elif self._score == ACCURACY:
            floors[:, :-1] = 2 * self._total * (2 * of_folds - 1) - self._slack
        else:
            explained = self._total * (of_folds / np.hypot(of_folds, np.sqrt(np.maximum(1, self._samples - 2)))) ** 2
            floors[:, :-1] = np.maximum(0, np.sqrt(explained) - self._slack) ** 2
        return floors
