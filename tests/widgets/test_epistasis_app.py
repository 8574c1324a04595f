"""The epistasis app's behaviour, without a browser."""

import asyncio
import math

import numpy as np
import pandas as pd
import pytest

from gpubio import InputError, epistasis
from gpubio_widgets import EpistasisApp
from gpubio_widgets.plots.epistasis import cell_grid as cell_plot
from gpubio_widgets.shell.downloads import file_of
from tests.widgets.driving import on_a_loop, settle, visit_every_tab

FOLDS = np.arange(400) % 4


def make_study(snps=8, **options):
    return epistasis.simulate(snps=snps, cases=200, controls=200, heritability=0.2, **options)


def with_column(name, values):
    study = make_study()
    study.insert(0, name, values)
    return study


def noise():
    return np.random.default_rng(0).normal(size=400)


async def started(study, **options):
    app = EpistasisApp(study, device="cpu", **options)
    await app.run()
    return app


def test_every_keyword_of_search_has_a_control():
    async def keywords():
        sidebar = EpistasisApp()._sidebar
        return {*sidebar.options, *sidebar.files, *sidebar.lists, *sidebar.cluster.placement().keywords()}

    assert asyncio.run(keywords()) == {*epistasis.search.__kwdefaults__, "genotypes"} - {"progress"}


@pytest.mark.parametrize(
    ("study", "options"),
    [
        (make_study(), {"permutations": 20, "max_order": 4}),
        (make_study(), {"permutations": 3, "permutation_test": "explicit", "tie": "unassigned"}),
        (make_study(), {"folds": 1}),
        (make_study(), {"folds": FOLDS, "snps": ["snp_1", "snp_2", "snp_5"], "keep": 2, "threads": 1}),
        (make_study(), {"model": ["snp_3"], "permutations": 20, "folds": 1}),
        (make_study(missing=0.1), {"missing": "drop", "ignore": ["snp_1"]}),
        (with_column("age", noise()), {"covariates": ["age"]}),
        (with_column("centre", np.arange(400) % 12), {"model": "centre,snp_1,snp_2"}),
        (make_study(missing=0.1).assign(status=noise()), {"permutations": 20}),
    ],
)
@on_a_loop
async def test_every_tab_and_download_works_and_the_code_shown_reproduces_the_result(study, options):
    app = await started(study, **options)
    await visit_every_tab(app)
    assert app._cells._pane.figure is not None
    assert all(file_of(download.export())[1] for download in app._export.downloads.values())
    names = {"genotypes": study, "folds": FOLDS}
    exec(app._export._code(), names)
    pd.testing.assert_frame_equal(names["models"].summary, app.result.summary)


@on_a_loop
async def test_the_example_names_its_planted_pair_and_finds_it():
    app = EpistasisApp(max_order=2, permutations=0)
    await settle(app)
    assert "Planted: snp_16 × snp_68" in app._study.widget.value
    assert (await app.run()).best == ["snp_16", "snp_68"]
    names = {}
    exec(app._export._code(), names)
    assert names["models"].best == app.result.best


@on_a_loop
async def test_the_estimate_follows_the_controls_and_a_long_run_waits_to_be_asked():
    app = await started(make_study(snps=2000), max_order=1)
    study, first = app._shown.plan.study, app.result
    app._sidebar.options["max_order"].value = 4
    await settle(app)
    assert f"{sum(math.comb(2000, k) for k in range(1, 5)):,} combinations" in app._summary.value
    assert "To shrink it" in app._summary.value
    assert app.result is first
    app._sidebar.options["max_order"].value = 2
    await settle(app)
    assert app.result.summary["order"].tolist() == [1, 2]
    assert app._shown.plan.study is study


@on_a_loop
async def test_a_tap_selects_the_model_that_is_drawn_and_exported():
    app = await started(make_study())
    app._leaders.order.value = 3
    await settle(app)
    app._leaders.table.tap(4)
    await settle(app)
    model = app.result.top.query("order == 3 and rank == 5")["snps"].item()
    assert app._cells.menu.value == model
    assert file_of(app._export.downloads["Cells"].export())[1].decode().split("\t")[:3] == model.split(",")


@on_a_loop
async def test_cancelled_permutations_leave_the_models_and_claim_no_p():
    app = EpistasisApp(make_study(snps=60), permutations=100_000, device="cpu", allow_long=True)
    running = asyncio.ensure_future(app.run())
    while not len(app._shown.null) and not running.done():
        await asyncio.sleep(0.02)
    app._runner.cancel()
    await running
    await visit_every_tab(app)
    assert app.result.summary["p_value"].isna().all()
    assert "Stopped at" in app._permutations._text.value
    assert "permutations" not in app._export._code()


@on_a_loop
async def test_figures_are_labelled_for_what_they_are_and_names_stay_text():
    study = make_study()
    app = await started(study.rename(columns={study.attrs["planted"][0]: "<i>a,b"}), permutations=20, max_order=2)
    await visit_every_tab(app)
    table, verdict = app._leaders.table.html, app._permutations._text.value
    assert "Testing (inflated)" in table
    assert "is associated" in verdict
    assert "interact" not in verdict
    for html in (table, verdict, app._summary.value):
        assert "&lt;i&gt;a" in html
        assert "<i>" not in html


def test_the_cell_plot_has_one_scale_and_leaves_empty_cells_white():
    cells = epistasis.search(make_study(), min_order=4, max_order=4, device="cpu").cells()
    panels, bars = (layer.data for layer in list(cell_plot.cell_plot(cells))[:2])
    assert len(set(zip(panels["x0"], panels["y0"], strict=True))) == len(cells)
    assert (panels["shade"] == "white").tolist() == (cells["cases"] + cells["controls"] == 0).tolist()
    counts, heights = bars["text"].astype(int), bars["y1"] - bars["y0"]
    np.testing.assert_allclose(heights / heights.max(), counts / counts.max())


@on_a_loop
async def test_bad_options_are_refused():
    with pytest.raises(InputError, match="no option 'order'"):
        EpistasisApp(order=2)
    with pytest.raises(InputError, match="has no SNP 'rs1'"):
        await started(make_study(), model="rs1")
