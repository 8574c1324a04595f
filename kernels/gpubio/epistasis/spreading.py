"""A search's pieces on a cluster or with a checkpoint: ranges of combinations, and of permutations."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpubio.epistasis import significance
from gpubio.epistasis.combinations import Combinations
from gpubio.epistasis.contest import Contest
from gpubio.epistasis.genotypes import Genotypes
from gpubio.epistasis.leaders import Leaders
from gpubio.epistasis.options import Options
from gpubio.epistasis.problem import prepare
from gpubio.epistasis.searching import observed_planes
from gpubio.epistasis.seating import Outcome
from gpubio.epistasis.shuffles import Shuffles
from gpubio.runtime.job import Job
from gpubio.runtime.spreading.pieces import Result, Shared, fingerprint
from gpubio.runtime.spreading.spread import Spread

FEWEST_COMBINATIONS = 2**12


class SpreadSearch:
    def __init__(
        self, spread: Spread, data: Genotypes, outcome: Outcome, options: Options, seed: int, has_own_folds: bool
    ) -> None:
        """``data`` is from before the Relief filter."""
        self._spread, self._outcome, self._options, self._seed = spread, outcome, options, seed
        self._has_own_folds = has_own_folds
        self._shared: Genotypes | None = None
        # Sums of a trait's values are rounded differently on each kind of device.
        self._kind = None if outcome.values is None else spread.capacity[0].kind
        names = np.frombuffer(hashlib.sha256("\n".join(data.snps).encode()).digest(), np.uint8)
        inputs = {
            "genotypes": fingerprint(data.packed, names, *data.wide.values()),
            "trait or covariates": fingerprint(data.trait, outcome.addends),
            "own folds": fingerprint(outcome.fold) if has_own_folds else None,
        }
        spread.begin("epistasis", dataclasses.asdict(options) | {"seed": seed, "kind of device": self._kind} | inputs)

    def share(self, data: Genotypes, missing: np.ndarray) -> None:
        if data is not self._shared:
            bare: Any = {"samples": (), "levels": _no_levels, "snps": list(data.snps)}
            inputs = dataclasses.replace(data, **bare), self._outcome, self._options, missing, self._seed
            self._spread.share(Shared(_Prepared, inputs, self._kind))
            self._shared = data

    def leaders(self, combinations: Combinations, show: Callable[[Leaders], None]) -> Leaders:
        leaders, work = (
            Leaders(1, self._options.folds, self._options.top),
            functools.partial(_contend, combinations.order),
        )
        stage = f"order {combinations.order}"
        for result in self._spread.over(stage, work, range(combinations.count), lambda *_: FEWEST_COMBINATIONS):
            leaders.merge(**result)
            show(leaders)
        return leaders

    def null_models(self) -> Iterator[list[significance.Repeat]]:
        work = functools.partial(_permute, self._has_own_folds)
        for result in self._spread.over("permutations", work, range(self._options.permutations), lambda *_: 1):
            yield [tuple(repeat) for repeat in result["repeats"]]


class _Prepared:
    def __init__(
        self, job: Job, data: Genotypes, outcome: Outcome, options: Options, missing: np.ndarray, seed: int
    ) -> None:
        self.job, self.data, self.outcome, self.options, self.seed = job, data, outcome, options, seed
        self.problem = prepare(job, data, outcome, options, missing)
        self.contest: Contest | None = None
        self.shuffles: Shuffles | None = None


def _no_levels(_snp: int) -> tuple[str, ...]:
    return ()


def _contend(order: int, own: _Prepared, ranks: range) -> Iterator[Result]:
    """A worker keeps its bars, so it returns the leaders of all its pieces so far. Merging them twice does no harm."""
    if own.contest is None or own.contest.combinations.order != order:
        combinations, planes = Combinations(own.problem.study.snps, order), observed_planes(own.job, own.problem)
        own.contest = Contest(own.job, own.problem, planes, combinations, own.problem.missing[0], own.options.top)
    leaders = own.contest.run(ranks, lambda *_: own.job.report())
    yield {name: getattr(leaders, name).copy() for name in ("bars", "winners", "top_keys", "top_scores")}


def _permute(has_own_folds: bool, own: _Prepared, repeats: range) -> Iterator[Result]:
    own.contest = None
    own.shuffles = own.shuffles or Shuffles(own.problem, own.outcome, own.options, own.seed, has_own_folds)
    for batch in significance.null_models(
        own.job, own.data, own.outcome, own.problem, own.options, own.shuffles, repeats
    ):
        yield {"repeats": [[int(order), *rest] for order, *rest in batch]}
