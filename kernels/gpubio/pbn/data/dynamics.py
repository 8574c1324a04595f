"""A model together with how it is run: update, noise, clamps and start."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubio.pbn.data.circuit import Circuit
from gpubio.pbn.data.network import Model, Predictor
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files.names import names_of
from gpubio.runtime.notes import warning

UPDATES = ("sync", "async")
NOISES = ("exclusive", "after", "rule")
USUAL_PERTURBATION = 0.001
LEAST_PERTURBATION = 1e-12
MOST_EXCLUSIVE_FLIPS = 0.5
"""In a step. With more, exclusive noise stops the rules so often that it is far stronger than its rate says."""


@dataclass(frozen=True)
class Dynamics:
    model: Model
    update: str
    noise: str
    perturbation: float
    clamps: Mapping[int, bool]
    non_perturbed: frozenset[int]
    start: np.ndarray
    """Each node's probability of starting at 1; 0 or 1 if it is clamped."""
    fixed_inputs: frozenset[int]
    """Those of the clamps that are the file's. A screen may still vary them."""

    @classmethod
    def checked(cls, model: Model, given: Mapping[str, Any]) -> "Dynamics":
        """From the keywords that all public functions share. "auto" is what the file says, or else the usual."""
        update = checks.choice("update", given["update"], ("auto", *UPDATES))
        p = given["perturbation"]
        update = (model._update or "sync") if update == "auto" else update
        if isinstance(p, str) and p.strip().lower() == "auto":
            is_usual = model._perturbation is None
            p = USUAL_PERTURBATION if is_usual else model._perturbation
        else:
            is_usual = False
        if 0 < (p := checks.number("perturbation", p, 0, 1)) < LEAST_PERTURBATION:
            raise InputError(f"perturbation is {p:g}; give 0, or at least {LEAST_PERTURBATION:g}.")
        if (noise := checks.choice("noise", given["noise"], ("auto", *NOISES))) == "auto":
            # Exclusive noise strikes every node in every step, however few of them the step updates.
            is_crowded = is_usual and len(model.nodes) * p > MOST_EXCLUSIVE_FLIPS
            noise = "rule" if update == "async" or is_crowded else "exclusive"
        clamps = {
            n: checks.flag(f"The clamp of {quoted(model.nodes[n])}", v) for n, v in _by_node(model, "clamp", given)
        }
        start = _start_of_file(model)
        for node, value in _by_node(model, "start", given):
            start[node] = checks.number(
                f"The start of {quoted(model.nodes[node])}",
                value + 0 if value is True or value is False else value,
                0,
                1,
            )
        start[list(clamps)] = list(clamps.values())
        # An input with an initial level keeps its start, which is a clamp unless ``start`` leaves it to chance.
        kept = set(model._fixed_inputs) - set(clamps)
        fixed = {node: bool(start[node]) for node in sorted(kept) if start[node] in (0, 1)}
        quiet = {*model._non_perturbed, *node_numbers(model, names_of("non_perturbed", given["non_perturbed"]))}
        quiet |= kept - set(fixed)
        return cls(model, update, noise, p, clamps | fixed, frozenset(quiet), start, frozenset(fixed))

    @property
    def given_clamps(self) -> dict[int, bool]:
        return {node: value for node, value in self.clamps.items() if node not in self.fixed_inputs}

    def with_clamps(self, more: Mapping[int, bool]) -> "Dynamics":
        start = self.start.copy()
        start[list(more)] = list(more.values())
        return dataclasses.replace(self, clamps={**self.clamps, **more}, start=start)

    @property
    def perturbable(self) -> list[int]:
        return [node for node in range(len(self.start)) if node not in self.clamps and node not in self.non_perturbed]

    def predictors(self, circuit: Circuit, node: int) -> tuple[Predictor, ...]:
        """An input's is itself. ``circuit`` is a copy of the model's. Clamps are not applied."""
        return self.model._predictors[node] or (Predictor(1.0, circuit.variable(node)),)

    @property
    def depends_on_start(self) -> bool:
        """Whether some memory is beyond the reach of noise: a loop among the nodes that it never flips."""
        if self.perturbation in (0, 1):
            return True
        circuit = self.model._circuit.copy()
        quiet = self.non_perturbed - set(self.clamps)
        parents = {node: set(circuit.support(p.literal for p in self.predictors(circuit, node))) for node in quiet}
        while settled := [node for node, own in parents.items() if own.isdisjoint(parents)]:
            for node in settled:
                del parents[node]
        return bool(parents)

    def __str__(self) -> str:
        noise = f"{self.noise} noise of {self.perturbation:g}" if self.perturbation else "no noise"
        return f"{self.update}hronous update, {noise}"

    def parameters(self) -> dict[str, Any]:
        """The keywords that give this, with the same model."""
        nodes = self.model.nodes
        clamps = self.given_clamps
        changed = np.flatnonzero(self.start != _start_of_file(self.model)).tolist()
        return {
            "update": self.update,
            "noise": self.noise,
            "perturbation": self.perturbation,
            "clamp": {nodes[node]: int(value) for node, value in clamps.items()},
            "non_perturbed": [nodes[node] for node in sorted(self.non_perturbed)],
            "start": {nodes[node]: float(self.start[node]) for node in changed if node not in clamps},
        }

    def notes(self) -> list[str]:
        notes = list(self.model.notes)
        perturbable = self.perturbable
        if self.noise == "exclusive" and len(perturbable) * self.perturbation > MOST_EXCLUSIVE_FLIPS:
            share = (1 - self.perturbation) ** len(perturbable)
            notes.append(
                warning(
                    f"A flip stops all rules for that step, so they run in only {share:.0%} of the steps. "
                    'With noise="rule" they always run.'
                )
            )
        if fixed := [f"{self.model.nodes[node]}={self.start[node]:g}" for node in sorted(self.fixed_inputs)]:
            notes.append(f"These inputs stay at their initial levels unless they are clamped: {listed(fixed, 12)}.")
        if self.perturbation and (free := [self.model.nodes[n] for n in perturbable if not self.model._predictors[n]]):
            notes.append(
                f"Noise flips the inputs, so each is on half of the time unless it is clamped: {listed(free)}."
            )
        return notes


def _start_of_file(model: Model) -> np.ndarray:
    start = np.full(len(model.nodes), 0.5)
    for node, level in model._initial_levels:
        start[node] = level
    return start


def node_numbers(model: Model, names: Iterable[str]) -> list[int]:
    numbers = {name: number for number, name in enumerate(model.nodes)}
    names = list(names)
    if unknown := [name for name in names if name not in numbers]:
        import difflib

        folded = {name.casefold(): name for name in model.nodes}
        close = [folded[name] for name in difflib.get_close_matches(unknown[0].casefold(), folded)]
        hint = f"Did you mean {listed(close)}?" if close else f"Its nodes are {listed(model.nodes, 12)}."
        raise InputError(f"{model.name} has no node {listed(unknown)}. {hint}")
    return [numbers[name] for name in names]


def _by_node(model: Model, keyword: str, given: Mapping[str, Any]) -> list[tuple[int, Any]]:
    values = {} if given[keyword] is None else given[keyword]
    if not hasattr(values, "items"):
        raise InputError(f"{keyword} must map nodes to values, as in {{{model.nodes[0]!r}: 1}}.")
    return [(node_numbers(model, [str(name)])[0], value) for name, value in values.items()]
