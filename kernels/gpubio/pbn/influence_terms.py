"""How often flipping one node changes what the rule of another computes."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from gpubio.pbn.circuit import FALSE, TRUE, Circuit
from gpubio.pbn.dynamics import Dynamics
from gpubio.pbn.state_space import StateSpace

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
