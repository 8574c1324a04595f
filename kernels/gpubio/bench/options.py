"""The options of the speed-up curves. Each one's default, range and help are stated only here."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from gpubio.runtime import options
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.options import Options, Without

CurveJobOptions = Annotated[JobOptions, Without({"allow_long", "client", "checkpoint"})]


def _sizes(option: str, given: Any) -> tuple[Any, ...] | None:
    """The range of a size depends on the analysis, so ``curves`` checks it."""
    if given is None:
        return None
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise InputError(f"{option} is {quoted(given)}; give a list, such as [1000, 3000].")
    return tuple(given)


@dataclass(frozen=True)
class CurveOptions(Options):
    sizes: Iterable[int] | None = options.option(
        None,
        "The sizes of the job, in each analysis' own unit. By default, a series from small to large.",
        _sizes,
        metavar="N,N",
        from_text=lambda typed: [options.number_or_word(size) for size in typed.split(",")],
    )
    repeats: int = options.whole_number(3, 1, 1000, help="Each point is the median of this many runs.")
    max_seconds: float = options.number(
        5.0, 0, above_low=True, help="A contestant skips the sizes at which one run would take longer than this."
    )
