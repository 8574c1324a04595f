"""The exceptions and the warning that users meet, and the way that values and amounts are worded in messages."""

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


def roughly(count: float) -> str:
    """To two digits."""
    return f"{float(f'{count:.2g}'):,.0f}"


def byte_size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(1, count / 1e6):.0f} MB"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 2 else f"{max(0.1, seconds):.1f} s"
