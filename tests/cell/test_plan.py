"""A plan is what ``simulate`` runs, and can be looked at, estimated and run on its own."""

import dataclasses
import inspect
import subprocess
import sys

import pytest

from gpubio import InputError, cell
from gpubio.cell.examples.warm_up import warm_up

BINDING = cell.example("binding", volume=1)


def test_it_takes_every_keyword_of_simulate():
    assert inspect.signature(cell.plan).parameters == inspect.signature(cell.simulate).parameters


def test_it_runs_as_often_as_asked_and_gives_what_simulate_does(device):
    model = dataclasses.replace(BINDING, dt=None)
    options = {"time": 0.99, "record_every": 0.033, "replicates": 3, "frame_every": 0.5, "seed": 4, "device": device}
    plan = cell.plan(model, **options)
    direct = cell.simulate(model, **options)
    assert plan.estimate().size == f"3 runs of up to 500 particles for {round(0.99 / plan.dt)} steps"
    for run in (plan.run(), plan.run()):
        assert run.run.parameters == direct.run.parameters
        assert run.run.notes == plan.notes
        assert list(run.run.seconds) == ["planning", "ODE", "placing particles", "simulating", "collecting particles"]
        assert run.counts.equals(direct.counts)
        assert run.frames.equals(direct.frames)
    assert (plan.dt, plan.record_every) == (direct.run.parameters["dt"], 0.033)


def test_a_plan_that_is_refused_can_be_looked_at():
    plan = cell.plan(BINDING, dt=5)
    assert not plan.can_run
    assert "refused" in set(plan.checks["verdict"])
    assert plan.proposed_dt < 5
    assert "binding reverse" in repr(plan)
    assert plan.estimate().seconds > 0
    with pytest.raises(InputError, match="proposed step"):
        plan.run()


def test_the_function_that_run_is_given_gets_early_results(device):
    seen = {}
    run = cell.plan(BINDING, time=1, replicates=5, device=device).run(progress=lambda u: seen.update(u.early_results))
    assert seen["counts"].equals(run.counts)


def test_the_bar_of_a_sweep_only_rises():
    updates = []
    cell.sweep(BINDING, rates={"binding": [0.001, 0.002, 0.003]}, time=1, progress=updates.append)
    of_points = [update.fraction for update in updates if update.stage.endswith("of 3: ODE")]
    assert sorted(set(of_points)) == pytest.approx([0, 1 / 3, 2 / 3])


def test_scipy_is_left_until_a_gpu_can_start_meanwhile():
    code = "import sys; from gpubio import cell; cell.simulate, cell.example(); assert 'scipy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_warming_up(device):
    warm_up(device)
