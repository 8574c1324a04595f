"""gpubio cell"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import gpubio
from gpubio import InputError
from gpubio.cli import common

if TYPE_CHECKING:
    from gpubio.cell import Model, Plan

ROWS_PRINTED = 12
EXAMPLE = "example:"
STEP_TABLE = "steps.txt"
TABLES = ("counts", "concentrations", "ode", "region_counts", "region_concentrations", "reactions", "checks")
SWEEP_TABLES = ("points", "counts", "ode", "first_passage")
OF_ONE_RUN = ("selection", "trajectory", "frame_every", "unwrap")
OF_A_NEW_RUN = (
    *("dt", "volume", "replicates", "record_every", "first_passage", "join", "selection", "frame_every", "unwrap"),
    *("plan", "sweep_rate", "sweep_concentration", "client", "checkpoint", "units", "join_duplicates"),
)


def cell(
    model: Annotated[
        str,
        Argument(
            help="An SBML, Smoldyn or Regions / Reagents / Reactions file; or example:jak_stat, "
            "example:jak_stat_spatial, example:binding or example:gradient."
        ),
    ],
    out: common.Out = Path("cell_result"),
    time: Annotated[float | None, Option(help="Seconds to simulate; by default the model's.")] = None,
    dt: Annotated[float | None, Option(help="The step in seconds; by default the model's, or else proposed.")] = None,
    volume: Annotated[float | None, Option(help="In µm³. The model is scaled to it at equal concentrations.")] = None,
    replicates: Annotated[int, Option(help="Independent runs.")] = 1,
    record_every: Annotated[float | None, Option(metavar="SECONDS", help="Between rows of counts.")] = None,
    diffusion: Annotated[float | None, Option(help="µm²/s of every species; in a Reagents file, D0.")] = None,
    units: Annotated[
        str | None, Option(help="What an SBML file's levels are in, if it fails to say: nM, uM, mM, M or molecules.")
    ] = None,
    first_passage: Annotated[
        list[str] | None, Option(metavar="NAME=COUNT", help="Time when a species first reaches a count. Repeatable.")
    ] = None,
    knock_out: Annotated[
        list[str] | None, Option(metavar="NAME", help="A species that is never made, or a reaction. Repeatable.")
    ] = None,
    rate: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A reaction's k, in µm³ and s as in --plan. Repeatable.")
    ] = None,
    join: Annotated[
        list[str] | None, Option(metavar="OTHER_MODEL", help="Add a model; equal names are one species. Repeatable.")
    ] = None,
    join_duplicates: Annotated[
        str, Option(help="For a reaction that joined models give different rates: error, first or both.")
    ] = "error",
    selection: Annotated[str, Option(help="Which of two rival reactions wins: random, or distance.")] = "random",
    trajectory: Annotated[Path | None, Option(metavar="FILE", help="Positions, as .pvd (VTK) or .simularium.")] = None,
    frame_every: Annotated[float | None, Option(metavar="SECONDS", help="Between frames of positions.")] = None,
    unwrap: Annotated[bool, Option("--unwrap", help="Report positions as if periodic walls were not there.")] = False,
    plan: Annotated[bool, Option("--plan", help="Print every reaction's radius and every check, and stop.")] = False,
    sweep_rate: Annotated[
        list[str] | None, Option(metavar="NAME=V1,V2", help="Run at each k. Repeat for every combination.")
    ] = None,
    sweep_concentration: Annotated[
        list[str] | None, Option(metavar="NAME=V1,V2", help="Run at each starting nM. Repeat for every combination.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="MODEL is a result folder: go on for --time more.")] = False,
    device: common.Device = "auto",
    threads: common.Threads = None,
    seed: common.Seed = None,
    progress: common.Progress = True,
    allow_long: common.AllowLong = False,
    client: common.Client = None,
    checkpoint: common.Checkpoint = None,
) -> None:
    """Let a reaction model's molecules diffuse and react in three dimensions."""
    flags = dict(locals())
    is_sweep = bool(sweep_rate or sweep_concentration)
    if resume:
        _refuse(flags, OF_A_NEW_RUN, "--resume, which keeps the run's settings")
        if time is None:
            raise InputError("--resume needs --time: the seconds to go on for.")
    if is_sweep:
        _refuse(flags, OF_ONE_RUN, "a sweep")
    changes: dict[str, Any] = {"rates": _numbers("--rate", rate), "knock_out": knock_out or ()}
    flags |= {
        "first_passage": _numbers("--first-passage", first_passage),
        "rates": _number_lists("--sweep-rate", sweep_rate),
        "concentrations": _number_lists("--sweep-concentration", sweep_concentration),
        "diffusion": None,  # a sweep's keyword of this name lists values
    }
    from gpubio import cell as cells
    from gpubio.cell import api
    from gpubio.cell.writing import text_files
    from gpubio.runtime import notes
    from gpubio.runtime.files import inputs, side_files
    from gpubio.runtime.files.result_folders import check_destination

    analysis: Callable[..., Any] = cells.sweep if is_sweep else cells.simulate
    if resume:
        earlier = gpubio.load(model, device=device, threads=threads)
        if not isinstance(earlier, cells.Simulation):
            raise InputError(f"{model} is not the result of a single cell run, so it cannot be resumed.")
        chosen = cells.read_model(earlier.model, diffusion=diffusion).with_changes(**changes)
        analysis = earlier.resume
        flags["model"] = chosen
    else:
        parts = [_read(source, volume, diffusion, units) for source in (model, *(join or ()))]
        chosen = cells.join(*parts, duplicates=join_duplicates).with_changes(**changes)
        flags["volume"] = None  # it has been applied

    beside = [] if is_sweep else [STEP_TABLE, *map(text_files.output_name, chosen.outputs)]
    if not plan:
        tables = SWEEP_TABLES if is_sweep else (*TABLES, *["first_passage"] * bool(first_passage))
        # A resumed result may be replaced, since the new one holds all of it.
        read = inputs.NONE if resume else inputs.at(model, *(join or ()))
        check_destination(out, [*(f"{name}.tsv" for name in tables), *beside], read)
    if not resume:
        every = api.interval("record_every", chosen.record_every if record_every is None else record_every)
        planned = cells.Plan(chosen, time, dt, _whole_steps_in=every)
        _print_plan(planned, whole=plan)
        if plan:
            return
    keywords = {name: flags[name] for name in analysis.__kwdefaults__ or () if name in flags}
    with notes.shown_elsewhere():
        found = analysis(time if resume else chosen, **keywords)
    folder = found.save(out)
    if not is_sweep:
        with side_files.writing(folder, [STEP_TABLE], found.run) as draft:
            found.write_step_table(draft / STEP_TABLE)
        found.write_smoldyn_outputs(folder)
    common.print_outcome(repr(found), found.run, folder)


