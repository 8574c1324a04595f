"""The alignment app's behaviour, without a browser."""

import asyncio
import dataclasses
import gc
import html
import re

import numpy as np
import pandas as pd
import pytest

from gpubio import InputError, align
from gpubio.align import pieces, sizing
from gpubio.align.method import statistics
from gpubio.runtime.jobs import trials
from gpubio_widgets import AlignApp
from gpubio_widgets.apps.align import cap_view, examples, export, track_views, tracks
from gpubio_widgets.apps.align.locus import OVERVIEW_COLUMNS, Locus
from gpubio_widgets.shell.downloads import file_of
from tests.widgets.driving import on_a_loop, settle, visit_every_tab

RANDOM = "".join(np.random.default_rng(0).choice(list("ACGT"), 20_000))


async def started(*inputs, **options):
    app = AlignApp(*inputs, device="cpu", **options)
    await app.run()
    return app


async def failure_of(app):
    await app._runner.idle()
    assert isinstance(app._runner.failure, InputError)
    return str(app._runner.failure)


async def go(app, view, place):
    app._open(view)
    await settle(app)
    view.box.value = place
    await settle(app)


def reproduced(app):
    app._open(app._export)
    app._export.draw()
    exec(html.unescape(re.sub("</?pre>", "", app._export._call.value)), names := {})
    return names["mapped"]


@pytest.fixture
def small_examples(monkeypatch):
    for name in ("repeats", "bisulfite"):
        example = examples.EXAMPLES[name]
        small = dataclasses.replace(example, bases=50_000, simulation=example.simulation | {"pairs": 1500})
        monkeypatch.setitem(examples.EXAMPLES, name, small)


@on_a_loop
async def test_it_opens_on_the_bees_with_the_librarys_defaults_and_an_estimate():
    app = AlignApp()
    await visit_every_tab(app)
    assert app._sidebar.values().items() <= align.map_reads.__kwdefaults__.items()
    assert re.search("honey bees.*builds the index.*reads: about", app._summary.value)
    assert app.result is None


@pytest.mark.parametrize("name", list(examples.EXAMPLES))
@on_a_loop
async def test_each_example_fills_every_tab_and_its_python_reproduces_it(name, small_examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = await started(example=name, repeat_cap=20, sparse=name == "repeats")
    await visit_every_tab(app)
    assert not list(tmp_path.iterdir())
    assert ("Placed where they came from" in app._statistics._counts.value) == (name != "bee")
    assert ("truth" in app._methylation.text.value) == (name == "bisulfite")
    assert "Score" in app._read.alignment.value
    pd.testing.assert_frame_equal(reproduced(app).mapq, app.result.mapq)
    for label, download in app._export.downloads.items():
        is_offered = download.layout.display is None
        assert is_offered == (name == "bisulfite" or "Methylation" not in label)
        if is_offered:
            assert file_of(download.export())[1]


@on_a_loop
async def test_a_changed_control_maps_again_with_the_same_index_and_old_files_go_with_their_result():
    app = await started()
    first, index = app.result, app.index
    app._sidebar.options["end_to_end"].value = True
    await settle(app)
    assert app.result.run.parameters["end_to_end"]
    assert app.index is index
    assert (path := first.paths[0]).exists()
    del first
    gc.collect()
    assert not path.parent.exists()
    app._sidebar.sparse.value = True
    await settle(app)
    assert app.index.nbytes < index.nbytes


@on_a_loop
async def test_the_estimate_is_timed_on_the_reads_or_else_on_the_index(monkeypatch):
    monkeypatch.setattr(trials, "extrapolated", lambda *_: 1200.0)
    app = AlignApp(device="cpu", threads=1)
    await settle(app)
    assert "reads: about 20 minutes" in app._summary.value
    monkeypatch.setattr(sizing, "QUICK_INDEX_SECONDS", 0)
    app._sidebar.sparse.value = True
    await settle(app)
    assert "builds the index: about 20 minutes" in app._summary.value


@on_a_loop
async def test_reads_that_contradict_the_controls_are_refused_before_run():
    app = AlignApp(*align.example(), bisulfite=True, device="cpu")
    assert "not bisulfite-converted" in await failure_of(app)
    app._sidebar.options["check_library"].value = False
    assert (await app.run()).methylation["share"][2] > 0.9


@on_a_loop
async def test_a_users_file_is_written_only_on_run_and_replaced_only_if_ticked(tmp_path):
    (out := tmp_path / "mine.bam").write_text("precious")
    app = AlignApp(out=out, device="cpu")
    with pytest.raises(InputError, match="exists"):
        await app.run()
    app._sidebar.replace.value = True
    await settle(app)
    assert out.read_text() == "precious"
    first = await app.run()
    assert first.paths == [out, tmp_path / "mine.bam.bai"]
    app._sidebar.options["repeat_cap"].value = 4
    await settle(app)
    assert app.result is first
    assert "The controls have changed" in app._summary.value


@on_a_loop
async def test_statistics_show_during_a_run_and_cancel_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "SECONDS_BETWEEN_TABLES", -1)
    map_reads = align.map_reads

    def until_cancelled(*data, progress, **options):
        def hold(update):
            progress(update)
            while "tables" in update.early_results:
                progress(update)

        return map_reads(*data, progress=hold, **options)

    until_cancelled.__kwdefaults__ = map_reads.__kwdefaults__
    monkeypatch.setattr(align, "map_reads", until_cancelled)
    app = AlignApp(out=tmp_path / "out.bam", device="cpu")
    running = asyncio.create_task(app.run())
    while "So far" not in app._statistics._counts.value and not running.done():
        await asyncio.sleep(0.05)
    app._runner.cancel_button.click()
    assert await running is None
    await settle(app)
    assert not list(tmp_path.iterdir())
    assert "Press Run" in app._summary.value


