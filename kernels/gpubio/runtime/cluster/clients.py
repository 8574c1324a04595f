"""Getting a Dask client: by address, or for the cards of this machine."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

from gpubio.runtime import checks
from gpubio.runtime.cluster.dispatch import DaskCluster
from gpubio.runtime.cluster.workers import Workers
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import count_cards
from gpubio.runtime.errors import InputError, quoted

SECONDS_TO_CONNECT = 10
LOOPBACK = "127.0.0.1"


def local_cluster(workers: int | None = None, *, threads: int | None = None) -> Any:
    """Start worker processes on this machine, and return a Dask client for the ``client`` keyword.

    By default there is one for each GPU, or two without any, and they share out the cores. They listen on loopback
    only. Close the client, or use it in a ``with`` block, to stop them. As with any Dask cluster, a script must call
    this under ``if __name__ == "__main__":``.
    """
    count = count_cards() or 2 if workers is None else checks.whole_number("workers", workers, 1)
    each = max(1, host.usable_cores() // count) if threads is None else checks.whole_number("threads", threads, 1)
    return _started(count, threads_per_worker=each, host=LOOPBACK)


@contextlib.contextmanager
def connected(client: Any, device: str, threads: int | None, report: Callable[[], None]) -> Iterator[DaskCluster]:
    """Connect, and wait for a first worker. ``device`` and ``threads`` are those that each worker is to use."""
    with _client_for(client) as own, contextlib.closing(Workers(own, device, threads, report)) as workers:
        workers.wait_for_first()
        yield DaskCluster(workers, report)


@contextlib.contextmanager
def _client_for(client: Any) -> Iterator[Any]:
    """Take a client or a scheduler's address. For None, start a thread in this process as each card's worker."""
    distributed = _distributed()
    if isinstance(client, distributed.Client):
        if client.asynchronous or client.status != "running":
            raise InputError("client is closed or asynchronous. Give a running, ordinary Dask client.")
        yield client
        return
    if client is None:
        own = _started(count_cards(), threads_per_worker=1, processes=False)
    elif not isinstance(client, str):
        raise InputError(f"client is {quoted(client)}; give a Dask client, or the address of a scheduler.")
    else:
        try:
            own = distributed.Client(client.strip(), timeout=SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {quoted(client)} ({error}). Check the address."
            ) from None
    with own:
        yield own


def _started(workers: int, **options: Any) -> Any:
    # Even without a dashboard, Dask serves HTTP, and by default on all interfaces.
    quiet = {"dashboard_address": f"{LOOPBACK}:0", "worker_dashboard_address": None, "silence_logs": logging.ERROR}
    options |= {"scheduler_kwargs": {"dashboard": False}}
    return _distributed().Client(n_workers=workers, memory_limit=0, set_as_default=False, **quiet, **options)


def _distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise InputError("A cluster, or several GPUs, needs Dask. Install it with: pip install distributed") from None
    return distributed
