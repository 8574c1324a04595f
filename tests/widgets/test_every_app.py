"""No app shows the answer to another question than the one on screen. ``test_shell`` has the finer points."""

import asyncio
import re

import ipywidgets
import pytest

from gpubio_widgets.shell.summaries import CONTROLS_CHANGED
from tests.widgets.cases import ANALYSES, APPS, cancel_a_run, during_a_run
from tests.widgets.driving import on_a_loop, until

every_app = pytest.mark.parametrize("case", APPS.values(), ids=APPS)

# These change no result at once: they say where it is made or how it is shown, or they open another control.
NOT_PART_OF_THE_QUESTION = {
    *("Allow a run of over an hour", "Run on", "Checkpoint"),
    *("Speed-up over", "Species", "Units"),
    *("Change rate of", "to reach a count"),
}
# These load other data or add to a list, and so cannot simply be put back. Each app's own tests cover them.
CANNOT_BE_PUT_BACK = {"Example", "Analysis", "Knock out"}
PYTHON_OR_FLAG = re.compile(r"`|(\(|, )--[a-z]|\b[a-z_]+=(True|False|None|['\"])|\b[a-z]+_[a-z_]+(=| is ')")


def other_value(control):
    if isinstance(control, ipywidgets.Checkbox):
        return not control.value
    if isinstance(control, ipywidgets.Text):
        return "7"
    stops = [stop[1] if isinstance(stop, tuple) else stop for stop in control.options]
    return next(stop for stop in stops if stop != control.value)


@every_app
@on_a_loop
async def test_each_control_puts_the_result_out_of_date_until_it_is_put_back(case):
    user = await case.user_after_a_run()
    first = user.app.result
    for label in user.controls:
        if label not in NOT_PART_OF_THE_QUESTION | CANNOT_BE_PUT_BACK:
            control = user.control(label)
            before = control.value
            await user.set(label, other_value(control), wait=False)
            assert user.app.is_out_of_date, label
            await user.set(label, before)
            assert not user.app.is_out_of_date, label
    assert CONTROLS_CHANGED not in user.summary
    case.assert_same(user.app.result, first)


@every_app
@on_a_loop
async def test_cancel_and_interrupt_stop_the_cell_and_change_no_control(case):
    user = await case.user()
    await cancel_a_run(user)
    assert "controls have changed" not in user.summary
    first = await user.app.run()

    async with during_a_run(user) as awaiting:
        awaiting.cancel()  # as Kernel > Interrupt does
        await until(lambda: user.status == "Cancelled.")
    assert awaiting.cancelled()
    assert "controls have changed" not in user.summary
    case.assert_same(await user.app.run(), first)


@every_app
@on_a_loop
async def test_a_change_during_a_run_is_marked_and_after_cancel_nothing_passes_for_its_answer(case):
    user = await case.user_after_a_run()
    await user.open("Export")
    download = user.downloads[0]
    async with during_a_run(user) as awaiting:
        await user.set(*case.change, wait=False)
        await until(lambda: "changed since this run began" in user.summary)
        await user.press("Cancel")
    assert awaiting.exception() is not None
    assert user.summary.startswith(CONTROLS_CHANGED)
    assert f"“{case.change[0]}”" in user.summary
    await user.open("Export")
    assert user.is_dimmed
    assert "The controls have changed" in await user.download(download, refused=True)
    await user.press("Run")
    assert not user.is_dimmed
    await case.assert_the_code_reproduces(user)


@every_app
@on_a_loop
async def test_a_download_during_a_run_says_that_it_waits_and_outlasts_cancel(case):
    user = await case.user_after_a_run()
    async with during_a_run(user) as awaiting:
        await user.open("Export", wait=False)
        label = user.downloads[0]
        downloading = asyncio.ensure_future(user.download(label))
        await until(lambda: user.waiting_downloads == [label])
        await user.press("Cancel")
    assert awaiting.exception() is not None
    assert (await downloading).content
    assert user.waiting_downloads == []


@every_app
@on_a_loop
async def test_hints_and_refusals_name_controls_and_a_refusal_keeps_the_result(case):
    user = await case.user_after_a_run()
    first = user.app.result
    texts = [user.summary, user.sidebar_text, *(user.control(label).tooltip or "" for label in user.controls)]
    refusals = []
    for label in user.controls:
        box = user.control(label)
        if isinstance(box, ipywidgets.Text) and label not in ("Checkpoint", "Read group", "Sheet"):
            before = box.value
            refusals.append(await user.set(label, "-1x", refused=True))
            assert user.summary.startswith(CONTROLS_CHANGED), label
            assert user.app.result is not None, label
            await user.set(label, before)
    assert refusals
    assert [text for text in texts + refusals if PYTHON_OR_FLAG.search(text)] == []
    case.assert_same(user.app.result, first)


@pytest.mark.parametrize("case", ANALYSES.values(), ids=ANALYSES)
@on_a_loop
async def test_ranked_results_have_tables_that_sort_and_filter(case):
    user = await case.user_after_a_run()
    titles = [title for title, page in (await user.open_every_tab()).items() if re.search(r"1–[\d,]+ of", page)]
    assert titles
    for title in titles:
        await user.open(title)
        arrows = set()
        for _ in range(2):
            await user.tap_cell(-1, 0)
            arrows |= {table.columns[0][-1] for table in user.tables}
        assert arrows >= {"▲", "▼"}, title
        tables = sum(not table.empty for table in user.tables)
        await user.set("Find a name or a word", "nothing of the kind")
        assert sum(not table.empty for table in user.tables) < tables, title
