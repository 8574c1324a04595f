import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from gpubio.epistasis.data.genotypes import ABSENT
from gpubio.epistasis.method.regression import chi_square_tail, interaction_test, residuals
from gpubio.runtime.jobs.job import Job
from tests.epistasis.by_hand import as_codes, random_calls

SEEDS = st.integers(0, 2**32 - 1)


@pytest.fixture(autouse=True, scope="module")
def serial_blas():
    """As in an analysis; threads only slow down fits this small."""
    with Job("cpu", 1):
        yield


def plain_fit(trait, columns, is_quantitative):
    """Fitted values and deviance, from a general-purpose optimiser on the raw design."""
    design = np.column_stack([np.ones(len(trait)), columns])
    if is_quantitative:
        fitted = design @ np.linalg.lstsq(design, trait)[0]
        return fitted, ((trait - fitted) ** 2).sum()

    def deviance(weights):
        odds = design @ weights
        return 2 * (np.logaddexp(0, odds) - trait * odds).sum(), 2 * (special.expit(odds) - trait) @ design

    best = optimize.minimize(deviance, np.zeros(design.shape[1]), jac=True, method="BFGS", options={"gtol": 1e-9})
    return special.expit(design @ best.x), best.fun


def trait_and_covariates(seed, samples, is_quantitative):
    rng = np.random.default_rng(seed)
    covariates = np.column_stack([rng.normal(size=samples), rng.integers(0, 2, samples)])
    liability = covariates @ [0.8, -0.5] + rng.logistic(size=samples)
    return (liability if is_quantitative else (liability > 0).astype(float)), covariates


@given(SEEDS, st.integers(60, 300), st.booleans())
def test_residuals_match_a_plain_fit_whatever_the_units_and_redundancy(seed, samples, is_quantitative):
    trait, covariates = trait_and_covariates(seed, samples, is_quantitative)
    expected = trait - plain_fit(trait, covariates, is_quantitative)[0]
    age, sex = covariates.T
    awkward = np.column_stack([1e9 + 1e7 * age, 1e-12 * sex, 1 - sex, age + sex, np.full(samples, 0.1)])
    for columns in (covariates, awkward):
        np.testing.assert_allclose(residuals(trait, columns, is_quantitative), expected, atol=1e-6)


@pytest.mark.parametrize("is_quantitative", [False, True])
def test_without_covariates_the_fit_is_the_mean(is_quantitative):
    trait, _ = trait_and_covariates(0, 50, is_quantitative)
    np.testing.assert_allclose(residuals(trait, np.empty((50, 0)), is_quantitative), trait - trait.mean(), atol=1e-12)


def test_a_country_of_cases_only_drops_out_of_the_fit():
    status, covariates = trait_and_covariates(1, 400, False)
    abroad = np.arange(400) < 30
    status[abroad] = 1
    found = residuals(status, np.column_stack([covariates, abroad]), False)
    np.testing.assert_allclose(found[abroad], 0, atol=1e-9)
    np.testing.assert_allclose(found[~abroad], residuals(status[~abroad], covariates[~abroad], False), atol=1e-9)


def test_a_covariate_that_gives_status_away_leaves_nothing():
    values = np.random.default_rng(2).normal(size=(300, 1))
    np.testing.assert_allclose(residuals((values[:, 0] > 0.3).astype(float), values, False), 0, atol=1e-9)


@given(SEEDS, st.integers(150, 400), st.integers(0, 1), st.booleans(), st.booleans())
def test_the_interaction_test_matches_plain_fits(seed, samples, wide, adjusted, is_quantitative):
    calls, _ = random_calls(seed, samples, 2, missing=0.05, wide=wide)
    trait, covariates = trait_and_covariates(seed + 1, samples, is_quantitative)
    found = interaction_test(as_codes(calls), trait, covariates if adjusted else None, is_quantitative)

    typed = (calls >= 0).all(axis=1)
    first, second = (np.eye(9)[column] for column in calls[typed].T)
    main = np.column_stack([first, second, covariates[typed, : 2 * adjusted]])
    full = np.column_stack([main, (first[:, :, None] * second[:, None]).reshape(len(main), -1)])
    df = np.linalg.matrix_rank(full) - np.linalg.matrix_rank(main)
    left = len(full) - np.linalg.matrix_rank(full)
    small, large = (plain_fit(trait[typed], x[:, x.any(axis=0)], is_quantitative)[1] for x in (main, full))
    statistic = (small - large) / df / (large / left) if is_quantitative else small - large
    p = stats.f.sf(statistic, df, left) if is_quantitative else stats.chi2.sf(statistic, df)
    assert found == pytest.approx((typed.sum(), statistic, df, p), abs=1e-4)


def test_each_empty_cell_costs_a_degree_of_freedom():
    codes = np.repeat(np.indices((3, 3), np.uint8).reshape(2, -1).T, 10, axis=0)
    status = (np.arange(90) % 4 == 0).astype(float)
    assert [interaction_test(codes[:n], status[:n], None, False).df for n in (90, 80, 70, 60, 30)] == [4, 3, 2, 2, 0]


@pytest.mark.parametrize("is_quantitative", [False, True])
def test_with_nothing_to_test_there_is_no_p(is_quantitative):
    codes = as_codes(random_calls(3, 80, 2)[0])
    trait, covariates = trait_and_covariates(3, 80, is_quantitative)
    for pair, values in [(np.full_like(codes, ABSENT), trait), (codes[:, [0, 0]], trait), (codes, np.ones(80))]:
        _, statistic, _, p = interaction_test(pair, values, covariates, is_quantitative)
        assert np.isnan([statistic, p]).all()


def test_a_noiseless_trait_is_not_judged_by_its_rounding_errors():
    codes = np.random.default_rng(4).integers(0, 3, (200, 2), np.uint8)
    assert np.isnan(interaction_test(codes, codes @ [0.1, 0.7], None, True).p)
    assert interaction_test(codes, codes.prod(axis=1) * 0.1, None, True).p < 1e-100


def test_the_statistic_matches_plink_boost(reference_data):
    table = pd.read_csv(reference_data / "epistasis/asthma.tsv.gz", sep="\t")
    expected = pd.read_csv(reference_data / "epistasis/expected/asthma.plink_boost.txt.gz", sep=r"\s+")
    codes = {snp: as_codes(pd.factorize(table[snp])[0]) for snp in table.columns[6:]}
    status = table["casecontrol"].to_numpy(float)
    expected = expected.iloc[::5]
    found = pd.DataFrame(
        interaction_test(np.column_stack([codes[first], codes[second]]), status, None, False)
        for first, second in zip(expected["SNP1"], expected["SNP2"], strict=True)
    )
    # With empty cells PLINK keeps 4 degrees of freedom, and its statistic can be off.
    full = (found["df"] == 4).to_numpy()
    assert full.mean() > 0.5
    np.testing.assert_allclose(found["statistic"][full], expected["STAT"][full], rtol=1e-3)
    np.testing.assert_allclose(found["p"][full], expected["P"][full], rtol=1e-3)


@pytest.mark.parametrize("df", [1, 2, 3, 4, 9, 100, 3843])
def test_the_chi_square_tail_is_scipys(df):
    statistics = [0, 1e-12, 0.3, 1, 7.5, 60, 1200, df, 1.2 * df, 1e7]
    expected = stats.chi2.sf(statistics, df)
    assert [chi_square_tail(each, df) for each in statistics] == pytest.approx(expected, rel=1e-10, abs=1e-300)
