"""What the statements of a Smoldyn file have declared so far, and the parsing of their words and formulas."""

import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gpubio.cell.data.components import Point, Reaction, Release
from gpubio.cell.data.field_checks import LONGEST
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, listed, quoted

AXES = {"0": 0, "1": 1, "2": 2, "x": 0, "y": 1, "z": 2}

# What a surface does to a species. Any other number is a permeability.
REFLECT = 0.0
TRANSMIT = math.inf
ABSORB = -1.0


@dataclass(frozen=True)
class Rectangle:
    """A flat panel of a surface. ``where`` is its place in the file."""

    where: str
    surface: str
    axis: int
    faces_up: bool
    """Whether its front is on the side of higher coordinates."""
    low: Point
    high: Point


@dataclass(frozen=True)
class Ball:
    """A spherical panel of a surface."""

    where: str
    surface: str
    faces_out: bool
    centre: Point
    radius: float


@dataclass
class Compartment:
    surfaces: list[str] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    logic: list[tuple[str, str]] = field(default_factory=list)
    """Logical operators, each with the name of the compartment that it applies to this one."""


@dataclass(frozen=True)
class Command:
    where: str
    timing: str
    numbers: list[float]
    name: str
    arguments: list[str]


@dataclass
class Files:
    """How the commands' files are named and laid out."""

    root: str = ""
    numbers: dict[str, int] = field(default_factory=dict)
    separator: str = " "
    digits: int = 6


@dataclass
class Script:
    """All that has been read so far.

    Until the geometry is known, the ``regions`` of a reaction or a release hold the name of its compartment.
    """

    where: str = ""
    block: tuple[str, str] | None = None
    """The kind and name of the surface or compartment that is open."""
    variables: dict[str, float] = field(default_factory=dict)
    has_dimension: bool = False
    diffusion: dict[str, float] = field(default_factory=dict)
    """The diffusion constant of each species, in the order in which they were declared."""
    walls: dict[tuple[int, int], tuple[float, str]] = field(default_factory=dict)
    """The position and the kind of each wall, by axis and side."""
    times: dict[str, float] = field(default_factory=dict)
    seed: int | None = None
    releases: list[tuple[str, Release]] = field(default_factory=list)
    reactions: dict[str, tuple[str, Reaction]] = field(default_factory=dict)
    rated: set[str] = field(default_factory=set)
    """The names of the reactions that were given a rate, even if that is 0."""
    placements: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The place in the file and the kind of each reaction's product_placement."""
    commands: list[Command] = field(default_factory=list)
    files: Files = field(default_factory=Files)
    actions: dict[str, dict[tuple[str, bool], float]] = field(default_factory=dict)
    """What each surface does, by species and by whether that comes from the front."""
    rectangles: list[Rectangle] = field(default_factory=list)
    balls: list[Ball] = field(default_factory=list)
    compartments: dict[str, Compartment] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def number(self, what: str, text: str, low: float = 0, high: float = math.inf) -> float:
        return checks.number(what, evaluate(text, self.variables), low, high)

    def length(self, text: str) -> float:
        return self.number("A coordinate", text, -LONGEST, LONGEST)

    def point(self, words: list[str]) -> Point:
        x, y, z = map(self.length, words)
        return x, y, z

    def one_species(self, word: str) -> str:
        name, state = _without_state(word)
        if state not in ("solution", "soln", "fsoln", "all"):
            raise InputError(f"{quoted(word)} is bound to a surface; only molecules in solution are supported.")
        return known("species", name, self.diffusion)

    def some_species(self, word: str) -> list[str]:
        """The species to which a statement applies. A bound state counts for none, since nothing can enter it."""
        name, state = _without_state(word)
        names = list(self.diffusion) if name == "all" else [known("species", name, self.diffusion)]
        return [] if state in ("front", "back", "up", "down") else names

    def corners(self) -> tuple[Point, Point]:
        if missing := [axis for axis in range(3) for side in range(2) if (axis, side) not in self.walls]:
            raise InputError(f"The boundaries along {'xyz'[missing[0]]} are not set. Add 'boundaries x 0 10' or such.")
        low, high = ((self.walls[0, side][0], self.walls[1, side][0], self.walls[2, side][0]) for side in range(2))
        if any(bottom >= top for bottom, top in zip(low, high, strict=True)):
            raise InputError("Each low boundary must lie below the high one.")
        return low, high


def known(kind: str, name: str, declared: dict) -> str:
    if name not in declared:
        hint = "Wildcards are not supported." if re.search(r"[*?|&{\[]", name) else "Declare it above this line."
        raise InputError(f"There is no {kind} {quoted(name)} among {listed(list(declared), 8) or 'none'}. {hint}")
    return name


def expect(words: list[str], form: str) -> list[str]:
    """Return the words if there are as many as ``form`` has after its first. Brackets mark optional ones."""
    slots = form.split()[1:]
    if not sum(not slot.startswith("[") for slot in slots) <= len(words) <= len(slots):
        raise InputError(f"{quoted(' '.join([form.split()[0], *words]))} should have the form '{form}'.")
    return words


def unsupported(what: str) -> InputError:
    return InputError(f"{what} is not supported. Remove it, or run this model in Smoldyn.")


def _without_state(word: str) -> tuple[str, str]:
    found = re.fullmatch(r"([^(]+)\((\w+)\)", word)
    return (found[1], found[2]) if found else (word, "solution")


_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|[A-Za-z_]\w*|.", re.ASCII)
_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_OPERATORS: tuple[dict[str, Callable[[float, float], float]], ...] = (
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.truediv, "%": lambda left, right: math.fmod(round(left), round(right))},
    {"^": math.pow},
)
_FUNCTIONS: dict[str, Callable[..., float]] = {
    name: getattr(math, name)
    for names in (
        ("sqrt", "exp", "log", "log10", "pow", "fabs", "floor", "ceil"),
        ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
    )
    for name in names
}


def evaluate(text: str, variables: Mapping[str, float]) -> float:
    """Work out a formula, which Smoldyn accepts wherever it takes a number."""
    formula = _Formula(text, variables)
    try:
        value = formula.operation(0)
        if not formula.tokens and math.isfinite(value):
            return value
    except (ArithmeticError, ValueError, TypeError, LookupError, RecursionError):
        pass
    raise InputError(f"{quoted(text)} is not a number, nor a formula of numbers and variables that gives one.")


class _Formula:
    def __init__(self, text: str, variables: Mapping[str, float]):
        self.tokens: list[str] = _TOKEN.findall(text)[::-1]
        self.variables = variables

    def operation(self, rank: int) -> float:
        if rank == len(_OPERATORS):
            return self._operand()
        value = self.operation(rank + 1)
        while self.tokens and self.tokens[-1] in _OPERATORS[rank]:
            sign = self.tokens.pop()
            value = _OPERATORS[rank][sign](value, self.operation(rank if sign == "^" else rank + 1))
        return value

    def _operand(self) -> float:
        token = self.tokens.pop()
        if token in ("+", "-"):
            return float(token + "1") * self.operation(len(_OPERATORS) - 1)
        if token in _BRACKETS:
            (value,) = self._arguments(token)
            return value
        if token in _FUNCTIONS and self.tokens[-1:] == ["("]:
            return float(_FUNCTIONS[token](*self._arguments(self.tokens.pop())))
        return self.variables[token] if token[0].isalpha() else float(token)

    def _arguments(self, opening: str) -> list[float]:
        values = [self.operation(0)]
        while (token := self.tokens.pop()) == ",":
            values.append(self.operation(0))
        if token != _BRACKETS[opening]:
            raise ValueError(token)
        return values
