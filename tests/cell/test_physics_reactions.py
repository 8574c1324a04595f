"""Reactions in confined spaces, laws and first passages, against ODEs and master equations."""

import dataclasses
import math

import numpy as np
import pytest
from scipy import linalg, special, stats

from gpubio.cell import Box, Face, Model, Reaction, Release, Species, Sphere
from gpubio.cell.data.components import PER_NANOMOLAR
from gpubio.cell.method import confinement
from tests.cell.ensembles import SIGMAS, assert_binomial, assert_near, means, run, slow

ORIGIN = (0, 0, 0)
RARELY = stats.norm.sf(SIGMAS)
UNIT_RADIUS = (3 / (4 * math.pi)) ** (1 / 3)
EVERYWHERE = (-2, -2, -2), (2, 2, 2)


def slab(name, low, high):
    return Box(name, (0, 0, low), (2, 2, high))


def ball(name, volume):
    return Sphere(name, ORIGIN, UNIT_RADIUS * volume ** (1 / 3))


# Regions, of which the first has 1 µm³ and holds the molecules. Walls cut 11% to 25% off a radius of 0.1 to 0.15 µm.
ROOMS = {
    "box": (Box("room", ORIGIN, (0.5, 1, 2)),),
    "slab": (slab("room", 0, 0.25), slab("other", 0.25, 1)),
    "sphere": (ball("room", 1),),
    "shell": (ball("room", 1.3), ball("other", 0.3)),
    "L": (Box("room", ORIGIN, (1.25, 1.25, 1)), Box("other", ORIGIN, (0.75, 0.75, 1))),
}


def binding(room, counts, diffusions, forward, reverse=0.0, radius=None):
    species = [
        Species(name, count=count, diffusion=diffusion, regions=("room",))
        for name, count, diffusion in zip("ABC", counts, diffusions, strict=True)
    ]
    steps = Reaction(("A", "B"), ("C",), forward, radius=radius), Reaction(("C",), ("A", "B"), reverse)
    return Model(species, steps, regions=ROOMS[room])


def chain(up, down, times, start=0):
    """The master equation of a count that rises and falls by one: times x counts."""
    rates = np.diag(up[:-1], 1) + np.diag(down[1:], -1)
    rates -= np.diag(rates.sum(axis=1))
    return np.array([linalg.expm(rates * time)[start] for time in times])


def assert_mean_follows(found, chances, runs, bias):
    counts = np.arange(chances.shape[-1])
    mean = chances @ counts
    assert_near(found, mean, np.sqrt(np.maximum(chances @ counts**2 - mean**2, 0) / runs), bias * mean)


def assert_distributed(samples, chances):
    expected, found = len(samples) * chances, np.bincount(samples, minlength=len(chances))
    common = expected > max(20, expected.min())  # the rest are pooled
    pooled = [np.append(counts[common], counts[~common].sum()) for counts in (found, expected)]
    assert stats.chisquare(*pooled).pvalue > RARELY


def bound_at_equilibrium(a, b, affinity):
    c = np.arange(min(a, b) + 1)
    return special.softmax(c * math.log(affinity) - sum(special.gammaln(n + 1) for n in (c, a - c, b - c)))


@pytest.mark.parametrize("runs", [200, slow(2000)])
@pytest.mark.parametrize("room", ROOMS)
def test_walls_do_not_change_a_rate(device, room, runs):
    model = binding(room, (100, 100, 0), (5, 5, 5), 0.01, radius=0.15)
    found = means(run(model, device, time=1, dt=0.01, record_every=0.25, replicates=runs).counts)["C"]
    bound = np.arange(101)
    assert_mean_follows(found, chain(0.01 * (100 - bound) ** 2, 0 * bound, found.index), runs, 0.007)


@pytest.mark.parametrize("runs", [40, slow(400)])
@pytest.mark.parametrize("diffusions", [(5, 5, 5), (0.02, 0.03, 0.01), (1, 0, 0)], ids=["quick", "slow", "fixed"])
@pytest.mark.parametrize("room", ROOMS)
def test_walls_and_slow_diffusion_do_not_change_an_equilibrium(device, room, diffusions, runs):
    model = binding(room, (50, 50, 50), diffusions, 0.02, 1, radius=0.15)
    found = means(run(model, device, time=8, dt=0.01, record_every=1, replicates=runs).counts)["C"].loc[3:]
    assert_mean_follows(found.mean(), bound_at_equilibrium(100, 100, 0.02), runs * len(found) / 1.5, 0.005)


