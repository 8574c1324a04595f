"""The virtual cell app's behaviour, without a browser."""

import re

import k3d
import numpy as np
import pandas as pd
import pytest

from gpubio import InputError, cell
from gpubio_widgets import CellApp
from gpubio_widgets.plots.base import theme
from tests.cell.biomodels import counts_over_time
from tests.cell.test_sbml import sbml, unit
from tests.plots.checking import texts_of
from tests.widgets.driving import User, on_a_loop, until, widgets_in

BINDING = cell.example("binding", volume=1)
NO_TIME = "Regions\n0 0 0 0 1 1 1\nReagents\nA, 1, 100, 0\nReactions\nA = 0, 0.01\n"
COLOURS_OF_A_B_C = (theme.SKY, theme.GREEN, theme.VERMILION)


async def after_a_run(model=BINDING, **options):
    user = await User.of(CellApp(model, **{"device": "cpu", "time": 2} | options))
    await user.press("Run")
    return user


def dots(user):
    """The number of particles of each colour in the 3D view."""
    (scene,) = (each for each in widgets_in(user.app) if isinstance(each, k3d.Plot))
    return {f"#{one.color:06x}": len(one.positions) for one in scene.objects if one.shader == "flat"}


def mean_of(user, species):
    return user.app.result.counts.groupby("time")[species].mean()


async def assert_the_code_reproduces(user, model=BINDING):
    made = await user.run_python(model=model)
    pd.testing.assert_frame_equal(made["run"].counts, user.app.result.counts)
    await user.open("Cell")


@on_a_loop
@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
async def test_every_tab_download_and_call_of_the_example():
    user = await after_a_run(None, volume=4, seed=2)
    assert sum(dots(user).values()) == len(user.app.result.particles())
    pages = await user.open_every_tab()
    assert "total is per 4 µm³" in pages["Regions"]
    assert "Continue the run to time the rest" in pages["First passage"]
    for label in user.downloads:
        assert (await user.download(label)).content
    await assert_the_code_reproduces(user)


@on_a_loop
async def test_the_round_cell_opens_with_a_short_run_in_which_stat1_reaches_the_nucleus():
    user = await User.of(CellApp(device="cpu"))
    assert "90,000 steps" in user.summary
    await user.open("Plan")
    assert user.tables[0]["Verdict"].isin(["ok", "note"]).all()
    model = cell.example("jak_stat_spatial")
    nuclear = counts_over_time(model, np.array([0, 900]))[:, ["pSTAT1n" in one.name for one in model.species]]
    assert nuclear[0].sum() == 0
    assert nuclear[1].sum() > 300
    for example, seconds, steps in (("A + B ⇌ C", "", "1,000"), ("JAK-STAT in a cell", "900", "90,000")):
        await user.set("Example", example)
        assert user.value("Time (s)") == seconds
        assert f"for {steps} steps" in user.summary


@on_a_loop
async def test_every_tab_before_a_run_and_with_nothing_chosen():
    user = await User.of(CellApp(NO_TIME, device="cpu"))
    await user.open_every_tab()
    assert "Press Run." in user.summary
    assert user.control("Time step (s)").placeholder.endswith("proposed")
    assert (await user.app.run()).time == 100
    await user.set("Species", ())
    pages = await user.open_every_tab()
    assert all("Choose a species under Show" in pages[title] for title in ("Cell", "Density", "Regions"))


@on_a_loop
async def test_the_slider_and_the_units_change_only_what_is_shown():
    user = await after_a_run()
    assert dots(user)[theme.VERMILION] == user.app.result.counts.query("replicate == 0")["C"].iloc[-1]
    await user.set("Frame", 0)
    assert [dots(user)[colour] for colour in COLOURS_OF_A_B_C] == [250, 250, 0]
    await user.set("Units", "molecules")
    assert "Molecules" in texts_of(user.figure("curves"))
    await user.open("Density")
    await user.set("Of", "B")
    assert "B, at 0 s" in texts_of(user.figure("density"))
    assert not user.app.is_out_of_date


