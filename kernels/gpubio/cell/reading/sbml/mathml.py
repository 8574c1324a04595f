"""The values of an SBML model's symbols, and the translation of its MathML into formulas."""

import contextlib
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gpubio.cell.reading.sbml.formulas import Formula, add, call, divide, multiply, number, power, scaled
from gpubio.runtime.errors import InputError, quoted

AVOGADRO = 6.02214076e23
TIME = "<time>"  # No id can be spelled like this.
MOST_STEPS = 20_000  # This bounds the work on one formula, which functions that call functions can multiply.

Lookup = Callable[[str], Formula]

_ON_NUMBERS: dict[str, Callable[..., float]] = {
    "ln": math.log,
    "ceiling": math.ceil,
    "factorial": lambda x: math.gamma(x + 1),
    "min": min,
    "max": max,
    **{name: getattr(math, name) for name in ("exp", "sin", "floor", "sinh", "cosh", "tanh")},
}


def _function(name: str, *arguments: Formula) -> Formula:
    values = [argument.constant for argument in arguments]
    if None not in values:
        return number(_ON_NUMBERS[name](*values))
    if name not in ("exp", "ln", "sin", "min", "max"):
        raise InputError(f"The function {quoted(name)} of a species or of time is not supported. Rewrite the law.")
    return call(name, *arguments)


def _cosine(angle: Formula) -> Formula:
    return _function("sin", add(angle, number(math.pi / 2)))


_FOLDS: dict[str, Callable[[Formula, Formula], Formula]] = {
    "plus": add,
    "times": multiply,
    **{name: functools.partial(_function, name) for name in ("min", "max")},
}
_OPERATIONS: dict[tuple[str, int], Callable[..., Formula]] = {
    **{(name, 1): functools.partial(_function, name) for name in _ON_NUMBERS},
    ("plus", 0): lambda: number(0),
    ("times", 0): lambda: number(1),
    ("pi", 0): lambda: number(math.pi),
    ("exponentiale", 0): lambda: number(math.e),
    ("minus", 1): lambda x: scaled(-1, x),
    ("minus", 2): lambda x, y: add(x, scaled(-1, y)),
    ("divide", 2): divide,
    ("power", 2): power,
    ("root", 2): lambda degree, x: power(x, divide(number(1), degree)),
    ("log", 2): lambda base, x: divide(_function("ln", x), _function("ln", base)),
    ("abs", 1): lambda x: _function("max", x, scaled(-1, x))._replace(never_negative=True),
    ("cos", 1): _cosine,
    ("tan", 1): lambda x: divide(_function("sin", x), _cosine(x)),
}


@contextlib.contextmanager
def reading(file: str, element: Any) -> Iterator[None]:
    """Name the file, the line and the element in any error."""
    label = f"{element.getElementName()} {quoted(element.getId())}" if element.getId() else element.getElementName()
    where = f"{file}, line {element.getLine()}, {label}"
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except RecursionError:
        raise InputError(f"{where}: Its formula is nested too deep, or depends on itself. Simplify it.") from None
    except (ArithmeticError, ValueError):
        raise InputError(f"{where}: Its value is not a finite number. Look for a division by 0.") from None


