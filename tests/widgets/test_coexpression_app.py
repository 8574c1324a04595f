"""The co-expression app as a user sees it, without a browser."""

import asyncio
import dataclasses
import io
import re
import threading
import time
import zipfile

import numpy as np
import pandas as pd
import pytest

from gpubio import InputError, coexpression
from gpubio.coexpression import sizing
from gpubio_widgets import CoexpressionApp
from tests.coexpression.conftest import make_table, make_traits
from tests.plots.checking import ids_of, texts_of
from tests.widgets.driving import User, on_a_loop, until

pytestmark = pytest.mark.filterwarnings("ignore::gpubio.DataWarning")

SEARCH = "Find a gene: ID or name"
FILTER = "Find a name or a word"


@pytest.fixture(autouse=True)
def trials(monkeypatch):
    """Replaces the timed trial, which a busy machine would slow. Set ``seconds``, and read the ``sizes`` asked for."""
    real_estimate = coexpression.Plan.estimate

    class Trials:
        seconds = 1
        sizes = ()

    def estimate(plan, *, progress=False):
        Trials.sizes += (plan.size,)
        return dataclasses.replace(real_estimate(plan, progress=progress), seconds=Trials.seconds)

    monkeypatch.setattr(coexpression.Plan, "estimate", estimate)
    monkeypatch.setattr(sizing, "timed_estimate", lambda job, size, _: sizing.rough_estimate(job, size))
    return Trials


@pytest.fixture
def held_linkage(monkeypatch):
    """While ``is_held`` is set, a run goes no further than its linkage, and only Cancel can end it."""
    real_run = coexpression.Plan.run
    is_held = threading.Event()

    def run(plan, *, progress):
        return real_run(plan, progress=holding("linkage", is_held, progress))

    monkeypatch.setattr(coexpression.Plan, "run", run)
    return is_held


def holding(stage, is_held, progress):
    def report(update):
        progress(update)
        while update.stage == stage and is_held.is_set():
            time.sleep(0.01)
            progress(update)

    return report


async def after_a_run(table=None, **options):
    table = make_table() if table is None else table
    user = await User.of(CoexpressionApp(table, traits=make_traits(table), **{"power": 6, "device": "cpu"} | options))
    await user.press("Run")
    return user


def stages_kept(before, after):
    """A stage that was not done again keeps the very time that it took."""
    return {stage for stage in ("correlation", "linkage") if before.run.seconds[stage] == after.run.seconds[stage]}


@pytest.mark.parametrize(
    ("label", "option", "value", "kept"),
    [
        ("Split depth", "deep_split", 4, {"correlation", "linkage"}),
        ("Min. genes", "min_module_size", 10, {"correlation", "linkage"}),
        ("Merge at 1 − r", "merge_height", 0.5, {"correlation", "linkage"}),
        ("Soft power", "power", 4, {"correlation"}),
        ("Correlation", "correlation", "spearman", set()),
        ("Network", "mode", "threshold", set()),
        ("Transform", "transform", "log", set()),
    ],
)
@on_a_loop
async def test_a_control_redoes_only_what_it_affects_and_the_code_shown_reproduces_it(label, option, value, kept):
    user = await after_a_run()
    before = user.app.result
    await user.set(label, value)
    assert stages_kept(before, user.app.result) == kept
    assert user.app.result.run.parameters[option] == value
    names = await user.run_python(expression=make_table(), traits=make_traits(make_table()))
    pd.testing.assert_frame_equal(names["network"].genes, user.app.result.genes)


@on_a_loop
async def test_a_slow_network_is_cut_at_once_but_waits_for_run_to_be_rewired(trials):
    trials.seconds = 420
    user = await after_a_run()
    first = user.app.result
    await user.set("Split depth", 3)
    assert not user.app.is_out_of_date
    await user.set("Soft power", 4)
    assert user.app.is_out_of_date
    assert "about 7 minutes" in user.summary
    await user.press("Run")
    assert user.app.result.power == 4
    assert stages_kept(first, user.app.result) == {"correlation"}