@on_a_loop
async def test_changes_apply_from_now_on_or_from_the_start():
    user = await after_a_run()
    app = user.app
    before = app.result
    await user.set("Knock out", "binding")
    await user.set("Change rate of", "binding reverse")
    await user.set("to (1/s)", 5)
    assert app.result is before
    assert user.is_dimmed
    assert "“Knock out”" in user.summary
    await user.press("Continue")
    assert mean_of(user, "C")[2] > 100 > 2 > mean_of(user, "C")[4]
    assert not app.is_out_of_date
    assert "From 0 s, the model has its own rates. From 2 s, binding is knocked out and" in user.summary
    await assert_the_code_reproduces(user)
    await user.press("Rerun at dt/2")
    assert (app.result.time, app.result.run.parameters["dt"], user.value("Time step (s)")) == (4, 0.005, "0.005")
    assert "dt = 0.01 s" in texts_of(user.figure("curves"))
    assert not app.is_out_of_date
    await assert_the_code_reproduces(user)
    assert (await app.run()).counts["C"].max() == 0
    await user.press("Undo the changes")
    assert app.is_out_of_date
    assert (await app.run()).model == BINDING


@on_a_loop
async def test_what_continue_cannot_apply_stays_marked():
    user = await after_a_run()
    await user.set("Replicates", 3)
    await user.set("Time (s)", 1)
    await user.press("Continue")
    assert (user.app.result.time, user.app.result.run.parameters["replicates"]) == (3, 2)
    assert "the change to “Replicates”." in user.summary


@on_a_loop
async def test_a_clamped_ligand_can_be_washed_out():
    species = [cell.Species("L", count=100, clamped=True), cell.Species("R", count=100), cell.Species("LR")]
    user = await after_a_run(cell.Model(species, cell.reactions("L + R <-> LR", 0.1, 5), dt=0.005))
    await user.set("Knock out", "L")
    await user.press("Continue")
    assert mean_of(user, "LR")[2] > 40 > 2 > mean_of(user, "LR")[4]
    await user.set("Species", ("L",))
    await user.set("Units", "molecules")
    for curve in (user.figure("curves").get(1), user.figure("curves").get(2)):
        times, levels = curve.dframe().dropna().to_numpy().T
        np.testing.assert_allclose(levels, np.where(times <= 2, 100, 0))


@on_a_loop
async def test_pause_keeps_a_run_and_cancel_returns_to_it():
    app = CellApp(BINDING, device="cpu", time=1e5, allow_long=True)
    user = await User.of(app)

    async def press_and_wait_until_under_way(label):
        await user.press(label, wait=False)
        await until(lambda: not user.control("Pause").disabled)

    await press_and_wait_until_under_way("Run")
    await until(lambda: user.figure("curves") is not None and any(dots(user).values()))
    await user.press("Pause")
    paused = app.result
    assert 0 < paused.time < 1e5
    assert "Paused" in user.summary
    await assert_the_code_reproduces(user)
    await press_and_wait_until_under_way("Continue")
    await until(lambda: "Paused" not in user.summary)  # it waits a moment, so that a short run does not flicker
    await user.press("Cancel")
    assert app.result is paused
    assert "Paused" in user.summary
    await press_and_wait_until_under_way("Continue")
    await user.press("Pause")
    assert app.result.time > paused.time
    assert f"with {1e5 - app.result.time:,.6g} s to go" in user.summary
    await user.press("Rerun at dt/2")
    assert f"with {1e5 - app.result.time:,.6g} s to go" in user.summary


@on_a_loop
async def test_an_example_drops_the_run_and_the_experiment():
    user = await after_a_run(knock_out="A", first_passage={"C": 5})
    for example in ("morphogen gradient", "A + B ⇌ C"):
        await user.open("Cell")
        await user.set("Example", example)
        assert user.app.result is None
        assert not any(dots(user).values())
        await user.press("Run")
        await user.open_every_tab()
    assert user.app.result.first_passage["time"].notna().all()


@on_a_loop
@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
async def test_a_run_of_another_experiment_is_neither_done_nor_downloaded():
    user = await after_a_run(None, volume=4)

    async def assert_out_of_date(control):
        assert "Done" not in user.summary
        assert f"before the change to “{control}”" in user.summary
        await user.open("Cell")
        assert user.is_dimmed
        await user.open("Export")
        for label in user.downloads:
            assert "The controls have changed" in await user.download(label, refused=True)
        await user.open("Cell")

    await user.set("Knock out", "IFN")
    await assert_out_of_date("Knock out")
    await user.press("Undo the changes")
    assert "Done" in user.summary
    assert not user.is_dimmed
    await user.set("Change rate of", "transcription")
    assert "Done" in user.summary
    await user.set("to (× its law)", 0.5)
    await assert_out_of_date("Change rate of")
    await user.press("Run")
    assert "From 0 s, transcription has the rate 0.5." in user.summary
    await user.press("Undo the changes")
    await assert_out_of_date("Change rate of")


