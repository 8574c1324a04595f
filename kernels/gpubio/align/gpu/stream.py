"""One host thread's CUDA stream, with its buffers on both sides and the batch that is loaded."""

import functools
import queue
import weakref
from typing import Any

import numpy as np

from gpubio.align.data.reads import Reads
from gpubio.align.data.scoring import Costs
from gpubio.align.data.seed_tables import DeviceIndex
from gpubio.runtime.compute.devices import Device, DeviceArray
from gpubio.runtime.compute.scratch import Scratch

WARP = 32
EXAMPLE_COSTS = Costs.of("bwa", False), Costs.of("arioc", True)
_SPARE_STREAMS: dict[str, queue.SimpleQueue[Any]] = {}


class Stream:
    """All copies go through pinned memory, so that those of several threads overlap."""

    def __init__(self, device: Device, reference: DeviceIndex, costs: Costs) -> None:
        import cupyx

        self.reference = reference
        self.costs = costs
        cuda = device.xp.cuda
        # CuPy keeps freed memory by stream, so streams are used again.
        spare = _SPARE_STREAMS.setdefault(device.spec, queue.SimpleQueue())
        try:
            self.cuda_stream = spare.get_nowait()
        except queue.Empty:
            self.cuda_stream = cuda.Stream(non_blocking=True)
        weakref.finalize(self, spare.put, self.cuda_stream)
        # Waiting for this event leaves the core to other threads, where waiting for the stream would spin.
        self._done = cuda.Event(block=True, disable_timing=True)
        self._pinned = Scratch(functools.partial(cupyx.empty_pinned, dtype=np.uint8))
        self._xp = device.xp
        self._on_card: dict[str, DeviceArray] = {}

    def load(self, reads: Reads) -> None:
        self.batch = self.upload("planes", reads.planes), reads.rows, self.upload("lengths", reads.lengths)
        self.name_hashes = self.upload("name_hashes", reads.name_hashes)

    def room(self, name: str, count: int, dtype: Any) -> DeviceArray:
        """Return a reused buffer on the card for at least ``count`` items.

        It holds bytes, since CuPy has no records.
        """
        size = count * np.dtype(dtype).itemsize
        if name not in self._on_card or self._on_card[name].size < size:
            self._on_card[name] = self._xp.empty(size + size // 4 + 1, np.uint8)
        return self._on_card[name]

    def upload(self, name: str, array: np.ndarray) -> DeviceArray:
        """Queue a copy to the card, and return the buffer that will hold it."""
        staged = self._pinned.array(name, array.nbytes)
        target = self.room(name, array.nbytes, np.uint8)
        np.copyto(staged, array.reshape(-1).view(np.uint8))
        target.data.copy_from_host_async(staged.ctypes.data, array.nbytes, self.cuda_stream)
        return target

    def download(self, name: str, source: DeviceArray, count: int, dtype: Any) -> np.ndarray:
        """Queue a copy to the host. The array is filled by the time that the next ``wait`` returns."""
        target = self._pinned.array(name, count, dtype)
        source.data.copy_to_host_async(target.ctypes.data, target.nbytes, self.cuda_stream)
        return target

    def wait(self) -> None:
        self._done.record(self.cuda_stream)
        self._done.synchronize()
