"""What the kernels need to know, at a given time step, about faces that absorb molecules or let them through.

Their rule (``densities`` in cpu/geometry.py) is exact at a lone plane. Near any other surface a particle takes
substeps, whose lengths are set here. The length of a step is its sigma, sqrt(2 D dt).
"""

import numpy as np

from gpubio.cell.data.arrays import FREELY
from gpubio.cell.data.geometry import NOWHERE, Space
from gpubio.cell.data.model import ABSORBS, FREE, Model, both_ways_free

# The length of a substep is a share of a sphere's radius, of the gap to the next face, or of a box's size at its edges.
OF_RADIUS = 1 / 20
OF_GAP = 1 / 4
OF_EDGE = 1 / 100
OF_RADIUS_IF_TOTAL = 1 / 6  # For faces that stop every path or none, the rule is exact at a sphere too.
TIGHTNESS = 0.5  # A tight face errs less: substep² x permeability / D may be this share of the substep wanted.
MOST_STEP = 100.0  # A step may be this many substeps long. Its work grows with the square of that.
LEAST_SUBSTEP = 1e-3  # With a smaller share of a step, the time that is left would not fall in float32.

# These stand for infinity in the table of crossings. Their order makes a face that absorbs on its far side win.
LEAKIEST = 1e9
ONE_WAY = 1e12
ABSORBS_ALL = -1e24
RAYS_SUFFICE = 0.39  # Up to this entry in the table, a face need act only on the paths that cross it.


def crossings(model: Model, dt: float) -> np.ndarray:
    """The table of crossings, which ``arrays.Tables`` describes."""
    table = model._permeabilities
    sigmas = _sigmas(model, dt)
    per_permeability = np.divide(2 * dt, sigmas, out=np.zeros(len(sigmas)), where=sigmas > 0)  # sigma / D
    finite = np.minimum(np.where(table == FREE, 0, table) * per_permeability[:, None, None], LEAKIEST)
    kinds = [both_ways_free(table), table == FREE, table == ABSORBS]
    found = np.select(kinds, [FREELY, ONE_WAY, ABSORBS_ALL], finite)
    for place, face in model._active_faces.items():
        if face.absorbs and face.permeability:
            found[place] = -min(face.permeability * per_permeability[place[0]], LEAKIEST)
    return found


def bridged(model: Model, dt: float) -> np.ndarray:
    """For each species, the mask of the regions whose faces also act on paths that touch them without crossing."""
    table = crossings(model, dt)
    is_leaky = (np.abs(table) > RAYS_SUFFICE) & (table != FREELY)
    # A face between a region and one that is carved out of it is the inner one's.
    is_within = model._space.parents == np.arange(len(model.regions))[:, None]
    owns = ((is_leaky | is_leaky.swapaxes(1, 2)) & ~is_within).any(axis=2)
    return owns @ (1 << np.arange(len(model.regions)))


def substeps(space: Space, of_radius: float = OF_RADIUS) -> tuple[np.ndarray, np.ndarray]:
    """For each region, the length of a substep near its surface, and that of one near its edges."""
    is_round = space.radius > 0
    on_wall = np.array([space.touches_walls(*corners) for corners in zip(space.lows, space.highs, strict=True)])
    on_wall[is_round] = False
    # A box has no width to resolve between two walls that only mirror or wrap, nor before a transparent one.
    is_endless = (on_wall & (space.walls != "absorbing")).all(axis=2)
    is_endless |= (on_wall & (space.walls == "transparent")).any(axis=2)
    sizes = np.where(is_endless, np.inf, space.highs - space.lows).min(axis=1)
    gaps = np.where(is_round, [space.thickness(index) for index in range(len(sizes))], sizes)
    for index in np.flatnonzero(space.parents != NOWHERE):
        parent = space.parents[index]
        margins = np.stack([space.lows[index] - space.lows[parent], space.highs[parent] - space.highs[index]], axis=1)
        is_gap = (margins > space.slack) & ~(on_wall[parent] & (space.walls == "transparent"))
        gaps[index] = min(gaps[index], max(margins[is_gap].min(initial=np.inf), OF_EDGE / OF_GAP * sizes[index]))
    near_surface = np.minimum(OF_GAP * gaps, np.where(is_round, of_radius * space.radius, np.inf))
    has_edges = ~is_round & ((~on_wall.all(axis=2)).sum(axis=1) > 1)
    return near_surface, np.where(has_edges, np.minimum(near_surface, OF_EDGE * sizes), near_surface)


def least_substeps(model: Model, dt: float) -> np.ndarray:
    """For each species, the shortest substep that it needs. That is a whole step if it needs none."""
    sigmas = _sigmas(model, dt)
    finest = substeps(model._space)[1].min()
    if finest >= sigmas.max():
        return sigmas
    table = crossings(model, dt)
    one_way = np.abs(table) * (table != FREELY)
    leakiest = (one_way + one_way.swapaxes(1, 2)).max(axis=(1, 2)) + LEAKIEST * _meets_absorbing_wall(model)
    enough = np.sqrt(np.divide(TIGHTNESS * finest * sigmas, leakiest, out=sigmas**2, where=leakiest > 0))
    is_partial = ((one_way > 0) & (one_way < ONE_WAY)).any(axis=(1, 2))
    wanted = np.where(is_partial, np.maximum(enough, finest), substeps(model._space, OF_RADIUS_IF_TOTAL)[1].min())
    return np.where(leakiest > 0, np.clip(wanted, LEAST_SUBSTEP * sigmas, sigmas), sigmas)


def step_over_substep(model: Model, dt: float) -> float:
    """The largest ratio of a step's length to a substep's, away from edges."""
    least = np.maximum(least_substeps(model, dt), substeps(model._space)[0].min())
    return float((_sigmas(model, dt) / least).max())


def _meets_absorbing_wall(model: Model) -> np.ndarray:
    """For each species, whether its regions reach an absorbing wall."""
    space = model._space
    if "absorbing" not in model.walls:
        return np.zeros(len(model.species), bool)
    touched = np.array([space.touches_walls(*space.bounding_box(model._regions_of(one.name))) for one in model.species])
    return (touched & (space.walls == "absorbing")).any(axis=(1, 2))


def _sigmas(model: Model, dt: float) -> np.ndarray:
    return np.sqrt([2 * one.diffusion * dt for one in model.species])
