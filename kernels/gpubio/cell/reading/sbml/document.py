"""Opening an SBML document: the checks that it can be run at all, and the flattening of its submodels."""

import graphlib
import re
from collections import Counter
from pathlib import Path
from typing import Any

from gpubio.cell.data.model import MOST_REACTIONS, MOST_SPECIES
from gpubio.cell.method.sbml_ode import is_concentration
from gpubio.cell.reading.lines import located, require_at_most
from gpubio.cell.reading.sbml.mathml import reading, references_of
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files.sbml import parse_sbml

KNOWN_PACKAGES = ("layout", "render", "groups", "l3v2extendedmath", "comp")
MOST_PARTS = 1_000_000  # This bounds the time and memory for functions or submodels that multiply each other.


def open_document(text: str, name: str, folder: Path | None) -> tuple[Any, str, list[str]]:
    """Return a libSBML document without submodels, its text, and the reactions that had no law and now have 0.

    ``folder`` holds any files that it refers to. libSBML and libRoadRunner would end the process on an empty formula.
    """
    import libsbml

    document = parse_sbml(text, name)
    _check_document(document, name)
    comp = document.getPlugin("comp")
    models = [document.getModel(), *(comp.getListOfModelDefinitions() if comp is not None else ())]
    lawless = [reaction for model in models for reaction in _fill_in_laws(model, name)]
    removed = [function for model in models for function in _remove_empty_functions(model)]
    if comp is not None:
        _flatten(document, comp, name, folder)
        lawless += _fill_in_laws(document.getModel(), name)  # Other files may have brought more.
    if lawless or removed or comp is not None:
        text = libsbml.writeSBMLToString(document)
    else:
        text = '<?xml version="1.0" encoding="UTF-8"?>' + re.sub(r"^(\s*)<\?xml\s[^>]*>", r"\1", text)
    _check_model(document.getModel(), name, has_delays="symbols/delay" in text)
    return document, text, lawless


def _check_document(document: Any, name: str) -> None:
    import libsbml

    if document.getModel() is None:
        raise InputError(f"{name} is XML without an SBML model. Export the model as SBML level 2 or 3.")
    if document.getLevel() < 2:
        raise InputError(f"{name} is SBML level 1. Convert it to level 2 or 3.")
    for error in map(document.getError, range(document.getNumErrors())):
        if error.getErrorId() in (libsbml.MissingOrInconsistentLevel, libsbml.MissingOrInconsistentVersion):
            raise InputError(f"{name}, line {error.getLine()}: its level and version do not fit its namespace.")
        # libSBML would carry on with a default, or without the element.
        if error.getErrorId() in (libsbml.XMLAttributeTypeMismatch, libsbml.UnrecognizedElement):
            if re.search("Package (layout|render)", error.getMessage()):
                continue
            detail = " ".join(error.getMessage().strip().splitlines()[-1].split())
            detail = re.sub(r"http\S+ | To represent .*| For more information.*", "", detail)
            raise InputError(f"{name}, line {error.getLine()}: {detail[:300]}")
    plugins = [document.getPlugin(index).getPackageName() for index in range(document.getNumPlugins())]
    needed = [one for one in plugins if one not in KNOWN_PACKAGES and document.getPackageRequired(one)]
    needed += map(document.getUnknownPackagePrefix, _required_unknown_packages(document))
    if "qual" in needed:
        raise InputError(f"{name} needs the SBML package 'qual': it is a Boolean network, for gpubio pbn.")
    if needed:
        raise InputError(f"{name} needs the SBML package {listed(needed)}. Export it as core SBML with reactions.")


def _required_unknown_packages(document: Any) -> list[int]:
    indices = range(document.getNumUnknownPackages())
    return [index for index in indices if document.getPackageRequired(document.getUnknownPackageURI(index))]


