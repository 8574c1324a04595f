"""Reading SBML levels 2 and 3. SBML has no geometry, so all compartments share one periodic cube.

The model keeps the file for its ODE. What cannot be put in terms of molecules is an obstacle to stochastic runs only.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gpubio.cell.data import field_checks
from gpubio.cell.data.components import MOST_MOLECULES_ON_A_SIDE, USUAL_DIFFUSION, Reaction, Species, Variable
from gpubio.cell.data.model import Model
from gpubio.cell.data.sbml_source import LAW_OF_THE_FILE, SbmlSource
from gpubio.cell.method import sbml_ode
from gpubio.cell.options import ModelOptions
from gpubio.cell.reading.lines import require_at_most
from gpubio.cell.reading.sbml.document import open_document, starts_read
from gpubio.cell.reading.sbml.dynamics import Dynamics
from gpubio.cell.reading.sbml.kinetics import Kinetics
from gpubio.cell.reading.sbml.mathml import Obstacles, Symbols, reading
from gpubio.cell.reading.sbml.units import Scales
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.notes import warning


def read_sbml(text: str, name: str, options: ModelOptions, folder: Path | None = None) -> Model:
    # The document owns the memory of its elements, so it must be kept.
    document, text, lawless = open_document(text, name, folder)
    source = document.getModel()
    obstacles = Obstacles(name)
    symbols = Symbols(source)
    _find_starts(symbols, text, obstacles)
    scales = Scales(symbols, obstacles, options.volume, options.units and options.units.lower())
    names = {one.getId(): _species_name(one.getId()) for one in source.getListOfSpecies()}
    dynamics = Dynamics(symbols, scales, names)
    with reading(name, source):
        model = _without_reactions(symbols, scales, names, options, name)
    if names:
        model = _with_rules_and_events(model, symbols, dynamics, obstacles)
    reactions = _Reactions(model, symbols, scales, dynamics, names)
    for element in source.getListOfReactions():
        reactions.add(element, obstacles)
    if obstacles.are_about_formulas:
        _require_an_ode(text, obstacles)
    warnings = tuple(symbols.notes)
    if lawless:
        warnings += (warning(f"These reactions have no kinetic law, so they never run: {listed(lawless, 12)}."),)
    notes = [*warnings, *scales.notes, *reactions.notes()]
    if resized := [one for one in scales.volumes if not dynamics.is_steady(one)]:
        resizing = (
            f"These compartments change size, but levels in nM refer to their size at the start: {listed(resized)}."
        )
        notes.append(warning(resizing))
    if options.diffusion is None:
        notes.append(f"SBML gives no diffusion constants, so each is {USUAL_DIFFUSION:g} µm²/s.")
    with reading(name, source):
        one_way = field_checks.checked_reactions(reactions.found)
        labels = _labels(source, names, one_way)
        model = dataclasses.replace(model, reactions=one_way, notes=tuple(notes), labels=labels)
    targets = {one.getVariable() for event in source.getListOfEvents() for one in event.getListOfEventAssignments()}
    kept = SbmlSource(
        text=text,
        structure=model._structure,
        as_read=model._setting,
        ids={species: identifier for identifier, species in names.items()},
        molecules={names[identifier]: scales.molecules[identifier] for identifier in names},
        events=reactions.events,
        changing=tuple(symbol for symbol in symbols.changing() if symbol not in names),
        seconds=scales.seconds,
        time_unit=scales.time_unit,
        amount_unit=scales.amount_unit,
        warnings=warnings,
        obstacle=obstacles.first,
        needs_volume=scales.needs_volume,
        rates_read=tuple(dynamics.rates_read),
        starts_read={names[identifier]: readers for identifier, readers in starts_read(source).items()},
        set_by_events=tuple(species for identifier, species in names.items() if identifier in targets),
    )
    return dataclasses.replace(model, sbml=kept)


def _find_starts(symbols: Symbols, text: str, obstacles: Obstacles) -> None:
    """Work out the sizes and the levels at the start. Where that takes more than formulas, libRoadRunner does it."""
    source = symbols.model
    for rule in source.getListOfRules():
        if rule.isAlgebraic():
            with obstacles.noted(rule):
                raise InputError("An algebraic rule does not say which molecules change.")
    elements = (*source.getListOfCompartments(), *source.getListOfSpecies())
    for element in elements:
        with obstacles.noted(element):
            symbols.start(element.getId())
    if obstacles.first:
        runner = _require_an_ode(text, obstacles)
        for element in elements:
            is_concentration = element.getElementName() == "species" and sbml_ode.is_concentration(element)
            symbols.set_start(element.getId(), runner[f"[{element.getId()}]" if is_concentration else element.getId()])


def _require_an_ode(text: str, obstacles: Obstacles) -> Any:
    """If not even the ODE can run, our own account of the trouble is the more useful one, as it has the line."""
    try:
        return sbml_ode.load(text, obstacles.file)
    except InputError as error:
        raise InputError(f"{obstacles.first} {error}") from None


def _species_name(identifier: str) -> str:
    return f"{identifier} (species)" if identifier in field_checks.TAKEN_NAMES else identifier


def _without_reactions(
    symbols: Symbols, scales: Scales, names: dict[str, str], options: ModelOptions, name: str
) -> Model:
    species = []
    for one in symbols.model.getListOfSpecies():
        molecules = scales.amounts[one.getId()] * scales.molecules[one.getId()]
        is_counted = one.getId() in scales.counted
        species.append(
            Species(
                names[one.getId()],
                count=float(f"{molecules:.14g}") if is_counted else 0,
                concentration=0 if is_counted else float(f"{molecules / scales.per_nanomolar(one):.14g}"),
                diffusion=USUAL_DIFFUSION if options.diffusion is None else options.diffusion,
                clamped=symbols.is_clamped(one),
                volume=scales.volumes[one.getCompartment()],
                compartment=one.getCompartment(),
            )
        )
    edge = scales.volume ** (1 / 3)
    clock = () if species else (Variable("time", 0.0, "1"),)  # A model must have something that changes.
    return Model(tuple(species), bounds=((0, 0, 0), (edge, edge, edge)), walls="periodic", variables=clock, name=name)


def _with_rules_and_events(model: Model, symbols: Symbols, dynamics: Dynamics, obstacles: Obstacles) -> Model:
    source = symbols.model
    numbers = {symbol: number for number, symbol in enumerate(symbols.variables)}

    def check(*formulas: str) -> None:
        for formula in filter(None, formulas):
            model._program(formula, numbers)

    variables = []
    for symbol in symbols.variables:
        with obstacles.noted(symbols.rate_rules.get(symbol) or symbols.elements[symbol]):
            variables.append(dynamics.variable(symbol))
            check(variables[-1].rate)
    species = list(model.species)
    for number, element in enumerate(source.getListOfSpecies()):
        with obstacles.noted(element):
            check(rule := dynamics.rule(element))
            species[number] = dataclasses.replace(species[number], rule=rule)
    events = []
    for number, element in enumerate(source.getListOfEvents()):
        with obstacles.noted(element):
            event = dynamics.event(element, element.getId() or f"event {number + 1}")
            check(event.trigger, event.delay, event.priority, *(formula for _, formula in event.assignments))
            events.append(event)
    return dataclasses.replace(model, species=tuple(species), variables=tuple(variables), events=tuple(events))


class _Reactions:
    """Collects the one-way reactions that the file's reactions amount to."""

    def __init__(
        self, model: Model, symbols: Symbols, scales: Scales, dynamics: Dynamics, names: dict[str, str]
    ) -> None:
        self._symbols = symbols
        self._scales = scales
        self._dynamics = dynamics
        self._names = names
        self._kinetics = Kinetics(model)
        self._species = {one.getId(): one for one in symbols.model.getListOfSpecies()}
        self._idle: list[str] = []
        self.found: list[Reaction] = []
        self.events: dict[str, float] = {}
        """For each reaction, the number of events in the file's unit of its extent."""

    def add(self, element: Any, obstacles: Obstacles) -> None:
        sides = element.getListOfReactants(), element.getListOfProducts()
        with obstacles.noted(element):
            self._translate(element, *map(self._side, sides))
            return
        left, right = (tuple(dict.fromkeys(self._names[one.getSpecies()] for one in side)) for side in sides)
        self.found.append(Reaction(left, right, name=element.getId(), law=LAW_OF_THE_FILE))

    def notes(self) -> list[str]:
        notes = []
        if self._idle:
            notes.append(f"These reactions change nothing, and are left out: {listed(self._idle, 12)}.")
        if mixed := [reaction.name for reaction in self.found if reaction.law]:
            notes.append(f"These are not mass action, so they run well-mixed, from total counts: {listed(mixed, 12)}.")
        if unsplit := self._kinetics.unsplit:
            rule = (
                "These laws cannot be split into forward minus reverse, so events come at the net rate that they state"
            )
            notes.append(warning(f"{rule}: {listed(unsplit, 12)}. If more flows both ways, write two reactions."))
        return notes

    def _translate(self, element: Any, left: list[str], right: list[str]) -> None:
        changed = (Counter(left) - Counter(right)) + (Counter(right) - Counter(left))
        units = [self._events_per_extent(one) for one in changed if not self._symbols.is_clamped(self._species[one])]
        if not units:
            self._idle.append(element.getId())
            return
        if not math.isclose(min(units), max(units)):
            raise InputError("Its species have different units of substance, or different conversion factors.")
        sides = (tuple(self._names[one] for one in side) for side in (left, right))
        forward = Reaction(next(sides), next(sides), name=element.getId())
        self.found += self._kinetics.one_way(forward, self._dynamics.law(element), units[0] / self._scales.seconds)
        self.events[element.getId()] = units[0]

    def _events_per_extent(self, identifier: str) -> float:
        symbol = self._species[identifier].getConversionFactor() or self._symbols.model.getConversionFactor()
        factor = checks.number("A conversion factor", self._symbols.start(symbol) if symbol else 1, 0, above_low=True)
        return self._scales.molecules[identifier] * factor

    def _side(self, references: Any) -> list[str]:
        """The ids of the species on one side of a reaction, each as often as its stoichiometry says."""
        identifiers: list[str] = []
        for reference in references:
            identifier = reference.getSpecies()
            copies = self._symbols.stoichiometry(reference, self._dynamics.meaning)
            if self._symbols.is_clamped(self._species[identifier]) and copies not in range(10):
                copies = 1  # It has no effect.
            if copies is None:
                raise InputError(f"The stoichiometry of {quoted(identifier)} changes during the run.")
            if copies % 1 > 0:
                raise InputError(f"{quoted(identifier)} has the fractional stoichiometry {copies:g}.")
            copies = checks.whole_number(f"The stoichiometry of {quoted(identifier)}", copies, 0)
            require_at_most("molecules on one side of it", len(identifiers) + copies, MOST_MOLECULES_ON_A_SIDE)
            identifiers += [identifier] * copies
        return identifiers


def _labels(source: Any, names: dict[str, str], reactions: Iterable[Reaction]) -> dict[str, str]:
    """The name that the file gives beside each id. A one-way reaction's own ending, such as " reverse", is kept."""
    elements = (*source.getListOfSpecies(), *source.getListOfReactions())
    given = {one.getId(): " ".join(one.getName().split()) or one.getId() for one in elements}
    labels = {name: given[identifier] for identifier, name in names.items()}
    for reaction in reactions:
        identifier, blank, ending = reaction.name.partition(" ")
        if identifier in given:
            labels[reaction.name] = given[identifier] + blank + ending
    return {name: label for name, label in labels.items() if label != name}
