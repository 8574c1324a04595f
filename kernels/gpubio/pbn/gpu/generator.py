"""Writes a program's gates as CUDA code. The code holds only numbers, and never a user's names.

A small network becomes one straight function that keeps its gates in registers. The compiler's time grows much faster
than a function's length, so a large one becomes many short functions, which hand values on through the rows.
"""

from collections.abc import Iterable

import numpy as np

from gpubio.pbn.data.arrays import COIN, NONE, Program

MOST_GATES_IN_ONE_FUNCTION = 2000  # a node counts as a gate
MOST_COINS_IN_ONE_FUNCTION = 48
MOST_COUNTED_IN_REGISTERS = 360
GATES_PER_SHORT_FUNCTION = 200
COUNTS_PER_REGISTER = 3
COUNT_BITS = 10


def is_small(program: Program) -> bool:
    """Whether one function can update all nodes."""
    size = len(program.rules.instructions) + program.rows
    return (
        program.is_synchronous
        and size <= MOST_GATES_IN_ONE_FUNCTION
        and len(program.rules.coins) <= MOST_COINS_IN_ONE_FUNCTION
    )


def counts_in_registers(program: Program) -> bool:
    observer = program.observer
    return (
        len(observer.counted) <= MOST_COUNTED_IN_REGISTERS and len(observer.instructions) <= MOST_GATES_IN_ONE_FUNCTION
    )


def generate(program: Program) -> str:
    if is_small(program):
        sweep = _sweep_function(program)
    else:
        # Asynchronous rules are interpreted, so they need no code.
        instructions = program.rules.instructions if program.is_synchronous else program.rules.instructions[:0]
        sweep = _short_functions(program, "run_rules", instructions)
    if counts_in_registers(program):
        return sweep + _observer_function(program)
    return sweep + _short_functions(program, "run_queries", program.observer.instructions)


def _sweep_function(program: Program) -> str:
    body = _FunctionBody(program)
    for first, last, result, row, _ in program.rules.nodes.tolist():
        if result != NONE:
            body.add(program.rules.instructions[first:last].tolist())
            # The old value is read before this line overwrites it, and later rules use that copy.
            body.lines.append(f"rows[{row}] = (stopped & {body.value(2 * row)}) | (~stopped & {body.value(result)});")
    return body.function("__forceinline__ void sweep(Rows rows, unsigned stopped, Coins& coins)")


def _observer_function(program: Program) -> str:
    body = _FunctionBody(program)
    body.add(program.observer.instructions.tolist())
    for query, literal in enumerate(program.observer.counted.tolist()):
        register, place = divmod(query, COUNTS_PER_REGISTER)
        body.lines.append(f"counts[{register}] += __popc({body.value(literal)}) << {place * COUNT_BITS};")
    for row, literal in program.observer.latched.tolist():
        body.lines.append(f"rows[{row}] = {body.value(literal)};")
    return body.function("__forceinline__ void observe(Rows rows, unsigned (&counts)[COUNT_REGISTERS])")


def _short_functions(program: Program, name: str, instructions: np.ndarray) -> str:
    text = ""
    calls = _FunctionBody(program)
    for first in range(0, len(instructions), GATES_PER_SHORT_FUNCTION):
        body = _FunctionBody(program)
        part = instructions[first : first + GATES_PER_SHORT_FUNCTION]
        body.add(part.tolist())
        stores = [f"rows[{row}] = {body.value(2 * row)};" for row in np.unique(part[:, 0]).tolist()]
        # Tossing first keeps the rest free of calls, around which every live register would have to be saved.
        gates = [line for line in body.lines if line not in body.tosses]
        body.lines = [*body.tosses, *gates, *stores, "return coins;"]
        text += body.function(f"__noinline__ Coins {name}_{first}(Rows rows, Coins coins)")
        calls.lines.append(f"coins = {name}_{first}(rows, coins);")
    return text + calls.function(f"inline void {name}(Rows rows, Coins& coins)")


class _FunctionBody:
    """The lines of one function. Each value gets a name of its own, and the compiler finds it a register."""

    def __init__(self, program: Program) -> None:
        self.lines: list[str] = []
        self.tosses: list[str] = []
        self._coins = program.rules.coins.tolist()
        self._names = {program.rows: "0u"}

    def value(self, literal: int) -> str:
        if (row := literal >> 1) not in self._names:
            self._names[row] = f"row_{row}"
            self.lines.append(f"const unsigned row_{row} = rows[{row}];")
        return f"~{self._names[row]}" if literal & 1 else self._names[row]

    def add(self, instructions: Iterable[Iterable[int]]) -> None:
        for row, a, b in instructions:
            if a == COIN:
                digits, count = self._coins[b]
                self.tosses.append(self._define(row, f"toss(coins, {digits}ull, {count})"))
            else:
                self._define(row, f"{self.value(a)} & {self.value(b)}")

    def _define(self, row: int, expression: str) -> str:
        self._names[row] = f"gate_{len(self.lines)}"
        line = f"const unsigned {self._names[row]} = {expression};"
        self.lines.append(line)
        return line

    def function(self, signature: str) -> str:
        return f"__device__ {signature} {{\n" + "".join(f"    {line}\n" for line in self.lines) + "}\n"
