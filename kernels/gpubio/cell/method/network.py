"""Turning a model into the tables that the kernels of Gillespie's method read."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpubio.cell.data import network as layout
from gpubio.cell.data import rate_laws
from gpubio.cell.data.components import Event, Reaction
from gpubio.cell.data.model import Model
from gpubio.cell.data.network import END, NO_FORMULA, Network
from gpubio.cell.data.rate_laws import OPERANDS, Op

MOST_DEPENDENTS = 256  # A reaction that alters more propensities renews them all, which bounds the tables' memory.
SLOTS_PER_EVENT = 4
SLOTS_FOR_DELAYS = 64

# How a value depends on time while no reaction or event happens.
STEADY, STEPWISE, LINEAR, CURVED = range(4)


def network_of(model: Model, thresholds: np.ndarray, least_slots: int = 0) -> Network:
    formulas = _Formulas(model)
    changes = [_changes(model, reaction) for reaction in model.reactions]
    propensities = []
    readers: dict[int, set[int]] = defaultdict(set)
    timed = []
    shapes = [STEADY]
    for number, reaction in enumerate(model.reactions):
        if reaction.law and reaction.rate:
            scale = reaction.rate * model._per_nanomolar((reaction.reactants + reaction.products)[0])
            law = formulas.add(reaction.law, scale)
            propensities.append((0.0, 0, 0, law))
            needed = [species for species, amount in changes[number] if amount < 0] + formulas.species[law]
            if formulas.shapes[law] != STEADY:
                timed.append(number)
                shapes.append(formulas.shapes[law])
        else:
            needed = [] if reaction.law else _unclamped(model, reaction.reactants)
            propensities.append(_mass_action(model, reaction, needed))
        for species in needed:
            readers[species].add(number)
    firings, dependents = _firings(changes, readers, np.array([law != NO_FORMULA for *_, law in propensities]))
    rates = [formulas.add(one.rate) for one in model.variables]
    assignments: list[tuple[int, int, int]] = []
    events = [_event(model, event, formulas, assignments) for event in model.events]
    shapes += [formulas.shapes[trigger] for trigger, *_ in events]
    flows = max(shapes) > STEPWISE or any(one.rate for one in model.variables)
    slots = SLOTS_PER_EVENT * len(events) + SLOTS_FOR_DELAYS * any(event.delay for event in model.events)
    slot = layout.ASSIGNED + max((len(event.assignments) for event in model.events), default=0)
    return Network(
        sizes=np.array(
            [(len(rates), len(events), len(timed), len(thresholds), max(slots, least_slots), slot, flows)], layout.SIZES
        ),
        propensities=np.array(propensities, layout.PROPENSITY),
        firings=np.array(firings, layout.FIRING),
        changes=np.array([change for each in changes for change in each], layout.CHANGE),
        dependents=np.array([(*propensities[number][:3], number) for number in dependents], layout.DEPENDENT),
        operations=np.array(formulas.operations, layout.OPERATION),
        timed=np.array(timed, np.int32),
        rates=np.array(rates, np.int32),
        events=np.array(events, layout.EVENT),
        assignments=np.array(assignments, layout.ASSIGNMENT),
        thresholds=np.array(thresholds),
    )


def _unclamped(model: Model, names: tuple[str, ...]) -> list[int]:
    return [model._species_numbers[name] for name in names if not model._species_named(name).clamped]


def _changes(model: Model, reaction: Reaction) -> list[tuple[int, int]]:
    net = Counter(_unclamped(model, reaction.products))
    net.subtract(_unclamped(model, reaction.reactants))
    return [(species, amount) for species, amount in net.items() if amount]


def _mass_action(model: Model, reaction: Reaction, reactants: list[int]) -> tuple[float, int, int, int]:
    """Each species is evenly mixed in its own regions, and the reaction runs where they overlap."""
    space = model._space
    site = model._site_of(reaction)
    rate = reaction.rate * space.volume(site) if site else 0.0
    for one in map(model._species_named, reaction.reactants):
        rate *= (model._initial_count(one) if one.clamped else 1) / space.volume(model._regions_of(one.name))
    first, second, *_ = *reactants, len(model.species), len(model.species) + 1
    return rate, first, second, NO_FORMULA


def _firings(
    changes: list[list[tuple[int, int]]], readers: dict[int, set[int]], has_law: np.ndarray
) -> tuple[list[tuple[int, ...]], list[int]]:
    dependents: list[int] = []

    def listed(reactions: Iterable[int]) -> tuple[int, int, int]:
        first = len(dependents)
        dependents.extend(sorted(reactions, key=lambda reaction: (has_law[reaction], reaction)))
        laws = int(has_law[dependents[first:]].sum())
        return first, len(dependents) - laws, laws

    every_reaction = listed(range(len(changes)))
    firings: list[tuple[int, ...]] = []
    first_change = 0
    for own in changes:
        altered = [readers[species] for species, _ in own]
        is_wide = sum(map(len, altered)) > MOST_DEPENDENTS
        first, first_law, laws = every_reaction if is_wide else listed(set().union(*altered))
        firings.append((first_change, first, first_law, len(own), laws))
        first_change += len(own)
    return firings, dependents


def _event(
    model: Model, event: Event, formulas: "_Formulas", assignments: list[tuple[int, int, int]]
) -> tuple[int, ...]:
    first = len(assignments)
    for target, formula in event.assignments:
        name = target[1:-1].strip()
        if target.startswith("["):
            assignments.append((model._species_numbers[name], -1, formulas.add(formula, model._per_nanomolar(name))))
        else:
            assignments.append((-1, model._variable_numbers[name], formulas.add(formula)))
    timing = map(formulas.add, (event.trigger, event.delay, event.priority))
    return *timing, first, len(assignments), event.persistent, event.values_at_trigger


class _Formulas:
    """The operations of all formulas, with the species that each reads and the way in which it depends on time."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.operations: list[tuple[int, int, float]] = []
        self.species: dict[int, list[int]] = {}
        self.shapes: dict[int, int] = {}

    def add(self, text: str, scale: float = 1.0) -> int:
        """Return the index of the formula's first operation. Its value is multiplied by ``scale``."""
        if not text:
            return NO_FORMULA
        program = self._model._program(text) + [(Op.NUMBER, scale), (Op.MULTIPLY, 0.0)] * (scale != 1)
        operations: list[Any] = []
        shapes: list[int] = []
        for op, value in program:
            taken = OPERANDS[op]
            if not taken:
                operations.append(self._operand(op, value))
                has_rate = op == Op.VARIABLE and self._model.variables[int(value)].rate
                shapes.append(LINEAR if op == Op.TIME else CURVED if has_rate else STEADY)
                continue
            shapes[-taken:] = [_shape(op, shapes[-taken:])]
            if all(code == Op.NUMBER for code, _, _ in operations[-taken:]):
                constant = [(Op.NUMBER, number) for _, _, number in operations[-taken:]]
                operations[-taken:] = [(Op.NUMBER, 0, rate_laws.evaluate([*constant, (op, 0.0)], (), math.nan))]
            else:
                operations.append((op, 0, 0.0))
        first = len(self.operations)
        self.operations += [*operations, (END, 0, 0.0)]
        self.species[first] = [index for code, index, _ in operations if code == Op.SPECIES]
        self.shapes[first] = shapes[0]
        return first

    def _operand(self, op: Op, value: float) -> tuple[Op, int, float]:
        if op != Op.SPECIES:
            return (op, int(value), 0.0) if op == Op.VARIABLE else (op, 0, value)
        one = self._model.species[int(value)]
        each = 1 / self._model._per_nanomolar(one.name)
        return (Op.NUMBER, 0, self._model._initial_count(one) * each) if one.clamped else (op, int(value), each)


def _shape(op: Op, operands: list[int]) -> int:
    """The shape in time of an operation's result. The switches of a stepwise formula can be foreseen exactly."""
    most = max(operands)
    if most != LINEAR or op in (Op.ADD, Op.SUBTRACT, Op.NEGATE):
        return most
    if op in (Op.FLOOR, Op.LESS, Op.LESS_EQUAL, Op.EQUAL):
        return STEPWISE
    stays_linear = {Op.MULTIPLY: min(operands), Op.DIVIDE: operands[-1], Op.WHERE: operands[0]}.get(op, CURVED) < LINEAR
    return LINEAR if stays_linear else CURVED
