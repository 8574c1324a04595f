"""Options whose default, range and help are stated once, for the function, the command and the app.

An analysis lists its options as the fields of a subclass of ``Options``. A public function takes such objects, and
``@keywords`` shows their fields to its callers as ordinary keywords.
"""

import dataclasses
import functools
import inspect
import math
import textwrap
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from gpubio.runtime import checks

Auto = Literal["auto"]
Returned = TypeVar("Returned")


@dataclass(frozen=True)
class Option:
    default: Any
    help: str
    """Whole sentences. Another option's name in double backticks becomes its flag in the command's help."""
    check: Callable[[str, Any], Any]
    """Takes the option's name and a value. Returns the value in its usual form, or raises ``InputError``."""
    choices: tuple[str, ...] = ()
    allowed: str = ""
    """The values that it takes, in words."""
    flags: tuple[str, ...] = ()
    """The command's spellings, where they do not follow from the name."""
    metavar: str | None = None
    from_text: Callable[[Any], Any] | None = None
    """Turns what was typed after a flag into a value, where that is not simply a number or a word."""
    is_repeatable: bool = False
    """Whether the flag may be given several times. ``from_text`` then gets a list."""
    is_on_command: bool = True


def option(default: Any, help: str, check: Callable[[str, Any], Any] = lambda _, value: value, **more: Any) -> Any:
    """A field of an ``Options`` class. ``more`` holds the other fields of ``Option``."""
    return dataclasses.field(default=default, metadata={Option: Option(default, help, check, **more)})


def flag(default: bool, help: str, **more: Any) -> Any:
    return option(default, help, checks.flag, **more)


def choice(default: str | None, choices: Sequence[str], help: str, **more: Any) -> Any:
    check = _or_blank(functools.partial(checks.choice, allowed=choices), default, may_be_auto=False)
    allowed = "one of " + ", ".join(f'"{each}"' for each in choices)
    return option(default, help, check, choices=tuple(choices), allowed=allowed, **more)


def whole_number(default: Any, low: int, high: float = math.inf, *, help: str, auto: bool = False, **more: Any) -> Any:
    """With ``auto``, the word "auto" is accepted too. If the default is None, so is None."""
    check = _or_blank(functools.partial(checks.whole_number, low=low, high=high), default, auto)
    allowed = f"a whole number {checks.describe_range(low, high)}" + ', or "auto"' * auto
    return option(default, help, check, allowed=allowed, **({"from_text": number_or_word} if auto else {}) | more)


def number(
    default: Any,
    low: float,
    high: float = math.inf,
    *,
    help: str,
    above_low: bool = False,
    auto: bool = False,
    **more: Any,
) -> Any:
    """As ``whole_number``. With ``above_low``, ``low`` itself is refused."""
    check = _or_blank(functools.partial(checks.number, low=low, high=high, above_low=above_low), default, auto)
    allowed = f"a number {checks.describe_range(low, high, above_low)}" + ', or "auto"' * auto
    return option(default, help, check, allowed=allowed, **({"from_text": number_or_word} if auto else {}) | more)


def number_or_word(text: str) -> float | str:
    """For a flag that takes a number or a word such as "auto". The option's check refuses any other word."""
    try:
        return float(text)
    except ValueError:
        return text


def _or_blank(check: Callable[[str, Any], Any], default: Any, may_be_auto: bool) -> Callable[[str, Any], Any]:
    def checked(name: str, value: Any) -> Any:
        if may_be_auto and (value is None or (isinstance(value, str) and value.strip().lower() == "auto")):
            return "auto"
        return None if value is None and default is None else check(name, value)

    return checked


@dataclass(frozen=True)
class Options:
    """Making one checks every field. A subclass extends ``__post_init__`` to check its fields against each other."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            checked = field.metadata[Option].check(field.name, getattr(self, field.name))
            object.__setattr__(self, field.name, checked)

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        """From a result's parameters. Those of other classes are ignored, and missing ones take their defaults."""
        return cls(**{f.name: parameters[f.name] for f in dataclasses.fields(cls) if f.name in parameters})

    def to_parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


SomeOptions = TypeVar("SomeOptions", bound=Options)


