"""Particles against libRoadRunner's ODEs and Smoldyn's examples."""

import numpy as np
import pandas as pd
import pytest

from gpubio import cell
from gpubio.cell.data.components import PER_NANOMOLAR
from tests.cell.ensembles import assert_near, means, run, slow, standard_errors
from tests.cell.jak_stat_names import BIOMODELS_IDS


@pytest.fixture
def biomodel(reference_data):
    def read(number, volume):
        pytest.importorskip("libsbml")
        return cell.read_model(reference_data / "cell" / "biomodels" / f"BIOMD{number:010}.xml.gz", volume=volume)

    return read


@pytest.fixture
def published(reference_data):
    def read(number, kind="ode"):
        path = reference_data / "cell" / "biomodels" / f"BIOMD{number:010}.{kind}.csv.gz"
        return pd.read_csv(path, index_col="time").rename(index=float)

    return read


@pytest.fixture
def smoldyn_example(reference_data):
    return lambda name: reference_data / "cell" / "smoldyn" / f"{name}.txt"


def assert_jak_stat_conserves(counts):
    def copies(name):
        receptors = 2 if "IFNRJ2" in name else int(name in ("R", "RJ", "IFNR", "IFNRJ"))
        kinases = receptors * (name not in ("R", "IFNR")) + (name == "JAK")
        return [receptors, kinases, *(name.count(part) for part in ("STAT1", "SHP2", "PPX", "PPN"))]

    totals = counts.to_numpy() @ np.array([copies(name) for name in counts])
    assert totals[0].all()
    assert (totals == totals[0]).all()


@pytest.mark.parametrize(
    ("source", "time"),
    [
        ("sbml", 180),
        ("jak_stat", 240),
        ("jak_stat_spatial", 120),
        slow("sbml", 3600),
        slow("jak_stat", 1200),
        slow("jak_stat_spatial", 1200),
    ],
)
def test_jak_stat_follows_its_ode_within_the_linear_noise(device, biomodel, published, source, time):
    volume = 20  # in less, so few receptors are active at first that the noise is far from normal
    model = biomodel(93, volume) if source == "sbml" else cell.example(source, volume=volume)
    counts = run(model, device, time=time, dt=0.02, record_every=60).counts
    counts = means(counts).rename(columns={} if source == "sbml" else BIOMODELS_IDS)
    assert_jak_stat_conserves(counts)
    ode, per_nanomolar = published(93), PER_NANOMOLAR * volume
    expected = ode.loc[counts.index]
    sd = published(93, "lna_sd_1um3").loc[counts.index, ode.columns] / np.sqrt(volume)
    sd = sd.where(expected * per_nanomolar >= 10, np.inf)
    assert_near(counts[ode.columns] / per_nanomolar, expected, sd, 0.04 * ode.max())


@pytest.mark.parametrize(
    ("number", "volume", "time", "dt", "bias"),
    [
        (28, 3, 10, 0.001, 0.025),  # the largest hazard is 44 a second
        (10, 20, 240, 0.2, 0.01),
        slow(28, 2, 100, 0.001, 0.025),
        slow(10, 20, 1200, 0.2, 0.01),
    ],
)
def test_mapk_models_follow_their_odes(device, biomodel, published, number, volume, time, dt, bias):
    ode = published(number)
    simulation = run(biomodel(number, volume), device, time=time, dt=dt, record_every=ode.index[1], replicates=16)
    assert set(simulation.reactions["kind"] == "well-mixed law") == {number == 10}
    levels = simulation.levels(units="nM")
    found, one_molecule = means(levels)[ode.columns], 1 / (PER_NANOMOLAR * volume)
    assert_near(found, ode.loc[found.index], standard_errors(levels)[ode.columns], bias * ode.max() + one_molecule)


def assert_near_closed_form(found, expected, variance, runs):
    assert_near(found, expected, np.sqrt(variance / runs), 0.02 * np.asarray(expected), sigmas=4)


def test_smoldyns_equilibrium(device, smoldyn_example):
    bound, runs = 234.4, 40
    found = means(run(smoldyn_example("equil"), device, replicates=runs).counts)["C"]
    independent_samples = 3  # in 100 s, with a relaxation time of 12 s
    variance = 1 / (1 / bound + 2 / (1000 - bound))
    assert_near_closed_form(found.loc[100:].mean(), bound, variance, runs * independent_samples)


def test_smoldyns_competing_decays(device, smoldyn_example):
    found = means(run(smoldyn_example("unireactn"), device, replicates=10).counts)
    left = np.exp(-0.16 * found.index.to_numpy())
    shares = np.column_stack([left, np.outer(1 - left, [10 / 16, 5 / 16, 1 / 16])])
    assert_near(found, 10_000 * shares, np.sqrt(10_000 * shares * (1 - shares) / 10))


def test_smoldyns_sources_are_poisson(device, smoldyn_example):
    runs, expected = 400, np.array([10, 100, 1000])
    last = run(smoldyn_example("zeroreact"), device, replicates=runs).counts.query("time > 9.99").iloc[:, 2:]
    assert_near(last.mean(), expected, np.sqrt(expected / runs))
    assert_near(last.var() / expected, 1, np.sqrt((2 + 1 / expected) / runs))


def test_smoldyns_dimerisations_follow_the_ode_unless_flagged(device, smoldyn_example):
    simulation = run(smoldyn_example("bireactAA"), device, replicates=4)
    found = means(simulation.counts)["As"]
    left = 1 / (1 + 0.004 * found.index.to_numpy())
    assert_near_closed_form(found, 2000 * left, 2 / 3 * 2000 * left * (1 - left**3), 4)
    flagged = simulation.checks.set_index("check").loc["radius / step"]
    assert flagged["verdict"] == "warning"
    assert "'fast'" in flagged["detail"]
    assert "'slow'" not in flagged["detail"]


@pytest.mark.parametrize(("time", "runs"), [(0.14, 1), slow(2, 3)])
def test_the_speed_benchmark_binds_as_its_ode_says(device, smoldyn_example, time, runs):
    found = means(run(smoldyn_example("abc_1e5"), device, time=time, replicates=runs).counts)["C"]
    low, high = np.sort(np.roots([1e-4, -11, 250_000]))
    decay = np.exp(-1e-4 * (high - low) * found.index.to_numpy())
    expected = low * high * (1 - decay) / (high - low * decay)
    if time < 1:
        assert_near_closed_form(found, expected, expected, runs)
    else:
        assert list(found[[1.0, 2.0]]) == pytest.approx([31_893, 32_087], rel=0.01)


@pytest.mark.parametrize(("time", "runs"), [(2, 1), slow(10, 4)])
def test_smoldyns_enzyme_benchmark(device, smoldyn_example, time, runs):
    simulation = run(smoldyn_example("benchmark"), device, time=time, replicates=runs)
    expected = 2580 if time == 10 else simulation.ode()["P"].iloc[-1]
    assert_near_closed_form(means(simulation.counts)["P"].iloc[-1], expected, expected, runs)
