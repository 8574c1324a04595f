"""The epistasis app in a real JupyterLab."""

import zipfile

import pytest

import gpubio
from gpubio import epistasis
from tests.widgets import jupyterlab as lab

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.browser

APP = "from gpubio_widgets import EpistasisApp\napp = EpistasisApp({})\napp"


def permutations_drawn(page):
    lab.drawn_share(page, "null")
    return sum(lab.plot_data(page, "null", 0)["top"])


def test_exploring_the_example(open_app, tmp_path):
    page = open_app(APP.format("permutations=20"))
    app = page.locator(".gpubio-app")
    summary = page.locator(".gpubio-summary")
    expect(app).to_contain_text("Planted: snp_16 × snp_68")
    expect(summary).to_contain_text("166,750 combinations")
    lab.press(page, "Run")
    expect(summary).to_contain_text(
        "snp_16 x snp_68 (CV testing balanced accuracy 0.6400, consistency 10/10, p = 0.0476"
    )

    lab.press(page, "Triples")
    row = page.locator(".gpubio-top-models tr", has_text="× snp_50 ×")
    row.click()
    expect(page.locator(".gpubio-model option:checked")).to_contain_text("snp_16 × snp_50 × snp_68")
    assert lab.drawn_share(page, "cells") > 0.1
    assert len(lab.plot_data(page, "cells", 0)["fill_color"]) == 27
    page.locator(".gpubio-model select").select_option(index=0)
    assert lab.eventually(
        page, lambda: lab.drawn_share(page, "cells") and len(lab.plot_data(page, "cells", 0)["fill_color"]) == 3
    )

    for tab, plot in [("Orders", "orders"), ("Entropy", "entropy"), ("Entropy", "interaction-tree")]:
        lab.open_tab(page, tab)
        assert lab.drawn_share(page, plot) > 0.003, plot
    lab.open_tab(page, "Permutations")
    assert permutations_drawn(page) == 20
    expect(page.locator(".gpubio-permutations")).to_contain_text("is associated with the trait")
    lab.open_tab(page, "Regression")
    expect(page.locator(".gpubio-regression tr").nth(1)).to_contain_text("snp_16 × snp_68")

    lab.open_tab(page, "Export")
    lab.move_slider(page, "Highest order", "ArrowLeft")
    expect(page.locator(".gpubio-app pre")).to_contain_text("max_order=2")
    expect(summary).to_contain_text("p = ")
    zipfile.ZipFile(lab.download(page, "Everything (zip)").path()).extractall(tmp_path)
    assert gpubio.load(tmp_path / "epistasis_result").summary["order"].tolist() == [1, 2]


def test_a_bad_file_then_a_plink_upload_then_cancel(open_app, tmp_path):
    bad = tmp_path / "bad.txt"
    study = epistasis.simulate(snps=120, cases=300, controls=300, heritability=0.2)
    bad.write_text("a\tb\tstatus\n0\t1\t1\n1\t0\n1\t2\t0\t<b>1</b>\n2\t2\t0\n")
    phenotypes = study.pop("status") + 1
    pytest.importorskip("bed_reader").to_bed(
        tmp_path / "set.bed", study.to_numpy(), {"pheno": phenotypes, "sid": study.columns}
    )

    page = open_app(APP.format("device='cpu', permutations=50_000, allow_long=True"))
    summary = page.locator(".gpubio-summary")
    expect(summary).to_contain_text("Simulated study")
    lab.type_path(page, "genotypes", bad)
    expect(page.get_by_role("alert")).to_contain_text("bad.txt, line")

    files = [tmp_path / f"set.{suffix}" for suffix in ("bed", "bim", "fam")]
    page.locator(".gpubio-file-genotypes input[type=file]").set_input_files(files)
    expect(summary).to_contain_text("120 SNPs in 600 samples")
    expect(page.locator(".gpubio-file-genotypes input[type=text]")).to_have_value("set.bed (uploaded)")
    expect(page.locator(".gpubio-error")).to_have_count(0)

    lab.press(page, "Run")
    expect(summary).to_contain_text(" x ".join(study.attrs["planted"]))
    lab.open_tab(page, "Permutations")
    expect(page.locator(".gpubio-permutations")).to_contain_text("So far")
    first = permutations_drawn(page)
    assert lab.eventually(page, lambda: permutations_drawn(page) > first)
    lab.press(page, "Cancel")
    expect(page.locator(".gpubio-status")).to_have_text("Cancelled.")
    expect(page.locator(".gpubio-permutations")).to_contain_text("Stopped at")
