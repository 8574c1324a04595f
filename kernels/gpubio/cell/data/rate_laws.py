"""Rate laws and a model's other formulas: their text, and the postfix programs that the kernels and the ODE run.

The text has numbers, ``[species]`` in nM, ``{variables}``, ``time`` in s, ``+ - * / ^``, brackets, and the functions in
``FUNCTIONS``. It is parsed and never executed. A condition is true unless it is 0.
"""

import ast
import enum
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gpubio.runtime.errors import InputError, quoted

MOST_CHARACTERS = 20_000  # This bounds the size to which an SBML file's functions can expand a law.
STACK = 32  # The kernels' stack has room for this many values of a program.
ROUNDING = 1e-12  # Comparisons and floor forgive this share, so that a count is still whole after its way through nM.


class Op(enum.IntEnum):
    """The operations of a program. gpu/rate_laws.cuh has the same."""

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
    VARIABLE = 14
    FLOOR = 15
    ATAN = 16
    GAMMA = 17
    LESS = 18
    LESS_EQUAL = 19
    EQUAL = 20
    WHERE = 21


Program = list[tuple[Op, float]]
Values = Sequence[float] | np.ndarray


def _equal(left: Any, right: Any) -> Any:
    return np.isclose(left, right, rtol=ROUNDING, atol=0)


def _gamma(value: float) -> float:
    return math.gamma(value) if 0 < value < 171 else math.nan


# For each operation on values, the number of its operands and what it does.
_OPERATIONS: dict[Op, tuple[int, Callable[..., Any]]] = {
    Op.NEGATE: (1, np.negative),
    Op.EXP: (1, np.exp),
    Op.LOG: (1, np.log),
    Op.SIN: (1, np.sin),
    Op.FLOOR: (1, lambda x: np.floor(x + ROUNDING * abs(x))),
    Op.ATAN: (1, np.arctan),
    Op.GAMMA: (1, np.vectorize(_gamma, [float])),
    Op.ADD: (2, np.add),
    Op.SUBTRACT: (2, np.subtract),
    Op.MULTIPLY: (2, np.multiply),
    Op.DIVIDE: (2, np.divide),
    Op.POWER: (2, np.power),
    Op.MIN: (2, np.fmin),
    Op.MAX: (2, np.fmax),
    Op.LESS: (2, lambda x, y: 1.0 * (np.less(x, y) & ~_equal(x, y))),
    Op.LESS_EQUAL: (2, lambda x, y: 1.0 * (np.less(x, y) | _equal(x, y))),
    Op.EQUAL: (2, lambda x, y: 1.0 * _equal(x, y)),
    Op.WHERE: (3, np.where),
}
OPERANDS = dict.fromkeys(Op, 0) | {op: count for op, (count, _) in _OPERATIONS.items()}
FUNCTIONS = {
    "exp": Op.EXP,
    "ln": Op.LOG,
    "sin": Op.SIN,
    "min": Op.MIN,
    "max": Op.MAX,
    "floor": Op.FLOOR,
    "atan": Op.ATAN,
    "gamma": Op.GAMMA,
    "lt": Op.LESS,
    "leq": Op.LESS_EQUAL,
    "eq": Op.EQUAL,
    "where": Op.WHERE,
}
_OPERATORS = {ast.Add: Op.ADD, ast.Sub: Op.SUBTRACT, ast.Mult: Op.MULTIPLY, ast.Div: Op.DIVIDE, ast.Pow: Op.POWER}
_SPECIES = re.compile(r"\[([^\[\]]+)\]")
_VARIABLE = re.compile(r"\{([^{}]+)\}")


def species_in(text: str) -> list[str]:
    return [name.strip() for name in _SPECIES.findall(text)]


def compile_law(text: str, species: Mapping[str, int], variables: Mapping[str, int] | None = None) -> Program:
    """Turn a formula's text into a program. The value beside ``Op.SPECIES`` or ``Op.VARIABLE`` is its number."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"The law {quoted(text)} has over {MOST_CHARACTERS:,} characters.")
    if unknown := [name for name in species_in(text) if name not in species]:
        raise InputError(f"The law {quoted(text)} names {quoted(unknown[0])}, which is not a species of the model.")
    numbered = _SPECIES.sub(lambda name: f" [{species[name[1].strip()]}] ", text).replace("^", "**")
    try:
        numbered = _VARIABLE.sub(lambda name: f" {{{(variables or {})[name[1].strip()]}}} ", numbered)
        program = _postfix(ast.parse(" ".join(numbered.split()), mode="eval").body)
    except (SyntaxError, KeyError, ValueError, RecursionError, MemoryError, OverflowError):
        raise InputError(
            f"Cannot read the law {quoted(text)}. Use numbers, [species], time, + - * / ^ and {', '.join(FUNCTIONS)}."
        ) from None
    if np.cumsum([1 - OPERANDS[op] for op, _ in program]).max() > STACK - 2:
        raise InputError(f"The law {quoted(text)} is nested more than {STACK - 2} deep.")
    return program


def evaluate(program: Program, levels: Values, time: float, variables: Values = ()) -> float:
    """Run a program. ``levels`` has the value of each species."""
    return float(evaluate_many(program, levels, time, variables))


def evaluate_many(program: Program, levels: Values, time: float | np.ndarray, variables: Values = ()) -> np.ndarray:
    """Run a program on arrays. The first axis of ``levels`` is the species, and that of ``variables`` the variable."""
    stack: list[Any] = []
    with np.errstate(all="ignore"):
        for op, value in program:
            if taken := OPERANDS[op]:
                stack[-taken:] = [_OPERATIONS[op][1](*stack[-taken:])]
            elif op in (Op.SPECIES, Op.VARIABLE):
                stack.append((levels if op == Op.SPECIES else variables)[int(value)])
            else:
                stack.append(time if op == Op.TIME else value)
    return np.asarray(stack[0])


def bad_value(reaction: str, time: float) -> InputError:
    return InputError(
        f"The law of {quoted(reaction)} is negative or not a number at {time:.6g} s. A law counts events in one "
        "direction: write forward and reverse as two reactions, and do not divide by a level that can be 0. In a "
        "larger volume, fewer levels are 0. The ODE of an SBML file (--method ode) takes such a law as it is."
    )


def _postfix(node: ast.expr) -> Program:
    match node:
        case ast.Constant(value=int() | float() as value) if np.isfinite(float(value)):
            return [(Op.NUMBER, float(value))]
        case ast.List(elts=[ast.Constant(value=int() as number)]):
            return [(Op.SPECIES, number)]
        case ast.Set(elts=[ast.Constant(value=int() as number)]):
            return [(Op.VARIABLE, number)]
        case ast.Name(id="time"):
            return [(Op.TIME, 0.0)]
        case ast.UnaryOp(op=ast.UAdd()):
            return _postfix(node.operand)
        case ast.UnaryOp(op=ast.USub()):
            return [*_postfix(node.operand), (Op.NEGATE, 0.0)]
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return [*_postfix(node.left), *_postfix(node.right), (_OPERATORS[type(node.op)], 0.0)]
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name in FUNCTIONS:
            if len(node.args) == OPERANDS[FUNCTIONS[name]]:
                return [*(step for argument in node.args for step in _postfix(argument)), (FUNCTIONS[name], 0.0)]
    raise ValueError
