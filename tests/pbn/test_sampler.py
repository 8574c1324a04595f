"""The simulator on each device, against the exact transition matrix and against the other device."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gpubio import pbn
from gpubio.bench.baselines import PbnSimulator
from gpubio.pbn.method import sampler
from gpubio.runtime.jobs import scheduler

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore::gpubio.DataWarning")]

CONVENTIONS = [("sync", "exclusive"), ("sync", "after"), ("async", "exclusive"), ("async", "after"), ("async", "rule")]


def assert_holds(sampled, exact, errors=5):
    """A 95% interval is four standard errors wide."""
    reach = np.maximum(sampled["high"] - sampled["probability"], sampled["probability"] - sampled["low"])
    assert (np.abs(sampled["probability"] - np.asarray(exact)) <= errors * reach / 2 + 1e-4).all()


@pytest.mark.parametrize(("update", "noise"), CONVENTIONS)
@settings(max_examples=max(1, settings().max_examples // 10))
@given(st.integers(0, 10**6), st.integers(3, 7), st.sampled_from([0, 0.003, 0.2, 1]), st.booleans())
def test_each_step_follows_the_exact_distribution(device, update, noise, seed, nodes, p, is_clamped):
    model = pbn.random_network(nodes, parents=(1, 3), seed=seed)
    options = {"update": update, "noise": noise, "perturbation": p, "steps": 12, "every": 3, "start": {"x0": 0.9}}
    options |= {"clamp": {"x1": 1}, "non_perturbed": ["x2"], "queries": ["x0 & !x2", "x1"]} if is_clamped else {}
    sampled = pbn.time_course(model, **options, precision=0.03, seed=seed, device=device)
    assert_holds(sampled.table, pbn.time_course(model, **options, method="exact").table["probability"])


@pytest.mark.parametrize("p", [1e-6, 1e-3, 0.37])
def test_flips_come_at_their_rate(device, p):
    steps = max(1, int(0.3 / p) // 100)
    found = pbn.time_course(
        "a, a\n", start={"a": 0}, perturbation=p, steps=steps, every=steps, precision=0.002, device=device
    )
    assert_holds(found.table.tail(1), [(1 - (1 - 2 * p) ** steps) / 2], errors=4)


@pytest.mark.parametrize("chance", [0.5, 0.3, 0.0013, 1 / 512 + 1 / 1024])
def test_a_predictor_is_chosen_with_its_probability_and_anew_in_each_trajectory(device, chance):
    rules = f"a, 1, {chance}\na, 0, {1 - chance}\nb, a\n"
    found = pbn.steady_state(rules, queries=["a", "a & b"], perturbation=0, device=device).table
    assert (np.abs(found["probability"] - [chance, chance**2]) < 4.5 * found["standard_error"]).all()
    samples = 32**3 * 1024
    assert found["standard_error"][0] < 2 * (chance * (1 - chance) / samples) ** 0.5


def test_nodes_that_cannot_affect_the_query_still_stop_the_rules(device):
    rules = "a, 1\n" + "".join(f"b{i}, b{i}\n" for i in range(11))
    found = pbn.steady_state(rules, queries="a", perturbation=0.05, device=device)
    assert_holds(
        found.table, pbn.steady_state(rules, queries="a", perturbation=0.05, method="exact").table["probability"]
    )


@pytest.mark.parametrize(("update", "noise"), CONVENTIONS)
def test_a_screens_clamps_equal_the_exact_solutions(device, update, noise):
    model = pbn.random_network(5, seed=3)
    options = {"update": update, "noise": noise, "perturbation": 0.05, "queries": "x0"}
    table = pbn.screen(model, nodes=["x0", "x1", "x2"], pairs=True, clamp={"x4": 1}, device=device, **options).table
    clamps = [{"x4": 1} | {c[:2]: int(c[3]) for c in label.split(",")} for label in table["clamp"]]
    exact = [
        pbn.steady_state(model, clamp=clamp, method="exact", **options).table["probability"][0] for clamp in clamps
    ]
    assert len(table) == 6 + 12
    assert_holds(table, exact)
    assert table["change"].abs().is_monotonic_decreasing


def test_neither_threads_nor_batches_nor_pieces_change_a_count(device, monkeypatch):
    options = {"queries": "CycB", "perturbation": 0.02, "precision": 0.002, "nodes": ["Rb", "Cdc20"], "device": device}
    first = pbn.screen(pbn.example(), threads=1, **options)
    monkeypatch.setattr(sampler, "BYTES_PER_BATCH", {"cpu": 1, "gpu": 1})
    monkeypatch.setattr(scheduler, "SECONDS_PER_PIECE", 1e-4)
    pd.testing.assert_frame_equal(pbn.screen(pbn.example(), threads=3, **options).table, first.table, check_exact=True)


@pytest.mark.gpu
@pytest.mark.parametrize(("update", "noise"), CONVENTIONS)
@pytest.mark.parametrize(("nodes", "predictors"), [(9, (1, 3)), (120, (1, 2)), (400, 1), (900, 1)])
def test_the_gpu_gives_the_cpus_counts(update, noise, nodes, predictors):
    model = pbn.random_network(nodes, predictors=predictors, parents=(1, 3), seed=1)
    options = {
        "update": update,
        "noise": noise,
        "perturbation": 0.2 / nodes,
        "clamp": {"x3": 1},
        "non_perturbed": ["x5"],
    }
    options |= {"max_steps": 4 * nodes + 200, "precision": 0.05}
    runs = [
        lambda device: pbn.steady_state(model, device=device, **options),
        lambda device: pbn.screen(
            model, queries=["x0", "x1 | x2"], nodes=["x1", "x4"], pairs=True, device=device, **options
        ),
        lambda device: pbn.steady_state(model, method="two_state", device=device, **options),
    ]
    for run in runs[:: {9: 1, 400: 2}.get(nodes, 3)]:
        pd.testing.assert_frame_equal(run("gpu").table, run("cpu").table, check_exact=True)


def test_two_thousand_nodes_and_a_rule_of_thirty_inputs(device):
    inputs = [f"n{i}" for i in range(30)]
    rules = "".join(f"n{i}, n{(i + 1) % 1999}\n" for i in range(1999)) + f"vote, maj({', '.join(inputs)})\n"
    found = pbn.time_course(rules, steps=3, every=3, noise="after", queries=["vote", "n7"], device=device).table
    majority = stats.binom.sf(15, 30, 0.5)
    assert_holds(found.tail(2), [0.999 * majority + 0.001 * (1 - majority), 0.5])


def test_the_baseline_simulates_the_same_network():
    model = pbn.random_network(6, seed=2)
    exact = pbn.steady_state(model, perturbation=0.05, method="exact").table["probability"]
    np.testing.assert_allclose(PbnSimulator(model, 0.05).run(10**6)[0] / 10**6, exact, atol=0.01)