class Symbols:
    """The compartments, species, parameters and functions of a model. Their values are in the file's own units."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._functions = {one.getId(): one for one in model.getListOfFunctionDefinitions()}
        self._assignments = {one.getSymbol(): one for one in model.getListOfInitialAssignments()}
        references = [
            one
            for reaction in model.getListOfReactions()
            for one in (*reaction.getListOfReactants(), *reaction.getListOfProducts())
        ]
        parts = (*references, *model.getListOfCompartments(), *model.getListOfSpecies(), *model.getListOfParameters())
        self._elements = {one.getId(): one for one in parts if one.getId()}
        if twice := [symbol for symbol, uses in Counter(one.getId() for one in parts).items() if symbol and uses > 1]:
            raise InputError(f"Two of its parts have the id {quoted(twice[0])}. Rename one.")
        self._starts = {TIME: 0.0}
        self._steps = 0

    def start(self, symbol: str) -> float:
        """The value of a symbol at the start, after initial assignments."""
        if symbol not in self._starts:
            if symbol in self._assignments:
                self._starts[symbol] = self.value(self._assignments[symbol].getMath())
            elif symbol in self._elements:
                self._starts[symbol] = self._declared(self._elements[symbol])
            else:
                raise InputError(f"{quoted(symbol)} is not a species, parameter or compartment. Define it.")
        return self._starts[symbol]

    def has_size(self, compartment: Any) -> bool:
        is_given = compartment.isSetSize() or compartment.getId() in self._assignments
        return is_given and compartment.getSpatialDimensionsAsDouble() != 0

    def amount_per_unit(self, species: Any) -> float:
        """The amount of a species that makes its symbol 1."""
        return 1.0 if species.getHasOnlySubstanceUnits() else self.start(species.getCompartment())

    def stoichiometry(self, reference: Any) -> float:
        if reference.isSetStoichiometryMath():
            raise InputError("stoichiometryMath is not supported. Give the stoichiometry as a whole number.")
        return self.start(reference.getId()) if reference.getId() else self._declared(reference)

    def value(self, node: Any) -> float:
        """The value of a MathML expression at the start."""
        return self.formula(node, {}).constant or 0.0

    def formula(self, node: Any, meanings: Mapping[str, Formula]) -> Formula:
        """Translate a MathML expression. A symbol that is not in ``meanings`` stands for its value at the start."""
        self._steps = 0
        return self._walk(node, lambda symbol: meanings.get(symbol) or number(self.start(symbol)))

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
                raise InputError("It has no start. Give it an initialAmount or an initialConcentration.")
        return parameter_value(element)

    def _walk(self, node: Any, lookup: Lookup) -> Formula:
        import libsbml

        self._steps += 1
        if node is None:
            raise InputError("A formula is missing. Give it as MathML.")
        if self._steps > MOST_STEPS:
            raise InputError(f"Written out, its formula has over {MOST_STEPS:,} parts. Simplify it.")
        kind = node.getType()
        if node.isNumber():
            return number(node.getValue())
        if kind in (libsbml.AST_NAME, libsbml.AST_NAME_TIME):
            return lookup(node.getName() if kind == libsbml.AST_NAME else TIME)
        if kind == libsbml.AST_NAME_AVOGADRO:
            return number(AVOGADRO)
        name = "delay" if kind == libsbml.AST_FUNCTION_DELAY else node.getOperatorName() or node.getName()
        children = [node.getChild(index) for index in range(node.getNumChildren())]
        if kind == libsbml.AST_FUNCTION:
            return self._called(name, [self._walk(child, lookup) for child in children], lookup)
        if name in _FOLDS and children:
            return functools.reduce(_FOLDS[name], [self._walk(child, lookup) for child in children])
        if (name, len(children)) not in _OPERATIONS:
            what = f"{quoted(name)} of {len(children)} values" if name in dict(list(_OPERATIONS)) else quoted(name)
            raise InputError(f"{what} is not supported in formulas. Rewrite the formula without it.")
        return _OPERATIONS[name, len(children)](*(self._walk(child, lookup) for child in children))

    def _called(self, name: str, arguments: list[Formula], outer: Lookup) -> Formula:
        function = self._functions.get(name)
        if function is None or function.getNumArguments() != len(arguments):
            raise InputError(f"The model defines no function {quoted(name)} of {len(arguments)} values.")
        bound = {function.getArgument(index).getName(): argument for index, argument in enumerate(arguments)}
        return self._walk(function.getBody(), lambda symbol: bound.get(symbol) or outer(symbol))


def parameter_value(parameter: Any) -> float:
    if not parameter.isSetValue():
        raise InputError(f"The parameter {quoted(parameter.getId())} has no value. Give it one.")
    return parameter.getValue()
