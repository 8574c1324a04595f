import os
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import gpubio
from gpubio import InputError, hmmsearch
from gpubio.hmmsearch import sizing
from gpubio.hmmsearch.method import filters
from tests.hmmsearch.families import (
    assert_stands_in,
    needs_hmmsearch,
    protein,
    rows_of,
    small_hits,
    small_search,
    write_inputs,
)
from tests.hmmsearch.test_reports import awkward_search

OUTPUTS = "-o report --tblout hits --domtblout domains --pfamtblout pfam"
slow = pytest.mark.slow


def pressed(folder, hmms, sequences):
    paths = write_inputs(folder, hmms, sequences)
    subprocess.run(["hmmpress", paths[0]], check=True, capture_output=True)
    return paths


def library_with_ties():
    """Copies of profiles under other names tie with them. There are also proteins that match nothing."""
    hmms, sequences = small_search()
    copies = [hmm.copy() for hmm in hmms[:6]]
    for number, hmm in enumerate(copies):
        hmm.name = "Az"[number % 2] + "_copy" * (number + 1)
        hmm.accession = "an_accession_of_some_length" * (number % 2) + str(number)
    return hmms + copies, [*sequences[::2], protein("empty", ""), protein("short", "MKV")]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return pressed(tmp_path_factory.mktemp("hmmscan"), *library_with_ties())


@needs_hmmsearch
@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--notextw --cut_ga",  # as pfam_scan calls it
        "-E 0.01 --acc",
        pytest.param("-E 10.0 -Z 15438 --noali", marks=slow),
        pytest.param("-T 10 --domT -1 --incT 30 --incdomT 12 --F1 0.1 --F2 0.01 --F3 1e-4 --textw 150", marks=slow),
        pytest.param(
            "-E 1e-9 --domE 1e-12 --incE 1e-20 --incdomE 1e-10 --domZ 10 --nonull2 --nobias --seed 7", marks=slow
        ),
        pytest.param("--max", marks=slow),
    ],
)
def test_it_stands_in_for_hmmscan(command, inputs, flags):
    assert_stands_in(command, "hmmscan", f"{OUTPUTS} {flags}", inputs)


@needs_hmmsearch
def test_each_proteins_counts_survive_small_pieces_and_undecided_pairs(command, inputs, monkeypatch):
    monkeypatch.setattr(sizing, "NODES_PER_GROUP", 1000)
    monkeypatch.setattr(sizing, "PAIRS_PER_PIECE", 200)
    monkeypatch.setattr(filters, "TOLERANCE_BITS", 2)
    for _ in ("searched", "resumed"):
        assert_stands_in(command, "hmmscan", OUTPUTS, inputs, "--checkpoint", "kept")


@needs_hmmsearch
def test_awkward_names_and_lines_of_annotation(command, tmp_path):
    hmms, sequences = awkward_search()
    for number, hmm in enumerate(hmms):
        hmm.name += str(number)  # hmmpress refuses repeated names
    assert_stands_in(command, "hmmscan", f"{OUTPUTS} --acc", pressed(tmp_path, hmms, sequences))


@needs_hmmsearch
def test_the_pressed_library_is_read_in_place_of_the_plain_one(tmp_path):
    hmms, sequences = small_search()
    library, proteins = pressed(tmp_path, hmms[:2], sequences[:50])
    assert hmmsearch.scan(library, proteins).run.notes == []
    write_inputs(tmp_path, hmms[:1], sequences[:50])
    os.utime(f"{library}.h3m", (0, 0))
    hits = hmmsearch.scan(library, proteins)
    assert len(hits.funnel) == 2
    assert "press it again" in hits.run.notes[0]
    library.unlink()
    pd.testing.assert_frame_equal(hmmsearch.scan(library, proteins).table, hits.table)


def test_a_scan_has_the_scores_of_a_search_and_is_saved_whole(command, tmp_path):
    assert command("hmmscan", "--out", "saved", "-o", "report", *write_inputs(tmp_path, *small_search())).code == 0
    hits = gpubio.load("saved")
    hits.write_report("again")
    assert rows_of(Path("again")) == rows_of(Path("report"))
    assert hits.table["target_index"].is_monotonic_increasing
    both = hits.table.merge(small_hits().table, on=["target_index", "profile_index"])
    assert len(both) == len(small_hits().table)
    assert list(both["score_x"]) == list(both["score_y"])
    hmms, sequences = small_search()
    assert list(both["evalue_x"]) == pytest.approx(list(both["evalue_y"] * len(hmms) / len(sequences)))
    assert set(hits.with_thresholds(Z=5).by_protein()["Z"]) == {5}
    with pytest.raises(InputError, match="Use search"):
        hits.write_alignment("alignment")


@pytest.mark.parametrize(
    ("flag", "form"), [("-o", "hmmer3-text"), ("--tblout", "hmmer3-tab"), ("--domtblout", "hmmscan3-domtab")]
)
@slow
def test_biopython_parses_it(command, tmp_path, flag, form):
    search_io = pytest.importorskip("Bio.SearchIO")
    assert command("hmmscan", flag, "out", "--out", "saved", *write_inputs(tmp_path, *small_search())).code == 0
    with Path("out").open() as file:
        found = [(query.id, hit.id, hit.bitscore) for query in search_io.parse(file, form) for hit in query]
    assert found == [(row.target, row.profile, round(row.score, 1)) for row in gpubio.load("saved").table.itertuples()]
