"""Opening a stored index.

Its shapes are checked at once. The check of its whole content can run beside the work, and must pass before a result is
given out. The checks raise ValueError.
"""

import dataclasses
import functools
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from gpubio.align.data.genome import MARGIN, MOST_PLACES, SPACER, Genome, rows_for, starts_of
from gpubio.align.data.index import ABOUT_FILE, INDEX_VERSION, Index, checksum_of
from gpubio.align.data.planes import HIGH, LOW, PLANES, UNKNOWN
from gpubio.align.data.seed_tables import BLOCK_BITS, LOCATION_BITS, Seeding, SeedTable
from gpubio.align.reading.beside_reference import index_beside, sha256_of, source_file, stamp_of
from gpubio.align.reading.reference import check_sequences
from gpubio.runtime.compute import host
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files import stored
from gpubio.runtime.files.paths import AnyPath, as_path, is_path

AT_ONCE = 2**17  # entries, which then stay in the cache
MOST_THREADS = 8


def check_genome(genome: Genome) -> None:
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
    if any((~rows[:, [LOW, UNKNOWN]]).any() for rows in spacers):
        raise ValueError("its bases have changed")
    alt_contigs = list(genome.alt_contigs)
    if alt_contigs != sorted(set(range(len(genome.names))).intersection(alt_contigs)):
        raise ValueError("its ALT contigs are not among its sequences")


def check_content(index: Index, checksum: int | None) -> None:
    genome = index._genome
    is_lettered = checksum is not None or not (genome.planes[:, HIGH] & genome.planes[:, UNKNOWN]).any()
    if not is_lettered or checksum not in (None, checksum_of(genome)):
        raise ValueError("its bases have changed")
    for table in index._tables + index._alt_tables:
        check_table(table, genome.places)


def check_seeding(seeding: Seeding, bits: int, *, is_main: bool, is_bisulfite: bool) -> None:
    """Refuse a kind of seed that no release has written.

    Seeds of another length than the table's would find nothing.
    """
    shapes = (
        [Seeding.main(bool(is_bisulfite), sparse) for sparse in (False, True)]
        if is_main
        else [Seeding.short(bool(is_bisulfite), places) for places in (0, MOST_PLACES)]
    )
    if seeding not in shapes or list(map(type, (bits, *seeding))) != [int, int, int, int, bool] or not 0 < bits <= 40:
        raise ValueError("its seeds are impossible")


def check_table(table: SeedTable, places: int) -> None:
    is_valid = functools.partial(_is_valid, table, places)
    threads = min(MOST_THREADS, host.usable_cores(), len(table.entries) // AT_ONCE + 1)
    with ThreadPoolExecutor(threads) as pool:
        if not all(pool.map(is_valid, range(threads), [threads] * threads)):
            raise ValueError("its seeds lead outside its bases")


def _is_valid(table: SeedTable, places: int, share: int, shares: int) -> bool:
    """Check one thread's share of a table: its locations must lie in the genome, and its buckets must be in order."""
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


def is_stored_index(source: object) -> bool:
    try:
        return is_path(source) and as_path(source).is_dir()
    except OSError:  # text that is too long for a path
        return False


def open_index(folder: AnyPath) -> Index:
    """Open an index that was saved, and check it for damage.

    Its arrays are mapped from their files rather than copied, so several processes share their memory.
    """
    index = open_while_checking(folder)
    index._require_sound()
    return index


def open_while_checking(folder: AnyPath) -> Index:
    """Return an index as soon as its shapes are checked. Its ``_require_sound`` waits for the rest."""
    source = as_path(folder)
    stored.require_kind(source, ABOUT_FILE, "Give the FASTA file, or index it.")
    reporting = functools.partial(stored.reporting_damage, f"The index in {source}", "Restore it, or build it again.")
    with reporting():
        about = stored.read_json(source / ABOUT_FILE)
        if about["format_version"] > INDEX_VERSION:
            raise InputError(f"{source} was saved by gpubio {quoted(about['gpubio_version'])}. Upgrade to read it.")
        index = _restored(source, about)

    def check() -> None:
        with reporting():
            check_content(index, about.get("checksum"))

    checker = ThreadPoolExecutor(1, thread_name_prefix="gpubio-index")
    checked = dataclasses.replace(index, _damage_check=checker.submit(check))
    checker.shutdown(wait=False)
    return checked


def current_index_of(reference: object) -> tuple[Index | None, list[str]]:
    """Return the index that lies beside a reference's file, unless that file has changed since; and a note."""
    folder = index_beside(reference)
    file = source_file(reference)
    if folder is None or file is None:
        return None, []
    index = open_while_checking(folder)
    if index._source_stamp == stamp_of(file) or index._genome.sha256 == sha256_of(file):
        return index, [f"The index in {folder.name} was used."]
    return None, [f"{file.name} has changed since {folder.name} was made, so it was indexed anew for this run."]


def _restored(source: Path, about: dict[str, Any]) -> Index:
    def mapped(name: str, dtype: type, *shape: int) -> np.ndarray:
        array = stored.mapped_array(source / f"{name}.npy")
        if array.dtype != dtype or not array.flags.c_contiguous or array.reshape(shape).shape != array.shape:
            raise ValueError(f"{name}.npy is not what was saved")
        return array

    def table_of(label: object, seeding: Seeding, bits: int) -> SeedTable:
        slots = 2**bits
        bases = mapped(f"table{label}_bases", np.int64, (slots >> BLOCK_BITS) + 1)
        heads = mapped(f"table{label}_heads", np.uint32, slots + 1)
        entries = mapped(f"table{label}_entries", np.uint64, int(bases[-1]) + int(heads[-1]))
        return SeedTable(seeding, bits, bases, heads, entries)

    count = len(about["names"])
    parts: dict[str, Any] = about | {name: mapped(name, np.int64, count) for name in ("lengths", "starts")}
    parts |= {"planes": mapped("planes", np.uint64, -1, PLANES), "ambiguous": mapped("ambiguous", np.int64, -1, 3)}
    parts["alt_contigs"] = tuple(about.get("alt_contigs", ()))
    genome = Genome(**{part.name: parts[part.name] for part in dataclasses.fields(Genome)})
    check_genome(genome)
    tables: list[SeedTable] = []
    for number, table in enumerate(about["tables"]):
        seeding = Seeding._make(table[name] for name in Seeding._fields)
        is_bisulfite = tables[0].seeding.bisulfite if tables else seeding.bisulfite
        check_seeding(seeding, table["bits"], is_main=not tables, is_bisulfite=is_bisulfite)
        tables.append(table_of(number, seeding, table["bits"]))
    main = tables[0].seeding
    alt_tables = []
    if genome.alt_contigs:
        [bits] = about["alt_table_bits"]
        check_seeding(main, bits, is_main=True, is_bisulfite=main.bisulfite)
        alt_tables.append(table_of("_alt", main, bits))
    return Index(genome, tables, alt_tables, about.get("may_add_short_seeds") is not False, about.get("source_stamp"))
