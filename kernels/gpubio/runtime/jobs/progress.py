"""Telling the user how far a job is: a tqdm bar, or a callback that can also cancel."""

import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gpubio.runtime.compute import compilation
from gpubio.runtime.errors import InputError, quoted

SECONDS_BEFORE_BAR = 0.5


@dataclass(frozen=True)
class Update:
    """What a ``progress`` callback receives."""

    stage: str
    fraction: float
    """The share of this stage that is done, from 0 to 1."""
    compiling: bool
    """True while kernels are being compiled, which happens once on each machine."""
    early_results: Mapping[str, Any]
    """Tables that are ready before the whole result, by name."""

    @property
    def label(self) -> str:
        return f"{self.stage} (compiling kernels, first use only)" if self.compiling else self.stage


Progress = bool | Callable[[Update], object]


def checked_progress(progress: Any) -> Progress:
    if not callable(progress) and progress not in (True, False, None):
        raise InputError(f"progress is {quoted(progress)}; give True, False or a function of one argument.")
    return progress


class Reporter:
    """Sends updates to the user's choice of display, always from the thread that called the analysis."""

    def __init__(self, progress: Progress) -> None:
        checked_progress(progress)
        self._bar = _Bar() if progress and not callable(progress) else None
        self._display = progress if callable(progress) else self._bar
        self._stage = ""
        self._fraction = 0.0
        self.early_results: dict[str, Any] = {}

    def __enter__(self) -> "Reporter":
        self._listening = compilation.listening(self.report)
        self._listening.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._listening.__exit__(None, None, None)
        del self._listening
        self.early_results.clear()
        if self._bar is not None:
            self._bar.close()

    def begin(self, stage: str, fraction: float | None = 0.0) -> None:
        self._stage = stage
        self.report(fraction)

    def report(self, fraction: float | None = None) -> None:
        if fraction is not None:
            self._fraction = 1.0 if fraction >= 1 else min(fraction, 0.99)  # or a bar would round it to 100%
        if self._display is not None:
            self._display(Update(self._stage, self._fraction, compilation.is_under_way(), dict(self.early_results)))


class _Bar:
    """A tqdm bar that appears only once a job has proved slow, and only in a terminal or a notebook."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._tqdm: Any = None
        self._wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())

    def __call__(self, update: Update) -> None:
        if self._tqdm is None:
            if not self._wanted or (time.monotonic() - self._started < SECONDS_BEFORE_BAR and not update.compiling):
                return
            from tqdm.auto import tqdm

            self._tqdm = tqdm(total=1.0, leave=False, miniters=0, bar_format="{l_bar}{bar}| {elapsed}")
        if self._tqdm.desc != update.label:
            self._tqdm.n = update.fraction
            self._tqdm.set_description_str(update.label)
        self._tqdm.update(update.fraction - self._tqdm.n)

    def close(self) -> None:
        if self._tqdm is not None:
            self._tqdm.close()
