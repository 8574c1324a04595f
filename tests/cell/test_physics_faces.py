"""Faces that absorb wholly or in part, or let through, against the diffusion equation at short and long steps."""

import functools
import math

import numpy as np
import pytest
from scipy import integrate, stats

from gpubio import DataWarning, InputError, cell
from gpubio.cell import Box, Face, Model, Reaction, Release, Species, Sphere
from tests.cell import continuum
from tests.cell.ensembles import assert_binomial, means, run, slow

ORIGIN, EVERYWHERE = (0, 0, 0), ((-2, -2, -2), (2, 2, 2))
SPHERES = Sphere("out", ORIGIN, 2), Sphere("in", ORIGIN, 1)
ROOM = Box("out", ORIGIN, (1, 1, 1))
# A box in a corner of the mirroring walls is an eighth of a cube, a quarter of a rod, or half a slab.
CUBE, ROD, SLAB = ((ROOM, Box("in", ORIGIN, high)) for high in ((0.5, 0.5, 0.5), (0.5, 0.5, 1), (0.5, 1, 1)))
PATCH = ROOM, Box("in", ORIGIN, (0.25, 0.5, 1)), Box("beside", (0, 0.5, 0), (0.25, 1, 1))
AXES = {CUBE: 3, ROD: 2, PATCH: 2, SLAB: 1}


def absorbing(source, target, permeability=0):
    return Face("A", source, target, permeability, absorbs=True)


def passing(outward, inward):
    return Face("A", "in", "out", outward), Face("A", "out", "in", inward)


# The regions, the one that starts full, the species' own, the faces, and a time by which most molecules have left
CASES = {
    "around a sphere": (SPHERES, "out", ["out"], [absorbing("out", "in")], 1),
    "around a sphere that absorbs in part": (SPHERES, "out", ["out"], [absorbing("out", "in", 4)], 1),
    "in a sphere that absorbs in part": (SPHERES, "in", ["in"], [absorbing("in", "out", 30)], 0.15),
    "in a leaky sphere": (SPHERES, "in", [], passing(5, 0), 0.2),
    "through a sphere, both ways": (SPHERES, "in", [], passing(40, 10), 0.2),
    "into a sphere that absorbs from inside": (SPHERES, "out", [], [absorbing("in", "out")], 1),
    "around a cube": (CUBE, "out", ["out"], [absorbing("out", "in")], 0.4),
    "around a rod": (ROD, "out", ["out"], [absorbing("out", "in")], 0.25),
    "around a rod that absorbs in part": (ROD, "out", ["out"], [absorbing("out", "in", 10)], 0.3),
    "into a rod with no way out": (ROD, "out", [], [Face("A", "in", "out")], 0.25),
    "through a rod, both ways": (ROD, "out", [], passing(20, 200), 0.1),
    "in a rod that absorbs in part": (ROD, "in", ["in"], [absorbing("in", "out", 10)], 0.05),
    "above a patch": (PATCH, "out", ["out"], [absorbing("out", "in")], 0.4),
    "through a plane, both ways": (SLAB, "in", [], passing(100, 30), 0.1),
    "through a plane that absorbs behind": (SLAB, "in", [], [passing(9, 0)[0], absorbing("out", "in", 9)], 0.2),
}


def model_of(case, count=1):
    regions, start, own, faces, _ = CASES[case]
    bounds = EVERYWHERE if regions is SPHERES else (ROOM.low, ROOM.high)
    release = Release("A", count, *bounds, regions=(start,))
    return Model([Species("A", diffusion=1, regions=own)], regions=regions, faces=faces, releases=[release])


@functools.cache
def theory(case):
    regions, start, *_, time = CASES[case]
    if regions is SPHERES:
        return continuum.among_spheres(model_of(case), start, time)
    return continuum.among_boxes(model_of(case), start, time, 1 / 16 if regions is CUBE else 1 / 32, AXES[regions])


@pytest.mark.parametrize(
    ("count", "steps"), [(30_000, 10), slow(500_000, 1), slow(500_000, 10), slow(500_000, 100)]
)  # 100 steps are proposed
@pytest.mark.parametrize("case", CASES)
def test_each_region_holds_what_the_diffusion_equation_says(device, case, count, steps):
    time = CASES[case][-1]
    levels = run(model_of(case, count), device, time=time, dt=time / steps, record_every=time).levels(by_region=True)
    found = levels.query("time > 0").set_index("region")["A"]
    assert_binomial(found, count, [round(theory(case)[region], 6) for region in found.index])


