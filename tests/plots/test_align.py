"""The public figures of mapped reads."""

import functools

import holoviews
import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio import InputError, align
from gpubio_widgets.plots import align as plots
from gpubio_widgets.plots.align import statistics, tracks
from tests.plots.checking import AWKWARD_NAME, check_figure, check_saving, ids_of, texts_of

RANDOM = "".join(np.random.default_rng(0).choice(list("ACGT"), 20_000))
NAME = AWKWARD_NAME.replace(" ", "")

pytestmark = pytest.mark.filterwarnings("ignore::gpubio.DataWarning")


def mapped_in(folder, *inputs, **options):
    return align.map_reads(*inputs, out=folder / "reads.bam", sort=True, device="cpu", progress=False, **options)


def columns_of(figure, layer):
    return holoviews.render(figure, backend="bokeh").renderers[layer].data_source.data


@pytest.fixture(scope="module")
def simulated():
    genome = {NAME: RANDOM[:15_000], "1": RANDOM[15_000:]}
    return genome, align.simulate_reads(genome, pairs=1500, length=100, variants=0.01, bisulfite="directional")


@pytest.fixture(scope="module")
def mapped(simulated, tmp_path_factory):
    genome, run = simulated
    return mapped_in(tmp_path_factory.mktemp("bam"), genome, run.reads, run.mates, bisulfite=True)


@pytest.mark.parametrize(
    ("draw", "text"),
    [
        (plots.mapq, "MAPQ"),
        (plots.insert_sizes, "Proper pairs"),
        (plots.sequences, NAME),
        (functools.partial(plots.coverage, marked=("1", 5, 900)), NAME),
        (plots.depth, f"Position in {NAME}"),
        (functools.partial(plots.pile_up, start=1000, end=1300), "methylated CpG"),
        (functools.partial(plots.variants, sequence="1"), "Position in 1"),
        (functools.partial(plots.read_mapq, sequence="1"), "MAPQ"),
        (plots.methylation, "measured"),
        (plots.m_bias, "Read 1"),
        (functools.partial(plots.m_bias, mate=2, from_end=True), "Bases from the 3' end"),
    ],
)
def test_a_figure_saves_and_is_the_same_for_a_loaded_result(mapped, draw, text, tmp_path):
    assert text in check_figure(draw, mapped, tmp_path)


def test_the_truth_of_a_simulation_is_drawn_beside_what_was_found(mapped, simulated):
    run = simulated[1]
    judged = align.judge_placements(mapped.paths[0], run.truth).assign(mapped=True, correct=True, mapq=60)
    judged.loc[:2, ["correct", "mapq"]] = [[False, 0], [False, 0], [False, 40]]
    assert "3 misplaced, 1 of them with MAPQ ≥ 30" in texts_of(plots.mapq(mapped, judged=judged))
    figure = plots.methylation(mapped, "1", 1, 900, truth=run.methylation)
    levels = run.methylation.query("sequence == '1' and position <= 900")["level"]
    np.testing.assert_allclose(columns_of(figure, 0)["y"], 100 * levels)


def test_the_m_bias_of_a_counted_file_is_drawn_and_reported_with_what_was_left_out(mapped, simulated, tmp_path):
    counted = align.count_methylation(simulated[0], mapped.paths[0], ignore_r2=4, progress=False)
    assert "Read 2, with the first 4 bases left out" in check_figure(
        functools.partial(plots.m_bias, mate=2), counted, tmp_path
    )
    figure = plots.m_bias(counted, 2)
    assert [columns_of(figure, 0)[side][0] for side in ("left", "right")] == [0.5, 4.5]
    np.testing.assert_allclose(
        columns_of(figure, 4)["y"], 100 * counted.m_bias.query("mate == 2 and context == 'CpG'")["share"]
    )
    sections = {section.title: len(section.figures) for section in plots.report_sections(counted)}
    assert sections == {"Methylation": 0, "M-bias": 4}


def test_a_stretch_is_drawn_by_the_rules_of_its_run(simulated, tmp_path):
    genome, run = simulated
    result = mapped_in(tmp_path, genome, run.reads, run.mates, bisulfite=True, ignore=100, ignore_r2=100)
    assert not np.isfinite(columns_of(plots.methylation(result), 1)["y"]).any()


def test_merged_bins_keep_the_mean_depth(mapped):
    region = align.read_region(mapped.paths[0], "1", max_reads=0)
    means = mapped.sequences["depth"][1], region.depth["depth"].mean()
    for figure, mean in zip((plots.depth(mapped, "1"), plots.depth(region)), means, strict=True):
        bars = columns_of(figure, 0)
        assert len(bars["top"]) <= tracks.MOST_BINS
        bases = np.sum(bars["top"] * (bars["right"] - bars["left"]))
        assert bases == pytest.approx(5000 * mean)


