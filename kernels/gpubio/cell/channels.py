"""A model's reactions as particles see them: species by number, clamped ones folded in, and laws on counts."""

import math
from collections import Counter
from dataclasses import dataclass

from gpubio.cell import laws
from gpubio.cell.laws import Op
from gpubio.cell.model import Model
from gpubio.cell.parts import Reaction


@dataclass(frozen=True)
class Channel:
    reaction: Reaction
    reactants: tuple[int, ...]
    products: tuple[int, ...]
    site: int
    """The regions in which it runs."""
    rate: float
    """1/s or µm³/s; 0 if it cannot run."""
    law: laws.Program
    """Events a second from the counts, for a source or a law that is not mass action. Otherwise empty."""

    @property
    def is_pair(self) -> bool:
        return len(self.reactants) == 2 and not self.law

    @property
    def is_first_order(self) -> bool:
        return len(self.reactants) == 1 and not self.law

    @property
    def copies(self) -> int:
        """n molecules of one species make only n²/2 pairs, so each must react twice as readily."""
        return 2 if len(set(self.reactants)) < len(self.reactants) else 1


def channels_of(model: Model) -> list[Channel]:
    """One for each reaction. Where a probability was given, the rate is still to be worked out from the time step."""
    return [_with_law(model, r) if r.law else _mass_action(model, r) for r in model.reactions]


def _particles(model: Model, names: tuple[str, ...] | Counter[str]) -> tuple[int, ...]:
    each = names.elements() if isinstance(names, Counter) else names
    return tuple(model._numbers[name] for name in each if not model._named(name).clamped)


def _mass_action(model: Model, reaction: Reaction) -> Channel:
    clamped = [one for one in map(model._named, reaction.reactants) if one.clamped]
    site = model._site(reaction)
    densities = (model._start(one) / model._space.volume(model._mask(one.name)) for one in clamped)
    rate = reaction.rate * math.prod(densities) if site else 0.0
    reactants = _particles(model, reaction.reactants)
    law = [] if reactants else [(Op.NUMBER, rate * model._space.volume(site))]
    return Channel(reaction, reactants, _particles(model, reaction.products), site, rate, law)


def _with_law(model: Model, reaction: Reaction) -> Channel:
    program: laws.Program = []
    for op, value in laws.compile_law(reaction.law, model._numbers):
        if op != Op.SPECIES:
            program.append((op, value))
            continue
        one = model.species[int(value)]
        program.append((Op.NUMBER, model._start(one)) if one.clamped else (op, value))
        program += [(Op.NUMBER, 1 / model._per_nanomolar(one.name)), (Op.MULTIPLY, 0.0)]
    scale = reaction.rate * model._per_nanomolar((reaction.reactants + reaction.products)[0])
    program += [(Op.NUMBER, scale), (Op.MULTIPLY, 0.0)]
    before = Counter(reaction.reactants)
    after = Counter(reaction.products)
    sides = _particles(model, before - after), _particles(model, after - before)
    return Channel(reaction, *sides, model._site(reaction), reaction.rate, program)
