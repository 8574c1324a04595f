import functools

import holoviews
import numpy as np
import pytest

from gpubio import InputError, hmmsearch
from gpubio_widgets import plots
from tests.hmmsearch.families import small_hits, small_search
from tests.plots.checking import AWKWARD_NAME, check_figure, check_saving, ids_of, texts_of

PUMP = "938293.PRJEB85.HG003686_916"


def layer_data(figure, number):
    return holoviews.render(figure, backend="bokeh").renderers[number].data_source.data


def test_the_funnel_counts_all_profiles_or_one(tmp_path):
    hits = small_hits().with_thresholds(incT=30)
    texts = check_figure(plots.hmmsearch.funnel, hits, tmp_path)
    assert {f"{hits.funnel['targets'].sum():,}", "without gaps: P ≤ 0.02", "E ≤ 10", "at least 30 bits"} <= set(texts)
    texts = texts_of(plots.hmmsearch.funnel(hits, profile="HisKA"))
    included = hits.funnel.set_index("profile")["included"]["HisKA"]
    assert any(text.startswith(f"{included}  (") for text in texts)


def test_architectures_come_commonest_first(tmp_path):
    counts = small_hits().by_protein().query("domain == 1")["architecture"].value_counts()
    texts = check_figure(functools.partial(plots.hmmsearch.architectures, top=4), small_hits(), tmp_path)
    assert f"One protein of each of the 4 commonest of {len(counts)} architectures" in texts
    assert [text.rpartition("  ")[2] for text in texts if "(1 of" in text] == [f"(1 of {n})" for n in counts[:4]]


def test_architectures_resolve_overlaps_and_domains_do_not(tmp_path):
    hits = small_hits()
    resolved = ids_of(plots.hmmsearch.architectures(hits, targets=[PUMP]))
    assert resolved == hits.by_protein().query("target == @PUMP")["domains_row"].tolist()
    draw = functools.partial(plots.hmmsearch.domains, target=PUMP, profile="AAA_21")
    labels = [text for text in check_figure(draw, hits, tmp_path) if "(E = " in text]
    assert [label.split()[0] for label in labels[:2]] == ["AAA_21", "ABC_tran"]
    assert set(resolved) < set(ids_of(draw(hits))) == set(hits.domains.query("target == @PUMP").index)
    assert f"The domains of {PUMP}, for 1 of {len(labels)} profiles" in texts_of(draw(hits, top=1))


def test_boxes_span_their_alignments_and_the_selected_one_is_outlined():
    own = small_hits().domains.query("target == @PUMP")
    boxes = layer_data(plots.hmmsearch.domains(small_hits(), target=PUMP, selected=own.index[1]), 1)
    drawn = own.loc[boxes["id"]]
    assert list(boxes["left"]) == list(drawn["ali_from"] - 0.5)
    assert list(boxes["right"]) == list(drawn["ali_to"] + 0.5)
    assert drawn.index[boxes["line_width"] == 3].tolist() == [own.index[1]]


def test_families_in_one_figure_get_different_colours():
    hmms, sequences = small_search()
    unmatched = [hmms[-1]] * 13  # so that the two families would have the same colour of their own
    hits = hmmsearch.search([hmms[0], *unmatched, hmms[1]], sequences, cutoffs="gathering")
    assert len(set(layer_data(plots.hmmsearch.architectures(hits), 1)["fill_color"])) == 2


def test_a_logo_stacks_its_letters_to_scale_with_the_likeliest_on_top(tmp_path):
    hmm = small_search()[0][0]
    heights = hmmsearch.letter_heights(hmm).loc[24]  # the lysine of the Walker A motif
    figure = plots.hmmsearch.logo(hmm, first=24, positions=1)
    assert f"The profile ABC_tran, positions 24–24 of {hmm.M}" in check_saving(figure, tmp_path)
    top = layer_data(figure, 1)["ys"][-1]
    assert heights.idxmax() == "K"
    assert [np.ptp(top), top.max()] == pytest.approx([heights["K"], heights.sum()])


