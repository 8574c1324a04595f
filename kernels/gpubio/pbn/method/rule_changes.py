"""Copies of a model with one small change, for sensitivity analysis. Nodes and predictors are numbered from 0."""

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping

from gpubio.pbn.data.circuit import Circuit
from gpubio.pbn.data.network import Model, Predictor
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, counted, listed, quoted

ROUNDING = 1e-12


def shift_probability(model: Model, node: int, predictor: int, shift: float) -> Model:
    """Add to a predictor's probability, and rescale the node's others. A predictor left with 0 is dropped."""
    predictors = _predictors_of(model, node, predictor)
    name = quoted(model.nodes[node])
    if len(predictors) == 1:
        raise InputError(f"{name} has a single predictor, so there is no other to trade probability with.")
    old = predictors[predictor].probability
    new = old + checks.number("shift", shift, -1, 1)
    if not -ROUNDING <= new <= 1 + ROUNDING:
        raise InputError(
            f"A shift of {shift:g} would take a predictor of {name} from {old:g} to {new:g}. "
            f"Give one between {-old:g} and {1 - old:g}."
        )
    new = round(new) if abs(new - round(new)) <= ROUNDING and shift else new
    others = sum(p.probability for number, p in enumerate(predictors) if number != predictor)
    shifted = [Predictor(p.probability * (1 - new) / others, p.literal) for p in predictors]
    shifted[predictor] = Predictor(float(new), predictors[predictor].literal)
    return _edited(model, model._circuit, node, (p for p in shifted if p.probability > 0), (predictor, shift))


def flip_table_bit(model: Model, node: int, predictor: int, parents: Mapping[int, bool]) -> Model:
    """Invert what a predictor computes where the parents have these values. Any further node becomes a parent."""
    predictors = list(_predictors_of(model, node, predictor))
    circuit = model._circuit.copy()
    probability, literal = predictors[predictor]
    row = {}
    for parent, value in parents.items():
        parent = checks.whole_number("A parent's number", parent, 0, len(model.nodes) - 1)
        row[parent] = checks.flag(f"The value of {quoted(model.nodes[parent])}", value)
    if missing := [model.nodes[parent] for parent in circuit.support([literal]) if parent not in row]:
        raise InputError(
            f"A row in the truth table of {quoted(model.nodes[node])} needs a value for every parent. "
            f"Give 0 or 1 for {listed(missing, 30)} too."
        )
    is_row = circuit.all_of(circuit.variable(parent) ^ (not value) for parent, value in sorted(row.items()))
    predictors[predictor] = Predictor(probability, circuit.differ(is_row, literal))
    return _edited(model, circuit, node, predictors, (predictor, sorted(row.items())))


def _predictors_of(model: Model, node: int, predictor: int) -> tuple[Predictor, ...]:
    predictors = model._predictors[checks.whole_number("The node's number", node, 0, len(model.nodes) - 1)]
    name = quoted(model.nodes[node])
    if not predictors:
        raise InputError(f"{name} is an input, so it has no rule to change. Clamp it instead.")
    if not 0 <= predictor < len(predictors):
        raise InputError(f"{name} has no such predictor: it has {counted(len(predictors), 'predictor')}.")
    return predictors


def _edited(model: Model, circuit: Circuit, node: int, own: Iterable[Predictor], edit: object) -> Model:
    """With a checksum of its own, so that its results are not taken for the original's."""
    predictors = (*model._predictors[:node], tuple(own), *model._predictors[node + 1 :])
    checksum = hashlib.sha256(f"{model._sha256} {node} {edit}".encode()).hexdigest()
    return dataclasses.replace(model, _circuit=circuit, _predictors=predictors, _sha256=checksum)
