"""The controls that say where an app's work runs: its device and threads, a Dask cluster, and a checkpoint."""

import inspect
from collections.abc import Callable
from typing import Any

import ipywidgets

from gpubio import InputError
from gpubio.runtime.errors import quoted
from gpubio.runtime.files.paths import is_path
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.inputs import unquoted
from gpubio_widgets.shell.options import Control, Menu, OptionControls, Tick
from gpubio_widgets.shell.request import JobSettings

HERE = "This machine"
CLUSTER = "A Dask cluster"


class JobControls:
    """Those of ``device``, ``threads``, ``allow_long``, ``client`` and ``checkpoint`` that ``function`` takes.

    Their first values are removed from ``given``. Put ``widgets`` among the other options, and ``cluster`` last.
    """

    def __init__(self, function: Callable[..., Any], given: dict[str, Any]) -> None:
        taken = inspect.signature(function).parameters
        can_spread = "client" in taken
        devices = ["auto", "cpu", "gpu", "gpu:all"] if can_spread else ["auto", "cpu", "gpu"]
        usual: dict[str, Control] = {
            "device": Menu("Device", devices, hint="auto takes a working GPU, and otherwise the CPU."),
            "threads": Menu("CPU threads", [1, 2, 4, 8, 16], names={None: "all"}),
            "allow_long": Tick("Allow a run of over an hour"),
        }
        wanted = {name: control for name, control in usual.items() if name in taken}
        self._options = OptionControls([function], wanted, {name: given.pop(name) for name in wanted if name in given})
        self.widgets = list(self._options.values())
        client = given.pop("client", None) if can_spread else None
        checkpoint = given.pop("checkpoint", None) if can_spread else None
        if checkpoint is not None and not is_path(checkpoint):
            raise InputError(f"checkpoint is {quoted(checkpoint)}; give the path of a folder.")

        hint = "On a cluster, Device and CPU threads are those of the workers."
        self._where = controls.menu("Run on", hint, [HERE, CLUSTER])
        self._address = controls.text("Scheduler", "Its address. Use only a cluster that you trust.", "tcp://host:8786")
        self._checkpoint = controls.text("Checkpoint", "A folder, from which Run resumes a job that stopped.", "none")
        self._hint = ipywidgets.HTML(markup.hint("Changes now wait for Run. A checkpoint holds one job."))
        if client is not None:
            self._where.value = CLUSTER
            self._address.value = _address_of(client)
        self._checkpoint.value = "" if checkpoint is None else str(checkpoint)
        self._clients = {} if client is None or isinstance(client, str) else {self._address.value: client}
        self.cluster = controls.folded(
            "Cluster and checkpoint", [self._where, self._address, self._checkpoint, self._hint]
        ).add_class("gpubio-cluster")
        self.cluster.selected_index = None if self.settings().is_plain else 0

    def settings(self) -> JobSettings:
        address = unquoted(self._address.value) if self._where.value == CLUSTER else None
        checkpoint = unquoted(self._checkpoint.value) or None
        client = self._clients.get(address)
        settings = JobSettings(**self._options.chosen(), address=address, checkpoint=checkpoint, client=client)
        controls.set_visible(self._address, settings.has_cluster)
        controls.set_visible(self._hint, not settings.is_plain)
        return settings


def require_address(job: JobSettings) -> None:
    if job.address == "":
        raise InputError(f"Type the scheduler's address under “Cluster and checkpoint”, or choose {HERE}.")


def _address_of(client: Any) -> str:
    address = client if isinstance(client, str) else getattr(getattr(client, "scheduler", None), "address", None)
    if not isinstance(address, str):
        raise InputError(f"client is {quoted(client)}; give a running Dask client, or the address of a scheduler.")
    return address
