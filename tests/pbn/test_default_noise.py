"""The default noise is about the same for each update of a node, whatever the update and the size."""

import pandas as pd
import pytest

from gpubio import pbn
from tests.pbn.test_sampler import assert_holds

# Each is off only after noise has struck it and before its rule has run again.
ALWAYS_ON = "".join(f"n{number}, 1\n" for number in range(10))
STIMULI = {"Stimuli": 1, "IL15": 1, "PDGF": 1, "Stimuli2": 0, "CD45": 0, "TAX": 0}


@pytest.mark.parametrize("update", ["sync", "async"])
def test_a_node_errs_as_often_as_the_perturbation_says(device, update):
    options = {"queries": "!n0", "update": update, "perturbation": 0.005}
    solved = pbn.steady_state(ALWAYS_ON, method="exact", **options).table["probability"]
    assert solved.item() == pytest.approx(0.005, rel=0.05)
    assert_holds(pbn.steady_state(ALWAYS_ON, **options, device=device).table, solved)


def test_so_it_does_in_a_large_network(device):
    rules = "".join(f"n{number}, 1\n" for number in range(1000))
    found = pbn.time_course(rules, queries="!n0", steps=100, every=100, precision=0.002, device=device)
    assert_holds(found.table.tail(1), [0.001])
    assert not found.run.notes


@pytest.mark.parametrize(
    ("analysis", "options"),
    [
        (pbn.steady_state, {"method": "exact"}),
        (pbn.screen, {"queries": "x0", "nodes": ["x1"]}),
        (pbn.time_course, {"steps": 5}),
        (pbn.influence, {"long_run": True, "method": "exact"}),
        (pbn.sensitivity, {"watch": ["x0"], "node": "x0", "shift": -0.01, "method": "exact"}),
    ],
)
def test_every_function_has_the_same_default(analysis, options):
    model = pbn.random_network(5, predictors=2, seed=4)
    for update, noise in (("sync", "exclusive"), ("async", "rule")):
        usual = analysis(model, update=update, perturbation=0.05, **options)
        named = analysis(model, update=update, perturbation=0.05, noise=noise, **options)
        assert (usual.run.parameters, repr(usual)) == (named.run.parameters, repr(named))
        pd.testing.assert_frame_equal(usual.table, named.table)


def test_a_checkpoint_with_exclusive_noise_is_redone(tmp_path):
    options = {"update": "async", "perturbation": 0.05, "checkpoint": tmp_path, "device": "cpu"}
    pbn.steady_state("a, !b\nb, a\n", noise="exclusive", **options)
    for word in ("redone", "Resumed"):
        assert any(word in note for note in pbn.steady_state("a, !b\nb, a\n", **options).run.notes)


@pytest.mark.slow
def test_leukemia_needs_nfkb_under_asynchronous_update(device):
    options = {"queries": "Apoptosis", "clamp": STIMULI, "update": "async", "device": device}
    row = pbn.screen(pbn.example("leukemia"), nodes=["NFKB"], kind="knock-out", **options).table.iloc[0]
    assert [row["wild_type"], row["change"]] == pytest.approx([0.20, 0.77], abs=0.015)
