"""The table of duplicates that Picard's MarkDuplicates writes and MultiQC reads.

An optical duplicate is a copy that lies next to another on the flow cell, so the sequencer made it and not the PCR.
Such copies are flagged like any other, but they say nothing about the size of the library.
"""

import itertools
import math

import numpy as np

from gpubio.align.data.alignments import FIRST
from gpubio.align.data.items import Part
from gpubio.align.writing import duplicates
from gpubio.align.writing.fields import get8, get64, i64
from gpubio.runtime import VERSION
from gpubio.runtime.compute.jit import exact_helper, kernel
from gpubio.runtime.files.output import Format

METRICS = Format("Picard's table of metrics", (".txt", ".metrics"))
COUNTS = 5
UNPAIRED, UNPAIRED_DUPLICATES, PAIRED, PAIRED_DUPLICATES, OPTICAL = range(COUNTS)
"""The places of the counts. All are of reads, except that of optical duplicates, which is of pairs."""

_COLON, _ZERO = b":0"
_SET, _TILE, _X, _Y = range(1, 5)  # the columns of a location, after its key


def count_part(part: Part, is_duplicate: np.ndarray, optical_distance: int, firsts: np.ndarray) -> np.ndarray:
    """Return a row of counts for each library. ``firsts`` has the first key of each, and then the end of the last."""
    counts = np.zeros((len(firsts) - 1, COUNTS), np.int64)
    for own, (first, last) in zip(counts, itertools.pairwise(np.searchsorted(part.keys, firsts)), strict=True):
        if last > first:
            locations = np.empty((last - first, _Y + 1), np.int64)
            signatures = part.keys[first:last], part.addresses[first:last], is_duplicate[first:last]
            locations = locations[: _count_and_locate(own, locations, *signatures)]
            own[OPTICAL] = _count_optical(locations[np.lexsort(locations.T[::-1])], optical_distance)
    return counts


def metrics_text(libraries: list[str], counts: np.ndarray, records: np.ndarray) -> str:
    """``records`` has the number of each library's primary records, and that of its others."""
    rows = [_row(name, own, *totals) for name, own, totals in zip(libraries, counts, records.tolist(), strict=True)]
    lines = [
        "## htsjdk.samtools.metrics.StringHeader",
        f"# gpubio {VERSION}",
        "",
        "## METRICS CLASS\tpicard.sam.DuplicationMetrics",
        "\t".join(rows[0]),
        *("\t".join(map(str, row.values())) for row, totals in zip(rows, records, strict=True) if totals.any()),
    ]
    return "\n".join(lines) + "\n\n"


def _row(library: str, counts: np.ndarray, reads: int, other_records: int) -> dict[str, object]:
    unpaired, unpaired_duplicates, paired, paired_duplicates, optical = counts.tolist()
    pairs = paired // 2
    duplicate_pairs = paired_duplicates // 2
    return {
        "LIBRARY": library,
        "UNPAIRED_READS_EXAMINED": unpaired,
        "READ_PAIRS_EXAMINED": pairs,
        "SECONDARY_OR_SUPPLEMENTARY_RDS": other_records,
        "UNMAPPED_READS": reads - unpaired - paired,
        "UNPAIRED_READ_DUPLICATES": unpaired_duplicates,
        "READ_PAIR_DUPLICATES": duplicate_pairs,
        "READ_PAIR_OPTICAL_DUPLICATES": optical,
        "PERCENT_DUPLICATION": f"{(unpaired_duplicates + paired_duplicates) / max(1, unpaired + paired):.6f}",
        "ESTIMATED_LIBRARY_SIZE": library_size(pairs - optical, pairs - duplicate_pairs) or "",
    }


def library_size(pairs: int, different: int) -> int | None:
    """Solve Lander and Waterman's equation for the molecules among which so many draws find so many different ones."""
    if not 0 < different < pairs:
        return None
    low = float(different)
    high = float(pairs) ** 2
    for _ in range(100):
        middle = (low + high) / 2
        if -middle * math.expm1(-pairs / middle) < different:
            low = middle
        else:
            high = middle
    return int(low)


@exact_helper
def _location_in(name: int) -> tuple[int, int, int]:
    """Return a hash of all that names an Illumina read's tile, and its x and y. x is -1 for any other kind of name."""
    colons = 0
    at = name
    while get8(at):
        colons += get8(at) == _COLON
        at += 1
    if colons not in (4, 6, 7):  # the eighth field is a UMI
        return 0, -1, 0
    tile = 0
    left = min(colons, 6) - 1
    at = name
    while left:
        tile = 1_000_003 * tile + get8(at)
        left -= get8(at) == _COLON
        at += 1
    x, at = _number_at(at)
    y, _ = _number_at(at + 1) if get8(at) == _COLON else (-1, 0)
    return tile, x if y >= 0 else -1, y


@exact_helper
def _number_at(start: int) -> tuple[int, int]:
    """Return the number that starts here, or -1, and the address after it."""
    number = 0
    at = start
    while 0 <= get8(at) - _ZERO <= 9 and at < start + 9:
        number = 10 * number + get8(at) - _ZERO
        at += 1
    return number if at > start else -1, at


@kernel
def _count_and_locate(
    counts: np.ndarray, locations: np.ndarray, keys: np.ndarray, addresses: np.ndarray, is_duplicate: np.ndarray
) -> int:
    """Count the reads, and list where the first mates lie that may have copies. Returns the number of those."""
    found = 0
    for item in range(len(keys)):
        group = get64(addresses[item] + duplicates.GROUP)
        if group == duplicates.ONLY_A_START:
            continue
        counts[PAIRED if group >= 0 else UNPAIRED] += 1
        counts[PAIRED_DUPLICATES if group >= 0 else UNPAIRED_DUPLICATES] += is_duplicate[item]
        shares_key = (item > 0 and keys[item - 1] == keys[item]) or (
            item + 1 < len(keys) and keys[item + 1] == keys[item]
        )
        if shares_key and group >= 0 and get8(addresses[item] + duplicates.FLAG) & FIRST:
            tile, x, y = _location_in(i64(addresses[item] + duplicates.NAME))
            if x >= 0:
                locations[found, 0] = keys[item]
                locations[found, _SET] = group
                locations[found, _TILE] = tile
                locations[found, _X] = x
                locations[found, _Y] = y
                found += 1
    return found


@exact_helper
def _root(parents: np.ndarray, item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


@kernel
def _count_optical(locations: np.ndarray, distance: int) -> int:
    """Join copies that lie close together into clusters. All but one of each cluster are optical duplicates."""
    parents = np.arange(len(locations))
    joined = 0
    for item in range(len(locations)):
        own = locations[item]
        for earlier in range(item - 1, -1, -1):
            other = locations[earlier]
            is_same_set = own[0] == other[0] and own[_SET] == other[_SET]
            if not is_same_set or own[_TILE] != other[_TILE] or own[_X] - other[_X] > distance:
                break
            if abs(own[_Y] - other[_Y]) <= distance and _root(parents, item) != _root(parents, earlier):
                parents[_root(parents, item)] = _root(parents, earlier)
                joined += 1
    return joined
