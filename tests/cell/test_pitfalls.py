"""Mistakes that particle simulators are known for."""

import numpy as np
import pytest
from scipy import stats

from gpubio import DataWarning, InputError, cell
from gpubio.cell import Box, Model, Reaction, Release, Species, Sphere, reactions
from gpubio.cell.method import binding_radii


def periodic(species, steps, edge=1.0):
    return Model(species, steps, bounds=((0, 0, 0), (edge,) * 3), walls="periodic")


def at_end(run, name):
    return run.counts.query("time == time.max()")[name].to_numpy()


def test_returns_to_the_ball():
    wanted = [0.00069266, 0.0106517, 0.0807159, 0.538484, 2.82318]
    np.testing.assert_allclose([binding_radii.expected_returns(x) for x in (0.1, 0.25, 0.5, 1, 2)], wanted, rtol=1e-5)


@pytest.mark.parametrize(
    ("k", "diffusion", "dt", "smoldyns"),
    [(0.1, 20, 0.001, 0.028793), (2, 2, 0.1, 0.378348), (20, 2, 0.1, 1.16411), (100, 2, 0.1, 4.34585)],
)
def test_certain_reaction_has_smoldyns_radius(k, diffusion, dt, smoldyns):
    assert binding_radii.radius_for(k * dt, 1, np.sqrt(2 * diffusion * dt)) == pytest.approx(smoldyns, rel=1e-3)


@pytest.mark.parametrize("dt", [1e-3, 1e-6])
def test_short_steps_give_dois_rate(dt):
    hazard, radius = 4.0, 1.0
    doi = 4 * np.pi * (radius - np.tanh(radius * np.sqrt(hazard)) / np.sqrt(hazard))
    assert binding_radii.cleared_volume(-np.expm1(-hazard * dt), radius, np.sqrt(2 * dt)) / dt == pytest.approx(
        doi, rel=3e-3
    )


def test_dimerisation_follows_the_printed_convention(device):
    model = periodic([Species("A", count=40_000), Species("B")], [reactions("2 A -> B", 0.0125)], edge=10)
    run = cell.simulate(model, time=1, dt=0.005, device=device)
    assert at_end(run, "A")[0] == pytest.approx(40_000 / (1 + 2 * 0.0125 * 40), rel=0.02)
    assert any("d[A]/dt = -2 k [A]²" in note for note in run.run.notes)


def test_one_molecule_never_dimerises(device):
    model = periodic([Species("A", count=1), Species("B")], [reactions("2 A -> B", 1)])
    assert (cell.simulate(model, time=20, dt=0.005, replicates=10, device=device).counts["A"] == 1).all()


def test_too_long_a_step_is_refused_with_one_that_works():
    model = periodic([Species("A", count=10), Species("B")], [reactions("A -> B", 30, name="decay")])
    with pytest.raises(InputError, match=r"'decay'.*dt=0\.0005"):
        cell.simulate(model, time=1, dt=0.1)
    assert not cell.plan(model, time=1, dt=0.1).can_run
    assert cell.plan(model, time=1).dt == pytest.approx(0.0005)


def test_a_doubtful_step_warns_unless_it_is_exact():
    species = [Species("A", count=10), Species("B")]
    assert not cell.simulate(periodic(species, [reactions("A -> B", 3)]), time=1, dt=0.1).run.notes
    with pytest.warns(DataWarning, match="dt=0.05"):
        cell.simulate(periodic(species, [reactions("A <-> B", 3, 1)]), time=1, dt=0.1)


def test_a_probability_above_one_is_never_clipped():
    model = periodic([Species("A", count=2)], [Reaction(("A", "A"), (), 1, radius=0.01, name="quick")])
    with pytest.raises(InputError, match="'quick' would need a probability above 1"):
        cell.simulate(model, time=1, dt=0.01)


@pytest.mark.parametrize(
    ("diffusion", "message"), [(0, "Neither reactant"), (0.01, r"needs a radius of .* No shorter step helps")]
)
def test_a_rate_beyond_diffusion_is_refused(diffusion, message):
    model = periodic([Species("A", count=2, diffusion=diffusion)], [reactions("2 A -> 0", 1)])
    with pytest.raises(InputError, match=message):
        cell.simulate(model, time=1, dt=0.001)


@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
def test_unbinding_matches_binding_when_diffusion_is_slow(device):
    species = [Species("A", count=3000, diffusion=0.3), Species("B", count=3000, diffusion=0.1), Species("C")]
    run = cell.simulate(periodic(species, [reactions("A + B <-> C", 0.1, 2)], edge=5), time=20, dt=0.002, device=device)
    assert run.reactions["rebinding"][0] > 0.2
    assert run.counts.query("time > 3")["C"].mean() == pytest.approx(run.ode()["C"].iloc[-1], rel=0.02)


def test_a_probability_will_do_for_a_constant(device):
    species = [Species("A", count=10_000), Species("B", count=10_000), Species("C", count=10_000)]
    steps = [Reaction(("A", "B"), (), probability=0.5, radius=0.05), Reaction(("C",), (), probability=0.01)]
    run = cell.simulate(periodic(species, steps, edge=8), time=1, dt=0.01, device=device)
    np.testing.assert_allclose(run.reactions["probability"], [0.5, 0.01])
    assert run.reactions["k"][0] == pytest.approx(0.5 * binding_radii.ball_volume(0.05) / 0.01, rel=1e-3)
    assert at_end(run, "A")[0] == pytest.approx(run.ode()["A"].iloc[-1], rel=0.03)
    assert at_end(run, "C")[0] == pytest.approx(10_000 * 0.99**100, rel=0.06)
    with pytest.raises(InputError, match="give the step"):
        cell.simulate(run.model, time=1)


