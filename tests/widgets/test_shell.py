"""What every app does, tested on a small one: running, stopping, going out of date, and taking turns."""

import asyncio
import gc
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpubio import Cancelled, InputError
from gpubio_widgets.shell import FileInput
from gpubio_widgets.shell.summaries import CONTROLS_CHANGED, Wording
from tests.plots.checking import texts_of
from tests.widgets.driving import User, on_a_loop, until
from tests.widgets.toy_app import ToyApp


async def after_a_run(**options):
    user = await User.of(ToyApp(**options))
    await user.press("Run")
    user.app.state.steps.clear()
    return user


async def start_a_long_run(user):
    user.app.state.may_finish.clear()
    await user.press("Run", wait=False)
    await until(lambda: user.status.startswith("Running: adding"))
    return user


@on_a_loop
async def test_an_app_offers_a_run_and_waits_for_it():
    user = await User.of(ToyApp())
    assert user.summary == "3 numbers Some numbers: about 2 s and 1 MB on a laptop. Press Run."
    await user.set("Factor", 2)
    assert user.app.result is None
    assert await user.app.run() == 12
    assert user.summary == "The total is 12"
    assert user.app.state.steps == ["read", "plan", "estimate", "plan", "estimate", "run"]


@on_a_loop
async def test_a_change_does_the_least_work_that_it_needs():
    user = await after_a_run()
    await user.set("Sign", "minus")
    assert (user.app.result, user.app.state.steps) == (-6, ["adjust"])
    await user.press("Run")
    assert (user.app.result, user.app.state.steps) == (-6, ["adjust", "plan", "run"])
    await user.set("Factor", 2)
    assert (user.app.result, user.app.state.steps[3:]) == (-12, ["plan", "estimate", "run"])
    await user.set("Allow a run of over an hour", True)
    assert user.app.state.steps[6:] == ["plan", "estimate"]
    assert not user.app.is_out_of_date


@on_a_loop
async def test_a_result_is_out_of_date_exactly_while_the_controls_ask_for_another():
    user = await after_a_run()
    await user.set("Factor", 20)
    assert user.app.is_out_of_date
    assert f"{CONTROLS_CHANGED} The tabs still show what came before the change to “Factor”." in user.summary
    assert user.summary.endswith("Press Run.")
    assert not user.is_dimmed
    await user.open("Export")
    assert user.is_dimmed
    assert "put them back" in await user.download("Total", refused=True)
    await user.set("Factor", 1)
    assert (user.summary, user.is_dimmed) == ("The total is 6", False)
    assert (await user.download("Total")).table["total"].item() == 6
    assert "run" not in user.app.state.steps


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize(
    ("label", "bad"), [("Numbers", ""), ("Numbers", "absent.txt"), ("Extra", "-1"), ("Extra", "x")]
)
@on_a_loop
async def test_after_a_refused_change_nothing_passes_for_its_outcome(label, bad, has_run):
    user = await (after_a_run() if has_run else User.of(ToyApp()))
    error = await user.set(label, bad, refused=True)
    assert label == "Numbers" or error.startswith(f"“Extra” is '{bad}'; give a number")
    assert user.summary.startswith(CONTROLS_CHANGED)
    assert "Press Run" not in user.summary
    assert user.is_dimmed
    with pytest.raises(InputError):
        await user.app.run()


@on_a_loop
async def test_a_failed_run_keeps_the_last_result_and_names_the_control():
    user = await after_a_run()
    await user.set("Factor", 13)
    assert await user.press("Run", refused=True) == "“Factor” is '13'; that is unlucky."
    assert (user.app.result, user.app.is_out_of_date) == (6, True)


@pytest.mark.parametrize("has_run", [False, True])
@on_a_loop
async def test_cancel_stops_a_cell_that_awaits_the_run(has_run):
    user = await (after_a_run() if has_run else User.of(ToyApp()))
    user.app.state.may_finish.clear()
    running = asyncio.ensure_future(user.app.run())
    await until(lambda: user.status.startswith("Running"))
    await user.press("Cancel")
    with pytest.raises(Cancelled) as stopped:
        await running
    assert stopped.value._render_traceback_() == ["The run was cancelled."]
    assert user.status == "Cancelled."
    assert CONTROLS_CHANGED not in user.summary
    user.app.state.may_finish.set()
    assert await user.app.run() == 6


@on_a_loop
async def test_interrupting_the_cell_stops_the_job():
    user = await User.of(ToyApp())
    user.app.state.may_finish.clear()
    running = asyncio.ensure_future(user.app.run())
    await until(lambda: user.status.startswith("Running"))
    running.cancel()
    await user.settle()
    assert (user.status, user.app.result) == ("Cancelled.", None)


