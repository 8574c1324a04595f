import os
import time

import pytest

import gpubio


@pytest.fixture(scope="package")
def cluster():
    pytest.importorskip("distributed")
    # On a busy machine, Dask would give up on a killed worker that is slow to come back.
    patient = pytest.importorskip("dask").config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patient, gpubio.local_cluster(2, threads=1) as client:
        yield client


@pytest.fixture
def client(cluster):
    """With both workers answering: the scheduler may still list one that the last test killed."""
    deadline = time.monotonic() + 60
    while len(cluster.run(os.getpid, on_error="ignore")) < 2:
        assert time.monotonic() < deadline, "A worker did not come back."
        time.sleep(0.1)
    return cluster
