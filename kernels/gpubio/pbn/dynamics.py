"""A model together with how it is run: update, noise, clamps and start."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubio.pbn.circuit import Circuit
from gpubio.pbn.model import Model, Predictor
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.names import names_of
from gpubio.runtime.notes import warning

UPDATES = ("sync", "async")
NOISES = ("exclusive", "after", "rule")
USUAL_PERTURBATION = 0.001
LEAST_PERTURBATION = 1e-12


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

    @classmethod
    def checked(cls, model: Model, given: Mapping[str, Any]) -> "Dynamics":
        """From the keywords that all public functions share. "auto" is what the file says, or else the usual."""
        update, p = checks.choice("update", given["update"], ("auto", *UPDATES)), given["perturbation"]
        if isinstance(p, str) and p.strip().lower() == "auto":
            p = USUAL_PERTURBATION if model._perturbation is None else model._perturbation
        if 0 < (p := checks.number("perturbation", p, 0, 1)) < LEAST_PERTURBATION:
            raise InputError(f"perturbation is {p:g}; give 0, or at least {LEAST_PERTURBATION:g}.")
        clamps = {
            n: checks.flag(f"The clamp of {quoted(model.nodes[n])}", v) for n, v in _by_node(model, "clamp", given)
        }
        start = np.full(len(model.nodes), 0.5)
        for node, value in _by_node(model, "start", given):
            start[node] = checks.number(
                f"The start of {quoted(model.nodes[node])}",
                value + 0 if value is True or value is False else value,
                0,
                1,
            )
        start[list(clamps)] = list(clamps.values())
        quiet = {*model._non_perturbed, *node_numbers(model, names_of("non_perturbed", given["non_perturbed"]))}
        update = (model._update or "sync") if update == "auto" else update
        return cls(model, update, checks.choice("noise", given["noise"], NOISES), p, clamps, frozenset(quiet), start)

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
        nodes = self.model.nodes
        return {
            "update": self.update,
            "noise": self.noise,
            "perturbation": self.perturbation,
            "clamp": {nodes[node]: int(value) for node, value in self.clamps.items()},
            "non_perturbed": [nodes[node] for node in sorted(self.non_perturbed)],
            "start": {nodes[n]: p for n, p in enumerate(self.start.tolist()) if p != 0.5 and n not in self.clamps},
        }

    def notes(self) -> list[str]:
        notes, perturbable = list(self.model.notes), self.perturbable
        if self.noise == "exclusive" and len(perturbable) * self.perturbation > 0.5:
            share = (1 - self.perturbation) ** len(perturbable)
            notes.append(
                warning(f"A flip stops all rules for that step, so they run in only {share:.0%} of the steps.")
            )
        if self.perturbation and (free := [self.model.nodes[n] for n in perturbable if not self.model._predictors[n]]):
            notes.append(
                f"Noise flips the inputs, so each is on half of the time unless it is clamped: {listed(free)}."
            )
        return notes


def node_numbers(model: Model, names: Iterable[str]) -> list[int]:
    numbers, names = {name: number for number, name in enumerate(model.nodes)}, list(names)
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
