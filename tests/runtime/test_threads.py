import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from gpubio import Cancelled, InputError
from gpubio.runtime.compute import threads
from gpubio.runtime.jobs.job import Job


@given(st.integers(0, 200), st.integers(0, 50), st.integers(1, 4))
def test_ranges_cover_each_item_once(total, step, count):
    ranges = []
    with Job("cpu", count) as job:
        job.threads.for_ranges(lambda first, last: ranges.append(range(first, last)), total, step)
    assert sorted(item for items in ranges for item in items) == list(range(total))
    assert all(len(items) <= max(1, step) for items in ranges)


def test_ranges_run_side_by_side():
    meeting = threading.Barrier(3, timeout=60)
    with Job("cpu", 3) as job:
        job.threads.for_ranges(lambda *_: meeting.wait(), 3, 1)
    assert not meeting.broken


def test_an_error_in_a_range_reaches_the_caller_and_stops_the_rest():
    started = []

    def work(first, _):
        started.append(first)
        if first == 2:
            raise ZeroDivisionError

    with Job("cpu", 1) as job, pytest.raises(ZeroDivisionError):
        job.threads.for_ranges(work, 100, 1)
    assert started == [0, 1, 2]


@pytest.mark.parametrize("stop", [Cancelled, KeyboardInterrupt])
def test_stopping_waits_for_ranges_under_way_and_skips_the_rest(stop):
    started, ended, asked = [], [], threading.Event()

    def report(_):
        asked.set()
        raise stop

    def work(first, _):
        started.append(first)
        asked.wait(60)
        ended.append(first)

    with threads.Threads(2, report) as pool, pytest.raises(stop):
        pool.for_ranges(work, 10**8, 1)
    assert sorted(started) == sorted(ended)
    assert len(ended) < 10**8


def test_copy(monkeypatch):
    monkeypatch.setattr(threads, "COPY_BYTES", 100)
    source, target = np.arange(300.0).reshape(100, 3), np.zeros((100, 3))
    with Job("cpu", 2) as job:
        job.threads.copy(source, target)
    np.testing.assert_array_equal(target, source)


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_blas_is_serial_until_the_last_job_ends():
    before = blas_threads()
    with Job("cpu"):
        with Job("cpu"):
            pass
        assert not before or 1 in blas_threads()
    assert blas_threads() == before


def test_any_thread_can_be_the_first_to_start_a_job_or_the_last_to_end_one():
    before = blas_threads()
    with ThreadPoolExecutor(1) as other:
        theirs = other.submit(Job("cpu").__enter__).result()
        with Job("cpu"):
            other.submit(theirs.__exit__, None, None, None).result()
            assert set(blas_threads()) <= {1}
        assert blas_threads() == before
        with Job("cpu"):
            assert set(blas_threads()) <= {1}


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", 10**6])
def test_bad_thread_counts(count):
    with pytest.raises(InputError, match="threads is"):
        Job("cpu", count)


SCIPY_AFTER_A_JOB = """
from threadpoolctl import threadpool_info, threadpool_limits
from gpubio.runtime.jobs.job import Job
with Job("cpu"):
    pass
import scipy.linalg
with threadpool_limits(2), Job("cpu"):
    print({pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} - {1})
"""


def test_a_library_that_is_loaded_after_the_first_job_is_held_to_one_thread_too():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", SCIPY_AFTER_A_JOB], env=environment, text=True) == "set()\n"
