"""The profile search app, through what a user sees of it."""

import asyncio
import functools
import gzip
import io
import re
import threading
import zipfile

import pandas as pd
import pytest
from bokeh.models import Text

import gpubio
from gpubio import Cancelled, InputError, hmmsearch
from gpubio_widgets import HmmsearchApp
from gpubio_widgets.apps.hmmsearch.controls import BUILD, CONTROLS
from gpubio_widgets.shell import Update
from tests.hmmsearch.families import read
from tests.plots.checking import texts_of
from tests.widgets.driving import User, on_a_loop, until

PROFILES, PROTEOME = hmmsearch.example()
FIND = "Find a name or a word"
PUMP = "3686_916"
REGULATOR = "3686_309"


@functools.cache
def proteins():
    """A few dozen of the example's: hits, near misses and neither."""
    records = read(PROFILES, PROTEOME)[1]
    everything = {each.name.removeprefix("938293.PRJEB85.HG00"): each.textize().sequence for each in records}
    chosen = [PUMP, "3691_19", REGULATOR, "3690_218", "3686_87", "3685_130", *list(everything)[:60]]
    return {name: everything[name] for name in chosen}


def fasta(sequences):
    return "".join(f">{name}\n{residues}\n" for name, residues in sequences.items()).encode()


def query():
    return fasta({"query": proteins()[REGULATOR].rstrip("*")})


async def opened(profiles=PROFILES, targets=None, device="cpu", **options):
    return await User.of(HmmsearchApp(profiles, proteins() if targets is None else targets, device=device, **options))


async def searched(*inputs, **options):
    user = await opened(*inputs, **options)
    await user.press("Run")
    return user


def title_of(user, pane):
    return user.pane(pane).chart.title.text


def endless(*_, progress, **__):
    """Stands in for work that goes on until it is cancelled."""
    totals = pd.Series({"pairs": 5000, "passed_msv": 100})
    while not threading.Event().wait(0.01):
        progress(Update("filtering", 0.5, False, {"funnel": totals}))


@pytest.fixture
def searches(monkeypatch):
    """A list that grows with each search."""
    calls = []
    run = hmmsearch.Plan.run
    monkeypatch.setattr(hmmsearch.Plan, "run", lambda plan, **keywords: calls.append(plan) or run(plan, **keywords))
    return calls


@on_a_loop
async def test_it_opens_on_the_example_with_a_control_at_the_default_of_every_keyword():
    job_keywords = {"device", "threads", "allow_long", "client", "checkpoint", "progress"}
    assert set(CONTROLS) == set(hmmsearch.search.__kwdefaults__) - job_keywords
    user = await User.of(HmmsearchApp())
    assert "12 profiles against the proteome" in user.summary
    assert user.app.result is None
    assert title_of(user, "logo") == "The profile ABC_tran"
    await user.press("Run")
    assert (await user.python()).endswith("search(\n    hmmsearch.example()[0],\n    hmmsearch.example()[1],\n)")
    await user.open("Why not?")
    assert "dropped by the bias filter" in user.text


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
async def test_every_tab_and_download_works_and_the_code_shown_gives_the_same_result(options, tmp_path):
    user = await searched(**options)
    hits = user.app.result
    assert options.items() <= (hits.run.parameters | hits.run.device).items()
    await user.open_every_tab()
    files = {label: await user.download(label) for label in user.downloads}
    assert all(file.content for label, file in files.items() if "Stockholm" not in label or len(hits.table))
    by_protein = pd.read_csv(io.BytesIO(files["By protein"].content), sep="\t", float_precision="round_trip")
    assert (by_protein["Z"] == len(hits.funnel)).all()
    assert list(by_protein["i_evalue"]) == list(hits.by_protein()["i_evalue"])
    assert files["By protein (GFF3)"].content.startswith(b"##gff-version 3")
    assert b"The profile ABC_tran" in files["Logo (SVG)"].content
    zipfile.ZipFile(io.BytesIO(files["Everything (zip)"].content)).extractall(tmp_path)
    pd.testing.assert_frame_equal(gpubio.load(tmp_path / "hmmsearch_result").table, hits.table)
    pd.testing.assert_frame_equal((await user.run_python(targets=proteins()))["hits"].domains, hits.domains)


