"""The exceptions and the warning that users meet."""

from collections.abc import Sequence


class InputError(ValueError):
    """A file, value or job that cannot be used. The message names it and gives the remedy."""


class DeviceError(RuntimeError):
    """The device asked for is missing or does not work."""


class Cancelled(Exception):
    """Raise this in a ``progress`` callback to stop the analysis."""


class DataWarning(UserWarning):
    """The analysis ran, but something about the data may make its answer misleading."""


def quoted(value: object, most: int = 60) -> str:
    """A user's value as it appears in a message: short, and with control characters made visible."""
    text = str(value)
    return repr(text if len(text) <= most else text[:most] + "...")


def listed(values: Sequence[object], most: int = 5) -> str:
    """The first few of a user's values, for a message."""
    shown = ", ".join(quoted(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
