"""Rate rules, events and laws with over two reactants, as the kernels of the particle method read them."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from gpubio.cell.data import arrays
from gpubio.cell.data.arrays import PENDING_HEADER, Dynamics
from gpubio.cell.data.history import History
from gpubio.cell.data.model import Model
from gpubio.cell.data.rate_laws import Op, Program
from gpubio.cell.method.reaction_rules import Channel, on_counts
from gpubio.runtime.errors import InputError, quoted

MOST_DELAYED = 128  # A replicate has room for this many events that wait for their delays. That bounds its memory.


def append_program(ops: Program, program: Program) -> tuple[int, int]:
    """Add a program to the others, and return where it starts and ends among them."""
    ops.extend(program)
    return len(ops) - len(program), len(ops)


def compile_dynamics(model: Model, pooled: Mapping[int, Channel], world: np.ndarray, ops: Program) -> Dynamics:
    """Build the tables, note their sizes in ``world``, and add their formulas to ``ops``.

    ``pooled`` has the laws with over two reactants, by the numbers of their channels.
    """

    def formula(text: str, default: float = 0.0, factor: float = 1.0) -> tuple[int, int]:
        program = on_counts(model, text) if text else [(Op.NUMBER, default)]
        return append_program(ops, program if factor == 1 else [*program, (Op.NUMBER, factor), (Op.MULTIPLY, 0.0)])

    rate_rules = [(number, formula(one.rate)) for number, one in enumerate(model.variables) if one.rate]
    events = []
    assignments: list[tuple[int, bool, tuple[int, int]]] = []
    for event in model.events:
        formulas = formula(event.trigger), formula(event.delay), formula(event.priority, -math.inf)
        span = len(assignments), len(assignments) + len(event.assignments)
        events.append((*formulas, event.persistent, event.values_at_trigger, *span))
        for target, text in event.assignments:
            name = target[1:-1].strip()
            if target.startswith("["):
                in_molecules = formula(text, factor=model._per_nanomolar(name))
                assignments.append((model._species_numbers[name], True, in_molecules))
            else:
                assignments.append((model._variable_numbers[name], False, formula(text)))
    laws = []
    stoichiometry: list[tuple[int, int]] = []
    for number, channel in pooled.items():
        changes = Counter(channel.products)
        changes.subtract(channel.reactants)
        laws.append((number, append_program(ops, channel.law), len(stoichiometry), len(stoichiometry) + len(changes)))
        stoichiometry += changes.items()
    world["variables"] = len(model.variables)
    world["rate_rules"] = len(rate_rules)
    world["events"] = len(events)
    world["pooled_laws"] = len(laws)
    world["most_pending"], world["pending_width"] = _pending_shape(model)
    return Dynamics(
        np.array(rate_rules, arrays.RATE_RULE),
        np.array(events, arrays.MODEL_EVENT),
        np.array(assignments, arrays.ASSIGNMENT),
        np.array(laws, arrays.POOLED_LAW),
        np.array(stoichiometry, arrays.CHANGE),
    )


def _pending_shape(model: Model) -> tuple[int, int]:
    """Even without a delay, an event may be triggered again while it waits for others of higher priority."""
    rows = 4 * len(model.events) + MOST_DELAYED * any(event.delay for event in model.events)
    return rows, PENDING_HEADER + max((len(event.assignments) for event in model.events), default=0)


def starting_values(model: Model, replicates: range, earlier: History | None) -> tuple[np.ndarray, np.ndarray]:
    """The variables and the state of the events with which these replicates start, or go on."""
    count = len(model.events)
    rows, width = _pending_shape(model)
    variables = np.tile(np.array([one.start for one in model.variables], float), (len(replicates), 1))
    state = np.zeros((len(replicates), 1 + count + rows * width))
    state[:, 1 : 1 + count] = [event.initial_value for event in model.events]
    own = slice(replicates.start, replicates.stop)
    if earlier and model.variables:
        variables[:] = earlier.variables[own, -1]
    if earlier and model.events:
        saved = earlier.state[own]
        # The kernels use these numbers as indices.
        if not (
            saved.shape == state.shape
            and np.isin(saved[:, 0], np.arange(rows + 1)).all()
            and np.isin(saved[:, 2 + count :: width], np.arange(count)).all()
        ):
            raise InputError("The run's pending events do not fit the model's events. Start a new run.")
        state[:] = saved
    return variables, state


def failure(model: Model, status: int, number: int, time: float) -> InputError:
    """The error for a rate rule or an event at which the kernels have stopped."""
    if status == arrays.BAD_RATE_RULE:
        return InputError(
            f"The rate rule of {quoted(model.variables[number].name)} gives no finite number at {time:.6g} s. It may "
            'divide by a count that has fallen to 0. Use a larger volume, a shorter step, or method="ode".'
        )
    event = f"The event {quoted(model.events[number].name)}"
    if status == arrays.BAD_EVENT:
        return InputError(
            f"{event} has a negative delay at {time:.6g} s, or gives a value that is no number or is over "
            f'{arrays.MOST_PARTICLES:,} molecules. Check its formulas, or use another volume or method="ode".'
        )
    return InputError(
        f"{event} is triggered too often at {time:.6g} s. At most {_pending_shape(model)[0]:,} events may wait, "
        f'and {arrays.MOST_IN_CASCADE:,} may happen in one step. Check its trigger, or use method="ode".'
    )
