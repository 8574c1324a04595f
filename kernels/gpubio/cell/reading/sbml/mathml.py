"""The values of an SBML model's symbols at the start, and the translation of its MathML into formulas."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

from gpubio.cell.method.sbml_ode import is_concentration
from gpubio.cell.reading.sbml.formulas import Formula, add, call, divide, multiply, number, power, scaled
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.notes import warning

AVOGADRO = 6.02214076e23
SBML_AVOGADRO = 6.02214179e23  # SBML fixes its symbol at this older value.
TIME = "<time>"  # No id can be spelled like this.
MOST_STEPS = 20_000  # This bounds the work on one formula, which functions that call functions can multiply.

Lookup = Callable[[str], Formula]
_ZERO = number(0)
_ONE = number(1)


def _minus(x: Formula, y: Formula) -> Formula:
    return add(x, scaled(-1, y))


def _inverse(x: Formula) -> Formula:
    return divide(_ONE, x)


def _square_root(x: Formula) -> Formula:
    return power(x, number(0.5))


def _cosine(angle: Formula) -> Formula:
    return call("sin", add(angle, number(math.pi / 2)))


def _ceiling(x: Formula) -> Formula:
    return scaled(-1, call("floor", scaled(-1, x)))._replace(never_negative=x.never_negative)


def _quotient(x: Formula, y: Formula) -> Formula:
    ratio = divide(x, y)
    return call("where", call("lt", ratio, _ZERO), _ceiling(ratio), call("floor", ratio))


def _arcsine(x: Formula) -> Formula:
    return scaled(2, call("atan", divide(x, add(_ONE, _square_root(_minus(_ONE, multiply(x, x)))))))


def _not(x: Formula) -> Formula:
    return call("eq", x, _ZERO)


def _truth(x: Formula) -> Formula:
    return call("where", x, _ONE, _ZERO)


# Rate laws have few functions, so MathML's others are written in terms of those.
_OF_ONE: dict[str, Callable[[Formula], Formula]] = {
    **{name: functools.partial(call, name) for name in ("exp", "ln", "sin", "floor")},
    "minus": lambda x: scaled(-1, x),
    "abs": lambda x: call("max", x, scaled(-1, x))._replace(never_negative=True),
    "ceiling": _ceiling,
    "factorial": lambda x: call("gamma", add(x, _ONE)),
    "not": _not,
    "cos": _cosine,
    "tan": lambda x: divide(call("sin", x), _cosine(x)),
    "sinh": lambda x: scaled(0.5, _minus(call("exp", x), call("exp", scaled(-1, x)))),
    "cosh": lambda x: scaled(0.5, add(call("exp", x), call("exp", scaled(-1, x)))),
    "tanh": lambda x: _minus(_ONE, divide(number(2), add(_ONE, call("exp", call("min", scaled(2, x), number(700)))))),
    "arcsin": _arcsine,
    "arccos": lambda x: _minus(number(math.pi / 2), _arcsine(x)),
    "arctan": functools.partial(call, "atan"),
    "arcsinh": lambda x: call("ln", add(x, _square_root(add(multiply(x, x), _ONE)))),
    "arccosh": lambda x: call("ln", add(x, _square_root(_minus(multiply(x, x), _ONE)))),
    "arctanh": lambda x: scaled(0.5, call("ln", divide(add(_ONE, x), _minus(_ONE, x)))),
}
_RECIPROCALS = {"sec": "cos", "csc": "sin", "cot": "tan", "sech": "cosh", "csch": "sinh", "coth": "tanh"}
_FOLDS: dict[str, tuple[Formula | None, Callable[[Formula, Formula], Formula]]] = {
    "plus": (_ZERO, add),
    "times": (_ONE, multiply),
    "min": (None, functools.partial(call, "min")),
    "max": (None, functools.partial(call, "max")),
    "and": (_ONE, lambda x, y: call("where", y, x, _ZERO)),
    "or": (_ZERO, lambda x, y: call("where", y, _ONE, x)),
    "xor": (_ZERO, lambda x, y: call("eq", x, _not(y))),
}
_RELATIONS: dict[str, Callable[[Formula, Formula], Formula]] = {
    **{name: functools.partial(call, name) for name in ("lt", "leq", "eq")},
    "gt": lambda x, y: call("lt", y, x),
    "geq": lambda x, y: call("leq", y, x),
    "neq": lambda x, y: _not(call("eq", x, y)),
}
_OPERATIONS: dict[tuple[str, int], Callable[..., Formula]] = {
    **{(name, 1): function for name, function in _OF_ONE.items()},
    **{(name, 1): lambda x, other=other: _inverse(_OF_ONE[other](x)) for name, other in _RECIPROCALS.items()},
    **{(f"arc{name}", 1): lambda x, f=f: _OF_ONE[f"arc{f}"](_inverse(x)) for name, f in _RECIPROCALS.items()},
    ("pi", 0): lambda: number(math.pi),
    ("exponentiale", 0): lambda: number(math.e),
    ("true", 0): lambda: _ONE,
    ("false", 0): lambda: _ZERO,
    ("minus", 2): _minus,
    ("divide", 2): divide,
    ("power", 2): power,
    ("root", 2): lambda degree, x: power(x, _inverse(degree)),
    ("log", 2): lambda base, x: divide(call("ln", x), call("ln", base)),
    ("quotient", 2): _quotient,
    ("rem", 2): lambda x, y: _minus(x, multiply(y, _quotient(x, y))),
    ("implies", 2): lambda x, y: call("where", x, _truth(y), _ONE),
}


@contextlib.contextmanager
def reading(file: str, element: Any) -> Iterator[None]:
    """Name the file, the line and the element in any error."""
    try:
        yield
    except (InputError, RecursionError, ArithmeticError, ValueError) as error:
        label = f"{element.getElementName()} {quoted(element.getId())}" if element.getId() else element.getElementName()
        problem = "Its value is not a finite number. Look for a division by 0."
        if isinstance(error, RecursionError):
            problem = "Its formula is nested too deep, or depends on itself. Simplify it."
        elif isinstance(error, InputError):
            problem = str(error)
        raise InputError(f"{file}, line {element.getLine()}, {label}: {problem}") from None


class Obstacles:
    """Keeps the first reason why a file can run only as an ODE."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.first = ""
        self.are_about_formulas = False
        """If so, the file may be at fault, and have no ODE either."""

    def add(self, reason: str) -> None:
        self.first = self.first or reason

    @contextlib.contextmanager
    def noted(self, element: Any) -> Iterator[None]:
        """Take an error in the reading of this element as an obstacle, and go on after the block."""
        try:
            with reading(self.file, element):
                yield
        except InputError as error:
            self.first = self.first if self.are_about_formulas else str(error)
            self.are_about_formulas = True


