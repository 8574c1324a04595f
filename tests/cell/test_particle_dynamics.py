"""SBML models with rules and events as particles: their plans, their ODEs, and runs that are broken off."""

import numpy as np
import pandas as pd
import pytest

import gpubio
from gpubio import InputError, cell
from tests.cell.ensembles import assert_near, means, run, standard_errors
from tests.cell.test_sbml import mathml, sbml

pytest.importorskip("roadrunner")
pytestmark = pytest.mark.filterwarnings("ignore::gpubio.DataWarning")


def event(trigger, delay="", **assigned):
    each = "".join(f'<eventAssignment variable="{name}">{mathml(v)}</eventAssignment>' for name, v in assigned.items())
    parts = f"<trigger>{mathml(trigger)}</trigger>{delay and f'<delay>{mathml(delay)}</delay>'}"
    return f"<event>{parts}<listOfEventAssignments>{each}</listOfEventAssignments></event>"


DOSE = event("time >= 0.6", "0.5", A="A + 150")


def model_of(law="cell * k * A", left="A", events="", **rules):
    """A rule whose name starts with "rate_of_" is a rate rule. The cell has 60 molecules of A."""
    kinds = {name: "rateRule" if name.startswith("rate_of_") else "assignmentRule" for name in rules}
    listed = "".join(
        f'<{kind} variable="{name.removeprefix("rate_of_")}">{mathml(rules[name])}</{kind}>'
        for name, kind in kinds.items()
    )
    text = sbml(law, left, after=listed and f"<listOfRules>{listed}</listOfRules>")
    text = text.replace('id="k"', 'id="k" constant="false"')
    return cell.read_model(
        text.replace("</model>", f"{events and f'<listOfEvents>{events}</listOfEvents>'}</model>"), volume=1
    )


def test_rules_an_event_and_three_reactants_follow_the_ode(device):
    model = model_of("cell * k * A * C / 8", "A A A", DOSE, rate_of_k="-k * B / 100", N="A + 2 * B").with_volume(20)
    result = run(model, device, time=2, record_every=0.25, replicates=16)
    levels = result.levels(units="nM")
    ode = result.ode(units="nM").set_index("time")
    assert ode["A"][1.25] > ode["A"][1] + 100
    assert_near(means(levels), ode, standard_errors(levels), 0.02 * ode.max())


def test_threads_pauses_frames_and_saving_never_change_a_run(device, tmp_path):
    model = model_of("cell * k * A / 2", "A A A", DOSE, rate_of_k="-k * B / 100", N="A + k")
    options = {"dt": 0.01, "record_every": 0.25, "replicates": 3}
    whole = run(model, device, time=2, threads=1, **options)
    paused = run(model, device, time=2, pause=lambda: True, frame_every=0.1, **options)
    assert paused.time < 0.25
    while_pending = gpubio.load(paused.resume(0.8 - paused.time).save(tmp_path / "run"), device=device)
    resumed = while_pending.resume(1.2)
    pd.testing.assert_frame_equal(resumed.counts, whole.counts)
    pd.testing.assert_frame_equal(resumed.particles(2), whole.particles(2))


@pytest.mark.parametrize(
    ("parts", "proposed", "refused", "words"),
    [
        ({"rate_of_k": "30 * (0.5 - k)"}, 5e-4, 0.05, "rate rule of 'k' acts within 0.0333 s"),
        ({"law": "cell * piecewise(1, time > 3 && time < 3.006, 0)"}, 1e-4, 0.01, "at 3 s, and one again 0.006 s"),
        ({"law": "cell * piecewise(1, time - 2 * floor(time / 2) < 0.3, 0)"}, 0.005, 0.5, "again 0.3 s later"),
        ({"events": event("A < 50", "0.03", k="0")}, 5e-4, 0.05, "delay of 0.03 s"),
        ({"events": event("time == 2.025", k="0")}, 0.005, 0.01, "exactly 2.025 s"),
    ],
)
def test_a_step_must_resolve_what_the_model_times(parts, proposed, refused, words):
    plan = cell.plan(model_of(**parts), time=10, dt=refused, device="cpu")
    assert np.isclose(plan.proposed_dt, proposed)
    with pytest.raises(InputError, match=f"{words}.*Use dt={proposed:g}"):
        plan.run()
