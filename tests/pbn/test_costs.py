"""Time estimates, progress and memory."""

import gc
import itertools
import time
import tracemalloc

import numpy as np
import pytest

from gpubio import InputError, pbn
from gpubio.pbn import sizing
from gpubio.pbn.method.sampler import WorkProgress
from tests.pbn.test_steady import LATCH

pytestmark = pytest.mark.filterwarnings("ignore::gpubio.DataWarning")


class WorkClock:
    """Time passes only with the steps that are simulated."""

    def __init__(self):
        self.now = 0.0
        self.seconds_per_update = 1e-9


@pytest.fixture
def clock(monkeypatch):
    fake = WorkClock()
    add = WorkProgress.add

    def tick(progress, work):
        fake.now += work * fake.seconds_per_update
        add(progress, work)

    monkeypatch.setattr(WorkProgress, "add", tick)
    monkeypatch.setattr(time, "perf_counter", lambda: fake.now)
    return fake


def estimated(analysis, model, **options):
    plan = pbn.plan_screen if analysis is pbn.screen else pbn.plan
    return plan(model, **options).estimate().seconds


@pytest.mark.parametrize(
    ("analysis", "model", "options"),
    [
        (pbn.steady_state, pbn.example(), {}),
        (pbn.steady_state, pbn.example(), {"perturbation": 0.004, "precision": 0.001}),
        (pbn.steady_state, pbn.example(), {"perturbation": 0.004, "precision": 0.0005, "clamp": {"CycD": 1}}),
        (pbn.steady_state, pbn.example(), {"perturbation": 0, "precision": 0.005}),
        (pbn.steady_state, pbn.example(), {"perturbation": 0.02, "update": "async"}),
        (pbn.steady_state, LATCH, {"perturbation": 0.004}),
        (pbn.screen, pbn.example(), {"perturbation": 0.004, "queries": "CycB"}),
    ],
    ids=["usual", "slow input", "fast mixing", "no noise", "asynchronous", "never mixing", "screen"],
)
def test_the_work_is_forecast_within_a_factor_of_2(clock, analysis, model, options):
    expected = estimated(analysis, model, device="cpu", threads=1, **options)
    started = clock.now
    analysis(model, device="cpu", threads=1, progress=False, allow_long=True, **options)
    assert 0.5 < expected / (clock.now - started) < 2


def test_a_trial_runs_on_any_device(device):
    assert estimated(pbn.screen, pbn.example(), queries="CycB", precision=0.0005, device=device) > 0


@pytest.mark.parametrize("perturbation", [0, 0.01])
def test_an_exact_solution_has_an_estimate(perturbation):
    estimate = pbn.plan(pbn.example(), method="exact", perturbation=perturbation, clamp={"CycD": 1}).estimate()
    assert estimate.size == "512 states of 9 unclamped nodes"
    assert estimate.fits
    assert 0 < estimate.seconds < 60


@pytest.mark.parametrize("analysis", [pbn.steady_state, pbn.time_course])
def test_the_trial_decides_what_is_refused(clock, monkeypatch, analysis):
    options = {"perturbation": 0.02, "device": "cpu"}
    monkeypatch.setitem(sizing.SECONDS_PER_OPERATION, "cpu", 1)
    assert len(analysis(pbn.example(), **options).table)
    clock.seconds_per_update = 0.01
    with pytest.raises(InputError, match="allow_long"):
        analysis(pbn.example(), **options)


def test_a_short_job_has_no_trial(clock):
    found = pbn.steady_state(pbn.example(), perturbation=0.02, device="cpu")
    assert clock.now == pytest.approx(found.run.findings["trajectory_steps"] * clock.seconds_per_update)


@pytest.mark.parametrize(
    ("analysis", "options"),
    [
        (pbn.steady_state, {}),
        (pbn.steady_state, {"precision": 0.0006}),
        (pbn.steady_state, {"precision": 0.0006, "checkpoint": True}),
        (pbn.steady_state, {"method": "two_state"}),
        (pbn.screen, {"queries": "CycB"}),
        (pbn.time_course, {"steps": 5000, "every": 5000}),
    ],
)
def test_progress_never_goes_back_and_is_full_only_at_the_end(device, tmp_path, analysis, options):
    updates = []
    options = options | {"checkpoint": tmp_path} if "checkpoint" in options else options
    analysis(pbn.example(), perturbation=0.02, **options, device=device, progress=updates.append)
    for _, own in itertools.groupby(updates, lambda update: update.stage):
        fractions = [update.fraction for update in own]
        assert fractions == sorted(fractions)
        assert max(fractions[:-1], default=0) < 1
    assert max(update.fraction for update in updates) == 1


@pytest.mark.parametrize("precision", [0.01, 0.0008])
def test_progress_keeps_pace_with_the_work(clock, precision):
    seen = []
    options = {"perturbation": 0.004, "precision": precision, "device": "cpu", "allow_long": True}
    pbn.steady_state(pbn.example(), **options, progress=lambda update: seen.append((update.fraction, clock.now)))
    assert max(abs(fraction - now / clock.now) for fraction, now in seen) < 0.25


def test_memory_is_flat_without_the_garbage_collector(tmp_path):
    model = pbn.example()
    options = {"perturbation": 0.04, "max_steps": 64, "device": "cpu", "progress": False}

    def run_all(turn):
        pbn.steady_state(model, **options, checkpoint=tmp_path / str(turn))
        pbn.steady_state(model, **options, method="exact")
        pbn.screen(model, **options, queries="CycB", nodes=["Rb"])
        pbn.time_course(model, steps=5, device="cpu", progress=False)
        pbn.attractors(model, update="async", progress=False)

    run_all("first")
    gc.disable()
    tracemalloc.start()
    try:
        for turn in range(3):
            run_all(turn)
        snapshot = tracemalloc.take_snapshot()
    finally:
        tracemalloc.stop()
        gc.enable()
    arrays = snapshot.filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    assert sum(trace.size for trace in arrays.traces) < 1000
