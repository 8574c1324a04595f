"""The speed-up app's behaviour, without a browser. Most tests stand made-up times in for the stopwatch."""

import functools
import threading

import pandas as pd
import pytest

from gpubio import InputError, bench
from gpubio.runtime.jobs.progress import Update
from gpubio_widgets import SpeedupApp
from tests.plots.checking import texts_of
from tests.widgets.driving import User, on_a_loop, until

HOST = {"baseline": {10: 1, 1000: 100}, "one thread": {10: 0.1, 1000: 10}, "all threads": {10: 0.01, 1000: 1}}
CARD = {"GPU": {10: 0.1, 1000: 0.1}}
LAPTOP = {"baseline": {10: 4}, "one thread": {10: 2, 1000: 40}, "all threads": {10: 1, 1000: 36}}


def table(times, hardware="Big <b>box</b>", analysis="epistasis", wrong=()):
    rows = [
        (analysis, size, who, seconds, seconds / 2, seconds * 2, 3, (who, size) not in wrong, hardware, "9.9")
        for who, by_size in times.items()
        for size, seconds in by_size.items()
    ]
    columns = "analysis size contestant seconds fastest slowest repeats is_right hardware version"
    return pd.DataFrame(rows, columns=columns.split())


class Stopwatch:
    """Gives ``points``: the first early, and the rest once ``may_finish`` is set."""

    def __init__(self, monkeypatch):
        self.points = table(LAPTOP, "Laptop")
        self.calls = []
        self.may_finish = threading.Event()
        self.may_finish.set()

        @functools.wraps(bench.curves)
        def curves(analysis, *, progress=None, **options):
            self.calls.append((analysis, options))
            first = self.points.head(1)
            while not self.may_finish.wait(0.01):
                progress(Update("timing", 0, False, {"curves": first}))
            return self.points

        monkeypatch.setattr(bench, "curves", curves)
        monkeypatch.setattr(bench, "recorded", lambda analysis: table(HOST | CARD, analysis=analysis))


@pytest.fixture
def stopwatch(monkeypatch):
    made = Stopwatch(monkeypatch)
    yield made
    made.may_finish.set()


def points_in(user, pane):
    """The right answers that a plot shows."""
    return user.figure(pane).Points.I.dframe().dropna()


async def after_a_run(**options):
    user = await User.of(SpeedupApp(**options))
    await user.press("Run")
    return user


async def half_way(stopwatch):
    stopwatch.may_finish.clear()
    user = await User.of(SpeedupApp())
    await user.press("Run", wait=False)
    await until(lambda: len(points_in(user, "live-time")) == 1)
    return user


@on_a_loop
async def test_a_real_race_and_the_call_that_repeats_it():
    user = User(SpeedupApp("epistasis", sizes=[8, 12], repeats=1, max_seconds=60, device="cpu"))
    curves = await user.app.run()
    assert curves is user.app.result
    assert curves["is_right"].all()
    assert len(points_in(user, "live-time")) == len(curves) >= 4
    await user.open_every_tab()
    again = (await user.run_python())["curves"]
    pd.testing.assert_frame_equal(again[["size", "contestant"]], curves[["size", "contestant"]])


@on_a_loop
async def test_every_analysis_opens_before_any_run():
    user = await User.of(SpeedupApp())
    for analysis in bench.workloads()["analysis"]:
        await user.open("Curves")
        await user.set("Analysis", analysis)
        assert len(points_in(user, "recorded-time")) == len(bench.recorded(analysis))
        await user.open_every_tab()
    assert user.app.result is None
    assert "Press Run" in await user.download("Times", refused=True)


@on_a_loop
async def test_each_machine_is_labelled_and_divided_by_its_own_times(stopwatch):
    user = await after_a_run()
    assert "This machine Laptop; gpubio 9.9 Recorded H100 Big <b>box</b>; gpubio 9.9" in user.text
    assert points_in(user, "live-speedup")["y"].tolist() == [1, 2, 4]
    assert points_in(user, "recorded-speedup")["y"].max() == pytest.approx(1000)
    assert "Recorded H100: The GPU overtakes all threads at about 100 genes" in user.summary
    assert user.figure("recorded-time").Segments.I["x0"].tolist() == pytest.approx([100])
    assert user.figure("live-time").Segments.I.dframe().dropna().empty

    for plot in ("time", "speedup"):
        assert user.pane(f"live-{plot}").chart.y_range.end == user.pane(f"recorded-{plot}").chart.y_range.end

    await user.set("Speed-up over", "one thread")
    assert points_in(user, "recorded-speedup")["y"].max() == pytest.approx(100)
    await user.open("Export")
    assert (await user.download("Speed-ups")).table["speedup"].tolist() == pytest.approx([0.5, 1, 1, 2, 40 / 36])
    await user.set("Repeats", 5)
    assert "The controls have changed" in user.summary
    assert len(stopwatch.calls) == 1