@pytest.mark.parametrize(("dt", "runs"), [(None, 10), (0.002, 25), (0.01, 25), slow(None, 100), slow(0.01, 100)])
def test_a_full_absorbing_sphere_keeps_1690_of_20_000(device, dt, runs):
    species = Species("A", count=20_000, diffusion=10, regions=["in"])
    model = Model([species], regions=[Box("out", *EVERYWHERE), SPHERES[1]], faces=[absorbing("in", "out")])
    found = means(run(model, device, time=0.02, dt=dt, record_every=0.02, replicates=runs).counts)["A"].iloc[-1]
    waves = np.pi * np.arange(1, 20)
    assert_binomial(found * runs, 20_000 * runs, (6 / waves**2 * np.exp(-0.2 * waves**2)).sum())


def slab_survival(time):
    waves = np.pi * np.arange(1, 99, 2)
    return (8 / waves**2 * np.exp(-time * waves**2)).sum()


@pytest.mark.parametrize("steps", [1, 10])
@pytest.mark.parametrize("way", ["faces", "walls", "faces on a periodic wall"])
def test_a_cube_absorbs_as_three_slabs_do(device, way, steps):
    count, time, species = 60_000, 0.06, Species("A", count=60_000, diffusion=1, regions=["in"])
    inner, low = Box("in", ORIGIN, (1, 1, 1)), (-1, -1, -1) if way == "faces" else ORIGIN
    model = Model(
        [species], regions=[Box("out", low, (2, 2, 2)), inner], faces=[absorbing("in", "out")], walls="periodic"
    )
    if way == "walls":
        model = Model([species], regions=[inner], walls="absorbing")
    found = run(model, device, time=time, dt=time / steps).counts["A"].iloc[-1]
    assert_binomial(found, count, slab_survival(time) ** 3)


def test_a_step_far_longer_than_the_gap_between_absorbing_walls(device):
    model = Model([Species("A", count=200_000, diffusion=1)], walls=("absorbing", "periodic", "periodic"))
    assert_binomial(run(model, device, time=0.5, dt=0.5).counts["A"].iloc[-1], 200_000, slab_survival(0.5))


@pytest.mark.parametrize(("outward", "inward"), [(0.3, 0.1), (30, 3), (3, 30)])
def test_one_step_through_a_plane_ends_where_theory_says(device, outward, inward):
    """A path changes sides at the two permeabilities, for as long as it is at the plane (its local time)."""
    count, start, edges = 200_000, 0.3, np.array([0, 0.2, 0.5, 1, 2, 8])
    regions = Box("in", (-20, 0, 0), (0, 1, 1)), Box("out", ORIGIN, (20, 1, 1))
    release = Release("A", count, (-start, 0.5, 0.5))
    model = Model([Species("A", diffusion=1)], regions=regions, faces=passing(outward, inward), releases=[release])
    found = np.histogram(run(model, device, time=0.5, dt=0.5).particles()["x"], edges)[0]

    def further_than(depth):
        both = outward + inward
        return 2 * outward * integrate.quad(lambda t: stats.norm.sf(start + depth + t) * math.exp(-both * t), 0, 9)[0]

    assert_binomial(found, count, -np.diff(list(map(further_than, edges))))


def test_a_permeability_with_a_free_way_back_keeps_nothing_there(device):
    model = Model([Species("A", count=1000)], regions=SLAB, faces=passing(5, 0)[:1])
    with pytest.warns(DataWarning, match="none stays in 'out'. Add a Face for the way back"):
        levels = cell.simulate(model, time=0.2, device=device).levels(by_region=True)
    assert levels.query("time == time.max()").set_index("region")["A"].to_dict() == {"out": 0, "in": 1000}


def test_a_step_that_would_need_endless_substeps_is_refused():
    with pytest.raises(InputError, match=r"substeps.*Use dt="):
        cell.simulate(model_of("around a sphere"), time=400, dt=400)


def test_the_proposed_step_heeds_a_release_among_curves():
    model = Model(
        [Species("A", diffusion=1, regions=["out"])], regions=SPHERES, releases=[Release("A", 9, (1.5, 0, 0))]
    )
    assert cell.plan(model, time=100).dt == pytest.approx(0.02)


def test_the_proposed_step_heeds_partners_that_are_released_together():
    count, k, box = 20_000, 1e-4, (ORIGIN, (1, 1, 1))
    species = [Species(name, diffusion=1e-4) for name in "AB"]
    releases = [Release(name, count, *box) for name in "AB"]
    model = Model(species, [Reaction(("A", "B"), (), k)], bounds=((-5, -5, -5), (5, 5, 5)), releases=releases)
    assert 0.005 <= cell.plan(model, time=50).dt * k * count <= 0.025
