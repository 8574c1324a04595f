"""How each species passes from region to region."""

import math
from typing import TYPE_CHECKING

import numpy as np

from gpubio.cell.data.components import Face

if TYPE_CHECKING:
    from gpubio.cell.data.model import Model

FREE = math.inf
ABSORBS = -1.0


def permeabilities(model: "Model") -> np.ndarray:
    """Species x source x target: µm/s, ``FREE`` or ``ABSORBS``."""
    space = model._space
    table = np.zeros((len(model.species), len(space.names), len(space.names)))
    for number, one in enumerate(model.species):
        own = space.members(model._mask(one.name))
        table[number][np.ix_(own, own)] = FREE
    for place, face in placed(model).items():
        table[place] = ABSORBS if face.absorbs else face.permeability
    return table


def placed(model: "Model") -> dict[tuple[int, int, int], Face]:
    """The faces that act, by species, source and target. A later one replaces an earlier."""
    found = {}
    names = model._space.names
    for face in model.faces:
        place = model._numbers[face.species], names.index(face.source), names.index(face.target)
        if face.source != face.target and (face.absorbs or model._mask(face.species) >> place[2] & 1):
            found[place] = face
    return found


def both_ways_free(table: np.ndarray) -> np.ndarray:
    return (table == FREE) & (table.swapaxes(-1, -2) == FREE)


def pools(model: "Model", table: np.ndarray) -> np.ndarray:
    """Species x regions: the number of the pool, within which a species mixes freely, or -1 where it may not be."""
    from scipy.sparse.csgraph import connected_components

    numbers = np.full(table.shape[:2], -1)
    count = 0
    for species, free in enumerate(both_ways_free(table)):
        own = np.flatnonzero(free.diagonal())
        found, labels = connected_components((free & (model._space.areas > 0))[np.ix_(own, own)])
        numbers[species, own] = count + labels
        count = count + found
    return numbers
