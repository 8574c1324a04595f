"""gpubio pbn"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpubio import InputError
from gpubio.cli import common

ROWS_PRINTED = 20


def pbn(
    model: Annotated[Path, Argument(help="A .bnet, BoolNet, ASSA-PBN or SBML-qual file.")],
    out: common.Out = Path("pbn_result"),
    query: Annotated[
        list[str] | None, Option(help="A node, or an expression such as 'a & !b'. Repeatable; by default every node.")
    ] = None,
    perturbation: Annotated[
        str, Option(help="The chance that noise flips a node, as --noise says. auto is the file's, or else 0.001.")
    ] = "auto",
    update: Annotated[str, Option(help="sync or async. auto is the file's, or else sync.")] = "auto",
    noise: Annotated[
        str,
        Option(
            help="exclusive: a step with a flip runs no rule. after: flips follow the rules. rule: rules err. "
            "auto is exclusive, but rule under async and for over 500 nodes with the usual perturbation."
        ),
    ] = "auto",
    clamp: Annotated[
        list[str] | None, Option(metavar="NODE=0", help="Hold a node at 0 or 1. Repeat, or join by commas.")
    ] = None,
    non_perturbed: Annotated[
        list[str] | None, Option(metavar="NODE", help="A node that noise never flips. Repeat, or join by commas.")
    ] = None,
    start: Annotated[
        list[str] | None, Option(metavar="NODE=P", help="A node's chance of starting at 1. Repeat, or join by commas.")
    ] = None,
    method: Annotated[str, Option(help="chains, exact, or two-state (whose intervals are too narrow).")] = "chains",
    exact: Annotated[bool, Option("--exact", help="Short for --method exact; up to about 20 nodes.")] = False,
    precision: Annotated[float, Option(help="The half-width that each interval must reach.")] = 0.01,
    confidence: Annotated[float, Option(help="Of the intervals.")] = 0.95,
    max_steps: Annotated[int | None, Option(help="Of a trajectory; then even unconverged figures are given.")] = None,
    screen: Annotated[bool, Option("--screen", help="Clamp each node in turn, and rank by effect on --query.")] = False,
    pairs: Annotated[bool, Option("--pairs", help="With --screen: also clamp every two nodes together.")] = False,
    device: common.Device = "auto",
    threads: common.Threads = None,
    seed: common.Seed = 0,
    progress: common.Progress = True,
    allow_long: common.AllowLong = False,
    client: common.Client = None,
    checkpoint: common.Checkpoint = None,
) -> None:
    """Find how often each node of a Boolean network is on in the long run, or screen its knock-outs."""
    flags = dict(locals())
    if exact and method not in ("chains", "exact"):
        raise InputError(f"--exact and --method {method} disagree. Give one of them.")
    if pairs and not screen:
        raise InputError("--pairs is part of a screen. Add --screen.")
    if screen and not query:
        raise InputError("--screen needs something to watch. Add --query NODE.")
    if screen and (exact or method != "chains"):
        raise InputError("A screen is always sampled. Leave out --exact and --method.")
    from gpubio import pbn as networks
    from gpubio.runtime import notes
    from gpubio.runtime.files import inputs, names
    from gpubio.runtime.files.result_folders import check_destination

    check_destination(out, ["screen.tsv" if screen else "steady_state.tsv"], inputs.at(model))
    flags |= {
        "queries": query or None,
        "method": "exact" if exact else method,
        "perturbation": common.number_or_word(perturbation),
        "clamp": names.assignments("--clamp", _items(clamp)),
        "start": names.assignments("--start", _items(start)),
        "non_perturbed": _items(non_perturbed),
    }
    analysis = networks.screen if screen else networks.steady_state
    keywords = {"queries", *(analysis.__kwdefaults__ or ())}
    with notes.shown_elsewhere():
        found = analysis(model, **{name: value for name, value in flags.items() if name in keywords})
    folder = found.save(out)
    table = found.table.drop(columns=["standard_error", "rhat"], errors="ignore")
    print(table.head(ROWS_PRINTED).to_string(index=False, float_format="{:.4f}".format))
    if len(table) > ROWS_PRINTED:
        print(f"... and {len(table) - ROWS_PRINTED:,} more")
    common.print_outcome(repr(found), found.run, folder)


def _items(given: list[str] | None) -> list[str]:
    from gpubio.runtime.files.names import split_names

    return [item for joined in given or () for item in split_names(joined)]