@on_a_loop
async def test_thresholds_act_without_a_search(searches):
    user = await searched()
    steps = [
        ({"Report E ≤": 1e-30}, {"E": 1e-30}),
        ({"Judge by": "trusted (TC)"}, {"cutoffs": "trusted"}),
        ({"Judge by": "E-values", "Database size Z": "1,000,000"}, {"E": 1e-30, "Z": 1e6}),
        ({"Report hit ≥": 40}, {"T": 40, "Z": 1e6}),
        ({"Report hit ≥": "", "Database size Z": "", "Report E ≤": 10}, {}),
    ]
    results = []
    for moved, _ in steps:
        for label, value in moved.items():
            await user.set(label, value)
        results.append(user.app.result)
    assert len(searches) == 1
    for result, (_, meant) in zip(results, steps, strict=True):
        pd.testing.assert_frame_equal(result.domains, hmmsearch.search(PROFILES, proteins(), **meant).domains)


@on_a_loop
async def test_a_filter_searches_again_if_that_is_quick_and_otherwise_marks_the_result(searches, monkeypatch):
    user = await searched()
    await user.open("Hits")
    monkeypatch.setattr("gpubio_widgets.shell.state.MAX_SECONDS_UNASKED", 0)
    await user.set("Forward P ≤", 0.005)
    assert len(searches) == 1
    assert "The controls have changed" in user.summary
    assert user.is_dimmed
    await user.open("Export")
    assert "The controls have changed" in await user.download("Hits", refused=True)
    monkeypatch.setattr("gpubio_widgets.shell.state.MAX_SECONDS_UNASKED", float("inf"))
    await user.set("Forward P ≤", 0.001)
    assert len(searches) == 2
    assert "3685_130" in user.app.result.table["target"].tolist()


@on_a_loop
async def test_a_threshold_moved_just_after_run_is_not_lost():
    user = await opened()
    await user.press("Run", wait=False)
    await user.set("Report E ≤", 1e-30)
    assert user.app.result.run.parameters["E"] == 1e-30


@pytest.mark.parametrize("has_result", [False, True])
@on_a_loop
async def test_the_funnel_fills_during_a_search_and_cancel_brings_back_what_was_there(monkeypatch, has_result):
    user = await (searched() if has_result else opened())
    before = user.app.result
    summary = user.summary
    monkeypatch.setattr(hmmsearch.Plan, "run", endless)
    running = asyncio.ensure_future(user.app.run())
    await until(lambda: user.status.startswith("Running"))
    await until(lambda: "100  (2%)" in texts_of(user.figure("funnel")))
    await user.press("Cancel")
    with pytest.raises(Cancelled):
        await running
    assert (user.app.result, user.summary, user.status) == (before, summary, "Cancelled.")
    if has_result:
        assert title_of(user, "funnel") == "The pairs that pass each step, for 12 profiles"
    else:
        assert (user.panes, user.text) == ([], "Press Run to search.")


@on_a_loop
async def test_cancel_stops_the_scoring_of_a_pair_and_a_button_takes_it_up_again():
    user = await searched()
    await user.open("Why not?")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hmmsearch, "stage_scores", endless)
        await user.set("Target", PUMP, wait=False)
        await until(lambda: user.status.startswith("Scoring the pair"))
        await user.press("Cancel")
    assert (user.status, user.tables) == ("Cancelled.", [])
    await user.press("Score the pair")
    assert "a significant hit" in user.text


@on_a_loop
async def test_cancel_frees_a_cluster_in_the_middle_of_a_piece():
    """The search that is cancelled has no filters, and would take minutes."""
    pytest.importorskip("distributed")
    with gpubio.local_cluster(2, threads=1) as client:

        def is_busy():
            return any(client.run(lambda dask_worker: len(dask_worker.active_threads)).values())

        user = await opened(PROFILES, PROTEOME.read_bytes() * 100, filters=False, allow_long=True, client=client)
        await user.press("Run", wait=False)
        await until(lambda: user.error or (user.status.startswith("Running") and is_busy()))
        await user.press("Cancel")
        assert (user.app.result, user.status) == (None, "Cancelled.")
        await until(lambda: not is_busy())

        await user.upload("Targets", {"few.faa": fasta(proteins())})
        await user.set("Use the filters", True)
        await user.press("Run")
        assert "a cluster of 2 workers" in user.summary
        await user.open("Why not?")
        await user.set("Target", PUMP)
        assert "a significant hit" in user.text


