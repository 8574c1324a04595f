"""A program's gates as CUDA. The text holds only numbers, and never a user's names.

A small network becomes one straight function that keeps its gates in registers. The compiler's time grows much faster
than a function's length, so a large one becomes many short functions, which hand values on through the rows.
"""

from collections.abc import Iterable

import numpy as np

from gpubio.pbn.data.arrays import COIN, NONE, Program

MOST_IN_ONE_PIECE = 2000  # gates and nodes
MOST_COINS_IN_ONE_PIECE = 48
MOST_COUNTED_IN_REGISTERS = 360
GATES_PER_PIECE = 200
COUNTS_PER_REGISTER = 3
COUNT_BITS = 10


def is_small(program: Program) -> bool:
    size = len(program.rules.instructions) + program.rows
    return program.is_synchronous and size <= MOST_IN_ONE_PIECE and len(program.rules.coins) <= MOST_COINS_IN_ONE_PIECE


def counts_in_registers(program: Program) -> bool:
    observer = program.observer
    return len(observer.counted) <= MOST_COUNTED_IN_REGISTERS and len(observer.instructions) <= MOST_IN_ONE_PIECE


def generate(program: Program) -> str:
    if is_small(program):
        sweep = _whole_sweep(program)
    else:
        sweep = _in_pieces(program, "run_rules", program.rules.instructions[: None if program.is_synchronous else 0])
    if counts_in_registers(program):
        return sweep + _whole_observer(program)
    return sweep + _in_pieces(program, "run_queries", program.observer.instructions)


def _whole_sweep(program: Program) -> str:
    body = _Body(program)
    for first, last, result, row, _ in program.rules.nodes.tolist():
        if result != NONE:
            body.add(program.rules.instructions[first:last].tolist())
            # The old value is read before this line overwrites it, and later rules use that copy.
            body.lines.append(f"rows[{row}] = (stopped & {body.value(2 * row)}) | (~stopped & {body.value(result)});")
    return body.function("__forceinline__ void sweep(Rows rows, unsigned stopped, Coins& coins)")


def _whole_observer(program: Program) -> str:
    body = _Body(program)
    body.add(program.observer.instructions.tolist())
    for query, literal in enumerate(program.observer.counted.tolist()):
        register, place = divmod(query, COUNTS_PER_REGISTER)
        body.lines.append(f"counts[{register}] += __popc({body.value(literal)}) << {place * COUNT_BITS};")
    for row, literal in program.observer.latched.tolist():
        body.lines.append(f"rows[{row}] = {body.value(literal)};")
    return body.function("__forceinline__ void observe(Rows rows, unsigned (&counts)[COUNT_REGISTERS])")


def _in_pieces(program: Program, name: str, instructions: np.ndarray) -> str:
    text = ""
    calls = _Body(program)
    for first in range(0, len(instructions), GATES_PER_PIECE):
        body = _Body(program)
        part = instructions[first : first + GATES_PER_PIECE]
        # Tossing first keeps the rest free of calls, around which every live register would have to be saved.
        body.add(part.tolist())
        stores = [f"rows[{row}] = {body.value(2 * row)};" for row in np.unique(part[:, 0]).tolist()]
        body.lines = [*body.tosses, *(line for line in body.lines if line not in body.tosses), *stores, "return coins;"]
        text += body.function(f"__noinline__ Coins {name}_{first}(Rows rows, Coins coins)")
        calls.lines.append(f"coins = {name}_{first}(rows, coins);")
    return text + calls.function(f"inline void {name}(Rows rows, Coins& coins)")


class _Body:
    """Each value gets a name of its own, and the compiler finds it a register."""

    def __init__(self, program: Program) -> None:
        self.lines: list[str] = []
        self.tosses: list[str] = []
        self._coins = program.rules.coins.tolist()
        self._names = {program.rows: "0u"}

    def value(self, literal: int) -> str:
        if (row := literal >> 1) not in self._names:
            self._names[row] = f"row_{row}"
            self.lines.append(f"const unsigned row_{row} = rows[{row}];")
        return "~" * (literal & 1) + self._names[row]

    def add(self, instructions: Iterable[Iterable[int]]) -> None:
        for row, a, b in instructions:
            text = (
                "toss(coins, {}ull, {})".format(*self._coins[b]) if a == COIN else f"{self.value(a)} & {self.value(b)}"
            )
            self._names[row] = f"gate_{len(self.lines)}"
            self.lines.append(f"const unsigned {self._names[row]} = {text};")
            self.tosses += self.lines[-1:] if a == COIN else []

    def function(self, signature: str) -> str:
        return f"__device__ {signature} {{\n" + "".join(f"    {line}\n" for line in self.lines) + "}\n"
