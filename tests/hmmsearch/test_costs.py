"""Time estimates, on a clock that counts work, and memory over repeated searches."""

import gc
import time
import weakref

import pytest
from pyhmmer.plan7 import Pipeline

from gpubio import InputError, hmmsearch
from gpubio.hmmsearch import sizing
from gpubio.hmmsearch.method import domains
from gpubio.hmmsearch.method.domains import DomainFinder
from gpubio.hmmsearch.method.filters import Cascade, Sieve
from gpubio.hmmsearch.reading.targets import open_targets
from gpubio.runtime.jobs.job import Job
from tests.hmmsearch.families import small_hits, small_search

SIEVE = Sieve.of(0.02, 1e-3, 1e-5, True, True)


@pytest.fixture
def clock(monkeypatch):
    """A residue costs the filters a microsecond, and the domains a hundred for each profile that passes it."""
    now, run = [0.0], Cascade.run

    def filtering(self, batch):
        now[0] += 1e-6 * len(batch.codes)
        return run(self, batch)

    def finding(self, batch, pairs):
        now[0] += 1e-4 * batch.lengths[pairs.targets].sum()

    monkeypatch.setattr(Cascade, "run", filtering)
    monkeypatch.setattr(DomainFinder, "add", finding)
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    return lambda: now[0]


def proteins(with_hits):
    found = set(small_hits().table["target_index"])
    return [one for place, one in enumerate(small_search()[1]) if (place in found) == with_hits]


@pytest.mark.parametrize(("with_hits", "copies"), [(True, 2), (False, 40)])
def test_the_estimate_follows_the_share_of_hits(device, clock, with_hits, copies):
    hmms, targets = small_search()[0], proteins(with_hits) * copies
    with Job(device) as job, open_targets(targets) as database:
        estimate = sizing.estimate(job, hmms, database, SIEVE)
    started = clock()
    hmmsearch.search(hmms, targets, device=device, allow_long=True)
    assert 0.5 < estimate.seconds / (clock() - started) < 2


def test_the_trial_decides_what_is_refused(clock, monkeypatch):
    monkeypatch.setattr(sizing, "DOMAIN_RATE", 1e5)
    hmms, options = small_search()[0], {"device": "cpu", "threads": 1}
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


@pytest.mark.parametrize("most_cells_kept", [domains.MOST_CELLS_KEPT, 0])
def test_searches_leave_nothing_for_the_garbage_collector(device, monkeypatch, most_cells_kept):
    hmms, sequences = small_search()
    made, start = [], Cascade.__init__
    monkeypatch.setattr(Cascade, "__init__", lambda self, *rest: made.append(weakref.ref(self)) or start(self, *rest))
    monkeypatch.setattr(domains, "MOST_CELLS_KEPT", most_cells_kept)
    domains.discard()
    gc.disable()
    try:
        for _ in range(3):
            hmmsearch.search(hmms[:2], sequences, device=device, threads=1)
        assert [one() for one in made] == [None] * 3
        assert sum(type(one) is Pipeline for one in gc.get_objects()) == bool(most_cells_kept)
    finally:
        gc.enable()
