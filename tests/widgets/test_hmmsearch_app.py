"""The profile-HMM search app's behaviour, without a browser."""

import asyncio
import functools
import html
import io
import re
import threading
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pyhmmer.easel import SequenceFile

import gpubio
from gpubio import InputError, hmmsearch
from gpubio.hmmsearch import letter_heights, read_profiles
from gpubio.runtime.jobs.progress import Update
from gpubio_widgets import HmmsearchApp
from gpubio_widgets.apps.hmmsearch import logo, plots
from gpubio_widgets.apps.hmmsearch.domain_panel import shaded
from gpubio_widgets.apps.hmmsearch.paging import Column, SortableTable
from gpubio_widgets.shell.downloads import file_of
from gpubio_widgets.shell.runner import Runner
from tests.widgets.driving import on_a_loop, settle, visit_every_tab

PREFIX = "938293.PRJEB85.HG00"
PROFILES = hmmsearch.example()[0]


@functools.cache
def proteins():
    """A few dozen of the example's: hits, near misses and neither."""
    with SequenceFile(hmmsearch.example()[1]) as file:
        everything = {each.name.removeprefix(PREFIX): each.sequence for each in file}
    chosen = ["3686_916", "3691_19", "3686_309", "3690_218", "3686_87", "3685_130", *list(everything)[:60]]
    return {name: everything[name] for name in chosen}


async def started(profiles=PROFILES, targets=None, **options):
    app = HmmsearchApp(profiles, proteins() if targets is None else targets, device="cpu", **options)
    await app.run()
    return app


async def change(app, **values):
    for name, value in values.items():
        app._sidebar.options[name].value = value
    await settle(app)


async def ask(app, profile, target):
    app._open(app._missing)
    app._missing.suggest(profile, target)
    await settle(app)
    return app._missing.answer.value


def boxes(view):
    return list(view.panel.pane.plot)[1].data


@on_a_loop
async def test_every_keyword_of_search_has_a_control_that_starts_at_its_default():
    app = HmmsearchApp()
    await settle(app)
    placement = app._sidebar.cluster.placement().keywords()
    assert app._sidebar.values() | placement | {"progress": True} == hmmsearch.search.__kwdefaults__
    assert "12 profiles against the proteome" in app._summary.value
    assert app.result is None


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cutoffs": "gathering", "Z": 1e6},
        {"T": 30, "incdomE": 3e-7, "domZ": 5, "F1": 0.3, "bias_filter": False, "threads": 1},
        {"E": 1e-100},
    ],
)
@on_a_loop
async def test_every_tab_and_download_works_and_the_code_shown_reproduces_the_result(options):
    app = await started(**options)
    await visit_every_tab(app)
    files = {label: file_of(download.export())[1] for label, download in app._export.downloads.items()}
    assert all(content for label, content in files.items() if "Stockholm" not in label or len(app.result.table))
    by_protein = pd.read_csv(io.BytesIO(files["By protein"]), sep="\t", float_precision="round_trip")
    assert (by_protein["Z"] == len(app.result.funnel)).all()
    assert list(by_protein["i_evalue"]) == list(app.result.by_protein()["i_evalue"])
    assert files["By protein (GFF3)"].startswith(b"##gff-version 3")
    names = {"targets": proteins()}
    exec(app._export._code(), names)
    pd.testing.assert_frame_equal(names["hits"].domains, app.result.domains)
    assert options.items() <= (app.result.run.parameters | app.result.run.device).items()


@on_a_loop
async def test_thresholds_act_without_a_search_and_filters_with_one(monkeypatch):
    app, search, searches = await started(), hmmsearch.search, []
    monkeypatch.setattr(hmmsearch, "search", counting := lambda *a, **k: searches.append(k) or search(*a, **k))
    counting.__kwdefaults__ = search.__kwdefaults__
    steps = [
        ({"E": 1e-30}, {"E": 1e-30}),
        ({"cutoffs": "trusted"}, {"cutoffs": "trusted"}),
        ({"cutoffs": "unset", "Z": "1,000,000"}, {"E": 1e-30, "Z": 1e6}),
        ({"T": "40"}, {"T": 40, "Z": 1e6}),
        ({"T": "", "Z": "", "E": 10}, {}),
    ]
    for moved, meant in steps:
        await change(app, **moved)
        pd.testing.assert_frame_equal(app.result.domains, search(PROFILES, proteins(), **meant).domains)
    assert searches == []
    app._shown.result.seconds = 60
    await change(app, F3=0.005)
    assert searches == []
    assert "The controls have changed" in app._summary.value
    app._shown.result.seconds = 1
    await change(app, F3=0.001)
    assert len(searches) == 1
    assert "3685_130" in app.result.table["target"].tolist()


