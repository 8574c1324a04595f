import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job


def powers_of_ten(low, high):
    return st.floats(low, high).map(lambda exponent: 10**exponent)


@given(fixed=powers_of_ten(-5, -0.5), each=powers_of_ten(-9, -0.5), units=powers_of_ten(0, 12).map(int))
def test_a_trial_finds_the_time_of_a_job_in_a_few_seconds_of_its_own(fixed, each, units):
    clock, compiling = [0.0], iter([30.0])

    def run(count):
        clock[0] += next(compiling, 0) + fixed + each * count

    with pytest.MonkeyPatch.context() as patch, Job("cpu", 1) as job:
        patch.setattr(time, "perf_counter", lambda: clock[0])
        assert trials.extrapolated(job, run, units) == pytest.approx(fixed + each * units, rel=0.1)
    assert clock[0] - 30 < 2 + 40 * fixed + 8 * each
