import statistics
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import Cancelled
from gpubio.epistasis.examples.simulation import simulate
from gpubio.epistasis.method import relief
from gpubio.epistasis.method.relief import relief_cost, relief_ranking
from gpubio.runtime.jobs.job import Job
from tests.epistasis.by_hand import mdr_study, random_calls, study

SEEDS = st.integers(0, 2**32 - 1)
MISSING = st.sampled_from([0, 0.1, 0.6])

METHODS = ("relieff", "surf", "surf*", "multisurf", "multisurf*")


def plain_scores(calls, trait, method, count, is_quantitative=False):
    """Sample by sample, with exact fractions for the distances."""
    samples = len(calls)
    typed = calls >= 0
    distances = [
        {
            other: Fraction(int((calls[one] != calls[other])[both].sum()), int(both.sum()))
            for other in range(samples)
            if (both := typed[one] & typed[other]).any()
        }
        for one in range(samples)
    ]
    overall = statistics.mean([value for row in distances for value in row.values()] or [0])
    hit_within = np.std(trait, ddof=1) if is_quantitative else 0.5
    scores = np.zeros(calls.shape[1])
    for one, row in enumerate(distances):
        row.pop(one, None)
        if not row:
            continue
        centre = overall
        margin_squared = 0
        if method.startswith("multi"):
            centre = statistics.mean(row.values())
            margin_squared = statistics.pvariance(row.values()) / 4
        for sign in (-1, 1):
            side = {j: d for j, d in row.items() if (abs(float(trait[j]) - trait[one]) < hit_within) == (sign < 0)}
            beyond = {j: d for j, d in side.items() if (d - centre) ** 2 > margin_squared}
            near = {j: 1 for j, d in beyond.items() if d < centre}
            far = {j: 1 for j, d in beyond.items() if d > centre}
            if method == "relieff":
                ordered = sorted(side.values())
                near = {j: ordered[:count].count(d) / ordered.count(d) for j, d in side.items()}
            for way, weights in [(1, near), (-1, far)][: 2 if method.endswith("*") else 1]:
                for snp in np.flatnonzero(typed[one]):
                    if total := sum(weight for j, weight in weights.items() if typed[j, snp]):
                        unlike = [w for j, w in weights.items() if typed[j, snp] and calls[j, snp] != calls[one, snp]]
                        scores[snp] += way * sign * sum(unlike) / total
                        if method == "multisurf*" and way < 0:  # it counts the far neighbours that match
                            scores[snp] += sign
    return scores / samples


def use_tiny_tiles(patch):
    patch.setattr(relief, "BLOCK_VALUES", 200)
    patch.setattr(relief, "FEWEST_BLOCK_COLUMNS", 1)
    patch.setattr(relief, "TILE_ROWS", {"cpu": 7, "gpu": 7})
    patch.setattr(relief, "PAIRS_PER_TASK", 100)


@pytest.mark.parametrize("method", METHODS)
@given(SEEDS, st.integers(2, 22), st.integers(1, 9), MISSING, st.integers(0, 2), st.integers(1, 12), st.booleans())
def test_scores_match_the_plain_twin(job, method, seed, samples, snps, missing, wide, count, is_quantitative):
    calls, trait = random_calls(seed, samples, snps, missing, wide)
    if is_quantitative:
        trait = np.random.default_rng(seed).normal(size=samples)
    with pytest.MonkeyPatch.context() as patch:
        use_tiny_tiles(patch)
        scores, ranking = relief_ranking(job, study(calls, trait, is_quantitative=is_quantitative), method, count, None)
    np.testing.assert_allclose(scores, plain_scores(calls, trait, method, count, is_quantitative), rtol=0, atol=1e-11)
    assert ranking.tolist() == sorted(range(snps), key=lambda snp: -scores[snp])


@pytest.mark.parametrize("method", METHODS)
def test_row_order_tiles_and_threads_change_no_bit(job, monkeypatch, method):
    calls, status = random_calls(1, 90, 8, missing=0.03, wide=1)
    with Job("cpu", 1) as serial:
        expected = relief_ranking(serial, study(calls, status), method, 5, 6)
    use_tiny_tiles(monkeypatch)
    rows = np.random.default_rng(2).permutation(len(calls))
    np.testing.assert_array_equal(relief_ranking(job, study(calls[rows], status[rows]), method, 5, 6), expected)