@pytest.mark.parametrize("runs", [200, slow(2000)])
@pytest.mark.parametrize("radius", [None, 0.15])
@pytest.mark.parametrize(
    ("count", "corner"),
    [(40, (0.5, 1, 2)), (40, (0, 1, 2)), (4, (0, 0, 2)), (1, ORIGIN)],
    ids=["anywhere", "wall", "edge", "corner"],
)
def test_a_fixed_partner_binds_at_its_rate_wherever_it_is(device, count, corner, radius, runs):
    model = binding("box", (100, 0, 0), (20, 0, 0), 0.002, radius=radius)
    model = dataclasses.replace(model, releases=(Release("B", count, ORIGIN, corner),))
    found = means(run(model, device, time=4, dt=0.02, record_every=2, replicates=runs).counts)["C"]
    bound = np.arange(count + 1)
    chances = chain(0.002 * (100 - bound) * (count - bound), 0 * bound, found.index)
    assert_mean_follows(found, chances, runs, 0.007)


ODD_ROOMS = {
    "L": (ROOMS["L"], "reflecting"),
    "L that wraps": (ROOMS["L"], "periodic"),
    "around a box": ((Box("room", ORIGIN, (1, 1, 1)), Box("other", (0.1, 0.2, 0.3), (0.8, 0.8, 0.8))), "reflecting"),
    "around a ball that touches": ((Box("room", (-1, -1, -1), (1, 1, 1)), Sphere("other", ORIGIN, 1)), "reflecting"),
    "around a ball that wraps": ((Box("room", (-1, -1, -1), (1, 1, 1)), Sphere("other", ORIGIN, 1)), "periodic"),
    "crescent": ((Sphere("room", ORIGIN, 1), Sphere("other", (0.4, 0, 0), 0.6)), "reflecting"),
    "box in a ball": ((Sphere("room", ORIGIN, 1), Box("other", (-0.5, -0.5, -0.5), (0.5, 0.5, 0.5))), "reflecting"),
}


@pytest.mark.parametrize("room", ODD_ROOMS)
def test_the_share_of_a_ball_inside_a_room_is_that_of_sampled_pairs(room):
    regions, walls = ODD_ROOMS[room]
    space, radius = Model((Species("A"),), regions=regions, walls=walls)._space, 0.25
    points, offsets = np.hsplit(stats.qmc.Sobol(6, seed=1).random(2**19), 2)
    points, offsets = space.low + points * space.edges, radius * (2 * offsets - 1)
    partners = (points + offsets)[(space.region_at(points) == 0) & (np.linalg.norm(offsets, axis=1) < radius)]
    partners = np.where(space.is_periodic, space.low + (partners - space.low) % space.edges, partners)
    share = confinement.mean_share(space, 1, np.ones((1, 1), bool), radius)
    assert share == pytest.approx(np.mean(space.region_at(partners) == 0), abs=0.002)


@pytest.mark.parametrize("runs", [1500, slow(15_000)])
def test_a_few_molecules_bind_with_the_exact_distribution(device, runs):
    model = binding("box", (6, 8, 0), (5, 5, 5), 0.15, 1)
    counts = run(model, device, time=4, dt=0.01, record_every=4, replicates=runs).counts
    assert_distributed(counts.query("time > 0")["C"], bound_at_equilibrium(6, 8, 0.15))


def test_immigration_and_death_are_poisson(device):
    model = Model((Species("A"),), (Reaction((), ("A",), 8), Reaction(("A",), (), 1)))
    counts = run(model, device, time=2, dt=0.01, record_every=2, replicates=2000).counts
    chances = stats.poisson.pmf(np.arange(60), 8 * -math.expm1(-2))
    assert_distributed(counts.query("time > 0")["A"], chances)