@on_a_loop
async def test_a_threshold_moved_just_after_run_is_not_lost():
    app = HmmsearchApp(PROFILES, proteins())
    await settle(app)
    app._start()
    await change(app, E=1e-30)
    assert app.result.run.parameters["E"] == 1e-30


@on_a_loop
async def test_domains_below_the_threshold_are_not_drawn():
    app = await started(domT=500)
    app._open(app._hits)
    await settle(app)
    assert "No single" in app._hits._text.value
    assert app._hits.panel.pane.plot is None
    assert app._hits.panel.details.value == ""

    await change(app, domT="", cutoffs="gathering")
    domains = app.result.domains.query("target == '3686_916'")
    assert sorted(boxes(app._hits)["x0"] + 0.5) == sorted(domains["ali_from"])


@on_a_loop
async def test_a_tapped_domain_shows_its_alignment_and_both_evalues_and_stays_picked():
    app = await started()
    view = app._proteins
    app._open(view)
    await settle(app)
    view.menu.value = "Response_reg + Trans_reg_C"
    view.pager.find.value = "3686_309"
    await settle(app)
    view.panel.tap(1)
    await change(app, E=1e-10, Z="5000")
    domain = app.result.domains.query("target == '3686_309' and profile == 'Trans_reg_C'").iloc[0]
    text = html.unescape(re.sub("<[^>]*>", "", view.panel.details.value))
    assert "Trans_reg_C in 3686_309" in text
    assert "i-Evalue (Z = 5,000)c-Evalue (domZ = " in text
    assert f"{domain['i_evalue']:.2g}{domain['c_evalue']:.2g}" in text
    assert boxes(view)["thickness"].tolist() == [1, 3]


def test_an_alignment_is_numbered_by_residue_and_marks_the_identical_ones():
    hits = hmmsearch.search(PROFILES, {f"é{name}": residues for name, residues in proteins().items()})
    consensus = {hmm.name: hmm.consensus for hmm in read_profiles(PROFILES).hmms}
    for domain in hits.domains.itertuples():
        text = hits.alignment(domain.Index, width=None)
        page, whole = shaded(text), {"profile": consensus[domain.profile], "protein": proteins()[domain.target[1:]]}
        lines = re.findall(r"(profile|protein) +(\d+) (\S+)", re.sub("<[^>]*>", "", page))
        for kind, first, letters in lines:
            assert whole[kind].upper().startswith(re.sub("[-.]", "", letters).upper(), int(first) - 1)
        assert "".join(letters for _, _, letters in lines[1::2]) == text.splitlines()[-2].split()[2]
        assert "".join(re.findall('identical">(.)', page)) == re.sub("[ +]", "", text.splitlines()[-3]).upper()


@on_a_loop
async def test_the_step_that_dropped_a_pair_is_named():
    app = await started(targets=proteins() | {"empty": ""}, E=1e-30, incE=1e-50)
    answers = {
        ("AAA_21", "3686_87"): "dropped by the bias filter",
        ("PF00005", ">3685_130 a pasted header"): "dropped by the Forward filter",
        ("G5", "3686_309"): "dropped by the MSV filter",
        ("CBS", "3690_218"): "misses the reporting threshold",
        ("ABC_membrane", "3691_19"): "a significant hit",
        ("ABC_tran", "3691_19"): "too weak to be included",
        ("ABC_tran", "empty"): "has no residues",
        ("ABC_tran", "nothing"): "There is no target",
        ("nothing", "3686_87"): "There is no profile",
    }
    for question, answer in answers.items():
        assert answer in await ask(app, *question), question


@on_a_loop
async def test_the_funnel_fills_during_a_search_and_cancel_leaves_no_result(monkeypatch):
    def endless(*_, progress, **__):
        totals = pd.Series([5000, 100, 80, 9, 2], list(plots.STEPS)[:5])
        while not threading.Event().wait(0.01):
            progress(Update("filtering", 0.5, False, {"funnel": totals}))

    endless.__kwdefaults__ = hmmsearch.search.__kwdefaults__
    monkeypatch.setattr(hmmsearch, "search", endless)
    app = HmmsearchApp()
    running, pane = asyncio.ensure_future(app.run()), app._funnel._pane
    while not running.done() and (pane.plot is None or list(pane.plot)[1].data["text"][0] == "0"):
        await asyncio.sleep(0.02)
    app._runner.cancel()
    assert pane.figure.renderers[1].data_source.data["text"][1] == "100  (2%)"
    assert await running is None
    await settle(app)
    assert pane.plot is None
    assert "Press Run" in app._summary.value


