"""The five apps on a real cluster of two workers, and with a checkpoint."""

import asyncio
import html
import socket

import pandas as pd
import pytest

import gpubio
from gpubio import InputError, align, cell, epistasis, hmmsearch
from gpubio.runtime.cluster import clients
from gpubio.runtime.jobs.limits import Estimate
from gpubio_widgets import AlignApp, CellApp, EpistasisApp, HmmsearchApp, PbnApp
from gpubio_widgets.shell.cluster import CLUSTER, HERE, ClusterChoice, Placement
from tests.widgets.driving import on_a_loop, settle, until, visit_every_tab

pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with gpubio.local_cluster(2, threads=1) as client:
        yield client


def epistasis_app(**options):
    return EpistasisApp(epistasis.simulate(snps=8, cases=200, controls=200), permutations=20, **options)


def pbn_app(**options):
    return PbnApp(perturbation=0.01, precision=0.01, **options)


def cell_app(**options):
    return CellApp(cell.example("binding", volume=1), time=1, **options)


def hmmsearch_app(**options):
    return HmmsearchApp(None, b">".join(hmmsearch.example()[1].read_bytes().split(b">")[:300]), **options)


def align_app(**options):
    genome = align.simulate_genome(150_000)
    simulated = align.simulate_reads(genome, pairs=300)
    return AlignApp(genome, simulated.reads, simulated.mates, **options)


# Each with a table of its result, and a change that makes it another job.
APPS = {
    "epistasis": (epistasis_app, lambda result: result.summary, "seed", 5),
    "pbn": (pbn_app, lambda result: result.table, "seed", 5),
    "cell": (cell_app, lambda result: result.counts, "replicates", 3),
    "hmmsearch": (hmmsearch_app, lambda result: result.domains, "seed", 5),
    "align": (align_app, lambda result: result.coverage, "repeat_cap", 4),
}

ENDLESS = {
    "epistasis": lambda **options: EpistasisApp(permutations=100_000, **options),
    "pbn": lambda **options: PbnApp(precision=1e-6, **options),
    "cell": lambda **options: CellApp(cell.example("binding"), time=1e5, **options),
}


def is_busy(client):
    return any(client.run(lambda dask_worker: len(dask_worker.active_threads)).values())


@pytest.mark.parametrize("name", APPS)
@on_a_loop
async def test_an_app_on_a_cluster_with_a_checkpoint(client, tmp_path, name):
    make, table_of, option, other = APPS[name]
    app = make(device="cpu", client=client, checkpoint=tmp_path)
    choice, spread = app._sidebar.cluster, await app.run()
    assert "a cluster of 2 workers" in app._summary.value
    assert f"client={client.scheduler.address!r},\n    checkpoint={str(tmp_path)!r}" in app._export._code()
    await visit_every_tab(app)
    assert "Resumed from a checkpoint" in " ".join((resumed := await app.run()).run.notes)

    choice.where.value, choice.checkpoint.value = HERE, ""
    await settle(app)
    assert app.result is resumed
    alone = await app.run()
    pd.testing.assert_frame_equal(table_of(alone), table_of(spread))
    assert "client" not in app._export._code().split("= pbn.screen")[0]

    choice.where.value, choice.checkpoint.value = CLUSTER, str(tmp_path)
    await settle(app)
    assert app.result is alone
    app._sidebar.options[option].value = other
    await settle(app)
    assert "on the cluster" in app._summary.value
    with pytest.raises(InputError, match="is of another job"):
        await app.run()
    assert "is of another job" in app._runner.message.value


@pytest.mark.parametrize("name", APPS)
@on_a_loop
async def test_the_device_is_the_workers_and_an_unreachable_scheduler_is_shown(monkeypatch, name):
    monkeypatch.setattr(clients, "SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        app = APPS[name][0](device="gpu:99", client=f"tcp://127.0.0.1:{unheard.getsockname()[1]}")
        await settle(app)
        assert "gpu:all" in app._sidebar.options["device"].options
        assert "This machine alone would take" in app._summary.value
        with pytest.raises(InputError):
            await app.run()
    assert "Cannot reach a Dask scheduler" in app._runner.message.value


@on_a_loop
async def test_a_screen_has_its_own_checkpoint_and_the_other_tabs_stay_here(client, tmp_path):
    app = pbn_app(device="cpu", client=client.scheduler.address, checkpoint=tmp_path)
    await app.run()
    await visit_every_tab(app)
    assert set(app._shown.finished) == {"steady_state", "time_course", "attractors"}
    app._screen.button.click()
    await settle(app)
    assert "cluster" in app._shown.need_result("screen").run.device["reason"]
    exec(app._export._code(), made := {})
    assert "Resumed from a checkpoint" in " ".join(made["screen"].run.notes)


@on_a_loop
async def test_a_cell_on_a_cluster_cannot_pause_but_continues_here_and_reruns(client, tmp_path):
    app = cell_app(device="cpu", client=client, checkpoint=tmp_path)
    running = asyncio.ensure_future(app.run())
    while not running.done():
        assert app._pause.disabled
        await asyncio.sleep(0.01)
    for button in (app._continue, app._halve):
        button.click()
        await settle(app)
        assert app.result.time == pytest.approx(2)
    assert "cluster" in app.result.run.device["reason"]


@pytest.mark.parametrize("name", ENDLESS)
@on_a_loop
async def test_cancel_stops_a_job_on_a_cluster_and_frees_its_workers(client, name):
    app = ENDLESS[name](device="cpu", client=client, allow_long=True)
    running = asyncio.ensure_future(app.run())
    await until(lambda: running.done() or (app._runner.status.value.startswith("Running") and is_busy(client)))
    app._runner.cancel_button.click()
    await running
    assert app._runner.status.value == "Cancelled."
    await until(lambda: not is_busy(client))
    assert await pbn_app(device="cpu", client=client).run() is not None


@on_a_loop
async def test_a_cluster_without_an_address_is_refused_only_at_run():
    app = epistasis_app(device="cpu")
    app._sidebar.cluster.where.value = CLUSTER
    await settle(app)
    with pytest.raises(InputError):
        await app.run()
    assert "Type the scheduler's address" in html.unescape(app._runner.message.value)


def test_a_client_is_used_only_while_its_address_is_in_the_box(client):
    choice = ClusterChoice(client)
    assert choice.placement().keywords() == {"client": client, "checkpoint": None}
    choice.address.value = " 'tcp://127.0.0.1:1' "
    assert choice.placement().keywords()["client"] == "tcp://127.0.0.1:1"


@pytest.mark.parametrize("given", [{"client": 42}, {"checkpoint": 42}])
def test_what_is_neither_a_client_nor_a_folder(given):
    with pytest.raises(InputError, match="is '42'; give"):
        ClusterChoice(**given)


def test_this_machines_memory_says_nothing_of_a_cluster():
    too_big = Estimate("A job", "a laptop", 2, 1, 60)
    assert Placement().advise(too_big) == "That is more memory than is free."
    assert Placement("tcp://127.0.0.1:1").advise(too_big, "Shrink it.") == "Press Run."