@on_a_loop
async def test_what_describes_one_database_is_cleared_with_it_and_the_thresholds_stay():
    user = await searched(Z=1e9, domZ=7, remove_gaps=True, assume_protein=True, E=1e-5, F1=0.05)
    for title in ("Profiles", "Funnel", "Hits", "Proteins"):
        await user.open(title)
        await user.set(FIND, "CBS")
    await user.set("Show", "CBS × 2")
    await user.open("Why not?")
    await user.set("Target", PUMP)

    other = {"mine": proteins()[REGULATOR], "yours": proteins()["3690_218"]}
    await user.upload("Targets", {"other.faa": fasta(other)})
    assert user.app.result is None
    assert "Cleared along with the previous data: Database size Z, domZ, Remove gaps" in user.summary
    assert not user.value("Search what looks like DNA")
    await user.press("Run")
    pd.testing.assert_frame_equal(user.app.result.domains, hmmsearch.search(PROFILES, other, E=1e-5, F1=0.05).domains)
    for title in ("Profiles", "Funnel", "Hits", "Proteins"):
        await user.open(title)
        assert user.value(FIND) == ""
    assert sorted(user.tables[0]["Protein"]) == ["mine", "yours"]
    await user.open("Why not?")
    assert (user.value("Target"), user.tables) == ("", [])


@on_a_loop
async def test_a_refused_file_costs_neither_result_nor_settings_and_the_example_clears_them(tmp_path):
    (tmp_path / "mine.faa").write_bytes(fasta(proteins()))
    user = await searched(PROFILES, tmp_path / "mine.faa", Z=5000)
    before = user.app.result
    await user.upload("Targets", {"table.csv": b"ID,sick\na,1\n"}, refused=True)
    assert user.app.result is before
    assert user.is_dimmed
    await user.set("Targets", tmp_path / "mine.faa")
    assert user.value("Database size Z") == "5000"
    assert len(user.tables[0]) == 12
    await user.set(BUILD, True)
    await user.upload("Profiles", {"query.faa": query()})
    await user.press("Load the example")
    assert (user.value("Database size Z"), user.value(BUILD)) == ("", False)
    assert "12 profiles against the proteome" in user.summary


@on_a_loop
async def test_a_profile_is_built_from_uploads_and_the_code_runs_as_it_is_shown():
    user = await searched()
    await user.tap_cell(11)
    await user.set(BUILD, True)
    await user.upload("Targets", {"mine.faa.gz": gzip.compress(fasta(proteins()))})
    await user.upload("Profiles", {"query.faa": query()})
    assert user.app.result is None
    await user.press("Run")
    assert user.app.result.table["target"][0] == REGULATOR
    await user.open_every_tab()
    pd.testing.assert_frame_equal((await user.run_python())["hits"].table, user.app.result.table)

    error = await user.set("Judge by", "gathering (GA)", refused=True)
    assert error.endswith("'query'. Set “Judge by” to E-values, or “If it has none” to use E-values.")
    await user.set("If it has none", "use E-values")
    assert "for lack of cutoffs" in user.summary

    await user.upload("Profiles", {"another.faa": query().replace(b"query", b"another")})
    assert user.value(BUILD)
    await user.set("Profiles", PROFILES)
    assert not user.value(BUILD)