@on_a_loop
async def test_a_stored_index_and_own_reads_replace_the_example(small_examples, tmp_path):
    align.build_index({"one": RANDOM}, progress=False).save(tmp_path / "index")
    (tmp_path / "reads.fa").write_text(f">a\n{RANDOM[500:600]}\n")
    app = AlignApp(example="repeats", device="cpu")
    app._sidebar.files["reference"].box.value = str(tmp_path / "index")
    app._sidebar.files["reads"].box.value = str(tmp_path / "reads.fa")
    await settle(app)
    assert repr(await app.run()) == "1 read: 100.00% mapped"
    assert app._sidebar.example.label == "none"
    await visit_every_tab(app)
    app._sidebar.options["bisulfite"].value = "pbat"
    assert "not for bisulfite" in await failure_of(app)
    app._sidebar.example.value = examples.BEE
    await settle(app)
    assert app.result is None
    assert "9,000 reads" in repr(await app.run())


@on_a_loop
async def test_places_are_typed_dragged_and_tapped():
    app = await started({"a:1-2": RANDOM, "b": RANDOM[::-1][:500]}, [RANDOM[at : at + 90] for at in range(0, 9000, 7)])
    view = app._coverage
    for typed, locus in [
        ("b", ("b", 1, 500)),
        ("490", ("b", 101, 500)),
        ("a:1-2:1,001-1,100", ("a:1-2", 1001, 1100)),
        ("a:1-2", ("a:1-2", 1, 20_000)),
    ]:
        await go(app, view, typed)
        assert view.locus == locus
    assert view.pile_up.plot is None
    view._go_to_bin(100)
    await settle(app)
    assert view.locus.start < 2010 < view.locus.end
    view.depth.figure.x_range.update(start=3000.5, end=3200.5)
    while view.locus != Locus("a:1-2", 3001, 3200):
        await asyncio.sleep(0.05)
    await settle(app)
    assert view.pile_up.figure.x_range.start == 3000.5
    view.pile_up._on_tap(3)
    await settle(app)
    assert f"a:1-2:{view.reads['start'].iloc[3]:,}-" in app._read.places.value
    view.box.value = "chr9:5"
    assert "no sequence 'chr9'" in await failure_of(app)


