"""Refusing the wrong thing in place of a figure's result, with a message that says what the figure takes."""

import functools
import inspect
import os
import types
import typing
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import pandas as pd

from gpubio import InputError
from gpubio.runtime.errors import quoted

Arguments = ParamSpec("Arguments")
Drawn = TypeVar("Drawn")


def checks_its_result(draw: Callable[Arguments, Drawn]) -> Callable[Arguments, Drawn]:
    """Have a figure refuse a first argument that is not of its annotated type, or a table that lacks a column."""
    first = next(iter(inspect.signature(draw).parameters.values()))
    is_union = isinstance(first.annotation, types.UnionType)
    annotations = typing.get_args(first.annotation) if is_union else [first.annotation]
    kinds = tuple(typing.get_origin(each) or each for each in annotations)

    @functools.wraps(draw)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Drawn:
        given = arguments[0] if arguments else keywords.get(first.name)
        if not isinstance(given, kinds):
            raise wrong_result(f"{draw.__name__} takes {' or '.join(map(_name_of, kinds))}.", given)
        try:
            return draw(*arguments, **keywords)
        except KeyError as error:
            column = error.args[0] if error.args else None
            if isinstance(given, pd.DataFrame) and isinstance(column, str) and column not in given:
                raise InputError(f"{draw.__name__} takes another table: this one lacks {quoted(column)}.") from error
            raise

    return checked


def wrong_result(wanted: str, given: Any) -> InputError:
    """``wanted`` is a sentence that says what the figure takes."""
    if isinstance(given, str | os.PathLike):
        path = quoted(os.fspath(given))
        return InputError(f"{wanted} It does not take a path. To open a saved result, use gpubio.load({path}).")
    return InputError(f"{wanted} It was given {'None' if given is None else _name_of(type(given))}.")


def _name_of(kind: type) -> str:
    """The name as a user would type it, as in "a coexpression.Network"."""
    package, *modules = kind.__module__.split(".")
    name = f"{modules[0]}.{kind.__name__}" if package == "gpubio" and modules else kind.__name__
    return f"{'an' if name[0].lower() in 'aeiou' else 'a'} {name}"
