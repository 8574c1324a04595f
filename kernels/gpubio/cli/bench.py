"""gpubio bench"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import gpubio.bench
from gpubio.bench.options import CurveJobOptions, CurveOptions
from gpubio.cli import common
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, roughly

if TYPE_CHECKING:
    import pandas as pd


@common.with_flags
def bench(
    analyses: Annotated[
        list[str] | None, Argument(help="coexpression, epistasis, pbn, cell, hmmsearch or align. By default, all.")
    ] = None,
    *,
    options: CurveOptions,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Also write every point as a table.")
    ] = None,
    job: CurveJobOptions,
) -> None:
    """Time each analysis against a plain baseline: on one thread, on all threads and on the GPU."""
    import pandas as pd

    from gpubio.runtime.files import output

    if any(name.isdecimal() for name in analyses or ()):
        raise InputError("Put commas between the sizes, as in --sizes 25,50.")
    workloads = gpubio.bench.workloads().set_index("analysis")
    chosen = [checks.choice("analysis", name, list(workloads.index)) for name in analyses or workloads.index]
    if out:
        output.check(out, output.TABLE)
    tables = []
    for name in chosen:
        table = gpubio.bench.curves(
            name, **options.to_parameters(), device=job.device, threads=job.threads, progress=job.progress
        )
        tables.append(table)
        _print_curves(workloads.loc[name], table)
        if out:
            output.write_table(out, pd.concat(tables).round(6))
    if not all(table["is_right"].all() for table in tables):
        raise Exit(1)


def _print_curves(workload: "pd.Series", table: "pd.DataFrame") -> None:
    print(f"{workload.name}: {workload['work']}. Baseline: {workload['baseline']}. Median seconds:")
    if table.empty:
        print("Every size would take too long.")
    else:
        times = table.pivot_table("seconds", "size", "contestant", sort=False)
        times = times.rename_axis(index=workload["unit"], columns=None)
        print(times.to_string(na_rep="", float_format="{:.3g}".format))
    if size := gpubio.bench.overtakes(table):
        print(f"The GPU leads from a size of about {roughly(size)}.")
    for wrong in table[~table["is_right"]].itertuples():
        print(f"WRONG ANSWER: {wrong.contestant}, at {wrong.size:,}.")
    print(flush=True)
