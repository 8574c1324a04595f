"""One whole search, of the observed data or of a batch of permutations."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpubio.epistasis.backend import kernels
from gpubio.epistasis.choice import Choice
from gpubio.epistasis.combinations import Combinations
from gpubio.epistasis.contest import Contest
from gpubio.epistasis.genotypes import Genotypes
from gpubio.epistasis.leaders import Leaders
from gpubio.epistasis.problem import Problem
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.files.names import join_names
from gpubio.runtime.jobs.job import Job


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
