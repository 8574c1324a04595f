"""A batch of parsed reads. Mates are neighbours: reads 2i and 2i + 1.

A fragment is a pair or a single read. In a batch with pairs, a single read is followed by a placeholder, which has
neither a name nor bases and gets no record.
"""

from typing import NamedTuple

import numpy as np

LONGEST_NAME = 254  # SAM's limit

FIELDS = np.dtype([(name, "i4") for name in ("name", "name_length", "bases", "qualities", "long_length")])
"""Where a read's fields start in the text. ``name`` is the QNAME, and ``qualities`` is -1 if there are none.

A read that is too long for the kernels has only its start in the batch, and its true length in ``long_length``.
That start serves for the insert size and the kind of library.
"""


class Reads(NamedTuple):
    text: np.ndarray
    """The input as uint8, with 64 spare bytes at each end. A read's bases are on one line, in either case."""
    fields: np.ndarray
    lengths: np.ndarray
    """The number of bases in each read, as int32. It may be 0."""
    name_hashes: np.ndarray
    """A uint64 hash of each QNAME, which breaks ties between equally good places."""
    planes: np.ndarray
    """The bit planes of both strands. Those of a read start at row (2 x read + strand) x ``rows``.

    Strand 1 is the reverse complement. Past a read's end all planes are 0, and one spare row follows the last.
    """
    rows: int
    """The rows of planes for one strand. They are enough for the batch's longest read, and at least 1."""
    paired: bool

    @property
    def fragments(self) -> int:
        """The number of pairs and single reads."""
        return len(self.lengths) >> self.paired

    def are_single(self) -> np.ndarray:
        """Return whether each read lacks a mate. Placeholders count as single."""
        if not self.paired:
            return np.ones(len(self.lengths), np.bool_)
        return np.repeat(self.fields["name_length"][1::2] == 0, 2)

    def part(self, first: int, last: int) -> "Reads":
        """Return a range of the fragments, without copying."""
        own = slice(first << self.paired, last << self.paired)
        planes = self.planes[2 * own.start * self.rows : 2 * own.stop * self.rows + 1]
        return Reads(
            self.text, self.fields[own], self.lengths[own], self.name_hashes[own], planes, self.rows, self.paired
        )
