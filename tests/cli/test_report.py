import gzip
import shutil
from pathlib import Path

import pytest

import gpubio

pytest.importorskip("holoviews")

NETWORK = Path(__file__).parents[1] / "saved" / "format_2" / "coexpression_weighted"


def test_the_command_replaces_its_page_and_leaves_the_result_whole(command, tmp_path):
    shutil.copytree(NETWORK, "result")
    for _ in range(2):
        assert command("report", "result", "-o", "result/report.html") == (0, "", "")
    assert command("report", "result", "-o", "report.html.gz").code == 0
    assert gzip.decompress(Path("report.html.gz").read_bytes()).startswith(b"<!DOCTYPE html>")
    Path("link.html").symlink_to(tmp_path / "result" / "run.json")
    assert "also an input" in command("report", "result", "-o", "link.html").err
    assert "suffix of another format" in command("report", "result", "-o", "report.pdf").err
    assert f"<h1>{gpubio.load('result')!r}</h1>" in Path("result/report.html").read_text("utf-8")


@pytest.mark.parametrize("source", ["absent", ".", NETWORK / "genes.tsv", NETWORK / "run.json"])
def test_the_command_refuses_what_is_no_result(command, source):
    outcome = command("report", source, "-o", "report.html")
    assert outcome.code == 2
    assert "Give the folder" in outcome.err
    assert not Path("report.html").exists()


@pytest.mark.parametrize("name", ["times.tsv", "times.csv"])
def test_the_table_of_the_bench_command(command, name):
    arguments = ["epistasis", "--sizes", "8,12", "--repeats", 1, "--max-seconds", 60, "--device", "cpu"]
    assert command("bench", *arguments, "-o", name).code == 0
    assert command("report", name, "-o", "report.html").code == 0
    page = Path("report.html").read_text("utf-8")
    assert page.count('<div class="figure"') == 2
    assert ">Epistasis</h2>" in page
    assert "Some answers were wrong" not in page
