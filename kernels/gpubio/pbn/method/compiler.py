"""Turns a network and its queries into the lists of instructions that the simulators run."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpubio.pbn.data.arrays import (
    AFTER,
    COIN,
    EXCLUSIVE,
    LOG_FRACTION_BITS,
    LOG_TABLE_BITS,
    NONE,
    ROW_BITS,
    RULE,
    Noise,
    Observer,
    Program,
    Rules,
)
from gpubio.pbn.data.circuit import VARIABLE, Circuit
from gpubio.pbn.data.dynamics import Dynamics
from gpubio.pbn.data.network import Queries
from gpubio.runtime.errors import InputError

MOST_NODES = 20_000  # with the queries; the kernels pack a node and its row into one int32
SIGNIFICANT_DIGITS = 24  # binary digits of a coin's probability
MOST_DIGITS = 60  # leading zeros included, so that they fit in an int64


@dataclass(frozen=True)
class Compiled:
    program: Program
    simulated_nodes: list[int]
    """The nodes that can affect a query. They have the first rows, in this order."""
    row_of: np.ndarray
    """Each node's row. The other nodes share a spare row, so that their flips can still stop the rules."""


def compile_network(dynamics: Dynamics, queries: Queries, with_changes: bool = False) -> Compiled:
    """With ``with_changes``, the program also counts each query's rises, and then its falls, between observations."""
    nodes = dynamics.node_count
    if nodes + len(queries.literals) > MOST_NODES:
        raise InputError(
            f"That is {nodes:,} nodes and {len(queries.literals):,} queries; the limit is {MOST_NODES:,} in all."
        )
    circuit = queries.circuit.copy()
    simulated = _ancestors(dynamics, queries)
    spare_row = len(simulated)
    row_of = np.full(nodes, spare_row, np.int32)
    row_of[simulated] = range(spare_row)

    # The circuit's variables are the nodes, then a latch for each query's earlier value, and then the coins.
    latches = range(nodes, nodes + len(queries.literals) if with_changes else nodes)
    row_of_variable = {node: row for row, node in enumerate(simulated)}
    row_of_variable |= {latch: row for row, latch in enumerate(latches, spare_row + 1)}
    layout = _RowLayout(row_of_variable, first_coin=latches.stop, zero_row=spare_row + 1 + len(latches))

    rules, rule_rows = _compile_rules(dynamics, circuit, simulated, row_of, layout)
    observer, observer_rows = _compile_observer(circuit, queries.literals, latches, layout)
    program = Program(
        is_synchronous=dynamics.is_synchronous,
        rows=layout.zero_row,
        work_rows=layout.zero_row + 1 + max(rule_rows, observer_rows),
        noise=_compile_noise(dynamics, row_of),
        rules=rules,
        observer=observer,
    )
    return Compiled(program, simulated, row_of)


@dataclass(frozen=True)
class _RowLayout:
    row_of_variable: dict[int, int]
    first_coin: int
    """The number of the first variable that is a coin."""
    zero_row: int


def _ancestors(dynamics: Dynamics, queries: Queries) -> list[int]:
    """The nodes upstream of the queries. Clamps cut no link, so that a GPU need not compile again when one changes."""
    predictors = dynamics.network._predictors
    found = set()
    new = set(queries.circuit.support(queries.literals))
    while new:
        found |= new
        new = set(queries.circuit.support(rule.literal for node in new for rule in predictors[node])) - found
    return sorted(found)


def _compile_rules(
    dynamics: Dynamics, circuit: Circuit, simulated: list[int], row_of: np.ndarray, layout: _RowLayout
) -> tuple[Rules, int]:
    """Also returns the number of scratch rows that the rules need."""
    changing = [node for node in simulated if dynamics.network._predictors[node]]
    if not dynamics.is_synchronous:
        changing = [node for node in changing if node not in dynamics.clamps]
    coins: list[tuple[int, int]] = []
    next_values = {node: _next_value(dynamics, circuit, node, layout.first_coin, coins) for node in changing}

    table = np.zeros((dynamics.node_count, 5), np.int32)
    table[:, 2] = NONE
    table[:, 3] = row_of
    table[_flippable(dynamics), 4] = 1
    instructions: list[tuple[int, int, int]] = []
    scratch_rows = 0
    # Nodes that are updated together can share gates.
    for together in [changing] if dynamics.is_synchronous else [[node] for node in changing]:
        assembler = _Assembler(circuit, layout, [next_values[node] for node in together])
        for node, (first, result) in zip(together, assembler.run(), strict=True):
            table[node, :3] = len(instructions) + first, len(instructions) + len(assembler.instructions), result
        instructions += assembler.instructions
        scratch_rows = max(scratch_rows, assembler.scratch_rows)
    clamps = [(row_of[node], -value) for node, value in dynamics.clamps.items()]
    rules = Rules(_array(instructions, 3), np.array(coins, np.int64).reshape(-1, 2), table, _array(clamps, 2))
    return rules, scratch_rows


