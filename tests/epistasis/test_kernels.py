"""The search on each device against brute force, on seeded random studies of awkward sizes."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubio import epistasis
from gpubio.epistasis.data import packing
from gpubio.epistasis.data.combinations import Combinations
from gpubio.epistasis.data.layout import ScoredCandidates
from gpubio.epistasis.method import exhaustive_search, preparation
from gpubio.epistasis.method.exhaustive_search import BestSoFar
from gpubio.epistasis.method.regression import fold_residuals
from gpubio.runtime.jobs.job import Job
from tests.epistasis import twins
from tests.epistasis.studies import as_frame, assert_same_tables, places, random_study

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore::gpubio.DataWarning")]

SEEDS = st.integers(0, 10**6)
LABELS = st.sampled_from(["affected", "affected", "unaffected", "unassigned"])
FEW = settings(max_examples=settings().max_examples // 2)
COUNTS = ["tp", "fn", "fp", "tn"]


@pytest.fixture
def screen_from_the_start(monkeypatch):
    """Small studies would otherwise be scored exactly in one round."""
    own = exhaustive_search._pace
    monkeypatch.setattr(exhaustive_search, "_pace", lambda *a: type(own(*a))(4, 3, own(*a).most))


@given(st.integers(1, 12), st.integers(1, 4), st.data())
def test_ranks_and_keys_follow_lexicographic_order(snps, order, data):
    combinations = Combinations(snps + order, order)
    expected = list(itertools.combinations(range(snps + order), order))
    first = data.draw(st.integers(0, len(expected) - 1))
    assert list(map(tuple, combinations.members(combinations.keys(first, len(expected))))) == expected[first:]
    assert tuple(combinations.at(first)) == expected[first]
    assert combinations.rank_of(expected[first]) == first


@given(SEEDS, st.integers(1, 9), st.integers(1, 3))
def test_the_best_so_far_do_not_depend_on_the_order_of_candidates_or_on_repeats(seed, top, folds):
    random = np.random.default_rng(seed)
    best = BestSoFar(1, folds, top)
    scores = random.integers(0, 6, (30, folds + 1)) / 5
    batches = [random.permutation(30)[:size] for size in random.integers(0, 20, 3)] + [random.permutation(30)[:1]]
    for keys in batches:
        best.add(ScoredCandidates(np.zeros_like(keys), keys, scores[keys]))
    seen = sorted({*np.concatenate(batches).tolist()})
    *of_folds, overall = (sorted(seen, key=lambda key, own=own: -own[key]) for own in scores.T)
    assert best.winners.tolist() == [[ranking[0] for ranking in of_folds]]
    assert best.top_keys.tolist() == overall[:top]
    last_to_beat = scores[overall[top - 1], -1] if len(seen) >= top else 0
    assert best.to_beat.tolist() == [[*scores[seen, :-1].max(axis=0), last_to_beat]]


@given(SEEDS, st.integers(1, 13), st.sampled_from([1, 63, 300]), st.sampled_from([2, 3, 127]))
def test_packing_keeps_each_call_and_notices_one_that_is_too_high(seed, samples, snps, one_call):
    random = np.random.default_rng(seed)
    calls = random.choice(np.array([0, 1, 2, -1, -9, -128], np.int8), (samples, snps))
    calls[random.integers(samples), random.integers(snps)] = one_call
    with Job("cpu") as job:
        packed, are_copies = packing.pack(job.threads, calls)
    assert are_copies == (one_call == 2)
    assert np.array_equal(packed, packing.pack_codes(np.where(calls < 0, 3, np.minimum(calls, 3))))


def test_ranks_beyond_32_bits():
    triples = Combinations(1_000_000, 3)
    assert triples.count == math.comb(10**6, 3)
    assert triples.members(triples.keys(triples.count - 1, triples.count)).tolist() == [[999_997, 999_998, 999_999]]


@FEW
@given(
    SEEDS,
    st.integers(12, 150),
    st.integers(1, 4),
    st.sampled_from([1, 3]),
    st.sampled_from([0, 0.05]),
    st.sampled_from([0.5, 0.3, 0.71]),
    st.sampled_from([(), (), (4,), (5, 17)]),
    st.booleans(),
    st.sampled_from([None, None, None, (3, 2)]),
    LABELS,
    LABELS,
)
def test_against_brute_force(
    search, screen_from_the_start, seed, samples, order, folds, missing, share, wide, drop, threshold, tie, empty
):
    calls, status = random_study(seed, samples, 7, missing=missing, case_share=share, wide=wide)
    options = {
        "missing": "drop" if drop else "level",
        "other_calls": "level",
        "threshold": 1.5 if threshold else "auto",
        "tie": tie,
        "empty": empty,
    }
    found = search(as_frame(calls, status), min_order=order, max_order=order, folds=folds, top=3, seed=seed, **options)
    fold = twins.JavaRandom(seed).folds(status, status[0], folds)
    models = twins.all_models(calls, status, fold, order, drop=drop, threshold=threshold, tie=tie, empty=empty)

    def ranked(score):
        return sorted(models, key=lambda snps: -round(score(models[snps]), 12))

    for number, row in found.folds.iterrows():
        winner = ranked(lambda counts, number=number: twins.merit(counts[number, 0]))[0]
        assert places(row["snps"]) == winner
        for part, name in enumerate(("training", "testing")):
            assert [row[f"{name}_{count}"] for count in COUNTS] == models[winner][number, part, :4].tolist()
    top = ranked(lambda counts: twins.merit(counts[:, 0].sum(axis=0)))[:3]
    assert list(map(places, found.top["snps"])) == top
    expected = [float(twins.balanced_accuracy(models[snps][:, 0].sum(axis=0))) for snps in top]
    assert list(found.top["model_training_ba"]) == pytest.approx(expected, abs=1e-12)


@FEW
@given(
    SEEDS,
    st.sampled_from([40, 131, 700, 2500]),
    st.sampled_from([(2, 17), (2, 150), (3, 35), (3, 49), (4, 19)]),
    st.sampled_from([1, 3, 10]),
    st.sampled_from([0, 0.02]),
    st.sampled_from([0.5, 0.27, 0.61]),
    st.sampled_from([(), (), (4, 6)]),
    st.sampled_from(["level", "drop"]),
    st.sampled_from([0, 0, 3]),
)
def test_the_screen_changes_no_result(
    search, screen_from_the_start, seed, samples, size, folds, missing, share, wide, handling, permutations
):
    order, snps = size
    study = as_frame(*random_study(seed, samples, snps, missing=missing, case_share=share, wide=wide))
    options = {
        "min_order": order,
        "max_order": order,
        "folds": folds,
        "missing": handling,
        "other_calls": "level",
        "permutations": permutations,
    }
    screened = search(study, **options, threads=3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preparation, "accuracy_bound_for", lambda *_: None)
        assert_same_tables(screened, epistasis.search(study, **options, device="cpu", threads=1))


@pytest.mark.parametrize(("order", "snps"), [(2, 300), (3, 70), (4, 30)])
@pytest.mark.parametrize(("missing", "handling"), [(0, "level"), (0.004, "level"), (0.004, "drop")])
@pytest.mark.parametrize("folds", [1, 10])
def test_the_screen_spares_most_exact_scores(
    search, screen_from_the_start, monkeypatch, order, snps, missing, handling, folds
):
    scored = []
    module = exhaustive_search.kernels

    class Counting:
        def __init__(self, job):
            self.own = module(job)
            self.screen_combinations = self.own.screen_combinations

        def score_candidates(self, job, study, planes, order, candidates, *limits):
            scored.append(len(candidates))
            return self.own.score_candidates(job, study, planes, order, candidates, *limits)

    monkeypatch.setattr(exhaustive_search, "kernels", Counting)
    study = as_frame(*random_study(1, 1500, snps, missing=missing, case_share=0.35))
    search(study, min_order=order, max_order=order, folds=folds, missing=handling, top=5)
    assert sum(scored) < math.comb(snps, order) / 10


def test_ties_by_the_thousand_go_to_the_first_even_when_they_overflow(search, screen_from_the_start, monkeypatch):
    monkeypatch.setattr(exhaustive_search, "SCORES_AT_ONCE", {"cpu": 3000, "gpu": 3000})
    calls, status = random_study(0, 200, 1)
    found = search(as_frame(np.repeat(calls, 40, axis=1), status), min_order=3, top=4)
    assert set(found.folds["snps"]) == {"s0,s1,s2"}
    assert list(found.top["snps"]) == [f"s0,s1,s{last}" for last in (2, 3, 4, 5)]


@pytest.mark.parametrize("samples", [90, 1601, 7001, 70_001])
@pytest.mark.parametrize("wide", [(), (5,)])
def test_triples_without_folds(search, screen_from_the_start, samples, wide):
    """The GPU then derives a third of the cells from the pairs' tables."""
    study = as_frame(*random_study(8, samples, 60, case_share=0.4, wide=wide))
    options = {"min_order": 3, "folds": 1, "top": 50}
    found = search(study, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preparation, "accuracy_bound_for", lambda *_: None)
        assert_same_tables(found, epistasis.search(study, **options, device="cpu"))


