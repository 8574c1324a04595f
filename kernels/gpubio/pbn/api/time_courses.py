"""Probabilities step by step."""

import functools
import math
import statistics
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpubio.pbn.api.analysis import WIDE, Queries, Study, intervals, studying
from gpubio.pbn.api.steady_states import Auto, fixed_by_clamps
from gpubio.pbn.data.arrays import Chains
from gpubio.pbn.method.compiler import compile_model
from gpubio.pbn.method.estimator import Estimates
from gpubio.pbn.method.sampler import GROUPS, Sampler, SetName
from gpubio.pbn.result import Result
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError
from gpubio.runtime.jobs.progress import Progress

MOST_ROWS = 5_000_000


def time_course(
    model: Any,
    *,
    steps: int = 100,
    every: int = 1,
    queries: str | Iterable[str] | None = None,
    perturbation: float | Auto = "auto",
    update: str = "auto",
    noise: str = "auto",
    clamp: Mapping[str, int] | None = None,
    non_perturbed: Iterable[str] = (),
    start: Mapping[str, float] | None = None,
    method: str = "chains",
    precision: float = 0.01,
    confidence: float = 0.95,
    device: str = "auto",
    threads: int | None = None,
    seed: int = 0,
    progress: Progress = True,
    allow_long: bool = False,
) -> Result:
    """Each query's probability from step 0, when nodes follow ``start``. Other options are ``steady_state``'s.

    Args:
        steps: The last step. Under "async", as many steps as there are nodes make one of MaBoSS's units of time.
        every: Report each step that is a multiple of this.
        method: "chains" or "exact".
    """
    given = dict(locals())
    method = checks.choice("method", method, ("chains", "exact"))
    steps = checks.whole_number("steps", steps, 0, 2**40)
    every = checks.whole_number("every", every, 1, 2**40)
    with studying(given, on_cpu=method == "exact") as study:
        asked = study.queries(queries)
        count = -(-steps // every) + 1
        if count * len(asked.texts) > MOST_ROWS:
            raise InputError(f"That is {count * len(asked.texts):,} rows, and the limit is {MOST_ROWS:,}. Raise every.")
        times = _times(steps, every)
        with study.job.stage("time course"):
            if method == "exact":
                from gpubio.pbn.method import exact

                values = exact.over_time(
                    study.job, study.dynamics, asked.circuit, asked.literals, times, study.allow_long
                )
                half_width = np.zeros_like(values)
            else:
                found = _sample(study, asked, times, every)
                values = found.mean
                half_width = np.where(fixed_by_clamps(study, asked), 0, found.half_width)
        table = pd.DataFrame({"step": np.repeat(times, len(asked.texts)), "query": asked.texts * len(times)})
        study.parameters |= {"steps": steps, "every": every, "method": method}
        return study.result("time_course", table.assign(**intervals(values.ravel(), half_width.ravel())), "Time course")


def _sample(study: Study, asked: Queries, times: list[int], every: int) -> Estimates:
    """Enough chains for a probability of a half. An asynchronous word may be worth no more than one trajectory."""
    dynamics = study.dynamics
    z = statistics.NormalDist().inv_cdf((1 + study.confidence) / 2)
    sets = math.ceil((z / 2 / study.precision) ** 2 / (GROUPS * WIDE * (32 if dynamics.update == "sync" else 1)))
    compiled = compile_model(dynamics, asked.circuit, asked.literals)
    sampler = Sampler(study.job, dynamics, compiled, study.seed, WIDE, own_starts=True)
    study.admit_sets(sampler, times[-1], sets, functools.partial(_follow_briefly, every))
    sampler.meter.expect(times[-1] * sets * sampler.trajectories_per_set)
    found = Estimates(len(times), len(asked.texts), WIDE, study.confidence)
    for first in range(0, sets, sampler.sets_per_batch):
        names = [SetName(0, number) for number in range(first, min(sets, first + sampler.sets_per_batch))]
        _follow(sampler, sampler.start(names), times, found)
    study.job.report(1)
    study.findings["trajectories"] = sets * GROUPS * WIDE * 32
    return found


def _times(steps: int, every: int) -> list[int]:
    return [*range(0, steps, every), steps]


def _follow(sampler: Sampler, chains: Chains, times: list[int], found: Estimates) -> None:
    for place, steps in enumerate(np.diff(times, prepend=0).tolist()):
        unseen = steps if steps > 1000 else 0  # a long stretch goes in pieces, so that Cancel can act
        sampler.skip(chains, unseen)
        for means in sampler.group_means(chains, 1, steps - unseen):
            found.add(place, means)


def _follow_briefly(every: int, sampler: Sampler, chains: Chains, steps: int) -> None:
    """For a timed trial."""
    times = _times(steps, every)
    _follow(sampler, chains, times, Estimates(len(times), sampler.queries, sampler.width, 0.95))
