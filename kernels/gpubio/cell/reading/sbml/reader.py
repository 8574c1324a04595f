"""Reading SBML levels 2 and 3. SBML has no geometry, so all compartments share one periodic cube."""

import dataclasses
import math
import re
from collections import ChainMap, Counter
from collections.abc import Iterable
from typing import Any

from gpubio.cell.data import field_checks
from gpubio.cell.data.components import MOST_MOLECULES_ON_A_SIDE, USUAL_DIFFUSION, Reaction, Species
from gpubio.cell.data.model import MOST_REACTIONS, MOST_SPECIES, Model
from gpubio.cell.options import ModelOptions
from gpubio.cell.reading.lines import located, require_at_most
from gpubio.cell.reading.sbml.formulas import Factor, level, number, scaled, single
from gpubio.cell.reading.sbml.kinetics import Kinetics
from gpubio.cell.reading.sbml.mathml import TIME, Symbols, parameter_value, reading
from gpubio.cell.reading.sbml.units import Scales, is_clamped
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files.sbml import parse_sbml
from gpubio.runtime.notes import warning

HARMLESS_PACKAGES = ("layout", "render", "groups", "l3v2extendedmath")


def read_sbml(text: str, name: str, options: ModelOptions) -> Model:
    document = parse_sbml(text, name)  # It owns the memory of all its elements, so it must be kept.
    _check_document(document, name)
    source = document.getModel()
    _refuse_unsupported(source, name)
    with reading(name, source):
        symbols = Symbols(source)
    scales = Scales(symbols, name, options.volume, options.units and options.units.lower())
    species = tuple(_species(one, scales, options.diffusion) for one in source.getListOfSpecies())
    edge = scales.volume ** (1 / 3)
    with reading(name, source):
        model = Model(species, bounds=((0, 0, 0), (edge, edge, edge)), walls="periodic", name=name)
    reactions, notes = _reactions(model, symbols, scales)
    if options.diffusion is None:
        notes.append(f"SBML gives no diffusion constants, so each is {USUAL_DIFFUSION:g} µm²/s.")
    with reading(name, source):
        labels = _labels(source, field_checks.checked_reactions(reactions))
        return dataclasses.replace(model, reactions=tuple(reactions), notes=(*scales.notes, *notes), labels=labels)


def _labels(source: Any, reactions: Iterable[Reaction]) -> dict[str, str]:
    """The name that the file gives beside each id. A one-way reaction's own ending, such as " reverse", is kept."""
    elements = (*source.getListOfSpecies(), *source.getListOfReactions())
    names = {one.getId(): " ".join(one.getName().split()) or one.getId() for one in elements}
    labels = {one.getId(): names[one.getId()] for one in source.getListOfSpecies()}
    for reaction in reactions:
        identifier, blank, ending = reaction.name.partition(" ")
        if identifier in names:
            labels[reaction.name] = names[identifier] + blank + ending
    return {name: label for name, label in labels.items() if label != name}


def _check_document(document: Any, name: str) -> None:
    import libsbml

    if document.getModel() is None:
        raise InputError(f"{name} is XML without an SBML model. Export the model as SBML level 2 or 3.")
    if document.getLevel() < 2:
        raise InputError(f"{name} is SBML level 1. Convert it to level 2 or 3.")
    for error in map(document.getError, range(document.getNumErrors())):
        # libSBML would carry on with a default, or without the element.
        if error.getErrorId() in (libsbml.XMLAttributeTypeMismatch, libsbml.UnrecognizedElement):
            detail = " ".join(error.getMessage().strip().splitlines()[-1].split())
            detail = re.sub(r"http\S+ | To represent .*| For more information.*", "", detail)
            raise InputError(f"{name}, line {error.getLine()}: {detail[:300]}")
    plugins = [document.getPlugin(index).getPackageName() for index in range(document.getNumPlugins())]
    needed = [one for one in plugins if one not in HARMLESS_PACKAGES and document.getPackageRequired(one)]
    needed += map(document.getUnknownPackagePrefix, _required_unknown_packages(document))
    if "qual" in needed:
        raise InputError(f"{name} needs the SBML package 'qual': it is a Boolean network, for gpubio pbn.")
    if needed:
        raise InputError(f"{name} needs the SBML package {listed(needed)}. Export it as core SBML with reactions.")
    if not document.getModel().getNumSpecies():
        raise InputError(f"{name} has no species. Export a model with species and reactions.")
    with located(name):
        require_at_most("species", document.getModel().getNumSpecies(), MOST_SPECIES)
        require_at_most("reactions", document.getModel().getNumReactions(), MOST_REACTIONS)