def test_a_logo_of_a_result_or_of_its_profiles(tmp_path):
    texts = check_figure(functools.partial(plots.hmmsearch.logo, profile="CBS"), small_hits(), tmp_path)
    assert {"The included domains of CBS", "50", "hydrophobic"} <= set(texts)
    assert "The profile CBS" in texts_of(
        plots.hmmsearch.logo(hmmsearch.read_profiles(small_search()[0]), profile="CBS")
    )


def test_names_stay_text():
    hmms, sequences = small_search()
    hmm = hmms[0].copy()
    hmm.name = name = AWKWARD_NAME.replace(" ", "_")
    hits = hmmsearch.search(hmm, {name: next(each for each in sequences if each.name == PUMP)})
    figures = [figure for section in plots.hmmsearch.report_sections(hits) for figure in section.figures]
    assert len(figures) == 4
    for figure in [*figures[:3], plots.hmmsearch.funnel(hits, profile=name)]:
        assert any(name in text for text in texts_of(figure))


def test_a_search_without_hits_has_only_a_funnel():
    hits = small_hits().with_thresholds(T=1e6)
    assert [len(section.figures) for section in plots.hmmsearch.report_sections(hits)] == [0, 1]
    for draw in (plots.hmmsearch.architectures, plots.hmmsearch.domains, plots.hmmsearch.logo):
        with pytest.raises(InputError, match=r"No domain|no included domain"):
            draw(hits)


@pytest.mark.parametrize(
    ("name", "choice", "message"),
    [
        ("funnel", {"profile": "absent"}, "no profile 'absent'"),
        ("logo", {"profile": 12}, "index below 12"),
        ("logo", {"first": 1000}, "first position from 1"),
        ("domains", {"target": "absent"}, "No protein 'absent'"),
        ("architectures", {"targets": [10**6]}, "No protein '1000000'"),
        ("architectures", {"targets": []}, "targets is empty"),
    ],
)
def test_what_is_not_there_is_named(name, choice, message):
    with pytest.raises(InputError, match=message):
        getattr(plots.hmmsearch, name)(small_hits(), **choice)


def test_the_report_says_that_its_protein_is_chosen_by_domain():
    hits, protein, *_ = plots.hmmsearch.report_sections(small_hits())
    assert list(hits.table)[:3] == ["Target", "Profile", "E-value"]
    assert protein.title == "The protein with the best domain"


def test_the_rounds_show_each_relative_in_the_colour_of_the_round_that_included_it(tmp_path):
    chosen = small_hits().table.query("profile == 'HisKA'")["target_index"]
    targets = [small_search()[1][index] for index in chosen[:8]]
    hits = hmmsearch.jackhmmer({AWKWARD_NAME: targets[0].textize().sequence[-200:]}, targets, N=2, incE=1e-15)
    first, second = hits.rounds["included"]
    texts = check_figure(plots.hmmsearch.rounds, hits, tmp_path)
    assert {"included from round 1", "included from round 2"} <= set(texts)
    points = layer_data(plots.hmmsearch.rounds(hits), 1)
    is_last = points["x"] == 2
    assert list(points["y"][is_last]) == list(hits.table.query("included")["score"])
    assert (np.array(points["fill_color"])[~is_last] != "#ffffff").sum() == first < second
    fewest = plots.hmmsearch.rounds(hits, top=2)
    assert len(set(ids_of(fewest))) == 2
    assert any(text.endswith("(2 are drawn)") for text in texts_of(fewest))
    assert "Rounds" in [section.title for section in plots.hmmsearch.report_sections(hits)]
    lone = hmmsearch.jackhmmer({"lone": "W" * 20}, targets, N=2)
    assert "0 relatives of lone, round by round" in texts_of(plots.hmmsearch.rounds(lone))
    assert plots.hmmsearch.report_sections(lone)
