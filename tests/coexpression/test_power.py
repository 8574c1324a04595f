"""The rule for the soft power. benchmarks/coexpression_power.py measures it over many more designs."""

import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio import coexpression
from gpubio.coexpression.data import CANDIDATE_POWERS
from gpubio.coexpression.examples.simulation import plant_modules, recovery
from gpubio.coexpression.method import soft_threshold
from gpubio.coexpression.method.soft_threshold import lowest_fitting_power, pick_power

pytestmark = pytest.mark.filterwarnings("ignore:No power reaches")


@pytest.mark.parametrize(
    ("network_type", "samples", "fitting", "slope", "power"),
    [
        ("unsigned", 134, 6, -1, 6),
        ("unsigned", 38, 6, -1, 6),
        ("unsigned", 38, 6, 1, 7),
        ("unsigned", 40, 3, -1, 7),
        ("unsigned", 40, 12, -1, 7),
        ("unsigned", 40, 20, -1, 7),
        ("unsigned", 15, 10, -1, 10),
        ("signed-hybrid", 134, 14, -1, 6),
        ("signed", 40, 16, -1, 16),
        ("signed", 40, 6, -1, 14),
    ],
)
def test_a_fit_counts_only_near_the_advised_power_and_a_difference_is_said(
    network_type, samples, fitting, slope, power
):
    powers = np.array(CANDIDATE_POWERS)
    fit = pd.DataFrame({"power": powers, "r2": np.where(powers < fitting, 0.5, 0.9), "slope": slope})
    picked, notes = pick_power(fit, network_type, samples)
    assert picked == power
    assert [f"pickSoftThreshold would take {fitting}," in note for note in notes] == [True] * (power != fitting)


def test_even_modules_are_found_where_the_fit_passes_late(device):
    late_fits = 0
    for seed in range(30):
        values, planted = plant_modules([60] * 4, 0, 40, (0.854, 0.854), seed)
        network = coexpression.build(values, device=device)
        late_fits += (lowest_fitting_power(network.soft_threshold) or 0) >= 15
        assert recovery(planted, network.genes["module"].to_numpy()).min() > 0.9, seed
    assert late_fits >= 3


def test_graded_modules_are_found_better_than_by_an_early_fit(device):
    scores = []
    for seed in range(5):
        values, planted = plant_modules([100, 70, 50, 30], 600, 40, (0.9, 0.5), seed)
        network = coexpression.build(values, device=device)
        by_fit = network.rewire(power=lowest_fitting_power(network.soft_threshold))
        scores.append([recovery(planted, found.genes["module"].to_numpy()).mean() for found in (network, by_fit)])
    ours, theirs = np.mean(scores, axis=0)
    assert ours > 0.8 > 0.7 > theirs


def test_a_result_saved_under_another_rule_keeps_its_power_until_asked(table, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(soft_threshold, "pick_power", lambda *_: (3.0, []))
        coexpression.build(table, device="cpu").save(tmp_path)
    loaded = gpubio.load(tmp_path, device="cpu")
    assert loaded.recut(deep_split=3).power == loaded.rewire(tom_denominator="mean").power == 3
    assert loaded.rewire(power="auto").power == coexpression.build(table, device="cpu").power != 3
