"""Splitting a net rate into one-way reactions. Terms that are mass action become reactions, and the rest rate laws."""

import math
from collections import Counter
from dataclasses import replace

from gpubio.cell.data import rate_laws
from gpubio.cell.data.components import Reaction
from gpubio.cell.data.model import Model
from gpubio.cell.reading.sbml.formulas import (
    Formula,
    Monomial,
    Terms,
    call,
    from_terms,
    number,
    scaled,
    with_falling_factorials,
)


class Kinetics:
    """``model`` has the species and the cube. A rate of 1 in the file's units is ``gain`` events a second."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.unsplit: list[str] = []
        """The names of the reactions whose rate could not be split into forward and reverse."""

    def one_way(self, forward: Reaction, rate: Formula, gain: float) -> list[Reaction]:
        reverse = Reaction(forward.products, forward.reactants, name=f"{forward.name} reverse")
        rate = with_falling_factorials(rate)
        terms = rate.terms
        gains = {monomial: size for monomial, size in terms.items() if size > 0}
        losses = {monomial: -size for monomial, size in terms.items() if size < 0}
        signs_known = all(factor.never_negative for monomial in terms for factor, _ in monomial)
        if not terms:
            return [replace(forward, rate=0.0, law="0" if self._is_crowded(forward) else "")]
        if signs_known and not losses:
            return self._direction(forward, gains, gain, whole=rate)
        if rate.never_negative:
            return [self._law(forward, rate, gain)]
        if signs_known and self._stops_when_used_up(reverse, losses):
            return self._direction(forward, gains, gain) + self._direction(reverse, losses, gain)
        self.unsplit.append(forward.name)
        return [
            self._law(direction, call("max", scaled(sign, rate), number(0)), gain)
            for direction, sign in ((forward, 1), (reverse, -1))
        ]

    def _stops_when_used_up(self, direction: Reaction, terms: Terms) -> bool:
        """Whether these terms vanish with each reactant. If not, they only slow the other way, as in k A (1 - B)."""
        program = self.model._program(from_terms(terms).text)
        variables = [one.start or 1.0 for one in self.model.variables]
        return all(
            rate_laws.evaluate(program, [float(one.name != used) for one in self.model.species], 1.0, variables) == 0
            for used in self._particles(Counter(direction.reactants) - Counter(direction.products))
        )

    def _direction(
        self, direction: Reaction, terms: Terms, gain: float, whole: Formula | None = None
    ) -> list[Reaction]:
        """The reactions for the terms of one direction. ``whole`` is their sum as the file wrote it."""
        found = {monomial: self._mass_action(direction, monomial, size * gain) for monomial, size in terms.items()}
        reactions = [reaction for reaction in found.values() if reaction]
        if rest := {monomial: size for monomial, size in terms.items() if not found[monomial]}:
            reactions.append(self._law(direction, whole if whole and not reactions else from_terms(rest), gain))
        return reactions

    def _mass_action(self, direction: Reaction, monomial: Monomial, size: float) -> Reaction | None:
        """The mass-action reaction that has this term as its rate, or None if there is none."""
        if not all(factor.species and count > 0 for factor, count in monomial):
            return None
        meeting = Counter(factor.species for factor, count in monomial for _ in range(count))
        if not self._counts_pairs(monomial):
            return None
        reactants = Counter(direction.reactants)
        products = Counter(direction.products)
        absent = reactants - meeting
        modifiers = meeting - reactants
        if self._particles(absent - products) or len(self._particles(meeting)) > 2:
            return None
        left = (reactants - absent) + modifiers
        right = modifiers + (products - absent)
        volume = self.model.volume
        rate = size / volume * math.prod(volume / self.model._per_nanomolar(name) for name in left.elements())
        return Reaction(tuple(left.elements()), tuple(right.elements()), float(f"{rate:.14g}"), name=direction.name)

    def _counts_pairs(self, monomial: Monomial) -> bool:
        """Whether any n (n - 1) in the term counts the pairs of A + A. A clamped species has no pairs."""
        counts = {(factor.species, factor.fewer): count for factor, count in monomial}
        return all(
            fewer == 1 and (name, 0) in counts and not self.model._species_named(name).clamped
            for name, fewer in counts
            if fewer
        )

    def _law(self, direction: Reaction, rate: Formula, gain: float) -> Reaction:
        first = (direction.reactants + direction.products)[0]
        text = scaled(gain / self.model._per_nanomolar(first), rate).text
        self.model._program(text)
        return Reaction(direction.reactants, direction.products, name=direction.name, law=text)

    def _is_crowded(self, direction: Reaction) -> bool:
        """Whether it has too many reactants for mass action."""
        return len(self._particles(Counter(direction.reactants))) > 2

    def _particles(self, molecules: Counter[str]) -> list[str]:
        return [name for name in molecules.elements() if not self.model._species_named(name).clamped]
