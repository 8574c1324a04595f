"""Smoldyn's statements about surfaces and compartments, whether in blocks or on single lines."""

import re

from gpubio.cell.reading.smoldyn.script import (
    ABSORB,
    AXES,
    REFLECT,
    TRANSMIT,
    Ball,
    Compartment,
    Rectangle,
    Script,
    expect,
    known,
    unsupported,
)
from gpubio.runtime.errors import InputError, quoted

LOGIC = ("equal", "equalnot", "and", "andnot", "or", "ornot", "xor")

_ACTIONS = {"reflect": REFLECT, "transmit": TRANSMIT, "absorb": ABSORB}
_SIDES = {"front": (True,), "back": (False,), "both": (True, False), "all": (True, False)}
_FROM_THE_FRONT = {"fsoln": True, "solution": True, "soln": True, "bsoln": False}
# Drawing, storage, and paths that only bound molecules take
_NO_EFFECT = re.compile(r"colou?r|thickness|stipple|polygon|shininess|max_\w+|neighbou?rs?|neighbor_action")


def declare(script: Script, keyword: str, words: list[str]) -> None:
    """Handle start_surface, new_compartment and the like. Old files name a block in its first statement."""
    verb, kind = keyword.split("_")
    name = "".join(expect(words, f"{keyword} {'[NAME]' if verb == 'start' else 'NAME'}"))
    if name and kind == "surface":
        script.actions.setdefault(name, {})
    elif name:
        script.compartments.setdefault(name, Compartment())
    script.block = (kind, name) if verb == "start" else None


def continue_block(script: Script, kind: str, name: str, words: list[str]) -> None:
    if words[0] == f"end_{kind}":
        script.block = None
    elif words[0] == "name":
        declare(script, f"start_{kind}", words[1:])
    elif not name:
        raise InputError(f"This {kind} has no name. Give one after start_{kind}.")
    elif words[0].startswith("start_"):
        raise InputError(f"The {kind} {quoted(name)} is still open. Add end_{kind} above this line.")
    else:
        describe(script, kind, [name, *words])


def describe(script: Script, kind: str, words: list[str]) -> None:
    name, keyword = expect(words[:2], f"{kind} NAME STATEMENT")
    if kind == "surface":
        _describe_surface(script, known(kind, name, script.actions), keyword, words[2:])
    else:
        _describe_compartment(script, known(kind, name, script.compartments), keyword, words[2:])


def _describe_surface(script: Script, surface: str, keyword: str, words: list[str]) -> None:
    if keyword == "action":
        _set_action(script, surface, words)
    elif keyword == "rate":
        _set_permeability(script, surface, words)
    elif keyword == "panel":
        _add_panel(script, surface, words)
    elif not _NO_EFFECT.fullmatch(keyword):
        raise unsupported(f"The surface statement {quoted(keyword)}")


def _spelled_out(word: str, choices: dict) -> str:
    """The first keyword that starts with this word, since Smoldyn accepts any abbreviation."""
    return next((choice for choice in choices if choice.startswith(word)), "")


def _set_action(script: Script, surface: str, words: list[str]) -> None:
    if len(words) == 4:
        raise unsupported("An action that changes the species")
    species, side, action = expect(words, "action SPECIES SIDE ACTION")
    if species not in script.diffusion and species != "all" and _spelled_out(species, _SIDES):
        species, side = side, species  # Older files have them in this order.
    if not (sides := _SIDES.get(_spelled_out(side, _SIDES))):
        raise InputError(f"The side is {quoted(side)}; give front, back or both.")
    if not (spelled := _spelled_out(action, _ACTIONS)):
        raise unsupported(f"The action {quoted(action)}")
    for name in script.some_species(species):
        script.actions[surface] |= {(name, from_front): _ACTIONS[spelled] for from_front in sides}


def _set_permeability(script: Script, surface: str, words: list[str]) -> None:
    if len(words) == 5:
        raise unsupported("A surface rate that changes the species")
    species, before, after, value = expect(words, "rate SPECIES FROM TO VALUE")
    if {_FROM_THE_FRONT.get(before), _FROM_THE_FRONT.get(after)} != {True, False}:
        raise unsupported(f"A rate from {quoted(before)} to {quoted(after)}, rather than between fsoln and bsoln,")
    for name in script.some_species(species):
        script.actions[surface][name, _FROM_THE_FRONT[before]] = script.number("The rate", value)


def _add_panel(script: Script, surface: str, words: list[str]) -> None:
    shape = _spelled_out(expect(words[:1], "panel SHAPE")[0], dict.fromkeys(("rectangle", "sphere")))
    if shape == "sphere":
        expect(words, "panel sph X Y Z RADIUS [SLICES] [STACKS] [NAME]")
        if not (radius := script.length(words[4])):
            raise InputError("This sphere has a radius of 0.")
        script.balls.append(Ball(script.where, surface, radius > 0, script.point(words[1:4]), abs(radius)))
    elif shape == "rectangle":
        facing = expect(words, "panel rect AXIS X Y Z LENGTH LENGTH [NAME]")[1]
        if facing[0] not in "+-" or facing[1:] not in AXES:
            raise InputError(f"The panel faces {quoted(facing)}; give a sign and an axis, such as +x or -2.")
        axis = AXES[facing[1:]]
        corner = script.point(words[2:5])
        edges = list(map(script.length, words[5:7]))
        edges.insert(axis, 0.0)
        (x0, x1), (y0, y1), (z0, z1) = (sorted((c, c + edge)) for c, edge in zip(corner, edges, strict=True))
        script.rectangles.append(Rectangle(script.where, surface, axis, facing[0] == "+", (x0, y0, z0), (x1, y1, z1)))
    else:
        raise unsupported(f"The panel shape {quoted(words[0])}, unlike rect and sph,")


def _describe_compartment(script: Script, name: str, keyword: str, words: list[str]) -> None:
    compartment = script.compartments[name]
    if keyword == "surface":
        compartment.surfaces.append(known(keyword, expect(words, "surface NAME")[0], script.actions))
    elif keyword == "point":
        compartment.points.append(script.point(expect(words, "point X Y Z")))
    elif keyword == "compartment":
        operator, other = expect(words, "compartment LOGIC NAME")
        declared = list(script.compartments)
        if operator not in LOGIC or other not in declared[: declared.index(name)]:
            raise InputError(f"{quoted(' '.join(words))} needs one of {', '.join(LOGIC)}, and an earlier compartment.")
        compartment.logic.append((operator, other))
    else:
        raise unsupported(f"The compartment statement {quoted(keyword)}")
