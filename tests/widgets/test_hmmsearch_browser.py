"""The profile search app in a real JupyterLab."""

import pytest
from pyhmmer.easel import SequenceFile

from gpubio import hmmsearch
from tests.widgets import jupyterlab as lab

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.browser

APP = "from gpubio_widgets import HmmsearchApp\napp = HmmsearchApp({})\napp"


def open_tab_of(page):
    return page.locator(".gpubio-app .widget-tab-contents > :visible")


def find(page, text):
    box = open_tab_of(page).get_by_placeholder("Find a name or a word")
    box.fill(text)
    box.press("Enter")


def upload(page, field, path):
    page.locator(f".gpubio-file-{field} input[type=file]").set_input_files(path)


def test_exploring_the_example(open_app):
    page = open_app(APP.format(""))
    summary = page.locator(".gpubio-summary")
    tab = open_tab_of(page)
    alignment = tab.locator(".gpubio-domain")
    expect(summary).to_contain_text("12 profiles against")
    assert lab.drawn_share(page, "logo") > 0.01
    tab.locator("td", has_text="PF00571").click()
    expect(tab.locator(".gpubio-section")).to_contain_text("CBS")
    lab.press(page, "Run")
    expect(summary).to_contain_text("359 hits (350 included)")
    assert lab.drawn_share(page, "funnel") > 0.2

    lab.open_tab(page, "Proteins")
    lab.tap_point(page, "proteins", 1)
    expect(alignment).to_contain_text("ABC_membrane in")
    expect(tab.locator(".gpubio-marked")).to_contain_text("ABC_membrane + ABC_tran")
    expect(tab.locator(".gpubio-identical").first).to_be_visible()
    find(page, "HisKA")
    expect(alignment).to_contain_text("HisKA in")

    lab.open_tab(page, "Why not?")
    expect(tab).to_contain_text("dropped by the bias filter")

    lab.open_tab(page, "Hits")
    expect(alignment).to_contain_text("G5 in")
    find(page, "cbs")
    expect(alignment).to_contain_text("CBS in")
    find(page, "no such thing")
    expect(tab).to_contain_text("No hit has that text")
    expect(tab.locator(".gpubio-alignment")).to_have_count(0)
    find(page, "")
    tab.locator("th", has_text="E-value ▲").click()
    expect(tab.locator(".gpubio-grid tr").nth(1).locator("td").nth(7)).to_have_text("no")
    lab.move_slider(page, "Report E", "Home")
    expect(summary).to_contain_text("1 hit (1 included)")
    expect(alignment).to_contain_text("c-Evalue (domZ = 1)")
    lab.open_tab(page, "Export")
    expect(tab.locator("pre")).to_contain_text("E=1e-100")
    rows = lab.download(page, "tblout").path().read_text().splitlines()
    assert [row.split()[2] for row in rows if not row.startswith("#")] == ["G5"]


@pytest.mark.slow
def test_cancelling_and_then_uploading_a_wrong_and_a_right_file(open_app, tmp_path):
    """The first search has no filters, and would take minutes."""
    database = tmp_path / "large.faa"
    database.write_bytes(hmmsearch.example()[1].read_bytes() * 100)
    page = open_app(APP.format(f"None, {str(database)!r}, Z=1e9, filters=False, allow_long=True, device='cpu'"))
    summary = page.locator(".gpubio-summary")
    status = page.locator(".gpubio-status")
    tab = open_tab_of(page)
    expect(summary).to_contain_text("Press Run")
    lab.press(page, "Run")
    expect(status).to_contain_text("Running")
    lab.press(page, "Cancel")
    expect(status).to_have_text("Cancelled.")
    expect(summary).to_contain_text("Press Run")
    expect(tab).to_contain_text("Press Run to search.")

    (tmp_path / "aligned.faa").write_text(">a\nMKV-LWAE\n")
    upload(page, "targets", tmp_path / "aligned.faa")
    expect(page.locator(".gpubio-error")).to_contain_text("tick “Remove gaps from the targets”")

    with SequenceFile(hmmsearch.example()[1]) as proteome:
        residues = next(each.sequence for each in proteome if each.name.endswith("3686_556"))
    (tmp_path / "mine.faa").write_text(f"><img/src=x/onerror=fail()>$$a$$ <b>bold</b>\n{residues}\n")
    upload(page, "targets", tmp_path / "mine.faa")
    expect(summary).to_contain_text("against mine.faa")
    expect(summary).to_contain_text("Cleared along with the previous data: Database size Z.")
    lab.press(page, "Run")
    expect(summary).to_contain_text("against 1 target; Z = 1")
    lab.open_tab(page, "Hits")
    expect(tab).to_contain_text("<img/src=x/onerror=fail()>$$a$$ <b>bold</b>")
    lab.tap_point(page, "hit", 0)
    expect(tab).to_contain_text("Domain 1 of")
    expect(page.locator(".bk-tooltip-row-value", has_text="<b>bold</b>")).to_be_visible()

    lab.open_tab(page, "Export")
    expect(tab.locator("pre")).to_contain_text("mine.faa")
    code = tab.locator("pre").inner_text()
    assert lab.execute(page, f"{code}\nassert hits.domains.equals(app.result.domains)") == "ok"


@pytest.mark.slow
def test_pasting_a_sequence_and_following_a_relative(open_app):
    page = open_app(APP.format("program='jackhmmer'"))
    summary = page.locator(".gpubio-summary")
    tab = open_tab_of(page)
    expect(tab).to_contain_text("6 (6 new), 19 (13 new), 19 (0 new)")
    lab.tap_point(page, "rounds", 0)
    expect(tab.locator(".gpubio-marked")).to_contain_text("HG003685_73")
    page.locator(".gpubio-program select").select_option(label="domains of a sequence")
    expect(tab).to_contain_text("HATPase_c in kinase")
    page.locator(".gpubio-pasted textarea").fill("1 mkvlwaallv tflagcqakv")
    lab.press(page, "Run")
    expect(summary).to_contain_text("0 hits")