def _flatten(document: Any, comp: Any, name: str, folder: Path | None) -> None:
    import libsbml

    for external in comp.getListOfExternalModelDefinitions():
        source = external.getSource()
        if folder is None or not (folder / source).resolve().is_relative_to(folder.resolve()) or ":" in source:
            raise InputError(f"{name} has a submodel in {quoted(source)}. Put that file in the folder of the model's.")
        if not (folder / source).is_file():
            raise InputError(f"{name} has a submodel in {quoted(source)}, which is missing. Put it beside the model.")
        document.setLocationURI(f"file:{folder.resolve() / 'model.xml'}")
    definitions = {one.getId(): one for one in comp.getListOfModelDefinitions()}
    sizes: dict[str, int] = {}

    def size_of(model: Any) -> int:
        if model.getId() not in sizes:
            inner = [definitions.get(one.getModelRef()) for one in model.getPlugin("comp").getListOfSubmodels()]
            own = 100 + model.getListOfAllElements().getSize()
            sizes[model.getId()] = own + sum(size_of(one) for one in inner if one is not None)
        return sizes[model.getId()]

    with reading(name, document.getModel()):
        require_at_most("parts, with those of its submodels", size_of(document.getModel()), MOST_PARTS)
    options = libsbml.ConversionProperties()
    options.addOption("flatten comp", True)
    options.addOption("performValidation", False)  # Most published files fail it.
    options.addOption("abortIfUnflattenable", "none")
    if document.convert(options) != libsbml.LIBSBML_OPERATION_SUCCESS:
        errors = [document.getError(index).getMessage() for index in range(document.getNumErrors())]
        detail = " ".join(errors[-1].strip().splitlines()[-1].split())[:300] if errors else ""
        raise InputError(f"{name}: its submodels cannot be flattened into one model. {detail}")


def _fill_in_laws(model: Any, name: str) -> list[str]:
    import libsbml

    reactions = list(model.getListOfReactions())
    lawless = [one for one in reactions if not one.isSetKineticLaw() or not one.getKineticLaw().isSetMath()]
    if model.getPlugin("fbc") and lawless and len(lawless) == len(reactions):
        raise InputError(f"{name} is a flux balance model, which has no time course. Give its reactions kinetic laws.")
    for reaction in lawless:
        reaction.createKineticLaw().setMath(libsbml.parseL3Formula("0"))
    return [reaction.getId() for reaction in lawless]


def _remove_empty_functions(model: Any) -> list[str]:
    functions = [one.getId() for one in model.getListOfFunctionDefinitions() if one.getBody() is None]
    for function in functions:
        model.removeFunctionDefinition(function)
    return functions


def _check_model(model: Any, name: str, has_delays: bool) -> None:
    reactions = list(model.getListOfReactions())
    if not model.getNumSpecies() and not model.getNumRules() and not model.getNumEvents() and not reactions:
        raise InputError(f"{name} has no species. Export a model with species and reactions.")
    with located(name):
        require_at_most("species", model.getNumSpecies(), MOST_SPECIES)
        require_at_most("reactions", len(reactions), MOST_REACTIONS)
    parts = (*references_of(model), *model.getListOfCompartments(), *model.getListOfSpecies())
    uses = Counter(one.getId() for one in (*parts, *model.getListOfParameters()) if one.getId())
    with reading(name, model):
        if twice := [symbol for symbol, count in uses.items() if count > 1]:
            raise InputError(f"Two of its parts have the id {quoted(twice[0])}. Rename one.")
        _check_functions(model)
        _refuse_circles(model)
    for species in model.getListOfSpecies():
        if model.getCompartment(species.getCompartment()) is None:
            with reading(name, species):
                raise InputError(f"Its compartment {quoted(species.getCompartment())} is not in the model. Define it.")
    known = {one.getId() for one in model.getListOfSpecies()}
    for reaction in reactions:
        with reading(name, reaction):
            if reaction.getFast():
                raise InputError("Fast reactions are not supported. Remove the mark, and give real rate constants.")
            for reference in (*reaction.getListOfReactants(), *reaction.getListOfProducts()):
                if reference.isSetStoichiometryMath() and not reference.getStoichiometryMath().isSetMath():
                    raise InputError("A stoichiometryMath has no formula. Give it as MathML.")
                if reference.getSpecies() not in known:
                    raise InputError(f"{quoted(reference.getSpecies())} is not a species of the model. Define it.")
    if has_delays:
        _refuse_delays(model, name)


