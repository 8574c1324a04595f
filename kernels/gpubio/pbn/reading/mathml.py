"""The conditions of SBML-qual, from libSBML's trees."""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gpubio.pbn.circuit import FALSE, TRUE, Circuit
from gpubio.runtime.errors import InputError, listed, quoted

MOST_OPERANDS = 20_000  # libSBML walks a list to reach each, so the time grows with the square

_COMPARISONS = {
    "eq": operator.eq,
    "neq": operator.ne,
    "lt": operator.lt,
    "leq": operator.le,
    "gt": operator.gt,
    "geq": operator.ge,
}


class Level(NamedTuple):
    """The number ``base``, plus 1 where ``literal`` holds."""

    literal: int
    base: float = 0
    unbounded: str = ""
    """The name of a species that has no maxLevel."""


def multivalued(where: str, nodes: list[str]) -> InputError:
    return InputError(f"{where}: levels above 1 are not supported, as for {listed(nodes)}. Booleanize the model first.")


def condition_literal(root: Any, levels: Mapping[str, Level], circuit: Circuit, where: str) -> int:
    trees = []
    waiting = [root]
    while waiting:
        trees.append(tree := waiting.pop())
        if tree.getNumChildren() > MOST_OPERANDS:
            raise InputError(f"{where}: an operator has over {MOST_OPERANDS:,} operands. Export the model as .bnet.")
        waiting += map(tree.getChild, range(tree.getNumChildren()))
    values: list[Level] = []
    for tree in reversed(trees):
        first = len(values) - tree.getNumChildren()
        values[first:] = [_value(tree, values[first:], levels, circuit, where)]
    return _truth(values[0], circuit)


def _value(tree: Any, operands: list[Level], levels: Mapping[str, Level], circuit: Circuit, where: str) -> Level:
    if tree.isNumber():
        return Level(FALSE, tree.getValue())
    name = (tree.getName() or tree.getOperatorName() or "").strip()
    if tree.isName():
        if name not in levels:
            raise InputError(f"{where}: {quoted(name)} is neither a species nor an input with a thresholdLevel.")
        return levels[name]
    if name in ("true", "false"):
        return Level(TRUE if name == "true" else FALSE)
    if name in _COMPARISONS and len(operands) > 1:
        holds = _COMPARISONS[name]
        pairs = list(itertools.pairwise(operands))
        if many := [node for a, b in pairs if (node := _implied_multivalued(holds, a, b))]:
            raise multivalued(where, many)
        return Level(circuit.all_of(_compare(holds, a, b, circuit) for a, b in pairs))
    truths = [_truth(operand, circuit) for operand in operands]
    if name in ("and", "or"):
        return Level(circuit.all_of(truths) if name == "and" else circuit.any_of(truths))
    if name == "xor":
        return Level(functools.reduce(circuit.differ, truths, FALSE))
    if name == "not" and len(truths) == 1:
        return Level(truths[0] ^ 1)
    if name == "implies" and len(truths) == 2:
        return Level(circuit.either(truths[0] ^ 1, truths[1]))
    found = quoted(name) if name else "the MathML"
    raise InputError(f"{where}: cannot read {found} here. Rules may use and, or, xor, not and comparisons.")


def _implied_multivalued(holds: Callable[[float, float], bool], a: Level, b: Level) -> str:
    """The species without maxLevel, if any, that is compared with a number above 1 or asked to exceed 1."""
    if a.unbounded and b.literal == FALSE and (b.base > 1 or (b.base == 1 and holds is operator.gt)):
        return a.unbounded
    if b.unbounded and a.literal == FALSE and (a.base > 1 or (a.base == 1 and holds is operator.lt)):
        return b.unbounded
    return ""


def _truth(level: Level, circuit: Circuit) -> int:
    return _compare(operator.ne, level, Level(FALSE), circuit) if level.base else level.literal


def _compare(holds: Callable[[float, float], bool], a: Level, b: Level, circuit: Circuit) -> int:
    def given(left: float) -> int:
        return circuit.choose(b.literal, int(holds(left, b.base + 1)), int(holds(left, b.base)))

    return circuit.choose(a.literal, given(a.base + 1), given(a.base))
