"""Published networks that come with the package, and random networks of any size."""

import dataclasses
import hashlib
from pathlib import Path

import numpy as np

from gpubio.pbn.api.models import Model, read_model
from gpubio.pbn.data.circuit import Circuit
from gpubio.pbn.data.network import Predictor
from gpubio.pbn.reading.assa import table_literal
from gpubio.pbn.reading.builder import normalised
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, quoted

EXAMPLES = ("cell_cycle", "leukemia")
MOST_TABLE_ROWS = 50_000_000  # in all truth tables of a random network, which bounds its time and memory


def example(name: str = "cell_cycle") -> Model:
    """A published Boolean network, to try the analyses on.

    Args:
        name: "cell_cycle" is the mammalian cell cycle of Faure et al. (2006): 10 nodes, with the input CycD.
            "leukemia" is survival signaling in T-LGL leukemia, after Zhang et al. (2008): 60 nodes, with the inputs
            Stimuli, Stimuli2, IL15, PDGF, CD45 and TAX and the outputs Apoptosis and Proliferation.

    Returns:
        The network.
    """
    name = checks.choice("name", name, [known.replace("_", "-") for known in EXAMPLES]).replace("-", "_")
    return dataclasses.replace(read_model(Path(__file__).with_name(f"{name}.bnet")), name=name)


def random_network(
    nodes: int,
    *,
    predictors: int | tuple[int, int] = (1, 3),
    parents: int | tuple[int, int] = (1, 5),
    seed: int = 0,
) -> Model:
    """A network with random truth tables and random selection probabilities.

    Args:
        nodes: The number of nodes, which are named x0, x1 and so on.
        predictors: The number of rules of each node, or the least and the greatest, between which it is drawn.
        parents: The number of nodes that each rule's table reads, or the least and the greatest. It is never more than
            there are nodes. By chance, a table may ignore some of them or be constant.
        seed: The same seed gives the same network.

    Returns:
        The network.
    """
    nodes = checks.whole_number("nodes", nodes, 1)
    seed = checks.whole_number("seed", seed, 0)
    counts = _inclusive("predictors", predictors, 1)
    degrees = _inclusive("parents", parents, 0)
    if degrees.start > nodes:
        raise InputError(f"parents is {quoted(parents)}, but nodes is only {nodes}. Give fewer parents.")
    degrees = degrees[: nodes - degrees.start + 1]
    mean_count = (counts[0] + counts[-1]) / 2
    rows_per_table = MOST_TABLE_ROWS / nodes / mean_count
    if degrees[-1] > MOST_TABLE_ROWS.bit_length() or np.mean([2**degree for degree in degrees]) > rows_per_table:
        raise InputError(f"The truth tables would have over {MOST_TABLE_ROWS:,} rows. Give fewer parents or nodes.")
    generator = np.random.default_rng(seed)
    circuit = Circuit()

    def predictor() -> Predictor:
        degree = int(generator.integers(degrees.start, degrees.stop))
        own = sorted(generator.choice(nodes, degree, replace=False).tolist())
        weight = 1 - generator.random()
        table = generator.integers(2, size=2**degree).tolist()
        return Predictor(weight, table_literal(circuit, own, table))

    sizes = generator.integers(counts.start, counts.stop, nodes)
    rules = tuple(normalised([predictor() for _ in range(size)]) for size in sizes)
    checksum = hashlib.sha256(np.array(circuit.gates, "<i8").data)
    checksum.update(repr([[(float(share), int(literal)) for share, literal in own] for own in rules]).encode())
    names = tuple(f"x{node}" for node in range(nodes))
    return Model(f"Random network (seed {seed})", names, circuit, rules, _sha256=checksum.hexdigest())


def _inclusive(name: str, value: object, low: int) -> range:
    """The range of an argument that is one whole number, or the least and the greatest."""
    ends = value if isinstance(value, tuple | list) else (value, value)
    if len(ends) == 2:
        least, greatest = (checks.whole_number(name, end, low) for end in ends)
        if least <= greatest:
            return range(least, greatest + 1)
    raise InputError(f"{name} is {quoted(value)}; give a whole number, or the least and the greatest, as in (1, 3).")
