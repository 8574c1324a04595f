from urllib.parse import unquote

import pandas as pd
import pytest

from gpubio import InputError, hmmsearch
from tests.hmmsearch.families import small_hits, small_search


def features_in(path):
    lines = path.read_text("utf-8").splitlines()
    assert lines[0] == "##gff-version 3"
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    return [(*row[:8], dict(tag.split("=") for tag in row[8].split(";"))) for row in rows]


@pytest.mark.parametrize("name", ["p.gff", "p.GFF3"])
def test_a_feature_for_each_domain(tmp_path, name):
    small_hits().write_by_protein(tmp_path / name)
    table = small_hits().by_protein()
    features = features_in(tmp_path / name)
    assert len({tags["ID"] for *_, tags in features}) == len(table) > 100
    for row, (target, _, kind, start, end, score, strand, phase, tags) in zip(
        table.itertuples(), features, strict=True
    ):
        assert (target, int(start), int(end)) == (row.target, row.ali_from, row.ali_to)
        assert (kind, strand, phase) == ("protein_hmm_match", ".", ".")
        assert float(score) == pytest.approx(row.i_evalue, rel=0.05, abs=0)
        assert tags["Target"] == f"{row.profile} {row.profile_from} {row.profile_to}"


def test_names_are_escaped(tmp_path):
    hmms, sequences = small_search()
    hmm = hmms[0].copy()
    residues = sequences[small_hits().table["target_index"][0]].textize().sequence
    hmm.name = "a;b=c,d&e%f"
    hmm.accession = None
    hmmsearch.search(hmm, {"#sp|é/1;2": residues}).write_by_protein(tmp_path / "p.gff3")
    target, *_, tags = features_in(tmp_path / "p.gff3")[0]
    assert (target, unquote(target)) == ("%23sp|%C3%A9%2F1%3B2", "#sp|é/1;2")
    assert (tags["Name"], "accession" in tags) == ("a%3Bb%3Dc%2Cd%26e%25f", False)


def test_the_suffix_chooses_the_format(tmp_path):
    hits = small_hits()
    for name, separator in (("p.csv", ","), ("p.tsv.gz", "\t")):
        hits.write_by_protein(tmp_path / name)
        assert list(pd.read_csv(tmp_path / name, sep=separator)["ali_to"]) == list(hits.by_protein()["ali_to"])
    with pytest.raises(InputError, match=r"\.tsv or \.gff3"):
        hits.write_by_protein(tmp_path / "p.bed")
    hits.with_thresholds(T=1e6).write_by_protein(tmp_path / "none.gff")
    assert features_in(tmp_path / "none.gff") == []
