"""The Boolean network app's behaviour, without a browser."""

import pandas as pd
import pytest

from gpubio import InputError, pbn
from gpubio_widgets import PbnApp
from gpubio_widgets.apps.pbn import wiring
from gpubio_widgets.shell.downloads import file_of
from tests.widgets.driving import on_a_loop, settle, visit_every_tab

QUICK = {"device": "cpu", "perturbation": 0.01}


async def started(model=None, **options):
    app = PbnApp(model, **QUICK | options)
    await app.run()
    return app


def assert_the_code_reproduces(app):
    made = {}
    exec(app._export._code(), made)
    for name, (_, result) in app._shown.finished.items():
        pd.testing.assert_frame_equal(made[name].table, result.table)


@on_a_loop
async def test_every_tab_download_and_call():
    app = await started(clamp={"CycD": 1}, readout="CycB & !Cdh1", seed=2)
    await visit_every_tab(app)
    assert set(app._shown.finished) == {"steady_state", "screen", "time_course", "attractors"}
    assert all(file_of(download.export())[1] for download in app._export.downloads.values())
    assert app._shown.sampling.exact.to_numpy() == pytest.approx(app.result.table["probability"], abs=0.01)
    assert_the_code_reproduces(app)


@on_a_loop
async def test_a_tap_cycles_a_clamp_and_outdates_other_results():
    app = await started()
    await visit_every_tab(app)
    for clamp in ({"Rb": 0}, {"Rb": 1}, {}):
        app._cycle_clamp("Rb")
        await settle(app)
        assert app.result.run.parameters["clamp"] == clamp
        assert list(app._shown.finished) == ["steady_state"]


@on_a_loop
async def test_another_example_drops_the_names_of_the_last():
    app = await started(clamp={"Rb": 0}, readout="CycA")
    app._sidebar.example.value = "leukemia"
    await settle(app)
    assert len(app.result.table) == 60
    assert "P(Apoptosis)" in app._summary.value


@on_a_loop
async def test_edited_rules_are_run_and_a_fault_shows_its_line():
    app = await started()
    for text in ("a, b\nb, a &", "a, !a"):
        app._rules.text.value = text
        app._rules.button.click()
        await settle(app)
        assert ("2: b, a &amp;" in app._rules.verdict.value) == (len(app.result.table) == 10)
    assert app.result.table["query"].tolist() == ["a"]
    await visit_every_tab(app)
    assert_the_code_reproduces(app)


@on_a_loop
async def test_asynchronous_update_takes_rule_noise_by_default():
    app = await started("a, 1\nb, 1\nc, a\n", update="async", perturbation=0.05)
    assert "rule noise of 0.05" in repr(app.result)


@on_a_loop
async def test_a_fixed_input_is_shown_and_survives_the_editor():
    app = await started("# gpubio fixed: a\na, 1\nb, a\n", perturbation=0.05)
    assert (app._shown.plan.clamps, app._shown.plan.screened_nodes) == ({"a": 1}, 2)
    assert app.result.table["probability"][0] == 1
    app._rules.draw()
    assert pbn.read_model(app._rules.text.value).initial_levels == {"a": 1}


@on_a_loop
async def test_editing_keeps_the_settings_of_an_assa_file():
    rules = pbn.example().to_text("assa").replace("perturbation=0.001", "perturbation=0.02")
    app = await started(rules, perturbation="auto")
    app._open(app._rules)
    await settle(app)
    app._rules.button.click()
    await settle(app)
    assert "(edited) (synchronous update, exclusive noise of 0.02)" in repr(app.result)


@pytest.mark.parametrize("rules", ["a, 1\n", '"<b>x</b>", !y\ny, "<b>x</b>", 0.5\ny, y, 0.5\n', 'y, 1\n"<b>,", y\n'])
@on_a_loop
async def test_odd_networks_are_drawn_and_names_stay_text(rules):
    app = await started(rules)
    app._cycle_clamp(app.result.table["query"].iloc[-1])
    await settle(app)
    await visit_every_tab(app)
    assert len(app.result.run.parameters["clamp"]) == 1
    assert "(<b>" not in app._summary.value


@on_a_loop
async def test_a_large_network_is_drawn_in_part_and_a_short_run_says_so():
    app = await started(pbn.random_network(300), max_steps=16, perturbation=0.001)
    assert 0 < len(app._shown.plan.diagram.nodes) <= wiring.MOST_NODES
    assert "Of 300 nodes" in app._wiring._key.value
    assert "NOT CONVERGED" in app._summary.value


@on_a_loop
async def test_bad_input_is_explained():
    with pytest.raises(InputError, match="no option 'speed'"):
        PbnApp(speed=1)
    with pytest.raises(InputError, match="Did you mean 'Rb'"):
        await started(clamp={"rb": 0})