def _refuse_delays(model: Any, name: str) -> None:
    import libsbml

    def has_delay(node: Any) -> bool:
        return node.getType() == libsbml.AST_FUNCTION_DELAY or any(map(has_delay, _children(node)))

    for element in model.getListOfAllElements():
        with reading(name, element):
            if hasattr(element, "getMath") and element.isSetMath() and has_delay(element.getMath()):
                raise InputError("'delay' is not supported in formulas. Write the delay as a chain of reactions.")


def _check_functions(model: Any) -> None:
    """Refuse functions that call themselves, or that grow without reason when they are written out."""
    import libsbml

    bodies = {one.getId(): one.getBody() for one in model.getListOfFunctionDefinitions()}
    sizes: dict[str, int] = {}

    def size_of(node: Any) -> int:
        called = node.getName() if node.getType() == libsbml.AST_FUNCTION else ""
        if called in bodies and called not in sizes:
            sizes[called] = size_of(bodies[called])
        return sizes.get(called, 1) + sum(map(size_of, _children(node)))

    for function, body in bodies.items():
        if size_of(body) > MOST_PARTS:
            raise InputError(
                f"Written out, the function {quoted(function)} has over {MOST_PARTS:,} parts. Simplify it."
            )


def starts_read(model: Any) -> dict[str, list[str]]:
    """For the id of a species, the ids whose initial assignments read its start, directly or through other formulas."""
    inputs = _inputs(model)
    readers: dict[str, list[str]] = {}
    for target in (one.getSymbol() for one in model.getListOfInitialAssignments()):
        reached: set[str] = set()
        newest = {target}
        while newest := set().union(*(inputs.get(symbol, ()) for symbol in newest)) - reached:
            reached |= newest
        for species in filter(model.getSpecies, sorted(reached)):
            readers.setdefault(species, []).append(target)
    return readers


def _refuse_circles(model: Any) -> None:
    """Values that are defined by each other would overflow libRoadRunner's stack, which ends the process."""
    try:
        graphlib.TopologicalSorter(_inputs(model)).prepare()
    except graphlib.CycleError as circle:
        raise InputError(f"The value of {quoted(circle.args[1][0])} depends on itself. Break the circle.") from None


def _inputs(model: Any) -> dict[str, set[str]]:
    """For each value that is computed at the start, the names that its formula reads."""
    import libsbml

    def names_in(element: Any) -> set[str]:
        text = libsbml.formulaToL3String(element.getMath()) if element is not None and element.isSetMath() else ""
        return set(re.findall(r"(?<![\w.])[A-Za-z_]\w*", re.sub(r"rateOf\(\w+\)|(?<=\d) [A-Za-z_]\w*", "", text)))

    rules = {one.getVariable(): names_in(one) for one in model.getListOfRules() if one.isAssignment()}
    starts = {one.getSymbol(): names_in(one) for one in model.getListOfInitialAssignments() if one.isSetMath()}
    for reaction in model.getListOfReactions():
        if (law := reaction.getKineticLaw()) is not None:
            local = (*law.getListOfParameters(), *law.getListOfLocalParameters())
            rules[reaction.getId()] = names_in(law) - {one.getId() for one in local}
    for reference in references_of(model):
        if reference.isSetStoichiometryMath() and reference.getId():
            rules[reference.getId()] = names_in(reference.getStoichiometryMath())
    for species in filter(is_concentration, model.getListOfSpecies()):
        if species.getId() not in starts and species.isSetInitialAmount():
            starts[species.getId()] = {species.getCompartment()}
    return starts | rules


def _children(node: Any) -> list[Any]:
    return [node.getChild(index) for index in range(node.getNumChildren())]
