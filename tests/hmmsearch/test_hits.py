import dataclasses
import math

import numpy as np
import pandas as pd
import pytest
from pyhmmer.easel import DigitalSequenceBlock
from pyhmmer.plan7 import Pipeline

import gpubio
from gpubio import InputError
from gpubio.hmmsearch.data.hits import DomainRecord, Found, HitRecord, RawHits
from gpubio.hmmsearch.method.handover import record_of
from gpubio.hmmsearch.options import Thresholds
from gpubio.hmmsearch.result import SAVED_FILES, select_hits
from tests.hmmsearch.families import lines_of, small_hits, small_search
from tests.hmmsearch.oracle import oracle_hits

WRITERS = ("write_tblout", "write_domtblout", "write_report", "write_alignment")


def domain(start=1, end=10, score=30.0, ln_p=-30.0):
    lines = "\0".join(letter * (end - start + 1) for letter in "a+A9")
    return DomainRecord(score, 0.0, ln_p, 1, end - start + 1, start, end, start, end, 0.9, 0, lines)


def pair(*domains, profile=0, target=0, name="p", description="", score=50.0, ln_p=-50.0, overlaps=0):
    domains = domains or (domain(),)
    return HitRecord(profile, target, name, description, 100, score, 0.0, ln_p, 1.0, 1, 0, overlaps, 1, 0, domains)


def hits_of(*records, targets=1000, **thresholds):
    hmms = small_search()[0]
    passed = np.zeros((len(hmms), 4), int)
    raw = RawHits.of(hmms, Found.from_records(records), passed, targets, 100 * targets)
    return select_hits(small_hits().run, raw, Thresholds(**thresholds))


def test_a_record_holds_what_pyhmmer_shows():
    hmms, sequences = small_search()
    found = Pipeline(hmms[0].alphabet, Z=1).search_hmm(hmms[0], DigitalSequenceBlock(hmms[0].alphabet, sequences))
    assert len(found) > 20
    for hit in found:
        record = record_of(hit, 3, 4, "name", "text")
        assert record[:6] == (3, 4, "name", "text", hit.length, hit.score)
        assert (record.bias, math.exp(record.ln_p)) == pytest.approx((hit.bias, hit.pvalue), rel=1e-6, abs=0)
        assert record.domains[record.best_domain].score == hit.best_domain.score
        for ours, theirs in zip(record.domains, hit.domains, strict=True):
            shown = theirs.alignment
            assert ours[3:7] == (shown.hmm_from, shown.hmm_to, shown.target_from, shown.target_to)
            assert (ours.env_from, ours.env_to, ours.score) == (theirs.env_from, theirs.env_to, theirs.score)
            assert ours.lines.endswith(f"{shown.target_sequence}\0{shown.posterior_probabilities}")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"E": 0}, "E is '0'"),
        ({"domE": None}, "domE is 'None'"),
        ({"T": math.nan}, "score in bits"),
        ({"Z": "many"}, "Z is 'many'"),
        ({"cutoffs": "ga"}, "gathering, trusted, noise"),
        ({"missing_cutoffs": "skip"}, "error, evalue"),
        ({"incE": 1, "incT": 5}, "incE and incT"),
        ({"cutoffs": "noise", "domT": 0}, "domT would have no effect"),
    ],
)
def test_bad_thresholds_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        Thresholds(**given)
    with pytest.raises(InputError, match=message):
        small_hits().with_thresholds(**given)


def test_a_threshold_stays_until_another_takes_its_place():
    strict = small_hits().with_thresholds(T=40, domE=1e-3).with_thresholds(Z=5)
    assert Thresholds.from_parameters(strict.run.parameters) == Thresholds(T=40, domE=1e-3, Z=5)
    assert Thresholds.from_parameters(strict.with_thresholds(E=1).run.parameters) == Thresholds(E=1, domE=1e-3, Z=5)
    assert Thresholds.from_parameters(strict.with_thresholds(cutoffs="noise").run.parameters) == Thresholds(
        cutoffs="noise", Z=5
    )
    assert (strict.run.parameters["T"], small_hits().run.parameters["T"]) == (40, None)
    pd.testing.assert_frame_equal(strict.with_thresholds(T=None, domE=10, Z=None).domains, small_hits().domains)


