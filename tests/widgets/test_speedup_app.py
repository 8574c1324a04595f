"""The speed-up app's behaviour, without a browser. Most tests stand made-up times in for the stopwatch."""

import asyncio
import html
import io
import re
import threading

import pandas as pd
import pytest

from gpubio import InputError, bench
from gpubio.runtime.jobs.progress import Update
from gpubio_widgets import SpeedupApp
from gpubio_widgets.apps.speedup.comparison import speedups
from gpubio_widgets.apps.speedup.controls import TITLES, read_sizes
from gpubio_widgets.apps.speedup.shown import LIVE, RECORDED, left_out, verdict
from gpubio_widgets.shell import theme
from gpubio_widgets.shell.downloads import file_of
from tests.widgets.driving import on_a_loop, settle, visit_every_tab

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
        self.points, self.calls, self.may_finish = table(LAPTOP, "Laptop"), [], threading.Event()
        self.may_finish.set()

        def curves(analysis, *, progress=None, **options):
            self.calls.append((analysis, options))
            while not self.may_finish.wait(0.01):
                progress(Update("timing", 0, False, {"curves": self.points.head(1)}))
            return self.points

        curves.__kwdefaults__ = bench.curves.__kwdefaults__
        monkeypatch.setattr(bench, "curves", curves)
        monkeypatch.setattr(bench, "recorded", lambda analysis: table(HOST | CARD, analysis=analysis))


@pytest.fixture
def stopwatch(monkeypatch):
    made = Stopwatch(monkeypatch)
    yield made
    made.may_finish.set()


def layer(app, run, measure, number):
    return pd.DataFrame(app._curves.panes[run, measure].figure.renderers[number].data_source.data)


def downloaded(app, label):
    return pd.read_csv(io.BytesIO(file_of(app._export.downloads[label].export())[1]), sep="\t")


async def half_way(stopwatch):
    stopwatch.may_finish.clear()
    app = SpeedupApp()
    app._runner.run_button.click()
    async with asyncio.timeout(60):
        while app.result is None:
            await asyncio.sleep(0.02)
    return app


@on_a_loop
async def test_a_real_race_and_the_call_that_repeats_it():
    app = SpeedupApp("epistasis", sizes=[8, 12], repeats=1, max_seconds=60, device="cpu")
    curves = await app.run()
    assert curves is app.result
    assert curves["is_right"].all()
    assert len(layer(app, LIVE, "time", 1)) == len(curves) >= 4
    await visit_every_tab(app)
    exec(html.unescape(re.sub("</?pre>", "", app._export.call.value)), scope := {})
    pd.testing.assert_frame_equal(scope["curves"][["size", "contestant"]], curves[["size", "contestant"]])


@on_a_loop
async def test_every_analysis_opens_before_any_run():
    app = SpeedupApp()
    assert set(TITLES) == set(bench.workloads()["analysis"])
    for analysis in TITLES:
        app._sidebar.analysis.value = analysis
        await visit_every_tab(app)
        assert len(layer(app, RECORDED, "time", 1)) == len(bench.recorded(analysis))
    assert app.result is None
    with pytest.raises(InputError, match="Press Run"):
        downloaded(app, "Times")


@on_a_loop
async def test_each_machine_is_labelled_and_divided_by_its_own_times(stopwatch):
    app = SpeedupApp()
    await app.run()
    assert "Laptop; gpubio 9.9" in app._curves.headings[LIVE].value
    assert "Big &lt;b&gt;box&lt;/b&gt;; gpubio 9.9" in app._curves.headings[RECORDED].value
    assert layer(app, LIVE, "speedup", 1)["y"].tolist() == [1, 2, 4]
    assert layer(app, RECORDED, "speedup", 1)["y"].max() == pytest.approx(1000)
    assert "Recorded H100: The GPU overtakes all threads at about 100 genes" in app._summary.value
    assert layer(app, RECORDED, "time", 0).query("colour == @theme.ORANGE")["x0"].item() == pytest.approx(100)
    assert theme.ORANGE not in set(layer(app, LIVE, "time", 0)["colour"])

    app._sidebar.against.value = "one thread"
    await settle(app)
    assert downloaded(app, "Speed-ups")["speedup"].tolist() == pytest.approx([0.5, 1, 1, 2, 40 / 36])
    app._sidebar.options["repeats"].value = 5
    await settle(app)
    assert "The controls have changed" in app._summary.value
    assert len(stopwatch.calls) == 1


