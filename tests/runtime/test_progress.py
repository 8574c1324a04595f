import gc
import threading
import weakref

import pandas as pd
import pytest

from gpubio import Cancelled, InputError, coexpression
from gpubio.coexpression.examples.simulation import simulate_expression
from gpubio.runtime.compute import compilation
from gpubio.runtime.jobs import progress
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.jobs.pieces import Shared
from gpubio.runtime.plans import open_job


def build(callback):
    values = simulate_expression(200, 30, seed=1)[0]
    return coexpression.build(values, power=6, device="cpu", threads=2, progress=callback)


def test_updates_name_the_stage_and_its_share():
    updates = []
    with Job("cpu", progress=updates.append) as job, job.stage("count"):
        job.report(0.5)
        job.show_early("fit", "table")
        job.report(1.5)
    assert [(update.stage, update.fraction) for update in updates] == [("count", f) for f in (0, 0.5, 0.5, 1)]
    assert (updates[0].early_results, updates[-1].early_results) == ({}, {"fit": "table"})
    assert list(job.seconds) == ["count"]


def test_compiling_is_shown_and_never_cancelled_midway():
    labels = []

    def cancel_while_compiling(update):
        labels.append(update.label)
        if update.compiling:
            raise Cancelled

    with Job("cpu", progress=cancel_while_compiling) as job, job.stage("count"):
        with compilation.compiling():
            pass
        job.report()
    assert labels == ["count", "count (compiling kernels, first use only)", "count"]


def test_callbacks_come_on_the_calling_thread_for_every_stage():
    seen = []
    network = build(lambda update: seen.append((threading.get_ident(), update.stage)))
    assert set(seen) == {(threading.get_ident(), stage) for stage in network.run.seconds}


@pytest.mark.parametrize("stop", [Cancelled, KeyboardInterrupt])
def test_stopping_at_any_stage_leaves_a_usable_process(stop):
    expected = build(False)
    for stage in expected.run.seconds:

        def stop_there(update, stage=stage):
            if update.stage == stage:
                raise stop

        with pytest.raises(stop):
            build(stop_there)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gpubio_")]
    pd.testing.assert_frame_equal(build(False).genes, expected.genes)


@pytest.mark.parametrize("wanted", [True, False])
def test_a_terminal_shows_a_bar_if_wanted(capsys, monkeypatch, wanted):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_BAR", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with Job("cpu", progress=wanted) as job, job.stage("count"):
        job.report(0.5)
    assert ("count" in capsys.readouterr().err) == wanted


def test_progress_must_be_a_flag_or_a_function():
    with pytest.raises(InputError, match="progress is 'yes'"):
        Job("cpu", progress="yes")


def test_running_out_of_memory_is_explained():
    with pytest.raises(InputError, match="ran out of memory"), Job("cpu"):
        raise MemoryError


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_finished_job_is_freed_without_the_garbage_collector(tmp_path, has_checkpoint):
    gc.disable()
    try:
        with open_job(JobOptions("cpu", 1, False, client=None, checkpoint=tmp_path if has_checkpoint else None)) as job:
            job.executor.begin("demo", dict)
            job.executor.share(Shared(lambda job: job, ()))
            assert len(list(job.executor.over("all", lambda *_: [{}], range(1), lambda *_: 1))) == 1
        left = weakref.ref(job)
        del job
        assert left() is None
    finally:
        gc.enable()
