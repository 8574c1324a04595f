import io
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyhmmer.easel import MSAFile
from pyhmmer.plan7 import HMMFile

from gpubio import InputError
from gpubio.hmmsearch.result import REPORT
from gpubio.runtime.files import output
from tests.hmmsearch.families import (
    lines_of,
    needs_hmmsearch,
    protein,
    read,
    rows_of,
    run_hmmsearch,
    small_hits,
    small_search,
    write_inputs,
)
from tests.hmmsearch.oracle import oracle_hits

REFERENCE_RUNS = {
    "proteome": ("pfam32", {}),
    "proteome.cut_ga": ("pfam32", {"cutoffs": "gathering"}),
    "uniprot500": ("pfam32", {}),
    "uniprot500.nobias_nonull2_Z": ("pfam32", {"bias_filter": False, "null2": False, "Z": 1e6, "domZ": 100}),
    "long_3b": ("long_3b", {}),
    "long_3b.max": ("long_3b", {"filters": False}),
}


def awkward_search():
    """Repeated, long and non-ASCII names, long inserts, ambiguity codes, and every kind of annotation line."""
    hmms, sequences = small_search()
    chance = random.Random(1)
    targets = []
    for index, sequence in enumerate(sequences[::3]):
        residues = sequence.textize().sequence
        name = "é" * (index % 2) + "p" * chance.randint(1, 12 if index % 5 else 80)
        cut = chance.randrange(len(residues))
        residues = residues[:cut] + chance.choice(["X", "BZ", "UO", "G" * 100]) + residues[cut:]
        targets += [protein(name, residues, sequence.description * (index % 3))] * (1 if index % 4 else 2)
    written = io.BytesIO()
    for hmm in hmms[:4]:
        hmm.write(written)
    text = re.sub(rb"(?m)^(RF|MM)    no", rb"\1    yes", written.getvalue())
    text = re.sub(rb"(?m) - - (\S)$", rb" x . \1", text)
    text = re.sub(rb"(?m)^NAME .*", b"NAME  one_long_name_for_all_the_profiles", text)
    text = re.sub(rb"(?m)^(ACC|DESC) .*\n", b"", text, count=2)
    with HMMFile(io.BytesIO(text)) as file:
        return list(file), targets


def assert_as_hmmsearch(folder, search, flags, options, layout):
    ours = folder / "ours"
    theirs = {flag: folder / flag for flag in ("-o", "-A", "--tblout", "--domtblout")}
    run_hmmsearch(*flags.split(), *(word for item in theirs.items() for word in item), *write_inputs(folder, *search))
    hits = oracle_hits(*search, **options)
    hits.write_report(ours, **layout)
    assert rows_of(ours) == rows_of(theirs["-o"])
    hits.write_alignment(ours, wrap=layout.get("width", 120) is not None)
    assert lines_of(ours) == lines_of(theirs["-A"])
    for write, flag in ((hits.write_tblout, "--tblout"), (hits.write_domtblout, "--domtblout")):
        write(ours)
        assert lines_of(ours)[:-8] == lines_of(theirs[flag])[:-8]


@needs_hmmsearch
@pytest.mark.parametrize("search", [small_search, awkward_search])
@pytest.mark.parametrize(
    ("flags", "options", "layout"),
    [
        ("", {}, {}),
        ("--cut_ga --acc --notextw", {"cutoffs": "gathering"}, {"accessions": True, "width": None}),
        ("-E 1e-20 --domE 1e-30 --incdomE 5 --noali", {"E": 1e-20, "domE": 1e-30, "incdomE": 5}, {"alignments": False}),
        ("-T 20 --domT -1 --incT 60 --textw 150", {"T": 20, "domT": -1, "incT": 60}, {"width": 150}),
        ("-Z 0.5 --domZ 100 --nonull2 --seed 7", {"Z": 0.5, "domZ": 100, "null2": False, "seed": 7}, {}),
    ],
)
def test_every_output_equals_hmmsearchs(tmp_path, search, flags, options, layout):
    assert_as_hmmsearch(tmp_path, search(), flags, options, layout)


