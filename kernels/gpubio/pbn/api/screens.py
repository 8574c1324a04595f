"""Knock-out and over-expression screens."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpubio.pbn.api.analysis import intervals, studying
from gpubio.pbn.api.steady_states import Auto, fixed_by_clamps, statuses
from gpubio.pbn.data.dynamics import node_numbers
from gpubio.pbn.method.sampler import Clamps
from gpubio.pbn.result import Result
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, counted
from gpubio.runtime.files.names import join_names, names_of
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.jobs.progress import Progress

VALUES = {"both": (False, True), "knock-out": (False,), "over-expression": (True,)}
MOST_ROWS = 5_000_000


def screen(
    model: Any,
    *,
    queries: str | Iterable[str],
    nodes: Iterable[str] | None = None,
    kind: str = "both",
    pairs: bool = False,
    perturbation: float | Auto = "auto",
    update: str = "auto",
    noise: str = "auto",
    clamp: Mapping[str, int] | None = None,
    non_perturbed: Iterable[str] = (),
    start: Mapping[str, float] | None = None,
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
    """Rank the clamps of each node by how far they move each query. Other options are ``steady_state``'s.

    Args:
        queries: The phenotypes to watch.
        nodes: Those to clamp; by default, all that ``clamp`` leaves free.
        kind: "knock-out", "over-expression" or "both".
        pairs: Also clamp every two of them together.
    """
    given = dict(locals())
    kind = checks.choice("kind", kind, tuple(VALUES))
    pairs = checks.flag("pairs", pairs)
    with studying(given) as study:
        asked = study.queries(queries)
        names = study.model.nodes
        chosen = range(len(names)) if nodes is None else node_numbers(study.model, names_of("nodes", nodes))
        clamped = study.dynamics.given_clamps
        free = [node for node in dict.fromkeys(chosen) if node not in clamped]
        values = VALUES[kind]
        count = len(free) * len(values) + pairs * math.comb(len(free), 2) * len(values) ** 2
        if not 0 < count * len(asked.texts) <= MOST_ROWS:
            raise InputError(
                f"That is {counted(count, 'variant')} for {len(asked.texts):,} queries, and a screen takes 1 to "
                f"{MOST_ROWS:,} in all. Choose other nodes, or fewer queries."
            )
        variants = variants_of(free, values, pairs)
        found = study.sample(asked.circuit, asked.literals, variants)

        width = len(asked.texts)
        fixed = np.array([fixed_by_clamps(study, asked, clamps) for clamps in variants])
        half_width = np.where(fixed, 0, found.half_width)
        change = (found.mean - found.mean[0])[1:].ravel()
        margin = np.hypot(half_width, half_width[0])[1:].ravel()
        labels = [join_names(f"{names[node]}={int(value)}" for node, value in clamps) for clamps in variants[1:]]
        table = pd.DataFrame(
            {
                "clamp": np.repeat(np.array(labels, object), width),
                "query": asked.texts * count,
                **intervals(found.mean[1:].ravel(), half_width[1:].ravel()),
                "wild_type": np.tile(found.mean[0], count),
                "change": change,
                "change_low": change - margin,
                "change_high": change + margin,
                "status": np.where(fixed, "clamped", statuses(found))[1:].ravel(),
            }
        )
        ranking = np.lexsort((-np.abs(change), np.tile(np.arange(width), count)))
        study.parameters |= {"nodes": None if nodes is None else [names[n] for n in free], "kind": kind, "pairs": pairs}
        return study.result(
            "screen", table.iloc[ranking].reset_index(drop=True), f"Screen of {counted(count, 'clamp')}"
        )


def variants_of(nodes: Iterable[int], values: Iterable[bool] = VALUES["both"], pairs: bool = False) -> list[Clamps]:
    """The wild type comes first."""
    singles = list(itertools.product(nodes, values))
    doubles = [(a, b) for a, b in itertools.combinations(singles, 2) if a[0] != b[0]] if pairs else []
    return [(), *((single,) for single in singles), *doubles]
