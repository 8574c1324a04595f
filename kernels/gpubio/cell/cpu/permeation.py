"""What becomes of a path that touches a face. The rule is the diffusion equation's exact solution at a plane.

Between the same two distances from a plane, as many paths touch it and turn back as cross it. So both densities below
are counted in rays that cross, and reach 2 at a face that stops every path. Rays supply the first 1, and
``bridges.py`` the rest.
"""

import math

from gpubio.runtime.compute.jit import exact_helper, inlined


@exact_helper
def densities(forward: float, back: float, across: float) -> tuple[float, float]:
    """Of the paths that leave this side, and of those among them that end on the other, unabsorbed.

    ``forward`` and ``back`` are as in the table of crossings, and ``across`` is the step along the normal, in sigmas.
    """
    if forward < 0:
        return _taken(-forward, -forward, across), 0.0
    if back >= 0:
        passing = _taken(forward, forward + back, across)
        return passing, passing
    leaving = _taken(forward, forward, across)
    sink = -back if abs(forward + back) > 0.01 * forward else 1.01 * forward  # never 0 / 0 below
    return leaving, forward * (_taken(sink, sink, across) - leaving) / (sink - forward)


@inlined
def _taken(one_way: float, both_ways: float, across: float) -> float:
    """Twice ``one_way`` times Mills' ratio of the normal distribution."""
    z = across + both_ways
    mills = math.sqrt(math.pi / 2) * math.erfc(z / math.sqrt(2)) * math.exp(z * z / 2) if z < 30 else 1 / (z + 1 / z)
    return 2 * one_way * mills
