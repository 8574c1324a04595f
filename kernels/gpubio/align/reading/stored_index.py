"""Checking a stored index, whose numbers the kernels use as addresses without looking. Damage is a ValueError."""

import functools
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from isal import isal_zlib

from gpubio.align.data.genome import MARGIN, MOST_PLACES, SPACER, Genome
from gpubio.align.data.planes import HIGH, LOW, UNKNOWN
from gpubio.align.data.seed_tables import BLOCK_BITS, LOCATION_BITS, Seeding, Table
from gpubio.align.reading.packing import rows_for
from gpubio.align.reading.reference import check_sequences, starts_of
from gpubio.runtime.compute import host

AT_ONCE = 2**17  # entries, which then stay in the cache
MOST_THREADS = 8


def checksum_of(genome: Genome) -> int:
    """A changed base would pass every other check, and show as a variant."""
    return isal_zlib.crc32(genome.ambiguous.tobytes(), isal_zlib.crc32(genome.planes.data))


def check_genome(genome: Genome, checksum: int | None) -> None:
    texts = genome.names, genome.md5s, genome.notes, [genome.name, genome.sha256]
    if not all(isinstance(part, list) and set(map(type, part)) <= {str} for part in texts):
        raise ValueError("its names are not text")
    check_sequences("its reference", genome.names, genome.lengths)
    if len(genome.md5s) != len(genome.names) or not all(map(re.compile("[0-9a-f]{32}").fullmatch, genome.md5s)):
        raise ValueError("its MD5s do not fit its sequences")
    starts = starts_of(genome.lengths)
    runs = genome.ambiguous
    if (
        genome.lengths.min() < 0
        or not np.array_equal(starts[:-1], genome.starts)
        or len(genome.planes) != rows_for(starts[-1] - SPACER)
        or (np.diff(runs[:, :2].ravel(), prepend=MARGIN, append=genome.places) < 0).any()
        or ((runs[:, 2] < ord("A")) | (runs[:, 2] > ord("Z"))).any()
    ):
        raise ValueError("its sequences do not fit its bases")
    spacers = [genome.planes[starts // 64 - row] for row in range(1, SPACER // 64 + 1)]
    is_lettered = checksum is not None or not (genome.planes[:, HIGH] & genome.planes[:, UNKNOWN]).any()
    if (
        not is_lettered
        or checksum not in (None, checksum_of(genome))
        or any((~rows[:, [LOW, UNKNOWN]]).any() for rows in spacers)
    ):
        raise ValueError("its bases have changed")


def check_seeding(seeding: Seeding, bits: int, *, is_main: bool, is_bisulfite: bool) -> None:
    """Seeds of another length than the table's would find nothing."""
    shapes = (
        [Seeding.main(bool(is_bisulfite), sparse) for sparse in (False, True)]
        if is_main
        else [Seeding.fine(bool(is_bisulfite), places) for places in (0, MOST_PLACES)]
    )
    if seeding not in shapes or list(map(type, (bits, *seeding))) != [int, int, int, int, bool] or not 0 < bits <= 40:
        raise ValueError("its seeds are impossible")


def check_table(table: Table, places: int) -> None:
    is_sound = functools.partial(_is_sound, table, places)
    threads = min(MOST_THREADS, host.usable_cores(), len(table.entries) // AT_ONCE + 1)
    with ThreadPoolExecutor(threads) as pool:
        if not all(pool.map(is_sound, range(threads), [threads] * threads)):
            raise ValueError("its seeds lead outside its bases")


def _is_sound(table: Table, places: int, share: int, shares: int) -> bool:
    for first in range(share * AT_ONCE, len(table.entries), shares * AT_ONCE):
        locations = table.entries[first : first + AT_ONCE] & np.uint64(2**LOCATION_BITS - 1)
        if locations.min() >> 1 < MARGIN or locations.max() >> 1 > places - MARGIN:
            return False
    for block in range(share, len(table.bases), shares):
        base = int(table.bases[block])
        after = block + 1 << BLOCK_BITS
        heads = table.heads[block << BLOCK_BITS : after]
        end = int(table.bases[block + 1]) + int(table.heads[after]) if after < len(table.heads) else len(table.entries)
        if base < 0 or base + int(heads[-1]) > end or (heads[1:] < heads[:-1]).any():
            return False
    return True
