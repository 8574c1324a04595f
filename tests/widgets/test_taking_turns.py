"""What the apps do when a run is cancelled, a change is refused, or another app has the worker."""

import pytest

from gpubio import InputError, epistasis
from gpubio_widgets import AlignApp, CoexpressionApp, EpistasisApp, HmmsearchApp, PbnApp
from gpubio_widgets.shell.app import CONTROLS_CHANGED
from tests.widgets.driving import on_a_loop, settle, until


async def busy_app():
    """Its permutations would take far longer than any test."""
    app = EpistasisApp(max_order=2, permutations=100_000, allow_long=True, device="cpu")
    await settle(app)
    app._runner.run_button.click()
    await until(lambda: app._runner.status.value.startswith("Running"))
    return app


@on_a_loop
async def test_an_app_can_stop_the_job_that_holds_it_up():
    old, new = await busy_app(), PbnApp()
    try:
        await until(lambda: "another app" in new._runner.status.value)
        assert new._runner.stop_other_button.layout.display is None
        new._runner.stop_other_button.click()
        await until(lambda: "Press Run" in new._summary.value)
        await settle(new)
        assert (old._runner.status.value, new._runner.stop_other_button.layout.display) == ("Cancelled.", "none")
    finally:
        old._runner.cancel()


@on_a_loop
async def test_cancel_in_a_waiting_app_leaves_the_other_job_alone():
    old, new = await busy_app(), PbnApp()
    try:
        await until(lambda: "another app" in new._runner.status.value)
        new._runner.cancel_button.click()
        await until(lambda: new._runner.status.value == "Cancelled.")
        assert old._runner.status.value.startswith("Running")
    finally:
        old._runner.cancel()
        await settle(old)


@on_a_loop
async def test_input_that_is_given_during_a_run_is_read_after_cancel():
    app = await busy_app()
    try:
        app._sidebar.files["genotypes"].set(epistasis.simulate(snps=7, cases=50, controls=50))
        await until(lambda: "Your change comes next" in app._runner.status.value)
    finally:
        app._runner.cancel()
    await settle(app)
    assert app.result is None
    assert "7 SNPs in 100 samples" in app._summary.value


@pytest.mark.parametrize("refused", [None, "no such file"])
@pytest.mark.parametrize(
    ("make", "name"),
    [
        (CoexpressionApp, "expression"),
        (EpistasisApp, "genotypes"),
        (PbnApp, None),
        (HmmsearchApp, "profiles"),
        (AlignApp, "reference"),
    ],
)
@on_a_loop
async def test_after_a_refused_input_the_summary_does_not_pass_for_its_own(make, name, refused):
    app = make()
    await settle(app)
    field = app._sidebar.files[name] if name else app._sidebar.file
    good = field.value
    field.set(refused)
    await app._runner.idle()
    assert isinstance(app._runner.failure, InputError)
    assert CONTROLS_CHANGED in app._summary.value
    assert "Press Run" not in app._summary.value
    field.set(good)
    await settle(app)
    assert "Press Run" in app._summary.value


@on_a_loop
async def test_a_quick_change_does_not_start_by_itself_after_cancel():
    app = await busy_app()
    try:
        await until(lambda: app.result is not None)
        before, app._sidebar.options["permutations"].value = app.result, 0
        app._sidebar.options["max_order"].value = 1
        await until(lambda: "Your change comes next" in app._runner.status.value)
    finally:
        app._runner.cancel()
    await settle(app)
    assert app.result is before
    assert CONTROLS_CHANGED in app._summary.value
    assert (await app.run()).summary["order"].tolist() == [1]


@pytest.mark.parametrize(("make", "option"), [(CoexpressionApp, "power"), (EpistasisApp, "max_order")])
@on_a_loop
async def test_the_result_before_a_cancelled_change_is_marked_as_such(make, option, monkeypatch):
    app = make(**{option: 2})
    before, submit = await app.run(), app._runner.submit

    def submit_and_cancel(label, *task, **more):
        submit(label, *task, **more)
        if label == "Running":
            app._runner.cancel()

    monkeypatch.setattr(app._runner, "submit", submit_and_cancel)
    app._sidebar.options[option].value = 1
    await settle(app)
    assert app.result is before
    assert CONTROLS_CHANGED in app._summary.value