def _required_unknown_packages(document: Any) -> list[int]:
    indices = range(document.getNumUnknownPackages())
    return [index for index in indices if document.getPackageRequired(document.getUnknownPackageURI(index))]


def _refuse_unsupported(source: Any, name: str) -> None:
    converted = [one for one in (source, *source.getListOfSpecies()) if one.isSetConversionFactor()]
    fast = [one for one in source.getListOfReactions() if one.getFast()]
    for elements, what, remedy in (
        (list(source.getListOfEvents()), "Events", "Remove them, and run each phase on its own"),
        (list(source.getListOfRules()), "Rules", "Write them into the kinetic laws, or as reactions"),
        (fast, "Fast reactions", "Remove the mark, and give real rate constants"),
        (converted, "Conversion factors", "Give all species one unit of substance"),
    ):
        for element in elements:
            with reading(name, element):
                raise InputError(f"{what} are not supported. {remedy}.")


def _species(one: Any, scales: Scales, diffusion: float | None) -> Species:
    name = one.getId()
    compartment = one.getCompartment()
    molecules = scales.amounts[name] * scales.molecules[name]
    is_counted = name in scales.counted
    return Species(
        name,
        count=float(f"{molecules:.14g}") if is_counted else 0,
        concentration=0 if is_counted else float(f"{molecules / scales.per_nanomolar(one):.14g}"),
        diffusion=USUAL_DIFFUSION if diffusion is None else diffusion,
        clamped=is_clamped(one),
        volume=scales.volumes[compartment],
        compartment=compartment,
    )


def _reactions(model: Model, symbols: Symbols, scales: Scales) -> tuple[list[Reaction], list[str]]:
    """Return the one-way reactions that the file's reactions amount to, and notes on them."""
    meanings = {TIME: scaled(1 / scales.seconds, single(Factor("time")))}
    for one in symbols.model.getListOfSpecies():
        with reading(model.name, one):
            per_unit = scales.molecules[one.getId()] * symbols.amount_per_unit(one)
            per_nanomolar = scales.per_nanomolar(one)
            meanings[one.getId()] = scaled(per_nanomolar / per_unit, level(one.getId(), 1 / per_nanomolar))
    kinetics = Kinetics(model)
    reactions = []
    idle = []
    for element in symbols.model.getListOfReactions():
        with reading(model.name, element):
            left, right = (_side(s, symbols) for s in (element.getListOfReactants(), element.getListOfProducts()))
            changed = (Counter(left) - Counter(right)) + (Counter(right) - Counter(left))
            if not (units := [scales.molecules[name] for name in changed if not model._species_named(name).clamped]):
                idle.append(element.getId())
                continue
            if not math.isclose(min(units), max(units)):
                raise InputError("Its species have different units of substance. Give them the same one.")
            if (law := element.getKineticLaw()) is None:
                raise InputError("It has no kinetic law. Give it one.")
            parameters = law.getListOfLocalParameters() if law.getLevel() > 2 else law.getListOfParameters()
            local = {one.getId(): number(parameter_value(one)) for one in parameters}
            rate = symbols.formula(law.getMath(), ChainMap(local, meanings))
            reactions += kinetics.one_way(Reaction(left, right, name=element.getId()), rate, units[0] / scales.seconds)
    notes = []
    if idle:
        notes.append(f"These reactions change nothing, and are left out: {listed(idle, 12)}.")
    if mixed := [reaction.name for reaction in reactions if reaction.law]:
        notes.append(f"These are not mass action, so they run well-mixed, from total counts: {listed(mixed, 12)}.")
    if kinetics.unsplit:
        rule = "These laws cannot be split into forward minus reverse, so events come at the net rate that they state"
        notes.append(warning(f"{rule}: {listed(kinetics.unsplit, 12)}. If more flows both ways, write two reactions."))
    return reactions, notes


def _side(references: Any, symbols: Symbols) -> tuple[str, ...]:
    """The species on one side of a reaction, each as often as its stoichiometry says."""
    names: list[str] = []
    for reference in references:
        name = reference.getSpecies()
        copies = symbols.stoichiometry(reference)
        if symbols.model.getSpecies(name) is None:
            raise InputError(f"{quoted(name)} is not a species of the model. Define it.")
        if copies % 1 > 0:
            raise InputError(f"{quoted(name)} has the fractional stoichiometry {copies:g}. Give a whole number.")
        copies = checks.whole_number(f"The stoichiometry of {quoted(name)}", copies, 0)
        require_at_most("molecules on one side of it", len(names) + copies, MOST_MOLECULES_ON_A_SIDE)
        names += [name] * copies
    return tuple(names)