@on_a_loop
async def test_the_spread_of_a_ratio_pairs_the_extremes(stopwatch):
    user = await after_a_run()
    await user.open("Export")
    ratios = (await user.download("Speed-ups")).table[["low", "speedup", "high"]]
    assert ratios.to_numpy().tolist() == [[1, 1, 1], [0.5, 2, 8], [1, 4, 16]]


@pytest.mark.parametrize(
    ("on_gpu", "wrong", "words"),
    [
        ({10: 0.001, 1000: 0.1}, (), "beats all threads from the smallest size, 10 genes"),
        ({10: 5, 1000: 5}, (), "has no clear lead over all threads at 1,000 genes"),
        ({10: 0.1, 1000: 0.1}, [("GPU", 1000)], "has no clear lead over all threads at 10 genes"),
    ],
)
@on_a_loop
async def test_verdicts(stopwatch, on_gpu, wrong, words):
    stopwatch.points = table(HOST | {"GPU": on_gpu}, wrong=wrong)
    assert f"This machine: The GPU {words}" in (await after_a_run()).summary


@on_a_loop
async def test_a_wrong_answer_is_marked_and_earns_nothing(stopwatch):
    stopwatch.points = table(LAPTOP, wrong=[("all threads", 10)])
    user = await after_a_run()
    assert "This machine: a wrong answer at 1 point" in user.summary
    for pane in ("live-time", "live-speedup"):
        assert texts_of(user.figure(pane)).count("wrong") == 1
    await user.open("Points")
    assert user.tables[0].query("Answer != 'checked'")["Contestant"].tolist() == ["all threads"]
    await user.open("Price")
    await user.set("Size of the job", 10)
    await user.open("Export")
    assert set((await user.download("Prices")).table["run"]) == {"Recorded H100"}


@on_a_loop
async def test_prices_can_be_edited(stopwatch):
    user = await after_a_run()
    await user.open("Price")
    assert user.value("Size of the job") == "1,000 genes"
    await user.set("This machine's CPU", 7.7)
    assert user.tables[0]["Cost of 1,000 jobs"][0] == "77"
    await user.open("Export")
    costs = (await user.download("Prices")).table["cost_of_1000_jobs"]
    assert costs.tolist() == pytest.approx([77, 0.8 / 3.6, 0.4 / 3.6])


@on_a_loop
async def test_cancel_keeps_the_points_so_far(stopwatch):
    user = await half_way(stopwatch)
    await user.press("Cancel")
    assert "Measured 1 point" in user.summary
    assert "The run was cancelled" in user.summary
    assert len(user.app.result) == 1
    stopwatch.may_finish.set()
    assert len(await user.app.run()) == 5


@on_a_loop
async def test_sizes_that_are_typed_during_a_run_put_its_result_out_of_date(stopwatch):
    user = await half_way(stopwatch)
    await user.set("Sizes", "30 40", wait=False)
    stopwatch.may_finish.set()
    await user.settle()
    assert "before the change to “Sizes”" in user.summary


@on_a_loop
async def test_another_analysis_stops_the_race_and_drops_its_points(stopwatch):
    user = await half_way(stopwatch)
    await user.set("Sizes", "30 40", wait=False)
    await user.set("Analysis", "Virtual cell")
    assert user.app.result is None
    assert user.value("Sizes") == ""
    assert "100 particles" in user.summary


@on_a_loop
async def test_bad_input_is_named_and_erases_nothing():
    with pytest.raises(InputError, match="no analysis 'blast'"):
        SpeedupApp("blast")
    user = await after_a_run(analysis="epistasis", sizes=[8], repeats=1, max_seconds=60, device="cpu")
    await user.set("Sizes", 10**9)
    assert "A size in SNPs" in await user.press("Run", refused=True)
    assert len(points_in(user, "live-time")) == len(user.app.result) > 0


@on_a_loop
async def test_what_the_time_limit_left_out_is_named(stopwatch):
    user = await after_a_run(sizes=[10, 1000])
    assert "left out" not in user.summary
    stopwatch.points = table({"baseline": {10: 1}})
    await user.press("Run")
    assert "“one thread” and 1 size" in user.summary


@on_a_loop
async def test_sizes_as_people_type_them(stopwatch):
    user = await User.of(SpeedupApp())
    for text in ("ten", "0", "-5", "2.5", "nan", "inf", "100,200"):
        assert f"has '{text}'" in await user.set("Sizes", text, refused=True)
    await user.set("Sizes", " 300, 1e3;100 100 ")
    await user.press("Run")
    assert stopwatch.calls[0][1]["sizes"] == [100, 300, 1000]
