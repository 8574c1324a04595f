"""The virtual cell app's behaviour, without a browser."""

import numpy as np
import pandas as pd
import pytest

from gpubio import InputError, cell
from gpubio_widgets import CellApp
from gpubio_widgets.apps.cell import groups, plots
from gpubio_widgets.shell.downloads import file_of
from tests.cell.biomodels import counts_over_time
from tests.cell.test_sbml import sbml
from tests.widgets.driving import on_a_loop, settle, until, visit_every_tab, widgets_in

BINDING = cell.example("binding", volume=1)
NO_TIME = "Regions\n0 0 0 0 1 1 1\nReagents\nA, 1, 100, 0\nReactions\nA = 0, 0.01\n"


async def started(model=BINDING, **options):
    app = CellApp(model, **{"device": "cpu", "time": 2} | options)
    await app.run()
    await settle(app)
    return app


async def press(app, button):
    button.click()
    await settle(app)


def drawn(app):
    return {colour: len(cloud.positions) for colour, cloud in app._cell.scene.clouds.items()}


def assert_the_code_reproduces(app, model=BINDING):
    made = {"model": model}
    exec(app._export._code(), made)
    pd.testing.assert_frame_equal(made["run"].counts, app.result.counts)


@on_a_loop
@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
async def test_every_tab_download_and_call_of_the_example():
    app = await started(None, volume=4, seed=2)
    assert sum(drawn(app).values()) == len(app.result.particles())
    await visit_every_tab(app)
    regions = next(view for view in app._views if view.title == "Regions")
    assert "total is per 4 µm³" in regions._table.value
    assert all(file_of(download.export())[1] for download in app._export.downloads.values())
    assert_the_code_reproduces(app)


@on_a_loop
async def test_the_round_cell_opens_with_a_short_run_in_which_stat1_reaches_the_nucleus():
    app = CellApp(device="cpu")
    await settle(app)
    plan = app._shown.plan.scheme
    assert plan.time == 900
    assert plan.checks["verdict"].isin(["ok", "note"]).all()
    nuclear = counts_over_time(plan.model, np.array([0, plan.time]))[
        :, ["pSTAT1n" in s.name for s in plan.model.species]
    ]
    assert nuclear[0].sum() == 0
    assert nuclear[1].sum() > 300
    for example, seconds in (("binding", 10), ("jak_stat_spatial", 900)):
        app._sidebar.example.value = example
        await settle(app)
        assert app._shown.plan.scheme.time == seconds


@on_a_loop
async def test_every_tab_before_a_run_and_with_nothing_chosen():
    app = CellApp(NO_TIME, device="cpu")
    await visit_every_tab(app)
    assert "Press Run." in app._summary.value
    assert app._sidebar.numbers["dt"].placeholder.endswith("proposed")
    assert (await app.run()).time == 100
    app._sidebar.shown.value = ()
    await visit_every_tab(app)


@on_a_loop
async def test_the_slider_shows_earlier_frames():
    app = await started()
    assert drawn(app)[groups.COLOURS[2]] == app.result.counts.query("replicate == 0")["C"].iloc[-1]
    app._timeline.slider.value = 0
    await settle(app)
    assert [drawn(app)[colour] for colour in groups.COLOURS[:3]] == [250, 250, 0]


@on_a_loop
async def test_changes_apply_from_now_on_or_from_the_start():
    app = await started()
    before, experiment = app.result, app._sidebar.experiment
    experiment.knock_out.value, experiment.reaction.value = "binding", "binding reverse"
    await settle(app)
    experiment.rate.value = "5"
    await settle(app)
    assert app.result is before
    await press(app, app._continue)
    bound = app.result.counts.groupby("time")["C"].mean()
    assert bound[2] > 100 > 2 > bound[4]
    assert_the_code_reproduces(app)
    await press(app, app._halve)
    assert (app.result.time, app.result.run.parameters["dt"], app._shown.run.coarser[0]) == (4, 0.005, 0.01)
    assert_the_code_reproduces(app)
    assert (await app.run()).counts["C"].max() == 0
    await press(app, experiment.undo)
    assert (await app.run()).model == BINDING