def test_both_directions_keep_their_noise(device):
    model = periodic([Species("A", count=50), Species("B", count=50)], [reactions("A <-> B", 1, 1)])
    ends = at_end(cell.simulate(model, time=3, dt=0.01, replicates=600, record_every=3, device=device), "A")
    assert ends.var() == pytest.approx(25, rel=0.25)


def test_transport_conserves_molecules_not_concentration(device):
    regions = [Box("large", (0, 0, 0), (4, 1, 1)), Box("small", (4, 0, 0), (5, 1, 1))]
    species = [Species("A", concentration=1000, regions=["large"]), Species("B", regions=["small"])]
    run = cell.simulate(Model(species, [reactions("A -> B", 20)], regions=regions), time=1, dt=0.01, device=device)
    assert (run.counts["A"] + run.counts["B"] == 2409).all()
    assert run.levels(units="nM")["B"].iloc[-1] == pytest.approx(4000, rel=1e-3)
    assert stats.kstest(run.particles()["x"] - 4, "uniform").pvalue > 1e-5


def test_a_clamped_reactant_stays_put(device):
    species = [Species("L", concentration=10, clamped=True), Species("R", count=20_000), Species("LR")]
    run = cell.simulate(periodic(species, [reactions("L + R -> LR", 0.1, units="nM")]), time=1, device=device)
    np.testing.assert_allclose(run.levels(units="nM")["L"], 10)
    assert at_end(run, "R")[0] == pytest.approx(20_000 / np.e, rel=0.04)


def test_three_reactants_are_refused():
    with pytest.raises(InputError, match="3 reactants"):
        periodic([Species("A")], [reactions("3 A -> 0")])


@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
def test_a_product_waits_for_the_next_step(device):
    species = [Species("A", count=1000), Species("B"), Species("C")]
    run = cell.simulate(
        periodic(species, [reactions("A -> B", 9), reactions("B -> C", 9)]), time=0.2, dt=0.1, device=device
    )
    assert run.counts["B"][1] > 500
    assert run.counts["C"][1] == 0


def test_doubling_loses_no_molecule(device):
    model = periodic([Species("A", count=1)], [reactions("A -> 2 A", 1)])
    run = cell.simulate(model, time=7, dt=0.02, replicates=40, device=device)
    ends = at_end(run, "A")
    assert ends.max() > 2 * run.ode()["A"].iloc[-1]  # far past the room that was set aside
    assert ends.mean() == pytest.approx(1 + run.reactions["events"][0])
    assert run.particles(int(ends.argmax()))["id"].nunique() == ends.max()


@pytest.mark.parametrize("place", [(0, 0, 0), (1, 1, 0.3), (0.5, 0.5, 0.3), (0.5, 0.5, 0.1)])
@pytest.mark.parametrize("diffusion", [0, 1e-12, 50])
def test_a_particle_on_a_surface_stays_in_its_region(device, place, diffusion):
    regions = [
        Box("own", (0, 0, 0), (1, 1, 0.1 + 0.2)),
        Box("other", (0, 0, 0.3), (1, 1, 1)),
        Sphere("ball", (0.5, 0.5, 0.15), 0.05),
    ]
    species = [Species("A", regions=["own"], diffusion=diffusion)]
    model = Model(species, regions=regions, releases=[Release("A", 2000, place)])
    particles = cell.simulate(model, time=0.1, dt=0.01, device=device).particles()
    points = particles[["x", "y", "z"]].to_numpy()
    assert particles["region"].tolist() == ["own"] * 2000
    assert ((points >= -1e-6) & (points <= np.array([1, 1, 0.3]) + 1e-6)).all()
    assert np.linalg.norm(points - (0.5, 0.5, 0.15), axis=1).min() > 0.05 - 1e-6


def test_displacement_has_no_jumps_at_periodic_walls(device):
    model = Model([Species("A", diffusion=30)], walls="periodic", releases=[Release("A", 20_000, (0.5, 0.5, 0.5))])
    points = cell.simulate(model, time=1, dt=0.01, unwrap=True, device=device).particles()[["x", "y", "z"]]
    np.testing.assert_allclose(((points - 0.5) ** 2).mean(), 60, rtol=0.045)


def test_a_release_outside_its_region_is_refused():
    regions = [Box("a", (0, 0, 0), (1, 1, 1)), Box("b", (1, 0, 0), (2, 1, 1))]
    with pytest.raises(InputError, match="outside the regions"):
        Model([Species("A", regions=["a"])], regions=regions, releases=[Release("A", 5, (1.5, 0.5, 0.5))])


def test_partners_that_never_meet_are_reported():
    regions = [Box("a", (0, 0, 0), (1, 1, 1)), Box("b", (1, 0, 0), (2, 1, 1))]
    species = [Species("A", count=99, regions=["a"]), Species("B", count=99, regions=["b"])]
    with pytest.warns(DataWarning, match="share no region"):
        run = cell.simulate(Model(species, [reactions("A + B -> 0", 1)], regions=regions), time=1)
    assert (run.counts["A"] == 99).all()


def test_a_law_that_turns_negative_stops_the_run(device):
    """The ODE stays below 5 molecules, and only noise passes it."""
    steps = [reactions("0 -> A", 4), reactions("A -> 0", 1), reactions("0 -> B", law="9 - [A]", name="odd")]
    with pytest.raises(InputError, match="law of 'odd' is negative"):
        cell.simulate(periodic([Species("A"), Species("B")], steps), time=200, device=device)
