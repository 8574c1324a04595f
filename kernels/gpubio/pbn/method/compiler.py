"""From a model and its queries to lists of instructions."""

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
from gpubio.runtime.errors import InputError

MOST_NODES = 20_000
SIGNIFICANT_DIGITS = 24
MOST_DIGITS = 60


@dataclass(frozen=True)
class Compiled:
    program: Program
    kept: list[int]
    """The node of each of the first rows."""
    row_of: np.ndarray
    """Each node's row. Those that cannot affect a query share a spare one, so that their flips still count."""


def compile_model(dynamics: Dynamics, circuit: Circuit, queries: Sequence[int], with_changes: bool = False) -> Compiled:
    """``with_changes``: also count each query's rises, and then its falls, since the look before."""
    nodes = len(dynamics.start)
    circuit = circuit.copy()
    if nodes + len(queries) > MOST_NODES:
        raise InputError(f"That is {nodes:,} nodes and {len(queries):,} queries; the limit is {MOST_NODES:,} in all.")
    kept = _ancestors(dynamics, circuit, queries)
    spare = len(kept)
    latches = range(nodes, nodes + len(queries) * with_changes)
    rows = spare + 1 + len(latches)
    row_of = np.full(nodes, spare, np.int32)
    row_of[kept] = range(spare)
    places = {node: row for row, node in enumerate(kept)} | {latch: spare + 1 + latch - nodes for latch in latches}

    coins: list[tuple[int, int]] = []
    changing = [node for node in kept if dynamics.model._predictors[node]]
    changing = [node for node in changing if dynamics.update == "sync" or node not in dynamics.clamps]
    functions = {node: _function(dynamics, circuit, node, latches.stop, coins) for node in changing}
    is_synchronous = dynamics.update == "sync"
    table = np.zeros((nodes, 5), np.int32)
    table[:, 2] = NONE
    table[:, 3] = row_of
    table[dynamics.perturbable if dynamics.perturbation else [], 4] = 1
    instructions: list[tuple[int, int, int]] = []
    most_scratch = 0
    for batch in [changing] if is_synchronous else [[node] for node in changing]:
        assembler = _Assembler(circuit, places, latches.stop, rows, [functions[node] for node in batch])
        for node, (first, result) in zip(batch, assembler.run(), strict=True):
            table[node, :3] = len(instructions) + first, len(instructions) + len(assembler.instructions), result
        instructions = instructions + assembler.instructions
        most_scratch = max(most_scratch, assembler.scratch)

    before = [circuit.variable(latch) for latch in latches]
    changes = [circuit.both(q ^ fall, b ^ 1 ^ fall) for fall in (0, 1) for q, b in zip(queries, before, strict=False)]
    watcher = _Assembler(circuit, places, latches.stop, rows, [*queries, *changes], may_alias=True)
    counted = [result for _, result in watcher.run()]
    latched = [(places[latch], counted[latch - nodes]) for latch in latches]
    clamps = [(row_of[node], -value) for node, value in dynamics.clamps.items()]
    program = Program(
        is_synchronous,
        rows,
        rows + 1 + max(most_scratch, watcher.scratch),
        _noise(dynamics, np.flatnonzero(table[:, 4]), row_of),
        Rules(_array(instructions, 3), np.array(coins, np.int64).reshape(-1, 2), table, _array(clamps, 2)),
        Observer(_array(watcher.instructions, 3), np.array(counted, np.int32), _array(latched, 2)),
    )
    return Compiled(program, kept, row_of)


def _array(items: Sequence[Sequence[int]], width: int) -> np.ndarray:
    return np.array(items, np.int32).reshape(-1, width)


def _ancestors(dynamics: Dynamics, circuit: Circuit, queries: Sequence[int]) -> list[int]:
    """Clamps cut no link, so that changing one does not change the code that a GPU compiles."""
    found = set()
    new = set(circuit.support(queries))
    while new:
        found |= new
        new = set(circuit.support(p.literal for node in new for p in dynamics.model._predictors[node])) - found
    return sorted(found)


