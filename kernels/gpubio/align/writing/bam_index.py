"""The BAI or CSI index of a sorted BAM file, collected while the file is written.

A chunk is a run of records that fall into the same bin. Its ends are virtual offsets, which are the offset of a BGZF
block in the file, times 2^16, plus an offset in what that block unpacks to.
"""

import itertools
import struct
from collections.abc import Iterator

import numpy as np

from gpubio.align.data.alignments import UNMAPPED
from gpubio.align.data.items import EXTENT
from gpubio.align.writing import bgzf, formats
from gpubio.align.writing.fields import address_of, get8, get16, get32, i64, read_only
from gpubio.runtime.compute.jit import kernel

LONGEST_FOR_BAI = 2**29

CHUNK = np.dtype(
    [(name, "i8") for name in ("begin", "end")]
    + [(name, "i4") for name in ("sequence", "bin", "last_window", "records", "unmapped")]
)
_COVERS_THE_REFERENCE = sum(1 << "MIDNSHP=X".index(operation) for operation in "MDN=X")
_BLOCK_SIZE_FIELD = 16


class BamIndex:
    def __init__(self, lengths: np.ndarray) -> None:
        self._lengths = lengths
        self._depth = formats.BAI_DEPTH
        while lengths.max() > 1 << formats.WINDOW_BITS + 3 * self._depth:
            self._depth += 1
        self.suffix = ".csi" if lengths.max() > LONGEST_FOR_BAI else ".bai"
        self._chunks = [np.empty(0, CHUNK)]

    def chunks_of(self, extents: np.ndarray, blocks: bytes | memoryview) -> np.ndarray:
        """Return the chunks of sorted records, of which each block has BLOCK_BYTES. Any thread may call it."""
        chunks = np.empty(len(extents), CHUNK)
        found = _find_chunks(chunks, extents, read_only(np.frombuffer(blocks, np.uint8)), self._depth)
        return chunks[:found].copy()

    def add(self, chunks: np.ndarray, file_offset: int) -> None:
        """Take the next chunks, whose blocks were written at this offset."""
        chunks["begin"] += file_offset << 16
        chunks["end"] += file_offset << 16
        self._chunks.append(chunks)

    def content(self) -> bytes:
        chunks = np.concatenate(self._chunks)
        is_placed = chunks["sequence"] >= 0
        unplaced = struct.pack("<Q", chunks["records"][~is_placed].sum())
        body = b"".join([struct.pack("<i", len(self._lengths)), *self._sequences(chunks[is_placed]), unplaced])
        if self.suffix == ".bai":
            return b"BAI\1" + body
        header = b"CSI\1" + struct.pack("<iii", formats.WINDOW_BITS, self._depth, 0)
        return bgzf.compress(header + body, 1) + bgzf.END_OF_FILE

    def _sequences(self, chunks: np.ndarray) -> Iterator[bytes]:
        is_bai = self.suffix == ".bai"
        bounds = np.searchsorted(chunks["sequence"], np.arange(len(self._lengths) + 1))
        for first, last in itertools.pairwise(bounds.tolist()):
            if first == last:
                yield bytes(8 if is_bai else 4)
                continue
            own = chunks[first:last]
            windows = _linear_index(own)
            bins = list(_bins(own))
            unmapped = own["unmapped"].sum()
            totals = np.array([[own["begin"][0], own["end"][-1]], [own["records"].sum() - unmapped, unmapped]], "<i8")
            pseudo_bin = _first_bin_of(self._depth + 1) + 1
            yield struct.pack("<i", len(bins) + 1)
            for number, ends in [*bins, (pseudo_bin, totals)]:
                if is_bai:
                    yield struct.pack("<Ii", number, len(ends))
                else:
                    offset = 0 if number == pseudo_bin else windows[self._first_window_of(number)]
                    yield struct.pack("<IQi", number, offset, len(ends))
                yield ends.tobytes()
            if is_bai:
                yield struct.pack("<i", len(windows)) + windows.tobytes()

    def _first_window_of(self, number: int) -> int:
        level = self._depth
        while number < _first_bin_of(level):
            level -= 1
        return number - _first_bin_of(level) << 3 * (self._depth - level)


