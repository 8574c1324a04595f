"""Symbolic formulas. Each knows its text as a rate law, its expansion into terms, and whether it can be negative."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpubio.cell.data import rate_laws
from gpubio.cell.data.rate_laws import MOST_CHARACTERS
from gpubio.runtime.errors import InputError

MOST_TERMS = 100  # A longer expansion is left in brackets.
HIGHEST_POWER = 12
ROUNDING = 1e-12
SUM, PRODUCT, POWER, SINGLE = range(4)  # The precedence of a text's outermost operator.


class Factor(NamedTuple):
    """A species, or any other part of a formula that cannot be expanded."""

    text: str
    never_negative: bool = True
    species: str = ""
    molecule: float = 0.0
    """The concentration in nM that one molecule of the species makes."""
    fewer: int = 0
    """The number of molecules taken off the species' level, as in the later factors of n (n - 1) (n - 2)."""


Monomial = tuple[tuple[Factor, int], ...]
Terms = dict[Monomial, float]


class Formula(NamedTuple):
    text: str
    precedence: int
    terms: Terms
    never_negative: bool
    multiplies_differences: bool = False
    """Whether it is like (100 - 2 n) (99 - 2 n), whose negative terms are no reverse rate."""

    @property
    def constant(self) -> float | None:
        return None if any(self.terms) else self.terms.get((), 0.0)

    def bracketed_for(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def number(value: float) -> Formula:
    if not math.isfinite(value):
        raise ArithmeticError
    return Formula(f"{value:.15g}", SINGLE if value >= 0 else PRODUCT, {(): value} if value else {}, value >= 0)


def single(factor: Factor) -> Formula:
    return _formula(factor.text, SINGLE, {((factor, 1),): 1.0}, factor.never_negative)


def level(species: str, molecule: float) -> Formula:
    """The concentration of a species in nM."""
    return single(Factor(f"[{species}]", species=species, molecule=molecule))


def add(left: Formula, right: Formula) -> Formula:
    if not left.terms or not right.terms:
        return left if left.terms else right
    # These can be recognised only before the terms of the two sides are mixed.
    left = with_falling_factorials(left)
    right = with_falling_factorials(right)
    terms = _collected([*left.terms.items(), *right.terms.items()])
    return _formula(f"{left.text} + {right.text}", SUM, terms, left.never_negative and right.never_negative)


def multiply(left: Formula, right: Formula) -> Formula:
    for one, other in ((left, right), (right, left)):
        if math.isclose(one.constant or 0, 1, rel_tol=ROUNDING):
            return other
    terms = _collected((_merged(a, b), x * y) for a, x in left.terms.items() for b, y in right.terms.items())
    text = f"{left.bracketed_for(PRODUCT)} * {right.bracketed_for(PRODUCT)}"
    product = _formula(text, PRODUCT, terms, left.never_negative and right.never_negative)
    both = _is_difference(left.terms) and _is_difference(right.terms)
    return product._replace(multiplies_differences=both or left.multiplies_differences or right.multiplies_differences)


def _is_difference(terms: Terms) -> bool:
    return len({size > 0 for size in terms.values()}) == 2


def scaled(factor: float, formula: Formula) -> Formula:
    return multiply(number(factor), formula)


def divide(top: Formula, bottom: Formula) -> Formula:
    quotient = multiply(top, power(bottom, number(-1)))
    return _formula(
        f"{top.bracketed_for(PRODUCT)} / {bottom.bracketed_for(POWER)}",
        PRODUCT,
        quotient.terms,
        quotient.never_negative,
    )._replace(multiplies_differences=quotient.multiplies_differences)


def power(base: Formula, exponent: Formula) -> Formula:
    times = exponent.constant
    text = f"{base.bracketed_for(SINGLE)}^{exponent.bracketed_for(SINGLE)}"
    if times is not None and base.constant is not None:
        return number(math.pow(base.constant, times))
    if times in (0, 1):
        return base if times else number(1)
    if times is None or times % 1 or abs(times) > HIGHEST_POWER:
        return _formula(text, POWER, None, base.never_negative)
    if times > 0:
        terms = functools.reduce(multiply, [base] * int(times)).terms
    else:
        [(monomial, size)] = (base.terms if len(base.terms) == 1 else _unexpanded(base)).items()
        terms = {tuple((factor, count * int(times)) for factor, count in monomial): size**times}
    return _formula(text, POWER, terms, base.never_negative or times % 2 == 0)


def call(function: str, *arguments: Formula) -> Formula:
    """Apply one of the functions that rate laws have."""
    values = [argument.constant for argument in arguments]
    if function == "where" and values[0] is not None:
        return arguments[1 if values[0] else 2]
    if None not in values:
        program = [(rate_laws.Op.NUMBER, value or 0.0) for value in values]
        return number(rate_laws.evaluate([*program, (rate_laws.FUNCTIONS[function], 0.0)], (), 0.0))
    signs = [argument.never_negative for argument in arguments]
    follows_signs = {"min": all(signs), "max": any(signs), "where": all(signs[1:]), "floor": signs[0], "atan": signs[0]}
    never_negative = follows_signs.get(function, function not in ("ln", "sin"))
    return single(Factor(f"{function}({', '.join(argument.text for argument in arguments)})", never_negative))


def from_terms(terms: Terms) -> Formula:
    total = number(0)
    for monomial, size in terms.items():
        term = number(size)
        for factor, count in sorted(monomial, key=lambda item: item[1] < 0):
            term = (multiply if count > 0 else divide)(term, power(single(factor), number(abs(count))))
        total = add(total, term)
    return total


def with_falling_factorials(formula: Formula) -> Formula:
    """Rewrite each n (n - 1) ... as one term. It counts ways to pick molecules, so its minus is no reverse rate.

    Any other product of differences becomes one term too.
    """
    terms = formula.terms
    while (folded := _fold_one(terms)) is not None:
        terms = folded
    if formula.multiplies_differences and _is_difference(terms):
        return formula._replace(terms=_unexpanded(formula), multiplies_differences=False)
    return formula if terms is formula.terms else from_terms(terms)


def _fold_one(terms: Terms) -> Terms | None:
    for monomial, size in terms.items():
        for factor, count in monomial:
            for picked in range(min(count, HIGHEST_POWER), 1, -1) if factor.species and not factor.fewer else ():
                coefficients = np.poly(factor.molecule * np.arange(1, picked))
                expansion = {_merged(monomial, ((factor, -i),)): size * c for i, c in enumerate(coefficients)}
                if all(math.isclose(terms.get(one, 0), expected) for one, expected in expansion.items()):
                    later = [(_less(factor, fewer), 1) for fewer in range(1, picked)]
                    whole = _merged(monomial, ((factor, 1 - picked), *later))
                    return _collected([*(term for term in terms.items() if term[0] not in expansion), (whole, size)])
    return None


def _less(factor: Factor, fewer: int) -> Factor:
    """A species' level less some molecules. It is kept at 0 or above, since the ODE has fractions of a molecule."""
    return factor._replace(text=f"max({factor.text} - {fewer * factor.molecule:.15g}, 0)", fewer=fewer)


def _formula(text: str, precedence: int, terms: Terms | None, never_negative: bool) -> Formula:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"Written out, its formula has over {MOST_CHARACTERS:,} characters. Simplify it.")
    formula = Formula(text, precedence, terms or {}, never_negative)
    if terms is None or len(terms) > MOST_TERMS:
        return formula._replace(terms=_unexpanded(formula))
    return formula if formula.constant is None else number(formula.constant)


def _unexpanded(formula: Formula) -> Terms:
    return {((Factor(formula.bracketed_for(SINGLE), formula.never_negative), 1),): 1.0}


def _merged(left: Monomial, right: Monomial) -> Monomial:
    counts = dict(left)
    for factor, count in right:
        counts[factor] = counts.get(factor, 0) + count
    return tuple(sorted(item for item in counts.items() if item[1]))


def _collected(terms: Iterable[tuple[Monomial, float]]) -> Terms:
    sums: Terms = {}
    for monomial, size in terms:
        total = sums.get(monomial, 0.0) + size
        if not math.isfinite(total):
            raise ArithmeticError
        sums[monomial] = total if abs(total) > ROUNDING * abs(size) else 0.0
    return {monomial: size for monomial, size in sums.items() if size}
