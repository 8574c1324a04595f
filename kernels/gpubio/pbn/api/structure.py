"""What a network's wiring does: attractors, influence, and sensitivity to a change in a rule."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpubio.pbn.api.analysis import intervals, studying
from gpubio.pbn.api.steady_states import Auto
from gpubio.pbn.data.dynamics import node_numbers
from gpubio.pbn.result import Result
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, counted
from gpubio.runtime.files.names import names_of
from gpubio.runtime.jobs.progress import Progress

MOST_WATCHED = 10


def attractors(
    model: Any,
    *,
    update: str = "auto",
    clamp: Mapping[str, int] | None = None,
    samples: int = 1024,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress = True,
) -> Result:
    """The sets of states that the network never leaves without noise. Other options are ``steady_state``'s.

    Basins are shares of all states, with the inputs that the file fixes at their levels.

    Args:
        samples: A network too large to enumerate is run from this many starts, and the list is marked incomplete.
    """
    given = dict(locals())
    samples = checks.whole_number("samples", samples, 1, 10**6)
    from gpubio.pbn.method.attractor_search import find_attractors

    with studying(given, on_cpu=True) as study:
        with study.job.stage("attractors"):
            table, study.findings["converged"], notes = find_attractors(study.job, study.dynamics, study.seed, samples)
        table["size"] = table["size"].to_numpy(float, na_value=np.nan)
        study.notes += notes
        study.parameters["samples"], study.findings["nodes"] = samples, list(study.model.nodes)
        return study.result("attractors", table, counted(len(table), "attractor"))


def influence(
    model: Any,
    *,
    long_run: bool = False,
    perturbation: float | Auto = "auto",
    update: str = "auto",
    noise: str = "auto",
    clamp: Mapping[str, int] | None = None,
    non_perturbed: Iterable[str] = (),
    start: Mapping[str, float] | None = None,
    method: str = "chains",
    precision: float = 0.01,
    max_steps: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    seed: int = 0,
    progress: Progress = True,
    allow_long: bool = False,
) -> Result:
    """How often flipping a link's source changes its target. Other options are ``steady_state``'s.

    Args:
        long_run: Weigh the states by the steady state, and not equally.
        method: "chains" or "exact", for the long run.
    """
    given = dict(locals())
    is_exact = checks.choice("method", method, ("chains", "exact")) == "exact"
    from gpubio.pbn.method.influences import influence_terms, uniform_probabilities

    with studying(given, on_cpu=is_exact or not checks.flag("long_run", long_run)) as study:
        circuit, terms = influence_terms(study.dynamics)
        links = pd.DataFrame(terms, columns=["source", "target", "weight", "literal"])
        literals, places = np.unique(links["literal"].to_numpy(np.int64), return_inverse=True)
        if long_run and terms:
            values, half_width = study.long_run(circuit, literals.tolist(), is_exact)
        else:
            with study.job.stage("influence"):
                values, half_width = uniform_probabilities(circuit, literals.tolist(), study.seed, study.job.report)
        links = links.assign(value=links["weight"] * values[places], margin=links["weight"] * half_width[places])
        links = links.groupby(["target", "source"], as_index=False)[["value", "margin"]].sum()
        names = np.array(study.model.nodes, object)
        ends = {end: names[links[end].to_numpy(np.int64)] for end in ("source", "target")}
        table = pd.DataFrame(
            ends | intervals(links["value"].to_numpy(float), links["margin"].to_numpy(float), "influence")
        )
        study.parameters |= {"long_run": bool(long_run), "method": "exact" if is_exact else "chains"}
        return study.result("influence", table, "Long-run influence" if long_run else "Influence")


def sensitivity(
    model: Any,
    *,
    watch: Iterable[str],
    node: str,
    predictor: int = 1,
    shift: float | None = None,
    flip: Mapping[str, int] | None = None,
    perturbation: float | Auto = "auto",
    update: str = "auto",
    noise: str = "auto",
    clamp: Mapping[str, int] | None = None,
    non_perturbed: Iterable[str] = (),
    start: Mapping[str, float] | None = None,
    method: str = "chains",
    precision: float = 0.01,
    max_steps: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    seed: int = 0,
    progress: Progress = True,
    allow_long: bool = False,
) -> Result:
    """How one change to a rule moves the long-run joint law of a few nodes. Other options are ``steady_state``'s.

    ``run.findings`` has the sum of the changes' sizes (``norm``), and what sampling alone would give (``noise_floor``).

    Args:
        watch: Up to 10 nodes.
        node: Whose rule changes.
        predictor: Which of its rules, counted from 1.
        shift: Add this to the rule's probability, and rescale the others.
        flip: Or else invert the rule's value where its inputs have these values.
        method: "chains" or "exact".
    """
    given = dict(locals())
    is_exact = checks.choice("method", method, ("chains", "exact")) == "exact"
    if (shift is None) == (flip is None):
        raise InputError("Give either shift or flip.")
    from gpubio.pbn.method import rule_changes

    with studying(given, on_cpu=is_exact) as study:
        original = study.model
        names = list(dict.fromkeys(names_of("watch", watch)))
        checks.whole_number("The number of watched nodes", len(names), 1, MOST_WATCHED)
        watched = node_numbers(original, names)
        rule = (node_numbers(original, [node])[0], checks.whole_number("predictor", predictor, 1) - 1)
        if flip is None:
            shift = checks.number("shift", shift, -1, 1)
            changed = rule_changes.shift_probability(original, *rule, shift)
        else:
            flip = {name: int(checks.flag(f"flip[{name!r}]", value)) for name, value in flip.items()}
            changed = rule_changes.flip_table_bit(
                original, *rule, dict(zip(node_numbers(original, flip), map(bool, flip.values()), strict=True))
            )

        states = list(itertools.product((0, 1), repeat=len(watched)))
        laws = []
        seed = study.seed
        for turn, version in enumerate((original, changed)):
            study.dynamics = dataclasses.replace(study.dynamics, model=version)
            study.seed = seed + turn
            circuit = version._circuit.copy()
            literals = [
                circuit.all_of(circuit.variable(n) ^ 1 ^ bit for n, bit in zip(watched, state, strict=True))
                for state in states
            ]
            with study.job.labelled("after" if turn else "before"):
                laws.append(study.long_run(circuit, literals, is_exact))
        (before, margin_before), (after, margin_after) = laws
        change = after - before
        margin = np.hypot(margin_before, margin_after)
        study.seed = seed
        table = pd.DataFrame(
            {"state": ["".join(map(str, state)) for state in states], "before": before, "after": after}
        )
        table = table.assign(change=change, change_low=change - margin, change_high=change + margin)
        # A normal error's mean size is 0.8 of its deviation, which is half of a 95% half-width.
        norm = float(np.abs(change).sum())
        floor = 0.4 * float(margin[before + after > 0].sum())
        study.findings |= {"norm": norm, "noise_floor": floor}
        study.parameters |= {"watch": names, "node": node, "predictor": rule[1] + 1, "shift": shift, "flip": flip}
        study.parameters["method"] = "exact" if is_exact else "chains"
        return study.result("sensitivity", table, f"Sensitivity {norm:.4f} (noise floor {floor:.4f})")
