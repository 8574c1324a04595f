"""The estimators, and what the public functions promise."""

import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio import DataWarning, InputError, pbn
from gpubio.pbn.method import estimator, two_state
from tests.pbn.test_sampler import assert_holds

# Leaving either state takes three flips at once.
LATCH = "".join(f"n{i}, maj(n0, n1, n2, n3, n4)\n" for i in range(5))


def exact(model, **options):
    return pbn.steady_state(model, method="exact", **options).table["probability"]


def test_the_table_and_the_record(device):
    found = pbn.steady_state(pbn.example(), perturbation=0.01, precision=0.0005, device=device)
    assert list(found.table.columns[:4]) == ["query", "probability", "low", "high"]
    assert (found.table["high"] - found.table["low"]).max() <= 0.001
    assert_holds(found.table, exact(pbn.example(), perturbation=0.01))
    assert found.converged
    assert "synchronous update, exclusive noise of 0.01" in repr(found)


def test_a_run_that_remembers_its_start_says_so(device):
    with pytest.warns(DataWarning, match="did not converge"):
        found = pbn.steady_state(LATCH, max_steps=20_000, device=device)
    assert not found.converged
    assert set(found.table["status"]) == {"not converged"}
    assert "NOT CONVERGED" in repr(found)


# Leaving 00000 takes two flips at once and leaving 11111 four, though most starts lead to the second.
LOPSIDED = "".join(f"n{i}, sumgt(n0, n1, n2, n3, n4, 1)\n" for i in range(5))
PADDING = "".join(f"m{i}, n0\n" for i in range(20))  # too many nodes to solve


@pytest.fixture
def giving_up_early(monkeypatch):
    monkeypatch.setattr(estimator, "MOST_WARM_UPS", 16)


@pytest.mark.usefixtures("giving_up_early")
def test_by_default_such_a_run_is_solved_exactly(device):
    found = pbn.steady_state(LOPSIDED, device=device)
    assert found.converged
    assert set(found.table["status"]) == {"exact"}
    for column in ("probability", "low", "high"):
        np.testing.assert_array_equal(found.table[column], exact(LOPSIDED))
    screen = pbn.screen(LOPSIDED, queries="n0", nodes=["n1"], kind="knock-out", device=device).table
    assert screen["probability"].item() == exact(LOPSIDED, queries="n0", clamp={"n1": 0}).item()


@pytest.mark.usefixtures("giving_up_early")
def test_or_else_refused(device):
    with pytest.raises(InputError, match=r"did not converge in 16,000 steps.*max_steps"):
        pbn.steady_state(LATCH + PADDING, queries="n0", device=device)


@pytest.mark.usefixtures("giving_up_early")
def test_a_screen_gives_no_figure_for_a_variant_that_remembers_its_start(device, tmp_path):
    rules = LATCH.replace("maj", "gate & maj") + PADDING + "gate, 0\n"
    with pytest.warns(DataWarning, match="no figures for 1 variant"):
        found = pbn.screen(rules, queries="n0", nodes=["gate"], device=device)
    assert list(found.table["status"]) == ["converged", "not converged"]
    assert found.table.iloc[1][["probability", "low", "high", "change", "change_low", "change_high"]].isna().all()
    assert not found.converged
    pd.testing.assert_frame_equal(gpubio.load(found.save(tmp_path)).table, found.table)


@pytest.mark.parametrize("update", ["sync", "async"])
def test_without_noise_the_answer_follows_the_start(device, update):
    options = {"perturbation": 0, "update": update, "start": {"CycD": 0.2}}
    found = pbn.steady_state(pbn.example(), **options, device=device)
    assert_holds(found.table, exact(pbn.example(), **options))
    assert found.converged
    assert any("from the start given" in note for note in found.run.notes)


def test_a_cycle_from_a_fixed_start_is_averaged_over_its_phases(device):
    found = pbn.steady_state("a, c\nb, a\nc, b\n", perturbation=0, start={"a": 1, "b": 0, "c": 0}, device=device)
    np.testing.assert_allclose(found.table["probability"], 1 / 3, atol=0.001)
    assert (found.table["low"] <= 1 / 3).all()
    assert (found.table["high"] >= 1 / 3).all()


@pytest.mark.parametrize("update", ["sync", "async"])
def test_a_knock_out_is_off_at_every_step_and_leaves_the_model_alone(device, update):
    model = pbn.example()
    before = model.to_text()
    course = pbn.time_course(model, clamp={"CycA": 0}, perturbation=0.04, update=update, steps=30, device=device).table
    assert set(course.query("query == 'CycA'")["high"]) == {0}
    assert model.to_text() == before


def test_clamped_and_unvarying_queries_are_labelled_and_block_nothing(device):
    options = {"clamp": {"a": 0}, "non_perturbed": ["b"], "perturbation": 0.01, "device": device}
    found = pbn.steady_state("a, c\nb, a\nc, !c\n", **options)
    assert list(found.table["status"]) == ["clamped", "never on", "converged"]
    assert list(found.table["high"][:2]) == [0, pytest.approx(3 / 1024, rel=0.01)]
    assert found.table["rhat"][:2].isna().all()
    alone = pbn.steady_state("a, c\nb, a\nc, !c\n", queries="b", **options)
    assert any("nothing to judge convergence by" in note for note in alone.run.notes)


