"""How often flipping one node changes what the rule of another computes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gpubio.pbn.data.circuit import FALSE, TRUE, VARIABLE, Circuit
from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.data.network import Model
from gpubio.pbn.method.state_space import StateSpace

MOST_EXACT_VARIABLES = 22
BLOCKS = 16
SAMPLES_PER_BLOCK = 2**16
NORMAL_QUANTILE = 1.959964


def influence_terms(dynamics: Dynamics) -> tuple[Circuit, list[tuple[int, int, float, int]]]:
    """Source, target, a predictor's probability, and the literal for "flipping the source changes that predictor".

    An influence is the sum, over its terms, of the two probabilities' product. A clamped node is a constant, so it is
    neither a source nor a target. An input that the file fixes keeps its links.
    """
    circuit = dynamics.model._circuit.copy()
    terms = []
    clamps = {node: TRUE if value else FALSE for node, value in dynamics.given_clamps.items()}
    for target in range(len(dynamics.start)):
        for probability, literal in () if target in clamps else dynamics.predictors(circuit, target):
            rule = circuit.substitute([literal], clamps)
            for source in circuit.support(rule):
                off, on = (circuit.substitute(rule, {source: value})[0] for value in (FALSE, TRUE))
                terms.append((source, target, probability, circuit.differ(off, on)))
    return circuit, terms


def uniform_probabilities(
    circuit: Circuit, literals: Sequence[int], seed: int, report: Callable[[], object] = lambda: None
) -> tuple[np.ndarray, np.ndarray]:
    """Each literal's probability over uniform states, and the half-width of its 95% interval, which is 0 if exact."""
    values = np.zeros(len(literals))
    half_widths = np.zeros(len(literals))
    by_support: dict[tuple[int, ...], list[int]] = defaultdict(list)
    sampled: list[int] = []
    for place, literal in enumerate(literals):
        support = tuple(circuit.support([literal]))
        (by_support[support] if len(support) <= MOST_EXACT_VARIABLES else sampled).append(place)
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
    """Wide enough to hold Wilson's interval, which does not vanish for a literal that was never seen to be true."""
    weight = NORMAL_QUANTILE**2 / samples
    spread = np.sqrt(weight * shares * (1 - shares) + weight**2 / 4)
    return (spread + weight * np.abs(shares - 0.5)) / (1 + weight)


ACTIVATES = "activates"
INHIBITS = "inhibits"
EITHER = "can do either"
MOST_INPUTS_TABULATED = 10


def signed_links(model: Model) -> Iterator[tuple[int, int, str]]:
    """Source, target and sign, over all of the target's rules."""
    for target, predictors in enumerate(model._predictors):
        senses = {sense for predictor in predictors for sense in _senses(model._circuit, predictor.literal)}
        for source in sorted({source for source, _ in senses}):
            raises = (source, False) in senses
            lowers = (source, True) in senses
            yield source, target, EITHER if raises and lowers else ACTIVATES if raises else INHIBITS


def _senses(circuit: Circuit, rule: int) -> set[tuple[int, bool]]:
    """Each input, and whether it is negated."""
    senses = set()
    seen = set()
    waiting = [rule]
    while waiting:
        if (literal := waiting.pop()) > 1 and literal not in seen:
            seen.add(literal)
            a, b = circuit.gates[literal >> 1]
            if a == VARIABLE:
                senses.add((b, bool(literal & 1)))
            else:
                waiting += [a ^ literal & 1, b ^ literal & 1]
    inputs = sorted({source for source, _ in senses})
    # A rule that was read from a truth table names its inputs both ways, whatever they do.
    return (
        _tabulated(circuit, rule, inputs)
        if len(inputs) < len(senses) and len(inputs) <= MOST_INPUTS_TABULATED
        else senses
    )


def _tabulated(circuit: Circuit, rule: int, inputs: list[int]) -> set[tuple[int, bool]]:
    values = np.indices([2] * len(inputs)).astype(bool)
    [table] = circuit.evaluate([rule], lambda node: values[inputs.index(node)], np.zeros_like(values[0]))
    steps = (np.diff(table.astype(int), axis=axis) for axis in range(len(inputs)))
    return {(node, bool(step < 0)) for node, own in zip(inputs, steps, strict=True) for step in np.unique(own) if step}
