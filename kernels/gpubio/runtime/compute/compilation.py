"""Telling the progress display that kernels are being compiled, since a silent first compilation looks like a hang."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from gpubio.runtime.errors import Cancelled

_under_way: list[None] = []  # a counter whose steps are atomic
_this_thread = threading.local()


def is_under_way() -> bool:
    return bool(_under_way)


def started() -> None:
    _under_way.append(None)
    if listener := getattr(_this_thread, "listener", None):
        # An exception must not pass through the compiler, so Cancel waits for the next report.
        with contextlib.suppress(Cancelled):
            listener()


def ended() -> None:
    _under_way.pop()


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    started()
    try:
        yield
    finally:
        ended()


@contextlib.contextmanager
def listening(listener: Callable[[], object]) -> Iterator[None]:
    """Call ``listener`` whenever this thread starts to compile."""
    outer = getattr(_this_thread, "listener", None)
    _this_thread.listener = listener
    try:
        yield
    finally:
        _this_thread.listener = outer
