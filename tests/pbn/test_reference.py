"""The sampler against stored exact solutions, MaBoSS, and long runs."""

import numpy as np
import pandas as pd
import pytest

from gpubio import pbn
from gpubio.pbn.method import two_state

pytestmark = pytest.mark.filterwarnings("ignore::gpubio.DataWarning")

SLOW = pytest.mark.slow


@pytest.fixture
def models(reference_data):
    return reference_data / "pbn" / "models"


@pytest.fixture
def expected(reference_data):
    return lambda name: pd.read_csv(reference_data / "pbn" / "expected" / f"{name}.tsv", sep="\t").fillna({"clamp": ""})


def assert_within(found, rows, own_errors):
    """4.5 combined standard errors; a node that a run never saw change is good to one trajectory."""
    errors = np.hypot(own_errors, rows.get("se", 0))
    assert (np.abs(found["probability"].to_numpy() - rows["prob"]) <= 4.5 * errors + 1e-6).all()


@pytest.mark.parametrize("update", ["sync", pytest.param("async", marks=SLOW)])
def test_exact_marginals(models, expected, device, update):
    for (name, noise, p, clamp), rows in (
        expected("exact_marginals").query("update == @update").groupby(["model", "noise", "p", "clamp"])
    ):
        clamps = {clamp[:-2]: int(clamp[-1])} if clamp else None
        found = pbn.steady_state(models / name, update=update, noise=noise, perturbation=p, clamp=clamps, device=device)
        table = found.table.set_index("query").loc[rows["node"]]
        assert found.converged, name
        assert_within(table, rows, table["standard_error"].to_numpy())


@pytest.mark.parametrize(
    "name",
    [
        "pancreatic_aspc1.txt",
        "mapk53.bnet",
        "egfr104.bnet",
        *(pytest.param(n, marks=SLOW) for n in ("erbb247.bnet", "macrophage321.bnet")),
    ],
)
def test_long_runs(models, expected, device, name):
    rows = expected("longrun_sync").query("model == @name")
    found = pbn.steady_state(models / name, perturbation=0.001, device=device)
    table = found.table.set_index("query").loc[rows["node"]]
    assert found.converged
    assert_within(table, rows, table["standard_error"].to_numpy())


@pytest.mark.parametrize("name", ["cellcycle10.bnet", "deathreceptor28.bnet", "pancreatic_aspc1.txt", "mapk53.bnet"])
def test_maboss(models, expected, device, name):
    rows = expected("maboss_async").query("model == @name")
    model = pbn.read_model(models / name)
    steps = int(rows["time"].iloc[0]) * len(model.nodes)
    options = {"update": "async", "noise": "rule", "perturbation": rows["p"].iloc[0], "precision": 0.03}
    table = pbn.time_course(model, steps=steps, every=steps, device=device, **options).table
    table = table.query("step > 0").set_index("query").loc[rows["node"]]
    assert_within(
        table,
        rows,
        np.maximum(table["high"] - table["probability"], table["probability"] - table["low"]).to_numpy() / 2,
    )


def test_two_state_rates_and_variance(models, expected, device):
    rows = expected("exact_two_state")
    np.testing.assert_allclose(two_state.variance(rows["alpha"], rows["beta"]), rows["var_two_state"], rtol=1e-6)
    for (name, p), own in rows.groupby(["model", "p"]):
        table = pbn.steady_state(models / name, perturbation=p, method="two_state", device=device).table
        np.testing.assert_allclose(
            table.set_index("query").loc[own["node"], ["alpha", "beta"]], own[["alpha", "beta"]], rtol=0.03
        )


@SLOW
@pytest.mark.parametrize("name", ["cellcycle10.bnet", "assa_table4.pbn"])
def test_intervals_hold_the_exact_value_as_often_as_they_claim(models, device, name):
    model = pbn.read_model(models / name)
    exact = pbn.steady_state(model, perturbation=0.001, method="exact").table["probability"]
    tables = [pbn.steady_state(model, perturbation=0.001, seed=seed, device=device).table for seed in range(200)]
    coverage = np.mean([exact.between(table["low"], table["high"]) for table in tables], axis=0)
    print(f"{name}: coverage {coverage.mean():.3f}, lowest node {coverage.min():.3f}")
    assert coverage.min() >= 0.88