def test_the_two_state_rule_is_overconfident_and_stands_beside_the_sound_interval(device):
    with pytest.warns(DataWarning, match="too narrow"):
        row = pbn.steady_state(pbn.example(), queries="CycA", method="two_state", device=device).table.iloc[0]
    assert row["sound_low"] < exact(pbn.example(), queries="CycA")[0] < row["sound_high"]
    assert two_state.variance(row["alpha"], row["beta"]) == pytest.approx(0.955, rel=0.02)


def test_the_two_state_burn_in():
    assert [two_state.burn_in(*rates) for rates in [(0.5, 0.5), (0.01, 0.03), (1, 1), (0, 0)]] == [1, 163, 1, 1]


def test_long_run_influence_and_sensitivity_match_the_exact_ones(device):
    model = pbn.random_network(5, predictors=2, seed=4)
    options = {"perturbation": 0.05}
    sampled, solved = (
        pbn.influence(model, long_run=True, method=m, device=device, **options).table for m in ("chains", "exact")
    )
    assert_holds(sampled.rename(columns={"influence": "probability"}), solved["influence"])
    options |= {"watch": ["x0", "x1"], "node": "x0", "shift": -0.01}
    sampled, solved = (pbn.sensitivity(model, method=m, device=device, **options) for m in ("chains", "exact"))
    assert solved.table["before"][2] == pytest.approx(exact(model, queries="x0 & !x1", perturbation=0.05)[0])
    assert solved.run.findings["norm"] > solved.run.findings["noise_floor"] == 0
    assert sampled.run.findings["norm"] == pytest.approx(
        solved.run.findings["norm"], abs=5 * sampled.run.findings["noise_floor"]
    )


@pytest.mark.parametrize(
    "run",
    [
        lambda model: pbn.steady_state(model, perturbation=0.02, clamp={"CycD": 1}),
        lambda model: pbn.screen(model, perturbation=0.02, queries="CycB", nodes=["Rb"]),
        lambda model: pbn.time_course(model, steps=3),
        pbn.attractors,
        pbn.influence,
        lambda model: pbn.sensitivity(model, watch=["Rb"], node="CycE", flip={"E2F": 1, "Rb": 0}, method="exact"),
    ],
)
def test_a_loaded_result_is_whole(run, tmp_path):
    found = run(pbn.example())
    loaded = gpubio.load(found.save(tmp_path))
    pd.testing.assert_frame_equal(loaded.table, found.table, check_exact=True)
    assert (loaded.run, repr(loaded), loaded.converged) == (found.run, repr(found), True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": "cyca"}, "no node 'cyca'. Did you mean 'CycA'"),
        ({"queries": "CycA &"}, "The query 'CycA &'"),
        ({"clamp": {"CycA": 2}}, "clamp holds 'CycA' at '2'. Give 0 to knock it out, or 1"),
        ({"clamp": ["CycA"]}, "must map nodes to values"),
        ({"perturbation": 1.5}, "from 0 to 1"),
        ({"perturbation": 1e-11}, "allow_long"),
        ({"precision": 1e-7}, "allow_long"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        pbn.steady_state(pbn.example(), device="cpu", **options)


def test_a_plan_gives_the_functions_result_each_time_that_it_runs(device):
    options = {"perturbation": 0.02, "clamp": {"Rb": 0}, "queries": "CycB", "device": device}
    plan = pbn.plan(pbn.example(), **options)
    assert repr(plan) == "Plan for the steady state of cell_cycle (synchronous update, exclusive noise of 0.02)"
    assert plan.clamps == {"Rb": 0}
    expected = pbn.steady_state(plan.model, **options)
    assert plan.notes == expected.run.notes
    for _ in range(2):
        result = plan.run()
        pd.testing.assert_frame_equal(result.table, expected.table, check_exact=True)
        assert (result.kind, result.run.findings) == ("steady_state", expected.run.findings)
    assert pbn.plan_screen(plan.model, nodes=["Rb", "E2F"], **options).nodes == ["E2F"]


def test_the_exact_method_takes_no_checkpoint(tmp_path):
    with pytest.raises(InputError, match="runs in one piece"):
        pbn.plan(LATCH, method="exact", checkpoint=tmp_path)
    with pytest.raises(InputError, match="runs in one piece"):
        pbn.plan(LATCH, method="exact").run(checkpoint=tmp_path)


def test_too_much_exclusive_noise_gets_a_warning():
    with pytest.warns(DataWarning, match="in only 35% of the steps"):
        pbn.steady_state(pbn.example(), perturbation=0.1, method="exact")


def test_cancel(device):
    def cancel(update):
        if "table" in update.early_results:
            raise gpubio.Cancelled

    with pytest.raises(gpubio.Cancelled):
        pbn.steady_state(LATCH, progress=cancel, device=device)


def test_the_exact_solution_says_why_it_ran_on_the_cpu():
    assert pbn.steady_state("a, !a\n", method="exact").run.device["reason"] == "this method has no GPU version"
    with pytest.raises(gpubio.DeviceError):
        pbn.steady_state("a, !a\n", method="exact", device="gpu:999")


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_intervals_are_shown_as_the_first_further_groups_come_in(tmp_path, has_checkpoint):
    widths = []

    def watch(update):
        if "table" in update.early_results:
            widths.append(update.early_results["table"]["standard_error"][0])

    options = {"perturbation": 0.05, "precision": 1e-4, "checkpoint": tmp_path if has_checkpoint else None}
    found = pbn.steady_state("a, a\n", **options, device="cpu", threads=1, progress=watch)
    assert found.run.findings["trajectories"] > 8 * 32**3
    assert len(set(widths)) > 5  # at most four rounds come before those groups