def test_missing_cutoffs_are_listed_and_the_fallback_is_explicit():
    hmms, sequences = small_search()
    hmms = [hmm.copy() for hmm in hmms[:3]]
    hmms[0].cutoffs.gathering = hmms[2].cutoffs.gathering = None
    plain = oracle_hits(hmms, sequences, E=1e-3)
    for refused in (
        lambda: gpubio.hmmsearch.plan(hmms, sequences, cutoffs="gathering"),
        lambda: plain.with_thresholds(cutoffs="gathering"),
    ):
        with pytest.raises(InputError, match=r"2 profiles: 'ABC_tran', 'BPD_transp_1'.*missing_cutoffs='evalue'"):
            refused()
    mixed = plain.with_thresholds(cutoffs="gathering", missing_cutoffs="evalue")
    gathered = small_hits().with_thresholds(cutoffs="gathering").funnel["reported"]
    assert list(mixed.funnel["reported"]) == [plain.funnel["reported"][0], gathered[1], plain.funnel["reported"][2]]
    assert "'ABC_tran', 'BPD_transp_1'" in mixed.run.notes[0]
    assert mixed.with_thresholds(cutoffs=None).run.notes == []


def test_a_target_over_its_cutoff_shows_no_domain_under_it():
    hits = small_hits().with_thresholds(cutoffs="gathering")
    keys = ["profile_index", "target_index"]
    bare = hits.table.query("reported_domains == 0")
    assert len(bare) > 0
    assert (bare["target_coverage"] == 0).all()
    assert bare.merge(hits.domains, on=keys).empty
    assert bare.merge(hits.by_protein(included_only=False), on=keys).empty
    cutoffs = np.array([hmm.cutoffs.gathering[1] for hmm in small_search()[0]])
    assert (hits.domains["score"] >= cutoffs[hits.domains["profile_index"]]).all()


def test_by_protein_shows_its_own_z_and_the_same_scores():
    hits = small_hits()
    view = hits.by_protein()
    source = hits.domains.iloc[view["domains_row"]].reset_index()
    assert set(view["Z"]) == {12}
    assert view["score"].equals(source["score"])
    np.testing.assert_allclose(view["i_evalue"], source["i_evalue"] * 12 / hits.run.findings["Z"])
    assert hits.by_protein(Z=hits.run.findings["Z"])["target_evalue"].equals(source["target_evalue"])
    assert {"HisKA + HATPase_c", "ABC_membrane + ABC_tran"} <= set(view["architecture"])


def test_dom_e_tests_the_conditional_evalue():
    hits = small_hits().with_thresholds(domE=1e-3, Z=1e6)
    shown = hits.domains
    assert shown["c_evalue"].max() <= 1e-3 < shown["i_evalue"].max()
    np.testing.assert_allclose(
        shown["c_evalue"], shown["i_evalue"] / 1e6 * hits.funnel["reported"][shown["profile_index"]].to_numpy()
    )


def test_overlaps_go_to_the_higher_score():
    hits = hits_of(
        pair(domain(1, 20, 30), domain(41, 60, 20), domain(80, 90, 1, ln_p=-1)),
        pair(domain(20, 40, 40), profile=1),
        pair(domain(5, 19, 25), profile=2),
        pair(domain(1, 90), target=1),
    )
    view = hits.by_protein()
    assert list(zip(view["ali_from"], view["domain"], strict=True)) == [(5, 1), (20, 2), (41, 3), (1, 1)]
    assert list(view["architecture"]) == ["BPD_transp_1 + ABC_membrane + ABC_tran"] * 3 + ["ABC_tran"]
    assert list(hits.by_protein(max_overlap=1, included_only=False)["ali_from"]) == [1, 20, 41, 80, 1]


def test_order_is_by_p_or_bits_then_name_then_place():
    records = [pair(target=i, name=name) for i, name in enumerate(["b", "é", "B", "b"])]
    records += [pair(target=4, name="z", score=40, ln_p=-60), pair(profile=1, target=5, ln_p=-99)]
    assert list(hits_of(*records[::-1]).table["target_index"]) == [4, 2, 0, 3, 1, 5]
    assert list(hits_of(*records, incT=1).table["target_index"]) == [2, 0, 3, 1, 4, 5]


