"""The co-expression app's behaviour, without a browser."""

import dataclasses
import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from gpubio import InputError, coexpression
from gpubio.coexpression import sizing
from gpubio_widgets import CoexpressionApp
from gpubio_widgets.apps.coexpression import network_view
from gpubio_widgets.shell.downloads import file_of
from tests.coexpression.conftest import make_table, make_traits
from tests.widgets.driving import on_a_loop, settle, visit_every_tab


async def started(table=None, **options):
    table = make_table() if table is None else table
    app = CoexpressionApp(table, traits=make_traits(table), **{"power": 6, "device": "cpu"} | options)
    await app.run()
    return app


@pytest.mark.parametrize(
    ("option", "value", "redone"),
    [
        ("deep_split", 4, "Cut again"),
        ("min_module_size", 10, "Cut again"),
        ("merge_height", 0.5, "Cut again"),
        ("power", 4, "Wired again"),
        ("correlation", "spearman", "Built"),
        ("mode", "threshold", "Built"),
        ("transform", "log", "Built"),
    ],
)
@on_a_loop
async def test_a_control_redoes_only_what_it_affects_and_the_code_shown_reproduces_it(option, value, redone):
    app = await started()
    app._sidebar.options[option].value = value
    await visit_every_tab(app)
    assert app._shown.result.redone == redone
    assert app.result.run.parameters[option] == value
    names = {"expression": make_table(), "traits": make_traits(make_table())}
    exec(app._shown.result.request.code, names)
    pd.testing.assert_frame_equal(names["network"].genes, app.result.genes)


@on_a_loop
async def test_the_export_holds_the_module_now_shown():
    app = await started()
    await visit_every_tab(app)
    app._network.module.value = 2
    await settle(app)
    name, content = file_of(app._network.downloads["Cytoscape"].export())
    nodes = io.BytesIO(zipfile.ZipFile(io.BytesIO(content)).read("module_2_cytoscape/cytoscape_nodes.tsv"))
    assert name == "module_2_cytoscape.zip"
    assert set(pd.read_csv(nodes, sep="\t")["module"]) == {2}


@on_a_loop
async def test_search_opens_the_genes_module_and_its_name_stays_text():
    table = make_table()
    gene = coexpression.build(table, power=6).genes.query("module == 2")["gene"].iloc[-1]
    app = await started(table.rename(index={gene: "<img src=x> $a$"}))
    await visit_every_tab(app)
    app._network.search.value = "<IMG"
    await settle(app)
    assert app._network.module.value == 2
    assert "&lt;img src=x&gt;" in app._network._gene_heading.value


@pytest.mark.parametrize("mode", ["weighted", "threshold"])
@pytest.mark.parametrize("genes", [4, 200])
@on_a_loop
async def test_every_tab_copes_with_noise(mode, genes):
    table = make_table().head(genes)
    table[:] = np.random.default_rng(0).standard_normal(table.shape)
    app = await started(table, mode=mode)
    await visit_every_tab(app)
    assert len(app.result.genes) == genes


@on_a_loop
async def test_a_bad_option_is_shown_and_the_result_is_kept():
    app = await started()
    before = app.result
    app._sidebar.options["keep"].value = 2
    with pytest.raises(InputError, match="leaves 2 genes"):
        await app.run()
    assert "leaves 2 genes" in app._runner.message.value
    assert app.result is before


@on_a_loop
async def test_a_download_holds_every_edge_or_is_refused_with_their_number(monkeypatch):
    app = await started()
    await visit_every_tab(app)
    app._network.threshold.value, download = 0.0, app._network.downloads["GraphML"]
    count = len(app.result.edges(1))
    assert file_of(download.export())[1].count(b"<edge ") == count > 1000
    monkeypatch.setattr(network_view, "MOST_DOWNLOADED", 1000)
    with pytest.raises(InputError, match=f"{count:,} edges.*choose the strongest"):
        file_of(download.export())
    app._network.top.value = 1000
    assert file_of(download.export())[1].count(b"<edge ") == 1000


@on_a_loop
async def test_a_column_that_is_refused_can_be_tapped_out_of_the_sample_tree():
    table = make_table().assign(score=np.random.default_rng(0).random(400))
    app = CoexpressionApp(table, power=6, device="cpu")
    with pytest.raises(InputError, match="'score' does not follow"):
        await app.run()
    app._samples.toggle(40)
    assert list((await app.run()).expression) == list(make_table())


@on_a_loop
async def test_the_traits_turn_the_table_for_every_tab():
    app = CoexpressionApp(make_table().T, traits=make_traits(make_table()), power=6, device="cpu")
    assert (await app.run()).expression.shape == (400, 40)
    assert len(app._shown.table.sample_tree) == 39


@on_a_loop
async def test_the_estimate_is_a_trials_and_a_slider_does_not_repeat_it(monkeypatch):
    def timed(job, work, _):
        trials.append(work.genes)
        return dataclasses.replace(sizing.rough_estimate(job, work), seconds=420)

    trials = []
    monkeypatch.setattr(sizing, "timed_estimate", timed)
    app = CoexpressionApp(make_table(), genes=list(make_table().index[:100]), device="cpu")
    await settle(app)
    app._sidebar.options["deep_split"].value = 3
    await settle(app)
    assert "100 genes x 40 samples: about 7 minutes" in app._summary.value
    assert trials == [100]