@pytest.mark.parametrize("top", [1, 20, 511, 600])
@pytest.mark.parametrize("folds", [1, 3])
def test_a_short_list_of_top_models_is_the_start_of_the_whole_ranking(search, top, folds):
    """Few samples make many ties, also at the end of the list."""
    study = as_frame(*random_study(4, 60, 40))
    short, whole = (search(study, min_order=3, folds=folds, top=count).top for count in (top, math.comb(40, 3)))
    assert len(whole) == math.comb(40, 3)
    assert short.equals(whole.head(top))


def test_counts_beyond_16_bits(search, screen_from_the_start):
    calls, status = random_study(5, 300_001, 9, case_share=0.45)
    found = search(calls, status=status, min_order=2, max_order=2, folds=1, top=2)
    best = []
    for a, b in itertools.combinations(range(9), 2):
        cell = 3 * calls[:, a] + calls[:, b]
        shares = [np.bincount(cell[status == s], minlength=9) / np.sum(status == s) for s in (0, 1)]
        best.append(0.5 + np.abs(shares[1] - shares[0]).sum() / 4)
    assert list(found.top["overall_ba"]) == pytest.approx(sorted(best)[:-3:-1], abs=1e-12)


@FEW
@given(SEEDS, st.integers(1, 3), st.sampled_from(["pooled", "welch"]), st.sampled_from([(), (6,)]))
def test_quantitative_traits(search, seed, order, t_test, wide):
    calls = random_study(seed, 400, 6, missing=0.02, wide=wide)[0]
    trait = np.random.default_rng(seed).normal(50, 3, 400) + (calls[:, 0] == 1)
    fold = np.arange(400) % 3
    found = search(as_frame(calls, trait), min_order=order, max_order=order, folds=fold, t_test=t_test, missing="level")
    for number, row in found.folds.iterrows():
        t = twins.t_statistic(calls, trait, fold != number, list(places(row["snps"])), t_test == "pooled")
        assert row["training_t"] == pytest.approx(t, rel=1e-9)
        if t_test == "pooled" and order > 1:
            others = itertools.combinations(range(6), order)
            assert t == pytest.approx(
                max(twins.t_statistic(calls, trait, fold != number, list(s), True) for s in others)
            )


