import gzip
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import gpubio
from gpubio.hmmsearch.api import plans
from gpubio.runtime.options import Options
from tests.hmmsearch.families import (
    lines_of,
    needs_hmmsearch,
    rows_of,
    run_hmmsearch,
    small_hits,
    small_search,
    write_inputs,
)

OUTPUTS = ["-o", "report", "-A", "alignment", "--tblout", "targets", "--domtblout", "domains", "--pfamtblout", "pfam"]
PROGRAM = [sys.executable, "-m", "gpubio", "hmmsearch", "--device", "cpu"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("hmmsearch"), *small_search())


@pytest.fixture
def searches(monkeypatch):
    """The options of each search, which is not run."""
    calls = []

    def plan(_profiles, _targets, *arguments):
        groups = [each.to_parameters() for each in arguments if isinstance(each, Options)]
        calls.append({name: value for group in groups for name, value in group.items()})
        return SimpleNamespace(run=small_hits)

    monkeypatch.setattr(plans, "Plan", plan)
    return calls


@needs_hmmsearch
@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--cut_ga --acc --notextw",
        "--cut_tc --noali --nobias",
        "-E1e-5 --domE=1 --incE 1e-20 --incdomE 1e-10 --textw 150 -Z 1000 --domZ 10 --nonull2 --seed 7",
        "-T 10 --domT -1 --incT 30 --incdomT 12 --F1 0.1 --F2 0.01 --F3 1e-4",
        "--max --cut_nc",
    ],
)
def test_it_stands_in_for_hmmsearch(command, inputs, flags):
    run_hmmsearch(*OUTPUTS, *flags.split(), *inputs)
    expected = {name: lines_of(Path(name)) for name in OUTPUTS[1::2]}
    assert command("hmmsearch", "--cpu", "0", *OUTPUTS, *flags.split(), *inputs)[:2] == (0, "")
    for name, lines in expected.items():
        assert lines_of(Path(name)) == lines


def test_proteins_as_gff3(command, inputs):
    assert command("hmmsearch", "--by-protein", "proteins.gff", *inputs).code == 0
    small_hits().write_by_protein("expected.gff3")
    assert Path("proteins.gff").read_text() == Path("expected.gff3").read_text()


def test_the_saved_result_and_the_table_of_proteins(command, inputs):
    outcome = command("hmmsearch", "--out", "saved", "--by-protein", "proteins.tsv", *inputs)
    assert outcome.out.startswith("# hmmsearch ::")
    assert outcome.out.endswith("//\n[ok]\n")
    pd.testing.assert_frame_equal(gpubio.load("saved").table, small_hits().table)
    assert list(pd.read_csv("proteins.tsv", sep="\t")["architecture"]) == list(
        small_hits().by_protein()["architecture"]
    )


def test_our_own_flags_reach_the_search(command, searches):
    flags = "--cpu 0 --device cpu --remove-gaps --allow-long --cut_ga --missing-cutoffs evalue -E 1e-3"
    assert command("hmmsearch", *flags.split(), "-", "targets.faa").code == 0
    expected = {"threads": 1, "device": "cpu", "remove_gaps": True, "allow_long": True, "cutoffs": "gathering"}
    assert searches[0].items() >= (expected | {"missing_cutoffs": "evalue", "E": 1e-3}).items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--restrictdb_n 5", "--restrictdb_n"),
        ("--tformat ncbi", "tformat"),
        ("-E 10 -T 0", "-E and -T"),
        ("--cut_ga --incdomT 3", "--cut_ga and --incdomT"),
        ("--cut_ga --cut_nc --missing-cutoffs evalue", "--cut_ga and --cut_nc"),
        ("--max --F2 1e-3", "--max and --F2"),
        ("--max --nobias", "--max and --nobias"),
        ("--notextw --textw 120", "--notextw and --textw"),
        ("--cpu 0 --threads 2", "--cpu and --threads"),
        ("-E many", "E is 'many'"),
        ("--textw 80", "--textw"),
        ("--tblout .", "is a folder"),
        ("-A targets.faa/out", "Cannot write targets.faa/out"),
        ("-o targets.faa", "also an input"),
        ("--tblout same --domtblout ./same", "used for another output"),
        ("--out saved --by-protein saved/domains.tsv", "used for --out"),
        ("--out targets.faa", "is a file"),
    ],
)
def test_refusals_come_before_the_search(command, searches, flags, message):
    Path("targets.faa").touch()
    outcome = command("hmmsearch", *flags.split(), "profiles.hmm", "targets.faa")
    assert (outcome.code, outcome.out, searches) == (2, "", [])
    assert message in outcome.err
    assert [path.name for path in Path().iterdir()] == ["targets.faa"]


def test_only_one_input_can_be_standard_input(command):
    assert "both come from standard input" in command("hmmsearch", "-", "-").err


def test_in_a_pipeline(inputs, tmp_path):
    arguments = [*PROGRAM, "-o", "/dev/null", "--tblout", "/dev/stdout", inputs[0], "-"]
    done = subprocess.run(arguments, input=gzip.compress(inputs[1].read_bytes()), capture_output=True, check=True)
    (tmp_path / "piped").write_bytes(done.stdout)
    small_hits().write_tblout(tmp_path / "expected")
    assert rows_of(tmp_path / "piped") == rows_of(tmp_path / "expected")


def test_a_closed_pipe_is_quiet_and_loses_no_file(inputs, tmp_path):
    arguments = [*PROGRAM, "--tblout", "/dev/stdout", "--domtblout", tmp_path / "domains", *inputs]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    assert (tmp_path / "domains").read_text().endswith("# [ok]\n")
