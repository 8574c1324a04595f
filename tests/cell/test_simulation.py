"""Results: their tables, saving and resuming, sweeps, and what is refused."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio import InputError, cell
from gpubio.cell import Box, Model, Species, reactions
from gpubio.cell.data import rate_laws
from gpubio.cell.data.components import Output
from gpubio.runtime.files.result_folders import Saved, read_saved, write_saved


def two_rooms(name="A"):
    regions = [Box("left", (0, 0, 0), (1, 2, 2)), Box("right", (1, 0, 0), (4, 2, 2))]
    species = [Species(name, count=400), Species("B", count=200, regions=["left"]), Species("C", regions=["left"])]
    steps = [reactions(f"{name} + B <-> C", 0.02, 1, name="binding")]
    return Model([*species, Species("L", concentration=10, clamped=True)], steps, regions=regions, dt=0.01, time=1)


def assert_same_tables(one, other):
    for table in (lambda r: r.levels(by_region=True), lambda r: r.particles(1), lambda r: r.first_passage):
        pd.testing.assert_frame_equal(table(one), table(other), check_exact=True, check_dtype=False)
    pd.testing.assert_frame_equal(one.reactions, other.reactions, check_dtype=False)
    pd.testing.assert_frame_equal(one.ode(), other.ode(), rtol=1e-5)


def test_tables():
    run = cell.simulate(two_rooms(), record_every=0.1, replicates=2)
    assert run.counts.columns.tolist() == ["replicate", "time", "A", "B", "C", "L"]
    assert run.counts["time"].tolist() == [tenth / 10 for tenth in range(11)] * 2
    assert run.counts.iloc[0].tolist() == [0, 0, 400, 200, 0, 96]
    by_region = run.levels(by_region=True).drop(columns="region").groupby(["replicate", "time"], as_index=False).sum()
    pd.testing.assert_frame_equal(by_region, run.counts)
    first = run.levels(units="nM", by_region=True).iloc[:2]
    np.testing.assert_allclose(first[["B", "L"]], [[200 / 4 / 0.602214076, 10], [0, 10]])
    assert run.ode(units="nM")["B"][0] == pytest.approx(first["B"][0])


def test_a_proposed_step_divides_the_interval_of_records():
    run = cell.simulate(dataclasses.replace(two_rooms(), dt=None), time=0.99, record_every=0.033)
    np.testing.assert_allclose(run.counts["time"], 0.033 * np.arange(31))


@pytest.mark.parametrize("pause_at", [0.3, 0.37])
def test_a_resumed_run_is_the_unbroken_one(device, tmp_path, pause_at):
    options = {"replicates": 2, "record_every": 0.1, "first_passage": {"C": 20, "B": 150}, "device": device}
    whole, begun = cell.simulate(two_rooms(), **options), cell.simulate(two_rooms(), time=pause_at, **options)
    loaded = gpubio.load(begun.save(tmp_path), device=device)
    assert_same_tables(loaded, begun)
    assert_same_tables(loaded.resume(1 - pause_at), whole)
    branched = loaded.resume(1 - pause_at, seed=1)
    assert branched.counts.query("time <= 0.3").equals(whole.counts.query("time <= 0.3"))
    assert not branched.counts.equals(whole.counts)


def test_a_resumed_run_keeps_the_reason_for_its_device():
    begun = cell.simulate(two_rooms(), time=0.1, device="auto")
    assert begun.resume(0.1).run.device["reason"] == begun.run.device["reason"]


def test_pausing_loses_nothing(device):
    options = {"replicates": 2, "record_every": 0.1, "frame_every": 0.5, "device": device}
    paused = cell.simulate(two_rooms(), pause=lambda: True, **options)
    assert (
        0 < paused.time == paused.counts["time"].max() == paused.frames["time"].max() == paused.ode()["time"].max() < 1
    )
    assert_same_tables(paused.resume(1 - paused.time), cell.simulate(two_rooms(), **options))


def test_rates_may_change_on_the_way():
    run = cell.simulate(two_rooms())
    later = run.resume(15, model=run.model.with_changes(knock_out="binding"))
    assert run.counts["C"].iloc[-1] > 20
    assert later.counts["C"].iloc[-1] == 0
    assert later.ode()["C"].iloc[-1] < 1e-3
    with pytest.raises(InputError, match="same species, reactions and geometry"):
        run.resume(1, model=run.model.with_volume(5))


def fed():
    """L is held at 100 molecules, and each makes an A ten times a second."""
    regions = [Box("left", (0, 0, 0), (1, 2, 2)), Box("right", (1, 0, 0), (4, 2, 2))]
    species = [Species("A"), Species("L", count=100, clamped=True), Species("M", count=8, clamped=True)]
    return Model(species, [reactions("L -> L + A", 10, name="making")], regions=regions, dt=0.01)


@pytest.mark.parametrize("changed_at", [0.3, 0.37])
def test_each_stretch_shows_the_clamped_level_that_held_then(device, tmp_path, changed_at):
    per_nanomolar, live = 16 * 0.602214076, {}
    raised = fed().with_changes(concentrations={"L": 400 / per_nanomolar})
    first = cell.simulate(fed(), time=changed_at, record_every=0.1, replicates=2, device=device)
    second = gpubio.load(first.resume(0.6 - changed_at, model=raised).save(tmp_path / "second"), device=device)
    third = second.resume(0.2).resume(
        0.2, model=raised.with_changes(knock_out="L"), progress=lambda update: live.update(update.early_results)
    )
    times = np.arange(11) / 10
    held = np.array([100] * 4 + [400] * 5 + [0] * 2)
    made = 1000 * np.minimum(times, changed_at) + 4000 * (np.clip(times, changed_at, 0.8) - changed_at)
    for run in (third, gpubio.load(third.save(tmp_path / "third"))):
        assert run.counts["L"].tolist() == held.tolist() * 2
        assert run.counts["M"].eq(8).all()
        assert run.levels(by_region=True)["L"].tolist() == np.outer(held, [0.25, 0.75]).ravel().tolist() * 2
        np.testing.assert_allclose(run.levels(units="nM")["L"], np.tile(held, 2) / per_nanomolar)
        np.testing.assert_allclose(run.ode()[["L", "A"]], np.c_[held, made], rtol=1e-6)
        assert (np.abs(run.counts["A"] - np.tile(made, 2)) <= 4.5 * np.sqrt(np.tile(made, 2))).all()
    assert live["counts"].equals(third.counts)
    assert live["ode"].equals(third.ode())


def test_events_stand_beside_the_rate_that_made_them(tmp_path):
    first = cell.simulate(fed(), time=0.2, record_every=0.1, replicates=3)
    second = first.resume(0.1, model=fed().with_changes(rates={"making": 30}))
    third = gpubio.load(second.save(tmp_path)).resume(0.2).resume(0.1, model=fed().with_changes(knock_out="making"))
    made = third.counts.groupby("time")["A"].mean()
    for run in (third, gpubio.load(third.save(tmp_path))):
        assert run.reactions[["since", "k"]].to_numpy().tolist() == [[0, 10], [0.2, 30], [0.5, 0]]
        np.testing.assert_allclose(run.reactions["events"], [made[0.2], made[0.5] - made[0.2], 0])
        np.testing.assert_allclose(run.ode()["A"], [0, 100, 200, 500, 800, 1100, 1100], rtol=1e-6)


def test_a_folder_without_clamped_levels_takes_those_of_its_model(tmp_path):
    run = cell.simulate(fed(), time=0.2, record_every=0.1)
    saved = read_saved(run.save(tmp_path / "new"), analyses=["cell"])
    arrays = {name: array for name, array in saved.arrays.items() if name != "state_clamps"}
    older = write_saved(Saved(saved.run, saved.tables, arrays), tmp_path / "older")
    later = gpubio.load(older).resume(0.1, model=fed().with_changes(knock_out="L"))
    assert later.counts["L"].tolist() == [100, 100, 100, 0]


def test_first_passage_is_the_first_step_at_the_level(device):
    run = cell.simulate(two_rooms(), replicates=3, first_passage={"C": 20, "B": 190, "A": 401}, device=device)
    found, counts = run.first_passage.pivot(index="replicate", columns="species", values="time"), run.counts
    assert found["C"].tolist() == counts[counts["C"] >= 20].groupby("replicate")["time"].min().tolist()
    assert found["B"].tolist() == counts[counts["B"] <= 190].groupby("replicate")["time"].min().tolist()
    assert found["A"].isna().all()


def test_frames_keep_rare_species_and_weigh_the_rest():
    model = Model([Species("many", count=50_000), Species("few", count=7)])
    frames = cell.simulate(model, time=1, frame_every=0.5, frame_particles=1000).frames
    assert frames["time"].unique().tolist() == [0, 0.5, 1]
    assert frames.groupby("id").size().eq(3).all()
    last = frames.query("time == 1").groupby("species", observed=True)["weight"]
    np.testing.assert_allclose(last.sum(), [50_000, 7], rtol=1e-5)
    assert 900 < last.size()["many"] < 1100
    assert last.size()["few"] == 7


def test_progress_shows_the_run_so_far_and_cancel_leaves_no_trajectory(tmp_path):
    seen = {}

    def stop(update):
        seen.update(update.early_results)
        if "counts" in seen:
            raise gpubio.Cancelled

    with pytest.raises(gpubio.Cancelled):
        cell.simulate(two_rooms(), trajectory=tmp_path / "run.pvd", progress=stop)
    assert seen["counts"].equals(cell.simulate(two_rooms()).counts.head(len(seen["counts"])))
    assert seen["frame"]["species"].isin(["A", "C"]).sum() == 400
    assert not list(tmp_path.iterdir())


def test_step_table_and_smoldyn_outputs(tmp_path):
    outputs = [
        Output("molcountheader", "../c.txt", 0, 0),
        Output("molcount", "../c.txt", 0, None, 0.5),
        Output("listmols", "run.json", None, None),
    ]
    run = cell.simulate(dataclasses.replace(two_rooms(), outputs=outputs), time=2)
    assert [path.name for path in run.write_smoldyn_outputs(tmp_path)] == ["c.txt", "run.json.txt"]
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "c.txt", sep=" "), run.counts.iloc[:, 1:])
    assert len((tmp_path / "run.json.txt").read_text().splitlines()) == len(run.particles())
    lines = run.write_step_table(tmp_path / "steps.txt").read_text().splitlines()
    assert lines[:2] == ["Step A B C L", "0 400 200 0 96"]
    assert [line.split()[0] for line in lines[1:]] == ["0", "100", "200"]


def test_each_point_of_a_sweep_is_its_own_run(device, tmp_path):
    options = {"replicates": 2, "first_passage": {"C": 5}, "device": device}
    swept = cell.sweep(two_rooms(), rates={"binding": [0.01, 0.03]}, concentrations={"A": [10, 20, 40]}, **options)
    assert swept.points.iloc[4].to_dict() == {"point": 4, "rate of binding": 0.03, "nM of A": 20}
    alone = cell.simulate(two_rooms().with_changes(rates={"binding": 0.03}, concentrations={"A": 20}), **options)
    loaded = gpubio.load(swept.save(tmp_path))
    np.testing.assert_array_equal(loaded.counts.query("point == 4").iloc[:, 1:], alone.counts)
    np.testing.assert_array_equal(loaded.first_passage.query("point == 4")["time"], alone.first_passage["time"])


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", "=cmd|x", 'a "b"'])
def test_names_stay_text(tmp_path, name):
    run = cell.simulate(two_rooms(name), first_passage={name: 390})
    assert "<script>" not in run._repr_html_() + cell.plan(run.model)._repr_html_()
    assert gpubio.load(run.save(tmp_path)).counts.equals(run.counts)
    assert "\t=" not in (tmp_path / "counts.tsv").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": 0}, "time is '0'"),
        ({"dt": float("nan")}, "dt is 'nan'"),
        ({"volume": -1}, "volume is '-1'"),
        ({"replicates": 0}, "replicates is '0'"),
        ({"selection": "best"}, "random, distance"),
        ({"first_passage": {"L": 1}}, "species that change"),
        ({"volume": 1e15}, r"the most is .* A volume of about"),
        ({"volume": 1e5, "replicates": 10**5}, "of memory"),
        ({"time": 1e9}, "allow_long"),
        ({"time": 1e9, "record_every": 0.01}, "Record less often"),
        ({"trajectory": "run.xyz"}, r"\.pvd"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        cell.simulate(two_rooms(), **options)


def test_a_model_that_explodes_is_refused():
    with pytest.raises(InputError, match="'A' grow without bound"):
        cell.simulate(Model([Species("A", count=9)], [reactions("A -> 2 A", 1)]), time=1000)


def test_a_damaged_snapshot_never_reaches_a_kernel(tmp_path):
    folder = cell.simulate(two_rooms()).save(tmp_path)
    np.save(folder / "state_particle_species.npy", np.load(folder / "state_particle_species.npy") + 9)
    with pytest.raises(InputError, match="damaged"):
        gpubio.load(folder)


@pytest.mark.parametrize(
    "text", ["__import__('os')", "[A].real", "[A] if 1 else 2", "exp(1, 2)", "(" * 500, "1e999", "[]"]
)
def test_a_law_is_only_arithmetic(text):
    with pytest.raises(InputError, match="Cannot read the law"):
        rate_laws.compile_law(text, {"A": 0})


def test_kernels_run_every_operation_of_a_law(device):
    law = "1e4 * (2 + sin(time) - -exp(-[A] / 50) + ln([A]) * min(1, 2) / max(3, 2 ^ 2))"
    model = Model([Species("A", count=60), Species("B", diffusion=0)], [reactions("0 -> B", law=law)])
    run = cell.simulate(model, time=2, dt=0.002, device=device)
    level = 60 / 0.602214076
    wanted = 1e4 * 0.602214076 * (2 * (2 + np.exp(-level / 50) + np.log(level) / 4) + 1 - np.cos(2))
    assert run.ode()["B"].iloc[-1] == pytest.approx(wanted, rel=1e-6)
    assert run.counts["B"].iloc[-1] == pytest.approx(wanted, abs=4.5 * np.sqrt(wanted))
