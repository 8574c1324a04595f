"""Against a real scheduler and worker processes, on loopback."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import gpubio
from gpubio import DeviceError, InputError, cell, epistasis
from gpubio.runtime.cluster import dispatch, remote, workers
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.jobs.pieces import Shared
from gpubio.runtime.plans import open_job
from tests.cluster.jobs import JOBS, binding, expected, study, watching

MAIN_JOBS = ["mdr", "screen", "sweep", "profiles", "reads"]
ROOT = Path(__file__).parents[2]


def sessions():
    return len(remote._SESSIONS)


def wait_until_idle(client):
    for _ in range(600):
        if not any(client.run(sessions).values()) and not any(client.processing().values()):
            return
        time.sleep(0.1)
    pytest.fail("the workers are still busy")


def keep(job, *inputs):
    return job, inputs


def squares(prepared, units):
    yield {"squares": np.array(units) ** 2, "process": os.getpid(), "bytes": len(prepared[1][0])}


def set_version(version):
    remote.VERSION = version


def die(_prepared, _units):
    os.kill(os.getpid(), signal.SIGKILL)


def spread_squares(client, work=squares, device="cpu", count=400):
    with open_job(JobOptions(device, None, False, client=client, checkpoint=None)) as job:
        job.executor.share(Shared(keep, (bytes(2500),)))
        yield from job.executor.over("squares", work, range(count), lambda *_: 1)


@pytest.mark.parametrize("name", JOBS)
def test_the_result_is_that_of_one_process(client, name):
    with watching(lambda _: None) as pieces:
        assert JOBS[name](client=client, device="cpu") == expected(name)
    assert pieces[0] > 3
    wait_until_idle(client)


@pytest.mark.parametrize("name", MAIN_JOBS)
def test_a_killed_workers_pieces_are_redone(client, name):
    victim = min(client.run(os.getpid).values())
    with watching(lambda count: count == 1 and os.kill(victim, signal.SIGKILL)):
        assert JOBS[name](client=client, device="cpu") == expected(name)
    assert victim not in client.run(os.getpid, on_error="ignore").values()


@pytest.mark.parametrize("name", MAIN_JOBS)
def test_a_killed_client_resumes(client, tmp_path, name):
    words = [sys.executable, "-m", "tests.cluster.jobs", name, tmp_path, "3", client.scheduler.address]
    assert subprocess.run(words, cwd=ROOT, check=False).returncode == -signal.SIGKILL
    assert [path.name for path in tmp_path.iterdir() if not path.name.endswith(".partial")] == ["checkpoint"]
    assert JOBS[name](client=client, device="cpu", checkpoint=tmp_path / "checkpoint") == expected(name)
    client.run(lambda: [session.tasks.put(None) for session in remote._SESSIONS.values()] and None)


def test_the_input_goes_once_to_each_worker_in_parts_and_few_pieces_are_under_way(client, monkeypatch):
    monkeypatch.setattr(workers, "BYTES_IN_A_MESSAGE", 1000)
    monkeypatch.setattr(dispatch, "GROWTH", 1)
    run, submit, sent, submitted, results = client.run, client.submit, [], [], []
    monkeypatch.setattr(
        client, "run", lambda f, *a, **k: sent.extend(k["workers"] * (f is remote.receive)) or run(f, *a, **k)
    )
    monkeypatch.setattr(client, "submit", lambda *a, **k: submitted.append(1) or submit(*a, **k))
    for result in spread_squares(client):
        results.append(result)
        assert len(submitted) - len(results) <= 2 * (dispatch.QUEUED_PER_WORKER + dispatch.UNUSED_PER_WORKER) + 1
    assert list(np.concatenate([result["squares"] for result in results])) == [n * n for n in range(400)]
    assert len({(result["process"], result["bytes"]) for result in results}) == 2
    assert sorted(sent) == sorted(3 * list(client.nthreads()))


def test_a_session_that_timed_out_gets_the_input_again(client):
    results = spread_squares(client)
    first = next(results)
    client.run(lambda: [session.tasks.put(None) for session in remote._SESSIONS.values()] and None)
    assert sum(len(result["squares"]) for result in [first, *results]) == 400


@pytest.mark.slow
def test_a_piece_that_kills_every_worker_ends_the_job(client, monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_LOSSES", 1)
    with pytest.raises(DeviceError, match="lost with the same piece"):
        list(spread_squares(client, die))


def set_paused(is_paused, dask_worker):
    from distributed.core import Status

    dask_worker.status = Status.paused if is_paused else Status.running


@pytest.mark.parametrize("when", [0, 1])
def test_a_paused_workers_pieces_go_to_the_others(client, monkeypatch, when):
    monkeypatch.setattr(dispatch, "GROWTH", 1)
    monkeypatch.setattr(dispatch, "MOST_LOSSES", 0)
    results = spread_squares(client, count=100)
    done = [next(results) for _ in range(when)]
    client.run(set_paused, True, workers=[min(client.nthreads())])
    try:
        assert list(np.concatenate([result["squares"] for result in [*done, *results]])) == [n * n for n in range(100)]
    finally:
        client.run(set_paused, False)


def test_a_cluster_that_stays_paused_ends_the_job(client, monkeypatch):
    monkeypatch.setattr(workers, "MOST_SECONDS_PAUSED", 1)
    client.run(set_paused, True)
    try:
        with pytest.raises(DeviceError, match="paused every worker"):
            list(spread_squares(client))
    finally:
        client.run(set_paused, False)


def test_an_adaptive_cluster_starts_workers_grows_and_lets_them_go():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(0, threads_per_worker=1, processes=False, dashboard_address="127.0.0.1:0") as own:
        own.adapt(minimum=0, maximum=3, interval="50ms", target_duration="500ms", wait_count=10)
        with distributed.Client(own, set_as_default=False) as client:
            with open_job(JobOptions("cpu", None, False, client=client, checkpoint=None)) as job:
                job.executor.share(Shared(keep, (b"",)))
                endless = (range(1) for _ in range(100_000))
                assert any(
                    len(client.nthreads()) == 3 for _ in job.executor.over_stream("squares", squares, endless, len)
                )
            deadline = time.monotonic() + 60
            while client.nthreads():
                assert time.monotonic() < deadline, "The job still holds workers."
                time.sleep(0.1)


def test_cancel_stops_the_workers(client):
    def cancel(update):
        if update.stage == "simulating" and all(client.run(sessions).values()) and any(client.processing().values()):
            raise gpubio.Cancelled

    with pytest.raises(gpubio.Cancelled):
        cell.simulate(binding(), time=1e6, replicates=4, client=client, device="cpu", progress=cancel, allow_long=True)
    wait_until_idle(client)


def test_another_version_is_refused(client):
    address = min(client.nthreads())
    client.run(set_version, "0.0.1", workers=[address])
    try:
        with pytest.raises(InputError, match=f"{address} has gpubio '0.0.1', and this is {gpubio.__version__}"):
            JOBS["mdr"](client=client)
    finally:
        client.run(set_version, gpubio.__version__)


def test_a_workers_refusal_reaches_the_user_and_the_result_names_the_cluster(client):
    with pytest.raises(DeviceError, match="On the worker at"):
        JOBS["mdr"](client=client, device="gpu:99")
    models = epistasis.search(study()[0], status=study()[1], max_order=2, client=client.scheduler.address, device="cpu")
    assert (models.run.device["reason"], models.run.device["threads"]) == ("a cluster of 2 workers was used", 2)


def test_everything_listens_on_loopback(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    hosts = {link.laddr.ip for process in processes for link in process.net_connections() if link.status == "LISTEN"}
    assert hosts == {"127.0.0.1"}


@pytest.mark.parametrize(("given", "message"), [(42, "give a Dask client"), ("nonsense://x", "Cannot reach")])
def test_what_is_no_client(given, message):
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match=message):
        JOBS["mdr"](client=given)


@pytest.mark.gpu
@pytest.mark.parametrize("name", JOBS)
def test_two_workers_share_a_card(client, name):
    assert JOBS[name](client=client, device="gpu") == expected(name, "gpu")


@pytest.mark.gpu
@pytest.mark.parametrize("name", MAIN_JOBS)
def test_workers_with_and_without_a_gpu(client, monkeypatch, name):
    monkeypatch.setattr(workers.Workers, "_device_for", lambda self, _: "cpu" if self.members else "gpu")
    assert JOBS[name](client=client) == expected(name, "gpu")


@pytest.mark.parametrize("name", ["mdr", "reads"])
def test_every_card_of_one_machine(device, monkeypatch, name):
    """Two pretended cards, which are both this device."""
    pytest.importorskip("distributed")
    for module in ("plans", "cluster.clients", "cluster.remote"):
        monkeypatch.setattr(f"gpubio.runtime.{module}.count_cards", lambda: 2)
    choose, chosen = workers.Workers._device_for, []

    def card_for(self, machine):
        chosen.append(choose(self, machine))
        return device

    monkeypatch.setattr(workers.Workers, "_device_for", card_for)
    assert JOBS[name](device="gpu:all") == expected(name, device)
    assert len(chosen) == 2


def test_workers_that_see_the_same_cards_take_them_in_turn():
    crew, machines = workers.Workers(None, "auto", None, print), [remote.Machine("a", None, 2, 8)] * 3
    machines += [remote.Machine("b", "0,1", 2, 8), remote.Machine("b", "1,0", 2, 8), remote.Machine("c", None, 0, 8)]
    for address, machine in enumerate(machines):
        crew.members[address] = workers.Worker(address, machine, crew._device_for(machine), 1, None)
    assert [member.device for member in crew.members.values()] == ["gpu:0", "gpu:1", "gpu:0", "gpu:0", "gpu:0", "auto"]