@on_a_loop
async def test_a_profile_is_built_from_an_alignment_and_new_files_clear_the_result(tmp_path):
    app = await started()
    app._funnel.table.tap(11)
    (path := tmp_path / "query.faa").write_text(f">query\n{proteins()['3686_309'].rstrip('*')}\n")
    app._sidebar.build.value = True
    app._sidebar.files["profiles"].set(path)
    await settle(app)
    assert app.result is None
    assert (await app.run()).table["target"][0] == "3686_309"
    await visit_every_tab(app)
    names = {"targets": proteins()}
    exec(app._export._code(), names)
    pd.testing.assert_frame_equal(names["hits"].table, app.result.table)

    app._sidebar.options["cutoffs"].value = "gathering"
    await app._runner.idle()
    assert "No gathering cutoffs" in app._runner.message.value
    await change(app, missing_cutoffs="evalue")
    assert "for lack of cutoffs" in app._summary.value


@on_a_loop
async def test_names_stay_text(tmp_path):
    hmm = read_profiles(PROFILES).hmms[0]
    hmm.name, hmm.description = "<i>$$x$$", "<i>family"
    (path := tmp_path / "<i>.faa").write_text(f"><i>$$y$$ <i>about\n{proteins()['3686_916']}\n")
    app = await started(iter([hmm]), path)
    await visit_every_tab(app)
    pages = [
        await ask(app, hmm.name, "<i>$$y$$"),
        app._profiles._logo.value,
        *(view.table.grid.html for view in (app._profiles, app._funnel, app._hits)),
        app._hits._text.value,
        app._hits.panel.details.value,
        app._proteins._key.value,
    ]
    for page in pages:
        assert "&lt;i&gt;" in page
        assert "<i>" not in page
    figure = app._proteins.panel.pane.figure
    assert "$$" not in str([figure.yaxis[0].major_label_overrides, figure.renderers[2].data_source.data["text"]])
    assert file_of(app._export.downloads["Logo (SVG)"].export())[0] == "_i___x___logo.svg"


@on_a_loop
async def test_a_long_table_is_sorted_and_searched_whole_but_sent_a_page_at_a_time():
    runner, tapped = Runner(lambda: None), []
    rows = pd.DataFrame({"name": [f"p({n}" for n in range(100_000)], "score": np.arange(100_000) % 50_000})
    table = SortableTable(runner, [Column("name", "Name"), Column("score", "Bits", str, True)], ["name"], tapped.append)
    table.fill(rows)
    table.tap(-1, 1)
    assert table.visible.index[:2].tolist() == [49_999, 99_999]
    assert "Bits ▼" in table.grid.html
    assert table.grid.html.count("<tr") == 11
    table.tap(-1, 1)
    table.pager.find.value = "P(9999"
    await runner.idle()
    table.pager.on.click()
    await runner.idle()
    table.tap(0)
    table.tap(1)
    assert tapped == [99_999]
    assert table.pager.on.disabled


def test_a_logo_stacks_its_letters_to_scale_with_the_likeliest_on_top():
    heights = letter_heights(read_profiles(PROFILES).hmms[0])
    picture = ElementTree.fromstring(logo.logo(heights))
    stacks = [group for group in picture.findall(".//{*}g") if group.find("{*}title") is not None]
    assert len(stacks) == len(heights)
    top = stacks[23][-1]  # the lysine of the Walker A motif
    assert top.get("href") == "#gpubio-K"
    *_, size, _, reach = map(float, top.get("transform")[7:-1].split())
    assert [size, -reach] == pytest.approx(
        np.array([heights["K"][24], heights.loc[24].sum()]) * logo.STACK / 4, abs=0.1
    )


def test_families_on_one_page_get_different_colours():
    colours = plots.family_colours(pd.DataFrame({"profile_index": np.arange(5) * len(plots.FAMILY_COLOURS)}))
    assert len(set(colours.values())) == 5


@on_a_loop
async def test_bad_input_is_refused_by_name():
    with pytest.raises(InputError, match="no option 'evalue'"):
        HmmsearchApp(evalue=1)
    with pytest.raises(InputError, match="Z is 'many'"):
        await started(Z="many")
    with pytest.raises(InputError, match="look swapped"):
        await started(*hmmsearch.example()[::-1])


@on_a_loop
async def test_the_saved_download_loads(tmp_path):
    app = await started(E=1e-20)
    app._export.downloads["Everything (zip)"].export()[1](tmp_path / "hits")
    pd.testing.assert_frame_equal(gpubio.load(tmp_path / "hits").table, app.result.table)
