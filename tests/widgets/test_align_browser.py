"""The alignment app in a real JupyterLab."""

import gzip
import re

import numpy as np
import pytest

from gpubio import align
from tests.widgets import jupyterlab as lab

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.browser


def test_exploring_the_example_and_then_an_upload(open_app, tmp_path):
    page = open_app("from gpubio_widgets import AlignApp\napp = AlignApp()\napp")
    summary, locus = page.locator(".gpubio-summary"), page.locator(".gpubio-coverage .gpubio-locus input")
    expect(summary).to_contain_text("honey bees")
    lab.press(page, "Run")
    expect(summary).to_contain_text("9,000 reads: 9")
    assert lab.drawn_share(page, "inserts") > 0.1

    lab.open_tab(page, "Coverage")
    assert lab.drawn_share(page, "pile-up") > 0.1
    locus.fill("NC_006494.1:2001-2400")
    locus.press("Enter")
    assert lab.eventually(page, lambda: lab.plot_data(page, "pile-up", 2)["left"][0] == 2000.5)
    box = page.locator(".gpubio-plot-depth").bounding_box()
    page.mouse.move(box["x"] + 500, box["y"] + 80)
    page.mouse.down()
    page.mouse.move(box["x"] + 200, box["y"] + 80, steps=3)
    page.mouse.up()
    expect(locus).to_have_value(re.compile(r"NC_006494.1:2,1\d\d-2,5\d\d"))
    assert lab.eventually(page, lambda: lab.plot_data(page, "pile-up", 2)["left"][0] > 2100)
    read = lab.tap_point(page, "pile-up", 50)
    expect(page.locator(".gpubio-read")).to_contain_text(read["tooltip_0"])
    assert lab.drawn_share(page, "matrix") > 0.9

    lab.open_tab(page, "Export")
    assert gzip.decompress(lab.download(page, "BAM").path().read_bytes()).startswith(b"BAM\1")

    name = "<img/src=x/onerror=fail()>$$a$$"
    bases = align.build_index(align.example()[0], progress=False).bases("NC_006494.1", 3001, 3100)
    (tmp_path / "mine.fa").write_text(f">{name}\n{bases}\n")
    page.locator(".gpubio-file-reads input[type=file]").set_input_files(tmp_path / "mine.fa")
    expect(summary).to_contain_text("kept between runs")
    lab.press(page, "Run")
    expect(summary).to_contain_text("1 read: 100.00% mapped")
    lab.open_tab(page, "Coverage")
    expect(locus).to_have_value(re.compile(r"NC_006494.1:2,\d+-3,\d+"))
    assert lab.tap_point(page, "pile-up", 0)["tooltip_0"] == name
    expect(page.locator(".gpubio-read")).to_contain_text(name)


@pytest.mark.slow
def test_own_files_with_long_names_replace_the_bisulfite_example(open_app, tmp_path):
    page = open_app("from gpubio_widgets import AlignApp\napp = AlignApp(example='bisulfite')\napp")
    summary = page.locator(".gpubio-summary")
    bisulfite = page.locator(".gpubio-sidebar .widget-dropdown", has_text="Bisulfite").last.locator("select")
    expect(summary).to_contain_text("Simulated bisulfite reads")
    expect(bisulfite).to_have_value("yes, find the kind")
    expect(page.locator(".gpubio-sidebar").get_by_text("Methylation counts")).to_be_visible()

    contigs = ["".join(bases) for bases in np.random.default_rng(0).choice(list("ACGT"), (25, 500))]
    names = [f"Apis_mellifera_DH4_scaffold_{number}_whole_genome_shotgun_sequence" for number in range(25)]
    (tmp_path / "genome.fa").write_text("".join(map(">{}\n{}\n".format, names, contigs)))
    reads = [bases[at : at + 100] for number, bases in enumerate(contigs) for at in range(number + 1)]
    (tmp_path / "reads.fq").write_text("".join(f"@r{n}\n{read}\n+\n{'I' * 100}\n" for n, read in enumerate(reads)))
    page.locator(".gpubio-file-reference input[type=file]").set_input_files(tmp_path / "reads.fq")
    expect(page.locator(".gpubio-error")).to_contain_text("reads.fq looks like FASTQ")
    page.locator(".gpubio-file-reference input[type=file]").set_input_files(tmp_path / "genome.fa")
    page.locator(".gpubio-file-reads input[type=file]").set_input_files(tmp_path / "reads.fq")
    expect(summary).to_contain_text("Map reads.fq to genome.fa")
    expect(bisulfite).to_have_value("no")
    lab.press(page, "Run")
    expect(summary).to_contain_text("325 reads: 100.00% mapped")

    lab.open_tab(page, "Sequences")
    assert lab.drawn_share(page, "sequences") > 0.1
    page.locator(".gpubio-grid th", has_text="Reads").click()
    assert lab.eventually(page, lambda: lab.plot_data(page, "sequences", 0)["id"] == names[:10])
    lab.tap_point(page, "sequences", 8)
    expect(page.locator(".gpubio-coverage .gpubio-locus input")).to_have_value(f"{names[8]}:1-500")

    lab.open_tab(page, "Export")
    code = page.locator(".gpubio-app pre").last.inner_text()
    check = "assert mapped.sequences.equals(app.result.sequences)\nfor path in mapped.paths: path.unlink()"
    assert lab.execute(page, f"{code}\n{check}") == "ok"