@on_a_loop
async def test_a_deep_place_is_thinned_in_the_pile_up_and_not_in_the_depth(monkeypatch):
    app = await started({"one": RANDOM}, [RANDOM[1000:1080]] * 5000 + [RANDOM[1200:1280]] * 20)
    await go(app, app._coverage, "one:901-1300")
    assert app._coverage.bins["depth"].max() == 5000
    assert (app._coverage.reads["start"] == 1001).sum() == tracks.ROWS
    assert "of 5,020 reads" in app._coverage.text.value
    monkeypatch.setattr(track_views, "MOST_READS_UNBINNED", 1000)
    monkeypatch.setattr(align, "read_region", None)
    await go(app, app._coverage, "one")
    assert len(app._coverage.bins) <= track_views.MOST_BINS
    assert app._coverage.bins["depth"].max() == 5000


@on_a_loop
async def test_many_scaffolds_make_no_bigger_an_overview():
    genome = {f"s{at}": RANDOM[at:][:4] for at in range(5000)} | {"last": RANDOM[:300]}
    app = await started(genome, [RANDOM[100:200]])
    await visit_every_tab(app)
    assert len(app._shown.result.atlas.overview) <= OVERVIEW_COLUMNS
    assert app._coverage.locus == ("last", 1, 300)
    await go(app, app._coverage, "s4999")


@on_a_loop
async def test_the_view_opens_on_the_reads_in_a_wide_bin_that_is_mostly_empty(monkeypatch):
    monkeypatch.setattr(statistics, "COVERAGE_BINS", 2)
    app = await started({"one": RANDOM}, [RANDOM[700:800]] * 3)
    await visit_every_tab(app)
    assert len(app._coverage.reads) == 3


@on_a_loop
async def test_a_run_in_which_nothing_maps_still_draws():
    app = await started({"one": RANDOM}, ["ACGT" * 20], bisulfite=True)
    await visit_every_tab(app)
    for bases in ("ACGT" * 20, "AC", "N" * 50):
        app._read.box.value = bases
        await settle(app)
        assert "unmapped" in app._read.places.value
    app._read.box.value = "12345"
    assert "bases" in await failure_of(app)


@on_a_loop
async def test_both_mates_of_a_bisulfite_pair_are_explained_where_they_lie(small_examples):
    app = await started(example="bisulfite")
    await go(app, app._coverage, "chr1:5000")
    for _, read in app._coverage.reads.query("mapq == 60").drop_duplicates(["mate", "strand"]).iterrows():
        app._follow_read(read)
        await settle(app)
        assert f"chr1:{read['start']:,}-" in app._read.places.value


@on_a_loop
async def test_names_stay_text():
    name = "x<b>$$a$$"
    app = await started({"s$$a$$": RANDOM}, {name: RANDOM[100:200]})
    await visit_every_tab(app)
    assert html.escape(name) in app._read.about.value
    assert "$$" not in str(app._coverage._overview.figure.xaxis.major_label_overrides)


@on_a_loop
async def test_a_higher_cap_makes_more_reads_sure(monkeypatch):
    monkeypatch.setattr(cap_view, "MADE_UP_BASES", 300_000)
    monkeypatch.setattr(cap_view, "READS", 1000)
    app = AlignApp(device="cpu")
    app._cap.button.click()
    await settle(app)
    assert app._cap.table["sure"][500] > app._cap.table["sure"][1]
    app._cap.own_genome.value = True
    app._cap.button.click()
    assert "Press Run" in await failure_of(app)


@on_a_loop
async def test_sparse_seeds_fit_the_axolotl_in_a_smaller_card():
    app = AlignApp()
    app._open(app._size)
    app._size.memory.value = 48
    for sparse, fits in ((False, "no"), (True, "yes")):
        app._size.sparse.value = sparse
        await settle(app)
        assert re.search("Axolotl.*?<td>(yes|no)</td>", app._size.text.value)[1] == fits


@on_a_loop
async def test_bad_input_is_shown_in_place(tmp_path, monkeypatch):
    assert "Give the path of the reads" in await failure_of(AlignApp("genome.fa"))
    assert "absent.fa" in await failure_of(AlignApp(tmp_path / "absent.fa", align.example()[1]))
    assert ".bam" in await failure_of(AlignApp(out="out.sam"))
    app = await started()
    app._sidebar.options["insert_size"].value = "400"
    assert "a mean and an SD" in await failure_of(app)
    monkeypatch.setattr(export, "LARGEST_DOWNLOAD", 100)
    with pytest.raises(InputError, match="too big"):
        app._export.downloads["BAM"].export()
