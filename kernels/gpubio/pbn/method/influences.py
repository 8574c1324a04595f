"""How one node acts on another: how often flipping it changes the other's rule, and in which direction."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpubio.pbn.data.circuit import FALSE, TRUE, VARIABLE, Circuit
from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.data.network import Network, Queries, as_constants
from gpubio.pbn.method.state_space import StateSpace

MOST_EXACT_VARIABLES = 22
BLOCKS = 16
SAMPLES_PER_BLOCK = 2**16
NORMAL_QUANTILE = 1.959964


class Term(NamedTuple):
    """One predictor's part in the influence of a source on a target."""

    source: int
    target: int
    weight: float
    """The probability that the target uses this predictor."""
    literal: int
    """This is true in the states where flipping the source changes what the predictor gives."""


def influence_terms(dynamics: Dynamics) -> tuple[Circuit, list[Term]]:
    """An influence is the sum, over its terms, of the weight times the probability of the literal.

    A clamped node is a constant, so it is neither a source nor a target. An input that the file fixes keeps its links.
    """
    circuit = dynamics.network._circuit.copy()
    terms = []
    clamps = as_constants(dynamics.given_clamps)
    for target in range(dynamics.node_count):
        if target in clamps:
            continue
        for probability, literal in dynamics.predictors(circuit, target):
            rule = circuit.substitute([literal], clamps)
            for source in circuit.support(rule):
                [if_off] = circuit.substitute(rule, {source: FALSE})
                [if_on] = circuit.substitute(rule, {source: TRUE})
                terms.append(Term(source, target, probability, circuit.differ(if_off, if_on)))
    return circuit, terms


def uniform_probabilities(
    queries: Queries, seed: int, report: Callable[[], object] = lambda: None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's probability when all states are equally likely, and the half-width of its 95% interval.

    A query of few nodes is counted exactly, and its half-width is 0. Others are sampled.
    """
    circuit = queries.circuit
    literals = queries.literals
    values = np.zeros(len(literals))
    half_widths = np.zeros(len(literals))
    by_support: dict[tuple[int, ...], list[int]] = defaultdict(list)
    sampled: list[int] = []
    for place, literal in enumerate(literals):
        support = tuple(circuit.support([literal]))
        if len(support) <= MOST_EXACT_VARIABLES:
            by_support[support].append(place)
        else:
            sampled.append(place)
    for support, places in by_support.items():
        space = StateSpace(support, {})
        tables = space.truth_tables(circuit, [literals[place] for place in places], report)
        values[places] = [np.count_nonzero(space.unpacked(table)) / space.size for table in tables]
    if sampled:
        values[sampled] = _sampled_shares(circuit, [literals[place] for place in sampled], seed, report)
        half_widths[sampled] = _half_widths(values[sampled], BLOCKS * SAMPLES_PER_BLOCK)
    return values, half_widths


def _sampled_shares(circuit: Circuit, literals: list[int], seed: int, report: Callable[[], object]) -> np.ndarray:
    generator = np.random.default_rng(seed)
    false = np.zeros(SAMPLES_PER_BLOCK // 8, np.uint8)
    counts = np.zeros(len(literals))
    for place, literal in enumerate(literals):
        for _ in range(BLOCKS):
            [bits] = circuit.evaluate([literal], lambda _: np.frombuffer(generator.bytes(len(false)), np.uint8), false)
            counts[place] += np.count_nonzero(np.unpackbits(bits))
        report()
    return counts / (BLOCKS * SAMPLES_PER_BLOCK)


def _half_widths(shares: np.ndarray, samples: int) -> np.ndarray:
    """Half-widths that cover Wilson's interval, which does not vanish for a query that was never seen to be true."""
    weight = NORMAL_QUANTILE**2 / samples
    spread = np.sqrt(weight * shares * (1 - shares) + weight**2 / 4)
    return (spread + weight * np.abs(shares - 0.5)) / (1 + weight)


ACTIVATES = "activates"
INHIBITS = "inhibits"
EITHER = "either"
MOST_INPUTS_TABULATED = 10


def signed_links(network: Network) -> Iterator[tuple[int, int, str]]:
    """Yield the source, the target and the sign of each link. The sign holds over all of the target's rules."""
    for target, predictors in enumerate(network._predictors):
        polarities = {
            polarity for predictor in predictors for polarity in _polarities(network._circuit, predictor.literal)
        }
        for source in sorted({source for source, _ in polarities}):
            raises = (source, False) in polarities
            lowers = (source, True) in polarities
            if raises and lowers:
                yield source, target, EITHER
            else:
                yield source, target, ACTIVATES if raises else INHIBITS


def _polarities(circuit: Circuit, rule: int) -> set[tuple[int, bool]]:
    """Each input of the rule, paired with whether it is negated. An input may occur both ways."""
    polarities = set()
    seen = set()
    waiting = [rule]
    while waiting:
        if (literal := waiting.pop()) > 1 and literal not in seen:
            seen.add(literal)
            a, b = circuit.gates[literal >> 1]
            if a == VARIABLE:
                polarities.add((b, bool(literal & 1)))
            else:
                waiting += [a ^ literal & 1, b ^ literal & 1]
    inputs = sorted({source for source, _ in polarities})
    # A rule that was read from a truth table names its inputs both ways, whatever they do.
    if len(inputs) < len(polarities) and len(inputs) <= MOST_INPUTS_TABULATED:
        return _polarities_in_truth_table(circuit, rule, inputs)
    return polarities


def _polarities_in_truth_table(circuit: Circuit, rule: int, inputs: list[int]) -> set[tuple[int, bool]]:
    values = np.indices([2] * len(inputs)).astype(bool)
    [table] = circuit.evaluate([rule], lambda node: values[inputs.index(node)], np.zeros_like(values[0]))
    steps = (np.diff(table.astype(int), axis=axis) for axis in range(len(inputs)))
    return {(node, bool(step < 0)) for node, own in zip(inputs, steps, strict=True) for step in np.unique(own) if step}
