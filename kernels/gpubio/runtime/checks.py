"""Validation of keyword arguments, with messages that name the value and what would do."""

import math
import re
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any

from gpubio.runtime.errors import InputError, quoted


def choice(name: str, value: object, allowed: Sequence[str]) -> str:
    """The allowed spelling of ``value``; letter case and the joiners ``-``, ``_`` and space do not matter."""
    spelled = re.sub(r"[ _]", "-", str(value).strip().lower())
    if spelled not in allowed:
        raise InputError(f"{name} is {quoted(value)}; choose one of: {', '.join(allowed)}.")
    return spelled


def number(name: str, value: Any, low: float, high: float = math.inf, *, above_low: bool = False) -> float:
    if _is_finite(value) and low <= value <= high and not (above_low and value == low):
        return float(value)
    raise InputError(f"{name} is {quoted(value)}; give a number {describe_range(low, high, above_low)}.")


def whole_number(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if _is_finite(value) and value == int(value) and low <= value <= high:
        return int(value)
    raise InputError(f"{name} is {quoted(value)}; give a whole number {describe_range(low, high)}.")


def flag(name: str, value: object) -> bool:
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise InputError(f"{name} is {quoted(value)}; give True or False.")
    return bool(value)


def device_spec(spec: object) -> str:
    if not re.fullmatch(r"auto|cpu|gpu(:\d{1,4}|:all)?", text := str(spec).strip().lower()):
        raise InputError(f"device is {quoted(spec)}; choose auto, cpu, gpu, gpu:N for card number N, or gpu:all.")
    return text


def _is_finite(value: Any) -> bool:
    if isinstance(value, int):  # may be too large for math.isfinite
        return not isinstance(value, bool) and abs(value) <= sys.float_info.max
    return isinstance(value, Real) and math.isfinite(value)


def describe_range(low: float, high: float, above_low: bool = False) -> str:
    if math.isinf(high):
        return f"above {low:g}" if above_low else f"of {low:g} or more"
    return f"above {low:g} and at most {high:g}" if above_low else f"from {low:g} to {high:g}"