def test_of_domains_with_the_same_ends_only_the_best_is_reported():
    domains = domain(1, 10, 20), domain(1, 10, 30), domain(1, 10, 30)._replace(env_to=11), domain(5, 25, 10)
    hits = hits_of(pair(*domains, overlaps=1), pair(domain(5, 25, 9), target=1, overlaps=1))
    assert hits.domains[["score", "env_to", "domain", "of"]].to_numpy().tolist() == [
        [30, 10, 1, 2],
        [10, 25, 2, 2],
        [9, 25, 1, 1],
    ]
    assert list(hits.table["target_coverage"]) == [0.25, 0.21]


def test_a_float32_score_is_compared_with_the_threshold_as_typed():
    record = pair(score=float(np.float32(25.3)))
    assert record.score < 25.3
    assert (len(hits_of(record, T=25.3).table), len(hits_of(record, T=record.score).table)) == (0, 1)


def test_a_denormal_p_value_is_zero_whatever_z_is():
    evalues = hits_of(pair(ln_p=-708), pair(target=1, ln_p=-709), pair(target=2, ln_p=-2000)).table["evalue"]
    assert list(evalues) == [0, 0, pytest.approx(1000 * math.exp(-708), rel=1e-9, abs=0)]


def test_an_alignment_is_found_by_row_or_number():
    hits = small_hits()
    row = hits.domains.query("profile == 'CBS'").iloc[1]
    assert hits.alignment(row) == hits.alignment(row.name)
    assert f"{row['target']} {row['ali_from']:{len(str(row['ali_to']))}} " in hits.alignment(row)
    assert hits.alignment(0, width=None).count(" PP\n") == 1 < hits.alignment(0).count(" PP\n")
    with pytest.raises(InputError, match="row is '-1'"):
        hits.alignment(-1)


def test_no_hits_at_all(tmp_path):
    hits = gpubio.load(hits_of().save(tmp_path / "saved"))
    assert (len(hits.table), len(hits.domains), len(hits.by_protein()), len(hits.funnel)) == (0, 0, 0, 12)
    assert "0 hits" in hits._repr_html_()
    for writer in WRITERS:
        getattr(hits, writer)(tmp_path / writer)
    with pytest.raises(InputError, match="No domain"):
        hits.alignment(0)


def test_a_loaded_result_does_all_that_a_live_one_does(tmp_path):
    folder = small_hits().with_thresholds(cutoffs="gathering").save(tmp_path / "saved")
    assert {path.name for path in folder.iterdir()} == {*SAVED_FILES, "originals.zip", "run.json"}
    assert gpubio.load(folder).run.parameters["cutoffs"] == "gathering"
    live = small_hits()
    loaded = gpubio.load(folder).with_thresholds(cutoffs=None)
    for name in ("table", "domains", "funnel"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(live, name), check_exact=True)
    for writer in WRITERS:
        getattr(live, writer)(tmp_path / "live")
        getattr(loaded, writer)(tmp_path / "loaded")
        assert lines_of(tmp_path / "live") == lines_of(tmp_path / "loaded")


@pytest.mark.parametrize("damage", [lambda text: text[:-20], lambda text: text[5:]])
def test_damaged_alignments_are_reported_on_loading(tmp_path, damage):
    path = small_hits().save(tmp_path) / "alignments.npy"
    np.save(path, damage(np.load(path)))
    with pytest.raises(InputError, match="is damaged"):
        gpubio.load(tmp_path)


def test_names_stay_text(tmp_path):
    hits = hits_of(pair(name="=1+1", description='<b>"NA"\t</b>'))
    assert '<b>"NA' not in hits._repr_html_()
    assert "\n'=1+1\t" in (hits.save(tmp_path) / "hits.tsv").read_text()
    pd.testing.assert_frame_equal(gpubio.load(tmp_path).table, hits.table)


def test_a_result_cannot_be_changed():
    hits = hits_of(pair())
    with pytest.raises(dataclasses.FrozenInstanceError):
        hits.run = None
    hits.table.loc[0, "score"] = 0
    assert hits.with_thresholds().table["score"][0] == 50