@on_a_loop
async def test_a_wrong_file_is_refused_when_it_is_given_in_the_words_of_the_app():
    user = await opened()
    profile = gzip.decompress(PROFILES.read_bytes()).partition(b"//\n")[0] + b"//\n"
    alignment = b">a\nMKV-LWAE\n>b\nMKVQLW-E\n"
    cases = [
        ("Targets", profile, "the proteins belong in “Targets”"),
        ("Targets", b">gene\n" + b"ACGT" * 50, "tick “Search what looks like DNA”"),
        ("Targets", alignment, "tick “Remove gaps from the targets”"),
        ("Targets", b">a\nMKVLW\n>b\nMK3LW\n", "line 4, record 2 ('b') holds '3'"),
        ("Targets", b"@read\nACGT\n+\nIIII\n", "translate them"),
        ("Targets", b"ID,sick\na,1\nb,0\n", "is not FASTA"),
        ("Profiles", query(), f"an alignment, tick “{BUILD}”"),
        ("Profiles", alignment, f"Tick “{BUILD}”"),
        ("Profiles", re.sub(rb"STATS.*\n", b"", profile), f"Give its alignment, and tick “{BUILD}”"),
        ("Profiles", profile[:2000], "is cut short"),
        ("Profiles", b"ID,sick\na,1\nb,0\n", "is not a profile file"),
    ]
    for number, (label, content, advice) in enumerate(cases):
        error = await user.upload(label, {f"wrong{number}.txt": content}, refused=True)
        assert f"wrong{number}.txt" in error
        assert advice in error
        assert not re.search(r"=|--|gpubio\.", error), error
        assert "Press Run" not in user.summary
    await user.set(BUILD, True, refused=True)
    assert f"Untick “{BUILD}”" in await user.upload("Profiles", {"cut.hmm": profile[:2000]}, refused=True)


@on_a_loop
async def test_bad_options_are_refused_by_name():
    with pytest.raises(InputError, match="no option 'evalue'"):
        HmmsearchApp(evalue=1)
    user = await opened()
    assert "“Database size Z” is 'many'" in await user.set("Database size Z", "many", refused=True)
    await user.set("Database size Z", "")
    assert "“Report hit ≥” is 'high'" in await user.set("Report hit ≥", "high", refused=True)


@on_a_loop
async def test_long_names_that_differ_only_in_the_middle_stay_apart():
    names = [f"{'Anaerococcus_provencensis_' * 2}{number}{'_whole_genome_shotgun' * 2}" for number in (101, 102)]
    hmms = [hmmsearch.read_profiles(PROFILES).hmms[0] for _ in names]
    for hmm, name in zip(hmms, names, strict=True):
        hmm.name = name
    user = await searched(hmms, dict.fromkeys(names, proteins()[PUMP]))
    assert user.tables[0]["Profile"].nunique() == 2
    await user.open("Hits")
    assert len(user.tables[0][["Target", "Profile"]].drop_duplicates()) == 4
    assert len({text for text in texts_of(user.figure("hit")) if "(E = " in text}) == 2
    await user.open("Proteins")
    await user.set("Show", "all proteins")
    assert user.tables[0]["Protein"].nunique() == 2
    assert len({text for text in texts_of(user.figure("proteins")) if "(1 of" in text}) == 2
    await user.open("Profiles")
    first = title_of(user, "logo")
    await user.tap_cell(1)
    assert title_of(user, "logo") != first


@on_a_loop
async def test_names_stay_text(tmp_path):
    hmm = hmmsearch.read_profiles(PROFILES).hmms[0]
    hmm.name = "<i>$$x$$"
    hmm.description = "<i>family"
    path = tmp_path / "<i>.faa"
    path.write_bytes(fasta({"<i>$$y$$ <i>about": proteins()[PUMP]}))
    user = await searched(iter([hmm]), path)
    await user.open("Why not?")
    await user.set("Target", "<i>$$y$$")
    for title, page in (await user.open_every_tab()).items():
        assert "&lt;i&gt;" in page or title == "Rounds"
        assert "<i>" not in page
    assert (await user.download("Logo (SVG)")).name == "_i___x___logo.svg"
    await user.open("Proteins")
    chart = user.pane("proteins").chart
    assert "$$" not in str(chart.yaxis[0].major_label_overrides)
    assert type(chart.renderers[2].glyph) is Text  # which, unlike an axis, does not typeset TeX
    rounds = await opened(targets=path, sequences=path, program="jackhmmer", N=1)
    assert "&lt;i&gt;" in rounds.html
    assert "<i>" not in rounds.html


@on_a_loop
async def test_profiles_given_as_targets_are_sent_to_their_box():
    user = await User.of(HmmsearchApp(PROFILES, proteins(), device="cpu"))
    error = await user.set("Targets", PROFILES, refused=True)
    assert "a file of HMMER profiles. It belongs under “Profiles”" in error
