"""A batch of reads, as places in their text and as planes. Mates are neighbours: reads 2i and 2i + 1.

A single read among pairs is followed by a placeholder, which has neither a name nor bases and gets no record.
"""

from typing import NamedTuple

import numpy as np

LONGEST_READ = 1000
LONGEST_NAME = 254  # SAM's limit

FIELDS = np.dtype([("name", "i4"), ("name_length", "i4"), ("bases", "i4"), ("qualities", "i4")], align=True)
"""Where in the text they start. ``name`` is the QNAME, equal for mates; ``qualities`` is -1 if there are none."""


class Reads(NamedTuple):
    text: np.ndarray
    """uint8, with 64 bytes to spare at each end. A read's bases are on one line: letters of any case, or '.'."""
    fields: np.ndarray
    lengths: np.ndarray
    """int32; 0 is allowed."""
    salts: np.ndarray
    """uint64: a hash of the QNAME, which breaks ties between places."""
    planes: np.ndarray
    """From row (2 x read + strand) x ``rows``; strand 1 is the reverse complement. Past a read's end all planes are 0,
    and one spare row follows the last."""
    rows: int
    """Enough for the batch's longest read, and at least 1."""
    paired: bool

    @property
    def fragments(self) -> int:
        """Pairs, or single reads."""
        return len(self.lengths) >> self.paired

    def are_single(self) -> np.ndarray:
        """By read, placeholders included."""
        if not self.paired:
            return np.ones(len(self.lengths), np.bool_)
        return np.repeat(self.fields["name_length"][1::2] == 0, 2)

    def part(self, first: int, last: int) -> "Reads":
        """Of a range of fragments."""
        own = slice(first << self.paired, last << self.paired)
        planes = self.planes[2 * own.start * self.rows : 2 * own.stop * self.rows + 1]
        return Reads(self.text, self.fields[own], self.lengths[own], self.salts[own], planes, self.rows, self.paired)