@on_a_loop
async def test_another_model_drops_the_edits_even_if_it_has_their_names():
    user = await after_a_run(knock_out="B", rates={"binding": 1e-3}, first_passage={"A": 5}, volume=2, replicates=3)
    await user.upload("Model", {"decay.txt": NO_TIME.replace("Reactions", "B, 1, 9, 0\nReactions").encode()})
    assert not user.sees("Undo the changes")
    assert [user.value(label) for label in ("Time the first", "Volume (µm³)", "Time (s)")] == ["nothing", "", ""]
    assert "Time (s), Volume (µm³), knock-outs, rates, first passage." in user.summary
    await user.press("Run")
    assert mean_of(user, "B")[0] > 0
    assert user.app.result.run.parameters["replicates"] == 3
    await assert_the_code_reproduces(user)


@on_a_loop
async def test_a_wrong_file_is_refused_at_once_and_the_same_model_keeps_its_edits():
    user = await after_a_run()
    await user.upload("Model", {"decay.txt": NO_TIME.encode()})
    await user.set("Knock out", "A")
    await user.set("Time (s)", 3)
    await user.press("Run")
    for name, content, verdict in (
        ("status.csv", b"ID,sick\na,1\nb,0\n", "status.csv"),
        ("proteins.fa", b">one\nMKVLAAGIVGLLLAQW\n", "FASTA"),
        ("broken.txt", NO_TIME.replace("A = 0", "Z = 0").encode(), "line 6"),
    ):
        assert verdict in await user.upload("Model", {name: content}, refused=True)
        assert "Done" not in user.summary
        assert user.control("Continue").disabled
    await user.upload("Model", {"decay.txt": NO_TIME.encode()})
    assert "A is knocked out." in user.sidebar_text
    assert user.value("Time (s)") == "3"


@on_a_loop
async def test_an_edited_file_keeps_the_edits_that_it_still_has_names_for(tmp_path):
    path = tmp_path / "decay.txt"
    path.write_text(NO_TIME.replace("Reactions", "B, 1, 9, 0\nReactions"))
    user = await after_a_run(path, knock_out=["A", "B"])
    path.write_text(NO_TIME)
    await user.press("Run")
    assert "A is knocked out." in user.sidebar_text
    assert "B is knocked out." not in user.sidebar_text


@on_a_loop
async def test_an_sbml_model_is_shown_by_its_names():
    text = sbml("cell * (k * A - h * B)", a='name="free ERK"').replace(
        'id="r"', 'id="reaction_0000001" name="ERK binds"'
    )
    user = await after_a_run(text, volume=1)
    await user.set("Knock out", "ERK binds")
    await user.set("Change rate of", "ERK binds reverse")
    await user.set("to (1/s)", 3)
    assert "ERK binds is knocked out. ERK binds reverse has the rate 3." in user.sidebar_text
    await user.set("Time step (s)", 1)
    await user.press("Run", refused=True)
    assert "'ERK binds reverse'" in user.error
    await user.set("Time step (s)", 0.1)
    await user.press("Run")
    assert "free ERK" in user.html
    pages = await user.open_every_tab()
    assert "reaction_0000001" in pages.pop("Export")
    assert "reaction_0000001" not in "".join([*pages.values(), user.summary, user.sidebar_text])
    assert "free ERK -&gt; B" in pages["Plan"]
    names = (await user.download("Names of the ids")).table
    assert names.set_index("id")["name"]["reaction_0000001"] == "ERK binds"
    await assert_the_code_reproduces(user, text)


@on_a_loop
async def test_a_part_says_so_and_long_names_stay_apart():
    names = [f"phosphorylated_receptor_{number}_complex_in_the_cytoplasm" for number in range(9)]
    user = await after_a_run(cell.Model([cell.Species(name, count=1000) for name in names]), dt=0.1)
    assert "The curves cover 7 of the 9 species." in user.text
    assert "This is the first replicate. Its 9,000 molecules are thinned" in user.text
    labels = user.control("Species").options
    assert all(f"_{number}_" in label and len(label) <= 24 for number, label in enumerate(labels))
    await user.set("Species", labels)
    await user.set("Cut open", True)
    assert "Only the first 7 of the 9 that are chosen" in user.text
    assert "the middle 25% of the first replicate" in user.text
    await user.set("Species", labels[8:])
    await user.open("Density")
    assert any("_8_" in text for text in texts_of(user.figure("density")))


