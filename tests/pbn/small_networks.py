"""Random and written networks for the tests of the exact methods."""

import pandas as pd
from hypothesis import strategies as st

from gpubio.pbn import Model, read_model
from gpubio.pbn.data.circuit import FALSE, TRUE, Circuit
from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.data.network import Predictor, Queries
from gpubio.pbn.options import NOISES, UPDATES, DynamicsOptions
from gpubio.pbn.reading.expressions import parse_queries


def dynamics_of(source, update="sync", noise="exclusive", perturbation=0, **more):
    options = DynamicsOptions(update=update, noise=noise, perturbation=perturbation, **more)
    return Dynamics.of(read_model(source), options)


def rules(lines):
    return "targets, factors, probabilities\n" + "".join(f"{line}\n" for line in lines)


def expected(reference_data, name):
    text = dict.fromkeys(["state", "pattern", "clamp"], str) | ({"states": str} if "boolnet" in name else {})
    return pd.read_csv(reference_data / "pbn" / "expected" / f"{name}.tsv", sep="\t", dtype=text, keep_default_na=False)


def node_queries(dynamics):
    return parse_queries(dynamics.network, None)


def state_queries(dynamics):
    nodes = node_queries(dynamics)
    literals = [TRUE]
    for node in nodes.literals:
        literals = [nodes.circuit.both(literal, value) for literal in literals for value in (node ^ 1, node)]
    return Queries(nodes.circuit, literals)


@st.composite
def models(draw, most_nodes=5):
    nodes = draw(st.integers(1, most_nodes))
    most_predictors = draw(st.sampled_from([1, 3]))
    circuit = Circuit()

    def function(parents):
        if not parents:
            return draw(st.sampled_from([FALSE, TRUE]))
        return circuit.choose(circuit.variable(parents[0]), function(parents[1:]), function(parents[1:]))

    def predictors():
        is_input = draw(st.integers(0, 6)) == 6
        weights = [] if is_input else draw(st.lists(st.integers(1, 9), min_size=1, max_size=most_predictors))
        parents = st.lists(st.integers(0, nodes - 1), min_size=1, max_size=3, unique=True)
        return tuple(Predictor(weight / sum(weights), function(draw(parents))) for weight in weights)

    return Model(
        "random", tuple(f"n{node}" for node in range(nodes)), circuit, tuple(predictors() for _ in range(nodes))
    )


@st.composite
def random_dynamics(draw, perturbations=(0, 0.001, 0.2, 1)):
    model = draw(models())
    names = st.sampled_from(model.nodes)
    given = {
        "update": draw(st.sampled_from(UPDATES)),
        "noise": draw(st.sampled_from(NOISES)),
        "perturbation": draw(st.sampled_from(perturbations)),
        "clamp": draw(st.dictionaries(names, st.booleans(), max_size=1)),
        "non_perturbed": draw(st.lists(names, max_size=2, unique=True)),
        "start": draw(st.dictionaries(names, st.sampled_from([0, 0.3, 1]))),
    }
    return dynamics_of(model, **given)
