"""Write api.md, beside this file, from the public names in the code: python docs/write_api.py"""

import dataclasses
import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import gpubio
from gpubio_widgets import plots

PAGE = Path(__file__).with_name("api.md")
HEADING = """# API reference

Every public name, with its signature and the start of its docstring. `help(NAME)` has the rest, with the types.
`python docs/write_api.py` writes this page from the code."""


def page() -> str:
    parts = sorted(f"gpubio.{part.name}" for part in pkgutil.iter_modules(gpubio.__path__) if part.ispkg)
    figures = [f"{plots.__name__}.{name}" for name in plots.__all__ if inspect.ismodule(getattr(plots, name))]
    packages = map(importlib.import_module, ["gpubio", *parts, "gpubio_widgets", plots.__name__, *figures])
    modules = [package for package in packages if hasattr(package, "__all__")]
    return "\n\n".join([HEADING, *(block for module in modules for block in section(module))]) + "\n"


def section(module: ModuleType) -> Iterator[str]:
    public = {name: getattr(module, name) for name in module.__all__}
    yield f"## {module.__name__}"
    yield summary(module)
    if functions := [entry(name, value) for name, value in public.items() if inspect.isroutine(value)]:
        yield "\n".join(functions)
    for name, value in public.items():
        if inspect.isclass(value):
            yield f"### {name}"
            yield from filter(None, [summary(value), "\n".join(members(value))])


def members(kind: type) -> Iterator[str]:
    """What gpubio's own classes define, and not what they inherit from a library."""
    own = [base for base in reversed(kind.__mro__) if base.__module__.startswith("gpubio")]
    defined = {name: value for base in own for name, value in vars(base).items()}
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    fields += getattr(kind, "_fields", [])
    if fields := [name for name in fields if not name.startswith("_")]:
        yield "- Fields: " + ", ".join(f"`{name}`" for name in fields)
    if "__init__" in defined and kind.__module__.startswith("gpubio_widgets"):  # results are made by functions
        yield f"- `{kind.__name__}{signature(defined['__init__'])}`"
    for name, value in sorted(defined.items()):
        if name.startswith("_"):
            continue
        if isinstance(value, property | functools.cached_property):
            yield item(name, summary(value))
        elif inspect.isfunction(value) or isinstance(value, classmethod | staticmethod):
            yield entry(name, getattr(kind, name))


def entry(name: str, function: Callable[..., Any]) -> str:
    prefix = "await " if inspect.iscoroutinefunction(function) else ""
    return item(prefix + name + signature(function), summary(function))


def item(code: str, text: str) -> str:
    return f"- `{code}`: {text}" if text else f"- `{code}`"


def signature(function: Callable[..., Any]) -> str:
    """Without annotations, which are long, and which each version of Python and NumPy prints in its own way."""
    parameters = inspect.signature(function).parameters.values()
    public = [each for each in parameters if each.name != "self" and not each.name.startswith("_")]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in public]))


def summary(value: object) -> str:
    text = inspect.getdoc(value) or ""
    if inspect.isclass(value) and text.startswith(f"{value.__name__}("):  # what a dataclass makes up
        return ""
    return " ".join(text.partition("\n\n")[0].split()).replace("``", "`")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