@on_a_loop
async def test_only_the_controls_of_the_chosen_test_are_in_view_and_in_effect():
    user = await after_a_run(mode="threshold", min_correlation=0.5)
    assert [user.sees(label) for label in ("Soft power", "Least |r|", "Least z")] == [False, True, False]
    await user.set("Edge test", "z")
    assert [user.sees(label) for label in ("FDR", "Least |r|", "Least z")] == [False, False, True]
    names = await user.run_python(expression=make_table(), traits=make_traits(make_table()))
    assert names["network"].run.parameters == user.app.result.run.parameters


@on_a_loop
async def test_a_slider_reads_no_file_again(tmp_path, monkeypatch):
    make_table().to_csv(tmp_path / "table.csv")
    user = await User.of(CoexpressionApp(tmp_path / "table.csv", power=6, device="cpu"))
    await user.press("Run")
    monkeypatch.setattr(coexpression, "plan", lambda *_, **__: pytest.fail("planned again"))
    monkeypatch.setattr(coexpression, "read_expression", lambda *_, **__: pytest.fail("read again"))
    await user.set("Soft power", 5)
    await user.set("Split depth", 1)
    assert (user.app.result.power, user.app.is_out_of_date) == (5, False)


@on_a_loop
async def test_the_trial_is_not_repeated_for_a_slider_or_a_sample_left_out(trials):
    trials.seconds = 420
    user = await User.of(CoexpressionApp(make_table(), genes=list(make_table().index[:100]), device="cpu"))
    await user.set("Split depth", 3)
    await user.set("Soft power", 4)
    await user.tap("samples", "s7")
    assert "100 genes x 39 samples: about 7 minutes" in user.summary
    assert trials.sizes == ("100 genes x 40 samples",)


@on_a_loop
async def test_the_fit_shows_while_the_first_run_goes_on(held_linkage):
    held_linkage.set()
    user = await User.of(CoexpressionApp(make_table(), power=6, device="cpu"))
    await user.press("Run", wait=False)
    await until(lambda: user.tab == "Scale-free fit" and user.panes and user.figure("fit") is not None)
    assert "power used: 6" not in texts_of(user.figure("fit"))
    held_linkage.clear()
    await user.settle()
    assert user.tab == "Modules"
    await user.open("Scale-free fit")
    assert "power used: 6" in texts_of(user.figure("fit"))


@on_a_loop
async def test_the_tables_and_the_trait_map_open_a_module_whose_edges_are_then_downloaded():
    user = await after_a_run()
    assert list(user.tables[0]["Genes"]) == [str(size) for size in user.app.result.modules["size"]]
    await user.tap_cell(2)
    assert (user.tab, user.value("Module")[:7]) == ("Network", "3 brown")
    await user.open("Traits")
    await user.tap("traits", 2)
    name, content = await user.download("Cytoscape")
    nodes = io.BytesIO(zipfile.ZipFile(io.BytesIO(content)).read("module_2_cytoscape/cytoscape_nodes.tsv"))
    assert name == "module_2_cytoscape.zip"
    assert set(pd.read_csv(nodes, sep="\t")["module"]) == {2}
    await user.set("Module", 1)
    assert set(ids_of(user.figure("network"))) <= set(user.app.result.genes.query("module == 1")["gene"])


@on_a_loop
async def test_a_tapped_gene_is_shown_with_its_neighbours():
    user = await after_a_run()
    await user.open("Network")
    hub = user.app.result.modules["hub"][0]
    await user.tap("network", hub)
    overlaps = user.app.result.overlap([hub], make_table().index).iloc[0].drop(hub)
    assert list(user.tables[1]["Neighbour"]) == list(overlaps.nlargest(5).index)
    assert "1–5 of 399" in user.text
    assert hub in texts_of(user.figure("gene"))
    await user.tap_cell(-1, 3, table=1)
    await user.tap_cell(-1, 3, table=1)
    opposite = user.app.result.correlation([hub], make_table().index).iloc[0].idxmin()
    assert user.tables[1]["Neighbour"][0] == opposite
    await user.tap_cell(0, table=1)
    assert opposite in texts_of(user.figure("gene"))


