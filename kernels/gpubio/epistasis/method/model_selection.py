"""From the winners of the folds to each order's model, and on to the best model of all, as Java MDR chooses them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpubio.epistasis.backend import kernels
from gpubio.epistasis.data.combinations import Combinations
from gpubio.epistasis.data.genotypes import Genotypes
from gpubio.epistasis.data.layout import TESTING, TRAINING
from gpubio.epistasis.method import scores
from gpubio.epistasis.method.exhaustive_search import BestSoFar
from gpubio.epistasis.method.preparation import PreparedTask
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.files.names import join_names
from gpubio.runtime.jobs.job import Job


@dataclass(frozen=True)
class ChosenModel:
    """The model of one order that wins most folds. Each array has an item for each replicate."""

    fold: np.ndarray
    """One of the folds that the model won."""
    key: np.ndarray
    consistency: np.ndarray
    """The number of folds that it won."""
    cv_training: np.ndarray
    cv_testing: np.ndarray
    statistic: np.ndarray
    """What a permutation test compares: the CV testing score or, without folds, the overall score."""
    ranking_score: np.ndarray
    """The statistic in the form by which orders are compared."""

    @classmethod
    def among(cls, score: int, winners: np.ndarray, sums: np.ndarray) -> "ChosenModel":
        """``winners`` holds keys, replicates x folds. ``sums`` holds each one's sums by label in the fold it won."""
        is_same = winners[:, :, None] == winners[:, None, :]
        consistency = is_same.sum(axis=2)
        testing = sums[:, :, TESTING]
        over_folds_won = (is_same @ testing.reshape(*winners.shape, -1)).reshape(testing.shape)
        fold = np.lexsort((winners, -scores.ranking_score(score, over_folds_won), -consistency))[:, 0]
        rows = np.arange(len(winners))
        cv_training, cv_testing = scores.over_folds(score, sums)
        has_folds = winners.shape[1] > 1
        ranking_score = scores.ranking_score(score, sums[:, :, TESTING if has_folds else TRAINING].sum(axis=1))
        statistic = cv_testing if has_folds else cv_training
        return cls(
            fold, winners[rows, fold], consistency[rows, fold], cv_training, cv_testing, statistic, ranking_score
        )


@dataclass(frozen=True)
class OrderResult:
    """What the search of one order found, in each replicate. ``Kernels.sum_by_label`` describes the sums."""

    combinations: Combinations
    chosen: ChosenModel
    winners: np.ndarray
    """The key of each fold's winner, replicates x folds."""
    winner_sums: np.ndarray
    """For each winner, its sums in every fold."""
    sums_where_won: np.ndarray
    """For each winner, its sums in the fold that it won, with that fold's own fit of any covariates."""
    top_keys: np.ndarray
    top_sums: np.ndarray

    @property
    def order(self) -> int:
        return self.combinations.order


def order_results(
    job: Job, prepared: PreparedTask, planes: DeviceArray, by_order: Sequence[BestSoFar]
) -> list[OrderResult]:
    """Work out the full scores of the winners and the top models, and choose each order's model."""
    orders = prepared.task.options.orders
    return [_order_result(job, prepared, planes, order, best) for order, best in zip(orders, by_order, strict=True)]


def best_order(results: Sequence[OrderResult]) -> np.ndarray:
    """Return the place of the best result for each replicate: by CV testing, then by consistency, then the lowest."""
    ranking_scores = np.column_stack([result.chosen.ranking_score for result in results])
    consistencies = np.column_stack([result.chosen.consistency for result in results])
    return np.lexsort((-consistencies, -ranking_scores))[:, 0]


def model_names(genotypes: Genotypes, combinations: Combinations, keys: np.ndarray) -> list[str]:
    return [join_names(genotypes.snps[snp] for snp in members) for members in combinations.members(keys).tolist()]


def _order_result(job: Job, prepared: PreparedTask, planes: DeviceArray, order: int, best: BestSoFar) -> OrderResult:
    study = prepared.study
    replicates = np.arange(len(planes))
    folds = np.arange(study.folds)
    owners = np.concatenate([replicates.repeat(study.folds), np.zeros_like(best.top_keys)])
    candidates = np.column_stack([owners, np.concatenate([best.winners.ravel(), best.top_keys])])
    sums = kernels(job).sum_by_label(job, study, planes, order, job.upload(candidates))
    winner_sums = sums[: best.winners.size].reshape(*best.winners.shape, *sums.shape[1:])
    top_sums = sums[best.winners.size :]
    where_won = winner_sums[:, folds, folds]
    if prepared.fold_fits:
        for fold, refitted in enumerate(prepared.fold_fits.studies[: study.folds]):
            own = job.upload(np.column_stack([replicates, best.winners[:, fold]]))
            where_won[:, fold] = kernels(job).sum_by_label(job, refitted, planes, order, own)[:, fold]
    chosen = ChosenModel.among(study.rule.score, best.winners, where_won)
    combinations = Combinations(study.snps, order)
    return OrderResult(combinations, chosen, best.winners, winner_sums, where_won, best.top_keys, top_sums)
