"""Planning a search, and running the plan."""

import pandas as pd
import pytest

from gpubio import InputError, epistasis
from gpubio.epistasis import pieces
from gpubio.epistasis.examples.warm_up import warm_up
from gpubio.runtime.jobs.executor import Executor
from tests.epistasis.studies import assert_same_tables


@pytest.fixture
def table():
    return epistasis.simulate(snps=30, cases=100, controls=120, heritability=0.2, missing=0.01)


def test_a_plan_can_be_estimated_and_run_more_than_once(table):
    options = {"max_order": 2, "min_maf": 0.1, "keep": 8, "permutations": 2, "folds": 3}
    plan = epistasis.plan(table, **options)
    assert plan.combinations == {1: 8, 2: 28}
    assert repr(plan) == "A plan to score 36 combinations of 8 SNPs in 220 samples, with 2 permutations"
    estimate = plan.estimate()
    assert estimate.fits
    assert plan.advice(estimate) == ""
    expected = epistasis.search(table, **options)
    for found in (plan.run(), plan.run()):
        assert_same_tables(found, expected)
        assert (found.run.parameters, found.run.notes) == (expected.run.parameters, plan.notes)
        assert "read" in found.run.seconds


def test_a_study_is_read_once_for_several_searches(table, tmp_path):
    table.to_csv(path := tmp_path / "study.tsv", sep="\t", index=False)
    expected = epistasis.search(path, ignore=["snp_1"], max_order=2)
    study = epistasis.read_study(path, ignore=["snp_1"])
    path.unlink()
    facts = study.describe()
    assert facts["Samples"] == "220 samples (100 cases, 120 controls)"
    assert facts["SNPs"] == "29: snp_2 (0, 1, 2), snp_3 (0, 1, 2), snp_4 (0, 1, 2), …"
    assert facts["Missing calls"].startswith(f"{table.iloc[:, 1:].isna().sum().sum()} (")
    found = epistasis.search(study, max_order=2)
    assert_same_tables(found, expected)
    assert (found.run.parameters, found.run.inputs) == (expected.run.parameters, expected.run.inputs)
    with pytest.raises(InputError, match="has been read already"):
        epistasis.plan(study, status="status")


def test_a_plain_search_is_prepared_once_and_is_one_piece_for_each_order(search, table, monkeypatch):
    prepared = []
    stages = []
    prepare = pieces.prepare
    recorded = Executor._recorded

    def counting(self, stage, *rest):
        for piece in recorded(self, stage, *rest):
            stages.append(stage)
            yield piece

    monkeypatch.setattr(pieces, "prepare", lambda *given: prepared.append(1) or prepare(*given))
    monkeypatch.setattr(Executor, "_recorded", counting)
    search(table, max_order=4, permutations=1)
    assert (len(prepared), stages) == (1, ["order 1", "order 2", "order 3", "order 4", "permutations"])


def test_an_early_result_is_that_of_the_permutations_so_far(table, monkeypatch):
    monkeypatch.setattr(pieces, "SECONDS_PER_PIECE", 0)
    seen = []
    epistasis.search(table, max_order=2, permutations=30, progress=lambda update: seen.append(update.early_results))
    early = next(each for each in seen if "permuted" in each)
    done = early["permuted"].run.parameters["permutations"]
    expected = epistasis.search(table, max_order=2, permutations=done)
    assert 0 < done < 30
    assert_same_tables(early["permuted"], expected)
    assert early["permuted"].run.findings == expected.run.findings


def test_own_folds_from_a_file(table, tmp_path):
    (tmp_path / "folds.txt").write_text("a\nb\n" * 110)
    found = epistasis.search(table, folds=tmp_path / "folds.txt", max_order=1)
    pd.testing.assert_frame_equal(found.folds, epistasis.search(table, folds=[1, 2] * 110, max_order=1).folds)


def test_warming_up(device):
    warm_up(device)
