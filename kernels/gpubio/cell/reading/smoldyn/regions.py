"""Turning Smoldyn's panels into regions, and finding what each species meets between two of them."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from gpubio.cell.data.components import Box, Point, Sphere
from gpubio.cell.data.geometry import MOST_REGIONS, SLACK, Space
from gpubio.cell.reading.lines import located
from gpubio.cell.reading.smoldyn.script import TRANSMIT, Ball, Rectangle, Script
from gpubio.runtime.errors import InputError, quoted

OUTSIDE = "outside"
MARGIN = 0.1  # This share of the longest edge is added where a surface touches or passes the boundaries.
MOST_CUTS = 100  # along an axis. The grid's memory grows with the cube of this.

Crossing = tuple[tuple[Rectangle | Ball, bool], ...]
"""The panels that lie at one spot, each with whether it is met from the front."""
Borders = dict[tuple[int, int], set[Crossing]]


@dataclass(frozen=True)
class Geometry:
    regions: list[Box | Sphere]
    space: Space
    actions: dict[str, dict[tuple[int, int], float]]
    """The action for each species, by the source and the target among the regions that touch."""


class _MixedBorder(InputError):
    """Two regions would need different actions at different parts of their border."""


def geometry_of(script: Script, name: str) -> Geometry:
    rectangles = [panel for panel in script.rectangles if _matters(script, panel.surface)]
    balls = [panel for panel in script.balls if _matters(script, panel.surface)]
    if len(balls) >= MOST_REGIONS:
        raise InputError(f"{name} has {len(balls):,} spheres; the most is {MOST_REGIONS - 1}.")
    boxes = _boxes(rectangles, _outside(script, rectangles, balls))
    try:
        return _assembled(script, boxes, rectangles, balls)
    except _MixedBorder as mixed:
        try:
            return _assembled(script, boxes + _slabs_around(boxes), rectangles, balls)
        except InputError:
            raise InputError(str(mixed)) from None


def _matters(script: Script, surface: str) -> bool:
    bounds_a_compartment = any(surface in compartment.surfaces for compartment in script.compartments.values())
    return bounds_a_compartment or any(action != TRANSMIT for action in script.actions[surface].values())


def as_point(values: Iterable[float]) -> Point:
    x, y, z = map(float, values)
    return x, y, z


def _outside(script: Script, rectangles: list[Rectangle], balls: list[Ball]) -> Box:
    """The box around everything. A box of panels needs a margin around it, whereas a sphere leaves the corners."""
    low, high = np.array(script.corners())
    for ball in balls:
        centre = np.array(ball.centre)
        low = np.minimum(low, centre - ball.radius)
        high = np.maximum(high, centre + ball.radius)
    if rectangles:
        least = np.min([one.low for one in rectangles], 0)
        most = np.max([one.high for one in rectangles], 0)
        margin = MARGIN * (most - least).max()
        touch = 1e-4 * (high - low)
        low = np.where(least < low + touch, least - margin, low)
        high = np.where(most > high - touch, most + margin, high)
    return Box(OUTSIDE, as_point(low), as_point(high))


class _Grid:
    """Space, cut into blocks at the edges of all panels and boxes."""

    def __init__(self, parts: Sequence[Rectangle | Box]):
        ends = np.sort([corner for part in parts for corner in (part.low, part.high)], axis=0)
        self.cuts = [column[np.diff(column, prepend=-np.inf) > SLACK * np.abs(ends).max()] for column in ends.T]
        if max(map(len, self.cuts)) > MOST_CUTS:
            raise InputError(f"The rect panels have edges at over {MOST_CUTS} places along an axis. Use fewer.")
        self.shape = tuple(2 * len(cut) - 3 for cut in self.cuts)

    def blocks(self, part: Rectangle | Box) -> list[slice]:
        spans = zip(self.cuts, part.low, part.high, strict=True)
        return [slice(*(int(np.abs(cut - end).argmin()) for end in ends)) for cut, *ends in spans]

    def beside(self, panel: Rectangle) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
        """The blocks just below a panel, and those just above it."""
        blocks = self.blocks(panel)
        axis = panel.axis
        below, above = (slice(blocks[axis].start + step, blocks[axis].start + step + 1) for step in (-1, 0))
        return (*blocks[:axis], below, *blocks[axis + 1 :]), (*blocks[:axis], above, *blocks[axis + 1 :])

    def enclosures(self, panels: list[Rectangle]) -> np.ndarray:
        """Label the blocks, so that those which no panel separates have the same number. The outside has 1."""
        from scipy import ndimage

        # Blocks get even indices; a face between two of them has one odd index, and joins them unless it is a panel.
        is_open = (np.indices(self.shape, np.uint8) % 2).sum(0, np.uint8) < 2
        for panel in panels:
            is_open[tuple(slice(max(2 * span.start - 1, 0), 2 * span.stop) for span in self.blocks(panel))] = False
        return ndimage.label(is_open)[0][::2, ::2, ::2]

    def owners(self, boxes: list[Box]) -> np.ndarray:
        owners = np.zeros([len(cut) - 1 for cut in self.cuts], int)
        for index, box in sorted(enumerate(boxes), key=lambda item: -np.subtract(item[1].high, item[1].low).prod()):
            owners[tuple(self.blocks(box))] = index
        return owners


def _boxes(rectangles: list[Rectangle], outside: Box) -> list[Box]:
    """The outside, and a box for each space that the panels enclose."""
    if not rectangles:
        return [outside]
    from scipy import ndimage

    with located(rectangles[0].where):
        grid = _Grid([outside, *rectangles])
        enclosures = grid.enclosures(rectangles)
        boxes = [outside]
        if enclosures.max() > MOST_REGIONS:
            raise InputError(f"The rect panels make {enclosures.max():,} regions; the most is {MOST_REGIONS}.")
    for spans in ndimage.find_objects(enclosures)[1:]:
        low, high = np.transpose([cut[[span.start, span.stop]] for cut, span in zip(grid.cuts, spans, strict=True)])
        walls = (one.surface for one in rectangles if _bounds(one, low, high))
        boxes.append(Box(next(walls, "box"), as_point(low), as_point(high)))
    is_wrong = grid.owners(boxes) != enclosures - 1
    for panel in rectangles:
        below, above = grid.beside(panel)
        if (enclosures[below] == enclosures[above]).any():
            raise InputError(
                f"{panel.where}: Molecules can go around this rect panel. Panels must make closed boxes, or cut right "
                "across one; the boundaries do not count, since surfaces make them transparent."
            )
        if is_wrong[below].any() or is_wrong[above].any():
            raise InputError(f"{panel.where}: This rect panel bounds a space that is not a box, which is unsupported.")
    return boxes


def _bounds(panel: Rectangle, low: np.ndarray, high: np.ndarray) -> bool:
    overlaps = np.minimum(high, panel.high) - np.maximum(low, panel.low)
    return panel.low[panel.axis] in (low[panel.axis], high[panel.axis]) and np.delete(overlaps, panel.axis).min() > 0


def _slabs_around(boxes: list[Box]) -> list[Box]:
    """Six parts of the outside, one against each side of the boxes, so that each side may have its own action."""
    outside, *inner = boxes
    slabs = []
    for axis, side in itertools.product(range(3), range(2)) if inner else ():
        corners = np.array([np.min([box.low for box in inner], 0), np.max([box.high for box in inner], 0)])
        corners[1 - side, axis] = corners[side, axis]
        corners[side, axis] = (outside.low, outside.high)[side][axis]
        slabs.append(Box(f"{OUTSIDE} {'-+'[side]}{'xyz'[axis]}", *map(as_point, corners)))
    return slabs


def _assembled(script: Script, boxes: list[Box], rectangles: list[Rectangle], balls: list[Ball]) -> Geometry:
    regions = _numbered([*boxes, *(Sphere(ball.surface, ball.centre, ball.radius) for ball in balls)])
    borders = _flat_borders(boxes, rectangles)
    # One sphere at a time, so that an overlap is given its line.
    places = [rectangles[0].where if rectangles else script.where, *(ball.where for ball in balls)]
    for count, where in enumerate(places, len(boxes)):
        with located(where):
            space = Space(regions[:count], (boxes[0].low, boxes[0].high), ["transparent"] * 6)
    for index, ball in enumerate(balls, len(boxes)):
        parent = int(space.parents[index])
        borders[parent, index] = {((ball, ball.faces_out),)}
        borders[index, parent] = {((ball, not ball.faces_out),)}
    actions = {
        species: _with_ways_back(
            script, species, {pair: _action(script, species, crossings) for pair, crossings in borders.items()}
        )
        for species in script.diffusion
    }
    return Geometry(regions, space, actions)


def _numbered(regions: list[Box | Sphere]) -> list[Box | Sphere]:
    names: list[str] = []
    for region in regions:
        tries = itertools.chain([region.name], (f"{region.name} {copy}" for copy in itertools.count(2)))
        names.append(next(name for name in tries if name not in names))
    return [dataclasses.replace(region, name=name) for region, name in zip(regions, names, strict=True)]


def _flat_borders(boxes: list[Box], rectangles: list[Rectangle]) -> Borders:
    grid = _Grid([*boxes, *rectangles])
    owners = grid.owners(boxes)
    borders: Borders = defaultdict(set)
    for axis in range(3):
        # Each block gets a number for the set of panels that lie on its upper face.
        covers: list[tuple[Rectangle, ...]] = [()]
        cover = np.zeros_like(owners)
        for panel in (one for one in rectangles if one.axis == axis):
            patch = cover[grid.beside(panel)[0]]
            for number in np.unique(patch):
                patch[patch == number] = len(covers)
                covers.append((*covers[number], panel))
        along = np.moveaxis(owners, axis, 0)
        cover = np.moveaxis(cover, axis, 0)
        meetings = np.stack([along[:-1], along[1:], cover[:-1]], -1)[along[:-1] != along[1:]]
        for below, above, number in np.unique(meetings, axis=0).tolist():
            borders[below, above].add(tuple((panel, not panel.faces_up) for panel in covers[number]))
            borders[above, below].add(tuple((panel, panel.faces_up) for panel in covers[number]))
    return borders


def _action(script: Script, species: str, crossings: set[Crossing]) -> float:
    found: set[float] = set()
    for crossing in crossings:
        actions = {script.actions[panel.surface].get((species, front), TRANSMIT) for panel, front in crossing}
        found |= actions - {TRANSMIT} or {TRANSMIT}
    if len(found) > 1:
        where = min(panel.where for crossing in crossings for panel, _ in crossing)
        raise _MixedBorder(
            f"{where}: This panel and another lie between the same two spaces, but treat {quoted(species)} "
            "differently, which is not supported. Give them the same action, and check which way each faces."
        )
    return found.pop()


def _with_ways_back(
    script: Script, species: str, actions: dict[tuple[int, int], float]
) -> dict[tuple[int, int], float]:
    """Opposite a rate, Smoldyn takes "transmit" to mean the permeability at which every crossing passes."""
    found = dict(actions)
    diffusion = script.diffusion[species]
    for (source, target), rate in actions.items():
        if not (diffusion and 0 < rate < TRANSMIT and actions[target, source] == TRANSMIT):
            continue
        if (dt := script.times.get("time_step")) is None:
            raise InputError(
                f"{script.where}: {quoted(species)} has a rate through a surface whose other side transmits, and what "
                "that means depends on the step. Add time_step, or give the other side a rate or an action."
            )
        unit = math.sqrt(2 * diffusion / dt)
        found[target, source] = unit * _certain_permeability(rate / unit)
        script.notes.append(
            f"Opposite its rate of {rate:g} µm/s, {quoted(species)} is transmitted. At the file's time_step, Smoldyn "
            f"takes that for a rate of {found[target, source]:.4g} µm/s, and so does this run."
        )
    return found


def _certain_permeability(opposite: float) -> float:
    """The permeability at which Smoldyn's probability of passing is 1 (Andrews, Phys Biol 2009).

    Both permeabilities are in units of sqrt(2 D / dt).
    """
    from scipy import optimize, special

    def chance(own: float) -> float:
        both = own + opposite
        return own / both**2 * (2 * both + math.sqrt(math.pi / 2) * (special.erfcx(math.sqrt(2) * both) - 1))

    return optimize.brentq(lambda own: chance(own) - 1, 0.1, 2 * opposite + 2)