@on_a_loop
async def test_the_network_says_that_it_shows_a_part_and_its_table_has_the_rest():
    user = await after_a_run()
    await user.open("Network")
    members = user.app.result.genes.query("module == 1").sort_values("k_within")["gene"]
    weakest = members.iloc[0]
    assert any(f"the 80 best connected of {len(members)} genes" in text for text in texts_of(user.figure("network")))
    assert f"1–5 of {len(members)}" in user.text
    assert weakest not in ids_of(user.figure("network"))
    await user.tap_cell(-1, 2)
    assert user.tables[0]["Genes of the module"][0] == weakest
    await user.tap_cell(0)
    assert weakest in ids_of(user.figure("network"))
    await user.set(FILTER, "g1")
    assert f"of {members.str.contains('g1').sum()}" in user.text


@on_a_loop
async def test_the_modules_and_the_trait_tests_are_sorted_and_filtered():
    user = await after_a_run()
    await user.tap_cell(-1, 2)
    tightest = user.app.result.modules.nlargest(1, "variance_explained").iloc[0]
    assert user.tables[0]["Module"][0] == f"{tightest['module']} {tightest['colour']}"
    await user.set(FILTER, "blue")
    assert list(user.tables[0]["Module"]) == ["2 blue"]
    await user.open("Traits")
    await user.set(FILTER, "blue")
    tests = user.app.result.module_trait.query("module == 2").sort_values("p")
    assert list(user.tables[0]["Trait"]) == list(tests["trait"])
    await user.tap_cell(0)
    assert user.value("Module").startswith("2 blue")


@on_a_loop
async def test_a_search_opens_the_genes_module_and_ends_with_its_network():
    table = make_table()
    gene = coexpression.build(table, power=6, device="cpu").genes.query("module == 2")["gene"].iloc[-1]
    user = await after_a_run(table.rename(index={gene: "<img src=x> $a$"}))
    await user.open("Network")
    await user.set(SEARCH, "<IMG")
    assert user.value("Module").startswith("2 blue")
    assert "&lt;img src=x&gt;" in user.html
    await user.set(SEARCH, "g")
    assert "genes match" in user.text
    await user.set("Split depth", 1)
    assert "genes match" not in user.text


@on_a_loop
async def test_searches_and_filters_end_with_their_data_set():
    user = await after_a_run()
    await user.set(FILTER, "g1")
    await user.open("Network")
    await user.set(SEARCH, "g")
    assert "400 genes match" in user.text
    await user.press("Load the example")
    await user.press("Run")
    assert "1–6 of 26" in user.text
    await user.open("Network")
    assert "match" not in user.text
    assert user.value(SEARCH) == ""
    assert user.tables[0]["Genes of the module"][0] == user.app.result.modules["hub"][0]


@on_a_loop
async def test_cancel_changes_no_control_and_also_stops_the_overlap_tab(held_linkage, monkeypatch):
    user = await after_a_run()
    summary = user.summary
    held_linkage.set()
    await user.press("Run", wait=False)
    await until(lambda: "linkage" in user.status)
    await user.press("Cancel")
    assert (user.status, user.summary, user.is_dimmed) == ("Cancelled.", summary, False)

    def held_overlap(network, *, progress):
        return real_overlap(network, progress=holding("topological overlap", held_linkage, progress))

    real_overlap = coexpression.Network.binned_overlap
    monkeypatch.setattr(coexpression.Network, "binned_overlap", held_overlap)
    await user.open("Overlap", wait=False)
    await until(lambda: "topological overlap" in user.status)  # the run freed the matrices, which are now rebuilt
    await user.press("Cancel")
    assert (user.status, user.figure("overlap")) == ("Cancelled.", None)
    held_linkage.clear()
    await user.press("Try again")
    assert "Mean overlap" in texts_of(user.figure("overlap"))


