"""The whole search against pyhmmer's, and the ways in which it could mislead."""

import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyhmmer.plan7 import HMMFile

import gpubio
from gpubio import InputError, hmmsearch
from gpubio.hmmsearch import sizing
from gpubio.hmmsearch.api import functions
from gpubio.runtime.compute import host
from tests.hmmsearch.families import protein, random_profile, relative_of, small_hits, small_search, write_inputs
from tests.hmmsearch.oracle import oracle_hits


def assert_same(ours, theirs):
    for name in ("table", "domains", "funnel"):
        pd.testing.assert_frame_equal(getattr(ours, name), getattr(theirs, name), check_exact=True)


def assert_as_pyhmmer(hmms, sequences, device, **options):
    hits = hmmsearch.search(hmms, sequences, device=device, **options)
    assert_same(hits, oracle_hits(hmms, sequences, **options))
    return hits


@pytest.mark.parametrize(
    "options",
    [{"F1": 0.5, "F2": 0.2, "F3": 0.1}, {"F1": 1e-4, "F2": 0.01}, {"F1": 1, "F2": 0, "F3": 1}, {"F1": 0}, {"F3": 0}],
    ids=str,
)
def test_any_filter_thresholds(device, options):
    hmms, sequences = small_search()
    assert_as_pyhmmer(hmms[2::4], sequences[::3], device, **options)


@pytest.mark.kernels
@settings(max_examples=12)
@given(st.integers(0, 2**32), st.lists(st.integers(1, 300), min_size=1, max_size=4), st.booleans())
def test_any_profiles_against_odd_targets(device, seed, lengths, bias_filter):
    rng = np.random.default_rng(seed)
    hmms = [random_profile(rng, nodes) for nodes in lengths]
    texts = [relative_of(rng, hmm, rng.integers(1, 6), 14) for hmm in 25 * hmms] + ["", "*", "X" * 400, "B"]
    sequences = [protein(f"t{number % 30}", text) for number, text in enumerate(rng.permutation(texts).tolist())]
    assert_as_pyhmmer(hmms, sequences, device, bias_filter=bias_filter)


def test_pieces_change_neither_z_nor_dom_z(device, monkeypatch):
    monkeypatch.setattr(sizing, "PAIRS_PER_PIECE", 100)
    monkeypatch.setattr(sizing, "NODES_PER_GROUP", 900)
    assert_same(hmmsearch.search(*small_search(), device=device), small_hits())


def test_the_longest_target_and_the_shortest(device):
    hmms, sequences = small_search()
    filler = "".join(np.random.default_rng(1).choice(list("ACDEFGHIKLMNPQRSTVWY"), 100_000))
    planted = sequences[small_hits().table["target_index"][0]].textize().sequence
    targets = [protein("empty", ""), protein("one", "M"), protein("long", filler[len(planted) :] + planted)]
    hits = assert_as_pyhmmer(hmms[:1], targets, device)
    assert list(hits.table["target"]) == ["long"]
    assert hits.run.findings["Z"] == 3


@pytest.mark.parametrize("filters", [True, False])
def test_only_empty_targets(device, filters):
    hits = hmmsearch.search(small_search()[0], {"a": "", "b": ""}, device=device, filters=filters)
    assert hits.table.empty
    assert hits.funnel.filter(like="passed").sum().sum() == 0


def test_a_profile_without_a_composition(device):
    hmms, sequences = small_search()
    hmms[0].write(text := io.BytesIO())
    bare = HMMFile(io.BytesIO(re.sub(rb"  COMPO.*\n", b"", text.getvalue()))).read()
    assert bare.composition is None
    assert len(assert_as_pyhmmer([bare], sequences, device).table) > 0


def test_repeated_names_are_kept_apart(device):
    hmms, sequences = small_search()
    twice = [protein("same", sequences[small_hits().table["target_index"][0]].textize().sequence)] * 2
    table = hmmsearch.search([hmms[0], hmms[0]], twice, device=device).table
    assert table[["profile_index", "target_index"]].to_numpy().tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_gzip_serves_every_profile_and_swapped_files_are_named(tmp_path):
    profiles, targets = write_inputs(tmp_path, *small_search())
    (packed := tmp_path / "targets.faa.gz").write_bytes(gzip.compress(targets.read_bytes()))
    assert list(hmmsearch.search(profiles, packed).funnel["reported"]) == list(small_hits().funnel["reported"])
    with pytest.raises(InputError, match="swapped"):
        hmmsearch.search(targets, profiles)


