"""What a result does."""

import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio import InputError, epistasis
from tests.epistasis.studies import as_frame, assert_same_tables, random_study

pytestmark = pytest.mark.filterwarnings("ignore::gpubio.DataWarning")

AWKWARD_NAMES = ["=1+1", "<b>x</b>", "a,b", "a", "b", "cases", "risk"]


def awkward_study(quantitative=False):
    calls, status = random_study(1, 240, 7, missing=0.03, wide=(5,))
    study = as_frame(calls, np.random.default_rng(0).normal(status, 1) if quantitative else status)
    return study.set_axis([*AWKWARD_NAMES, "status"], axis=1).assign(age=np.random.default_rng(1).normal(50, 9, 240))


@pytest.mark.parametrize("quantitative", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"covariates": ["age"], "permutations": 20, "missing": "drop"},
        {"ignore": ["age"], "folds": 1, "max_order": 1},
        {"ignore": ["age"], "keep": 5, "min_call_rate": 0.5, "tie": "unassigned"},
    ],
)
def test_a_loaded_result_is_whole(tmp_path, quantitative, options):
    found = epistasis.search(awkward_study(quantitative), status="status", **options)
    loaded = gpubio.load(found.save(tmp_path))
    assert_same_tables(loaded, found)
    assert (loaded.run, repr(loaded), loaded.best) == (found.run, repr(found), found.best)
    pd.testing.assert_frame_equal(loaded.cells(), found.cells())
    pd.testing.assert_frame_equal(loaded.interactions(), found.interactions())
    pd.testing.assert_series_equal(loaded.classify(), found.classify())


def test_summary_starts_with_the_promised_columns_and_names_stay_text(tmp_path):
    found = epistasis.search(awkward_study(), status="status", model=["=1+1", "<b>x</b>"], ignore=["age"])
    header, row = (found.save(tmp_path) / "summary.tsv").read_text().splitlines()
    assert header.split("\t")[:6] == ["order", "snps", "cvc", "overall_ba", "cv_training_ba", "cv_testing_ba"]
    assert row.split("\t")[1] == "'=1+1,<b>x</b>"
    assert "<b>x" not in found._repr_html_()


@pytest.mark.parametrize("names", [["a,b"], ["a", "b"], ["a,b", "a", "b"]])
def test_a_comma_in_a_name_does_not_mix_models_up(tmp_path, names):
    found = epistasis.search(awkward_study(), status="status", model=names, ignore=["age"])
    assert found.best == gpubio.load(found.save(tmp_path)).best == names


@pytest.mark.parametrize("missing", ["draw", "level", "drop"])
@pytest.mark.parametrize("threshold", ["auto", 1.3])
def test_cells_and_the_attribute_give_the_reported_accuracy(missing, threshold):
    study = awkward_study().drop(columns=["age", "a,b"])
    found = epistasis.search(study, missing=missing, threshold=threshold)
    for row in found.top.iloc[::7].itertuples():
        cells = found.cells(row.snps)
        high = found.classify(row.snps).to_numpy()
        sensitivity = cells["cases"][cells["risk"] == "high"].sum() / cells["cases"].sum()
        assert sensitivity == pytest.approx(row.sensitivity)
        assert 1 - np.nanmean(high[study["status"] == 0]) == pytest.approx(row.specificity)


def test_mdr_text_reads_back_with_its_constructed_columns(tmp_path):
    found = epistasis.search(as_frame(*random_study(0, 200, 5, missing=0.02)), max_order=2)
    found.to_mdr(tmp_path / "out.txt")
    again = epistasis.search(tmp_path / "out.txt", model=[f"MDR({found.summary['snps'][1]})"], folds=1)
    assert again.summary["overall_ba"][0] == pytest.approx(found.summary["overall_ba"][1])


def test_interaction_and_entropy_point_to_the_planted_pair():
    study = epistasis.simulate(snps=25)
    found = epistasis.search(study, max_order=2)
    pair = set(study.attrs["planted"])
    tests = found.interactions()
    (nodes, edges) = found.entropy()
    assert [set(snps.split(",")) for snps in tests.query("p_bonferroni < 0.01")["snps"]] == [pair]
    assert set(edges.nlargest(1, "gain").iloc[0][["snp1", "snp2"]]) == pair
    assert len(nodes) == 10


def test_more_interactions_than_the_search_listed_are_refused():
    study = as_frame(*random_study(0, 100, 9))
    few, every = (epistasis.search(study, max_order=2, top=top) for top in (5, 36))
    assert (len(few.interactions()), len(few.interactions(3)), len(every.interactions())) == (5, 3, 20)
    assert len(every.interactions(2000)) == 36
    with pytest.raises(InputError, match=r"listed only its top 5 pairs.*top=30"):
        few.interactions(30)
    with pytest.raises(InputError, match="did not include pairs"):
        epistasis.search(study, min_order=3).interactions(5)


def test_an_unlisted_snp_is_named():
    with pytest.raises(InputError, match="No listed model holds 'rs1'"):
        epistasis.search(as_frame(*random_study(0, 100, 3))).cells(["rs1"])
