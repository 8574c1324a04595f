"""Rate laws that are not mass action: their text, and the postfix programs that the kernels and the ODE run.

The text has numbers, ``[species]`` in nM, ``time`` in s, ``+ - * / ^``, brackets, and the functions in ``FUNCTIONS``.
It is parsed and never executed.
"""

import ast
import enum
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gpubio.runtime.errors import InputError, quoted

MOST_CHARACTERS = 20_000  # This bounds the size to which an SBML file's functions can expand a law.
STACK = 32  # The kernels' stack has room for this many values of a program.


class Op(enum.IntEnum):
    """The operations of a program: values, then functions of one value, then of two. gpu/rate_laws.cuh has the same."""

    NUMBER = 0
    SPECIES = 1
    TIME = 2
    NEGATE = 3
    EXP = 4
    LOG = 5
    SIN = 6
    ADD = 7
    SUBTRACT = 8
    MULTIPLY = 9
    DIVIDE = 10
    POWER = 11
    MIN = 12
    MAX = 13


Program = list[tuple[Op, float]]

FUNCTIONS = {"exp": Op.EXP, "ln": Op.LOG, "sin": Op.SIN, "min": Op.MIN, "max": Op.MAX}
_OPERATORS = {ast.Add: Op.ADD, ast.Sub: Op.SUBTRACT, ast.Mult: Op.MULTIPLY, ast.Div: Op.DIVIDE, ast.Pow: Op.POWER}
_NUMPY: dict[Op, Callable[..., Any]] = dict(
    zip(
        list(Op)[Op.NEGATE :],
        (np.negative, np.exp, np.log, np.sin, np.add, np.subtract, np.multiply, np.divide, np.power, np.fmin, np.fmax),
        strict=True,
    )
)
_SPECIES = re.compile(r"\[([^\[\]]+)\]")


def species_in(text: str) -> list[str]:
    return [name.strip() for name in _SPECIES.findall(text)]


def compile_law(text: str, species: Mapping[str, int]) -> Program:
    """Turn a law's text into a program. The value beside ``Op.SPECIES`` is the species' number."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"The law {quoted(text)} has over {MOST_CHARACTERS:,} characters.")
    if unknown := [name for name in species_in(text) if name not in species]:
        raise InputError(f"The law {quoted(text)} names {quoted(unknown[0])}, which is not a species of the model.")
    numbered = _SPECIES.sub(lambda name: f" [{species[name[1].strip()]}] ", text).replace("^", "**")
    try:
        program = _postfix(ast.parse(" ".join(numbered.split()), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
        raise InputError(
            f"Cannot read the law {quoted(text)}. Use numbers, [species], time, + - * / ^ and {', '.join(FUNCTIONS)}."
        ) from None
    if np.cumsum([1 - _operands(op) for op, _ in program]).max() > STACK - 2:
        raise InputError(f"The law {quoted(text)} is nested more than {STACK - 2} deep.")
    return program


def evaluate(program: Program, levels: Sequence[float] | np.ndarray, time: float) -> float:
    """Run a program. ``levels`` has the value of each species."""
    stack: list[float] = []
    with np.errstate(all="ignore"):
        for op, value in program:
            if taken := _operands(op):
                stack[-taken:] = [_NUMPY[op](*stack[-taken:])]
            elif op == Op.SPECIES:
                stack.append(levels[int(value)])
            else:
                stack.append(time if op == Op.TIME else value)
    return float(stack[0])


def bad_value(reaction: str, time: float) -> InputError:
    return InputError(
        f"The law of {quoted(reaction)} is negative or not a number at {time:.6g} s. A law counts events in one "
        "direction: write forward and reverse as two reactions, and do not divide by a level that can be 0."
    )


def _operands(op: Op) -> int:
    return (op >= Op.NEGATE) + (op >= Op.ADD)


def _postfix(node: ast.expr) -> Program:
    match node:
        case ast.Constant(value=int() | float() as value) if np.isfinite(float(value)):
            return [(Op.NUMBER, float(value))]
        case ast.List(elts=[ast.Constant(value=int() as number)]):
            return [(Op.SPECIES, number)]
        case ast.Name(id="time"):
            return [(Op.TIME, 0.0)]
        case ast.UnaryOp(op=ast.UAdd()):
            return _postfix(node.operand)
        case ast.UnaryOp(op=ast.USub()):
            return [*_postfix(node.operand), (Op.NEGATE, 0.0)]
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return [*_postfix(node.left), *_postfix(node.right), (_OPERATORS[type(node.op)], 0.0)]
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name in FUNCTIONS:
            if len(node.args) == _operands(FUNCTIONS[name]):
                return [*(step for argument in node.args for step in _postfix(argument)), (FUNCTIONS[name], 0.0)]
    raise ValueError