@on_a_loop
async def test_a_run_that_is_asked_for_while_another_is_stopping_takes_place():
    user = await start_a_long_run(await User.of(ToyApp()))
    await user.press("Cancel", wait=False)
    running = asyncio.ensure_future(user.app.run())
    await until(lambda: user.app.state.steps.count("run") == 2)
    user.app.state.may_finish.set()
    assert await running == 6


@on_a_loop
async def test_a_cancelled_run_can_leave_what_it_had_finished():
    user = await User.of(ToyApp())
    user.app.state.keeps_partial_results = True
    await start_a_long_run(user)
    await user.press("Cancel")
    assert user.summary == "The total is 0.5 The run was cancelled, and the tabs show what it had finished."


@on_a_loop
async def test_a_change_during_a_run_is_marked_and_comes_next():
    user = await start_a_long_run(await User.of(ToyApp()))
    await user.set("Factor", 2, wait=False)
    await until(lambda: "Your change comes next" in user.status and "changed since this run began" in user.summary)
    user.app.state.may_finish.set()
    await user.settle()
    assert user.app.result == 12


@on_a_loop
async def test_after_cancel_a_change_is_planned_but_does_not_run_by_itself():
    user = await start_a_long_run(await after_a_run())
    await user.set("Factor", 2, wait=False)
    await user.press("Cancel")
    assert user.app.result == 6
    assert user.summary.startswith(CONTROLS_CHANGED)
    assert "about 3 s" in user.summary


@on_a_loop
async def test_a_file_that_is_given_during_a_run_is_read_after_cancel():
    user = await start_a_long_run(await after_a_run())
    await user.upload("Numbers", {"two.txt": b"4 5"}, wait=False)
    await until(lambda: "Your change comes next" in user.status)
    await user.press("Cancel")
    assert user.app.result is None
    assert user.summary.startswith("2 numbers")


@on_a_loop
async def test_a_download_waits_for_the_run_and_outlasts_cancel():
    user = await after_a_run()
    await user.open("Export")
    await start_a_long_run(user)
    downloading = asyncio.ensure_future(user.download("Total"))
    await asyncio.sleep(0.05)
    await user.press("Cancel")
    assert (await downloading).table["total"].item() == 6


@on_a_loop
async def test_a_slow_download_shows_its_progress_and_can_be_cancelled():
    user = await after_a_run()
    await user.open("Export")
    user.app.state.may_finish.clear()
    downloading = asyncio.ensure_future(user.download("Slow file"))
    await until(lambda: user.status.startswith("Writing slow.txt: adding"))
    await user.press("Cancel")
    assert await downloading is None


@on_a_loop
async def test_long_names_in_a_table_differ_from_those_on_other_pages():
    user = await User.of(ToyApp([10**60 + digit * 10**30 for digit in range(1, 4)]))
    names = user.tables[0]["Name"].tolist()
    await user.press("Next")
    names += user.tables[0]["Name"].tolist()
    assert [name.split("…")[1][2] for name in names] == ["1", "2", "3"]


@on_a_loop
async def test_the_refusal_of_a_download_goes_with_the_next_action():
    user = await User.of(ToyApp())
    await user.open("Export")
    assert await user.download("Total", refused=True) == "Press Run."
    await user.open("Square")
    assert user.text == "Press Run."


@on_a_loop
async def test_a_tabs_own_job_follows_the_result_and_waits_after_cancel():
    user = await after_a_run()
    user.app.state.may_finish.clear()
    await user.open("Square", wait=False)
    await until(lambda: user.status.startswith("Squaring"))
    await user.press("Cancel")
    assert user.text == ""
    user.app.state.may_finish.set()
    await user.press("Try again")
    assert user.text == "Its square is 36"
    await user.set("Factor", 2)
    assert (user.text, user.sees("Try again")) == ("Its square is 144", False)


@on_a_loop
async def test_an_app_can_stop_the_job_that_holds_it_up():
    old = await start_a_long_run(await User.of(ToyApp()))
    new = User(ToyApp())
    await until(lambda: "another app" in new.status)
    await new.press("Stop it")
    await old.settle()
    assert (old.status, new.sees("Stop it")) == ("Cancelled.", False)
    assert "Press Run" in new.summary