@needs_hmmsearch
@pytest.mark.parametrize("place", [0, 50])
def test_an_unreported_name_widens_the_columns_only_if_hmmsearch_stored_it(tmp_path, place):
    hmms, sequences = small_search()
    weakest = small_hits().table.query("profile_index == 0").iloc[-1]
    targets = [sequence for index, sequence in enumerate(sequences) if index != weakest["target_index"]]
    targets.insert(place, protein("n" * 60, sequences[weakest["target_index"]].textize().sequence))
    E = weakest["evalue"] / len(targets) * 2
    assert_as_hmmsearch(tmp_path, (hmms[:1], targets), f"-E {E}", {"E": E}, {})
    assert (lines_of(tmp_path / "ours")[1].index("accession") == 61) == (place == 0)


@pytest.mark.parametrize("run", REFERENCE_RUNS)
def test_tables_equal_the_reference(reference_data, tmp_path, run):
    folder = reference_data / "hmmsearch"
    (profiles, options) = REFERENCE_RUNS[run]
    targets = "proteome" if run.startswith("proteome") else "uniprot500"
    hits = oracle_hits(*read(folder / f"{profiles}.hmm.gz", folder / f"{targets}.faa.gz"), **options)
    for write, suffix in ((hits.write_tblout, "tbl"), (hits.write_domtblout, "domtbl")):
        write(tmp_path / suffix)
        expected = lines_of(folder / "expected" / f"{run}.{suffix}.gz")[:-1]
        assert lines_of(tmp_path / suffix)[:-8] == expected


@pytest.mark.parametrize(
    ("writer", "form"),
    [("write_report", "hmmer3-text"), ("write_tblout", "hmmer3-tab"), ("write_domtblout", "hmmsearch3-domtab")],
)
def test_biopython_parses_it(tmp_path, writer, form):
    search_io = pytest.importorskip("Bio.SearchIO")
    hits = small_hits()
    getattr(hits, writer)(tmp_path / "out")
    with (tmp_path / "out").open() as file:
        queries = list(search_io.parse(file, form))
    found = [(query.id, hit.id, hit.bitscore) for query in queries for hit in query]
    assert found == [(row.profile, row.target, round(row.score, 1)) for row in hits.table.itertuples()]
    if form != "hmmer3-tab":
        assert [hsp.env_end for query in queries for hsp in query.hsps] == list(hits.domains["env_to"])
    if form == "hmmer3-text":
        assert (queries[0].program, queries[0].version) == ("hmmsearch", "3.4")
        assert "# Made by gpubio" in (tmp_path / "out").read_text()


def test_a_stop_inside_a_domain_still_gives_an_alignment(tmp_path):
    hmms, sequences = small_search()
    best = small_hits().domains.iloc[0]
    residues = sequences[best["target_index"]].textize().sequence
    cut = best["ali_from"] + 40
    oracle_hits(hmms[:1], [protein("stop", f"{residues[:cut]}*{residues[cut:]}")]).write_alignment(tmp_path / "out")
    with MSAFile(tmp_path / "out") as file:
        assert "*" in file.read().alignment[0]


def test_a_failure_leaves_the_earlier_file(tmp_path):
    def parts():
        yield "new"
        raise KeyboardInterrupt

    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        output.write(tmp_path / "out", parts(), REPORT)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_links_and_pipes_stay_what_they_are(tmp_path):
    (tmp_path / "link").symlink_to("file")
    os.mkfifo(tmp_path / "pipe")
    output.check(tmp_path / "pipe")
    with ThreadPoolExecutor(1) as reader:
        piped = reader.submit((tmp_path / "pipe").read_text)
        for name in ("pipe", "link"):
            output.write(tmp_path / name, ["text"], REPORT)
    assert piped.result() == (tmp_path / "file").read_text() == "text"
    assert (tmp_path / "link").is_symlink()
    assert output.regular_file(os.devnull) is None


def test_redirected_standard_output_is_added_to(capfd):
    for path, text in (("-", "a"), ("/dev/stdout", "b"), ("-", "c")):
        output.write(path, [text], REPORT)
    assert capfd.readouterr().out == "abc"


def test_places_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    for place in (tmp_path, tmp_path / "file" / "out", tmp_path / ("n" * 300)):
        with pytest.raises(InputError, match="Cannot write"):
            small_hits().write_tblout(place)
