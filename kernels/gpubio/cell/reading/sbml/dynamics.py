"""An SBML model's rules and events, as variables and formulas in nM and seconds."""

import functools
from typing import Any

from gpubio.cell.data.components import Event, Variable
from gpubio.cell.method.sbml_ode import is_concentration
from gpubio.cell.reading.sbml.formulas import Factor, Formula, divide, level, multiply, number, scaled, single
from gpubio.cell.reading.sbml.mathml import TIME, Symbols, local_parameters
from gpubio.cell.reading.sbml.units import Scales
from gpubio.runtime.errors import InputError, quoted


class Dynamics:
    """Says what each symbol stands for during a run. A symbol's formula has the value that it has in the file."""

    def __init__(self, symbols: Symbols, scales: Scales, names: dict[str, str]) -> None:
        """``names`` has the name in the model for the id of each species."""
        self._symbols = symbols
        self._model = symbols.model
        self._scales = scales
        self._names = names
        self.rates_read: list[str] = []
        """The ids of the reactions whose rate a formula has read."""
        self.meaning = functools.cache(self._meaning)

    def law(self, reaction: Any) -> Formula:
        law = reaction.getKineticLaw()
        local = local_parameters(law)
        return self._symbols.formula(law.getMath(), lambda symbol: local.get(symbol) or self.meaning(symbol))

    def formula(self, node: Any) -> Formula:
        return self._symbols.formula(node, self.meaning)

    def is_steady(self, symbol: str) -> bool:
        """Whether it is known to keep its value."""
        try:
            return self.meaning(symbol).constant is not None
        except (InputError, RecursionError, ArithmeticError, ValueError):
            return symbol not in self._symbols.changing()

    def rule(self, species: Any) -> str:
        """The formula of the nM of a species that is not counted, or "" if it never changes."""
        symbol = species.getId()
        if symbol not in self._symbols.variables and symbol not in self._symbols.assignment_rules:
            return ""
        return self._in_nanomolar(species, self.meaning(symbol)).text

    def variable(self, symbol: str) -> Variable:
        rule = self._symbols.rate_rules.get(symbol)
        rate = scaled(1 / self._scales.seconds, self.formula(rule.getMath())).text if rule else ""
        return Variable(symbol, self._symbols.start(symbol), rate)

    def event(self, event: Any, name: str) -> Event:
        trigger = event.getTrigger()
        delay = event.getDelay()
        priority = event.getPriority()
        assignments = [one for one in event.getListOfEventAssignments() if one.isSetMath()]
        self._require_steady_sizes([one.getVariable() for one in assignments], is_delayed=_has_math(delay))
        return Event(
            name,
            self.formula(trigger.getMath()).text if _has_math(trigger) else "0",
            tuple(self._assignment(one.getVariable(), self.formula(one.getMath())) for one in assignments),
            delay=scaled(self._scales.seconds, self.formula(delay.getMath())).text if _has_math(delay) else "",
            priority=self.formula(priority.getMath()).text if _has_math(priority) else "",
            persistent=trigger is None or trigger.getPersistent(),
            initial_value=trigger is None or trigger.getInitialValue(),
            values_at_trigger=event.getUseValuesFromTriggerTime(),
        )

    def _assignment(self, symbol: str, value: Formula) -> tuple[str, str]:
        if symbol in self._symbols.variables:
            return f"{{{symbol}}}", value.text
        if symbol not in self._names or self._symbols.is_clamped(self._model.getSpecies(symbol)):
            raise InputError(f"It sets {quoted(symbol)}, which no event may set.")
        return f"[{self._names[symbol]}]", self._in_nanomolar(self._model.getSpecies(symbol), value).text

    def _require_steady_sizes(self, targets: list[str], is_delayed: bool) -> None:
        """An event's formulas are evaluated together, so none can follow a size that changes before they apply."""
        sets_variables = any(target in self._symbols.variables for target in targets)
        for species in self._model.getListOfSpecies():
            if not is_concentration(species) or (size := self.meaning(species.getCompartment())).constant is not None:
                continue
            sets_size = sets_variables and any(f"{{{target}}}" in size.text for target in targets)
            is_set = species.getId() in targets
            if (sets_size and (is_set or species.getId() in self._symbols.variables)) or (is_set and is_delayed):
                raise InputError(f"It changes the concentration of {quoted(species.getId())} while its size changes.")

    def _in_nanomolar(self, species: Any, value: Formula) -> Formula:
        amount = multiply(value, self._size(species))
        return scaled(self._scales.molecules[species.getId()] / self._scales.per_nanomolar(species), amount)

    def _size(self, species: Any) -> Formula:
        return self.meaning(species.getCompartment()) if is_concentration(species) else number(1)

    def _meaning(self, symbol: str) -> Formula:
        symbols = self._symbols
        if symbol == TIME:
            return scaled(1 / self._scales.seconds, single(Factor("time")))
        if symbol in symbols.assignment_rules:
            return self.formula(symbols.assignment_rules[symbol].getMath())
        if symbol in symbols.variables:
            self._require_kept_concentration(symbol)
            # A rate that turns negative after all stops the run with an error.
            return single(Factor(f"{{{symbol}}}", never_negative=symbols.start(symbol) >= 0))
        if symbol in self._names:
            species = self._model.getSpecies(symbol)
            per_nanomolar = self._scales.per_nanomolar(species)
            size = self._size(species)
            per_unit = self._scales.molecules[symbol] * (size.constant or 1.0)
            value = scaled(per_nanomolar / per_unit, level(self._names[symbol], 1 / per_nanomolar))
            return value if size.constant else divide(value, size)
        if (reaction := self._model.getReaction(symbol)) is not None and symbol not in symbols.elements:
            self.rates_read.append(symbol)
            return self.law(reaction)
        return number(symbols.start(symbol))

    def _require_kept_concentration(self, symbol: str) -> None:
        """Without a rate rule, it is a species' amount that stays put between events."""
        is_set_by_events = symbol in self._names and symbol not in self._symbols.rate_rules
        if is_set_by_events and self._size(self._model.getSpecies(symbol)).constant is None:
            raise InputError(f"Events set the boundary species {quoted(symbol)}, whose compartment changes size.")


def _has_math(element: Any) -> bool:
    return element is not None and element.isSetMath()
