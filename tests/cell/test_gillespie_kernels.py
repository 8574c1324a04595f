"""The kernels of Gillespie's method against a plain twin and against theory. Nothing here solves an ODE."""

import dataclasses
import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from gpubio import InputError, cell
from gpubio.cell import Model, Reaction, Species, pieces
from gpubio.cell.data import rate_laws
from gpubio.cell.data.components import PER_NANOMOLAR, Event, Variable
from gpubio.cell.data.network import COLUMNS
from gpubio.cell.method import gillespie
from gpubio.cell.method.courses import Course
from gpubio.cell.method.segments import thresholds_of
from gpubio.runtime.compute.randomness import random_keys
from gpubio.runtime.jobs.job import Job
from tests.cell.ensembles import assert_near
from tests.cell.twins import philox, uniform

pytestmark = pytest.mark.kernels

ONE = 1 / PER_NANOMOLAR  # In this volume, 1 nM is one molecule.


def model_of(counts, reactions=(), **fields):
    species = [Species(name, count=count, volume=ONE) for name, count in counts.items()]
    return Model(species, reactions, **fields)


def course_of(model, times, replicates=1, seed=1, earlier=None, first_passage=None):
    return Course(model, np.array(times, float), replicates, thresholds_of(model, first_passage), seed, earlier)


def paths_of(job, *arguments, **options):
    return pieces.run_gillespie(job, [course_of(*arguments, **options)])[0]


def assert_same_chance(samples, cdf):
    assert stats.kstest(samples, cdf).pvalue > 1e-4


def twin(model, times, key):
    """The direct method, which works out every propensity at every step."""
    counts = Counter({one.name: round(model._initial_count(one)) for one in model.species})
    clamped = {one.name: model._initial_count(one) for one in model.species if one.clamped}
    reactions = [one for column in range(COLUMNS) for one in model.reactions[column::COLUMNS]]

    programs = {one.law: model._program(one.law) for one in reactions if one.law}
    per_nanomolar = model.molecules_per_nanomolar
    volume = model.volume

    def propensity(reaction, now):
        if reaction.law:
            if any(now[name] < n for name, n in (Counter(reaction.reactants) - Counter(reaction.products)).items()):
                return 0
            levels = [now[name] / each for name, each in per_nanomolar.items()]
            scale = reaction.rate * per_nanomolar[(reaction.reactants + reaction.products)[0]]
            return scale * rate_laws.evaluate(programs[reaction.law], levels, 0)
        ways = [now[name] - reaction.reactants[:place].count(name) for place, name in enumerate(reaction.reactants)]
        return reaction.rate * volume ** (1 - len(ways)) * math.prod(ways)

    records = []
    time = step = 0
    while len(records) < len(times):
        words = philox((0, 0, step, 0), (key % 2**32, key >> 32))
        first, second = ((high + uniform(low)) / 2**32 for high, low in (words[:2], words[2:]))
        now = dict(counts) | clamped
        sums = np.cumsum([propensity(one, now) for one in reactions])
        time += -math.log(first) / sums[-1] if sums[-1] else math.inf
        while len(records) < len(times) and times[len(records)] < time:
            records.append([0 if one.clamped else counts[one.name] for one in model.species])
        if sums[-1]:
            reaction = reactions[np.searchsorted(sums, second * sums[-1], "right")]
            counts.update(reaction.products)
            counts.subtract(reaction.reactants)
        step += 1
    return records


