"""The alignment app's behaviour, without a browser."""

import asyncio
import dataclasses
import gc
import html
import re

import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio import InputError, align
from gpubio.align import pieces, sizing
from gpubio.align.method import statistics
from gpubio.runtime.jobs import trials
from gpubio_widgets import AlignApp
from gpubio_widgets.apps.align.state import EXAMPLES, AlignState
from gpubio_widgets.apps.align.tabs import method, tracks
from gpubio_widgets.apps.align.tabs import statistics as statistics_tabs
from tests.plots.checking import ids_of, texts_of
from tests.widgets.driving import User, on_a_loop, until

RANDOM = "".join(np.random.default_rng(0).choice(list("ACGT"), 20_000))
GENOME = f">one\n{RANDOM}\n".encode()
READS = "".join(f">r{at}\n{RANDOM[at : at + 100]}\n" for at in range(0, 9000, 100)).encode()
PLACE = "name, name:position or name:start-end"
BASES = "Paste a read's bases"


async def opened(*inputs, **options):
    return await User.of(AlignApp(*inputs, device="cpu", **options))


async def started(*inputs, **options):
    user = await opened(*inputs, **options)
    await user.press("Run")
    return user


async def refusal_of(*inputs, **options):
    return await User(AlignApp(*inputs, device="cpu", **options)).settle(refused=True)


def columns_of(user, pane, layer=0):
    return user.pane(pane).chart.renderers[layer].data_source.data


@pytest.fixture(autouse=True)
def small_examples(monkeypatch, tmp_path_factory):
    monkeypatch.chdir(tmp_path_factory.mktemp("notebook"))
    for name in ("repeats", "bisulfite"):
        example = EXAMPLES[name]
        small = dataclasses.replace(example, bases=50_000, simulation=example.simulation | {"pairs": 1500})
        monkeypatch.setitem(EXAMPLES, name, small)


@pytest.fixture
def hold(monkeypatch):
    """Call it, and each later run stops at its first statistics until it is cancelled."""
    monkeypatch.setattr(pieces, "SECONDS_BETWEEN_TABLES", -1)
    show_early = pieces.Job.show_early

    def until_cancelled(job, *arguments):
        show_early(job, *arguments)
        while True:
            job.report()

    return lambda: monkeypatch.setattr(pieces.Job, "show_early", until_cancelled)


@on_a_loop
async def test_it_opens_on_the_bees_with_the_librarys_defaults_and_an_estimate():
    user = await User.of(AlignApp())
    await user.open_every_tab()
    assert re.search("honey bees.*kept between runs.*reads: about.*Press Run", user.summary)
    assert user.app.result is None
    await user.press("Run")
    assert "reads,\n    out='alignments.bam',\n    sort=True,\n)" in await user.python()


