"""Arrays as the writing kernels need them."""

from typing import NamedTuple

import numpy as np

from gpubio.align.genome import Genome
from gpubio.align.writing.fields import SLACK
from gpubio.runtime.compute.scratch import Scratch


class Names(NamedTuple):
    """Sequence i's is ``text[ends[i]:ends[i + 1]]``."""

    text: np.ndarray
    ends: np.ndarray
    longest: int

    @classmethod
    def of(cls, genome: Genome) -> "Names":
        names = [name.encode() for name in genome.names]
        return cls(padded(b"".join(names)), np.cumsum([0, *map(len, names)], dtype=np.int64), max(map(len, names)))


def room(scratch: Scratch, name: str, size: int) -> np.ndarray:
    return scratch.array(f"writing {name}", size + SLACK)


def padded(text: bytes) -> np.ndarray:
    """A wide move may read past its end."""
    return np.frombuffer(text + bytes(SLACK), np.uint8)[: len(text)]


def frozen(array: np.ndarray) -> np.ndarray:
    """Numba would compile once for arrays that can be written and once for those that cannot."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