class _Unchanged:
    def __repr__(self) -> str:
        return "unchanged"


@dataclass(frozen=True)
class Changes(Generic[SomeOptions]):
    """For a method such as ``recut``, in which an option that is not given keeps the value that it had."""

    given: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def applied_to(self, options: SomeOptions) -> SomeOptions:
        return dataclasses.replace(options, **self.given)


class Without(frozenset[str]):
    """``Annotated[SomeOptions, Without({"name"})]`` offers all options but those, which keep their defaults."""


@dataclass(frozen=True)
class Group:
    """The keywords that one parameter of a function stands for."""

    kind: type[Options]
    fields: tuple[dataclasses.Field[Any], ...]
    is_changes: bool

    @classmethod
    def of(cls, annotation: Any) -> Self | None:
        """None if the annotation is that of an ordinary parameter."""
        left_out: frozenset[str] = frozenset()
        if typing.get_origin(annotation) is Annotated:
            annotation, *extras = typing.get_args(annotation)
            left_out = left_out.union(*(extra for extra in extras if isinstance(extra, Without)))
        is_changes = typing.get_origin(annotation) is Changes
        kind = typing.get_args(annotation)[0] if is_changes else annotation
        if not (isinstance(kind, type) and issubclass(kind, Options)):
            return None
        return cls(kind, tuple(field for field in dataclasses.fields(kind) if field.name not in left_out), is_changes)

    @property
    def options(self) -> dict[str, Option]:
        return {field.name: field.metadata[Option] for field in self.fields}

    def parameters(self) -> list[inspect.Parameter]:
        # None cannot stand for "as it was" where it is a value of its own.
        blank = _Unchanged() if any(field.default is None for field in self.fields) else None
        return [
            inspect.Parameter(
                field.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=blank if self.is_changes else field.default,
                annotation=field.type,
            )
            for field in self.fields
        ]

    def take_from(self, given: dict[str, Any]) -> Any:
        """Remove this group's keywords from ``given``, and return them as one object."""
        own = {field.name: given.pop(field.name) for field in self.fields if field.name in given}
        if not self.is_changes:
            return self.kind(**own)
        blank = type(self.parameters()[0].default)
        return Changes({name: value for name, value in own.items() if not isinstance(value, blank)})


def groups_of(function: Callable[..., Any]) -> dict[str, Group]:
    """By the name of each parameter that takes an options object."""
    parameters = inspect.signature(inspect.unwrap(function)).parameters
    return {name: group for name, parameter in parameters.items() if (group := Group.of(parameter.annotation))}


def options_of(function: Callable[..., Any]) -> dict[str, Option]:
    """Every option of a function that ``keywords`` made."""
    return {name: each for group in groups_of(function).values() for name, each in group.options.items()}


def keywords(function: Callable[..., Returned]) -> Callable[..., Returned]:
    """Replace each parameter that takes an options object by a keyword for each option, in calls and in ``help``.

    If the docstring has an ``Args:`` section, it must come last, since the options' help is added to it.
    """
    groups = groups_of(function)

    @functools.wraps(function)
    def public(*arguments: Any, **given: Any) -> Returned:
        objects = {name: group.take_from(given) for name, group in groups.items()}
        return function(*arguments, **objects, **given)

    signature = inspect.signature(function)
    parameters = []
    for name, parameter in signature.parameters.items():
        parameters += groups[name].parameters() if name in groups else [parameter]
    public.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    public.__kwdefaults__ = {  # type: ignore[attr-defined]
        each.name: each.default
        for each in parameters
        if each.kind == each.KEYWORD_ONLY and each.default is not each.empty
    }
    public.__doc__ = _with_help(inspect.cleandoc(function.__doc__ or ""), options_of(function))
    return public


def _with_help(docstring: str, options: Mapping[str, Option]) -> str:
    lines = [docstring if "\nArgs:" in docstring else docstring + "\n\nArgs:"]
    for name, each in options.items():
        entry = f"{name}: {each.help}" + f" Give {each.allowed}." * bool(each.allowed)
        lines.append(textwrap.indent(entry, "    "))
    return "\n".join(lines)
