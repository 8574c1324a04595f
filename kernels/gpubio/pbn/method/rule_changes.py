"""Makes copies of a network with one small change to a rule, for sensitivity analysis."""

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping

from gpubio.pbn.data.circuit import Circuit
from gpubio.pbn.data.network import Network, Predictor, node_numbers
from gpubio.pbn.options import SensitivityOptions
from gpubio.runtime.errors import InputError, counted, listed, quoted

ROUNDING = 1e-12


def changed_network(network: Network, name: str, options: SensitivityOptions) -> Network:
    """The network after the change that the options describe has been made to the node of this name."""
    [node] = node_numbers(network, [name])
    if options.shift is not None:
        return shift_probability(network, node, options.predictor - 1, options.shift)
    flip = options.flip or {}
    parents = dict(zip(node_numbers(network, flip), map(bool, flip.values()), strict=True))
    return flip_table_bit(network, node, options.predictor - 1, parents)


def shift_probability(network: Network, node: int, predictor: int, shift: float) -> Network:
    """Add to a predictor's probability, and rescale the node's others. A predictor left with 0 is dropped."""
    predictors = _predictors_of(network, node, predictor)
    name = quoted(network.nodes[node])
    if len(predictors) == 1:
        raise InputError(f"{name} has a single predictor, so there is no other to trade probability with.")
    old = predictors[predictor].probability
    new = old + shift
    if not -ROUNDING <= new <= 1 + ROUNDING:
        raise InputError(
            f"A shift of {shift:g} would take a predictor of {name} from {old:g} to {new:g}. "
            f"Give one between {-old:g} and {1 - old:g}."
        )
    if shift and abs(new - round(new)) <= ROUNDING:
        new = round(new)
    others = sum(rule.probability for number, rule in enumerate(predictors) if number != predictor)
    shifted = [Predictor(rule.probability * (1 - new) / others, rule.literal) for rule in predictors]
    shifted[predictor] = Predictor(float(new), predictors[predictor].literal)
    return _edited(
        network, network._circuit, node, (rule for rule in shifted if rule.probability > 0), (predictor, shift)
    )


def flip_table_bit(network: Network, node: int, predictor: int, parents: Mapping[int, bool]) -> Network:
    """Invert what a predictor computes where the parents have these values. Any further node becomes a parent."""
    predictors = list(_predictors_of(network, node, predictor))
    circuit = network._circuit.copy()
    probability, literal = predictors[predictor]
    if missing := [network.nodes[parent] for parent in circuit.support([literal]) if parent not in parents]:
        raise InputError(
            f"A row in the truth table of {quoted(network.nodes[node])} needs a value for every parent. "
            f"Give 0 or 1 for {listed(missing, 30)} too."
        )
    row = sorted(parents.items())
    is_row = circuit.all_of(circuit.variable(parent) ^ (not value) for parent, value in row)
    predictors[predictor] = Predictor(probability, circuit.differ(is_row, literal))
    return _edited(network, circuit, node, predictors, (predictor, row))


def _predictors_of(network: Network, node: int, predictor: int) -> tuple[Predictor, ...]:
    predictors = network._predictors[node]
    name = quoted(network.nodes[node])
    if not predictors:
        raise InputError(f"{name} is an input, so it has no rule to change. Clamp it instead.")
    if not 0 <= predictor < len(predictors):
        raise InputError(f"{name} has no such predictor: it has {counted(len(predictors), 'predictor')}.")
    return predictors


def _edited(network: Network, circuit: Circuit, node: int, own: Iterable[Predictor], edit: object) -> Network:
    """The copy gets a checksum of its own, so that its results are not taken for the original's."""
    predictors = (*network._predictors[:node], tuple(own), *network._predictors[node + 1 :])
    checksum = hashlib.sha256(f"{network._sha256} {node} {edit}".encode()).hexdigest()
    return dataclasses.replace(network, _circuit=circuit, _predictors=predictors, _sha256=checksum)