@pytest.mark.parametrize("name", list(EXAMPLES))
@on_a_loop
async def test_each_example_fills_every_tab_and_its_python_reproduces_it(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    user = await started(example=name, repeat_cap=20, sparse=name == "repeats", scores="arioc", insert_size=(300, 90))
    pages = await user.open_every_tab()
    assert not list(tmp_path.iterdir())
    assert ("Placed where they came from" in pages["Summary"]) == (name != "bee")
    assert "Score" in pages["One read"]
    assert ("Methylation by cytosine" in user.downloads) == (name == "bisulfite")
    for label in user.downloads:
        assert (await user.download(label)).content
    pd.testing.assert_frame_equal((await user.run_python())["mapped"].mapq, user.app.result.mapq)
    await user.open("Methylation")
    if name == "bisulfite":
        assert "the simulation's truth" in texts_of(user.figure("methylation"))
    else:
        assert "Only bisulfite reads" in pages["M-bias"]
        assert "Only bisulfite reads" in user.text


@pytest.mark.slow
@on_a_loop
async def test_the_methylation_controls_reach_the_plot_the_files_and_the_python():
    user = await started(example="bisulfite", merge_cpg=True, duplicate_metrics=True, sort_memory="64M")
    await user.open("M-bias")
    await user.set("Read 2, last", "7")
    await user.set("Line up reads", "by their last aligned base")
    assert "Read 2, with the last 7 bases left out" in texts_of(user.figure("m-bias-2"))
    await user.set("Cytosines", "all")
    await user.set("Optical pixels", "2500")
    for table, suffix in (("bedGraph", ".bedGraph.gz"), ("cytosine report", ".CX_report.txt.gz")):
        await user.set("Table", table)
        names = [path.name.removeprefix("alignments") for path in user.app.result.paths]
        assert names == [".bam", ".bam.bai", suffix, ".M-bias.txt", ".duplicate_metrics.txt"]
    assert not re.search(r"\w=|--", user.summary)
    assert re.search("ignore_3prime_r2=7.*optical_distance=2500.*sort_memory='64M'", await user.python(), re.S)
    pd.testing.assert_frame_equal((await user.run_python())["mapped"].methylation, user.app.result.methylation)
    assert b"PERCENT_DUPLICATION" in (await user.download("Duplicate metrics")).content
    assert "“Least quality”" in await user.set("Least quality", "100", refused=True)


@pytest.mark.slow
@on_a_loop
async def test_alt_contigs_belong_to_the_kept_index_and_secondary_records_stay_out_of_the_pile_up(tmp_path):
    (tmp_path / "list.alt").write_text("alt\n")
    (tmp_path / "genome.fa").write_text(f">one\n{RANDOM}\n>alt\n{RANDOM[1000:2000]}\n")
    (tmp_path / "reads.fa").write_text(f">r\n{RANDOM[1400:1500]}\n")
    user = await started(tmp_path / "genome.fa", tmp_path / "reads.fa", secondary=True, min_score=40)
    assert user.app.result.mapq["reads"][0] == 1
    await user.open("Coverage")
    assert len(ids_of(user.figure("pile-up"))) == 1
    index = user.app.index
    await user.set("ALT contigs", tmp_path / "list.alt")
    assert user.app.index is not index
    assert user.app.result.mapq["reads"][60] == 1
    pd.testing.assert_frame_equal((await user.run_python())["mapped"].mapq, user.app.result.mapq)


@pytest.mark.slow
@on_a_loop
async def test_a_long_read_from_a_bam_file_is_explained_by_its_start(tmp_path):
    align.map_reads({"one": RANDOM}, [RANDOM[2000:5000]], out=tmp_path / "reads.bam", device="cpu", progress=False)
    user = await started({"one": RANDOM}, tmp_path / "reads.bam")
    assert "its first 1,000 bases" in (await user.open_every_tab())["One read"]


@on_a_loop
async def test_a_changed_control_maps_again_with_the_same_index_and_old_files_go_with_their_result():
    user = await started()
    await user.open_every_tab()
    path = user.app.result.paths[0]
    first = user.app.result
    index = user.app.index
    await user.set("End to end, with no clipping", True)
    assert user.app.result.run.parameters["end_to_end"]
    assert user.app.index is index
    assert path.exists()
    del first
    gc.collect()
    assert not path.parent.exists()
    await user.set("Sparse index", True)
    assert user.app.index.nbytes < index.nbytes


@on_a_loop
async def test_the_estimate_is_timed_on_the_reads_or_else_on_the_index(monkeypatch):
    monkeypatch.setattr(trials, "extrapolated", lambda *_: 1200.0)
    user = await opened(threads=1)
    assert "reads: about 20 minutes" in user.summary
    monkeypatch.setattr(sizing, "QUICK_INDEX_SECONDS", 0)
    await user.set("Sparse index", True)
    assert re.search("builds the index.*about 20 minutes", user.summary)


@pytest.mark.parametrize("wait", [True, False])
@on_a_loop
async def test_bisulfite_and_mates_go_with_the_example_that_own_files_replace(wait):
    user = User(AlignApp(example="bisulfite", device="cpu", repeat_cap=64))
    await user.settle(wait=wait)
    assert user.value("Bisulfite") == "yes, find the kind"
    await user.upload("Reference", {"genome.fa": GENOME}, wait=wait)
    await user.upload("Reads", {"reads.fa": READS})
    assert [user.value(label) for label in ("Example", "Bisulfite", "Mates", "Repeat cap")] == ["none", "no", "", "64"]
    assert "Cleared along with the previous data: Mates, Bisulfite." in user.summary
    await user.press("Run")
    assert user.summary.startswith("90 reads: 100.00% mapped")
    assert user.app.result.run.parameters["bisulfite"] is None
    pd.testing.assert_frame_equal((await user.run_python())["mapped"].coverage, user.app.result.coverage)


@on_a_loop
async def test_what_describes_one_sample_does_not_reach_the_next_or_an_example(tmp_path):
    settings = {"read_group": "first", "insert_size": (300, 30), "interleaved": False, "qualities": "phred33"}
    labels = ("Read group", "Insert size", "One file holds", "Qualities")
    cleared = ["", "", "judge by names", "judge by the reads"]
    user = await opened(GENOME, READS, out=tmp_path / "first.bam", **settings)
    await user.set("Replace it if it exists", True)
    await user.press("Run")
    assert "exists" in await user.upload("Reads", {"second.fa": READS[: READS.index(b">r500")]}, refused=True)
    assert [user.value(label) for label in labels] == cleared
    user = await opened(GENOME, READS, bisulfite="pbat", check_library=False, **settings)
    await user.set("Example", "Bee viruses (real)")
    assert [user.value(label) for label in (*labels, "Bisulfite", "Check the library")] == [*cleared, "no", True]


@on_a_loop
async def test_each_file_is_checked_when_it_is_given_even_while_another_is_missing():
    user = await opened()
    assert "under “Reads”" in await user.set("Reads", "", refused=True)
    fastq = b"@r\nACGT\n+\nIIII\n"
    assert "reads.fq looks like FASTQ" in await user.upload("Reference", {"reads.fq": fastq}, refused=True)
    assert "under “Reference”" in await user.set("Reference", "", refused=True)
    assert "table.csv" in await user.upload("Reads", {"table.csv": b"ID,sick\na,1\n"}, refused=True)
    assert "protein" in await user.upload("Reads", {"protein.fa": b">p\nMKLLEQ\n"}, refused=True)
    await user.upload("Reads", {"reads.fa": READS}, refused=True)
    assert "absent.fq" in await user.set("Mates", "absent.fq", refused=True)
    await user.upload("Mates", {"other.fa": READS.replace(b">r", b">s")}, refused=True)
    assert "out of step" in await user.upload("Reference", {"genome.fa": GENOME}, refused=True)
    await user.set("Mates", "")
    assert "Press Run" in user.summary


@on_a_loop
async def test_reads_that_contradict_the_controls_are_refused_before_run_in_the_controls_words():
    user = User(AlignApp(*align.example(), bisulfite=True, device="cpu"))
    error = await user.settle(refused=True)
    assert re.search("not bisulfite-converted.*Set “Bisulfite” to “no”.*untick “Check the library”", error)
    await user.set("Check the library", False)
    assert (await user.app.run()).methylation["share"][2] > 0.9


@on_a_loop
async def test_no_message_names_a_keyword_or_a_flag(monkeypatch):
    converted = align.simulate_reads({"one": RANDOM}, pairs=200, bisulfite="directional").reads
    numbered = {f"r{at}_R{mate}": RANDOM[at:][:80] for at in range(4) for mate in (1, 2)}
    ambiguous = f"@r\n{RANDOM[:4]}\n+\nUUVV\n".encode()
    messages = {
        "“Bisulfite” to “yes, find the kind”": await refusal_of(GENOME, converted),
        "“Bisulfite” to directional": await refusal_of(GENOME, converted, bisulfite="pbat"),
        "“One file holds” to “single reads”": await refusal_of(GENOME, numbered, interleaved=True),
        "under “Qualities”": await refusal_of(GENOME, ambiguous),
        "“Read group”": await (await opened()).set("Read group", "@RG ID:a", refused=True),
        "“Insert size”": (await started(GENOME, [RANDOM[:80]], [RANDOM[200:280]])).summary,
    }
    monkeypatch.setattr(sizing.host, "available_memory", lambda: 10**8)
    messages["tick “Sparse index”"] = await refusal_of({"one": RANDOM}, [RANDOM[:100]])
    for words, message in messages.items():
        assert words in message
        assert not re.search(r"\w=|--|[a-z]_[a-z]", message), message


@on_a_loop
async def test_a_users_file_is_written_only_on_run_and_replaced_only_if_ticked(tmp_path):
    (out := tmp_path / "mine.bam").write_text("precious")
    user = User(AlignApp(out=out, device="cpu"))
    assert "exists" in await user.settle(refused=True)
    with pytest.raises(InputError, match="exists"):
        await user.app.run()
    await user.set("Replace it if it exists", True)
    assert out.read_text() == "precious"
    first = await user.app.run()
    assert first.paths == [out, tmp_path / "mine.bam.bai"]
    await user.set("Replace it if it exists", False)
    assert not user.app.is_out_of_date
    assert "exists" in await user.press("Run", refused=True)
    await user.set("Replace it if it exists", True)
    await user.set("Repeat cap", 4)
    assert user.app.result is first
    assert "before the change to “Repeat cap”" in user.summary
    assert user.is_dimmed
    await user.open("Export")
    assert "controls have changed" in await user.download("BAM", refused=True)


@on_a_loop
async def test_statistics_show_during_a_run_and_cancel_leaves_no_file_and_no_partial_counts(tmp_path, hold):
    user = await opened(out=tmp_path / "out.bam")
    hold()
    running = asyncio.create_task(user.app.run())
    await until(lambda: "So far" in user.text)
    await user.press("Cancel")
    with pytest.raises(gpubio.Cancelled):
        await running
    assert not list(tmp_path.iterdir())
    assert (user.status, user.text) == ("Cancelled.", "Press Run to map the reads.")
    assert "Press Run" in user.summary
    assert "changed" not in user.summary


@on_a_loop
async def test_after_cancel_the_earlier_result_is_marked_only_if_a_control_has_changed(hold):
    user = await started()
    first = user.app.result
    counts = user.text
    hold()
    for action, is_changed in ((user.press("Run", wait=False), False), (user.set("Repeat cap", 4, wait=False), True)):
        await action
        await until(lambda: "So far" in user.text)
        await user.press("Cancel")
        assert (user.app.result, user.text) == (first, counts)
        assert ("The controls have changed" in user.summary) == user.is_dimmed == is_changed
    assert first.paths[0].exists()


@on_a_loop
async def test_a_cancelled_move_does_not_leave_the_last_place_under_the_new_name(monkeypatch):
    user = await started(GENOME, READS)
    await user.open("Coverage")

    def endless(*_, progress, **__):
        while True:
            progress(None)

    with monkeypatch.context() as patch:
        patch.setattr(align, "read_region", endless)
        await user.set(PLACE, "one:1-300", wait=False)
        await until(lambda: "Reading" in user.status)
        await user.press("Cancel")
    assert user.figure("pile-up") is user.figure("depth") is None
    await user.press("Try again")
    assert "3 reads" in texts_of(user.figure("pile-up"))


@on_a_loop
async def test_a_stored_index_and_own_reads_replace_the_example(tmp_path):
    align.build_index({"one": RANDOM}, progress=False).save(tmp_path / "index")
    (tmp_path / "reads.fa").write_text(f">a\n{RANDOM[500:600]}\n")
    user = await opened(example="repeats")
    await user.set("Reference", tmp_path / "index")
    await user.set("Reads", tmp_path / "reads.fa")
    assert repr(await user.app.run()) == "1 read: 100.00% mapped"
    assert user.value("Example") == "none"
    assert not user.sees("Sparse index")
    await user.open_every_tab()
    assert "not for bisulfite" in await user.set("Bisulfite", "PBAT", refused=True)
    await user.set("Example", "Bee viruses (real)")
    assert user.app.result is None
    assert "9,000 reads" in repr(await user.app.run())


@on_a_loop
async def test_sequences_are_sorted_filtered_and_tapped_and_their_long_names_stay_apart():
    names = [f"Apis_mellifera_strain_DH4_scaffold_{number}_whole_genome_shotgun_sequence" for number in range(25)]
    genome = {name: RANDOM[800 * number :][: 300 + number] for number, name in enumerate(names)}
    user = await started(genome, [genome[names[number]][:100] for number in (7, 7, 7, 21, 21, 3)])
    await user.open("Sequences")
    assert user.tables[0]["Reads ▼"].tolist()[:4] == ["3", "2", "1", "0"]
    assert user.tables[0]["Sequence"].is_unique
    texts = texts_of(user.figure("sequences"))
    assert "10 of 25 sequences" in texts
    assert len({text for text in texts if text.startswith("Apis")}) == 10
    await user.tap_cell(-1, 1)
    assert ids_of(user.figure("sequences"))[0] == names[24]
    await user.set("Find a name or a word", "wasp")
    assert "No sequence has such a name" in user.text
    await user.set("Find a name or a word", "scaffold_21")
    assert ids_of(user.figure("sequences")) == [names[21]]
    await user.tap_cell(0)
    assert (user.tab, user.value(PLACE)) == ("Coverage", f"{names[21]}:1-321")
    assert "2 reads" in texts_of(user.figure("pile-up"))
    await user.open("Export")
    assert len((await user.download("Sequences")).table) == 25


@on_a_loop
async def test_every_place_of_a_repeated_read_can_be_found_and_sorted():
    genome = {f"copy{number}": RANDOM[1000 * number :][:200] + RANDOM[-100:] for number in range(8)}
    user = await started(genome, [RANDOM[-100:]])
    await user.open("One read")
    assert "1–5 of 8" in user.text
    await user.tap_cell(-1, 0)
    await user.tap_cell(-1, 0)
    assert user.tables[0].iloc[0, :2].tolist() == ["copy7", "201"]
    await user.set("Find a name or a word", "copy2")
    assert user.tables[0]["Final score"].tolist() == ["100"]


@on_a_loop
async def test_places_are_typed_dragged_and_tapped():
    user = await started({"a:1-2": RANDOM, "b": RANDOM[::-1][:500]}, [RANDOM[at : at + 90] for at in range(0, 9000, 7)])
    await user.open("Coverage")
    for typed, place in [
        ("b", "b:1-500"),
        ("490", "b:101-500"),
        ("a:1-2:1001-1,100", "a:1-2:1,001-1,100"),
        ("a:1-2", "a:1-2:1-20,000"),
    ]:
        await user.set(PLACE, typed)
        assert user.value(PLACE) == place
    assert user.figure("pile-up") is None
    await user.tap("depth", (2001, 2020))
    assert user.value(PLACE) == "a:1-2:1,811-2,210"
    await user.press("▶")
    assert user.value(PLACE) == "a:1-2:2,011-2,410"
    user.pane("depth").chart.x_range.update(start=3000.5, end=3200.5)
    await until(lambda: user.value(PLACE) == "a:1-2:3,001-3,200")
    await user.settle()
    assert user.pane("pile-up").chart.x_range.start == 3000.5
    start = int(columns_of(user, "pile-up")["left"][3] + 0.5)
    await user.tap("pile-up", ids_of(user.figure("pile-up"))[3])
    assert user.tables[0].iloc[0, :2].tolist() == ["a:1-2", f"{start:,}"]
    await user.open("Coverage")
    await user.tap("coverage-overview", ids_of(user.figure("coverage-overview"))[-1])
    assert user.value(PLACE) == "b:101-500"
    assert "no sequence 'chr9'" in await user.set(PLACE, "chr9:5", refused=True)


@on_a_loop
async def test_a_deep_place_is_thinned_in_the_pile_up_and_not_in_the_depth(monkeypatch):
    user = await started({"one": RANDOM}, [RANDOM[1000:1080]] * 5000 + [RANDOM[1200:1280]] * 20)
    await user.open("Coverage")
    await user.set(PLACE, "one:901-1300")
    assert columns_of(user, "depth")["top"].max() == 5000
    assert (columns_of(user, "pile-up")["left"] == 1000.5).sum() == 60
    assert any(re.fullmatch(r"A random \d+ of 5,020 reads", text) for text in texts_of(user.figure("pile-up")))
    monkeypatch.setattr(tracks, "MOST_READS_TO_COUNT", 1000)
    monkeypatch.setattr(align, "read_region", None)
    await user.set(PLACE, "one")
    assert len(columns_of(user, "depth")["top"]) <= 1000
    assert columns_of(user, "depth")["top"].max() == 5000


@on_a_loop
async def test_among_many_scaffolds_the_view_opens_on_the_one_with_reads():
    genome = {f"s{at}": RANDOM[at:][:4] for at in range(5000)} | {"last": RANDOM[:300]}
    user = await started(genome, [RANDOM[100:200]])
    await user.open_every_tab()
    await user.open("Coverage")
    assert user.value(PLACE) == "last:1-300"
    await user.set(PLACE, "s4999")


@on_a_loop
async def test_the_view_opens_on_the_reads_in_a_wide_bin_that_is_mostly_empty(monkeypatch):
    monkeypatch.setattr(statistics, "COVERAGE_BINS", 2)
    user = await started({"one": RANDOM}, [RANDOM[700:800]] * 3)
    await user.open("Coverage")
    assert len(ids_of(user.figure("pile-up"))) == 3


@on_a_loop
async def test_a_run_in_which_nothing_maps_still_draws():
    user = await started({"one": RANDOM}, ["ACGT" * 20], bisulfite=True)
    await user.open_every_tab()
    await user.open("One read")
    for bases in ("ACGT" * 20, "AC", "N" * 50):
        await user.set(BASES, bases)
        assert "unmapped" in user.text
    for text in ("12345", "ÄCGT"):
        assert "bases" in await user.set(BASES, text, refused=True)
        assert "unmapped" not in user.text


@on_a_loop
async def test_both_mates_of_a_bisulfite_pair_are_explained_where_they_lie():
    user = await started(example="bisulfite")
    reads = align.read_region(user.app.result.paths[0], "chr1", 4801, 5200).reads
    for row, read in reads.query("mapq == 60").drop_duplicates(["mate", "strand"]).iterrows():
        await user.open("Coverage")
        await user.set(PLACE, "chr1:4801-5200")
        await user.tap("pile-up", row)
        assert user.tables[0].iloc[0, :2].tolist() == ["chr1", f"{read['start']:,}"]


@on_a_loop
async def test_names_stay_text():
    name = "x<b>$$a$$"
    user = await started({"s$$a$$": RANDOM}, {name: RANDOM[100:200]})
    assert html.escape(name) in (await user.open_every_tab())["One read"]
    await user.open("Coverage")
    assert "$$" not in str(user.pane("coverage-overview").chart.xaxis.major_label_overrides)


@on_a_loop
async def test_a_higher_cap_makes_more_reads_sure_and_a_measurement_goes_with_its_settings(monkeypatch):
    monkeypatch.setattr(method, "MADE_UP_BASES", 300_000)
    monkeypatch.setattr(method, "SIMULATED_READS", 1000)
    user = await opened()
    await user.open("Repeat cap")
    await user.press("Measure")
    sure = user.tables[0].set_index("Cap")["MAPQ ≥ 30"].str.rstrip("%").astype(float)
    assert sure["500"] > sure["1"]
    await user.set("Read length", 100)
    assert not user.tables
    assert user.sees("Measure")
    await user.set("Genome", "the reference")
    assert "Press Run first" in user.text


@on_a_loop
async def test_sparse_seeds_fit_the_axolotl_in_a_smaller_card():
    user = await opened()
    await user.open("Index size")
    await user.set("GPU memory", "48 GB")
    for sparse, fits in ((False, "no"), (True, "yes")):
        await user.set("Sparse seeds", sparse)
        assert user.tables[0].set_index("Genome")["Fits"]["Axolotl"] == fits
    await user.set("Your genome (Mb)", -1)
    assert "Set “Your genome (Mb)”" in user.text
    assert not user.tables


@on_a_loop
async def test_bad_input_is_shown_in_place(tmp_path, monkeypatch):
    assert "absent.fa" in await refusal_of(tmp_path / "absent.fa", align.example()[1])
    assert "only once" in await refusal_of(GENOME, "-")
    assert "“BAM file” holds 'out.sam'" in await refusal_of(out="out.sam")
    user = await started()
    monkeypatch.setattr(statistics_tabs, "LARGEST_DOWNLOAD", 100)
    await user.open("Export")
    assert "too big" in await user.download("BAM", refused=True)
    assert "a mean and an SD" in await user.set("Insert size", "400", refused=True)


@pytest.mark.parametrize(
    "mates",
    [None, "".join(f">r{at}\n{RANDOM[at + 200 : at + 300]}\n" for at in range(0, 9000, 100)) * 2],
    ids=["single", "paired"],
)
@on_a_loop
async def test_the_wrong_reference_is_questioned(mates, tmp_path):
    (tmp_path / "other.fa").write_text(f">other\n{RANDOM[10_000:]}\n")
    user = await started(tmp_path / "other.fa", READS.decode() * 2, mates)
    assert re.search(r"Only 0 of \d+ reads mapped to other.fa. Is that the right reference\?", user.summary)
    assert "insert size" not in user.summary.lower()
    assert "No read is mapped, so none has a MAPQ" in texts_of(user.figure("mapq"))


@on_a_loop
async def test_a_control_that_only_came_into_view_is_not_called_changed(monkeypatch):
    monkeypatch.setattr(AlignState, "may_run_unasked", lambda *_: False)
    user = await started(GENOME.decode(), READS.decode(), check_library=False)
    await user.set("Bisulfite", "directional")
    assert "the change to “Bisulfite”." in user.summary