def test_weights_too_large_for_float32_give_the_same_scores(job, monkeypatch):
    genotypes = study(*random_calls(3, 60, 5, missing=0.1))
    expected = relief_ranking(job, genotypes, "relieff", 10, None)
    monkeypatch.setattr(relief, "EXACT_IN_FLOAT32", 0)
    np.testing.assert_array_equal(relief_ranking(job, genotypes, "relieff", 10, None), expected)


def test_equal_snps_rank_in_column_order(job):
    calls, status = random_calls(4, 40, 1)
    assert relief_ranking(job, study(np.tile(calls, 25), status), "surf", 10, 3)[1].tolist() == list(range(25))


@pytest.mark.parametrize(("snps", "turf_to"), [(1, 1), (7, 9), (7, 2), (21, 1), (33, 31)])
def test_turf_gives_each_snp_one_rank_and_the_score_of_its_last_round(job, snps, turf_to):
    calls, status = random_calls(snps, 30, snps, missing=0.05, wide=1)
    left = list(range(snps))
    dropped = []
    expected = np.zeros(snps)
    while True:
        left.sort()
        expected[left] = relief_ranking(job, study(calls[:, left], status), "multisurf", 10, None)[0]
        left.sort(key=lambda snp: -expected[snp])
        if len(left) <= turf_to:
            break
        kept = max(turf_to, len(left) - max(1, len(left) // 10))
        left, dropped = left[:kept], left[kept:] + dropped
    scores, ranking = relief_ranking(job, study(calls, status), "multisurf", 10, turf_to)
    np.testing.assert_array_equal(scores, expected)
    assert ranking.tolist() == left + dropped


@pytest.mark.parametrize("method", METHODS)
def test_a_planted_pair_ranks_first(job, method):
    frame = simulate(snps=30, cases=200, controls=200, heritability=0.4)
    _, ranking = relief_ranking(job, mdr_study(frame), method, 10, None)
    assert sorted(frame.columns[ranking[:2]]) == sorted(frame.attrs["planted"])


def test_progress_rises_to_one_and_can_cancel(device):
    genotypes = study(*random_calls(5, 30, 12, wide=1))
    fractions = []
    with Job(device, progress=lambda update: fractions.append(update.fraction)) as job:
        relief_ranking(job, genotypes, "surf", 10, 8)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1

    def cancel(_):
        raise Cancelled

    with pytest.raises(Cancelled), Job(device, progress=cancel) as job:
        relief_ranking(job, genotypes, "surf", 10, 8)


def test_turf_and_far_neighbours_cost_more():
    genotypes = study(*random_calls(6, 50, 400))
    operations, memory = relief_cost(genotypes, None)
    assert relief_cost(genotypes, 400) == (operations, memory)
    assert relief_cost(genotypes, 10)[0] > 4 * operations
    assert np.greater(relief_cost(genotypes, None, "surf*"), (operations, memory)).all()


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS)
def test_cpu_and_gpu_agree_to_the_last_bit(method):
    genotypes = study(*random_calls(7, 2101, 150, missing=0.02, wide=2))
    results = []
    for device in ("cpu", "gpu"):
        with Job(device) as job:
            results.append(relief_ranking(job, genotypes, method, 10, 125))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("method", "column"),
    list(zip(METHODS, ["ReliefF_k10", "SURF", "SURFstar", "MultiSURF", "MultiSURFstar"], strict=True)),
)
def test_scores_match_scikit_rebate(job, reference_data, method, column):
    expected = pd.read_csv(reference_data / "epistasis/expected/gametes_2way.relief.tsv", sep="\t")[column].to_numpy()
    scores, ranking = relief_ranking(job, mdr_study(reference_data / "epistasis/gametes_2way.tsv.gz"), method, 10, None)
    # scikit-rebate's ReliefF breaks ties in distance by the order of its sort.
    np.testing.assert_allclose(scores, expected, rtol=0, atol=0.01 if method == "relieff" else 1e-9)
    assert set(ranking[:2]) == set(np.argsort(expected)[-2:])


def test_scores_with_missing_calls_match_scikit_rebate(job, reference_data):
    expected = pd.read_csv(reference_data / "epistasis/expected/gametes_missing.every4th.relief.tsv", sep="\t")
    table = pd.read_csv(reference_data / "epistasis/gametes_missing.tsv.gz", sep="\t").iloc[::4]
    scores, _ = relief_ranking(job, mdr_study(table), "multisurf", 10, None)
    np.testing.assert_allclose(scores, expected["MultiSURF"], rtol=0, atol=1e-9)