@on_a_loop
async def test_cancel_in_a_waiting_app_leaves_the_other_job_alone():
    old = await start_a_long_run(await User.of(ToyApp()))
    new = User(ToyApp())
    await until(lambda: "another app" in new.status)
    await new.press("Cancel")
    assert new.status == "Cancelled."
    assert old.status.startswith("Running")
    await old.press("Cancel")


@on_a_loop
async def test_settings_are_cleared_with_the_data_that_they_were_used_with():
    user = await User.of(ToyApp(factor=2))
    await user.upload("Numbers", {"a.txt": b"1 2"})
    await user.set("Skip the first", True)
    await user.upload("Numbers", {"again.txt": b"1 2"})
    assert user.value("Skip the first")
    assert "tick “Skip the first”" in await user.upload("Numbers", {"bad.txt": b"x"}, refused=True)
    await user.upload("Numbers", {"a.txt": b"1 2"})
    assert user.value("Skip the first")

    await user.set("Numbers", "", refused=True)
    await user.set("Extra", 5, refused=True)
    await user.upload("Numbers", {"a.txt": b"3 4"})
    assert (user.value("Skip the first"), user.value("Extra"), user.value("Factor")) == (False, "5", "2")
    assert "Cleared along with the previous data: Skip the first." in user.summary


@on_a_loop
async def test_a_setting_that_was_tried_on_a_refused_file_goes_with_it():
    user = await User.of(ToyApp())
    await user.upload("Numbers", {"bad.txt": b"x"}, refused=True)
    await user.set("Skip the first", True, refused=True)
    await user.upload("Numbers", {"a.txt": b"1 2"})
    assert await user.app.run() == 3
    assert "Cleared along with the previous data: Skip the first." in user.summary
    await user.set("Skip the first", True)
    assert "Cleared" not in user.summary


@on_a_loop
async def test_a_setting_that_was_made_during_another_refusal_goes_with_its_data():
    user = await User.of(ToyApp())
    await user.set("Extra", -1, refused=True)
    await user.set("Skip the first", True, refused=True)
    await user.upload("Numbers", {"a.txt": b"1 2"}, refused=True)
    assert (user.value("Skip the first"), user.value("Extra")) == (False, "-1")


@on_a_loop
async def test_mending_a_path_keeps_its_settings_and_shows_the_files_name(tmp_path):
    (tmp_path / "numbers.txt").write_text("1 2")
    user = await User.of(ToyApp())
    await user.set("Numbers", str(tmp_path / "mistyped.txt"), refused=True)
    await user.set("Skip the first", True, refused=True)
    await user.set("Numbers", str(tmp_path / "numbers.txt"))
    assert await user.app.run() == 2
    assert "numbers.txt" in user.sidebar_text


@on_a_loop
async def test_an_edited_file_is_read_again_at_run(tmp_path):
    path = tmp_path / "numbers.txt"
    path.write_text("1 2")
    user = await after_a_run(source=path, skip_first=True)
    path.write_text("1 20")
    await user.open("Export")
    assert "“Numbers” changed on the disk after this result was made" in user.summary
    assert await user.app.run() == 20
    assert "changed on the disk" not in user.summary


@on_a_loop
async def test_the_python_call_runs_as_it_is_shown_after_an_upload():
    user = await User.of(ToyApp(factor=7, sign="MINUS"))
    await user.upload("Numbers", {"it's.txt": b"1 2"})
    await user.set("Extra", "1,000")
    await user.press("Run")
    assert (await user.run_python())["total"] == user.app.result == -1021
    assert "skip_first" not in await user.python()
    code = await user.python()
    await user.upload("Numbers", {"it's.txt": b"7 8"})
    user.app.close()
    del user
    gc.collect()
    exec(code, later := {})
    assert later["total"] == -1021


@on_a_loop
async def test_uploads_lie_beside_the_notebook_once_each_and_replace_nothing():
    user = await User.of(ToyApp())
    for content in (b"1", b"2", b"1"):
        await user.upload("Numbers", {"../a.txt": content})
    Path("gpubio-uploads/2/a.txt").write_text("5")
    await user.upload("Numbers", {"a.txt": b"2"})
    kept = {path.as_posix(): path.read_text() for path in Path().rglob("*") if path.is_file()}
    assert kept.pop("gpubio-uploads/.gitignore") == "*\n"
    assert kept == {f"gpubio-uploads/{number}/a.txt": text for number, text in enumerate("152", 1)}


@on_a_loop
async def test_an_upload_works_where_the_notebooks_folder_cannot_hold_it(tmp_path, monkeypatch):
    Path("gpubio-uploads").touch()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    user = await User.of(ToyApp())
    await user.upload("Numbers", {"a.txt": b"1 2"})
    await user.press("Run")
    assert (await user.run_python())["total"] == 3