@on_a_loop
async def test_a_clamped_ligand_can_be_washed_out():
    species = [cell.Species("L", count=100, clamped=True), cell.Species("R", count=100), cell.Species("LR")]
    app = await started(cell.Model(species, cell.reactions("L + R <-> LR", 0.1, 5), dt=0.005))
    app._sidebar.experiment.knock_out.value = "L"
    await press(app, app._continue)
    bound = app.result.counts.groupby("time")["LR"].mean()
    assert bound[2] > 40 > 2 > bound[4]
    for table in (app._shown.run.counts, app._shown.run.ode):
        np.testing.assert_allclose(table["L"], np.where(table["time"] <= 2, 100, 0))


@on_a_loop
async def test_pause_keeps_a_run_and_cancel_returns_to_it():
    app = CellApp(BINDING, device="cpu", time=1e5, allow_long=True)
    app._runner.run_button.click()
    await until(lambda: not app._pause.disabled)
    await press(app, app._pause)
    paused = app.result
    assert 0 < paused.time < 1e5
    assert "Paused" in app._summary.value
    assert_the_code_reproduces(app)
    app._continue.click()
    await until(lambda: app.result is None)
    await press(app, app._runner.cancel_button)
    await until(lambda: app.result is paused)
    app._continue.click()
    await press(app, app._pause)
    assert app.result.time + app._shown.run.seconds_left == pytest.approx(1e5)
    assert app.result.time > paused.time


@on_a_loop
async def test_another_model_drops_the_run_and_the_names_of_the_last():
    app = await started(knock_out="A", first_passage={"C": 5})
    for example in ("gradient", "binding"):
        app._open(app._cell)
        app._sidebar.example.value = example
        await settle(app)
        assert app.result is None
        assert not any(drawn(app).values())
        await app.run()
        await visit_every_tab(app)
    assert app.result.first_passage["time"].notna().all()


@on_a_loop
@pytest.mark.parametrize(("options", "message"), [({"dt": 5, "time": 10}, "proposed step"), ({"time": "x"}, "Time")])
async def test_bad_input_is_shown_in_place(options, message):
    app = CellApp(BINDING, device="cpu", **options)
    with pytest.raises(InputError, match=message):
        await app.run()
    assert message in app._runner.message.value
    assert app.result is None


@on_a_loop
async def test_names_stay_text():
    name = "<img src=x>"
    model = cell.Model(
        [cell.Species(name, count=20)],
        [cell.Reaction((name,), (), 1, name=f"{name} decay")],
        regions=[cell.Box(f"{name} box", (0, 0, 0), (1, 1, 1))],
        name=name,
    )
    app = await started(model, first_passage={name: 10}, rates={f"{name} decay": 2})
    await visit_every_tab(app)
    pages = "".join(each.value for each in widgets_in(app) if type(each).__name__ == "HTML")
    assert "&lt;img" in pages
    assert "<img" not in pages


def test_the_density_of_an_even_spread_is_its_count_over_its_volume():
    model = cell.Model([cell.Species("A", count=48_000)], bounds=((0, 0, 0), (4, 2, 3)))
    frames = cell.simulate(model, time=1, dt=0.5, frame_every=0.5, device="cpu").frames
    plot = plots.density_slice(model, [one for _, one in frames.groupby("time")], groups.Group(["A"], ""), "y")
    assert np.mean(plot.get(0).data) == pytest.approx(2000, rel=0.05)


@on_a_loop
async def test_the_unit_of_an_sbml_file_can_be_named():
    text = sbml("cell * k * A", substance="", size=1e-18)
    app = await started(text, units="uM")
    assert app.result.counts["A"][0] == 60
    assert_the_code_reproduces(app, text)
