"""The flags and the closing report that every analysis command shares."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Exit, Option

if TYPE_CHECKING:
    from gpubio.runtime.files.result_folders import Run

CLOSED_PIPE = 141  # what a shell shows for a program that SIGPIPE ends

Out = Annotated[Path, Option("--out", "-o", help="Folder for the result. An earlier result there is replaced.")]
Device = Annotated[str, Option(help="auto, cpu, gpu, gpu:N, or gpu:all.")]
Threads = Annotated[int | None, Option(help="CPU threads; by default all.")]
Seed = Annotated[int | None, Option(help="Seed of the random numbers, where the analysis draws any.")]
Progress = Annotated[bool, Option(help="Show a progress bar in a terminal.")]
Client = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]
Checkpoint = Annotated[
    Path | None, Option(metavar="DIR", help="Keep finished pieces here; the same command then resumes.")
]
AllowLong = Annotated[bool, Option("--allow-long", help="Run even if the estimate is over an hour.")]


def number_or_word(text: str) -> float | str:
    """For flags that take a number or "auto". The analysis itself refuses any other word."""
    try:
        return float(text)
    except ValueError:
        return text


def leave_closed_pipe() -> NoReturn:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would complain when it flushes at exit
    raise Exit(CLOSED_PIPE)


def print_outcome(headline: str, run: "Run", folder: Path) -> None:
    from gpubio.runtime.results import where_and_how_long

    for note in run.notes:
        print(note, file=sys.stderr)
    print(headline, where_and_how_long(run), f"Saved in {folder}", sep="\n")
