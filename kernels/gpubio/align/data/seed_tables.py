"""Which k-mers are seeds, and the hash table that leads from a seed to its locations.

As in Arioc, it has two arrays. The top ``bits`` of a hash pick a slot of H, which says where that slot's bucket starts
in J. An entry of J holds the hash's next 24 bits, and below them a location of 40 bits: the place, and whether the
reverse complement was hashed. Each bucket is sorted.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpubio.align.options.alignment import AUTO, DIRECTIONAL, NON_DIRECTIONAL, PBAT
from gpubio.runtime import checks
from gpubio.runtime.compute.devices import DeviceArray

CHECK_BITS = 24
LOCATION_BITS = 40
BLOCK_BITS = 16  # slots that share a base
ENTRIES_PER_BUCKET = 4

# A view is the form in which a k-mer is hashed: the lesser of its two strands (CANONICAL), its own strand after C to T
# (TOP), or its reverse complement after C to T (BOTTOM).
CANONICAL, TOP, BOTTOM = range(3)


class Seeding(NamedTuple):
    """Which k-mers are seeds.

    They are open syncmers: k-mers whose middle s-mer has the lowest hash of all their s-mers.

    With s = k, every k-mer is a seed.
    """

    k: int
    s: int
    step: int
    """Only places that are multiples of this give seeds for the table."""
    bisulfite: bool

    @classmethod
    def main(cls, bisulfite: bool, sparse: bool) -> "Seeding":
        """Return the seeds that every read is looked up with."""
        k, s = (23, 13) if sparse else (21, 17)
        return cls(k + 4 * bisulfite, s + 4 * bisulfite, 1, bisulfite)

    @classmethod
    def short(cls, bisulfite: bool, places: int) -> "Seeding":
        """Return the short seeds, for the last pass.

        With k = 16 they find every exact match of 19 bases, as BWA-MEM does.

        Up to 2^32 places, a 16-mer meets about one entry by chance, which is far below the cap on its locations.
        """
        k = (16 if places <= 2**32 else 18) + 4 * bisulfite
        return cls(k, k, 4, bisulfite)

    @property
    def is_short(self) -> bool:
        return self.s == self.k

    @property
    def views(self) -> int:
        """The views in which the reference is seeded, with a bit for each."""
        return 1 << TOP | 1 << BOTTOM if self.bisulfite else 1 << CANONICAL

    def expected_entries(self, places: int) -> int:
        return places * self.views.bit_count() // (self.step * (self.k - self.s + 1))

    def bits(self, places: int) -> int:
        """Return how many bits of a hash pick its slot."""
        return math.ceil(math.log2(max(16, self.expected_entries(places) / ENTRIES_PER_BUCKET)))

    def expected_bytes(self, places: int) -> int:
        return 8 * self.expected_entries(places) + 4 * 2 ** self.bits(places)


class SeedTable(NamedTuple):
    seeding: Seeding
    bits: int
    bases: DeviceArray
    """An int64 offset for each block of ``heads``, which then need only 32 bits however long J is."""
    heads: DeviceArray
    """H, as uint32. It has one more item, for the end of the last bucket."""
    entries: DeviceArray
    """J, as uint64."""

    @property
    def arrays(self) -> dict[str, Any]:
        return {"bases": self.bases, "heads": self.heads, "entries": self.entries}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())


def empty_heads(bits: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((2**bits >> BLOCK_BITS) + 1, np.int64), np.empty(2**bits + 1, np.uint32)


# The views of each mate. A read of the converted strand is hashed as it is, and a read of its copy is reversed first.
_VIEWS = {
    None: (1 << CANONICAL, 1 << CANONICAL),
    DIRECTIONAL: (1 << TOP, 1 << BOTTOM),
    PBAT: (1 << BOTTOM, 1 << TOP),
    NON_DIRECTIONAL: (1 << TOP | 1 << BOTTOM, 1 << TOP | 1 << BOTTOM),
    AUTO: (1 << TOP | 1 << BOTTOM, 1 << TOP | 1 << BOTTOM),
}
CONVERSIONS = ("CT", "GA")


def conversion_of(name: str | None) -> int:
    """Return the code of a conversion that is named as in Bismark's XG tag, or 0 for None."""
    allowed = [conversion.lower() for conversion in CONVERSIONS]
    return 0 if name is None else 1 + allowed.index(checks.choice("conversion", name, allowed))


def views_of(library: str | None, paired: bool) -> tuple[int, int]:
    """Return the views in which even and odd reads are seeded, with a bit for each view."""
    return _VIEWS[library][0], _VIEWS[library][paired]


def views_of_single_reads(library: str | None, among_pairs: bool) -> int:
    """Return the views of single reads. Among pairs, such a read may have been either mate."""
    first, second = views_of(library, among_pairs)
    return first | second


class SeedPass(NamedTuple):
    """One round of looking seeds up. A read's rarest seeds go first, until MOST_LOCATIONS are reached."""

    table: int
    """0 for the main table. Any short seeds follow it, and then any table of the ALT contigs."""
    cap: int
    """The most locations that are tried for one seed."""
    samples: bool
    """Whether a seed with more locations gives an even sample of them. Otherwise it is skipped."""
    views: tuple[int, int]
    """The views in which even and odd reads are seeded, with a bit for each view."""


class DeviceIndex(NamedTuple):
    """The arrays of an index, in the memory of the device that aligns."""

    planes: DeviceArray
    tables: list[SeedTable]
    on_host: "DeviceIndex | None" = None
    """The host's copy, if the device has no room for the short seeds. It serves all tables but the first."""
