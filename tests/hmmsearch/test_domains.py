"""Domain definition against pyhmmer's, bit for bit: every score, envelope, count and line of an alignment."""

import io
import re
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyhmmer.plan7 import HMMFile

from gpubio import hmmsearch
from gpubio.hmmsearch import sizing
from gpubio.hmmsearch.data.profiles import DD, DM, II, IM, MD, MI, MM
from gpubio.hmmsearch.method import domains, envelopes, filters
from tests.hmmsearch.families import protein, random_profile, relative_of, small_search
from tests.hmmsearch.oracle import oracle_hits

pytestmark = pytest.mark.kernels


@pytest.fixture(autouse=True, scope="module")
def card_takes_every_pair():
    """Otherwise the host's cores would take all of so small a search."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(domains, "HOST_CELLS_PER_THREAD", 0)
        yield


def assert_same_bits(hmms, texts, device, most_left=0, **options):
    """Return the raw hits. At most ``most_left`` pairs may have been left to pyhmmer."""
    sequences = [protein(f"t{number}", text) for number, text in enumerate(texts)]
    hits = hmmsearch.search(hmms, sequences, device=device, **options)
    ours = hits._selection.raw
    theirs = oracle_hits(hmms, sequences, **options)._selection.raw
    for table in ("profiles", "pairs", "domains"):
        for field in getattr(theirs, table).dtype.names:
            np.testing.assert_array_equal(getattr(ours, table)[field], getattr(theirs, table)[field], field)
    assert hits.run.findings["pairs_left_to_pyhmmer"] <= most_left
    return ours


def repeats_of(rng, hmm, count, pieces=8, longest=30):
    return [relative_of(rng, hmm, rng.integers(1, pieces), longest) for _ in range(count)]


def real_proteins():
    return [sequence.textize().sequence for sequence in small_search()[1]]


@pytest.mark.parametrize("options", [{}, {"null2": False, "seed": 2**32 - 1}], ids=str)
def test_real_families(device, options):
    raw = assert_same_bits(small_search()[0], real_proteins(), device, **options)
    assert raw.pairs["clustered_regions"].sum() > 20
    assert raw.pairs["overlaps"].any()
    assert raw.domains["annotations"].any()


@settings(max_examples=8)
@given(
    st.integers(0, 2**32),
    st.lists(st.integers(1, 9) | st.integers(95, 102) | st.integers(1, 500), min_size=1, max_size=3),
)
def test_any_profiles_without_filters(device, seed, lengths):
    rng = np.random.default_rng(seed)
    hmms = [random_profile(rng, nodes, gaps=rng.choice([0.01, 0.1, 1])) for nodes in lengths]
    texts = [text for hmm in hmms for text in repeats_of(rng, hmm, 6)]
    assert_same_bits(hmms, [*texts, "A", "X" * 50], device, most_left=2, filters=False, seed=seed % 1000 + 1)


def test_a_target_that_can_match_nothing_is_no_hit(device):
    """With --max, HMMER itself stops at such a target."""
    assert hmmsearch.search(small_search()[0][:1], {"stops": "***"}, device=device, filters=False).table.empty


def test_impossible_transitions(device):
    rng = np.random.default_rng(3)
    hmm = random_profile(rng, 60)
    transitions = np.asarray(hmm.transition_probabilities)
    transitions[1:-1:3, [MM, MI, MD]] = 1, 0, 0
    transitions[1:-1:4, [IM, II]] = 1, 0
    transitions[1:-1:7, [DM, DD]] = 1, 0
    assert len(assert_same_bits([hmm], repeats_of(rng, hmm, 40), device, filters=False).domains) > 40


def test_repeats_in_which_backward_needs_its_own_scales(device):
    """As in collagen, a domain can begin at any repeat, so an envelope can hold far more than one domain."""
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(["GPP", "GPA", "GEP", "GPK"], repeats)) for repeats in range(60, 160, 10)]
    assert_same_bits([hmmsearch.build_profile("GPP" * 20)], texts, device, filters=False)


def test_strong_and_shuffled_copies(device):
    rng = np.random.default_rng(4)
    hmm = random_profile(rng, 400)
    letters = hmm.consensus.upper()
    texts = [
        letters[start:stop] + letters[again:]
        for start, stop, again in np.sort(rng.integers(400, size=(12, 3)))[:, [0, 2, 1]]
    ]
    texts += [letters[200:] + letters[:200], 3 * letters, letters[:300] + "*" + letters[100:]]
    assert assert_same_bits([hmm], texts, device).domains["score"].max() > 500


def test_profiles_of_every_size_class(device):
    rng = np.random.default_rng(5)
    hmms = [random_profile(rng, nodes) for nodes in (192, 193, 500, 1536, 1537)]
    raw = assert_same_bits(hmms, [text for hmm in hmms for text in repeats_of(rng, hmm, 2, longest=90)], device)
    assert set(raw.pairs["profile"]) == set(range(5))


def test_an_annotation_that_is_not_ascii(device):
    text = io.BytesIO()
    hmm = small_search()[0][0].copy()
    hmm.reference = "#" * hmm.M
    hmm.write(text)
    odd = HMMFile(io.BytesIO(re.sub(rb" # ", b" \xe9 ", text.getvalue()))).read()
    assert "ééé" in assert_same_bits([odd], [hmm.consensus], device).domains["lines"][0]


@pytest.mark.parametrize(
    ("limit", "value"), [("MOST_CELLS", 20_000), ("LONGEST_SAMPLED", 150), ("SPARE_DOMAINS", -0.3)]
)
def test_pairs_beyond_a_limit_are_left_to_pyhmmer(device, monkeypatch, limit, value):
    monkeypatch.setattr(envelopes, limit, value)
    hmms, sequences = small_search()
    raw = assert_same_bits(hmms[:4], real_proteins(), device, most_left=np.inf)
    assert (
        0 < hmmsearch.search(hmms[:4], sequences, device=device).run.findings["pairs_left_to_pyhmmer"] < len(raw.pairs)
    )


def test_the_exact_bias_score_decides_as_hmmer_does(device, monkeypatch):
    """With this tolerance every pair gets it. Without Forward's filter, none is then undecided."""
    monkeypatch.setattr(filters, "TOLERANCE_BITS", 1000)
    assert_same_bits(small_search()[0][::3], real_proteins(), device, F3=1)