def random_model(seed, size):
    rng = np.random.default_rng(seed)
    names = [f"S{number}" for number in range(2 + size // 3)]
    species = [Species(name, count=int(rng.integers(0, 9))) for name in names]
    reactions = []
    for number in range(size):
        sides = [tuple(rng.choice(names, rng.integers(0, 3)).tolist()) for _ in range(2)]
        reactants = sides[0] + ("held",) * (number % 7 == 3)
        law = "3 * [{}]^1.5 / (2 + [{}]) + [held]".format(*rng.choice(names, 2)) if number % 9 == 4 else ""
        products = sides[1][: max(1, len(reactants))] if reactants else (names[0],)
        reactions.append(Reaction(reactants, products, rng.uniform(0.1, 1), name=f"r{number}", law=law))
    return Model([*species, Species("held", count=1.5, clamped=True)], reactions).with_volume(2)


@pytest.mark.parametrize(("size", "time"), [(1, 9), (7, 2), (8, 2), (9, 2), (30, 0.3), (700, 0.002)])
def test_runs_are_those_of_the_twin(job, size, time):
    model = random_model(size, size)
    times = np.linspace(0, time, 6)
    paths = paths_of(job, model, times, 5, seed=7)
    assert paths.events.sum() > 20
    for records, key in zip(paths.records, random_keys(7, 0, 5).tolist(), strict=True):
        assert records.tolist() == twin(model, times, key)


def test_a_species_that_every_reaction_reads_renews_them_all(job):
    model = model_of({"A": 40, "B": 0}, [Reaction(("A",), ("B",) * (n % 3), 0.002, name=f"r{n}") for n in range(600)])
    assert paths_of(job, model, [0, 1]).records[0].tolist() == twin(model, [0, 1], int(random_keys(1, 0, 1)[0]))


@pytest.mark.parametrize(
    "formula",
    [
        "exp(-[A]) + ln([A]) * sin([A]) - atan([A]) / gamma([A] / 2)",
        "min([A], 2) ^ 2 + max([A], 2) ^ 0.3 + floor([A] / 2) + floor(-[A]) + floor([A] / 49 * 49)",
        "where(lt([A], 3), 1, 2) + where(leq([A], 3), 10, 20) + where(eq([A], 3), 100, [A] / 0) + {x} * time",
    ],
)
def test_formulas_have_the_values_of_numpy(job, formula):
    event = Event("set", "leq(2, time)", (("{x}", formula),))
    model = model_of({"A": 3}, variables=[Variable("x", 0.5)], events=[event])
    expected = rate_laws.evaluate(model._program(formula), [3], 2, [0.5])
    assert paths_of(job, model, [0, 3]).variables[0, -1, 0] == pytest.approx(expected, rel=1e-13)


def test_binding_in_a_small_volume_has_the_exact_distribution(job):
    model = Model([Species("A", count=6), Species("B")], cell.reactions("2 A <-> B", 0.3, 1)).with_volume(1)
    found = np.bincount(paths_of(job, model, [0, 8], 1500).records[:, -1, 1], minlength=4)
    weights = np.array([0.3**b / math.factorial(b) / math.factorial(6 - 2 * b) for b in range(4)])
    assert stats.chisquare(found, 1500 * weights / weights.sum()).pvalue > 1e-4


def test_first_passage_is_timed_at_the_reaction(job):
    model = model_of({"A": 0, "B": 4}, [cell.reactions("0 -> A", 2), cell.reactions("B -> 0", 1)])
    passages = paths_of(job, model, [0, 15], 500, first_passage={"A": 3, "B": 0}).first_passages
    assert_same_chance(passages[:, 0], stats.gamma(3, scale=0.5).cdf)
    assert_same_chance(passages[:, 1], lambda time: (1 - np.exp(-time)) ** 4)


@pytest.mark.parametrize(
    ("law", "hazard"),
    [
        (
            "where(lt(time - floor(time / 0.3) * 0.3, 0.1), 9, 0)",
            lambda t: 9 * (t // 0.3 * 0.1 + np.minimum(t % 0.3, 0.1)),
        ),
        ("2 * time", lambda t: t**2),
        ("2 + 2 * sin(5 * time)", lambda t: 2 * t + 0.4 * (1 - np.cos(5 * t))),
        ("{x}", lambda t: np.exp(t) - 1),
    ],
    ids=["pulses", "ramp", "wave", "rate rule"],
)
def test_a_law_that_changes_with_time_fires_when_its_integral_says(job, law, hazard):
    variables = [Variable("x", 1, "{x}")] if "x" in law else []
    model = model_of({"A": 1}, [Reaction(("A",), (), law=law)], variables=variables)
    passages = paths_of(job, model, [0, 3, 6], 400, first_passage={"A": 0}).first_passages[:, 0]
    assert_same_chance(passages, lambda time: 1 - np.exp(-hazard(time)))
    if "floor" not in law:
        words = [philox((0, 0, 0, 0), (key % 2**32, key >> 32)) for key in random_keys(1, 0, 400).tolist()]
        assert hazard(passages) == pytest.approx(
            [-math.log((a + uniform(b)) / 2**32) for a, b, _, _ in words], abs=1e-6
        )


def test_a_rate_rule_follows_the_counts(job):
    model = model_of({"A": 1}, cell.reactions("A -> 0", 1), variables=[Variable("x", 0, "[A] - {x}")])
    paths = paths_of(job, model, [0, 0.7, 20], 20, first_passage={"A": 0})
    for row, time in ((1, 0.7), (2, 20)):
        end = np.minimum(paths.first_passages[:, 0], time)
        assert paths.variables[:, row, 0] == pytest.approx(np.exp(end - time) - np.exp(-time), rel=1e-6, abs=1e-11)


def test_triggers_on_curves_are_found(job):
    """A ball bounces, and a wave passes its threshold for a hundredth of each period."""
    events = [
        Event("bounce", "lt({height}, 0)", (("{speed}", "-{speed}"), ("{last}", "time"))),
        Event("crest", "lt(0.9995, sin(time))", (("[A]", "[A] + 1"),)),
    ]
    variables = [Variable("height", 2, "{speed}"), Variable("speed", 0, "-1"), Variable("last", 0)]
    paths = paths_of(job, model_of({"A": 0}, variables=variables, events=events), np.arange(22))
    assert paths.variables[0, -1] == pytest.approx([1.5, -1, 18], rel=1e-6)
    assert paths.records[0, -1, 0] == 4


def adding(name, trigger, **options):
    return Event(name, trigger, (("[A]", "[A] + 1"),), **options)


def appending(digit, **options):
    return Event(f"e{digit}", "leq(1, time)", (("[A]", f"10 * [A] + {digit}"),), values_at_trigger=False, **options)


PULSES = "lt(time - floor(time), 0.5)"
EVENTS = {
    "at a record": ([adding("e", "leq(2, time)")], [0, 0, 1, 1, 1]),
    "just after a record": ([adding("e", "lt(2, time)")], [0, 0, 0, 1, 1]),
    "for an instant": ([adding("e", "eq(time / 10, 0.3)")], [0, 0, 0, 1, 1]),
    "true before the start": ([adding("e", "leq(0, time)")], [0] * 5),
    "false before the start": ([adding("e", "leq(0, time)", initial_value=False)], [1] * 5),
    "repeatedly": ([adding("e", PULSES)], [0, 1, 2, 3, 4]),
    "several wait": ([adding("e", PULSES, delay="2", values_at_trigger=False, initial_value=False)], [0, 0, 1, 2, 3]),
    "values of the trigger": ([adding("e", PULSES, delay="1.2", initial_value=False)], [0, 0, 1, 1, 2]),
    "called off": ([adding("e", PULSES, delay="0.7", persistent=False)], [0] * 5),
    "by priority": (
        [appending(1, priority="1"), appending(2, priority="3"), appending(3, priority="2")],
        [0, *[231] * 4],
    ),
    "in turn": ([appending(1), appending(2), appending(3)], [0, *[123] * 4]),
    "one by another": ([adding("e", "leq(1, time)"), adding("f", "eq([A], 1)")], [0, 2, 2, 2, 2]),
}


@pytest.mark.parametrize(("events", "expected"), EVENTS.values(), ids=EVENTS)
@pytest.mark.parametrize("variables", [[], [Variable("x", 1, "-{x}")]], ids=["jumping", "integrating"])
def test_events_happen_as_sbml_says(job, events, expected, variables):
    model = model_of({"A": 0, "B": 0}, cell.reactions("0 -> B", 3), events=events, variables=variables)
    assert paths_of(job, model, range(5), 3).records[..., 0].tolist() == [expected] * 3


def test_room_is_made_for_any_number_of_events_that_wait(job):
    model = model_of({"A": 0}, events=[adding("e", PULSES, delay="150", values_at_trigger=False)])
    few = paths_of(job, model, [0, 10])
    many = paths_of(job, model, [10, 160], earlier=few)
    both = gillespie.joined([few, paths_of(job, model, [0, 10])._replace(state=many.state)])
    assert both.state[0, : few.state.shape[1]].tolist() == few.state[0].tolist()
    assert paths_of(job, model, [160, 200], earlier=many).records.tolist() == [[[10], [50]]]


def test_equal_priorities_go_in_random_order(job):
    model = model_of({"A": 0}, events=[appending(1, priority="1"), appending(2, priority="1")])
    ends = paths_of(job, model, [0, 2], 400).records[:, -1, 0]
    assert set(ends) == {12, 21}
    assert_near((ends == 12).sum(), 200, 10)


def busy(flows):
    return model_of(
        {"A": 20, "B": 0},
        [
            Reaction((), ("A",), name="in", law="{x} * where(lt(time, 2.5), 9, 4)"),
            *cell.reactions("2 A <-> B", 0.02, 1),
        ],
        variables=[Variable("x", 1, "[B] / 9 - {x}" if flows else "")],
        events=[Event("dose", "lt(22, [A])", (("[A]", "[A] - 8"), ("{x}", "{x} + 0.1")), delay="0.4", priority="1")],
    )


@pytest.mark.parametrize("model", [random_model(30, 30), busy(False), busy(True)], ids=["plain", "events", "rate rule"])
def test_threads_batches_pauses_and_resuming_change_nothing(job, monkeypatch, model):
    times = np.arange(9) / 2
    options = {"first_passage": {model.species[1].name: 5}}
    whole = paths_of(job, model, times, 6, **options)
    monkeypatch.setattr(gillespie, "FIRST_STEPS", 1)
    monkeypatch.setattr(gillespie, "MOST_STEPS", 11)
    with Job(job.device, threads=3) as other:
        part = gillespie.run(other, course_of(model, times, 6, **options), range(2, 5))
    for found, expected in zip(part, whole, strict=True):
        np.testing.assert_array_equal(found, expected[2:5])
    (paused,) = pieces.run_gillespie(job, [course_of(model, times, 6, **options)], pause=lambda: True)
    np.testing.assert_array_equal(paused.records, whole.records[:, :2])
    further = paths_of(job, model, [0.5, 1, 1.3], 6, earlier=paused, **options)
    rest = paths_of(job, model, [1.3, *times[3:]], 6, earlier=further, **options)
    np.testing.assert_array_equal(rest.records[:, 1:], whole.records[:, 3:])
    np.testing.assert_array_equal(rest.variables[:, 1:], whole.variables[:, 3:])
    np.testing.assert_array_equal(paused.events + further.events + rest.events, whole.events)
    np.testing.assert_array_equal(rest.first_passages, whole.first_passages)


@pytest.mark.gpu
@pytest.mark.parametrize("model", [cell.example("jak_stat", volume=1), busy(False)], ids=["JAK-STAT", "events"])
def test_a_gpu_gives_the_runs_of_the_cpu(model):
    with Job("cpu") as cpu, Job("gpu") as gpu:
        expected, found = (paths_of(job, model, np.linspace(0, 30, 7), 21) for job in (cpu, gpu))
    np.testing.assert_array_equal(found.records, expected.records)
    np.testing.assert_array_equal(found.events, expected.events)


@pytest.mark.parametrize(("rate", "seed"), [(3, 1), (0.2, 2)], ids=["another rate", "another seed"])
def test_a_change_on_resuming_holds_from_then_on(job, rate, seed):
    model = model_of({"A": 0}, [Reaction((), ("A",), 0.2, name="in")])
    first = paths_of(job, model, [0, 2], 1000)
    second = paths_of(job, model.with_changes(rates={"in": rate}), [2, 3], 1000, seed=seed, earlier=first)
    np.testing.assert_array_equal(second.records[:, 0], first.records[:, -1])
    assert_near(second.events.mean(), rate, math.sqrt(rate / 1000))


def test_species_mix_in_their_own_regions(job):
    regions = [cell.Box("left", (0, 0, 0), (1, 1, 1)), cell.Box("right", (1, 0, 0), (4, 1, 1))]
    species = [Species("A", count=8), Species("B", count=1, regions=["left"])]
    model = Model(species, cell.reactions("A + B -> A", 1.5), regions=regions)
    passages = paths_of(job, model, [0, 9], 500, first_passage={"B": 0}).first_passages[:, 0]
    assert_same_chance(passages, stats.expon(scale=1 / (1.5 * 8 / 4)).cdf)
    gillespie.check(model)
    for barrier in ({"walls": "absorbing"}, {"faces": [cell.Face("A", "left", "right", 1)]}):
        with pytest.raises(InputError, match="mixes each species evenly"):
            gillespie.check(dataclasses.replace(model, **barrier))


FAULTS = {
    "law of 'r' is negative or not a number": {"reactions": [Reaction((), ("A",), name="r", law="2.5 - [A]")]},
    "'x' or its rate is infinite": {"variables": [Variable("x", 1, "ln(1 - time)")]},
    "'e' has a negative delay": {"events": [adding("e", "lt(1, time)", delay="-1")]},
    "'e' is triggered while 100 events wait": {"events": [adding("e", PULSES, delay="1000")]},
    "trigger each other without end": {
        "events": [
            Event("on", "lt([A], 1)", (("[A]", "1"),), initial_value=False),
            Event("off", "lt(0, [A])", (("[A]", "0"),)),
        ]
    },
    "'A' has over 2,147,483,647 molecules": {"events": [Event("e", "lt(1, time)", (("[A]", "1e10"),))]},
}


@pytest.mark.parametrize(("message", "fields"), FAULTS.items(), ids=range(len(FAULTS)))
def test_a_run_that_cannot_go_on_says_why(job, monkeypatch, message, fields):
    monkeypatch.setattr(gillespie, "MOST_SLOTS", 100)
    with pytest.raises(InputError, match=message):
        paths_of(job, model_of({"A": 0}, **fields), [0, 500], 5)


def test_a_damaged_state_is_refused(job):
    first = paths_of(job, busy(False), [0, 1])
    for state in (first.state[:, 1:], first.state + 1000):
        with pytest.raises(InputError, match="does not fit"):
            paths_of(job, busy(False), [1, 2], earlier=first._replace(state=state))
