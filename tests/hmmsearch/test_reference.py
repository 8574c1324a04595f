"""Against HMMER 3.4's own tables, stage counts and stage scores."""

import numpy as np
import pandas as pd
import pytest

from gpubio import hmmsearch
from gpubio.hmmsearch import sizing
from gpubio.hmmsearch.method import domains
from tests.hmmsearch.families import rows_of

pytestmark = pytest.mark.kernels

RUNS = {
    "proteome": ("pfam32", "proteome", {}),
    "proteome.cut_ga": ("pfam32", "proteome", {"cutoffs": "gathering"}),
    "uniprot500": ("pfam32", "uniprot500", {}),
    "uniprot500.nobias_nonull2_Z": (
        "pfam32",
        "uniprot500",
        {"bias_filter": False, "null2": False, "Z": 1e6, "domZ": 100},
    ),
    "long_3b": ("long_3b", "uniprot500", {}),
    "long_3b.max": ("long_3b", "uniprot500", {"filters": False}),
}


@pytest.fixture
def data(reference_data):
    return reference_data / "hmmsearch"


def assert_as_hmmsearch(data, folder, run, **more):
    profiles, targets, options = RUNS[run]
    hits = hmmsearch.search(data / f"{profiles}.hmm.gz", data / f"{targets}.faa.gz", **options, **more)
    for kind, write in {"tbl": hits.write_tblout, "domtbl": hits.write_domtblout}.items():
        write(folder / kind)
        assert rows_of(folder / kind) == rows_of(data / "expected" / f"{run}.{kind}.gz")
    counts = pd.read_csv(data / "expected/stage_counts.tsv", sep="\t").query("run == @run").set_index("profile")
    ours = hits.funnel.set_index("profile").filter(like="passed_")
    assert ours.to_numpy().tolist() == counts.filter(like="past_").loc[ours.index].to_numpy().tolist()


@pytest.mark.parametrize("run", RUNS)
def test_every_row_and_stage_count(data, tmp_path, device, run):
    assert_as_hmmsearch(data, tmp_path, run, device=device)


@pytest.mark.parametrize(("residues", "nodes", "cells", "threads"), [(9000, 2**18, 1, 3), (100_000, 700, 2**30, 1)])
def test_pieces_change_nothing(data, tmp_path, monkeypatch, device, residues, nodes, cells, threads):
    for name, value in {"FEWEST_RESIDUES": residues, "MOST_RESIDUES": residues, "NODES_PER_GROUP": nodes}.items():
        monkeypatch.setattr(sizing, name, value)
    monkeypatch.setattr(domains, "CELLS_PER_THREAD", cells)
    assert_as_hmmsearch(data, tmp_path, "uniprot500", device=device, threads=threads)


def test_stage_scores(data, device):
    ours = hmmsearch.stage_scores(data / "pfam32.hmm.gz", data / "proteome.faa.gz", device=device)
    every_msv = pd.read_csv(data / "expected/proteome.msv_all.tsv.gz", sep="\t", dtype="float32")
    np.testing.assert_array_equal(ours["msv"], every_msv.to_numpy().T.ravel())

    theirs = pd.read_csv(data / "expected/proteome.stage_scores.tsv.gz", sep="\t").rename(columns={"null1": "null"})
    ours = ours[ours["dropped_by"] != "MSV"]
    assert ours[["profile", "target_index"]].to_numpy().tolist() == theirs[["profile", "seq_index"]].to_numpy().tolist()
    for stage, tolerance in {"null": 0, "msv": 0, "viterbi": 0, "bias_null": 2e-3, "forward": 1e-3}.items():
        np.testing.assert_allclose(ours[stage], theirs[stage].astype("float32"), rtol=0, atol=tolerance, err_msg=stage)
    assert list(ours["dropped_by"]) == [["bias", "Viterbi", "Forward", ""][n - 1] for n in theirs["stages_passed"]]
