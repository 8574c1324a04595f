"""Each filter against its twin, on made-up profiles whose lengths straddle every size of vector, warp and tile."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyhmmer.easel import Alphabet
from pyhmmer.plan7 import Background

from gpubio import hmmsearch
from tests.hmmsearch.families import protein, random_profile, relative_of
from tests.hmmsearch.twins import Twin

pytestmark = pytest.mark.kernels

BACKGROUND = Background(Alphabet.amino())


def assert_equal_to_twin(hmms, texts, device):
    table = hmmsearch.stage_scores(hmms, {f"t{n}": text for n, text in enumerate(texts)}, device=device)
    assert len(table) == len(hmms) * len(texts)
    twins = [Twin(hmm, BACKGROUND.residue_frequencies) for hmm in hmms]
    codes = [np.asarray(protein("t", text).sequence) for text in texts]
    for stage, tolerance in {"null": 1e-5, "msv": 0, "viterbi": 0, "bias_null": 2e-4, "forward": 5e-4}.items():
        expected = [getattr(twin, stage)(target) for twin in twins for target in codes]
        np.testing.assert_allclose(table[stage], expected, rtol=0, atol=tolerance, err_msg=stage)
    assert list(table["msv"]) == [msv_of_hmmer(hmm, text) for hmm in hmms for text in texts]
    return table


def msv_of_hmmer(hmm, text):
    return hmm.to_profile(BACKGROUND, L=len(text)).to_optimized().msv_filter(protein("t", text))


@pytest.mark.parametrize(
    "lengths",
    [
        [1],
        [2, 3, 11, 12, 13],
        [15, 16, 17, 31, 32, 33, 63, 64, 65],
        [96, 97, 128, 129, 193, 255, 256, 257],
        [321, 385, 511, 512, 513],
        [767, 768, 769, 5, 1023, 1024],
        [1537, 40, 2049],
        pytest.param([2600, 3100, 4096, 9000], marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_profiles_of_every_length(device, lengths):
    rng = np.random.default_rng(lengths[0])
    hmms = [random_profile(rng, nodes, gaps=rng.choice([0.03, 0.4])) for nodes in lengths]
    texts = [relative_of(rng, hmm, longest=longest) for hmm in hmms for longest in (7, 20)]
    texts += [hmm.consensus[-8:] + hmm.consensus[:8] for hmm in hmms[:3]]
    assert_equal_to_twin(hmms, [*texts, "A", "X" * 9, "W*W"], device)


@pytest.mark.gpu
@pytest.mark.parametrize("nodes", [63, 64, 127, 300, 895, 896])
def test_one_profile_takes_several_targets_in_a_warp(nodes):
    rng = np.random.default_rng(nodes)
    hmm = random_profile(rng, nodes)
    texts = [relative_of(rng, hmm, pieces) for pieces in (1, 1, 2, 2, 3, 9)]
    assert_equal_to_twin([hmm], [*texts, hmm.consensus[-8:] + hmm.consensus[:8], "A", "W*W"], "gpu")


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.lists(st.integers(1, 140), min_size=1, max_size=3), st.sampled_from([0.02, 0.2, 1]))
def test_any_profiles_and_relatives(device, seed, lengths, gaps):
    rng = np.random.default_rng(seed)
    hmms = [random_profile(rng, nodes, gaps=gaps) for nodes in lengths]
    assert_equal_to_twin(hmms, [relative_of(rng, hmm, 4, 12) for hmm in hmms for _ in range(3)], device)


def test_a_long_deletion_between_two_strong_stretches(device):
    hmm = random_profile(np.random.default_rng(5), 400, gaps=5)
    texts = [hmm.consensus[20:32] + hmm.consensus[32 + gap : 44 + gap] for gap in (1, 12, 13, 14, 40, 100, 300)]
    assert np.isfinite(assert_equal_to_twin([hmm], texts, device)["viterbi"]).all()


def test_overflow_passes_and_forward_rescales(device):
    hmm = random_profile(np.random.default_rng(6), 200)
    row = assert_equal_to_twin([hmm], [3 * hmm.consensus], device).iloc[0]
    assert row["msv"] == row["viterbi"] == np.inf
    assert 300 < row["forward"] < np.inf
    assert row["dropped_by"] == ""


def test_a_long_biased_target(device):
    hmm = random_profile(np.random.default_rng(7), 6)
    favourite = "ACDEFGHIKLMNPQRSTVWY"[np.argmax(np.asarray(hmm.composition) / BACKGROUND.residue_frequencies)]
    table = hmmsearch.stage_scores(hmm, {"run": 3000 * favourite}, device=device)
    expected = Twin(hmm, BACKGROUND.residue_frequencies).bias_null(protein("run", 3000 * favourite).sequence)
    assert expected > 500  # far past float32's range
    assert table["bias_null"][0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.gpu
def test_the_oldest_cards_kernels(monkeypatch):
    monkeypatch.setenv("GPUBIO_PORTABLE_KERNELS", "1")
    rng = np.random.default_rng(8)
    hmms = [random_profile(rng, nodes) for nodes in (50, 250, 1100)]
    assert_equal_to_twin(hmms, [relative_of(rng, hmm) for hmm in 2 * hmms], "gpu")


@pytest.mark.parametrize("lengths", [[47, 30], [59, 600]], ids=str)
def test_a_strong_hit_does_not_run_on_into_the_next_profile(device, lengths):
    """The first profile ends one node short of its lanes, and the targets reach its end with ever higher scores."""
    rng = np.random.default_rng(0)
    hmms = [random_profile(rng, nodes) for nodes in lengths]
    texts = [hmms[0].consensus[-length:] + "AAAA" for length in range(10, lengths[0], 2)]
    table = hmmsearch.stage_scores(hmms, {f"t{n}": text for n, text in enumerate(texts)}, device=device)
    assert list(table["msv"]) == [msv_of_hmmer(hmm, text) for hmm in hmms for text in texts]
