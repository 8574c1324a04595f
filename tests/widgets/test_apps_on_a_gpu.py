"""Each app's own logic on each device. Its work runs on another thread, and may leave data on the card between runs."""

import pytest

import gpubio_widgets
from gpubio_widgets.shell.summaries import CONTROLS_CHANGED
from tests.widgets.cases import ANALYSES, APPS, cancel_a_run
from tests.widgets.driving import User, on_a_loop

EXAMPLE_APPS = ["CoexpressionApp", "EpistasisApp", "PbnApp", "CellApp", "HmmsearchApp", "AlignApp"]

on_each_device = pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("gpu", marks=pytest.mark.gpu)]
)


def assert_made_on(device, result):
    if hasattr(result, "run"):
        assert result.run.device["kind"] == device
    else:
        assert ("GPU" in set(result["contestant"])) == (device == "gpu")
        assert result["is_right"].all()


@pytest.mark.parametrize("case", APPS.values(), ids=APPS)
@on_a_loop
async def test_a_run_its_tabs_its_downloads_and_a_change(case, device):
    user = await case.user_after_a_run(device=device)
    assert_made_on(device, user.app.result)
    assert all(file.content for file in await user.download_everything())
    await case.assert_the_code_reproduces(user)

    await user.set(*case.change)
    if user.app.is_out_of_date:
        await user.press("Run")
    assert_made_on(device, user.app.result)
    await case.assert_the_code_reproduces(user)


@on_each_device
@pytest.mark.parametrize("case", APPS.values(), ids=APPS)
@on_a_loop
async def test_cancel_leaves_the_device_fit_for_the_next_run(case, device):
    user = await case.user_after_a_run(device=device)
    first = user.app.result
    await cancel_a_run(user)
    assert CONTROLS_CHANGED not in user.summary
    await user.open_every_tab()
    await user.press("Run")
    assert_made_on(device, user.app.result)
    case.assert_same(user.app.result, first)


@pytest.mark.gpu
@pytest.mark.parametrize("case", ANALYSES.values(), ids=ANALYSES)
@on_a_loop
async def test_another_device_is_another_run(case):
    user = await case.user_after_a_run(device="gpu")
    for device in ("cpu", "gpu"):
        await user.set("Device", device)
        if user.app.is_out_of_date:
            await user.press("Run")
        assert_made_on(device, user.app.result)


@on_each_device
@pytest.mark.parametrize("name", EXAMPLE_APPS)
@on_a_loop
async def test_the_example_runs_and_every_tab_and_download_works(name, device):
    user = await User.of(getattr(gpubio_widgets, name)(device=device))
    await user.press("Run")
    assert_made_on(device, user.app.result)
    assert all(file.content for file in await user.download_everything())