def test_a_deep_place_is_thinned_in_the_pile_up_which_says_so_and_not_in_the_depth(tmp_path):
    mutant = RANDOM[1000:1040] + "ACGT".replace(RANDOM[1040], "")[0] + RANDOM[1041:1080]
    index = align.build_index({"one": RANDOM}, progress=False)
    deep = mapped_in(tmp_path, index, [RANDOM[1000:1080], mutant] * 1000)
    region = align.read_region(deep.paths[0], "one", 981, 1100)
    texts = check_saving(plots.pile_up(region, reference=index), tmp_path)
    assert f"A random {tracks.MOST_ROWS} of 2,000 reads" in texts
    assert RANDOM[980:1100] in "".join(texts)
    assert columns_of(plots.depth(region), 0)["top"].max() == 2000
    mark = columns_of(plots.depth(region), 1)
    assert (list(mark["left"]), list(mark["top"])) == ([1040.5], [1000])
    sample = align.read_region(deep.paths[0], "one", max_reads=10)
    assert "From a random 10 of 2,000 reads" in texts_of(plots.variants(sample))


def test_long_names_stay_apart_and_a_part_of_the_ranking_says_so(tmp_path):
    names = [f"Apis_mellifera_strain_DH4_scaffold_{number}_whole_genome_shotgun_sequence" for number in range(5)]
    genome = {name: RANDOM[4000 * number :][:4000] for number, name in enumerate(names)}
    result = mapped_in(tmp_path, genome, [genome[names[3]][:100], *[genome[names[1]][:100]] * 2])
    for figure in (plots.sequences(result), plots.coverage(result)):
        assert len({text for text in texts_of(figure) if text.startswith("Apis")}) == 5
    best = plots.sequences(result, top=2)
    assert ids_of(best) == [names[1], names[3]]
    assert "The 2 of 5 sequences with the most reads" in texts_of(best)


def test_many_scaffolds_make_no_bigger_a_figure(tmp_path):
    genome = {f"s{at}": RANDOM[at:][:4] for at in range(5000)} | {"last": RANDOM[:300]}
    figure = plots.coverage(mapped_in(tmp_path, genome, [RANDOM[100:200]]))
    assert len(ids_of(figure)) <= statistics.COVERAGE_COLUMNS
    assert "5,001 sequences" in texts_of(figure)


def test_a_run_in_which_nothing_maps_has_figures(tmp_path):
    result = mapped_in(tmp_path, {"one": RANDOM}, ["ACGT" * 20], bisulfite=True)
    for draw in (plots.mapq, plots.sequences, plots.coverage, plots.depth, plots.pile_up, plots.methylation):
        assert texts_of(draw(result))
    with pytest.raises(InputError, match="no proper pairs"):
        plots.insert_sizes(result)


def test_what_cannot_be_drawn_is_refused(mapped):
    unsorted = align.map_reads({"one": RANDOM * 2}, [RANDOM[:100]], progress=False)
    for draw, message in [
        (lambda: plots.depth(mapped, "chr9"), "no sequence 'chr9'"),
        (lambda: plots.sequences(mapped, names=["chr9"]), "no sequence 'chr9'"),
        (lambda: plots.depth(mapped, "1", 10, 5001), "within 1 to 5,000"),
        (lambda: plots.pile_up(unsorted), "at most 20,000"),
        (lambda: plots.pile_up(unsorted, end=100), "sort=True"),
        (lambda: plots.methylation(unsorted), "bisulfite"),
        (lambda: plots.m_bias(unsorted), "bisulfite"),
        (lambda: plots.m_bias(mapped, 3), "no calls from mate 3"),
        (lambda: plots.seeds(align.explain_read({"one": RANDOM}, "ACGT")), "too short"),
        (lambda: plots.matrix(align.explain_read({"one": RANDOM}, "ACGT")), "no alignment"),
    ]:
        with pytest.raises(InputError, match=message):
            draw()


def test_one_reads_seeds_and_path_lie_where_it_does(tmp_path):
    way = align.explain_read({NAME: RANDOM}, RANDOM[500:550] + RANDOM[553:600])
    assert "once" in check_saving(plots.seeds(way), tmp_path)
    assert f"Position in {NAME}" in check_saving(plots.matrix(way), tmp_path)
    path = columns_of(plots.matrix(way), 1)
    assert (path["x"].max(), path["y"].min()) == (600, -97)
    assert "Base of the reference" in texts_of(plots.matrix(align.pairwise("GATTACA", "TTGATCACAGG")))


def test_the_figures_of_caps_and_of_index_sizes(tmp_path):
    caps = pd.DataFrame({"repeat_cap": [1, 500], "reads_per_second": [9e4, 5e4], "correct": 0.9, "sure": [0.5, 0.8]})
    for draw in (plots.cap_accuracy, plots.cap_speed):
        assert {"1", "500", "Repeat cap"} <= set(check_saving(draw(caps), tmp_path))
    sizes = {NAME: align.index_size(1e6), "Wheat": align.index_size(14.5e9)}
    texts = check_saving(plots.index_sizes(sizes, gpu_gigabytes=8), tmp_path)
    assert NAME in texts
    assert sum(text.endswith("too big") for text in texts) == 1


def test_the_report_needs_no_bam_file(simulated, tmp_path):
    genome, run = simulated
    result = align.map_reads(genome, run.reads, run.mates, bisulfite=True, progress=False)
    sections = list(plots.report_sections(gpubio.load(result.save(tmp_path / "result"))))
    assert [each.title for each in sections] == [
        "Mapping",
        "Insert sizes",
        "Coverage",
        "Sequences",
        "Methylation",
        "M-bias",
    ]
