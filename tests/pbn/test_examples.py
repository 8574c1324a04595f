import itertools

import pytest

from gpubio import InputError
from gpubio.pbn import read_model
from gpubio.pbn.examples.networks import example, random_network
from tests.pbn.rule_values import rule_values, step


def test_the_cell_cycle_rests_without_cyclin_d_and_has_seven_steps_with_it():
    model = example()
    assert (model.name, len(model.nodes), model.inputs, model.notes) == ("cell_cycle", 10, ("CycD",), ())
    resting = tuple(int(node in ("Rb", "p27", "Cdh1")) for node in model.nodes)
    assert step(model, resting) == resting
    path = list(itertools.accumulate(range(30), lambda state, _: step(model, state), initial=(1, *resting[1:])))
    assert len(set(path[15:])) == 7


def test_the_cell_cycle_is_the_published_one(reference_data):
    published = read_model(reference_data / "pbn/models/cellcycle10.bnet")
    assert rule_values(example(), "v_{}".format) == rule_values(published)


def test_leukemia():
    model = example("leukemia")
    assert (len(model.nodes), model.notes) == (60, ())
    assert model.inputs == ("PDGF", "IL15", "Stimuli", "Stimuli2", "CD45", "TAX")
    assert {"Apoptosis", "Proliferation"} < set(model.nodes)


def test_an_unknown_example_lists_the_known():
    with pytest.raises(InputError, match="leukemia"):
        example("yeast")


def test_random_networks_follow_their_seed_and_ranges():
    model = random_network(60, predictors=(2, 3), parents=(1, 4), seed=1)
    assert model.nodes == tuple(f"x{n}" for n in range(60))
    assert {len(own) for own in model._predictors} == {2, 3}
    assert max(len(model._circuit.support([literal])) for own in model._predictors for _, literal in own) == 4
    assert [sum(probability for probability, _ in own) for own in model._predictors] == pytest.approx([1] * 60)
    assert random_network(9, seed=1).to_text() == random_network(9, seed=1).to_text() != random_network(9).to_text()
    assert {len(own) for own in random_network(2, predictors=1, parents=2)._predictors} == {1}


@pytest.mark.parametrize(
    "options",
    [{"nodes": 0}, {"parents": 11}, {"parents": (3, 1)}, {"predictors": 0}, {"predictors": (1, 2, 3)}, {"seed": -1}],
)
def test_bad_random_networks_are_refused(options):
    with pytest.raises(InputError, match=f"^{next(iter(options))} is"):
        random_network(**{"nodes": 10, **options})
