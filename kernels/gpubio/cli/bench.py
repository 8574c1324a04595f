"""gpubio bench"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from gpubio.cli import common
from gpubio.runtime.errors import roughly


def bench(
    analyses: Annotated[
        list[str] | None, Argument(help="coexpression, epistasis, pbn, cell, hmmsearch or align; by default all.")
    ] = None,
    sizes: Annotated[str | None, Option(metavar="N,N", help="In each analysis' own unit.")] = None,
    repeats: Annotated[int, Option(help="Runs for each point.")] = 3,
    max_seconds: Annotated[float, Option(help="A contestant drops out once a run would take longer.")] = 5.0,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Also write every point as a table.")
    ] = None,
    device: common.Device = "auto",
    threads: common.Threads = None,
    progress: common.Progress = True,
) -> None:
    """Time each analysis against a plain baseline: on one thread, on all threads and on the GPU."""
    import pandas as pd

    from gpubio import InputError
    from gpubio import bench as races
    from gpubio.runtime import checks
    from gpubio.runtime.files import output

    known = races.workloads().set_index("analysis")
    tables = []
    if any(name.isdecimal() for name in analyses or ()):
        raise InputError("Put commas between the sizes, as in --sizes 25,50.")
    chosen = [checks.choice("analysis", name, list(known.index)) for name in analyses or known.index]
    numbers: list | None = None if sizes is None else [*map(common.number_or_word, sizes.split(","))]
    if out:
        output.check(out, output.TABLE)
    for name in chosen:
        table = races.curves(
            name,
            sizes=numbers,
            repeats=repeats,
            max_seconds=max_seconds,
            device=device,
            threads=threads,
            progress=progress,
        )
        tables.append(table)
        print(f"{name}: {known['work'][name]}. Baseline: {known['baseline'][name]}. Median seconds:")
        times = (
            table.pivot_table("seconds", "size", "contestant", sort=False)
            .rename_axis(known["unit"][name])
            .rename_axis(columns=None)
        )
        print(
            times.to_string(na_rep="", float_format="{:.3g}".format)
            if len(table)
            else "Every size would take too long."
        )
        if size := races.overtakes(table):
            print(f"The GPU leads from a size of about {roughly(size)}.")
        for wrong in table[~table["is_right"]].itertuples():
            print(f"WRONG ANSWER: {wrong.contestant}, at {wrong.size:,}.")
        print(flush=True)
        if out:
            output.write_table(out, pd.concat(tables).round(6))
    if not all(table["is_right"].all() for table in tables):
        raise Exit(1)