def test_the_spread_of_a_ratio_pairs_the_extremes():
    ratios = speedups(table(LAPTOP)).set_index("contestant")[["low", "speedup", "high"]]
    assert ratios.to_numpy().tolist() == [[1, 1, 1], [0.5, 2, 8], [1, 4, 16]]


@pytest.mark.parametrize(
    ("on_gpu", "wrong", "words"),
    [
        ({10: 0.001, 1000: 0.1}, (), "from the smallest size, 10 genes"),
        ({10: 5, 1000: 5}, (), "has no clear lead over all threads at 1,000 genes"),
        ({10: 0.1, 1000: 0.1}, [("GPU", 1000)], "has no clear lead over all threads at 10 genes"),
    ],
)
def test_verdicts(on_gpu, wrong, words):
    assert words in verdict(table(HOST | {"GPU": on_gpu}, wrong=wrong), "genes")


@on_a_loop
async def test_a_wrong_answer_is_marked_and_earns_nothing(stopwatch):
    stopwatch.points = table(LAPTOP, wrong=[("all threads", 10)])
    app = SpeedupApp()
    await app.run()
    assert "This machine: a wrong answer at 1 point" in app._summary.value
    for measure in ("time", "speedup"):
        assert layer(app, LIVE, measure, 1).query("shape == 'x'")["contestant"].tolist() == ["all threads"]
    await visit_every_tab(app)
    assert app._points.widget.value.count("WRONG") == 1
    app._price.size.value = 10
    assert set(downloaded(app, "Prices")["run"]) == {RECORDED}


@on_a_loop
async def test_prices_can_be_edited(stopwatch):
    app = SpeedupApp()
    await app.run()
    app._open(app._price)
    await settle(app)
    assert app._price.size.value == 1000
    app._price.prices[LIVE, "all threads"].value = 7.7
    await settle(app)
    assert "<td>77</td>" in app._price.text.value
    assert downloaded(app, "Prices")["cost_of_1000_jobs"].tolist() == pytest.approx([77, 0.8 / 3.6, 0.4 / 3.6])


@on_a_loop
async def test_cancel_keeps_the_points_so_far(stopwatch):
    app = await half_way(stopwatch)
    assert len(layer(app, LIVE, "time", 1)) == 1
    app._runner.cancel_button.click()
    await settle(app)
    await settle(app)
    assert "Stopped after 1 point" in app._summary.value
    assert len(app.result) == 1
    stopwatch.may_finish.set()
    assert len(await app.run()) == 5


@on_a_loop
async def test_another_analysis_stops_the_race_and_drops_its_points(stopwatch):
    app = await half_way(stopwatch)
    app._sidebar.sizes.value = "30 40"
    app._sidebar.analysis.value = "cell"
    await settle(app)
    await settle(app)
    assert app.result is None
    assert app._sidebar.sizes.value == ""
    assert "100 particles" in app._summary.value


@on_a_loop
async def test_bad_input_is_named():
    with pytest.raises(InputError, match="no analysis 'blast'"):
        SpeedupApp("blast")
    app = SpeedupApp("epistasis", sizes=[10**9], device="cpu")
    with pytest.raises(InputError, match="A size in SNPs"):
        await app.run()
    assert "A size in SNPs" in app._runner.message.value


def test_what_the_time_limit_left_out_is_named():
    assert left_out(table(LAPTOP), [10, 1000]) == ""
    assert "“one thread” and 1 size" in left_out(table({"baseline": {10: 1}}), [10, 1000])


def test_sizes_as_people_type_them():
    assert read_sizes(" 300, 1e3;100 100 ") == [100, 300, 1000]
    for text in ("ten", "0", "-5", "2.5", "nan", "inf", "100,200"):
        with pytest.raises(InputError, match=re.escape(text)):
            read_sizes(text)