def test_dna_is_named():
    hmms = small_search()[0][:1]
    with pytest.raises(InputError, match=r"looks like DNA.*assume_protein"):
        hmmsearch.search(hmms, {"gene": 100 * "ACGTTGCA"})
    assert hmmsearch.search(hmms, {"gene": 100 * "ACGTTGCA"}, assume_protein=True).run.findings["residues"] == 800
    with pytest.raises(InputError, match=r"looks like DNA.*Prodigal"):
        hmmsearch.search(hmms, {"genome": 20_000 * "ACGTTGCA"})


def test_missing_cutoffs_are_refused_before_the_targets_are_opened():
    with pytest.raises(InputError, match=r"No gathering cutoffs.*bare"):
        hmmsearch.search(random_profile(np.random.default_rng(0), 9, "bare"), "absent.faa", cutoffs="gathering")


def test_a_long_or_large_job_is_refused(monkeypatch):
    monkeypatch.setattr(sizing, "CPU_RATE", 1)
    with pytest.raises(InputError, match=r"profile nodes.*allow_long"):
        hmmsearch.search(*small_search(), device="cpu")
    monkeypatch.setattr(host, "available_memory", lambda: int(sizing.BYTES_PER_PIECE + 100 * sizing.BYTES_PER_NODE))
    with pytest.raises(InputError, match="100 nodes in all would fit"):
        hmmsearch.search(*small_search(), device="cpu")


def test_progress_shows_the_funnel_and_can_cancel(device, monkeypatch):
    monkeypatch.setattr(sizing, "PAIRS_PER_PIECE", 300)
    updates = []
    hits = hmmsearch.search(*small_search(), device=device, progress=updates.append)
    fractions = [update.fraction for update in updates if update.stage == "searching"]
    assert fractions == sorted(fractions)
    assert len(set(fractions)) > 3
    assert updates[-1].early_results["funnel"]["pairs"] == hits.funnel["targets"].sum()

    def cancel(update):
        if "funnel" in update.early_results:
            raise gpubio.Cancelled

    with pytest.raises(gpubio.Cancelled):
        hmmsearch.search(*small_search(), device=device, progress=cancel)


def test_a_very_long_description_is_saved_and_loaded(tmp_path):
    hmms, sequences = small_search()
    text = sequences[small_hits().table["target_index"][0]].textize().sequence
    hits = hmmsearch.search(hmms[0], f">merged {'also ' * 40_000}\n{text}\n".encode())
    assert_same(gpubio.load(hits.save(tmp_path)), hits)


def test_stage_scores_say_which_filter_dropped_a_pair(device):
    hmms, sequences = small_search()
    table = hmmsearch.stage_scores(hmms, sequences, device=device)
    dropped = table["dropped_by"].value_counts()[["MSV", "bias", "Viterbi", "Forward"]]
    assert list(len(table) - dropped.cumsum()) == list(small_hits().funnel.filter(like="passed_").sum())
    chosen = hmmsearch.stage_scores(hmms, sequences, profile=hmms[3].name, target=[7, sequences[2].name], device=device)
    expected = table.query("profile_index == 3 and target_index in (2, 7)").reset_index(drop=True)
    pd.testing.assert_frame_equal(chosen, expected)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"profile": "PF0"}, "no profile 'PF0'"),
        ({"target": [0, 10**6]}, "no target '1000000'"),
        ({"target": []}, "must be a name"),
        ({"target": 1.5}, "must be a name"),
        ({}, "more than 1,000 pairs"),
    ],
)
def test_stage_scores_refusals(monkeypatch, choice, message):
    monkeypatch.setattr(functions, "MOST_SCORED_PAIRS", 1000)
    with pytest.raises(InputError, match=message):
        hmmsearch.stage_scores(*small_search(), **choice)
