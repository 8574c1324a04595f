"""The workers of a Dask cluster as one job sees them: their hardware, and which of them have the shared input."""

import contextlib
import pickle
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubio.runtime import VERSION
from gpubio.runtime.cluster import remote
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.errors import DeviceError, InputError, counted, quoted
from gpubio.runtime.jobs.pieces import Shared

BYTES_IN_A_MESSAGE = 2**27
SECONDS_BETWEEN_POLLS = 0.5
MOST_SECONDS_PAUSED = 30
MOST_REQUESTS = 2000
SECONDS_PER_REQUEST = 0.5  # what Dask assumes for a task that has never run


@dataclass
class Worker:
    address: str
    machine: remote.Machine
    device: str
    threads: int
    hardware: remote.Hardware
    has_input: bool = False
    is_paused: bool = False


class Workers:
    def __init__(self, client: Any, device: str, threads: int | None, report: Callable[[], None]) -> None:
        self.client = client
        self._device = device
        self._threads = threads
        self._report = report
        self.members: dict[str, Worker] = {}
        self.token = ""
        self._polled_at = -np.inf
        self._shared: Shared | None = None
        self._requests: list[Any] = []
        self._paused_since: float | None = None

    def wait_for_first(self) -> None:
        self.request_workers(0)
        while not self.available():
            time.sleep(SECONDS_BETWEEN_POLLS / 5)
            self._report()

    def request_workers(self, seconds: float) -> None:
        """Show an adaptive cluster that each worker has about this much left to do.

        Such a cluster grows with its queue, and pieces are cut only for workers that are there. So the queue gets tasks
        that stand for the rest of the job. They need a resource that no worker has, and never run.
        """
        threads = sum(member.threads for member in self.members.values())
        wanted = min(MOST_REQUESTS, 1 + int(seconds * threads / SECONDS_PER_REQUEST))
        if wanted > len(self._requests) * 1.5:
            more = range(wanted - len(self._requests))
            key = f"gpubio_backlog-{secrets.token_hex(16)}"
            self._requests += self.client.map(int, more, key=key, resources={"gpubio_backlog": 1})

    def available(self) -> list[Worker]:
        """List the workers that can take this job's pieces. Workers may come, go and pause at any time."""
        kind = self._shared and self._shared.kind
        if time.monotonic() - self._polled_at > SECONDS_BETWEEN_POLLS:
            try:
                running = self.client.sync(self.client.scheduler.ncores_running)
                present = self.client.nthreads()
            except (OSError, RuntimeError, AttributeError) as error:
                raise DeviceError(f"The Dask scheduler is gone ({error}). With a checkpoint, a job resumes.") from None
            self.members = {address: member for address, member in self.members.items() if address in present}
            if new := sorted(present.keys() - self.members.keys()):
                self._register(new, present)
            for member in self.members.values():
                member.is_paused = member.address not in running
            self._polled_at = time.monotonic()
        suitable = [member for member in self.members.values() if kind in (None, member.hardware.kind)]
        self._require_unpaused(suitable)
        return [member for member in suitable if not member.is_paused]

    def close(self) -> None:
        self.end_sessions()
        with contextlib.suppress(OSError, RuntimeError):  # the cluster may be gone
            self.client.cancel(self._requests)
        self._requests = []

    def share(self, shared: Shared) -> None:
        self.end_sessions()
        self._shared = shared
        self.token = secrets.token_hex(8)

    def send_input(self, members: list[Worker]) -> list[Worker]:
        """Send the shared input to the workers that lack it, and return those that now have it."""
        if lacking := [member.address for member in members if not member.has_input]:
            blob = memoryview(pickle.dumps(self._shared, 5))
            settings = {address: (self.members[address].device, self.members[address].threads) for address in lacking}
            for first in range(0, len(blob), BYTES_IN_A_MESSAGE):
                part = blob[first : first + BYTES_IN_A_MESSAGE].tobytes()
                lacking = list(self._ask(lacking, remote.receive, self.token, part, first == 0, settings))
                self._report()
            for address in lacking:
                self.members[address].has_input = True
        return [member for member in members if member.has_input]

    def end_sessions(self) -> None:
        """Stop the workers' pieces, and free their memory."""
        if self.token and self.members:
            with contextlib.suppress(OSError, RuntimeError):  # the cluster may be gone
                self.client.run(remote.end, self.token, workers=list(self.members), on_error="ignore")
        self._shared = None
        for member in self.members.values():
            member.has_input = False

    def capacity(self) -> tuple[Device, int]:
        """Return one device and a number of threads that stand for all the workers in an estimate."""
        kind = max(member.hardware.kind for member in self.members.values())
        own = [member for member in self.members.values() if member.hardware.kind == kind]
        others = f" and {len(self.members) - len(own):,} without a GPU" * (len(own) < len(self.members))
        name = ", ".join(dict.fromkeys(member.hardware.name for member in own))
        reason = f"a cluster of {counted(len(own), 'worker')}{others} was used"
        device = _CombinedDevice(name, reason, tuple(member.hardware for member in own))
        return device, sum(member.threads for member in own)

    def _require_unpaused(self, members: list[Worker]) -> None:
        """A worker pauses while its memory is nearly full. If that does not pass soon, it never will."""
        if not members or not all(member.is_paused for member in members):
            self._paused_since = None
        elif self._paused_since is None:
            self._paused_since = time.monotonic()
        elif time.monotonic() - self._paused_since > MOST_SECONDS_PAUSED:
            raise DeviceError(
                f"Dask has paused every worker, such as {members[0].address}, as it does when their memory is nearly "
                "full. Give them more memory, or restart them. With a checkpoint, a job resumes."
            )

    def _register(self, addresses: list[str], dask_threads: dict[str, int]) -> None:
        versions = self.client.run(remote.version, workers=addresses, on_error="return")
        for address, version in versions.items():
            if version != VERSION and not isinstance(version, OSError):
                theirs = f"gpubio {quoted(version)}" if isinstance(version, str) else f"no usable gpubio ({version})"
                raise InputError(
                    f"The worker at {address} has {theirs}, and this is {VERSION}. "
                    "Install the same version on all workers, and restart them."
                )
        machines = self._ask(addresses, remote.machine)
        for address, machine in sorted(machines.items()):
            neighbours = sum(other.host == machine.host for other in machines.values())
            neighbours += sum(
                m.machine.host == machine.host and m.address not in machines for m in self.members.values()
            )
            device = self._device_for(machine)
            # A GPU needs the host's cores to feed it, whatever Dask was told.
            threads = max(dask_threads[address], machine.cores // neighbours if device.startswith("gpu") else 1)
            for hardware in self._ask([address], remote.hardware, device, self._threads or threads).values():
                self.members[address] = Worker(address, machine, device, self._threads or threads, hardware)

    def _device_for(self, machine: remote.Machine) -> str:
        """Workers that see the same cards take them in turn. Those of dask-cuda each see their own first."""
        if self._device not in ("auto", "gpu", "gpu:all") or not machine.cards:
            return "gpu" if self._device == "gpu:all" else self._device
        taken = [member.device for member in self.members.values() if member.machine == machine]
        return min((f"gpu:{card}" for card in range(machine.cards)), key=taken.count)

    def _ask(self, addresses: list[str], function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Call a function on each worker, and return the answers. A worker that cannot be reached is left out."""
        answers = self.client.run(function, *arguments, workers=addresses, on_error="return") if addresses else {}
        for address, answer in answers.items():
            if isinstance(answer, DeviceError):
                raise DeviceError(f"On the worker at {address}: {answer}")
            if isinstance(answer, Exception) and not isinstance(answer, OSError):
                raise answer
        return {address: answer for address, answer in answers.items() if not isinstance(answer, OSError)}


@dataclass(frozen=True)
class _CombinedDevice(Device):
    parts: tuple[remote.Hardware, ...]

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.parts[0].kind

    @property
    def capability(self) -> tuple[int, int]:
        return min(part.capability for part in self.parts)

    def free_memory(self) -> int:
        return min(part.free_memory for part in self.parts)

    def matrix_rate(self, dtype: np.dtype, threads: int) -> float:
        return sum(part.matrix_rate for part in self.parts) * 4 / dtype.itemsize