def _first_bin_of(level: int) -> int:
    return (8**level - 1) // 7


def _linear_index(chunks: np.ndarray) -> np.ndarray:
    """For each window of one sequence, return an offset before which no record reaches it or any later window."""
    windows = np.full(chunks["last_window"].max() + 1, np.iinfo(np.int64).max, "<i8")
    np.minimum.at(windows, chunks["last_window"], chunks["begin"])
    return np.minimum.accumulate(windows[::-1])[::-1]


def _bins(chunks: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each bin of one sequence with its chunks' ends. Chunks that touch the same block become one."""
    chunks = chunks[np.argsort(chunks["bin"], kind="stable")]
    numbers = chunks["bin"]
    is_apart = (numbers[1:] != numbers[:-1]) | (chunks["begin"][1:] >> 16 > chunks["end"][:-1] >> 16)
    opens = np.append(True, is_apart)
    ends = np.column_stack([chunks["begin"][opens], chunks["end"][np.append(is_apart, True)]]).astype("<i8")
    numbers, firsts = np.unique(numbers[opens], return_index=True)
    for number, (first, last) in zip(numbers.tolist(), itertools.pairwise([*firsts.tolist(), len(ends)]), strict=True):
        yield number, ends[first:last]


def extents_of(records: np.ndarray, count: int) -> np.ndarray:
    """Return the EXTENT of each of the first BAM records."""
    extents = np.empty(count, EXTENT)
    _find_extents(extents, records)
    return extents


@kernel
def _find_extents(extents: np.ndarray, records: np.ndarray) -> None:
    at = address_of(records)
    for row in range(len(extents)):
        span = 0
        cigar = at + formats.NAME + get8(at + formats.NAME_LENGTH)
        for operation in range(cigar, cigar + 4 * get16(at + formats.OPERATIONS), 4):
            span += (get32(operation) >> 4) * (_COVERS_THE_REFERENCE >> (get32(operation) & 15) & 1)
        extent = extents[row]
        extent["sequence"] = get32(at + formats.SEQUENCE)
        extent["position"] = get32(at + formats.POSITION)
        extent["span"] = span
        extent["is_unmapped"] = get16(at + formats.FLAG) & UNMAPPED != 0
        extent["size"] = 4 + get32(at)
        at += 4 + get32(at)


@kernel
def _find_chunks(chunks: np.ndarray, extents: np.ndarray, blocks: np.ndarray, depth: int) -> int:
    """``chunks`` has a row for each record. Returns the number of rows that were needed."""
    found = 0
    block = 0  # the offset of the block in which the record starts
    in_block = 0
    for row in range(len(extents)):
        extent = extents[row]
        sequence = extent["sequence"]
        first = max(0, i64(extent["position"]))
        last = first + max(extent["span"], 1) - 1
        number = formats.bin_of(first, last, i64(depth))
        if not found or chunks[found - 1]["sequence"] != sequence or chunks[found - 1]["bin"] != number:
            chunk = chunks[found]
            chunk["begin"] = block << 16 | in_block
            chunk["sequence"] = sequence
            chunk["bin"] = number
            chunk["last_window"] = 0
            chunk["records"] = 0
            chunk["unmapped"] = 0
            found += 1
        chunk = chunks[found - 1]
        chunk["last_window"] = max(chunk["last_window"], last >> formats.WINDOW_BITS)
        chunk["records"] += 1
        chunk["unmapped"] += extent["is_unmapped"]

        in_block += extent["size"]
        while in_block >= bgzf.BLOCK_BYTES:
            in_block -= bgzf.BLOCK_BYTES
            block += get16(address_of(blocks) + block + _BLOCK_SIZE_FIELD) + 1
        chunk["end"] = block << 16 | in_block
    if found:
        chunks[found - 1]["end"] = len(blocks) << 16
    return found
