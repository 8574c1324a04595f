"""The particle workload: reversible binding at 100 molecules a µm³."""

from gpubio.cell import Model, Species, reactions

DENSITY = 100
BOUND_SHARE_AT_END = 0.31893  # of the particles at the start, by the ODE


def binding(particles: float) -> Model:
    """A + B <-> C in a periodic cube, for 1,000 steps."""
    edge = (particles / DENSITY) ** (1 / 3)
    species = Species("A", count=particles / 2), Species("B", count=particles / 2), Species("C")
    steps = reactions("A + B <-> C", 0.1, 1)
    bounds = ((0.0, 0.0, 0.0), (edge, edge, edge))
    return Model(species, steps, bounds=bounds, walls="periodic", name="binding", time=1, dt=0.001, record_every=0.01)
