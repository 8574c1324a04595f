import functools
import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gpubio import DeviceError
from gpubio.runtime.compute.devices import choose_device
from gpubio.runtime.jobs.job import Job

QUICK = {"deadline": None, "derandomize": True, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=40, **QUICK)
settings.register_profile("full", max_examples=400, **QUICK)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="add the slow checks and the narrower SIMD widths")


def pytest_configure(config):
    gc.set_threshold(50_000)  # at Python's usual threshold, collecting takes a fifth of the time
    settings.load_profile("full" if config.getoption("--full") else "quick")


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes hold the time of day, and parallel processes must agree on the tests' names."""
    return argname if isinstance(val, bytes) else None


def pytest_collection_modifyitems(items):
    """The many quick files come last, so that parallel processes finish together.

    The file that forks comes first, while the process is small.
    """
    items.sort(key=lambda item: item.path.parent.name in ("cli", "plots", "runtime"))
    items.sort(key=lambda item: item.path.name != "test_interruptions.py")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--full"):
        pytest.skip("slow: run with --full")
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        pytest.skip(f"needs a GPU: {reason}")


@pytest.fixture(scope="module", autouse=True)
def sparing_the_garbage_collector():
    """Numba and the plotting libraries leave millions of lasting objects, which every collection would go through."""
    yield
    gc.collect()
    gc.freeze()


@functools.cache
def why_no_gpu():
    try:
        choose_device("gpu")
    except DeviceError as error:
        return str(error)
    return None


@pytest.fixture(scope="session", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def job(device):
    with Job(device) as open_job:
        yield open_job


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("GPUBIO_REFERENCE_DATA")
    if not folder:
        pytest.skip("needs the trusted tools' outputs: set GPUBIO_REFERENCE_DATA")
    return Path(folder)
