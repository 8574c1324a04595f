import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import InputError, pbn
from gpubio.pbn.data.circuit import FALSE, TRUE, Circuit
from gpubio.pbn.data.network import Queries
from gpubio.pbn.method import exact
from gpubio.pbn.method.influences import influence_terms, uniform_probabilities
from gpubio.pbn.method.rule_changes import flip_table_bit, shift_probability
from gpubio.runtime.jobs.job import Job
from tests.pbn import twins
from tests.pbn.small_networks import dynamics_of, expected, models, random_dynamics, rules

THREE_CHOICES = rules(["a, b & c, 0.5", "a, b, 0.3", "a, 1, 0.2", "b, a"])


def matrix_of(dynamics, probabilities_of):
    circuit, terms = influence_terms(dynamics)
    matrix = np.zeros((len(dynamics.start),) * 2)
    values = probabilities_of(Queries(circuit, [term.literal for term in terms]))
    for (source, target, probability, _), value in zip(terms, values, strict=True):
        matrix[source, target] += probability * value
    return matrix


@given(random_dynamics())
def test_influence_is_the_share_of_states_in_which_a_flip_matters(dynamics):
    nodes = len(dynamics.start)
    gates = list(dynamics.network._circuit.gates)
    circuit = dynamics.network._circuit.copy()
    free = [node for node in range(nodes) if node not in dynamics.clamps]
    states = [s for s in twins.all_states(nodes) if all(s[node] == value for node, value in dynamics.clamps.items())]
    wanted = np.zeros((nodes, nodes))
    for target in free:
        for probability, literal in dynamics.predictors(circuit, target):
            for source in free:
                flip = np.arange(nodes) == source
                changes = [twins.holds(circuit, literal, s) != twins.holds(circuit, literal, s ^ flip) for s in states]
                wanted[source, target] += probability * np.mean(changes)
    np.testing.assert_allclose(matrix_of(dynamics, lambda queries: uniform_probabilities(queries, 0)[0]), wanted)
    assert dynamics.network._circuit.gates == gates


def test_wide_functions_are_sampled_and_narrow_ones_counted():
    circuit = Circuit()
    variables = [circuit.variable(number) for number in range(31)]
    literals = [FALSE, TRUE, circuit.all_of(variables[:22]), circuit.at_least(16, variables), circuit.all_of(variables)]
    values, half_widths = uniform_probabilities(Queries(circuit, literals), 1)
    assert (values[:3].tolist(), half_widths[:3].tolist()) == ([0, 1, 2.0**-22], [0, 0, 0])
    assert (abs(values[3:] - [0.5, 2.0**-31]) < 2 * half_widths[3:]).all()
    assert half_widths.max() < 0.001
    assert values.tolist() == uniform_probabilities(Queries(circuit, literals), 1)[0].tolist()


def test_long_run_influence_matches_the_pbn_toolbox(reference_data):
    for (name, p), rows in expected(reference_data, "toolbox_influence").groupby(["model", "p"]):
        dynamics = dynamics_of(reference_data / "pbn" / "models" / name, perturbation=p)
        with Job("cpu") as job:
            matrix = matrix_of(dynamics, lambda queries, job=job, own=dynamics: exact.long_run(job, own, queries)[0])
        sources, targets = ([dynamics.network.nodes.index(node) for node in rows[end]] for end in ("source", "target"))
        np.testing.assert_allclose(matrix[sources, targets], rows["influence"], rtol=0, atol=1e-9)


@pytest.mark.parametrize(("shift", "wanted"), [(0.25, [0.75, 0.15, 0.1]), (-0.5, [0.6, 0.4]), (0.5, [1])])
def test_a_shift_rescales_the_other_predictors(shift, wanted):
    model = pbn.read_model(THREE_CHOICES)
    shifted = shift_probability(model, 0, 0, shift)
    assert [p.probability for p in shifted._predictors[0]] == pytest.approx(wanted)
    assert [p.probability for p in model._predictors[0]] == pytest.approx([0.5, 0.3, 0.2])
    assert shifted._sha256 != model._sha256


@given(models(), st.data())
def test_a_flip_changes_one_row_of_one_table(model, data):
    for node, predictors in enumerate(model._predictors):
        for number, (_, literal) in enumerate(predictors):
            row = {parent: data.draw(st.booleans()) for parent in model._circuit.support([literal])}
            flipped = flip_table_bit(model, node, number, row)
            for state in twins.all_states(len(model.nodes)):
                new = twins.holds(flipped._circuit, flipped._predictors[node][number].literal, state)
                is_row = all(state[parent] == value for parent, value in row.items())
                assert (new != twins.holds(model._circuit, literal, state)) == is_row


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"node": "a", "predictor": 2, "shift": 0.8}, r"between -0\.3 and 0\.7"),
        ({"node": "a", "predictor": 2, "shift": float("nan")}, "shift"),
        ({"node": "b", "shift": -0.1}, "'b' has a single predictor"),
        ({"node": "a", "predictor": 4, "shift": 0.1}, "it has 3 predictors"),
        ({"node": "c", "flip": {}}, "'c' is an input"),
        ({"node": "a", "flip": {"b": 1}}, "for 'c' too"),
        ({"node": "a", "predictor": 2, "flip": {"b": 2}}, r"flip\['b'\] is '2'"),
        ({"node": "a"}, "either shift or flip"),
    ],
)
def test_an_impossible_change_is_explained(change, message):
    with pytest.raises(InputError, match=message):
        pbn.sensitivity(THREE_CHOICES, watch=["a"], method="exact", **change)


def test_links_have_the_sign_of_their_effect():
    model = pbn.read_model("a, b & !c\nb, (a & !c) | (!a & c)\nc, (a & b) | (!a & b & c) | (a & c)\n")
    signs = {source + target: sign for source, target, sign in model.links.itertuples(index=False)}
    expected = {"ca": "inhibits", "ab": "either", "cb": "either"}
    assert signs == dict.fromkeys(["ba", "ac", "bc", "cc"], "activates") | expected