@pytest.mark.parametrize("runs", [100, slow(1000)])
@pytest.mark.parametrize(
    "regions",
    [
        (slab("outside", 0.75, 1), slab("membrane", 0.5, 0.75), slab("inside", 0, 0.5)),
        (ball("outside", 4), ball("membrane", 3), ball("inside", 2)),
    ],
    ids=["flat", "round"],
)
def test_partners_react_in_the_membrane_that_they_share(device, regions, runs):
    species = [
        Species("A", count=100, regions=("outside", "membrane")),
        Species("B", count=100, regions=("membrane", "inside")),
        Species("C", regions=("membrane",)),
    ]
    model = Model(species, (Reaction(("A", "B"), ("C",), 0.06, radius=0.1),), regions=regions)
    found = means(run(model, device, time=1, dt=0.005, record_every=0.25, replicates=runs).counts)["C"]
    bound, both_in_the_membrane = np.arange(101), 1 / 2 * 1 / 3
    chances = chain(0.06 * both_in_the_membrane * (100 - bound) ** 2, 0 * bound, found.index)
    assert_mean_follows(found, chances, runs, 0.01)


@pytest.mark.parametrize("by_faces", [False, True])
@pytest.mark.parametrize("room", ["slab", "shell", "L"])
def test_nothing_reacts_through_a_wall(device, room, by_faces):
    homes = {"A": "room", "B": "other"}
    species = [Species(name, regions=() if by_faces else (home,)) for name, home in homes.items()]
    faces = [Face(name, *way) for name in homes for way in (("room", "other"), ("other", "room")) if by_faces]
    releases = [Release(name, 2000, *EVERYWHERE, regions=(home,)) for name, home in homes.items()]
    step = Reaction(("A", "B"), (), 0.002, radius=0.1)
    model = Model(species, (step,), regions=ROOMS[room], faces=faces, releases=releases)
    assert (run(model, device, time=0.5, dt=0.005).counts[["A", "B"]] == 2000).all(axis=None)


@pytest.mark.parametrize("runs", [400, slow(4000)])
@pytest.mark.parametrize(
    ("reactants", "law", "propensity"),
    [
        (("A",), "40 * [A] / (30 + [A])", lambda a, b: 40 * a / (30 + a)),
        (("A", "B"), "[A] * [B] / (50 + [B])", lambda a, b: a * b / (50 + b)),
        (("A", "A"), "[A] * ([A] - 1) / (100 + [A])", lambda a, b: a * (a - 1) / (100 + a)),
    ],
    ids=["one", "different", "identical"],
)
def test_laws_follow_their_master_equation(device, reactants, law, propensity, runs):
    species = Species("A", count=60), Species("B", count=80), Species("C")
    one_per_nanomolar = (ORIGIN, (1, 1, 1 / PER_NANOMOLAR))
    model = Model(species, (Reaction(reactants, ("C",), law=law),), bounds=one_per_nanomolar)
    found = means(run(model, device, time=3, dt=0.01, record_every=0.5, replicates=runs).counts)["C"]
    events = np.arange(60 // reactants.count("A") + 1)
    rates = propensity(60 - reactants.count("A") * events, 80 - reactants.count("B") * events)
    assert_mean_follows(found, chain(rates, 0 * events, found.index), runs, 0.005)


@pytest.mark.parametrize(
    ("count", "step", "level", "law"),
    [
        (0, Reaction((), ("A",), 2), 1, stats.expon(scale=1 / 2)),
        (0, Reaction((), ("A",), 2), 5, stats.gamma(5, scale=1 / 2)),
        (4, Reaction(("A",), (), 0.5), 3, stats.expon(scale=1 / 2)),
    ],
    ids=["first made", "fifth made", "first lost"],
)
def test_first_passages_are_exponential_or_gamma(device, count, step, level, law):
    runs, dt, model = 3000, 0.04, Model((Species("A", count=count),), (step,))
    simulation = run(model, device, time=5, dt=dt, record_every=5, replicates=runs, first_passage={"A": level})
    times, ends = simulation.first_passage["time"].to_numpy(), np.array([1, 2, 5, 12, 25, 50, 75, 125]) * dt
    ends = ends[np.minimum(law.cdf(ends), law.sf(ends)) * runs > 50]
    assert_binomial((times[:, None] < ends + dt / 2).sum(axis=0), runs, law.cdf(ends))