def _compile_observer(circuit: Circuit, queries: list[int], latches: range, layout: _RowLayout) -> tuple[Observer, int]:
    """Also returns the number of scratch rows that the observer needs."""
    earlier = [circuit.variable(latch) for latch in latches]
    rises = [circuit.both(now, before ^ 1) for now, before in zip(queries, earlier, strict=False)]
    falls = [circuit.both(now ^ 1, before) for now, before in zip(queries, earlier, strict=False)]
    assembler = _Assembler(circuit, layout, [*queries, *rises, *falls], may_alias=True)
    counted = [result for _, result in assembler.run()]
    latched = [(layout.row_of_variable[latch], counted[query]) for query, latch in enumerate(latches)]
    observer = Observer(_array(assembler.instructions, 3), np.array(counted, np.int32), _array(latched, 2))
    return observer, assembler.scratch_rows


def _array(items: Sequence[Sequence[int]], width: int) -> np.ndarray:
    return np.array(items, np.int32).reshape(-1, width)


def _next_value(dynamics: Dynamics, circuit: Circuit, node: int, first_coin: int, coins: list[tuple[int, int]]) -> int:
    """The literal of a node's next value. Each choice between its predictors adds a coin to ``coins``.

    The rarest predictor is decided first, so that no coin has a probability near 1, which its digits could not hold.
    """
    *others, commonest = sorted(dynamics.network._predictors[node])
    value = commonest.literal
    total = commonest.probability
    for probability, literal in reversed(others):
        total += probability
        chance = probability / total
        digits = min(MOST_DIGITS, SIGNIFICANT_DIGITS - math.frexp(chance)[1])
        numerator, denominator = (round(chance * 2**digits) / 2**digits).as_integer_ratio()
        coin = circuit.variable(first_coin + len(coins))
        coins.append((numerator, denominator.bit_length() - 1))
        value = circuit.choose(coin, literal, value)
    return value


def _flippable(dynamics: Dynamics) -> np.ndarray:
    return np.array(dynamics.perturbable if dynamics.perturbation else [], np.int64)


def _compile_noise(dynamics: Dynamics, row_of: np.ndarray) -> Noise:
    # A synchronous step updates every node, so an error in a rule is the same as a flip after it.
    kinds = {"exclusive": EXCLUSIVE, "after": AFTER, "rule": AFTER if dynamics.is_synchronous else RULE}
    rate = dynamics.perturbation
    fraction, exponent = math.frexp(math.log(2) / -math.log1p(-rate)) if 0 < rate < 1 else (0.0, 0)
    logarithms = np.log2(1 + np.arange(2**LOG_TABLE_BITS + 1) / 2**LOG_TABLE_BITS)
    flippable = _flippable(dynamics)
    return Noise(
        kind=kinds[dynamics.noise],
        scale=int(fraction * 2**31),
        shift=LOG_FRACTION_BITS + 31 - exponent,
        targets=(flippable << ROW_BITS | row_of[flippable]).astype(np.int32),
        logarithms=np.rint(logarithms * 2**LOG_FRACTION_BITS).astype(np.int32),
    )


class _Assembler:
    """Lists the gates of some functions depth first, and reuses a scratch row after the last use of its value."""

    def __init__(self, circuit: Circuit, layout: _RowLayout, functions: list[int], may_alias: bool = False) -> None:
        """Unless ``may_alias``, no result is left in a node's own row, which an update would overwrite."""
        self.instructions: list[tuple[int, int, int]] = []
        self.scratch_rows = 0
        self._gates = circuit.gates
        self._layout = layout
        self._functions = functions
        self._may_alias = may_alias
        self._free_rows: list[int] = []
        self._row_of_gate = {0: layout.zero_row}
        cone = circuit.cone(functions)
        self._uses_left = dict.fromkeys([0, *cone], 0)
        for function in functions:
            self._uses_left[function >> 1] += 1
        for gate in cone:
            a, b = circuit.gates[gate]
            if a != VARIABLE:
                self._uses_left[a >> 1] += 1
                self._uses_left[b >> 1] += 1
            elif b in layout.row_of_variable:
                self._row_of_gate[gate] = layout.row_of_variable[b]

    def run(self) -> Iterator[tuple[int, int]]:
        """Yield each function's first instruction and the literal of its result, whose row is never reused."""
        for function in self._functions:
            first = len(self.instructions)
            self._compute(function >> 1)
            result = 2 * self._row_of_gate[function >> 1] + (function & 1)
            if result >> 1 < self._layout.zero_row and not self._may_alias:
                result = 2 * self._emit(result, result)
            yield first, result

    def _compute(self, root: int) -> None:
        waiting = [root]
        while waiting:
            gate = waiting[-1]
            a, b = self._gates[gate]
            if gate in self._row_of_gate:
                waiting.pop()
            elif a == VARIABLE:
                self._row_of_gate[gate] = self._emit(COIN, b - self._layout.first_coin)
            elif missing := [operand for operand in (a >> 1, b >> 1) if operand not in self._row_of_gate]:
                waiting += missing
            else:
                self._row_of_gate[gate] = self._emit(self._use(a), self._use(b))

    def _use(self, literal: int) -> int:
        """Turn a literal of the circuit into one of the rows, and free its row if this was the last use."""
        gate = literal >> 1
        row = self._row_of_gate[gate]
        self._uses_left[gate] -= 1
        if not self._uses_left[gate] and row > self._layout.zero_row:
            self._free_rows.append(row)
        return 2 * row + (literal & 1)

    def _emit(self, a: int, b: int) -> int:
        """Add an instruction, and return the row that it writes."""
        if self._free_rows:
            row = self._free_rows.pop()
        else:
            self.scratch_rows += 1
            row = self._layout.zero_row + self.scratch_rows
        self.instructions.append((row, a, b))
        return row
