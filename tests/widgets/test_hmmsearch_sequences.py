"""The profile search app with a pasted sequence, and with packed targets."""

import functools
import re
import textwrap

import pytest

from gpubio import hmmsearch
from gpubio_widgets.apps.hmmsearch.controls import CONTROLS, EXAMPLE_SEQUENCE, ROUND_CONTROLS, SEQUENCE_CONTROLS
from tests.hmmsearch.families import small_hits, small_search
from tests.widgets.driving import on_a_loop
from tests.widgets.test_hmmsearch_app import PROFILES, PUMP, fasta, opened, proteins

PASTE = "Paste a protein, as letters or as FASTA"


@functools.cache
def kinases():
    chosen = small_hits().table.query("profile == 'HisKA' and included")["target_index"]
    records = {small_search()[1][index].name: small_search()[1][index].textize().sequence for index in chosen}
    return dict(sorted(records.items(), key=lambda record: (record[0] != EXAMPLE_SEQUENCE, len(record[1])))[:6])


def test_every_keyword_has_a_control():
    job_keywords = {"device", "threads", "allow_long", "client", "checkpoint", "progress"}
    for function in (hmmsearch.scan, hmmsearch.jackhmmer):
        assert set(function.__kwdefaults__) - job_keywords <= set(CONTROLS | SEQUENCE_CONTROLS | ROUND_CONTROLS)


@on_a_loop
async def test_a_pasted_sequence_shows_its_domains_at_once():
    user = await opened(Z=1e9)
    await user.set("Analysis", "domains of a sequence")
    assert (user.tab, user.value("Database size Z"), user.sees("Targets")) == ("Hits", "", False)
    assert set(user.tables[0]["Profile"]) == {"HisKA", "HATPase_c"}
    assert "Histidine kinase-" in user.tables[0]["Description"][0]
    assert "i-Evalue (Z = 12) c-Evalue (domZ = 2)" in user.text

    lines = enumerate(textwrap.wrap(proteins()[PUMP].lower(), 60))
    await user.set(PASTE, "".join(f"{60 * row + 1:9} {' '.join(textwrap.wrap(line, 10))}\n" for row, line in lines))
    expected = hmmsearch.scan(PROFILES, {"query": proteins()[PUMP]}).domains
    assert user.app.result.domains.equals(expected)
    assert (await user.run_python())["hits"].domains.equals(expected)
    await user.open("Why not?")
    await user.set("Target", "query")
    assert "ABC_tran in query: a significant hit" in user.text
    assert "hits.sto" not in [file.name for file in await user.download_everything()]

    assert "Paste a protein's letters" in await user.set(PASTE, " ", refused=True)
    assert "holds '%'" in await user.set(PASTE, "MKV%", refused=True)
    await user.upload("Or a file", {"two.faa": fasta(dict(list(kinases().items())[:2]))})
    assert not user.sees(PASTE)
    assert "against 2 targets; Z = 12" in user.summary


@on_a_loop
async def test_relatives_come_round_by_round_from_targets_that_the_app_has_packed(tmp_path):
    (targets := tmp_path / "kinases.faa").write_bytes(fasta(kinases()))
    user = await opened(targets=targets, program="jackhmmer", N=2, Z=2100)
    hits = user.app.result
    assert (user.tab, user.value("Include E ≤"), user.sees("Judge by")) == ("Rounds", "0.001", False)
    first, second = hits.rounds["included"]
    assert 0 < first < second
    assert f"{first} ({first} new), {second} ({second - first} new)" in user.text
    assert list(user.tables[0]["From round ▼"]) == ["2"] * (second - first) + ["1"] * first
    await user.tap("rounds", hits.table["target_index"][0])
    assert re.search(f'gpubio-marked">((?!</tr>).)*{hits.table["target"][0]}<', user.html)
    assert (await user.run_python())["hits"].rounds.equals(hits.rounds)
    assert (await user.download("Last profile (HMM)")).content.startswith(b"HMMER3")

    await user.open("Why not?")
    await user.set("Target", hits.table["target"].iloc[-1])
    assert "a significant hit" in user.text

    await user.press("Pack the targets")
    assert user.value("Targets") == f"{targets}.pack"
    assert not user.sees("Pack the targets")
    assert user.app.result.table["score"].size == hits.table["score"].size
    await user.set("Include E ≤", 1e-100)
    assert list(user.app.result.rounds["included"]) == [1, 1]


@pytest.mark.slow
@on_a_loop
async def test_each_query_has_its_own_rounds():
    queries = {"kinase": next(iter(kinases().values())), "nothing": "W" * 20}
    user = await opened(targets=kinases(), sequences=queries, program="jackhmmer", N=2)
    assert len(user.tables[0]) == user.app.result.funnel["included"][0] > 1
    await user.set("Query", "nothing")
    assert "Converged after 1 round. Included, round by round: 0 (0 new)" in user.text
    await user.open_every_tab()


@on_a_loop
async def test_a_format_that_cannot_be_told_from_the_file_is_read_once_it_is_chosen():
    user = await opened()
    await user.upload("Targets", {"aligned.txt": f"pump {proteins()[PUMP].rstrip('*')}\n".encode()}, refused=True)
    await user.set("Targets' format", "SELEX")
    assert "12 profiles against aligned.txt" in user.summary
