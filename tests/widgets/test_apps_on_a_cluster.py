"""The five apps that take a cluster, on a real one of two workers, and with a checkpoint."""

import asyncio
import socket

import pytest

import gpubio
from gpubio import Cancelled, InputError, cell
from gpubio.runtime.cluster import clients
from gpubio_widgets import CellApp, EpistasisApp, PbnApp
from gpubio_widgets.shell.cluster import CLUSTER, HERE
from gpubio_widgets.shell.summaries import CONTROLS_CHANGED
from tests.widgets.cases import ANALYSES, cancel_a_run, during_a_run
from tests.widgets.driving import User, on_a_loop, until
from tests.widgets.toy_app import ToyApp

pytest.importorskip("distributed")

CASES = {name: case for name, case in ANALYSES.items() if name != "coexpression"}
every_app = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
ENDLESS = {
    "epistasis": lambda **options: EpistasisApp(permutations=100_000, **options),
    "pbn": lambda **options: PbnApp(precision=1e-6, **options),
    "cell": lambda **options: CellApp(cell.example("binding"), time=1e5, **options),
}


@pytest.fixture(scope="module")
def client():
    with gpubio.local_cluster(2, threads=1) as client:
        yield client


def is_busy(client):
    return any(client.run(lambda dask_worker: len(dask_worker.active_threads)).values())


@every_app
@on_a_loop
async def test_a_cancelled_run_is_resumed_and_gives_the_answer_of_one_machine(client, tmp_path, case):
    checkpoint = str(tmp_path / "checkpoint")
    user = await case.user(client=client, checkpoint=checkpoint)
    await cancel_a_run(user)
    assert CONTROLS_CHANGED not in user.summary
    await until(lambda: not is_busy(client))
    spread = await user.app.run()
    assert "a cluster of 2 workers" in user.summary
    assert f"client={client.scheduler.address!r},\n    checkpoint={checkpoint!r}" in await user.python()
    await user.open_every_tab()
    resumed = await user.app.run()
    assert "Resumed from a checkpoint" in " ".join(resumed.run.notes)

    await user.set("Run on", HERE)
    await user.set("Checkpoint", "")
    assert user.app.result is resumed
    alone = await user.app.run()
    case.assert_same(alone, spread)
    assert "client" not in (await user.python()).split("= pbn.screen")[0]

    await user.set("Run on", CLUSTER)
    await user.set("Checkpoint", checkpoint)
    assert user.app.result is alone
    await user.set(*case.change)
    assert "on the cluster" in user.summary
    with pytest.raises(InputError, match="is of another job"):
        await user.app.run()
    assert "is of another job" in user.error


@every_app
@on_a_loop
async def test_the_device_is_the_workers_and_an_unreachable_scheduler_is_shown(monkeypatch, case):
    monkeypatch.setattr(clients, "SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        user = await case.user(device="gpu:99", client=f"tcp://127.0.0.1:{unheard.getsockname()[1]}")
        assert "gpu:all" in str(user.control("Device").options)
        assert "This machine alone would take" in user.summary
        assert "Cannot reach a Dask scheduler" in await user.press("Run", refused=True)


@on_a_loop
async def test_a_screen_has_its_own_checkpoint_and_the_other_tabs_stay_here(client, tmp_path):
    user = await CASES["pbn"].user_after_a_run(client=client.scheduler.address, checkpoint=tmp_path / "checkpoint")
    await user.open_every_tab()
    assert "pbn.screen" not in await user.python()
    await user.open("Screen")
    await user.press("Run the screen")
    made = await user.run_python()
    assert "cluster" in made["screen"].run.device["reason"]
    assert "Resumed from a checkpoint" in " ".join(made["screen"].run.notes)
    assert "cluster" not in made["time_course"].run.device["reason"] + made["attractors"].run.device["reason"]


@on_a_loop
async def test_a_cell_on_a_cluster_cannot_pause_but_continues_here_and_reruns(client, tmp_path):
    user = await CASES["cell"].user(client=client, checkpoint=tmp_path / "checkpoint")
    async with during_a_run(user):
        assert user.control("Pause").disabled
    for button in ("Continue", "Rerun at dt/2"):
        await user.press(button)
        assert user.app.result.time == pytest.approx(2)
    assert "cluster" in user.app.result.run.device["reason"]


@pytest.mark.parametrize("name", ENDLESS)
@on_a_loop
async def test_cancel_frees_workers_that_are_in_the_middle_of_a_piece(client, name):
    user = User(ENDLESS[name](device="cpu", client=client, allow_long=True))
    running = asyncio.ensure_future(user.app.run())
    await until(lambda: running.done() or (user.status.startswith("Running") and is_busy(client)))
    await user.press("Cancel")
    with pytest.raises(Cancelled):
        await running
    assert user.status == "Cancelled."
    await until(lambda: not is_busy(client))
    assert await CASES["pbn"].make(device="cpu", client=client).run() is not None


@on_a_loop
async def test_a_client_is_used_only_while_its_address_is_in_the_box(client):
    user = await User.of(ToyApp(client=client))
    assert user.app.state.planned.plan.keywords["client"] is client
    await user.set("Scheduler", " 'tcp://scheduler.invalid:1' ")
    assert user.app.state.planned.plan.keywords["client"] == "tcp://scheduler.invalid:1"
