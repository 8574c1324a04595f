"""The one policy for every file that is written: by commands and by functions, whatever the analysis."""

import bz2
import gzip
import lzma
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

import gpubio
from gpubio import InputError, align, cell, coexpression, epistasis, hmmsearch, pbn
from tests.coexpression.conftest import make_table
from tests.hmmsearch.families import small_search, write_inputs

SAVED = Path(__file__).parents[1] / "saved"
CELL_MODEL = """dim 3
boundaries x 0 1
boundaries y 0 1
boundaries z 0 1
species A
difc A 1
time_start 0
time_stop 0.01
time_step 0.001
mol 5 A u u u
"""


def everything():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def sources(command):
    make_table().to_csv("expression.txt")
    epistasis.simulate(snps=8, cases=100, controls=100, heritability=0.2).to_csv("study.txt", sep="\t", index=False)
    pbn.example().write("rules.txt")
    Path("model.txt").write_text(CELL_MODEL)
    profiles, targets = write_inputs(Path(), *small_search())
    Path(profiles).rename("profiles.txt")
    Path(targets).rename("targets.txt")
    Path("genome.txt").write_text(">one\n" + "ACGTTGCAAC" * 30)
    Path("reads.txt").write_text(">read\n" + "ACGTTGCAAC" * 5)


NAMED = {
    "reads.txt": "align genome.txt reads.txt -o other.sam",
    "genome.txt": "align genome.txt reads.txt -o other.sam",
    "targets.txt": "hmmsearch profiles.txt targets.txt --tblout other.sam.out",
    "profiles.txt": "hmmsearch profiles.txt targets.txt -o other.sam.out",
}


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("source", NAMED)
def test_no_command_writes_over_its_input_through_a_link(command, sources, source, link):
    words = NAMED[source].split()
    link(source, words[-1])
    before = everything()
    outcome = command(*words)
    assert (outcome.code, "also an input" in outcome.err) == (2, True)
    assert everything() == before


@pytest.mark.parametrize("flags", [[], ["--mdr"]])
def test_an_export_that_is_the_next_runs_input_is_neither_replaced_nor_removed(command, sources, flags):
    assert command("epistasis", "study.txt", "-o", "o", "--mdr", "--device", "cpu").code == 0
    before = everything()
    outcome = command("epistasis", "o/mdr.txt", "-o", "o", *flags)
    assert (outcome.code, "'mdr.txt', which is also an input" in outcome.err) == (2, True)
    with pytest.raises(InputError, match="also an input"):
        epistasis.search("o/mdr.txt", max_order=1, device="cpu").save("o")
    assert everything() == before
    shutil.copy("o/mdr.txt", "copy.txt")
    assert command("epistasis", "copy.txt", "-o", "o", "--device", "cpu", "--max-order", "2", *flags).code == 0


WRITERS = {
    "study.txt": lambda: epistasis.search("study.txt", device="cpu").to_mdr,
    "expression.txt": lambda: (
        coexpression.build(coexpression.read_expression("expression.txt"), power=6, device="cpu").to_graphml
    ),
    "rules.txt": lambda: pbn.read_model("rules.txt").write,
    "model.txt": lambda: cell.simulate(cell.read_model("model.txt"), device="cpu").write_step_table,
    "targets.txt": lambda: hmmsearch.search("profiles.txt", "targets.txt", device="cpu").write_tblout,
    "profiles.txt": lambda: hmmsearch.search(["profiles.txt"] * 2, "targets.txt", device="cpu").write_alignment,
}


@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
@pytest.mark.parametrize("source", WRITERS)
def test_a_function_spares_its_input_and_honours_or_refuses_a_suffix(sources, source):
    write, before = WRITERS[source](), everything()
    os.link(source, "link")
    for path in (source, "link"):
        with pytest.raises(InputError, match="also an input"):
            write(path)
    Path("link").unlink()
    for path in ("out.xlsx", "out.FASTA.gz", "out.zst"):
        with pytest.raises(InputError, match="is the suffix of another format"):
            write(path)
    assert everything() == before
    write("out")
    for suffix, library in ((".gz", gzip), (".bz2", bz2), (".xz", lzma)):
        write(f"out{suffix}")
        assert library.decompress(Path(f"out{suffix}").read_bytes())[:200] == Path("out").read_bytes()[:200]


def test_a_table_named_csv_has_commas(sources):
    models = epistasis.search("study.txt", device="cpu")
    models.to_mdr("mdr.csv")
    models.to_mdr("mdr.tsv")
    pd.testing.assert_frame_equal(pd.read_csv("mdr.csv"), pd.read_csv("mdr.tsv", sep="\t"))


EXPORTS = {
    "network.graphml": "coexpression expression.txt --graphml",
    "cytoscape_nodes.tsv": "coexpression expression.txt --cytoscape",
    "mdr.txt": "epistasis study.txt --mdr",
    "steps.txt": "cell model.txt",
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_replaces_only_its_own_kind_and_goes_with_its_result(command, sources, name):
    words, export = [*EXPORTS[name].split(), "-o", "o", "--device", "cpu"], Path("o", name)
    export.parent.mkdir()
    export.write_text("mine")
    before, outcome = everything(), command(*words)
    assert (outcome.code, f"holds '{name}', which was edited or is not from gpubio" in outcome.err) == (2, True)
    assert everything() == before
    export.unlink()
    assert [command(*words).code, command(*words).code, export.exists()] == [0, 0, True]
    gpubio.load(SAVED / "format_1/pbn_screen").save("o")
    assert {path.name for path in Path("o").iterdir()} == {"screen.tsv", "originals.zip", "run.json"}


SLOW_SORT = """
import time
from gpubio import cli
from gpubio.align.writing.sorting import Sorter
Sorter.write = lambda *_: (open("sorting", "w"), time.sleep(100))
cli.main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_neither_a_child_nor_a_draft_outlives_a_command(sources, name):
    words = ["align", "genome.txt", "reads.txt", "-o", "sorted.bam", "--sort", "--device", "cpu"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", SLOW_SORT, *words], env=environment) as process:
        while not Path("sorting").exists():
            assert process.poll() is None
            time.sleep(0.05)
        assert psutil.Process(process.pid).children() == []
        process.send_signal(getattr(signal, name))
    assert process.returncode == {"SIGTERM": 143, "SIGKILL": -9}[name]
    if name == "SIGKILL":
        align.map_reads("genome.txt", "reads.txt", out="other.sam", device="cpu")
    assert not [*Path().glob(".gpubio-*"), *Path().glob("sorted.*")]