def test_the_host_and_the_card_share_many_batches(device, monkeypatch):
    monkeypatch.setattr(sizing, "PAIRS_PER_PIECE", 200)
    monkeypatch.setattr(sizing, "NODES_PER_GROUP", 900)
    monkeypatch.setattr(domains, "HOST_CELLS_PER_THREAD", 2**16)
    monkeypatch.setattr(domains, "CELLS_ON_CARD", 2**20)
    monkeypatch.setattr(envelopes, "FEWEST_PER_WORKER", 1)
    monkeypatch.setattr(envelopes, "SEGMENTS_AT_ONCE", 1000)
    assert_same_bits(small_search()[0], real_proteins(), device)


def test_the_host_takes_over_from_a_card_without_memory(monkeypatch):
    card = mock.Mock(most_nodes=1000, **{"load.side_effect": MemoryError})
    monkeypatch.setattr(domains, "domains_on_card", lambda _, count: [card] * count)
    assert_same_bits(small_search()[0][:2], real_proteins(), "cpu")
    assert card.load.called


def test_any_seed_is_picked_for_0(device):
    hmms, sequences = small_search()
    one, other = (hmmsearch.search(hmms[:3], sequences, device=device, seed=0)._selection.raw.pairs for _ in range(2))
    is_sampled = one["clustered_regions"] > 0
    assert (one["score"] == other["score"])[~is_sampled].all()
    assert (one["score"] != other["score"])[is_sampled].any()


@pytest.mark.slow
def test_over_100_000_domains(device):
    rng = np.random.default_rng(7)
    rows = 0
    while rows < 100_000:
        hmm = random_profile(rng, rng.integers(15, 130), gaps=rng.choice([0.02, 0.1, 0.4]))
        rows += len(
            assert_same_bits([hmm], repeats_of(rng, hmm, 1000, 12, 40), device, most_left=10, filters=False).domains
        )
