"""The stochastic cases of the SBML Test Suite (Evans, Gillespie and Wilkinson), by both stochastic methods."""

import functools
import io
import tarfile

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gpubio import cell
from tests.cell.ensembles import run, slow

RUNS = 1000
# At these steps the bias of particles is under a standard error of the mean.
USUAL_STEP = 0.025
STEPS = {1: 0.05, 3: 0.005, 5: 0.01, 19: 0.05, 20: 0.05, 23: 0.004, 25: 0.02, 28: 0.05, 30: 0.1, 31: 0.1, 39: 0.01}
CROWDED = (5, 23)  # With 10,000 particles each, 1,000 runs take a core many minutes. A CPU makes a twentieth of them.
QUICK = [(case, 10) for case in (1, 3, 20, 21, 30, 31, 37)] + [(19, 3), (28, 26), (34, 3)]


@functools.cache
def files_of(archive):
    with tarfile.open(archive) as opened:
        return {one.name: opened.extractfile(one).read().decode() for one in opened if "stochastic/0" in one.name}


def birth_death_moments(times, start=100, birth=1.0, death=1.1):
    """Case 3's variance and kurtosis. A molecule's line dies out, or else has a geometric size (Kendall 1948)."""
    growth = np.exp((birth - death) * times)
    extinct, ratio = (rate * (growth - 1) / (birth * growth - death) for rate in (death, birth))
    sizes = np.arange(2000)[:, None]
    chances = np.where(sizes > 0, (1 - extinct) * stats.geom.pmf(sizes, 1 - ratio), extinct)
    second, fourth = (((sizes - growth) ** power * chances).sum(axis=0) for power in (2, 4))
    return start * second, 3 + (fourth / second**2 - 3) / start


@pytest.mark.parametrize(("case", "time"), [*QUICK, *(slow(case, 50) for case in range(1, 40))])
@pytest.mark.parametrize("method", ["particles", "gillespie"])
def test_the_mean_and_the_variance_are_the_exact_ones(device, reference_data, method, case, time):
    files = files_of(reference_data / "cell" / "sbml_test_suite.tar.xz")
    model = cell.read_model(files[f"stochastic/{case:05}-sbml-l3v1.xml"], volume=1)
    if model._has_dynamics:
        pytest.importorskip("roadrunner")
    exact = pd.read_csv(io.StringIO(files[f"stochastic/{case:05}-results.csv"]), index_col="time").loc[:time]
    names = [column.removesuffix("-mean") for column in exact if column.endswith("-mean")]
    mean, sd = (exact[[f"{name}-{moment}" for name in names]].to_numpy() for moment in ("mean", "sd"))
    # The suite's Y takes the squared errors to have a normal count's variance, 2. Case 3's have up to 48 times that.
    kurtosis = np.full(mean.shape, 3.0)
    if case == 3:
        variance, kurtosis[1:, 0] = birth_death_moments(exact.index.to_numpy()[1:])
        np.testing.assert_allclose(np.sqrt(variance), sd[1:, 0], rtol=1e-4)
    options = {"dt": STEPS.get(case, USUAL_STEP)} if method == "particles" else {}
    runs = RUNS // 20 if (method, device) == ("particles", "cpu") and case in CROWDED else RUNS

    def misses(seed):
        counts = run(model, device, seed, method=method, time=time, record_every=1, replicates=runs, **options).counts
        errors = counts[names].to_numpy().reshape(runs, time + 1, -1) - mean
        assert not errors[:, sd == 0].any()
        errors = errors / np.where(sd > 0, sd, np.nan)
        z, y = np.sqrt(runs) * errors.mean(axis=0), np.sqrt(runs / (kurtosis - 1)) * ((errors**2).mean(axis=0) - 1)
        print(f"case {case}, seed {seed}: |Z| <= {np.nanmax(abs(z)):.2f}, |Y| <= {np.nanmax(abs(y)):.2f}")
        return ((abs(z) > 3) | (abs(y) > 5)).sum(axis=0).max()

    # Neighbouring times miss together, so the suite allows a second try.
    assert any(misses(seed) <= 3 * time // 50 for seed in (1, 2))