@on_a_loop
@pytest.mark.parametrize(
    ("options", "control"),
    [
        ({"dt": 5}, "Time step (s)"),
        ({"time": 1e9}, "Allow a run of over an hour"),
        ({"units": "nM"}, "SBML levels in"),
        ({"volume": 1e9}, "Volume (µm³)"),
        ({"rates": {"Z": 1}}, "Change rate of"),
        ({"replicates": 0}, "Replicates"),
        ({"knock_out": "Z"}, "Knock out"),
        ({"first_passage": {"Z": 1}}, "Time the first"),
    ],
)
async def test_messages_name_controls(options, control):
    user = User(CellApp(BINDING, device="cpu", **options))
    with pytest.raises(InputError):
        await user.app.run()
    message = await user.settle(refused=True)
    assert f"“{control}”" in message
    assert not re.search(r"--\w|\w=", message)


@on_a_loop
@pytest.mark.parametrize(
    ("options", "message"),
    [({"dt": 5, "time": 10}, "proposed step"), ({"time": "x"}, "Time"), ({"knock_out": "Z"}, "'Z'")],
)
async def test_bad_input_is_shown_in_place(options, message):
    app = CellApp(BINDING, device="cpu", **options)
    with pytest.raises(InputError, match=message):
        await app.run()
    assert message in await User(app).settle(refused=True)
    assert app.result is None


@on_a_loop
async def test_the_plan_of_a_run_that_would_be_refused_can_be_read():
    user = await User.of(CellApp(BINDING, device="cpu", dt=5))
    await user.open("Plan")
    checks, reactions = user.tables
    assert "refused" in set(checks["Verdict"])
    assert list(reactions["Reaction"]) == ["binding", "binding reverse"]


@on_a_loop
async def test_names_stay_text():
    name = "<img src=x>"
    model = cell.Model(
        [cell.Species(name, count=20)],
        [cell.Reaction((name,), (), 1, name=f"{name} decay")],
        regions=[cell.Box(f"{name} box", (0, 0, 0), (1, 1, 1))],
        name=name,
    )
    user = await after_a_run(model, first_passage={name: 10}, rates={f"{name} decay": 2})
    pages = "".join((await user.open_every_tab()).values())
    assert "&lt;img" in pages
    assert "<img" not in pages
    assert name in user.summary
    assert f"{name} decay has the rate 2." in user.sidebar_text


@on_a_loop
async def test_the_unit_of_an_sbml_file_can_be_named():
    text = sbml("cell * k * A", substance="", size=1e-18)
    user = await after_a_run(text, units="uM")
    assert user.app.result.counts["A"][0] == 60
    await assert_the_code_reproduces(user, text)


@on_a_loop
async def test_a_well_mixed_method_has_no_positions_and_is_overlaid_with_the_others():
    user = await after_a_run(method="gillespie", time=0.5)
    assert not any(map(user.sees, ("Time step (s)", "Cut open", "Frame")))
    assert user.control("Rerun at dt/2").disabled
    await user.set("Knock out", "binding")
    await user.press("Continue")
    await assert_the_code_reproduces(user)
    assert "Only particles have positions" in (await user.open_every_tab())["Density"]
    await user.open("Methods")
    await user.press("Add particles")
    assert "particles: mean ± sd of 2 runs" in texts_of(user.figure("methods"))
    times, free = user.figure("methods").get(1).array().T
    assert (free[times == 1] > free[times == 0.5]).tolist() == [True, True]


@on_a_loop
@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
async def test_a_model_that_has_only_an_ode_opens_as_that_in_its_own_units():
    days = unit("time", '<unit kind="second" multiplier="86400"/>')
    text = sbml(units=days).replace('species="B"/>', 'species="B" stoichiometry="0.5"/>')
    user = await User.of(CellApp(text, device="cpu"))
    assert (user.value("Method"), user.value("Units")) == ("ODE", "the model's own")
    assert "This model runs only as an ODE." in user.summary
    assert user.control("Time (s)").placeholder == "100 days, assumed"
    await user.set("Time (s)", "3 days")
    await user.press("Run")
    assert "Time (days)" in texts_of(user.figure("curves"))
    assert "runs only as an ODE" in (await user.open_every_tab())["Methods"]
    assert (await user.download("In the model's units")).table["time"].max() == 3
    await user.upload("Model", {"nominal.xml": sbml().encode()})
    assert user.value("Method") == "particles"
    assert "1 µm³ is assumed. That makes 75 molecules" in user.summary
