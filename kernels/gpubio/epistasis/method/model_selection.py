"""From the folds' winners to each order's model, and to the best over all orders, as Java MDR chooses them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gpubio.epistasis.backend import kernels
from gpubio.epistasis.data.combinations import Combinations
from gpubio.epistasis.data.genotypes import Genotypes
from gpubio.epistasis.data.layout import TESTING, TRAINING
from gpubio.epistasis.method import scores
from gpubio.epistasis.method.exhaustive_search import Contest, Leaders
from gpubio.epistasis.method.preparation import Problem
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.files.names import join_names
from gpubio.runtime.jobs.job import Job


@dataclass(frozen=True)
class Choice:
    """For one order; each array has an item for each replicate."""

    order: int
    fold: np.ndarray
    """A fold that the chosen model won."""
    key: np.ndarray
    consistency: np.ndarray
    cv_training: np.ndarray
    cv_testing: np.ndarray
    statistic: np.ndarray
    """What a permutation test compares: CV testing, or without folds, the overall figure."""
    merit: np.ndarray

    @classmethod
    def among(cls, order: int, score: int, winners: np.ndarray, tallies: np.ndarray) -> "Choice":
        """``winners``: replicates x folds of keys. ``tallies``: each winner's, in the fold that it won."""
        same = winners[:, :, None] == winners[:, None, :]
        consistency = same.sum(axis=2)
        testing = tallies[:, :, TESTING]
        where_won = (same @ testing.reshape(*winners.shape, -1)).reshape(testing.shape)
        fold = np.lexsort((winners, -scores.merit(score, where_won), -consistency))[:, 0]
        rows = np.arange(len(winners))
        cv_training, cv_testing = scores.over_folds(score, tallies)
        has_folds = winners.shape[1] > 1
        merit = scores.merit(score, tallies[:, :, TESTING if has_folds else TRAINING].sum(axis=1))
        statistic = cv_testing if has_folds else cv_training
        return cls(order, fold, winners[rows, fold], consistency[rows, fold], cv_training, cv_testing, statistic, merit)


def best_of(choices: Sequence[Choice]) -> np.ndarray:
    """For each replicate, the place in ``choices``: by CV testing, then by consistency, then the lower order."""
    merits, consistencies = (np.column_stack([getattr(c, name) for c in choices]) for name in ("merit", "consistency"))
    return np.lexsort((-consistencies, -merits))[:, 0]


@dataclass(frozen=True)
class Findings:
    """Of one order, for each replicate."""

    combinations: Combinations
    choice: Choice
    winners: np.ndarray
    """Replicates x folds of keys."""
    winner_tallies: np.ndarray
    """Replicates x folds, each in every fold: see ``Kernels.tally``."""
    where_won: np.ndarray
    """Each winner's tally in the fold that it won, with that fold's own fit of any covariates."""
    top_keys: np.ndarray
    top_tallies: np.ndarray


def find_leaders(
    job: Job,
    problem: Problem,
    planes: DeviceArray,
    order: int,
    top: int,
    report: Callable[[float, Leaders], None],
    same_cases: bool = True,
) -> Leaders:
    """``same_cases``: whether every replicate has the observed data's missing calls among its cases."""
    combinations = Combinations(problem.study.snps, order)
    lost_cases = problem.missing[0] if same_cases else problem.missing.sum(axis=0)
    return Contest(job, problem, planes, combinations, lost_cases, top).run(range(combinations.count), report)


def findings_of(job: Job, problem: Problem, planes: DeviceArray, order: int, leaders: Leaders) -> Findings:
    replicates = len(planes)
    folds = problem.study.folds
    owners = np.concatenate([np.arange(replicates).repeat(folds), np.zeros_like(leaders.top_keys)])
    pairs = np.column_stack([owners, np.concatenate([leaders.winners.ravel(), leaders.top_keys])])
    tallies = kernels(job).tally(job, problem.study, planes, order, job.upload(pairs))
    of_winners = tallies[: leaders.winners.size].reshape(replicates, folds, *tallies.shape[1:])
    where_won = of_winners[:, np.arange(folds), np.arange(folds)]
    for fold, study in enumerate(problem.refits.studies[:folds] if problem.refits else ()):
        own = job.upload(np.column_stack([np.arange(replicates), leaders.winners[:, fold]]))
        where_won[:, fold] = kernels(job).tally(job, study, planes, order, own)[:, fold]
    choice = Choice.among(order, problem.study.rule.score, leaders.winners, where_won)
    combinations = Combinations(problem.study.snps, order)
    of_top = tallies[leaders.winners.size :]
    return Findings(combinations, choice, leaders.winners, of_winners, where_won, leaders.top_keys, of_top)


def observed_planes(job: Job, problem: Problem) -> DeviceArray:
    return kernels(job).bit_planes(job, problem.study, problem.packed[None], problem.seating[None])


def model_names(genotypes: Genotypes, combinations: Combinations, keys: np.ndarray) -> list[str]:
    return [join_names(genotypes.snps[snp] for snp in members) for members in combinations.members(keys).tolist()]
