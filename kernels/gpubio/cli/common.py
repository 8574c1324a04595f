"""What the commands share: flags that are made from options, and the closing report."""

import dataclasses
import functools
import inspect
import os
import re
import sys
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

from typer import Exit, Option

from gpubio.runtime import options
from gpubio.runtime.compute import driver
from gpubio.runtime.jobs.options import JobOptions

if TYPE_CHECKING:
    from gpubio.runtime.files.runs import Run

CLOSED_PIPE = 141  # what a shell shows for a program that SIGPIPE ends

Out = Annotated[Path, Option("--out", "-o", help="Folder for the result. An earlier result there is replaced.")]


def with_flags(function: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter that takes an options object by a flag for each option, as ``options.keywords`` does."""
    groups = options.groups_of(function)
    offered = {name: each for name, each in options.options_of(function).items() if each.is_on_command}
    parameters = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name in groups:
            parameters += [_flag(field, offered) for field in groups[name].fields if field.name in offered]
        else:
            parameters.append(parameter)

    def command(**given: Any) -> None:
        for name, each in offered.items():
            if given[name] is None or given[name] == []:
                del given[name]
            elif each.from_text is not None:
                given[name] = each.from_text(given[name])
        flags = {name: given.pop(name) for name in offered if name in given}
        objects = {name: group.take_from(flags) for name, group in groups.items()}
        for each in objects.values():
            if isinstance(each, JobOptions):
                _prepare_for_imports(each)
        function(**objects, **given)

    functools.update_wrapper(command, function, assigned=("__module__", "__name__", "__doc__"))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _prepare_for_imports(job_options: JobOptions) -> None:
    """A command is about to import NumPy and the rest, which is most of a small job's time."""
    # A job holds BLAS to one thread anyway, and its idle threads would spin for a tenth of a second.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if job_options.client is None:
        driver.start_in_background(job_options.spec)


def _flag(field: dataclasses.Field[Any], offered: Mapping[str, options.Option]) -> inspect.Parameter:
    """A flag that takes text has None for its default, so that the option's own default needs no parsing."""
    own = offered[field.name]

    def as_flag(name: re.Match[str]) -> str:
        if name[1] not in offered:
            return name[1]
        spellings = offered[name[1]].flags or ("--" + name[1].replace("_", "-"),)
        return spellings[0].partition("/")[0]

    kind = _type_of(field, own)
    flags = own.flags or (() if kind is bool else ("--" + field.name.replace("_", "-"),))
    has_plain_default = kind is str and type(own.default) in (str, int, float) and own.default != ""
    about = Option(
        *flags,
        help=re.sub(r"``(\w+)``", as_flag, own.help).replace('"', ""),
        metavar=own.metavar or "|".join(own.choices) or None,
        show_default=str(own.default) if has_plain_default else True,
    )
    annotation: Any = Annotated[kind | None, about]
    default = None if kind is str or own.is_repeatable else own.default
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _type_of(field: dataclasses.Field[Any], own: options.Option) -> Any:
    if own.is_repeatable:
        return list[str]
    if own.from_text is not None:
        return str
    if isinstance(own.default, bool):
        return bool
    kinds = set(typing.get_args(field.type) or [field.type]) - {type(None)}
    return kinds.pop() if kinds in ({int}, {float}, {bool}) else str


def leave_closed_pipe() -> NoReturn:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would complain when it flushes at exit
    raise Exit(CLOSED_PIPE)


def print_outcome(headline: str, run: "Run", folder: Path) -> None:
    from gpubio.runtime.results import where_and_how_long

    for note in run.notes:
        print(note, file=sys.stderr)
    print(headline, where_and_how_long(run), f"Saved in {folder}", sep="\n")
