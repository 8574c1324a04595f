"""A program's gates as CUDA. The text holds only numbers, and never a user's names."""

from collections.abc import Iterable

from gpubio.pbn.arrays import COIN, NONE, Program

COUNTS_PER_REGISTER, COUNT_BITS = 3, 10


def generate(program: Program) -> str:
    sweep, observe = _Body(program), _Body(program)
    for first, last, result, row, _ in program.rules.nodes.tolist() if program.is_synchronous else []:
        if result != NONE:
            sweep.add(program.rules.instructions[first:last].tolist())
            # The old value is read before this line overwrites it, and later rules use that copy.
            sweep.lines.append(
                f"rows[{row}] = (stopped & {sweep.value(2 * row)}) | (~stopped & {sweep.value(result)});"
            )
    observe.add(program.observer.instructions.tolist())
    for query, literal in enumerate(program.observer.counted.tolist()):
        register, place = divmod(query, COUNTS_PER_REGISTER)
        observe.lines.append(f"counts[{register}] += __popc({observe.value(literal)}) << {place * COUNT_BITS};")
    for row, literal in program.observer.latched.tolist():
        observe.lines.append(f"rows[{row}] = {observe.value(literal)};")
    return sweep.function("sweep(Rows rows, unsigned stopped, Coins& coins)") + observe.function(
        "observe(Rows rows, unsigned (&counts)[COUNT_REGISTERS])"
    )


class _Body:
    """Each value gets a name of its own, and the compiler finds it a register."""

    def __init__(self, program: Program) -> None:
        self.lines: list[str] = []
        self._coins, self._names = program.rules.coins.tolist(), {program.rows: "0u"}

    def value(self, literal: int) -> str:
        if (row := literal >> 1) not in self._names:
            self._names[row] = f"node_{row}"
            self.lines.append(f"const unsigned node_{row} = rows[{row}];")
        return "~" * (literal & 1) + self._names[row]

    def add(self, instructions: Iterable[list[int]]) -> None:
        for row, a, b in instructions:
            text = (
                "coins.toss({}ull, {})".format(*self._coins[b]) if a == COIN else f"{self.value(a)} & {self.value(b)}"
            )
            self._names[row] = f"gate_{len(self.lines)}"
            self.lines.append(f"const unsigned {self._names[row]} = {text};")

    def function(self, signature: str) -> str:
        return (
            f"__device__ __forceinline__ void {signature} {{\n"
            + "".join(f"    {line}\n" for line in self.lines)
            + "}\n"
        )
