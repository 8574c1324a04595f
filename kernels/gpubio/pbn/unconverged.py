"""What becomes of variants that still remember their start when the usual number of steps has run out.

Their averages weigh each attractor by the starts that lead to it, which may be far from its share of the long run.
"""

from collections.abc import Sequence

import numpy as np

from gpubio.pbn.circuit import Circuit
from gpubio.pbn.dynamics import Dynamics
from gpubio.pbn.estimator import Estimates
from gpubio.pbn.sampler import Clamps
from gpubio.runtime.errors import InputError, counted
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.notes import warning

ADVICE = "Raise the perturbation, or give max_steps (--max-steps) to run longer and take whatever that reaches."


def solve_or_withhold(
    job: Job,
    dynamics: Dynamics,
    circuit: Circuit,
    literals: Sequence[int],
    variants: Sequence[Clamps],
    found: Estimates,
) -> list[str]:
    """Changes ``found``, and returns notes. Without its first variant there is no result at all, so that is refused."""
    from gpubio.pbn import exact

    failed = np.flatnonzero(~found.converged).tolist()
    failure = f"did not converge in {found.steps[failed].max():,} steps"
    with job.stage("exact solution"):
        for done, variant in enumerate(failed, 1):
            try:
                values, _ = exact.long_run(job, dynamics.with_clamps(dict(variants[variant])), circuit, literals)
                found.set_exact(variant, values)
            except InputError:
                if variant == 0:
                    raise InputError(
                        f"{dynamics.model.name} {failure}: it moves between its attractors too rarely to sample, and "
                        f"is beyond the exact method. {ADVICE}"
                    ) from None
                found.mean[variant] = found.squares[variant] = np.nan
            job.report(done / len(failed))
    notes = []
    if solved := int(found.is_exact.sum()):
        what = "The run" if len(variants) == 1 else counted(solved, "variant")
        notes.append(f"{what} {failure}, so the exact method gave the figures.")
    if withheld := len(failed) - solved:
        notes.append(warning(f"There are no figures for {counted(withheld, 'variant')} that {failure}. {ADVICE}"))
    return notes
