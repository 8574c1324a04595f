"""The layout of what is sorted. An item is a key, a number that travels with it, and some bytes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpubio.runtime.compute.devices import DeviceArray

HEADER_BYTES = 20
"""Each item starts with its key and its number, of 8 bytes each, and with the count of its other bytes."""
EXTENT = np.dtype([(name, "i4") for name in ("sequence", "position", "span", "is_unmapped", "size")])
"""What a BAM file's index needs of a record."""


class Items(NamedTuple):
    """Items one after another. Kernels read and write whole words, so ``data`` ends in some spare bytes."""

    data: DeviceArray
    length: int

    @classmethod
    def of(cls, data: bytes, length: int) -> "Items":
        return cls(np.frombuffer(data, np.uint8), length)


class Part(NamedTuple):
    """A table of items. The addresses are those of their bytes, which lie in ``buffers``."""

    keys: DeviceArray
    numbers: DeviceArray
    addresses: DeviceArray
    sizes: DeviceArray
    buffers: Sequence[Items]

    def taking(self, places: DeviceArray) -> "Part":
        return Part(self.keys[places], self.numbers[places], self.addresses[places], self.sizes[places], self.buffers)


class Blocks(NamedTuple):
    """Whole items in compressed blocks. Each array but ``data`` has an entry for each block."""

    data: np.ndarray
    stored_sizes: np.ndarray
    sizes: np.ndarray
    lengths: np.ndarray
    """The numbers of items."""


def block_bounds(starts: np.ndarray, block_bytes: int) -> np.ndarray:
    """Return each block's first item, and the number of items. ``starts`` has their offsets, and then their end."""
    return np.unique(np.searchsorted(starts, np.append(np.arange(0, starts[-1], block_bytes), starts[-1])))


def offsets_of(sizes: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return where each thing starts if they follow one another, and then the end of the last."""
    return np.append(0, np.cumsum(sizes, dtype=np.int64))