class Symbols:
    """The compartments, species, parameters and functions of a model. Their values are in the file's own units."""

    def __init__(self, model: Any) -> None:
        self.model = model
        parts = (
            *references_of(model),
            *model.getListOfCompartments(),
            *model.getListOfSpecies(),
            *model.getListOfParameters(),
        )
        self.elements = {one.getId(): one for one in parts if one.getId()}
        rules = [one for one in model.getListOfRules() if one.isSetMath()]
        self.assignment_rules = {one.getVariable(): one for one in rules if one.isAssignment()}
        self.rate_rules = {one.getVariable(): one for one in rules if one.isRate()}
        self._has_algebraic_rules = any(one.isAlgebraic() for one in rules)
        targets = [one.getVariable() for event in model.getListOfEvents() for one in event.getListOfEventAssignments()]
        self.variables = {
            symbol: None
            for symbol in (*self.rate_rules, *targets)
            if symbol in self.elements
            and symbol not in self.assignment_rules
            and (model.getSpecies(symbol) is None or self.is_clamped(model.getSpecies(symbol)))
        }
        """The symbols, in order, that rate rules or events change and that are not numbers of molecules."""
        self._functions = {one.getId(): one for one in model.getListOfFunctionDefinitions()}
        assignments = [one for one in model.getListOfInitialAssignments() if one.isSetMath()]
        self._assignments = {one.getSymbol(): one for one in assignments} | self.assignment_rules
        self._starts = {TIME: 0.0}
        self._without_start: list[str] = []

    @property
    def notes(self) -> list[str]:
        if not self._without_start or self._has_algebraic_rules:
            return []
        return [warning(f"These species have no initial value, so they start at 0: {listed(self._without_start, 12)}.")]

    def changing(self) -> list[str]:
        """The symbols that rules or events may set."""
        return [
            symbol
            for symbol, element in self.elements.items()
            if symbol in self.variables
            or symbol in self.assignment_rules
            or (self._has_algebraic_rules and not element.getConstant() and element.getElementName() in _VALUES)
        ]

    def is_clamped(self, species: Any) -> bool:
        """Whether reactions leave it alone."""
        has_rule = species.getId() in self.assignment_rules or species.getId() in self.rate_rules
        return has_rule or species.getBoundaryCondition() or species.getConstant()

    def start(self, symbol: str) -> float:
        """The value of a symbol at the start, after initial assignments and rules."""
        if symbol not in self._starts:
            if symbol in self._assignments:
                self._starts[symbol] = self._value(self._assignments[symbol].getMath(), {})
            elif symbol in self.elements:
                self._starts[symbol] = self._declared(self.elements[symbol])
            elif (reaction := self.model.getReaction(symbol)) is not None and reaction.isSetKineticLaw():
                law = reaction.getKineticLaw()
                self._starts[symbol] = self._value(law.getMath(), local_parameters(law))
            else:
                raise InputError(f"{quoted(symbol)} is not a species, parameter or compartment. Define it.")
        return self._starts[symbol]

    def set_start(self, symbol: str, value: float) -> None:
        self._starts[symbol] = value

    def has_size(self, compartment: Any) -> bool:
        """Whether it has a volume."""
        is_given = compartment.isSetSize() or compartment.getId() in self._assignments
        return is_given and compartment.getSpatialDimensionsAsDouble() not in (0, 1, 2)

    def amount_per_unit(self, species: Any) -> float:
        """The amount of a species that makes its symbol 1."""
        return self.start(species.getCompartment()) if is_concentration(species) else 1.0

    def stoichiometry(self, reference: Any, meaning: Lookup) -> float | None:
        """None if it changes."""
        if reference.isSetStoichiometryMath():
            return self.formula(reference.getStoichiometryMath().getMath(), meaning).constant
        return meaning(reference.getId()).constant if reference.getId() else self._declared(reference)

    def formula(self, node: Any, lookup: Lookup) -> Formula:
        """Translate a MathML expression. ``lookup`` says what each symbol stands for."""
        return self._walk(node, lookup, itertools.count())

    def _value(self, node: Any, local: dict[str, Formula]) -> float:
        return self.formula(node, lambda symbol: local.get(symbol) or number(self.start(symbol))).constant or 0.0

    def _declared(self, element: Any) -> float:
        match element.getElementName():
            case "compartment":
                return element.getSize() if element.isSetSize() else 1.0
            case "speciesReference":
                return element.getStoichiometry() if element.isSetStoichiometry() else 1.0
            case "species" if element.isSetInitialAmount():
                return element.getInitialAmount() / self.amount_per_unit(element)
            case "species" if element.isSetInitialConcentration():
                size = self.start(element.getCompartment())
                return element.getInitialConcentration() * (size / self.amount_per_unit(element))
            case "species":
                self._without_start.append(element.getId())
                return 0.0
        return _parameter_value(element)

    def _walk(self, node: Any, lookup: Lookup, steps: Iterator[int]) -> Formula:
        import libsbml

        if node is None:
            raise InputError("A formula is missing. Give it as MathML.")
        if next(steps) > MOST_STEPS:
            raise InputError(f"Written out, its formula has over {MOST_STEPS:,} parts. Simplify it.")
        kind = node.getType()
        if kind in (libsbml.AST_NAME, libsbml.AST_NAME_TIME):
            return lookup(node.getName() if kind == libsbml.AST_NAME else TIME)
        if kind == libsbml.AST_NAME_AVOGADRO:
            return number(SBML_AVOGADRO)
        if node.isNumber():
            return number(node.getValue())
        name = "rateOf" if kind == libsbml.AST_FUNCTION_RATE_OF else node.getOperatorName() or node.getName()
        children = [node.getChild(index) for index in range(node.getNumChildren())]
        walk = functools.partial(self._walk, lookup=lookup, steps=steps)
        if kind == libsbml.AST_FUNCTION_PIECEWISE:
            return _piecewise(children, walk)
        arguments = list(map(walk, children))
        if kind == libsbml.AST_FUNCTION:
            return self._called(name, arguments, lookup, steps)
        if name in _FOLDS and (operands := [one for one in (_FOLDS[name][0], *arguments) if one]):
            return functools.reduce(_FOLDS[name][1], operands)
        if name in _RELATIONS:
            return functools.reduce(multiply, itertools.starmap(_RELATIONS[name], itertools.pairwise(arguments)), _ONE)
        if (name, len(children)) not in _OPERATIONS:
            what = f"{quoted(name)} of {len(children)} values" if name in dict(list(_OPERATIONS)) else quoted(name)
            raise InputError(f"{what} is not supported in formulas. Rewrite the formula without it.")
        return _OPERATIONS[name, len(children)](*arguments)

    def _called(self, name: str, arguments: list[Formula], outer: Lookup, steps: Iterator[int]) -> Formula:
        function = self._functions.get(name)
        if function is None or function.getNumArguments() != len(arguments):
            raise InputError(f"The model defines no function {quoted(name)} of {len(arguments)} values.")
        bound = {function.getArgument(index).getName(): argument for index, argument in enumerate(arguments)}
        return self._walk(function.getBody(), lambda symbol: bound.get(symbol) or outer(symbol), steps)


_VALUES = ("parameter", "compartment")


def _piecewise(parts: list[Any], walk: Callable[[Any], Formula]) -> Formula:
    """``parts`` are values and their conditions in turn. A piece that is never taken may have no value."""
    if len(parts) < 2:
        return walk(parts[0]) if parts else _ZERO
    condition = walk(parts[1])
    if condition.constant is not None:
        return walk(parts[0]) if condition.constant else _piecewise(parts[2:], walk)
    return call("where", condition, walk(parts[0]), _piecewise(parts[2:], walk))


def references_of(model: Any) -> list[Any]:
    """The reactants and products of all reactions."""
    return [
        one for step in model.getListOfReactions() for one in (*step.getListOfReactants(), *step.getListOfProducts())
    ]


def local_parameters(law: Any) -> dict[str, Formula]:
    parameters = law.getListOfLocalParameters() if law.getLevel() > 2 else law.getListOfParameters()
    return {one.getId(): number(_parameter_value(one)) for one in parameters}


def _parameter_value(parameter: Any) -> float:
    if not parameter.isSetValue():
        raise InputError(f"The parameter {quoted(parameter.getId())} has no value. Give it one.")
    return parameter.getValue()