@pytest.mark.parametrize(
    ("label", "content", "message"),
    [
        ("Expression", ">read\nACGTACGT\n>another\nACGTTTGA\n", "looks like"),
        ("Traits", make_table().to_csv(), "given.csv looks like an expression table of 400 genes"),
        ("Traits", "id,weight\na,1\nb,2\n", "No column of given.csv holds the sample IDs"),
        ("Gene list", "TP53\nMYC\nKRAS\nEGFR\n", "Only 0 of the listed genes"),
    ],
    ids=["sequences", "expression as traits", "other samples", "other genes"],
)
@on_a_loop
async def test_a_wrong_file_is_refused_as_soon_as_it_is_given(trials, label, content, message):
    trials.seconds = 420
    user = await User.of(CoexpressionApp(make_table(), device="cpu"))
    assert message in await user.upload(label, {"given.csv": content.encode()}, refused=True)


@pytest.mark.parametrize(
    ("table", "options", "advice"),
    [
        (make_table().T, {}, "Set “Genes are in” to"),
        (make_table(), {"keep": 2}, "“Genes to keep” at 2"),
        (make_table(), {"keep": 4.5}, "“Genes to keep” at 4.5"),
        (make_table().assign(score=np.linspace(0, 1, 400)), {}, "tick “Keep odd samples”"),
        (make_table() - 50, {"transform": "log"}, "set “Transform” to none"),
        (make_table().abs() / 100, {"transform": "vst"}, "set “Transform” to log"),
    ],
    ids=["transposed", "too few", "no whole number", "odd sample", "negative", "no counts"],
)
@on_a_loop
async def test_messages_name_controls(table, options, advice):
    error = await User(CoexpressionApp(table, device="cpu", **options)).settle(refused=True)
    assert advice in error
    assert not re.search(r"--|\w=|[a-z]_[a-z]", error), error


@on_a_loop
async def test_the_code_shown_runs_after_uploads():
    table = make_table()
    user = await User.of(CoexpressionApp(power=6, device="cpu"))
    await user.upload("Traits", {"traits.csv": make_traits(table).to_csv().encode()}, refused=True)
    await user.upload("Expression", {"table.csv": table.to_csv(sep=";", decimal=",").encode()})
    await user.upload("Gene list", {"genes.txt": "\n".join(table.index[:300]).encode()})
    await user.set("Decimal mark", ",")
    await user.tap("samples", "s2")
    shown = await user.app.run()
    network = (await user.run_python())["network"]
    assert network.expression.shape == (300, 39)
    assert list(network.traits) == ["weight", "diet=fat"]
    pd.testing.assert_frame_equal(network.module_trait, shown.module_trait)


@pytest.mark.parametrize("mode", ["weighted", "threshold"])
@pytest.mark.parametrize("genes", [4, 200])
@on_a_loop
async def test_every_tab_copes_with_noise(mode, genes):
    table = make_table().head(genes)
    table[:] = np.random.default_rng(0).standard_normal(table.shape)
    user = await after_a_run(table, mode=mode)
    await user.open_every_tab()
    assert len(user.app.result.genes) == genes


@on_a_loop
async def test_a_bad_option_is_shown_and_the_result_is_kept():
    user = await after_a_run()
    before = user.app.result
    assert "leaves 2 genes" in await user.set("Genes to keep", 2, refused=True)
    with pytest.raises(InputError, match="leaves 2 genes"):
        await user.app.run()
    assert user.app.result is before


@on_a_loop
async def test_a_download_holds_every_edge_or_is_refused_with_their_number(monkeypatch):
    user = await after_a_run()
    await user.open("Network")
    await user.set("Edges of TOM above", 0.0)
    count = len(user.app.result.edges(1))
    assert f"{count:,} edges above 0" in user.text
    assert (await user.download("GraphML")).content.count(b"<edge ") == count > 1000
    monkeypatch.setattr(coexpression.Network, "count_edges", lambda *_, **__: 3_000_000)
    assert "That is 3,000,000 edges" in await user.download("GraphML", refused=True)
    await user.set("Edges", "the strongest 1,000")
    assert (await user.download("GraphML")).content.count(b"<edge ") == 1000


@on_a_loop
async def test_cancel_stops_a_download_of_edges(monkeypatch):
    def held_write(*arguments, progress, **options):
        real_write(*arguments, progress=holding("edges", is_held, progress), **options)

    is_held = threading.Event()
    is_held.set()
    real_write = coexpression.Network.to_graphml
    monkeypatch.setattr(coexpression.Network, "to_graphml", held_write)
    user = await after_a_run()
    await user.open("Network")
    downloading = asyncio.ensure_future(user.download("GraphML"))
    await until(lambda: user.status.startswith("Writing module_1.graphml: edges"))
    await user.press("Cancel")
    assert (user.status, await downloading) == ("Cancelled.", None)