def _read(source: str, volume: float | None, diffusion: float | None, units: str | None) -> "Model":
    from gpubio.cell import example, read_model

    if source.startswith(EXAMPLE):
        return read_model(example(source.removeprefix(EXAMPLE), volume=volume), diffusion=diffusion, units=units)
    return read_model(Path(source), volume=volume, diffusion=diffusion, units=units)


def _print_plan(plan: "Plan", whole: bool) -> None:
    """Briefly, the likeliest reactions of a large model, and the checks without their details."""
    most = None if whole else ROWS_PRINTED
    reactions = plan.reactions
    checks = plan.checks
    print(f"{plan.model!r}; {plan.time:g} s in steps of {plan.dt:g} s\n")
    if not whole and len(reactions) > ROWS_PRINTED:
        reactions = reactions.sort_values("probability", ascending=False, kind="stable")
    if len(reactions):
        print(_as_text(reactions if whole else reactions[["reaction", "k", "radius", "probability"]], most))
        print("k is in µm³ and s, the radius in µm, and the probability is for one step.\n")
    print(_as_text(checks.drop(columns="detail"), None), end="\n\n", flush=True)
    if whole:
        proposed = f"The proposed step is {dt:g} s." if (dt := plan.proposed_dt) else "No step passes every check."
        print(*checks["detail"], *plan.model.notes, proposed, sep="\n")


def _as_text(table: Any, most: int | None) -> str:
    text = table.iloc[:most].to_string(index=False, na_rep="", float_format="{:.3g}".format)
    return text + (f"\n... and {len(table) - most:,} more; --plan lists all" if most and len(table) > most else "")


def _refuse(flags: Mapping[str, Any], names: Iterable[str], other: str) -> None:
    usual = {"replicates": 1, "selection": "random", "join_duplicates": "error"}
    for name in names:
        if flags[name] is not False and flags[name] not in (None, [], usual.get(name)):
            flag = "scheduler" if name == "client" else name.replace("_", "-")
            raise InputError(f"--{flag} does not go with {other}. Leave it out.")


def _number_lists(flag: str, items: list[str] | None, form: str = "NAME=V1,V2") -> dict[str, list[float]]:
    values: dict[str, list[float]] = {}
    for item in items or ():
        name, _, figures = (part.strip() for part in item.rpartition("="))
        if name in values:
            raise InputError(f"{flag} names {name!r} twice. Keep one.")
        try:
            values[name] = [int(one) if one.isdecimal() else float(one) for one in figures.split(",")]
        except ValueError:
            name = ""
        if not name or (len(values[name]) > 1 and "," not in form):
            raise InputError(f"{flag} holds {item!r}. Write {form}.")
    return values


def _numbers(flag: str, items: list[str] | None) -> dict[str, Any]:
    return {name: value for name, (value,) in _number_lists(flag, items, "NAME=NUMBER").items()}
