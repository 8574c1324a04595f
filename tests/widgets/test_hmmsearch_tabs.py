"""Exploring a result in the tabs of the profile search app."""

import re

from gpubio import hmmsearch
from gpubio_widgets.apps.hmmsearch.tabs.domains import shaded
from tests.plots.checking import ids_of, texts_of
from tests.widgets.driving import on_a_loop
from tests.widgets.test_hmmsearch_app import FIND, PROFILES, PUMP, REGULATOR, opened, proteins, searched, title_of


def aligned_pair(user):
    """The profile and the target of the alignment on screen, or None."""
    found = re.search(r"(\S+) in (\S+) Domain \d+ of", user.text)
    return found and found.groups()


def first_hit(user):
    return tuple(user.tables[0].iloc[0][["Profile", "Target"]])


@on_a_loop
async def test_the_alignment_follows_the_filter_the_order_and_the_page_of_the_hits():
    user = await searched()
    await user.open("Hits")
    await user.tap_cell(2)
    assert aligned_pair(user) == tuple(user.tables[0].iloc[2][["Profile", "Target"]])
    await user.set(FIND, "cbs")
    assert aligned_pair(user) == first_hit(user) == ("CBS", "3690_218")
    assert title_of(user, "hit") == "The domains of 3690_218"
    await user.set(FIND, "no such thing")
    assert (aligned_pair(user), user.figure("hit")) == (None, None)
    assert "No hit has that text" in user.text
    await user.set(FIND, "")
    await user.press("Next")
    assert aligned_pair(user) == first_hit(user)
    await user.tap_cell(-1, 2)
    weakest = user.app.result.table.nlargest(1, "evalue").iloc[0]
    assert aligned_pair(user) == first_hit(user) == (weakest["profile"], weakest["target"])


@on_a_loop
async def test_domains_below_the_threshold_are_not_drawn():
    user = await searched(domT=500)
    await user.open("Hits")
    assert "No single" in user.text
    assert (aligned_pair(user), user.figure("hit")) == (None, None)
    await user.set("Report dom. ≥", "")
    await user.set("Judge by", "gathering (GA)")
    assert sorted(ids_of(user.figure("hit"))) == user.app.result.domains.query("target == @PUMP").index.tolist()


@on_a_loop
async def test_the_diagram_of_proteins_follows_their_table_and_says_that_it_shows_a_part():
    user = await searched()
    await user.open("Proteins")
    await user.set("Show", "all proteins")
    await user.tap_cell(-1, 3)
    resolved = user.app.result.by_protein()
    longest = resolved.drop_duplicates("target").nlargest(8, "target_length")["target"].tolist()
    assert user.tables[0]["Protein"].tolist() == longest
    texts = texts_of(user.figure("proteins"))
    assert [text.split()[0] for text in texts if "(1 of" in text] == longest
    assert f"8 of the {resolved['target'].nunique()} proteins with an included domain" in texts
    await user.tap_cell(3)
    assert aligned_pair(user)[1] == longest[3]

    await user.set("Show", "one of each")
    other = max(set(resolved.query("architecture == 'ABC_tran'")["target"]) - set(user.tables[0]["Protein"]))
    await user.set(FIND, other)
    assert aligned_pair(user) == ("ABC_tran", other)


@on_a_loop
async def test_a_tapped_domain_shows_its_alignment_and_both_evalues_and_stays_chosen():
    user = await searched()
    await user.open("Proteins")
    await user.set("Show", "Response_reg + Trans_reg_C")
    await user.set(FIND, REGULATOR)
    await user.tap("proteins", ids_of(user.figure("proteins"))[1])
    await user.set("Report E ≤", 1e-10)
    await user.set("Database size Z", 5000)
    domain = user.app.result.domains.query("target == @REGULATOR and profile == 'Trans_reg_C'").iloc[0]
    assert aligned_pair(user) == ("Trans_reg_C", REGULATOR)
    assert "i-Evalue (Z = 5,000) c-Evalue (domZ = " in user.text
    assert f"{domain['i_evalue']:.2g} {domain['c_evalue']:.2g}" in user.text
    assert list(user.pane("proteins").chart.renderers[1].data_source.data["line_width"]) == [1, 3]


@on_a_loop
async def test_the_logo_and_the_funnel_follow_their_tables():
    user = await searched()
    await user.tap_cell(0)
    assert title_of(user, "funnel") == "The targets that pass each step, for ABC_tran"
    await user.set(FIND, "CBS")
    assert title_of(user, "funnel") == "The pairs that pass each step, for 12 profiles"
    await user.open("Profiles")
    await user.set(FIND, "PF00571")
    assert title_of(user, "logo") == "The profile CBS"
    await user.open("Export")
    assert (await user.download("Logo (SVG)")).name == "CBS_logo.svg"


@on_a_loop
async def test_a_long_logo_is_drawn_in_parts_and_says_so():
    user = await opened(hmmsearch.build_profile({"long": proteins()[PUMP][:400]}))
    assert title_of(user, "logo") == "The profile long, positions 1–280 of 400"
    await user.set("From position", 281)
    assert title_of(user, "logo") == "The profile long, positions 281–400 of 400"


def test_an_alignment_is_numbered_by_residue_and_marks_the_identical_ones():
    hits = hmmsearch.search(PROFILES, {f"é{name}": residues for name, residues in proteins().items()})
    consensus = {hmm.name: hmm.consensus for hmm in hmmsearch.read_profiles(PROFILES).hmms}
    for domain in hits.domains.itertuples():
        text = hits.alignment(domain.Index, width=None)
        page = shaded(text)
        whole = {"profile": consensus[domain.profile], "protein": proteins()[domain.target[1:]]}
        lines = re.findall(r"(profile|protein) +(\d+) (\S+)", re.sub("<[^>]*>", "", page))
        for kind, first, letters in lines:
            assert whole[kind].upper().startswith(re.sub("[-.]", "", letters).upper(), int(first) - 1)
        assert "".join(letters for _, _, letters in lines[1::2]) == text.splitlines()[-2].split()[2]
        assert "".join(re.findall('identical">(.)', page)) == re.sub("[ +]", "", text.splitlines()[-3]).upper()


@on_a_loop
async def test_the_step_that_dropped_a_pair_is_named():
    user = await searched(PROFILES, proteins() | {"empty": ""}, E=1e-30, incE=1e-50)
    await user.open("Why not?")
    answers = {
        ("AAA_21", "3686_87"): "dropped by the bias filter",
        ("PF00005", ">3685_130 a pasted header"): "dropped by the Forward filter",
        ("G5", REGULATOR): "dropped by the MSV filter",
        ("CBS", "3690_218"): "misses the reporting threshold",
        ("ABC_membrane", "3691_19"): "a significant hit",
        ("ABC_tran", "3691_19"): "too weak to be included",
        ("ABC_tran", "empty"): "has no residues",
        ("ABC_tran", "nothing"): "in the sequences. Give its whole name, up to the first blank.",
        ("nothing", "3686_87"): "There is no profile",
    }
    for (profile, target), answer in answers.items():
        await user.set("Profile", profile)
        await user.set("Target", target)
        assert answer in user.text, (profile, target)
    await user.set("Profile", "CBS")
    await user.set("Target", "3690_218")
    await user.set("Report E ≤", 10)
    assert "too weak to be included" in user.text