@on_a_loop
async def test_a_column_that_is_refused_can_be_tapped_out_of_the_sample_tree():
    table = make_table().assign(score=np.random.default_rng(0).random(400))
    user = User(CoexpressionApp(table, power=6, device="cpu"))
    assert "'score' does not follow" in await user.settle(refused=True)
    await user.tap("samples", "score")
    assert list((await user.app.run()).expression) == list(make_table())


@on_a_loop
async def test_the_traits_transpose_the_table_for_every_tab():
    user = await User.of(CoexpressionApp(make_table().T, traits=make_traits(make_table()), power=6, device="cpu"))
    assert ids_of(user.figure("samples")) == list(make_table())
    assert (await user.app.run()).expression.shape == (400, 40)


@on_a_loop
async def test_samples_stay_left_out_while_the_file_is_the_same(tmp_path):
    for name in ("first.csv", "second.csv"):
        make_table().to_csv(tmp_path / name)
    user = await User.of(CoexpressionApp(tmp_path / "first.csv", exclude_samples=["s1"], device="cpu"))
    await user.tap("samples", "s2")
    await user.set("Decimal mark", ".")
    assert user.value("Leave out") == "s1,s2"
    assert "400 genes x 38 samples" in user.summary
    await user.press("Run")
    await user.set("Decimal mark", "auto")
    assert not user.app.is_out_of_date
    assert list(user.app.result.expression) == [sample for sample in make_table() if sample not in ("s1", "s2")]
    await user.set("Expression", tmp_path / "second.csv")
    assert "400 genes x 40 samples" in user.summary


@pytest.mark.parametrize(("label", "value"), [("Genes are in", "columns"), ("Gene list", "no such file.txt")])
@on_a_loop
async def test_loading_the_example_again_undoes_a_setting_that_spoilt_it(label, value):
    user = await User.of(CoexpressionApp(device="cpu"))
    await user.set(label, value, refused=True)
    await user.press("Load the example")
    assert "3,051 genes x 38 samples" in user.summary


@on_a_loop
async def test_the_example_takes_no_settings_from_the_table_before_and_leaves_none(tmp_path):
    make_table().T.to_csv(path := tmp_path / "table.csv")
    user = await User.of(CoexpressionApp(path, genes_in="columns", genes=list(make_table().index[:50]), device="cpu"))
    await user.press("Load the example")
    assert "3,051 genes x 38 samples" in user.summary
    assert (user.value("Genes are in"), user.value("Gene list")) == ("auto", "")
    make_table().to_csv(path)
    await user.set("Expression", path)
    assert user.value("Traits") == ""
    assert "400 genes x 40 samples" in user.summary


@on_a_loop
async def test_a_mistyped_sample_stays_refused_when_the_table_is_read_again(tmp_path):
    make_table().to_csv(tmp_path / "table.csv")
    user = await User.of(CoexpressionApp(tmp_path / "table.csv", device="cpu"))
    assert "Cannot exclude 's999'" in await user.set("Leave out", "s999", refused=True)
    assert "Cannot exclude 's999'" in await user.set("Decimal mark", ".", refused=True)
    assert user.value("Leave out") == "s999"


@pytest.mark.parametrize("is_the_same_study", [True, False])
@on_a_loop
async def test_an_expression_table_is_no_gene_list_but_a_table_of_results_is(is_the_same_study):
    table = make_table()
    user = await User.of(CoexpressionApp(table, device="cpu"))
    wrong = table.round().astype(int) if is_the_same_study else table.add_prefix("other")
    error = await user.upload("Gene list", {"study.csv": wrong.to_csv().encode()}, refused=True)
    assert "study.csv looks like an expression table" in error
    results = table.iloc[:50, :6].add_prefix("statistic")
    await user.upload("Gene list", {"results.csv": results.to_csv().encode()})
    assert re.search(r"\b50 genes", user.summary)