def _function(dynamics: Dynamics, circuit: Circuit, node: int, first_coin: int, coins: list[tuple[int, int]]) -> int:
    """A node's next value, with a new variable for each coin. Rare predictors come first, so no coin is nearly sure."""
    *others, commonest = sorted(dynamics.model._predictors[node])
    function = commonest.literal
    left = commonest.probability
    for probability, literal in reversed(others):
        left += probability
        digits = min(MOST_DIGITS, SIGNIFICANT_DIGITS - math.frexp(probability / left)[1])
        numerator, denominator = (round(probability / left * 2**digits) / 2**digits).as_integer_ratio()
        coins.append((numerator, denominator.bit_length() - 1))
        function = circuit.choose(circuit.variable(first_coin + len(coins) - 1), literal, function)
    return function


def _noise(dynamics: Dynamics, flippable: np.ndarray, row_of: np.ndarray) -> Noise:
    p = dynamics.perturbation
    fraction, exponent = math.frexp(math.log(2) / -math.log1p(-p)) if 0 < p < 1 else (0.0, 0)
    kind = {"exclusive": EXCLUSIVE, "after": AFTER, "rule": AFTER if dynamics.update == "sync" else RULE}[
        dynamics.noise
    ]
    logarithms = np.rint(np.log2(1 + np.arange(2**LOG_TABLE_BITS + 1) / 2**LOG_TABLE_BITS) * 2**LOG_FRACTION_BITS)
    targets = (flippable << ROW_BITS | row_of[flippable]).astype(np.int32)
    return Noise(kind, int(fraction * 2**31), LOG_FRACTION_BITS + 31 - exponent, targets, logarithms.astype(np.int32))


class _Assembler:
    """Lists the gates of some functions depth first, and reuses a row as soon as its value is spent."""

    def __init__(
        self,
        circuit: Circuit,
        places: dict[int, int],
        first_coin: int,
        zero_row: int,
        functions: list[int],
        may_alias: bool = False,
    ) -> None:
        """Unless ``may_alias``, no result is a node's own row, which an update would overwrite."""
        self.instructions: list[tuple[int, int, int]] = []
        self.scratch = 0
        self._gates = circuit.gates
        self._first_coin = first_coin
        self._zero_row = zero_row
        self._functions = functions
        self._may_alias = may_alias
        cone = circuit.cone(functions)
        variables = {gate: circuit.gates[gate][1] for gate in cone if circuit.gates[gate][0] == VARIABLE}
        self._row = {0: zero_row} | {gate: places[number] for gate, number in variables.items() if number in places}
        self._uses = dict.fromkeys([0, *cone], 0)
        for literal in [
            *functions,
            *(operand for gate in cone if gate not in variables for operand in circuit.gates[gate]),
        ]:
            self._uses[literal >> 1] += 1
        self._free: list[int] = []

    def run(self) -> Iterator[tuple[int, int]]:
        """For each function, its first instruction and its result. Results keep their rows."""
        for function in self._functions:
            first = len(self.instructions)
            waiting = [function >> 1]
            while waiting:
                gate = waiting[-1]
                a, b = self._gates[gate]
                missing = (
                    [] if gate in self._row or a == VARIABLE else [x >> 1 for x in (a, b) if x >> 1 not in self._row]
                )
                if missing:
                    waiting += missing
                elif waiting.pop() not in self._row:
                    operands = (COIN, b - self._first_coin) if a == VARIABLE else (self._spend(a), self._spend(b))
                    self._row[gate] = self._emit(*operands)
            result = 2 * self._row[function >> 1] + (function & 1)
            if result >> 1 < self._zero_row and not self._may_alias:
                result = 2 * self._emit(result, result)
            yield first, result

    def _spend(self, literal: int) -> int:
        row = self._row[literal >> 1]
        self._uses[literal >> 1] -= 1
        if not self._uses[literal >> 1] and row > self._zero_row:
            self._free.append(row)
        return 2 * row + (literal & 1)

    def _emit(self, a: int, b: int) -> int:
        self.scratch += not self._free
        row = self._free.pop() if self._free else self._zero_row + self.scratch
        self.instructions.append((row, a, b))
        return row
