"""Which k-mers are seeds, and Arioc's two tables that lead from a seed's hash to its locations.

The top ``bits`` of a hash pick a slot of H, which says where its bucket starts in J. An entry of J is the hash's next
24 bits above a location of 40: the place, and whether the reverse complement was hashed. Buckets are sorted.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpubio.runtime import checks
from gpubio.runtime.compute.devices import DeviceArray

CHECK_BITS = 24
LOCATION_BITS = 40
BLOCK_BITS = 16  # slots that share a base
ENTRIES_PER_BUCKET = 4

# How a k-mer is seen: the lesser of its two strands, or after C to T on its own strand, or on the other.
CANONICAL, TOP, BOTTOM = range(3)


class Seeding(NamedTuple):
    """An open syncmer is a k-mer whose middle s-mer has the lowest hash. With s = k, that is every k-mer."""

    k: int
    s: int
    step: int
    """The reference gives seeds only at multiples of this."""
    bisulfite: bool

    @classmethod
    def main(cls, bisulfite: bool, sparse: bool) -> "Seeding":
        k, s = (23, 13) if sparse else (21, 17)
        return cls(k + 4 * bisulfite, s + 4 * bisulfite, 1, bisulfite)

    @classmethod
    def fine(cls, bisulfite: bool, places: int) -> "Seeding":
        """For the last pass. With k = 16 it finds every exact match of 19 bases, as BWA-MEM does.

        Up to 2^32 places a 16-mer meets about one entry by chance, which is far below the cap on its locations.
        """
        k = (16 if places <= 2**32 else 18) + 4 * bisulfite
        return cls(k, k, 4, bisulfite)

    @property
    def is_fine(self) -> bool:
        return self.s == self.k

    @property
    def views(self) -> int:
        """Of the reference, a bit for each."""
        return 1 << TOP | 1 << BOTTOM if self.bisulfite else 1 << CANONICAL

    def expected_entries(self, places: int) -> int:
        return places * self.views.bit_count() // (self.step * (self.k - self.s + 1))

    def bits(self, places: int) -> int:
        return math.ceil(math.log2(max(16, self.expected_entries(places) / ENTRIES_PER_BUCKET)))

    def expected_bytes(self, places: int) -> int:
        return 8 * self.expected_entries(places) + 4 * 2 ** self.bits(places)


class Table(NamedTuple):
    seeding: Seeding
    bits: int
    bases: DeviceArray
    """int64: added to each block of ``heads``, which then need only 32 bits however long J is."""
    heads: DeviceArray
    """H: uint32, with one more for the last bucket's end."""
    entries: DeviceArray
    """J: uint64."""

    @property
    def arrays(self) -> dict[str, Any]:
        return {"bases": self.bases, "heads": self.heads, "entries": self.entries}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())


def empty_heads(bits: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((2**bits >> BLOCK_BITS) + 1, np.int64), np.empty(2**bits + 1, np.uint32)


AUTO, DIRECTIONAL, PBAT, NON_DIRECTIONAL = KINDS = ("auto", "directional", "pbat", "non-directional")
# Of each mate. A read of the converted strand is seen as it is, and a read of its copy is turned round.
_VIEWS = {
    None: (1 << CANONICAL, 1 << CANONICAL),
    DIRECTIONAL: (1 << TOP, 1 << BOTTOM),
    PBAT: (1 << BOTTOM, 1 << TOP),
    NON_DIRECTIONAL: (1 << TOP | 1 << BOTTOM, 1 << TOP | 1 << BOTTOM),
    AUTO: (1 << TOP | 1 << BOTTOM, 1 << TOP | 1 << BOTTOM),
}
CONVERSIONS = ("CT", "GA")


def library_of(bisulfite: object) -> str | None:
    if bisulfite is None or isinstance(bisulfite, bool | np.bool_):
        return AUTO if bisulfite else None
    return checks.choice("bisulfite", bisulfite, KINDS)


def conversion_of(name: str | None) -> int:
    allowed = [conversion.lower() for conversion in CONVERSIONS]
    return 0 if name is None else 1 + allowed.index(checks.choice("conversion", name, allowed))


def views_of(library: str | None, paired: bool) -> tuple[int, int]:
    return _VIEWS[library][0], _VIEWS[library][paired]


def views_of_single_reads(library: str | None, among_pairs: bool) -> int:
    """A read that has lost its mate may be either of the two."""
    first, second = views_of(library, among_pairs)
    return first | second
