"""Time estimates, progress, and memory over repeated calls."""

import gc
import itertools
import tracemalloc

import numpy as np
import pytest

from gpubio import InputError, coexpression
from gpubio.coexpression import sizing
from gpubio.coexpression.examples.simulation import simulate_counts, simulate_expression
from gpubio.runtime.jobs import limits, trials
from gpubio.runtime.jobs.job import Job

pytestmark = pytest.mark.filterwarnings("ignore::gpubio.DataWarning")


@pytest.mark.parametrize("slowness", [1, 30])
def test_the_estimate_follows_the_trial_and_not_a_first_compilation(monkeypatch, slowness):
    def stages(genes):
        overlap = 1e-8 * genes**2 + 1e-11 * genes**3
        return {"standardise": 1e-5 * genes, "linkage": 0.005 + 2e-8 * genes**2, "topological overlap": overlap}

    def analyse(trial, count):
        trial.seconds |= {name: slowness * seconds for name, seconds in stages(count).items()}
        trial.seconds["linkage"] += 20 * (count not in counts)
        counts.append(count)

    counts = []
    work = sizing.JobSize(10_000, 50, "weighted", np.dtype("float32"), 0.0, False)
    monkeypatch.setattr(sizing, "_product_seconds", lambda *_: slowness * 1e-11 * work.genes**3)
    with Job("cpu", 1) as job:
        monkeypatch.setattr(type(job.device), "free_memory", lambda _: 10**10)
        estimate = sizing.timed_estimate(job, work, analyse)
    assert estimate.seconds == pytest.approx(slowness * sum(stages(work.genes).values()), rel=0.1)
    assert max(counts) <= 4096


@pytest.mark.parametrize("mode", ["weighted", "threshold"])
def test_a_job_is_refused_by_its_trial_which_leaves_no_trace(monkeypatch, device, mode):
    def build(**options):
        return coexpression.build(values, mode=mode, device=device, **options)

    values = simulate_expression(700, 30)[0]
    updates = []
    plain = build()
    monkeypatch.setattr(trials, "could_be_long", lambda _: True)
    monkeypatch.setattr(sizing, "TRIAL_SECONDS", 0)
    tried = build(progress=updates.append)
    assert tried.genes.equals(plain.genes)
    assert tried.run.seconds.keys() == plain.run.seconds.keys()
    in_trial = [update for update in updates if update.stage == "timing a trial"]
    assert {(update.fraction, len(update.early_results)) for update in in_trial} == {(0, 0)}

    monkeypatch.setattr(limits, "LONG_JOB_SECONDS", 0)
    with pytest.raises(InputError, match=r"700 genes x 30 samples: about .*allow_long"):
        build()
    assert build(allow_long=True).genes.equals(plain.genes)


def test_a_short_job_runs_no_trial(monkeypatch, table):
    monkeypatch.setattr(sizing, "timed_estimate", lambda *_: pytest.fail("a trial was run"))
    assert len(coexpression.build(table, device="cpu").modules) > 1


def test_no_stage_goes_on_once_it_has_shown_all_done(table, device):
    updates = []
    table.iloc[::3, 2] = np.nan
    coexpression.build(table, correlation="bicor", device=device, progress=updates.append)
    shown = [(update.stage, update.fraction) for update in updates if not update.compiling]
    for (stage, fraction), (next_stage, next_fraction) in itertools.pairwise(shown):
        assert stage != next_stage or next_fraction >= fraction
    assert {"correlation of genes with missing values", "scaling the overlap"} <= {stage for stage, _ in shown}


@pytest.mark.parametrize("options", [{}, {"mode": "threshold"}, {"correlation": "bicor", "keep": 0.9}])
def test_memory_stays_flat_without_the_garbage_collector(tmp_path, options):
    def analyse():
        network = coexpression.build(counts, device="cpu", **options)
        network.recut(deep_split=3).rewire(power=5).to_cytoscape(tmp_path, top=100)

    counts = simulate_counts(simulate_expression(500, 100)[0] - 9).astype(float)
    counts[::9, 3] = np.nan
    analyse()
    gc.disable()
    tracemalloc.start()
    try:
        analyse()
        before = tracemalloc.get_traced_memory()[0]
        analyse()
        analyse()
        growth = tracemalloc.get_traced_memory()[0] - before
    finally:
        tracemalloc.stop()
        gc.enable()
    assert growth < counts.nbytes / 2
