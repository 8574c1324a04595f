"""The kernels against the plain twin, step by step."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubio import cell
from gpubio.cell import Box, Model, Reaction, Release, Species, Sphere, reactions
from gpubio.cell.method.segments import Segment
from tests.cell import twins

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore::gpubio.DataWarning")]
DT = 0.001


def network(count, edges, walls, rate=1.0):
    """Crowded enough for many proposals to clash."""
    k = rate * 100 * np.prod(edges) / count
    species = [Species(name, count=count, diffusion=d) for name, d in zip("ABCE", (8, 3, 1, 5), strict=True)]
    steps = [
        reactions("A + B <-> C", k, 40),
        reactions("A + B -> E", k / 2),
        reactions("2 A -> B", k / 3),
        reactions("E + C -> E + A", k),
        reactions("C -> E", 30),
        reactions("E -> 0", 20),
    ]
    return Model(species, steps, bounds=((-1, 2, 0), tuple(np.add((-1, 2, 0), edges))), walls=walls)


def assert_step_matches(before, device, by_distance=False, tolerance=2e-5):
    twin = twins.Step(before.model, DT, int(before._history.steps[-1]), before.run.seed, by_distance)
    wanted, found = twin.after(before.particles()), before.resume(DT, device=device).particles()
    assert found["id"].tolist() == wanted.index.tolist()
    assert found["species"].cat.codes.tolist() == wanted["species"].tolist()
    assert np.abs(twin.gap(*(table[["x", "y", "z"]].to_numpy() for table in (wanted, found)))).max() < tolerance
    return twin


def test_twin_has_philoxs_published_answers():
    assert twins.philox((0,) * 4, (0, 0)) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert twins.philox((2**32 - 1,) * 4, (2**32 - 1,) * 2) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)


@pytest.mark.parametrize("selection", ["random", "distance"])
@pytest.mark.parametrize("walls", ["periodic", "reflecting", ("periodic", "reflecting", "periodic")])
def test_a_step_is_the_serial_greedy_one(device, selection, walls):
    before = cell.simulate(
        network(600, (2, 1.5, 1), walls, rate=2.2), time=DT, dt=DT, selection=selection, device=device
    )
    assert assert_step_matches(before, device, selection == "distance").losers > 30


@settings(max_examples=max(6, settings().max_examples // 5))
@given(
    count=st.integers(20, 150),
    edges=st.tuples(*[st.floats(0.3, 3)] * 3),
    walls=st.tuples(*[st.sampled_from(["periodic", "reflecting"])] * 3),
    seed=st.integers(0, 2**64 - 1),
)
def test_any_box(device, count, edges, walls, seed):
    model = network(count, edges, walls, rate=min(1, min(edges) ** 3 / np.prod(edges) * count / 30))
    assert_step_matches(cell.simulate(model, time=2 * DT, dt=DT, seed=seed, device=device), device)


@pytest.mark.parametrize("edge", [0.21, 0.45, 0.65])
def test_box_of_under_three_cells_counts_no_pair_twice(device, edge):
    meeting = Reaction(("A", "A"), ("B",), probability=0.04 * edge**3, radius=0.1)
    model = Model([Species("A", count=300), Species("B")], [meeting], bounds=((0, 0, 0), (edge,) * 3), walls="periodic")
    before = cell.simulate(model, time=DT, dt=DT, device=device)
    assert before.counts["B"].iloc[-1] > 0
    assert_step_matches(before, device)


@pytest.mark.parametrize("walls", ["periodic", "reflecting"])
def test_steps_longer_than_the_box(device, walls):
    model = Model([Species("A", count=500, diffusion=5000)], bounds=((0, 0, 0), (1, 0.3, 2)), walls=walls)
    assert_step_matches(cell.simulate(model, time=DT, dt=DT, device=device), device, tolerance=1e-4)


@pytest.mark.parametrize("faces", [[], [cell.Face("A", "shell", "core")]], ids=["only spheres", "any surface"])
def test_rays_mirror_in_a_shell(device, faces):
    regions = [Sphere("shell", (0, 0, 0), 1), Sphere("core", (0, 0, 0), 0.6)]
    model = Model([Species("A", count=400, diffusion=60, regions=["shell"])], regions=regions, faces=faces)
    assert_step_matches(cell.simulate(model, time=DT, dt=DT, device=device), device, tolerance=1e-3)


def test_step_counter_has_64_bits(device):
    run = cell.simulate(network(100, (1, 1, 1), "periodic"), time=DT, dt=DT, device=device)
    ends = []
    for step in (2**32 - 1, 5, 2**32 + 5):
        history = run._history._replace(steps=np.array([0, step]))
        late = dataclasses.replace(run, _history=history)
        assert_step_matches(late, device)
        ends.append(late.resume(3 * DT).particles())
    assert not ends[1].equals(ends[2])


@pytest.mark.parametrize("points", [12, 1500])
def test_rounds_go_on_until_done(device, points):
    """Along a line with growing gaps, each round settles only the first pair that is left."""
    xs = 1 + np.cumsum(np.linspace(0.6, 0.9, points))
    releases = [Release("A", 1, (x, 1, 1)) for x in xs]
    meeting = Reaction(("A", "A"), ("B",), probability=1, radius=1)
    species = [Species("A", diffusion=1e-10), Species("B")]
    model = Model(species, [meeting], bounds=((0, 0, 0), (xs[-1] + 1, 2, 2)), releases=releases)
    run = cell.simulate(model, time=DT, dt=DT, selection="distance", device=device)
    assert run.run.findings["most_rounds"] == points // 2
    np.testing.assert_allclose(np.sort(run.particles()["x"]), xs.reshape(-1, 2).mean(axis=1), atol=1e-3)


def everything(count):
    """Walls of three kinds, a face, laws of none, one and two reactants, and growth."""
    species = [Species("A", count=count), Species("B", count=count, regions=["left"]), Species("C", regions=["left"])]
    steps = [
        reactions("A + B <-> C", 400 / count, 20),
        reactions("C -> C + 3 A", 30),
        reactions("0 -> B", count / 2),
        reactions("B -> A", law="5 * [B] / (1 + [B] / 1000)"),
        reactions("A + C -> B", law="min([A], [C])"),
    ]
    regions = [Box("left", (0, 0, 0), (1, 2, 2)), Box("right", (1, 0, 0), (3, 2, 2))]
    walls = ("reflecting", "absorbing", "periodic", "periodic", "reflecting", "reflecting")
    return Model(species, steps, regions=regions, walls=walls, faces=[cell.Face("A", "left", "right", 20)])


def assert_same(one, other, replicate=0):
    pd.testing.assert_frame_equal(one.particles(replicate), other.particles(replicate), check_exact=True)
    for name in ("records", "events"):
        np.testing.assert_array_equal(*(getattr(run._history, name)[replicate] for run in (one, other)))


@pytest.mark.parametrize("count", [60, 6000])
def test_results_depend_on_neither_threads_nor_batches_nor_frames(device, count):
    options = {"time": 60 * DT, "dt": DT, "device": device, "unwrap": True}
    alone = cell.simulate(everything(count), threads=1, **options)
    together = cell.simulate(everything(count), threads=3, replicates=5, frame_every=7 * DT, **options)
    assert_same(alone, together)
    assert (alone.reactions["events"] > 0).all()
    assert not together.particles(1).equals(together.particles(2))


@pytest.mark.parametrize("count", [60, 6000])
def test_buffers_and_the_grid_do_not_change_a_result(device, count, monkeypatch):
    options = {"time": 100 * DT, "dt": DT, "device": device, "replicates": 3}
    roomy, usual = cell.simulate(everything(count), **options), Segment._forecast_workload

    def cramped(*arguments):
        workload = usual(*arguments)
        return workload._replace(expected=0 * workload.expected, most_at_once=0, typical=workload.typical[::-1] / 9)

    monkeypatch.setattr(Segment, "_forecast_workload", cramped)
    assert_same(roomy, cell.simulate(everything(count), **options), replicate=2)


def test_counts_follow_from_the_events_and_equal_the_particles(device):
    run = cell.simulate(everything(3000), time=100 * DT, dt=DT, device=device)
    made = np.array([len(r.products) - len(r.reactants) for r in run.model.reactions]) @ run.reactions["events"]
    particles = run.particles()
    assert len(particles) == 6000 + made - run.run.findings["absorbed"]
    assert particles["id"].is_unique
    by_region = run.levels(by_region=True).query("time == time.max()").set_index("region")[["A", "B", "C"]]
    assert by_region.to_numpy().tolist() == pd.crosstab(particles["region"], particles["species"]).to_numpy().tolist()


@pytest.mark.gpu
def test_a_large_run_is_the_same_however_it_is_sorted_and_launched(monkeypatch):
    from gpubio.cell.gpu import steps

    model, options = network(200_000, (20, 20, 20), "periodic", rate=0.1), {"time": 60 * DT, "dt": DT, "device": "gpu"}
    usual = cell.simulate(model, **options)
    monkeypatch.setattr(steps, "STEPS_BETWEEN_SORTS", 7)
    monkeypatch.setattr(steps, "MOST_SHARED_BYTES", 0)
    assert_same(usual, cell.simulate(model, replicates=3, **options))