@on_a_loop
async def test_the_python_call_names_an_object_as_the_notebook_does(monkeypatch):
    variables = {"_1": (mine := [4, 5]), "mine": mine}
    monkeypatch.setattr(f"{FileInput.__module__}.get_ipython", lambda: SimpleNamespace(user_ns=variables))
    user = await after_a_run(source=mine)
    assert (await user.run_python(mine=mine))["total"] == 9


@on_a_loop
async def test_the_last_result_stays_dimmed_while_its_successor_is_made():
    user = await after_a_run()
    await user.open("Square")
    await user.set("Factor", 20)
    await start_a_long_run(user)
    await until(lambda: user.summary.startswith("3 numbers"))
    assert (user.text, user.is_dimmed) == ("Its square is 36", True)
    user.app.state.may_finish.set()
    await user.settle()
    assert (user.text, user.is_dimmed) == ("Its square is 14400", False)


@on_a_loop
async def test_controls_take_their_default_choices_and_hint_from_the_options():
    user = await User.of(ToyApp())
    assert (user.value("Sign"), user.control("Extra").placeholder) == ("plus", "0.0")
    assert user.control("Extra").tooltip == "It is added after “Factor” has been applied."
    with pytest.raises(InputError, match="no option 'colour'"):
        ToyApp(colour="red")


@on_a_loop
async def test_a_cluster_changes_no_result_and_needs_an_address_only_at_run():
    user = await after_a_run()
    await user.set("Run on", "A Dask cluster")
    assert user.summary == "The total is 6"
    await user.set("Factor", 2)
    assert "on the cluster. This machine alone would take about 3 s. Press Run." in user.summary
    assert "Type the scheduler's address" in await user.press("Run", refused=True)


@on_a_loop
async def test_this_machines_memory_says_nothing_of_a_cluster():
    user = await User.of(ToyApp(factor=99))
    assert user.summary.endswith("That is more memory than is free.")
    await user.set("Run on", "A Dask cluster")
    assert user.summary.endswith("Press Run.")


@pytest.mark.parametrize("given", [{"client": 42}, {"checkpoint": 42}])
@on_a_loop
async def test_what_is_neither_a_client_nor_a_folder_is_refused(given):
    with pytest.raises(InputError, match="is '42'; give"):
        ToyApp(**given)


@on_a_loop
async def test_taps_give_ids_and_tables_sort_filter_and_page():
    user = await User.of(ToyApp([5, 30, 7]))
    chart = user.pane("numbers").chart
    await user.tap("numbers", 2)
    assert "Picked: 2" in texts_of(user.figure("numbers"))
    assert user.pane("numbers").chart is chart
    assert chart.title.text == "Picked: 2"
    await user.tap_cell(-1, 1)
    assert user.tables[0].to_dict("list") == {"Name": ["n30", "n7"], "Number ▼": ["30", "7"]}
    await user.press("Next")
    assert "3–3 of 3" in user.text
    await user.set("Find a name or a word", "N3")
    await user.tap_cell(0)
    assert chart.title.text == "Picked: 1"


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("To run it, pass allow_long=True (--allow-long).", "To run it, tick “Long”."),
        ('Give genes_in="columns" (--genes-in columns).', "Set “Genes” to columns."),
        ("seed is '-1'; give 0 or more.", "“Seed” is '-1'; give 0 or more."),
        ("The seed differs. Change genes_in.", "The seed differs. Change “Genes”."),
        ("Cannot read genes_in.txt or 'genes_in'; CycD=2.", "Cannot read genes_in.txt or 'genes_in'; CycD=2."),
        ("Leave it out with `seed`, not `other`.", "Leave it out with “Seed”, not `other`."),
        ("Give test='status' (--test status).", "Set “Test for” to association."),
        ("Give seed (--seed), or a size (--size).", "Give “Seed”, or a size."),
        ("A number such as 3 (--seed) would do.", "A number such as 3 (“Seed”) would do."),
        ("Use seed=5e-05 (--seed 5e-05).", "Set “Seed” to 5e-05."),
        ("seed names 'x'.", "“Seed” names 'x'."),
    ],
)
def test_messages_name_controls_in_place_of_keywords(message, reworded):
    reword = Wording()
    for keyword, label in {"allow_long": "Long", "genes_in": "Genes", "seed": "Seed"}.items():
        reword.add(keyword, label)
    reword.add("test", "Test for", [("association", "status")])
    assert reword(message) == reworded
