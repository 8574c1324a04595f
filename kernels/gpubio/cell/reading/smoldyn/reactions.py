"""Smoldyn's statements about reactions."""

import dataclasses
import re
from collections import defaultdict

from gpubio.cell.data.components import Reaction
from gpubio.cell.data.model import MOST_REACTIONS
from gpubio.cell.reading.lines import located, require_at_most
from gpubio.cell.reading.smoldyn.script import Script, expect, known, unsupported
from gpubio.runtime.errors import InputError, quoted

_FORM = re.compile(r"(\S+) (\S+(?: \+ \S+)*) (<?->) (\S+(?: \+ \S+)*)((?: \S+){0,2})")
_PLACEMENTS_BY_RATE = ("irrev", "pgem", "pgemmax", "pgemmaxw", "pgem2", "pgemmax2", "ratio", "ratio2", "unbindrad")
_PLACEMENT_NOTE = "product_placement is not used: products are placed so that rates and equilibria come out as given."


def add_reaction(script: Script, keyword: str, words: list[str]) -> None:
    if keyword == "reaction_cmpt" and words:
        words = [f"compartment={words[0]}", *words[1:]]
    compartment: tuple[str, ...] = ()
    if words and "=" in words[0]:
        kind, _, place = words[0].partition("=")
        if kind != "compartment":
            raise unsupported(f"A reaction with {quoted(words[0])}")
        compartment = (known("compartment", place, script.compartments),)
        words = words[1:]
    if not (found := _FORM.fullmatch(" ".join(words))):
        raise InputError(f"{quoted(' '.join(words))} should have the form 'NAME A + B -> C RATE', with those blanks.")
    name, left, arrow, right, constants = found.groups()
    sides = [tuple(script.one_species(word) for word in side.split(" + ") if word != "0") for side in (left, right)]
    names = [name] if arrow == "->" else [name + "fwd", name + "rev"]
    rates = [script.number("A rate", word) for word in constants.split()] or [0.0] * len(names)
    if len(rates) != len(names):
        raise InputError(f"The reaction {quoted(name)} needs one rate after '->', or two after '<->'.")
    for name, rate, (reactants, products) in zip(names, rates, (sides, sides[::-1]), strict=False):
        if name in script.reactions:
            raise InputError(f"Two reactions are named {quoted(name)}. Rename one.")
        script.reactions[name] = script.where, Reaction(reactants, products, rate, name=name, regions=compartment)
    script.rated.update(names if constants else ())
    require_at_most("reactions", len(script.reactions), MOST_REACTIONS)


def set_constant(script: Script, keyword: str, words: list[str]) -> None:
    name, text = expect(words, f"{keyword} REACTION VALUE")
    where, reaction = script.reactions[known("reaction", name, script.reactions)]
    value = script.number(keyword, text, 0, 1 if keyword == "reaction_probability" else float("inf"))
    if keyword == "reaction_rate":
        reaction = dataclasses.replace(reaction, rate=value)
        script.rated.add(name)
    elif keyword == "binding_radius":
        reaction = dataclasses.replace(reaction, radius=value)
    else:
        reaction = dataclasses.replace(reaction, probability=value)
    script.reactions[name] = where, reaction


def place_products(script: Script, keyword: str, words: list[str]) -> None:
    name, kind = expect(words[:2], f"{keyword} REACTION TYPE")
    if kind not in _PLACEMENTS_BY_RATE:
        raise unsupported(f"{keyword} {quoted(kind)}")
    script.placements[known("reaction", name, script.reactions)] = script.where, kind


def resolve_constants(script: Script) -> None:
    """Once the whole file is read, give each reaction the constants by which Smoldyn would run it."""
    rivals: dict[object, list[Reaction]] = defaultdict(list)
    for name, (where, reaction) in script.reactions.items():
        script.reactions[name] = where, (reaction := _resolved(script, reaction))
        if reaction.probability is not None:
            rivals[tuple(sorted(reaction.reactants)), reaction.regions].append(reaction)
    for group in (group for group in rivals.values() if len(group) > 1):
        for reaction, probability in zip(group, _side_by_side(group), strict=True):
            where = script.reactions[reaction.name][0]
            script.reactions[reaction.name] = where, dataclasses.replace(reaction, probability=probability)
    for name, (where, kind) in script.placements.items():
        with located(where):
            _check_placement(script, script.reactions[name][1], kind)


def _resolved(script: Script, reaction: Reaction) -> Reaction:
    """Of a reaction's rate, radius and probability, keep those that Smoldyn would use."""
    is_pair = len(reaction.reactants) == 2
    plain = dataclasses.replace(reaction, radius=None, probability=None)
    if reaction.name in script.rated:
        is_off = not reaction.rate or (is_pair and reaction.probability == 0)
    else:
        is_off = reaction.probability == 0 or not (reaction.radius if is_pair else reaction.probability)
    if is_off:
        script.notes.append(f"The reaction {quoted(reaction.name)} has no rate above 0, so it never runs.")
        return dataclasses.replace(plain, rate=0.0)
    if reaction.rate:
        if plain != reaction:
            script.notes.append(f"The reaction {quoted(reaction.name)} has a rate, which overrides its other values.")
        return plain
    return dataclasses.replace(reaction, rate=1.0, probability=reaction.probability or 1.0)


def _side_by_side(rivals: list[Reaction]) -> list[float]:
    """Convert rival probabilities. Smoldyn tries each in turn on what is left, whereas ours all hold at once."""
    chances = []
    left = 1.0
    for reaction in rivals:
        chances.append(left * (reaction.probability or 0.0))
        left -= chances[-1]
    if len(rivals[0].reactants) == 2:
        return chances
    # A lone molecule's probabilities become rates, which share out its chance to react at all.
    return [1 - left ** (chance / (1 - left)) for chance in chances]


def _check_placement(script: Script, reaction: Reaction, kind: str) -> None:
    """A product_placement may be ignored only where Smoldyn makes up for it in the reverse reaction's radius."""
    products = sorted(reaction.products)
    bindings = [other for _, other in script.reactions.values() if sorted(other.reactants) == products and other.rate]
    if len(products) == 2 and any(other.radius for other in bindings):
        raise InputError(
            f"product_placement is not supported where the products meet by a binding_radius, as those of "
            f"{quoted(reaction.name)} do. Give their reaction a rate."
        )
    if kind == "unbindrad" and len(products) > 1 and not bindings:
        raise unsupported("An unbinding radius for products that do not bind again")
    script.notes.append(_PLACEMENT_NOTE)
