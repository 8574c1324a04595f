"""Diffusion among walls, regions and faces, against the solutions of the diffusion equation."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

from gpubio import cell
from gpubio.cell import Box, Face, Model, Reaction, Release, Species, Sphere
from tests.cell.ensembles import SIGMAS, assert_binomial, assert_near, means, run, slow

ORIGIN, XYZ = (0, 0, 0), ["x", "y", "z"]
CUBE = (-1, -1, -1), (1, 1, 1)
MANY = [50_000, slow(500_000)]
TERMS = np.arange(1, 200)[:, None]

LEFT, RIGHT = Box("left", (-1, -1, -1), (-0.4, 1, 1)), Box("right", (0.2, -1, -1), (1, 1, 1))
MIDDLE = Box("middle", (-0.4, -1, -1), (0.2, 1, 1))
BALL, CORE, ROOM = Sphere("ball", ORIGIN, 1), Sphere("core", (0.1, 0, 0), 0.6), Box("room", *CUBE)
BRICK = Box("brick", (-0.5, -0.4, -0.3), (0.3, 0.4, 0.5))
# All regions, those of the species, and the walls
SHAPES = {
    "box": ((ROOM,), ("room",), "reflecting"),
    "slab": ((LEFT, MIDDLE, RIGHT), ("middle",), ("reflecting", "periodic", "reflecting")),
    "two slabs": ((LEFT, MIDDLE, RIGHT), ("left", "middle"), "reflecting"),
    "L": ((LEFT, Box("foot", (-0.4, -1, -1), (1, -0.3, 1))), ("left", "foot"), "reflecting"),
    "sphere": ((BALL,), ("ball",), "reflecting"),
    "sphere with a core": ((BALL, CORE), ("ball", "core"), "reflecting"),
    "shell": ((BALL, CORE), ("ball",), "reflecting"),
    "thin shell": ((BALL, Sphere("core", ORIGIN, 0.9)), ("ball",), "reflecting"),
    "around a box in a sphere": ((BALL, BRICK), ("ball",), "reflecting"),
    "box in a sphere": ((BALL, BRICK), ("brick",), "reflecting"),
    "around a sphere": ((ROOM, CORE), ("room",), "periodic"),
    "across a periodic wall": ((LEFT, MIDDLE, RIGHT), ("left", "right"), "periodic"),
}


def lone(count=0, regions=(), diffusion=1):
    return (Species("A", count=count, diffusion=diffusion, regions=regions),)


def positions(simulation):
    return simulation.particles()[XYZ].to_numpy()


def region_names(regions, points):
    """Later regions are carved out of earlier ones."""
    names = np.full(len(points), "", object)
    for region in regions:
        if isinstance(region, Sphere):
            names[np.linalg.norm(points - region.centre, axis=1) < region.radius] = region.name
        else:
            names[((points >= region.low) & (points < region.high)).all(axis=1)] = region.name
    return names


def depths(regions, points):
    """The distance to the nearest surface."""

    def depth(region):
        if isinstance(region, Sphere):
            return abs(np.linalg.norm(points - region.centre, axis=1) - region.radius)
        return abs(np.maximum(np.subtract(region.low, points), points - region.high).max(axis=1))

    return np.min([depth(region) for region in regions], axis=0)


def in_region(simulation, name):
    return means(simulation.levels(by_region=True).query("region == @name").drop(columns="region"))


def assert_normal(steps, variance):
    assert_near(steps.mean(axis=0), 0, math.sqrt(variance / len(steps)))
    assert_near(np.cov(steps.T) / variance, np.eye(3), np.sqrt((1 + np.eye(3)) / len(steps)))
    assert stats.kstest(steps.ravel() / math.sqrt(variance), "norm").pvalue > stats.norm.sf(SIGMAS)


@pytest.mark.parametrize("dt", [0.02, 2.0])
@pytest.mark.parametrize("among_regions", [False, True])
def test_the_mean_squared_displacement_is_6_d_t(device, among_regions, dt):
    # A face that the species could not tell from none makes each step a traced ray.
    faces = (Face("A", "core", "core"),) * among_regions
    regions, release = (ROOM, CORE)[: 1 + among_regions], Release("A", 200_000, ORIGIN)
    model = Model(lone(diffusion=3), regions=regions, faces=faces, walls="periodic", releases=(release,))
    simulation = run(model, device, time=10 * dt, dt=dt, unwrap=True, frame_every=10 * dt, frame_particles=200_000)
    steps = simulation.frames.query("time > 0")[XYZ].to_numpy(float)
    assert (steps**2).sum(axis=1).mean() == pytest.approx(6 * 3 * 10 * dt, rel=0.01)
    assert_normal(steps, 2 * 3 * 10 * dt)


def test_transparent_walls_are_not_there(device):
    model = Model(lone(), bounds=CUBE, walls="transparent", releases=(Release("A", 100_000, ORIGIN),))
    found = positions(run(model, device, time=10, dt=0.5))
    assert len(found) == 100_000
    assert_normal(found, 20)


@pytest.mark.parametrize(("count", "steps"), [(20_000, 6), slow(200_000, 12)])
@pytest.mark.parametrize("step", [0.08, 2.5])
@pytest.mark.parametrize("shape", SHAPES)
def test_uniform_stays_uniform_and_nothing_leaks(device, shape, step, count, steps):
    regions, own, walls = SHAPES[shape]
    dt = step**2 / 2
    particles = run(Model(lone(count, own), regions=regions, walls=walls), device, time=steps * dt, dt=dt).particles()
    found = particles[XYZ].to_numpy()
    assert len(found) == count
    assert set(particles["region"]) == set(own)
    assert (depths(regions, found)[region_names(regions, found) != particles["region"].to_numpy()] < 1e-5).all()
    even = np.random.default_rng(0).uniform(-1, 1, (8 * count, 3))
    even = even[np.isin(region_names(regions, even), own)]
    layers, blocks = [0.003, 0.01, 0.03, 0.1, 0.3], [-0.5, 0, 0.5]
    for bins in (lambda at: np.digitize(depths(regions, at), layers), lambda at: np.digitize(at, blocks) @ [1, 4, 16]):
        table = np.array([np.bincount(bins(points), minlength=64) for points in (found, even)])
        assert stats.chi2_contingency(table[:, table.sum(axis=0) > 50]).pvalue > stats.norm.sf(SIGMAS)


@pytest.mark.parametrize("dt", [0.002, 0.5])
@pytest.mark.parametrize(("outer", "inner"), [(BALL, CORE), (ROOM, BRICK), (ROOM, LEFT)], ids=lambda one: one.name)
def test_a_reflecting_face_lets_nothing_through(device, outer, inner, dt):
    faces = Face("A", outer.name, inner.name), Face("A", inner.name, outer.name)
    for start in (outer, inner):
        release = Release("A", 10_000, *CUBE, regions=(start.name,))
        model = Model(lone(), regions=(outer, inner), faces=faces, releases=(release,))
        simulation = run(model, device, time=40 * dt, dt=dt)
        assert (in_region(simulation, start.name)["A"] == 10_000).all()
        found = positions(simulation)
        assert (depths((outer, inner), found)[region_names((outer, inner), found) != start.name] < 1e-5).all()


@pytest.mark.parametrize("count", MANY)
@pytest.mark.parametrize(
    ("own", "walls", "start", "length"),
    [(("left", "middle"), "reflecting", "left", 0.6), (("left", "right"), "periodic", "right", 0.8)],
)
def test_a_slab_relaxes_at_the_analytic_rate(device, own, walls, start, length, count):
    width = length + 0.6
    release = Release("A", count, *CUBE, regions=(start,))
    model = Model(lone(regions=own), regions=(LEFT, MIDDLE, RIGHT), walls=walls, releases=(release,))
    found = in_region(run(model, device, time=0.4, dt=0.04), start)["A"].iloc[1:]
    waves = TERMS * np.pi / width
    modes = 2 / (length * width) * (np.sin(waves * length) / waves) ** 2 * np.exp(-(waves**2) * found.index.to_numpy())
    assert_binomial(found, count, length / width + modes.sum(axis=0))


@pytest.mark.parametrize("count", MANY)
def test_a_sphere_relaxes_at_the_analytic_rate(device, count):
    model = Model(lone(), regions=(BALL, Sphere("core", ORIGIN, 0.6)), releases=(Release("A", count, ORIGIN),))
    found = in_region(run(model, device, time=0.2, dt=0.002, record_every=0.04), "core")["A"].iloc[1:]
    roots = [optimize.brentq(lambda x: x * np.cos(x) - np.sin(x), n * np.pi, (n + 1) * np.pi) for n in range(1, 20)]
    waves = np.array(roots)[:, None]
    weights = 2 * (np.sin(0.6 * waves) - 0.6 * waves * np.cos(0.6 * waves)) / (waves * np.sin(waves) ** 2)
    assert_binomial(found, count, 0.6**3 + (weights * np.exp(-(waves**2) * found.index.to_numpy())).sum(axis=0), 0.002)


@pytest.mark.parametrize("count", MANY)
@pytest.mark.parametrize(
    ("walls", "width", "axes"),
    [("absorbing", 2, 3), (("absorbing", "periodic", "reflecting"), 2, 1), (("absorbing", *["reflecting"] * 5), 4, 1)],
)
def test_survival_between_absorbing_walls(device, walls, width, axes, count):
    simulation = run(Model(lone(count), bounds=CUBE, walls=walls), device, time=0.4, dt=0.04)
    found, odd = means(simulation.counts)["A"].iloc[1:], (2 * TERMS - 1) * np.pi
    survival = (8 / odd**2 * np.exp(-((odd / width) ** 2) * found.index.to_numpy())).sum(axis=0)
    assert_binomial(found, count, survival**axes)
    assert simulation.run.findings["absorbed"] == count - found.iloc[-1]


@pytest.mark.parametrize(("count", "dt"), [(20_000, 0.002), (50_000, 0.1), slow(500_000, 0.002)])
def test_survival_inside_an_absorbing_sphere(device, count, dt):
    regions, face = (Box("room", (-2, -2, -2), (2, 2, 2)), BALL), Face("A", "ball", "room", absorbs=True)
    model = Model(lone(regions=("ball",)), regions=regions, faces=(face,), releases=(Release("A", count, ORIGIN),))
    found = means(run(model, device, time=0.3, dt=dt, record_every=0.1).counts)["A"].iloc[1:]
    decays = np.exp(-((TERMS * np.pi) ** 2) * found.index.to_numpy())
    assert_binomial(found, count, -2 * ((-1) ** TERMS * decays).sum(axis=0))


@pytest.mark.parametrize(("count", "dt"), [(20_000, 0.002), (50_000, 0.1), slow(500_000, 0.002)])
def test_capture_by_an_absorbing_sphere(device, count, dt):
    regions, face = (Box("room", (-5, -5, -5), (5, 5, 5)), BALL), Face("A", "room", "ball", absorbs=True)
    model = Model(lone(regions=("room",)), regions=regions, faces=(face,), releases=(Release("A", count, (1.4, 0, 0)),))
    found = means(run(model, device, time=0.3, dt=dt, record_every=0.1).counts)["A"].iloc[1:]
    assert_binomial(count - found, count, 1 / 1.4 * 2 * stats.norm.sf(0.4 / np.sqrt(2 * found.index.to_numpy())))


@pytest.mark.parametrize("count", [10_000, slow(100_000)])
@pytest.mark.parametrize("back", [0, 0.02])
@pytest.mark.parametrize(
    ("outer", "inner", "area", "inside", "outside"),
    [(ROOM, LEFT, 4, 2.4, 5.6), (BALL, CORE, 1.44 * np.pi, 0.288 * np.pi, (4 / 3 - 0.288) * np.pi)],
    ids=["flat", "round"],
)
def test_a_tight_face_passes_permeability_times_area_over_volume(
    device, outer, inner, area, inside, outside, back, count
):
    faces = Face("A", inner.name, outer.name, 0.04), Face("A", outer.name, inner.name, back)
    release = Release("A", count, *CUBE, regions=(inner.name,))
    model = Model(lone(diffusion=4), regions=(outer, inner), faces=faces, releases=(release,))
    simulation = run(model, device, time=4, dt=0.04, record_every=1)
    found, leaves, returns = in_region(simulation, inner.name)["A"], 0.04 * area / inside, back * area / outside
    gone = leaves / (leaves + returns) * -np.expm1(-(leaves + returns) * found.index.to_numpy())
    assert_binomial(count - found, count, gone, 0.01)  # diffusion to the face adds under 1% to the resistance


@pytest.mark.parametrize("count", [10_000, slow(100_000)])
@pytest.mark.parametrize(("outer", "inner", "share"), [(ROOM, LEFT, 0.3), (BALL, CORE, 0.216)], ids=["flat", "round"])
def test_unequal_permeabilities_concentrate_by_their_ratio(device, outer, inner, share, count):
    faces = Face("A", inner.name, outer.name, 1), Face("A", outer.name, inner.name, 3)
    simulation = run(Model(lone(count), regions=(outer, inner), faces=faces), device, time=4, dt=0.04)
    assert_binomial(in_region(simulation, inner.name)["A"].iloc[-1], count, 3 * share / (1 + 2 * share))


@pytest.mark.parametrize("count", [10_000, slow(100_000)])
def test_a_leaky_face_is_a_radiation_boundary(device, count):
    faces = Face("A", "left", "room", 2), Face("A", "room", "left", 0)
    model = Model(lone(), regions=(ROOM, LEFT), faces=faces, releases=(Release("A", count, LEFT.low, LEFT.high),))
    found = in_region(run(model, device, time=0.6, dt=0.002, record_every=0.2), "left")["A"].iloc[1:]
    biot = 2 * 0.6
    root = optimize.brentq(lambda x: x * np.tan(x) - biot, 0, 1.5)
    left = 2 * biot**2 / (root**2 * (root**2 + biot**2 + biot)) * np.exp(-((root / 0.6) ** 2) * found.index.to_numpy())
    assert_binomial(found, count, left)


def test_transport_between_compartments_conserves_molecules_and_spreads_them(device):
    species = Species("out", count=50_000, regions=("ball",)), Species("in", regions=("core",), diffusion=0)
    steps = Reaction(("out",), ("in",), 1), Reaction(("in",), ("out",), 0.5)
    simulation = run(Model(species, steps, regions=(BALL, CORE)), device, time=2, dt=0.01, record_every=0.5)
    found = means(simulation.counts)
    assert (found.sum(axis=1) == 50_000).all()
    assert_binomial(found["in"], 50_000, 2 / 3 * -np.expm1(-1.5 * found.index.to_numpy()), 0.005)
    assert_near(found["in"], simulation.ode()["in"], math.sqrt(50_000 / 4), 0.005 * found["in"])
    arrived = simulation.particles().query("species == 'in'")[XYZ].to_numpy()
    enclosed = (np.linalg.norm(arrived - CORE.centre, axis=1) / CORE.radius) ** 3
    assert stats.kstest(enclosed, "uniform").pvalue > stats.norm.sf(SIGMAS)


@pytest.mark.parametrize("runs", [2, slow(20)])
def test_the_gradient_example_settles_to_its_profile(device, runs):
    simulation = run(cell.example("gradient"), device, time=40, replicates=runs)
    edges = np.array([0, 1, 2, 4, 6, 9, 12, 16, 20, 24])
    found = sum(np.histogram(simulation.particles(replicate)["x"], edges)[0] for replicate in range(runs))
    beyond = np.where(edges < 1, 1, 4 * np.sinh(1 / 4) * np.sinh((24 - edges) / 4) / np.sinh(24 / 4))
    expected = -np.diff(beyond) * 4000 * runs
    assert_near(found, expected, np.sqrt(expected), 0.005 * expected)
