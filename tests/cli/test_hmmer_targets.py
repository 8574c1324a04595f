"""Targets in HMMER's other formats, and those that are too long for it."""

import gzip
import math
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio import InputError, hmmsearch
from gpubio.hmmsearch.reading.segments import WINDOW, WINDOW_STEP
from gpubio.runtime.files import streams
from tests.cli.test_hmmscan import pressed
from tests.hmmsearch.families import assert_stands_in, needs_hmmsearch, rows_of, small_hits, small_search
from tests.hmmsearch.test_reading_targets import read

OUTPUTS = "-o report --tblout hits --domtblout domains --acc"


def proteins():
    """Names, accessions of several lengths, and residues."""
    chosen = small_hits().table.query("profile in ['HisKA', 'HATPase_c']")["target_index"].unique()[:12]
    residues = [small_search()[1][index].textize().sequence.rstrip("*") for index in chosen]
    return [(f"P{number}_BACSU", f"Q{number}" * (1 + number % 7), text) for number, text in enumerate(residues)]


def as_uniprot():
    return "".join(
        f"ID   {name}   Reviewed;   {len(text)} AA.\nAC   {accession}; P99999;\nDE   RecName: Full=A kinase;\n"
        f"DE   EC=2.7.13.3;\nSQ   SEQUENCE   {len(text)} AA;\n"
        + "".join(f"     {' '.join(textwrap.wrap(line, 10))}\n" for line in textwrap.wrap(text, 60))
        + "//\n"
        for name, accession, text in proteins()
    )


def as_genbank():
    return "".join(
        f"LOCUS       {name}   {len(text)} aa\nDEFINITION  a kinase\n            of two lines.\n"
        f"VERSION     {accession}.1\nORIGIN      \n"
        + "".join(f"{60 * row + 1:9} {line.lower()}\n" for row, line in enumerate(textwrap.wrap(text, 60)))
        + "//\n\n"
        for name, accession, text in proteins()
    )


def as_stockholm():
    about = "".join(f"#=GS {name} AC {accession}\n" for name, accession, _ in proteins()[::2])
    rows = "".join(f"{name} {text[:50]}..{text[50:]:-<2000}\n" for name, _, text in proteins())
    return f"# STOCKHOLM 1.0\n{about}{rows}//\n"


def as_aligned_fasta():
    return "".join(f">{name}\n{text:-^2000}\n" for name, _, text in proteins())


@needs_hmmsearch
@pytest.mark.parametrize(
    ("program", "text", "flags"),
    [
        ("hmmsearch", as_uniprot, "-A alignment"),
        ("hmmsearch", as_genbank, "--tformat genbank"),
        ("hmmsearch", as_stockholm, "-A alignment"),
        ("hmmsearch", as_aligned_fasta, "--tformat afa"),
        ("hmmscan", as_uniprot, "--qformat uniprot"),
        pytest.param("phmmer", as_genbank, "-A alignment --qformat genbank --tformat genbank", marks=pytest.mark.slow),
        pytest.param("jackhmmer", as_uniprot, "-N 2 -A alignment --chkhmm round", marks=pytest.mark.slow),
    ],
)
def test_every_output_equals_hmmers(command, tmp_path, program, text, flags):
    library, sequences = pressed(tmp_path, [hmm for hmm in small_search()[0] if hmm.name == "HisKA"], [])
    sequences.write_text(text())
    first = library if program.startswith("hmm") else sequences
    assert_stands_in(command, program, f"{OUTPUTS} {flags}", (first, sequences))


@pytest.mark.parametrize("text", [as_uniprot, as_genbank, as_stockholm])
def test_neither_blocks_nor_line_ends_change_the_records(monkeypatch, text):
    expected = read(text())[0]
    assert {name: residues for name, _, residues in expected} == {name: each for name, _, each in proteins()}
    monkeypatch.setattr(streams, "BLOCK", 101)
    for content in (text().rstrip(), text() + "\x1a", text().replace("\n", "\r\n")):
        assert read(gzip.compress(content.encode()))[0] == expected


def test_accessions_are_saved_and_a_wrong_format_is_refused(tmp_path):
    hits = gpubio.load(hmmsearch.search(small_search()[0], as_uniprot()).save(tmp_path))
    found = set(zip(hits.table["target"], hits.table["target_accession"], strict=True))
    assert found == {(name, accession) for name, accession, _ in proteins()}
    for wrong in ("fasta", "genbank", "stockholm"):
        with pytest.raises(InputError, match=r"is not FASTA|Cannot read"):
            hmmsearch.scan(small_search()[0], as_uniprot(), qformat=wrong)


