"""gpubio phmmer and jackhmmer, and their functions."""

import random
from pathlib import Path

import pandas as pd
import pytest

import gpubio
from gpubio import InputError, hmmsearch
from tests.hmmsearch.families import (
    assert_stands_in,
    lines_of,
    needs_hmmsearch,
    protein,
    rows_of,
    small_hits,
    small_search,
    write_inputs,
)

OUTPUTS = "-o report -A alignment --tblout hits --domtblout domains"
ROUND_FILES = "--chkhmm round --chkali round"
ALPHAFOLD = "-o /dev/null -A output.sto --noali --F1 0.0005 --F2 5e-05 --F3 5e-07 --incE 0.0001 -E 0.0001 -N 1"
slow = pytest.mark.slow


def domain_of(profile):
    best = small_hits().domains.query("profile == @profile").iloc[0]
    return small_search()[1][best["target_index"]].textize().sequence[best["env_from"] - 1 : best["env_to"]]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The queries converge after different numbers of rounds. Some targets repeat, and some have odd residues."""
    chance = random.Random(2)
    targets = list(small_search()[1])
    for sequence in targets[::9]:
        residues = sequence.textize().sequence
        cut = chance.randrange(len(residues))
        targets.append(protein(sequence.name, residues[:cut] + chance.choice(["", "BZX", "G" * 30]) + residues[cut:]))
    folder = tmp_path_factory.mktemp("jackhmmer")
    (folder / "queries.faa").write_text(
        f">kinase of a sensor\n{domain_of('HisKA')}\n>empty\n>lonely\nMKWCHW\n>atpase\n{domain_of('HATPase_c')}X*\n"
    )
    return folder / "queries.faa", write_inputs(folder, [], targets)[1]


@needs_hmmsearch
@pytest.mark.parametrize(
    "flags",
    [
        "--pfamtblout pfam",
        "--popen 0.03 --pextend 0.3 --mx PAM70 --EmL 100 --EfN 300 --Eft 0.05 --seed 3 -E 1 --incE 1e-5 --notextw",
        pytest.param("--max -T 5 --incT 20 -Z 1000 --domZ 3 --nonull2 --acc", marks=slow),
    ],
)
def test_it_stands_in_for_phmmer(command, inputs, flags):
    assert_stands_in(command, "phmmer", f"{OUTPUTS} {flags}", inputs)


@needs_hmmsearch
@pytest.mark.parametrize(
    "flags",
    [
        f"{OUTPUTS} {ROUND_FILES}",
        f"{ALPHAFOLD} --tblout hits -Z 135301051 --domZ 135301051 --domE 0.1 --incdomE 0.01",
        *(
            pytest.param(f"{OUTPUTS} {ROUND_FILES} {flags}", marks=slow)
            for flags in [
                "-N 2 --notextw --wgsc --eset 2 --plaplace --fragthresh 0.9 --mx BLOSUM45 --seed 3",
                "-N 3 --wblosum --wid 0.3 --eclust --eid 0.4 --incE 1e-8 --incdomE 1e-9 --domE 1e-12",
                "-N 4 --wnone --ere 1.2 --esigma 60 --EvL 120 --nobias --incT 25 --incdomT 20",
                "-N 2 --enone --pnone",
            ]
        ),
    ],
)
def test_it_stands_in_for_jackhmmer_round_by_round(command, inputs, flags):
    assert_stands_in(command, "jackhmmer", flags, inputs)


@pytest.fixture(scope="module")
def iterated(inputs):
    return hmmsearch.jackhmmer(*inputs, N=3)


def test_the_first_round_is_phmmers_search(inputs, iterated):
    first = hmmsearch.phmmer(*inputs, incE=0.001, incdomE=0.001)
    pd.testing.assert_frame_equal(iterated.of_round(1).domains, first.domains)
    assert first.run.notes == ["Skipped the queries without residues: 'empty'."]
    assert list(iterated.rounds["round"]) == [1, 2, 3, 1, 1, 2, 3]
    assert list(iterated.rounds.groupby("query_index")["included"].last()) == list(iterated.funnel["included"])
    assert iterated.table["included"].sum() > first.table["included"].sum()
    alone = hmmsearch.phmmer(domain_of("HisKA"), inputs[1])
    assert list(alone.table["score"]) == list(first.table.query("profile == 'kinase'")["score"])


def test_a_loaded_result_has_every_round(iterated, tmp_path):
    loaded = gpubio.load(iterated.save(tmp_path / "saved"))
    pd.testing.assert_frame_equal(loaded.rounds, iterated.rounds)
    writers = [("write_report", {}), ("write_domtblout", {}), ("write_alignment", {}), ("write_profiles", {"round": 2})]
    for writer, settings in writers:
        getattr(iterated, writer)(tmp_path / "live", **settings)
        getattr(loaded, writer)(tmp_path / "loaded", **settings)
        assert lines_of(tmp_path / "live") == lines_of(tmp_path / "loaded")
    assert [hmm.name for hmm in hmmsearch.read_profiles(tmp_path / "live").hmms] == ["kinase-i1", "atpase-i1"]
    strict = gpubio.load(loaded.with_thresholds(E=1e-20).save(tmp_path / "saved"))
    assert list(strict.table["target"]) == list(iterated.table.query("evalue <= 1e-20")["target"])
    with pytest.raises(InputError, match="from 1 to 3"):
        loaded.of_round(4)


@pytest.mark.parametrize(
    ("writer", "form"),
    [("write_report", "hmmer3-text"), ("write_tblout", "hmmer3-tab"), ("write_domtblout", "phmmer3-domtab")],
)
def test_biopython_parses_it(inputs, tmp_path, writer, form):
    search_io = pytest.importorskip("Bio.SearchIO")
    unique = {sequence.name: sequence for sequence in small_search()[1]}  # Biopython refuses repeated names
    results = [hmmsearch.phmmer(inputs[0], unique)]
    if form != "hmmer3-text":  # Biopython has no parser for jackhmmer's rounds
        results.append(hmmsearch.jackhmmer(inputs[0], unique, N=2))
    for hits in results:
        getattr(hits, writer)(tmp_path / "out")
        with (tmp_path / "out").open() as file:
            found = [(query.id, hit.id, hit.bitscore) for query in search_io.parse(file, form) for hit in query]
        assert found == [(row.profile, row.target, round(row.score, 1)) for row in hits.table.itertuples()]


def test_alphafold_learns_that_its_own_patch_of_jackhmmer_is_missing(command):
    assert command("jackhmmer", "-h").code == 0
    assert command("jackhmmer", "-h", "--seq_limit", "1").code != 0


def test_every_round_of_the_stored_result_comes_back(tmp_path):
    hits = gpubio.load(Path(__file__).parents[1] / "saved" / "format_2" / "jackhmmer_rounds")
    assert len(hits.of_round(1).table) == hits.rounds["reported"][0] < len(hits.table)
    hits.write_report(tmp_path / "report")
    assert "@@ Round:                  2" in (tmp_path / "report").read_text()
    hits.write_profiles(tmp_path / "last.hmm")
    assert hmmsearch.read_profiles(tmp_path / "last.hmm").hmms[0].name == "kinase-i1"


def test_the_saved_result_of_the_command(command, inputs):
    assert command("phmmer", "--out", "saved", "-o", "report", *inputs).code == 0
    gpubio.load("saved").write_report("again")
    assert rows_of(Path("again")) == rows_of(Path("report"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--wgsc --wnone", "--wgsc and --wnone cannot"),
        ("--eset 2 --enone", "Give one of them"),
        ("--popen 0.5", "below that"),
        ("--mx DNA1", "blosum62"),
        ("--chkali a -A a-2.sto", "also used"),
        ("--cut_ga", "--cut_ga"),
    ],
)
def test_refusals(command, inputs, flags, message):
    outcome = command("jackhmmer", *flags.split(), *inputs)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_input_that_cannot_be_searched(inputs):
    with pytest.raises(InputError, match="Each round reads the targets again"):
        hmmsearch.jackhmmer(inputs[0], iter(small_search()[1]))
    with pytest.raises(InputError, match="no file"):
        hmmsearch.phmmer("QUERY", inputs[1])
    with pytest.raises(InputError, match="no residues"):
        hmmsearch.phmmer({"empty": ""}, inputs[1])
    with pytest.raises(InputError, match="gpubio hmmsearch"):
        hmmsearch.phmmer(*hmmsearch.example())
