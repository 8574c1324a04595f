"""Long-run probabilities."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from gpubio.pbn.api.analysis import NARROW, Queries, Study, intervals, studying
from gpubio.pbn.data.circuit import FALSE, TRUE
from gpubio.pbn.method import two_state
from gpubio.pbn.method.compiler import compile_model
from gpubio.pbn.method.estimator import Estimates
from gpubio.pbn.method.sampler import Clamps, Sampler
from gpubio.pbn.result import Result
from gpubio.runtime import checks
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.jobs.progress import Progress
from gpubio.runtime.notes import warning

Auto = Literal["auto"]


def steady_state(
    model: Any,
    *,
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
    max_steps: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    seed: int = 0,
    progress: Progress = True,
    allow_long: bool = False,
    client: Any = None,
    checkpoint: AnyPath | None = None,
) -> Result:
    """How often each query is true in the long run.

    Args:
        model: A .bnet, BoolNet, ASSA-PBN or SBML-qual file, the rules as text, or a ``Model``.
        queries: Boolean expressions such as "CycB & !Cdh1"; by default, every node.
        perturbation: The chance that noise flips a node, as ``noise`` says. "auto" is the file's, or else 0.001.
        update: "sync" (all nodes at once) or "async" (one at random). "auto" is the file's, or else "sync".
        noise: "exclusive": a step with a flip runs no rule. "after": flips follow the rules. "rule": only a node that
            is being updated errs. "auto" gives each update of a node about the same noise: it is "exclusive" under
            "sync", but "rule" under "async" and for over 500 nodes with the usual perturbation.
        clamp: Nodes held at 0 (knocked out) or at 1 (over-expressed).
        non_perturbed: Nodes that noise never flips.
        start: Nodes' probabilities of starting at 1, otherwise the file's initial level or a half. It matters only
            where noise cannot erase it.
        method: "chains" samples; "exact" solves up to about 20 nodes; "two_state" is the published rule, whose
            intervals are too narrow.
        precision: The half-width that each interval must reach.
        confidence: Of the intervals.
        max_steps: Of a trajectory, after which the figures are returned even if they have not converged. By default
            a run gets 512 warm-ups, and is then solved exactly or refused.
        device: "auto", "cpu", "gpu" or "gpu:N".
        threads: CPU threads; by default, all that this process may use.
        seed: The same seed gives the same figures on any device.
        progress: True for a bar, False for none, or a function that gets updates and may raise ``gpubio.Cancelled``.
        allow_long: Run even if the estimate is over an hour.
        client: A Dask client, or its scheduler's address. ``device`` and ``threads`` are then the workers'.
        checkpoint: A folder that keeps finished pieces, so that the same call resumes a job that was killed.
    """
    given = dict(locals())
    method = checks.choice("method", method, ("chains", "exact", "two-state"))
    with studying(given, on_cpu=method == "exact") as study:
        asked = study.queries(queries)
        study.parameters["method"] = method.replace("-", "_")
        if method == "exact":
            values = study.solve(asked.circuit, asked.literals)
            columns = intervals(values, np.zeros(len(values))) | {"status": "exact"}
            return study.result("steady_state", pd.DataFrame({"query": asked.texts, **columns}), "Exact steady state")
        fixed = fixed_by_clamps(study, asked)

        def table_of(found: Estimates) -> pd.DataFrame:
            columns = intervals(found.mean[0], np.where(fixed, 0, found.half_width[0]))
            columns |= {"standard_error": found.standard_error[0], "rhat": found.rhat[0].copy()}
            return pd.DataFrame(
                {"query": asked.texts, **columns, "status": np.where(fixed, "clamped", statuses(found)[0])}
            )

        found = study.sample(
            asked.circuit, asked.literals, show=lambda so_far: study.job.show_early("table", table_of(so_far))
        )
        if found.is_unvarying.all() and not fixed.all() and not found.is_exact.all():
            study.notes.append("No query ever changed, so there was nothing to judge convergence by.")
        table = table_of(found) if method == "chains" else _beside_two_state(study, asked, table_of(found))
        return study.result("steady_state", table, "Steady state")


def fixed_by_clamps(study: Study, asked: Queries, more: Clamps = ()) -> np.ndarray:
    constants = {node: TRUE if value else FALSE for node, value in (*study.dynamics.clamps.items(), *more)}
    return np.array([literal in (FALSE, TRUE) for literal in asked.circuit.substitute(asked.literals, constants)])


def statuses(found: Estimates) -> np.ndarray:
    verdict = np.where(found.converged[:, None], "converged", "not converged")
    cases = found.is_exact[:, None], found.mean == 0, found.mean == 1
    return np.select(cases, ["exact", "never on", "never off"], verdict)


def _beside_two_state(study: Study, asked: Queries, sound: pd.DataFrame) -> pd.DataFrame:
    with study.job.stage("two-state rule"):
        compiled = compile_model(study.dynamics, asked.circuit, asked.literals, with_changes=True)
        sampler = Sampler(study.job, study.dynamics, compiled, study.seed + 1, NARROW, True)
        found = two_state.estimate(sampler, study.goal(sampler))
    study.findings |= {"two_state_steps": found.steps, "two_state_converged": found.converged}
    study.notes.append(
        warning("The two-state rule's intervals are often far too narrow. Trust sound_low and sound_high.")
    )
    if not found.converged:
        study.notes.append(f"The two-state method stopped at {found.steps:,} steps, before its own tests had passed.")
    columns = intervals(found.probability, found.half_width) | {
        "alpha": found.alpha,
        "beta": found.beta,
        "rhat": found.rhat,
    }
    beside = sound[["probability", "low", "high", "status"]].add_prefix("sound_")
    return pd.DataFrame({"query": asked.texts, **columns}).join(beside)