def test_a_packed_database_gives_the_outputs_of_its_file(command, tmp_path):
    library, sequences = pressed(tmp_path, [hmm for hmm in small_search()[0] if hmm.name == "HisKA"], [])
    sequences.write_text(as_uniprot())
    assert command("pack", sequences).out.startswith("12 sequences with")
    outputs = []
    for targets in (sequences, f"{sequences}.pack"):
        assert command("hmmsearch", *OUTPUTS.split(), library, targets).code == 0
        outputs.append([rows_of(Path(name)) for name in ("report", "hits", "domains")])
    assert outputs[0] == outputs[1]
    assert "also an input" in command("hmmsearch", "-o", targets, library, targets).err


def test_a_long_target_has_each_domain_once_and_in_its_place(tmp_path):
    best = small_hits().domains.query("profile == 'HATPase_c'").iloc[0]
    hmms = [small_search()[0][best["profile_index"]]]
    domain = small_search()[1][best["target_index"]].textize().sequence[best["ali_from"] - 1 : best["ali_to"]]
    letters = np.random.default_rng(3).choice(list("ACDEFGHIKLMNPQRSTVWY"), 110_000)
    # In one window, across the start of the second, in the overlap, across the end of the first, and at the very end.
    starts = [500, WINDOW_STEP - 30, 3000, WINDOW - 70, len(letters) - len(domain)]
    for start in starts:
        letters[start : start + len(domain)] = list(domain)
    whole = "".join(letters)
    targets = {"before": domain, "long": whole, "after": domain}
    hits = hmmsearch.search(hmms, targets, domE=1e-6)
    assert sorted(zip(hits.table["target_index"], hits.table["target_length"], strict=True)) == [
        (index, len(text)) for index, text in enumerate(targets.values())
    ]
    assert (hits.run.findings["Z"], hits.run.findings["residues"]) == (3, sum(map(len, targets.values())))
    found = hits.domains.query("target == 'long'")
    assert list(found["ali_from"]) == pytest.approx([start + 1 for start in starts], abs=3)
    assert list(found["ali_to"]) == pytest.approx([start + len(domain) for start in starts], abs=3)
    assert "'long'" in hits.run.notes[0]

    cut = {str(start): whole[start : start + WINDOW] for start in range(0, len(whole) - WINDOW_STEP, WINDOW_STEP)}
    window = hmmsearch.search(hmms, cut, Z=3).table.iloc[0]
    row = hits.table.query("target == 'long'").iloc[0]
    assert row["score"] == pytest.approx(window["score"] + math.log2(WINDOW / 400), abs=1.5)
    protein = hmmsearch.search(hmms, {"protein": whole[400:800]}).domains.nlargest(1, "score")
    assert found["score"].iloc[0] == pytest.approx(protein["score"].iloc[0], abs=0.1)
    assert math.isclose(row["evalue"], window["evalue"] * len(cut))

    scanned = gpubio.load(hmmsearch.scan(hmms, targets, domE=1e-6).save(tmp_path / "saved"))
    same = ["ali_from", "env_to", "score", "target_index", "target_length"]
    pd.testing.assert_frame_equal(
        scanned.domains[same][1:-1].reset_index(drop=True), found[same].reset_index(drop=True)
    )
    scanned.write_report(tmp_path / "report")
    assert "long  [L=110000]" in Path(tmp_path / "report").read_text()
    scores = hmmsearch.stage_scores(hmms, targets, target=[1, 2])
    assert list(scores["target"]) == ["long", "after"]
    assert list(scores["dropped_by"]) == ["", ""]
    assert (hits.funnel["passed_msv"] == 3).all()


def test_a_translated_genome_has_the_domains_and_scores_of_its_proteins(tmp_path):
    hmms = [hmm for hmm in small_search()[0] if hmm.name in ("TOBE_2", "CBS", "HisKA")]
    proteins = [each.textize().sequence.rstrip("*") for each in small_search()[1]]
    expected = hmmsearch.search(hmms, dict(enumerate(proteins)), cutoffs="gathering").domains
    margins = expected["score"] - [hmms[index].cutoffs.gathering[1] for index in expected["profile_index"]]
    assert (margins < 5).sum() > 3  # which the length of the whole record would cost them
    genome = "*" * 20_000 + "*".join(proteins)
    offsets = 20_000 + np.cumsum([0, *(len(protein) + 1 for protein in proteins)])
    expected[["ali_from", "env_to"]] += offsets[expected["target_index"], None]
    for targets in ({"frame": genome}, hmmsearch.pack({"frame": genome}, tmp_path / "genome.pack")):
        found = hmmsearch.search(hmms, targets, cutoffs="gathering").domains
        rows = [
            sorted(each[["profile", "ali_from", "env_to", "score"]].to_numpy().tolist()) for each in (found, expected)
        ]
        assert rows[0] == rows[1]
        assert set(found["target_length"]) == {len(genome)}
