"""gpubio pbn"""

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpubio import InputError
from gpubio.cli import common
from gpubio.pbn.options import DynamicsOptions, SamplingOptions, ScreenOptions, SteadyStateOptions
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.options import Without

ROWS_PRINTED = 20


@common.with_flags
def pbn(
    model: Annotated[Path, Argument(help="A .bnet, BoolNet, ASSA-PBN or SBML-qual file.")],
    *,
    out: common.Out = Path("pbn_result"),
    options: SteadyStateOptions,
    exact: Annotated[bool, Option("--exact", help="Short for --method exact.")] = False,
    screen: Annotated[
        bool, Option("--screen", help="Clamp each node in turn, and rank the clamps by their effect on --query.")
    ] = False,
    screen_options: Annotated[ScreenOptions, Without({"nodes", "kind"})],
    dynamics: DynamicsOptions,
    sampling: SamplingOptions,
    job: JobOptions,
) -> None:
    """Find how often each node of a Boolean network is on in the long run, or screen its knock-outs.

    Repeat --query for several queries. Repeat --clamp, --non-perturbed and --start too, or join their values by commas.
    """
    if exact:
        if options.method == "two-state":
            raise InputError("--exact and --method two-state disagree. Give one of them.")
        options = dataclasses.replace(options, method="exact")
    if screen_options.pairs and not screen:
        raise InputError("--pairs is part of a screen. Add --screen.")
    if screen and not options.queries:
        raise InputError("--screen needs something to watch. Add --query NODE.")
    if screen and options.method != "chains":
        raise InputError("A screen is always sampled. Leave out --exact and --method.")

    from gpubio.pbn import Plan, ScreenPlan
    from gpubio.runtime import notes
    from gpubio.runtime.files import inputs
    from gpubio.runtime.files.result_folders import check_destination

    check_destination(out, ["screen.tsv" if screen else "steady_state.tsv"], inputs.at(model))
    with notes.shown_elsewhere():
        if screen:
            result = ScreenPlan(model, options, screen_options, dynamics, sampling, job).run()
        else:
            result = Plan(model, options, dynamics, sampling, job).run()
    folder = result.save(out)
    table = result.table.drop(columns=["standard_error", "rhat"], errors="ignore")
    print(table.head(ROWS_PRINTED).to_string(index=False, float_format="{:.4f}".format))
    if len(table) > ROWS_PRINTED:
        print(f"... and {len(table) - ROWS_PRINTED:,} more")
    common.print_outcome(repr(result), result.run, folder)
