"""Where an app's main work runs: on this machine or a Dask cluster, with or without a checkpoint."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ipywidgets
import traitlets

from gpubio import InputError
from gpubio.runtime.errors import duration, quoted
from gpubio.runtime.files.paths import is_path
from gpubio.runtime.jobs.limits import Estimate
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.inputs import unquoted

HERE = "This machine"
CLUSTER = "A Dask cluster"


@dataclass(frozen=True)
class Placement:
    """Kept apart from an analysis' options, since a change to it leaves the result on screen valid."""

    address: str | None = None
    """The scheduler's, or None for this machine."""
    checkpoint: str | None = None
    client: Any = None
    """One that was handed over from Python, and may hold credentials that the address lacks."""

    @property
    def has_cluster(self) -> bool:
        return self.address is not None

    @property
    def is_plain(self) -> bool:
        """Only such work may start unasked. A cluster's time is unknown, and a checkpoint holds a single job."""
        return not self.has_cluster and self.checkpoint is None

    def keywords(self) -> dict[str, Any]:
        if self.address == "":
            raise InputError(f"Type the scheduler's address under “Cluster and checkpoint”, or choose {HERE}.")
        return {"client": self.address if self.client is None else self.client, "checkpoint": self.checkpoint}

    def shown_keywords(self) -> dict[str, Any]:
        """For the Python call on screen."""
        return {"client": self.address or None, "checkpoint": self.checkpoint}

    def within(self, name: str) -> "Placement":
        """For a second job of the same app, which needs a checkpoint of its own."""
        return dataclasses.replace(self, checkpoint=self.checkpoint and str(Path(self.checkpoint, name)))

    def device_here(self, device: str) -> str:
        """For steps that stay on this machine, which may lack the GPU that the workers are asked to use."""
        return "auto" if self.has_cluster and device != "cpu" else device

    def describe(self, estimate: Estimate) -> str:
        if not self.has_cluster:
            return str(estimate)
        return f"{estimate.size}, on the cluster. This machine alone would take about {duration(estimate.seconds)}"

    def advise(self, estimate: Estimate, advice: str = "") -> str:
        """``advice`` on shrinking the job, like the free memory, holds for this machine only."""
        if self.has_cluster:
            return "Press Run."
        return (advice or "Press Run.") if estimate.fits else "That is more memory than is free."


class ClusterChoice(ipywidgets.Accordion):
    """A folded part of the sidebar. Its first values are ``client`` and ``checkpoint``, as an analysis takes them."""

    changes = traitlets.Int()
    """Rises whenever ``placement()`` may differ."""

    def __init__(self, client: Any = None, checkpoint: Any = None) -> None:
        if checkpoint is not None and not is_path(checkpoint):
            raise InputError(f"checkpoint is {quoted(checkpoint)}; give the path of a folder.")
        self.where = controls.menu("Run on", "On a cluster, Device and CPU threads are the workers'.", [HERE, CLUSTER])
        self.address = controls.text("Scheduler", "Its address. Use only a cluster that you trust.", "tcp://host:8786")
        self.checkpoint = controls.text("Checkpoint", "A folder, from which Run resumes a job that stopped.", "none")
        self.where.value, self.address.value = (HERE, "") if client is None else (CLUSTER, _address_of(client))
        self.checkpoint.value = "" if checkpoint is None else str(checkpoint)
        self._clients = {} if client is None or isinstance(client, str) else {self.address.value: client}
        self._hint = ipywidgets.HTML(markup.hint("Changes now wait for Run. A checkpoint holds one job."))
        box = ipywidgets.VBox([self.where, self.address, self.checkpoint, self._hint])
        super().__init__([box], titles=["Cluster and checkpoint"], layout={"margin": "6px 2px 0"})
        self.add_class("gpubio-cluster")
        for control in (self.where, self.address, self.checkpoint):
            control.observe(self._changed, "value")
        self._changed()
        self.selected_index = None if self.placement().is_plain else 0

    def placement(self) -> Placement:
        address = unquoted(self.address.value) if self.where.value == CLUSTER else None
        return Placement(address, unquoted(self.checkpoint.value) or None, self._clients.get(address))

    def _changed(self, _change: object = None) -> None:
        controls.set_visible(self.address, self.where.value == CLUSTER)
        controls.set_visible(self._hint, not self.placement().is_plain)
        self.changes += 1


def _address_of(client: Any) -> str:
    address = client if isinstance(client, str) else getattr(getattr(client, "scheduler", None), "address", None)
    if not isinstance(address, str):
        raise InputError(f"client is {quoted(client)}; give a running Dask client, or the address of a scheduler.")
    return address