@FEW
@given(SEEDS, st.integers(1, 3))
def test_covariates(search, seed, order):
    (calls, status) = random_study(seed, 300, 6, missing=0.02, case_share=0.4)
    fold = np.arange(300) % 3
    age = np.random.default_rng(seed).normal(status, 1)
    found = search(
        as_frame(calls, status).assign(age=age),
        status="status",
        covariates=["age"],
        min_order=order,
        max_order=order,
        folds=fold,
        missing="level",
    )
    by_fold = fold_residuals(status.astype(float), age[:, None], False, fold)
    for left, (number, row) in zip(by_fold, found.folds.iterrows(), strict=True):
        scores = {
            s: twins.residual_accuracy(calls, left, fold != number, list(s))
            for s in itertools.combinations(range(6), order)
        }
        assert row["training_ba"] == pytest.approx(max(scores.values()), abs=1e-9)
        assert scores[places(row["snps"])] == pytest.approx(row["training_ba"], abs=1e-9)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "options",
    [
        {"permutations": 70},
        {"permutations": 70, "missing": "level"},
        {"permutations": 5, "covariates": ["age"], "status": "status"},
        {"permutations": 3, "keep": 12, "missing": "drop"},
        {"permutations": 9, "permutation_test": "explicit", "missing": "level"},
        {"permutations": 3, "permutation_test": "explicit", "keep": 12},
        {"permutations": 5, "matched": True, "missing": "impute"},
        {"permutations": 5, "covariates": ["age"], "status": "status", "missing": "drop"},
        {"permutations": 5, "status": "age", "ignore": ["status"], "t_test": "welch"},
        {"tie": "unassigned", "max_order": 4, "folds": 40, "missing": "level"},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_the_gpu_gives_the_cpus_bits(options):
    calls = random_study(2, 600, 24, missing=0.01, wide=(4, 7))[0]
    study = as_frame(calls, np.arange(600) % 2)
    if "status" in options:
        study["age"] = np.random.default_rng(0).normal(study["status"], 2)
    assert_same_tables(*(epistasis.search(study, device=device, **options) for device in ("cpu", "gpu")))
