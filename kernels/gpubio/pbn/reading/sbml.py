"""Reads SBML-qual. Most published files fail libSBML's validation, so only what spoils the rules is an error."""

import collections
import functools
import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gpubio.pbn.data.circuit import FALSE, TRUE, Circuit
from gpubio.pbn.data.network import Network, Predictor
from gpubio.pbn.reading.builder import NetworkBuilder
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files.sbml import parse_sbml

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
    """The value of a MathML expression: the number ``base``, plus 1 in the states where ``literal`` holds."""

    literal: int
    base: float = 0
    unbounded: str = ""
    """If the value is that of a species without a maxLevel, its name."""


def _multivalued_error(where: str, nodes: list[str]) -> InputError:
    return InputError(f"{where}: levels above 1 are not supported, as for {listed(nodes)}. Booleanize the model first.")


def _condition_literal(root: Any, levels: Mapping[str, Level], circuit: Circuit, where: str) -> int:
    """Add a condition to the circuit, from libSBML's tree of its MathML. Depth costs no recursion."""
    trees = []
    waiting = [root]
    while waiting:
        tree = waiting.pop()
        trees.append(tree)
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
            raise _multivalued_error(where, many)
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


def read_sbml(lines: list[str], name: str) -> Network:
    builder = NetworkBuilder(name)
    document = parse_sbml("\n".join(lines), name)  # owns the memory of all that follows
    network = document.getModel().getPlugin("qual") if document.getModel() else None
    if network is None or not network.getNumQualitativeSpecies():
        raise InputError(f"{name} is XML without qualitative species. Export the network as SBML-qual or .bnet.")
    _refuse_unreadable_levels(document, builder)
    species = list(network.getListOfQualitativeSpecies())
    nodes = _node_names(species, builder)
    levels = {}
    for item in species:
        node = nodes[item.getId()]
        literal = builder.circuit.variable(builder.define(node))
        levels[item.getId()] = Level(literal, unbounded="" if item.isSetMaxLevel() else node)
    first_lines: dict[str, int] = {}
    for transition in network.getListOfTransitions():
        if not transition.getNumFunctionTerms() and not transition.isSetDefaultTerm():
            continue
        line = transition.getLine()
        outputs = [item.getQualitativeSpecies() for item in transition.getListOfOutputs()]
        _check_links(transition, nodes, levels, builder.where(line))
        literal = _rule(transition, levels, builder)
        for node in dict.fromkeys(nodes[key] for key in outputs):
            if node in first_lines:
                raise InputError(
                    f"{builder.where(line)}: {quoted(node)} already has a rule on line {first_lines[node]}."
                )
            first_lines[node] = line
            builder.predictors[node] = (Predictor(1.0, literal),)
    _read_initial_levels(species, nodes, builder)
    return builder.build()


def _node_names(species: list[Any], builder: NetworkBuilder) -> dict[str, str]:
    """Map each species' id to its node's name. The id itself serves where the name is missing or ambiguous."""
    names: dict[str, str] = {}
    for item in species:
        if not item.getId() or item.getId() in names:
            raise InputError(f"{builder.where(item.getLine())}: this species needs an id of its own.")
        names[item.getId()] = " ".join(item.getName().split()) or item.getId()
    if many := [item for item in species if item.isSetMaxLevel() and item.getMaxLevel() > 1]:
        raise _multivalued_error(builder.where(many[0].getLine()), [names[item.getId()] for item in many])
    uses = collections.Counter(names.values())
    unique = {key: name if uses[name] == 1 else key for key, name in names.items()}
    return unique if len(set(unique.values())) == len(unique) else {key: key for key in names}


def _refuse_unreadable_levels(document: Any, builder: NetworkBuilder) -> None:
    """libSBML only logs a level that is not a whole number, and carries on as if it were missing."""
    import libsbml

    attributes = {
        libsbml.QualInitialLevelMustBeInt: "initialLevel",
        libsbml.QualMaxLevelMustBeInt: "maxLevel",
        libsbml.QualInputThreshMustBeInteger: "thresholdLevel",
    }
    for error in map(document.getError, range(document.getNumErrors())):
        if attribute := attributes.get(error.getErrorId()):
            raise InputError(f"{builder.where(error.getLine())}: {attribute} is not a whole number. Give 0 or 1.")


def _check_links(transition: Any, nodes: dict[str, str], levels: dict[str, Level], where: str) -> None:
    import libsbml

    inputs = list(transition.getListOfInputs())
    outputs = list(transition.getListOfOutputs())
    if unknown := [item.getQualitativeSpecies() for item in outputs if item.getQualitativeSpecies() not in nodes]:
        raise InputError(f"{where}: the output {listed(unknown)} is not among the species.")
    if any(term.getResultLevel() > 1 for term in _terms(transition) if term.isSetResultLevel()):
        raise _multivalued_error(where, [nodes[item.getQualitativeSpecies()] for item in outputs])
    high = [
        item.getQualitativeSpecies() for item in inputs if item.isSetThresholdLevel() and item.getThresholdLevel() > 1
    ]
    if many := [nodes[key] for key in high if key in levels and levels[key].unbounded]:
        raise _multivalued_error(where, many)
    is_consuming = any(item.getTransitionEffect() == libsbml.INPUT_TRANSITION_EFFECT_CONSUMPTION for item in inputs)
    is_producing = any(item.getTransitionEffect() == libsbml.OUTPUT_TRANSITION_EFFECT_PRODUCTION for item in outputs)
    if is_consuming or is_producing:
        raise InputError(
            f"{where}: this transition consumes or produces levels, as in a Petri net. "
            "Give a logical model, whose transitionEffect is none or assignmentLevel."
        )


def _read_initial_levels(species: list[Any], nodes: dict[str, str], builder: NetworkBuilder) -> None:
    for item in species:
        if item.isSetInitialLevel():
            where = builder.where(item.getLine())
            node = nodes[item.getId()]
            level = item.getInitialLevel()
            if level > 1:
                raise _multivalued_error(where, [node])
            if level < 0:
                raise InputError(f"{where}: the initialLevel of {quoted(node)} is {level}. Give 0 or 1.")
            builder.set_initial_level(node, level, is_constant=item.isSetConstant() and item.getConstant())


def _terms(transition: Any) -> list[Any]:
    default = [transition.getDefaultTerm()] if transition.isSetDefaultTerm() else []
    return [*transition.getListOfFunctionTerms(), *default]


def _rule(transition: Any, species: dict[str, Level], builder: NetworkBuilder) -> int:
    thresholds = {
        item.getId(): Level(FALSE, item.getThresholdLevel())
        for item in transition.getListOfInputs()
        if item.isSetThresholdLevel()
    }
    levels = collections.ChainMap(species, thresholds)
    literal = FALSE
    # Backwards, so that the first term that holds decides.
    for term in reversed(_terms(transition)):
        where = builder.where(term.getLine() or transition.getLine())
        if not term.isSetResultLevel() or term.getResultLevel() < 0:
            raise InputError(f"{where}: this term needs a resultLevel of 0 or 1.")
        if term.getElementName() == "defaultTerm":
            literal = term.getResultLevel()
        elif not term.isSetMath():
            raise InputError(f"{where}: this functionTerm has no MathML that can be read.")
        else:
            condition = _condition_literal(term.getMath(), levels, builder.circuit, where)
            literal = builder.circuit.choose(condition, term.getResultLevel(), literal)
    return literal
