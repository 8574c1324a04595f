"""The search's options, its significance tests, and the inputs on which MDR tools are known to go wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpubio
from gpubio import DataWarning, InputError, epistasis
from gpubio.epistasis.backend import kernels
from gpubio.epistasis.data import packing
from gpubio.epistasis.method import permutation_test
from gpubio.runtime.jobs import scheduler
from tests.epistasis import twins
from tests.epistasis.studies import as_frame, assert_same_tables, places, random_study


@pytest.fixture
def planted():
    return epistasis.simulate(snps=30, cases=300, controls=400, heritability=0.2, seed=1)


def saved_samples(models, folder):
    return pd.read_csv(models.save(folder) / "samples.tsv", sep="\t")


@pytest.mark.parametrize("order", [2, 3, 4])
def test_a_planted_interaction_is_found(search, order):
    study = epistasis.simulate(snps=20, order=order, heritability=0.15, maf=0.4)
    found = search(study, max_order=order)
    assert set(found.best) == set(study.attrs["planted"])
    assert list(found.summary["is_best"]) == [False] * (order - 1) + [True]


@pytest.mark.parametrize(("control", "case"), [(0.0, 1.0), (1, 2), ("control", "case")])
def test_the_larger_status_is_the_case_and_cases_are_counted(planted, control, case):
    found = epistasis.search(planted.assign(status=np.where(planted["status"], case, control)), max_order=2)
    assert_same_tables(found, epistasis.search(planted, max_order=2))
    assert found.cells()["cases"].sum() == 300
    assert "300 cases, 400 controls" in found._repr_html_()


@pytest.mark.parametrize("t_test", ["pooled", "welch"])
def test_two_extreme_samples_do_not_beat_a_real_effect(search, t_test):
    calls = random_study(0, 400, 6)[0]
    random = np.random.default_rng(0)
    trait = random.lognormal(0, 0.3, 400) + 0.4 * (calls[:, 0] == calls[:, 1])
    calls[:, 4:] = 0
    calls[:2, 5] = 1
    trait[:2] = [4.0, 4.001]
    found = search(as_frame(calls, trait), min_order=2, max_order=2, folds=100, t_test=t_test)
    assert found.best == ["s0", "s1"]
    assert found.summary["n_high"][0] > 100
    assert found.folds["testing_t"].isna().any()
    assert not any(np.isinf(table.select_dtypes("number")).any(axis=None) for table in (found.folds, found.top))


def test_explicit_shuffles_keep_counts_by_class_and_leave_the_input_alone(job):
    calls, status = random_study(0, 203, 9, missing=0.05)
    packed = job.upload(packing.pack(job.threads, calls)[0])
    groups = [np.flatnonzero(status == s) for s in (1, 0)]
    before = job.download(packed).copy()
    keys = np.random.default_rng(0).integers(2**63, size=(3, 9), dtype=np.uint64)
    tables = [
        packing.unpack(table, 203) for table in job.download(kernels(job).shuffle_within(job, packed, groups, keys))
    ]
    assert (job.download(packed) == before).all()
    assert len({table.tobytes() for table in tables}) == 3
    for table in tables:
        for group in groups:
            assert (np.sort(table[group], axis=0) == np.sort(packing.unpack(before, 203)[group], axis=0)).all()


@pytest.mark.parametrize("test", ["status", "explicit", "explicit-java"])
def test_the_users_array_is_untouched(search, test):
    calls, status = random_study(0, 200, 6)
    copies = calls.copy(), status.copy()
    search(calls, status=status, permutations=3, permutation_test=test)
    assert (calls == copies[0]).all()
    assert (status == copies[1]).all()


def test_the_explicit_test_tells_an_interaction_from_a_main_effect(search, planted):
    main_effect = epistasis.simulate(snps=30, cases=300, controls=400, order=1, heritability=0.2)
    p = {
        (name, test): search(study, max_order=2, permutations=99, permutation_test=test).summary["p_value"].min()
        for name, study in {"pair": planted, "single": main_effect}.items()
        for test in ("status", "explicit")
    }
    assert p.pop(("single", "explicit")) > 0.05
    assert set(p.values()) == {0.01}


@pytest.mark.parametrize(("repeats", "levels"), [(19, []), (20, ["0.05"]), (999, ["0.05", "0.01"])])
def test_no_cutoff_is_given_from_too_few_repeats(repeats, levels):
    assert list(permutation_test.cutoffs(np.arange(float(repeats)))) == levels


def test_cutoffs_rise_as_alpha_falls_and_agree_with_p():
    null = np.random.default_rng(0).random(1000)
    cutoffs = permutation_test.cutoffs(null)
    assert cutoffs["0.05"] < cutoffs["0.01"] < cutoffs["0.001"]
    for alpha, cutoff in cutoffs.items():
        above, on = permutation_test.p_values(np.array([cutoff + 1e-9, cutoff]), null)
        assert above <= float(alpha) < on


def test_cv_testing_pools_every_folds_winner(search):
    found = search(as_frame(*random_study(3, 300, 12)), min_order=2, max_order=2)
    assert found.summary["cvc"][0] < 10
    pooled = found.folds[["testing_tp", "testing_fn", "testing_fp", "testing_tn"]].sum()
    assert found.summary["cv_testing_ba"][0] == pytest.approx(float(twins.balanced_accuracy(pooled.to_numpy())))


def test_more_cells_than_samples_get_a_warning_and_too_many_are_refused():
    with pytest.warns(DataWarning, match="81 cells for 60 samples"):
        epistasis.search(as_frame(*random_study(0, 60, 5)), max_order=4)
    with pytest.raises(InputError, match="from 1 to 4"):
        epistasis.search(as_frame(*random_study(0, 60, 5)), model=[f"s{i}" for i in range(5)])
    with pytest.raises(InputError, match="125,000 cells, and the limit is 65,536"):
        epistasis.search(as_frame(*random_study(0, 500, 5, wide=(50, 50, 50))))


@pytest.mark.parametrize(("tie", "value"), [("affected", 1), ("unaffected", 0), ("unassigned", np.nan)])
def test_the_constructed_attribute_follows_the_tie_rule(tie, value):
    study = pd.DataFrame({"a": ["AA"] * 4 + ["AG"] * 4 + ["GG"] * 4, "status": [1, 1, 1, 0, 1, 1, 0, 0, 1, 0, 0, 0]})
    attribute = epistasis.search(study, folds=1, tie=tie).classify()
    np.testing.assert_array_equal(attribute, [1] * 4 + [value] * 4 + [0] * 4)
    assert attribute.name == "a"


def test_a_forced_model_gets_the_figures_that_it_has_in_the_search(search, planted):
    listed = search(planted, min_order=2, max_order=2).top.iloc[5]
    forced = search(planted, model=listed["snps"].split(",")[::-1]).summary.iloc[0]
    assert (forced["snps"], forced["cvc"]) == (listed["snps"], 10)
    assert forced["cv_testing_ba"] == listed["model_testing_ba_inflated"]


def test_matched_pairs_share_a_fold_and_are_permuted_within(search, tmp_path):
    calls = random_study(0, 100, 6)[0].repeat(2, axis=0)  # twins: no swap within a pair can make a difference
    found = search(calls, status=np.arange(200) % 2, matched=True, permutations=10)
    folds = saved_samples(found, tmp_path)["fold"].to_numpy()
    assert (folds[::2] == folds[1::2]).all()
    assert set(found.null["cv_testing_ba"]) == {0.5}
    with pytest.raises(InputError, match="have the same status"):
        search(calls, status=np.arange(200) // 100, matched=True)


def test_own_folds_by_position_or_by_id(planted, tmp_path):
    planted.index = [f"p{i}" for i in range(700)]
    drawn = epistasis.search(planted, max_order=2, seed=7)
    folds = saved_samples(drawn, tmp_path).set_index("sample")["fold"]
    for own in (list(folds), folds.sample(frac=1, random_state=0)):
        assert_same_tables(epistasis.search(planted, max_order=2, folds=own), drawn)
    with pytest.raises(InputError, match="for each of the 700 samples"):
        epistasis.search(planted, folds=[1, 2])
    with pytest.raises(InputError, match="too many"):
        epistasis.search(planted.groupby("status").head(9))


@pytest.mark.parametrize("wide", [(), (5,)])
def test_imputing_and_complete_cases_equal_doing_so_beforehand(wide):
    study = as_frame(*random_study(4, 301, 7, missing=0.03, wide=wide))
    imputed, complete = (epistasis.search(study, max_order=2, missing=way) for way in ("impute", "complete"))
    assert_same_tables(imputed, epistasis.search(study.fillna(study.mode().iloc[0]), max_order=2))
    assert_same_tables(complete, epistasis.search(study.dropna(), max_order=2))
    assert any("missing='impute'" in note for note in imputed.run.notes)


def test_calls_missing_by_status_get_a_warning(planted):
    spoiled = planted.astype(float)
    spoiled.loc[spoiled.index[spoiled["status"] == 1][:60], "snp_1"] = np.nan
    with pytest.warns(DataWarning, match="'snp_1' is missing, so the search may find the genotyping batch"):
        epistasis.search(spoiled, max_order=1, missing="level")


def test_a_covariate_takes_away_what_it_explains(planted):
    ancestry = np.random.default_rng(0).random(700) < 0.15 + 0.7 * planted["status"]
    study = planted.assign(marker=2 * ancestry.astype(int), ancestry=ancestry.astype(int))
    assert "marker" in epistasis.search(study, status="status", ignore=["ancestry"], max_order=2).best
    adjusted = epistasis.search(study, status="status", covariates=["ancestry"], max_order=2)
    assert set(adjusted.best) == set(planted.attrs["planted"])


def test_filters_say_what_became_of_each_snp(planted):
    study = pd.concat([planted.drop(columns="status"), planted["snp_1"].rename("copy"), planted["status"]], axis=1)
    found = epistasis.search(study.assign(snp_2=0), max_order=2, min_maf=0.01, max_r2=0.9, keep=8)
    verdicts = found.snps.set_index("snp")
    assert list(verdicts.loc[["snp_2", "copy"], "status"]) == ["rare allele", "linked to snp_1"]
    assert verdicts["status"].value_counts().to_dict().items() >= {"searched": 8, "filtered out": 21}.items()
    assert set(verdicts.nsmallest(2, "relief_rank").index) == set(found.best) == set(planted.attrs["planted"])


@pytest.mark.parametrize("test", ["status", "explicit"])
@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
def test_the_filter_runs_anew_in_each_repeat(search, test):
    study = as_frame(*random_study(0, 200, 60, wide=(6,)))
    found = search(study, min_order=2, max_order=2, keep=4, permutations=6, permutation_test=test)
    assert len({snp for model in found.null["snps"] for snp in places(model)}) > 4


@pytest.mark.parametrize("test", ["status", "explicit"])
def test_neither_threads_nor_pieces_change_a_result(search, planted, monkeypatch, test):
    first = search(planted, permutations=12, permutation_test=test, threads=1)
    monkeypatch.setattr(permutation_test, "MOST_PER_BATCH", 5)
    monkeypatch.setattr(scheduler, "SECONDS_PER_PIECE", 1e-4)
    assert_same_tables(search(planted, permutations=12, permutation_test=test, threads=3), first)


def test_a_genome_wide_study_with_the_defaults_is_refused_with_advice(search):
    calls = np.zeros((400, 500_000), np.int8)
    status = np.arange(400) % 2
    with pytest.raises(InputError, match=r"2.1 x 10\^16 combinations of 500,000 SNPs.*max_order=2 takes.*allow_long"):
        search(calls, status=status)
    with pytest.raises(InputError, match="beyond reach"):
        search(calls, status=status, max_order=4, allow_long=True)


@pytest.mark.parametrize("stage", ["order 3", "permutations"])
def test_cancel(search, planted, stage):
    def cancel(update):
        if update.stage == stage and update.fraction > 0:
            raise gpubio.Cancelled

    with pytest.raises(gpubio.Cancelled):
        search(planted, permutations=10_000, progress=cancel)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
@pytest.mark.parametrize("kind", ["status", "explicit", "quantitative", "covariate", "matched", "filtered"])
def test_p_values_are_uniform_when_there_is_nothing_to_find(kind):
    def p_value(seed):
        (calls, status) = random_study(seed, 120, 8)
        random = np.random.default_rng(seed)
        options = {
            "explicit": {"permutation_test": "explicit"},
            "quantitative": {"status": random.standard_normal(120)},
            "covariate": {"covariates": random.normal(status, 1)},
            "matched": {"status": np.arange(120) % 2, "matched": True},
            "filtered": {"keep": 3},
        }.get(kind, {})
        found = epistasis.search(
            calls, max_order=2, folds=5, permutations=19, seed=seed, device="cpu", **{"status": status} | options
        )
        return found.summary.query("is_best")["p_value"].item()

    p = np.array([p_value(seed) for seed in range(200)])
    assert stats.binomtest(int((p <= 0.05).sum()), 200, 0.05).pvalue > 0.001
    assert stats.binomtest(int((p <= 0.5).sum()), 200, 0.5).pvalue > 0.001


def test_the_record_names_the_columns_and_an_early_result_claims_no_permutations(planted):
    early = {}
    options = {"status": "status", "ignore": ["snp_2"], "max_order": 1, "permutations": 2}
    found = epistasis.search(planted, **options, progress=lambda update: early.update(update.early_results))
    assert found.run.parameters.items() >= options.items()
    assert early["models"].run.parameters["permutations"] == len(early["models"].null) == 0
