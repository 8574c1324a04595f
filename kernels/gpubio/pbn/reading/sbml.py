"""SBML-qual. Most published files fail libSBML's validation, so only what spoils the rules is an error."""

import collections
from typing import Any

from gpubio.pbn.circuit import FALSE
from gpubio.pbn.model import Model, Predictor
from gpubio.pbn.reading.draft import Draft
from gpubio.pbn.reading.mathml import Level, condition_literal, multivalued
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files.sbml import parse_sbml


def read_sbml(lines: list[str], name: str) -> Model:
    draft = Draft(name)
    document = parse_sbml("\n".join(lines), name)  # owns the memory of all that follows
    network = document.getModel().getPlugin("qual") if document.getModel() else None
    if network is None or not network.getNumQualitativeSpecies():
        raise InputError(f"{name} is XML without qualitative species. Export the network as SBML-qual or .bnet.")
    _refuse_unreadable_levels(document, draft)
    species = list(network.getListOfQualitativeSpecies())
    nodes = _node_names(species, draft)
    levels = {}
    for item in species:
        node = nodes[item.getId()]
        literal = draft.circuit.variable(draft.define(node))
        levels[item.getId()] = Level(literal, unbounded="" if item.isSetMaxLevel() else node)
    first_lines: dict[str, int] = {}
    for transition in network.getListOfTransitions():
        if not transition.getNumFunctionTerms() and not transition.isSetDefaultTerm():
            continue
        line = transition.getLine()
        outputs = [item.getQualitativeSpecies() for item in transition.getListOfOutputs()]
        _check_links(transition, nodes, levels, draft.where(line))
        literal = _rule(transition, levels, draft)
        for node in dict.fromkeys(nodes[key] for key in outputs):
            if node in first_lines:
                raise InputError(f"{draft.where(line)}: {quoted(node)} already has a rule on line {first_lines[node]}.")
            first_lines[node], draft.predictors[node] = line, (Predictor(1.0, literal),)
    _read_initial_levels(species, nodes, draft)
    return draft.model()


def _node_names(species: list[Any], draft: Draft) -> dict[str, str]:
    """By id: the name that is shown, unless it is missing or would be ambiguous."""
    names: dict[str, str] = {}
    for item in species:
        if not item.getId() or item.getId() in names:
            raise InputError(f"{draft.where(item.getLine())}: this species needs an id of its own.")
        names[item.getId()] = " ".join(item.getName().split()) or item.getId()
    if many := [item for item in species if item.isSetMaxLevel() and item.getMaxLevel() > 1]:
        raise multivalued(draft.where(many[0].getLine()), [names[item.getId()] for item in many])
    uses = collections.Counter(names.values())
    shown = {key: name if uses[name] == 1 else key for key, name in names.items()}
    return shown if len(set(shown.values())) == len(shown) else {key: key for key in names}


def _refuse_unreadable_levels(document: Any, draft: Draft) -> None:
    """libSBML logs them, and carries on as if they were not there."""
    import libsbml

    attributes = {
        libsbml.QualInitialLevelMustBeInt: "initialLevel",
        libsbml.QualMaxLevelMustBeInt: "maxLevel",
        libsbml.QualInputThreshMustBeInteger: "thresholdLevel",
    }
    for error in map(document.getError, range(document.getNumErrors())):
        if attribute := attributes.get(error.getErrorId()):
            raise InputError(f"{draft.where(error.getLine())}: {attribute} is not a whole number. Give 0 or 1.")


def _check_links(transition: Any, nodes: dict[str, str], levels: dict[str, Level], where: str) -> None:
    import libsbml

    inputs = list(transition.getListOfInputs())
    outputs = list(transition.getListOfOutputs())
    if unknown := [item.getQualitativeSpecies() for item in outputs if item.getQualitativeSpecies() not in nodes]:
        raise InputError(f"{where}: the output {listed(unknown)} is not among the species.")
    if any(term.getResultLevel() > 1 for term in _terms(transition) if term.isSetResultLevel()):
        raise multivalued(where, [nodes[item.getQualitativeSpecies()] for item in outputs])
    high = [
        item.getQualitativeSpecies() for item in inputs if item.isSetThresholdLevel() and item.getThresholdLevel() > 1
    ]
    if many := [nodes[key] for key in high if key in levels and levels[key].unbounded]:
        raise multivalued(where, many)
    is_consuming = any(item.getTransitionEffect() == libsbml.INPUT_TRANSITION_EFFECT_CONSUMPTION for item in inputs)
    is_producing = any(item.getTransitionEffect() == libsbml.OUTPUT_TRANSITION_EFFECT_PRODUCTION for item in outputs)
    if is_consuming or is_producing:
        raise InputError(
            f"{where}: this transition consumes or produces levels, as in a Petri net. "
            "Give a logical model, whose transitionEffect is none or assignmentLevel."
        )


def _read_initial_levels(species: list[Any], nodes: dict[str, str], draft: Draft) -> None:
    for item in species:
        if item.isSetInitialLevel():
            where = draft.where(item.getLine())
            node = nodes[item.getId()]
            level = item.getInitialLevel()
            if level > 1:
                raise multivalued(where, [node])
            if level < 0:
                raise InputError(f"{where}: the initialLevel of {quoted(node)} is {level}. Give 0 or 1.")
            draft.start(node, level, is_constant=item.isSetConstant() and item.getConstant())


def _terms(transition: Any) -> list[Any]:
    default = [transition.getDefaultTerm()] if transition.isSetDefaultTerm() else []
    return [*transition.getListOfFunctionTerms(), *default]


def _rule(transition: Any, species: dict[str, Level], draft: Draft) -> int:
    thresholds = {
        item.getId(): Level(FALSE, item.getThresholdLevel())
        for item in transition.getListOfInputs()
        if item.isSetThresholdLevel()
    }
    levels = collections.ChainMap(species, thresholds)
    literal = FALSE
    # Backwards, so that the first term that holds decides.
    for term in reversed(_terms(transition)):
        where = draft.where(term.getLine() or transition.getLine())
        if not term.isSetResultLevel() or term.getResultLevel() < 0:
            raise InputError(f"{where}: this term needs a resultLevel of 0 or 1.")
        if term.getElementName() == "defaultTerm":
            literal = term.getResultLevel()
        elif not term.isSetMath():
            raise InputError(f"{where}: this functionTerm has no MathML that can be read.")
        else:
            condition = condition_literal(term.getMath(), levels, draft.circuit, where)
            literal = draft.circuit.choose(condition, term.getResultLevel(), literal)
    return literal
