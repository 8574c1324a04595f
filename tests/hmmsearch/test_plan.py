"""Plans, their time estimates on a clock that counts work, and how a search uses its threads and its memory."""

import gc
import io
import os
import sys
import threading
import time
import weakref

import pytest
from pyhmmer.plan7 import Pipeline

from gpubio import InputError, hmmsearch
from gpubio.hmmsearch import sizing
from gpubio.hmmsearch.examples.warm_up import warm_up
from gpubio.hmmsearch.method import domains, envelopes, handover
from gpubio.hmmsearch.method.domains import DomainFinder
from gpubio.hmmsearch.method.filters import FilterCascade
from tests.hmmsearch.families import small_hits, small_search, write_inputs
from tests.hmmsearch.test_search import assert_same


@pytest.fixture
def clock(monkeypatch):
    """A residue costs the filters a microsecond, and the domains a hundred for each profile that passes it."""
    now = [0.0]
    run = FilterCascade.run
    submit = DomainFinder.submit

    def filtering(self, batch):
        now[0] += 1e-6 * len(batch.codes)
        return run(self, batch)

    def finding(self, batch, first_profile, filtered):
        pairs = filtered.survivors
        now[0] += 1e-4 * batch.lengths[pairs.targets].sum()
        return submit(self, batch, first_profile, filtered._replace(survivors=pairs.where(slice(0))))

    monkeypatch.setattr(FilterCascade, "run", filtering)
    monkeypatch.setattr(DomainFinder, "submit", finding)
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    return lambda: now[0]


def proteins(with_hits):
    found = set(small_hits().table["target_index"])
    return [one for place, one in enumerate(small_search()[1]) if (place in found) == with_hits]


def test_a_plan_checks_its_input_and_can_run_twice(tmp_path):
    profiles, targets = write_inputs(tmp_path, *small_search())
    with pytest.raises(InputError, match="swapped"):
        hmmsearch.plan(profiles, profiles)
    targets.write_text("My proteins\n" + targets.read_text())
    plan = hmmsearch.plan(profiles, targets, E=1e-5)
    assert repr(plan) == "A search of 12 profiles against targets.faa"
    assert "My proteins" in plan.notes[0]
    profiles.unlink()
    first = plan.run()
    again = hmmsearch.search(plan.profiles, targets, E=1e-5)
    assert_same(first, plan.run())
    assert_same(first, again)
    assert (first.run.inputs, first.run.notes) == (again.run.inputs, plan.notes)


@pytest.mark.parametrize("route", ["standard input", "named pipe", "iterator"])
def test_planning_leaves_a_stream_unread(route, tmp_path, monkeypatch):
    hmms, sequences = small_search()
    fasta = write_inputs(tmp_path, hmms, sequences)[1].read_bytes()
    source = {"standard input": "-", "named pipe": tmp_path / "pipe", "iterator": iter(sequences)}[route]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(fasta)))
    if route == "named pipe":
        os.mkfifo(source)
        threading.Thread(target=source.write_bytes, args=[fasta], daemon=True).start()
    plan = hmmsearch.plan(hmms[:2], source)
    assert "a stream of residues" in plan.estimate().size
    assert plan.run().domains.equals(small_hits().domains.query("profile_index < 2"))


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_the_filters_go_on_while_domains_are_defined(device, monkeypatch, tmp_path, has_checkpoint):
    """The first task of domains can end only after the second batch has been filtered."""
    monkeypatch.setattr(sizing, "PAIRS_PER_PIECE", 12 * 100)
    filtered = threading.Semaphore(0)
    is_first = threading.Lock()
    run_filters = FilterCascade.run
    run_task = DomainFinder._run

    def filtering(self, batch):
        filtered.release()
        return run_filters(self, batch)

    def defining(self, *arguments):
        if is_first.acquire(blocking=False):
            assert all(filtered.acquire(timeout=60) for _ in range(2))
        run_task(self, *arguments)

    monkeypatch.setattr(FilterCascade, "run", filtering)
    monkeypatch.setattr(DomainFinder, "_run", defining)
    checkpoint = tmp_path if has_checkpoint else None
    assert_same(hmmsearch.search(*small_search(), device=device, threads=2, checkpoint=checkpoint), small_hits())


def test_a_failure_in_the_domains_ends_the_search(monkeypatch):
    monkeypatch.setattr(envelopes, "define_domains", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        hmmsearch.search(*small_search())
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("gpubio-domains")]


@pytest.mark.parametrize("most_nodes", [0, 300])
def test_the_cache_of_profiles_changes_nothing(monkeypatch, most_nodes):
    monkeypatch.setattr(domains, "MOST_NODES_CACHED", most_nodes)
    monkeypatch.setattr(domains, "CELLS_PER_THREAD", 1)
    assert_same(hmmsearch.search(*small_search()), small_hits())


def test_warming_up_works(device):
    warm_up(device)


@pytest.mark.parametrize(("with_hits", "copies"), [(True, 2), (False, 40)])
def test_the_estimate_follows_the_share_of_hits(device, clock, with_hits, copies):
    hmms = small_search()[0]
    targets = proteins(with_hits) * copies
    plan = hmmsearch.plan(hmms, targets, device=device)
    estimate = plan.estimate()
    started = clock()
    plan.run(allow_long=True)
    assert 0.5 < estimate.seconds / (clock() - started) < 2


def test_the_trial_decides_what_is_refused(clock, monkeypatch):
    monkeypatch.setattr(sizing, "DOMAIN_RATE", 1e5)
    hmms = small_search()[0]
    options = {"device": "cpu", "threads": 1}
    hmmsearch.search(hmms, proteins(False) * 20, **options)  # over an hour by the formula
    monkeypatch.setattr(sizing, "DOMAIN_RATE", 1e9)
    with pytest.raises(InputError, match=r"hours.*allow_long"):
        hmmsearch.search(hmms, proteins(True) * 1000, **options)  # minutes by the formula


def test_a_search_after_a_trial_is_the_same(device, monkeypatch):
    monkeypatch.setattr(sizing.trials, "could_be_long", lambda _: True)
    hmms, sequences = small_search()
    hits = hmmsearch.search(hmms[:2], sequences, device=device)
    assert "timing a trial" in hits.run.seconds
    assert hits.domains.equals(small_hits().domains.query("profile_index < 2"))


@pytest.mark.parametrize("most_cells_kept", [handover.MOST_CELLS_KEPT, 0])
def test_searches_leave_nothing_for_the_garbage_collector(device, monkeypatch, most_cells_kept):
    hmms, sequences = small_search()
    made = []
    start = FilterCascade.__init__
    monkeypatch.setattr(
        FilterCascade, "__init__", lambda self, *rest: made.append(weakref.ref(self)) or start(self, *rest)
    )
    monkeypatch.setattr(envelopes, "MOST_CELLS", 0)  # which leaves every pair to pyhmmer
    monkeypatch.setattr(handover, "MOST_CELLS_KEPT", most_cells_kept)
    handover._idle_pipelines.clear()
    gc.collect()
    gc.disable()
    try:
        for _ in range(3):
            hmmsearch.search(hmms[:2], sequences, device=device, threads=1)
        assert [one() for one in made] == [None] * 3
        assert sum(type(one) is Pipeline for one in gc.get_objects()) == bool(most_cells_kept)
    finally:
        gc.enable()
