"""Ctrl-C, and the signals with which a shell or a batch system ends a program."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def exit_cleanly() -> contextlib.AbstractContextManager[None]:
    """Let a terminating signal unwind the program as Ctrl-C does, and give the exit status that a shell would."""

    def leave(number: int, _frame: object) -> None:
        # Batch systems may signal twice, and the second must not cut the cleaning short.
        for other in TERMINATING:
            signal.signal(other, signal.SIG_IGN)
        raise SystemExit(128 + number)

    return _handled(TERMINATING, leave)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """For a few quick steps that belong together. A signal that arrives meanwhile acts after them."""
    arrived: list[int] = []
    try:
        with _handled([signal.SIGINT, *TERMINATING], lambda number, _frame: arrived.append(number)):
            yield
    finally:
        for number in arrived:
            signal.raise_signal(number)


@contextlib.contextmanager
def _handled(numbers: Iterable[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Python gives signals to the main thread only. One that is ignored, as under nohup, stays so."""
    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    restore.callback(signal.signal, number, signal.signal(number, handler))
        yield
