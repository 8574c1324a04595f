"""A reference with its seed tables, and the folder that stores them."""

import contextlib
import dataclasses
import functools
import json
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from isal import isal_zlib

from gpubio.align.data.genome import Genome, bases_of
from gpubio.align.data.seed_tables import DeviceIndex, Seeding, SeedTable
from gpubio.runtime import VERSION, checks
from gpubio.runtime.compute.devices import Device, DeviceArray
from gpubio.runtime.errors import Cancelled, InputError, byte_size, counted, quoted
from gpubio.runtime.files import inputs, side_files, stored
from gpubio.runtime.files.atomic import PARTIAL, move_together, scratch_in
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.jobs.job import Job

if TYPE_CHECKING:
    import pandas as pd

INDEX_VERSION = 2
ABOUT_FILE = stored.INDEX_FILE
WORKING_BYTES = {"cpu": 2**28, "gpu": 2**30}
"""The memory that aligning needs beside the index, on each kind of device."""
_GENOME_ARRAYS = ("lengths", "starts", "planes", "ambiguous")
_FILES = {
    ABOUT_FILE,
    *(f"{name}.npy" for name in _GENOME_ARRAYS),
    *(f"table{label}_{name}.npy" for label in (0, 1, "_alt") for name in ("bases", "heads", "entries")),
}


@dataclass(frozen=True, eq=False, repr=False)
class Index:
    """A reference and its seed tables, from ``build_index`` or ``open_index``.

    After its first use on a GPU, it stays in that card's memory until it is deleted.
    """

    _genome: Genome
    _tables: list[SeedTable]
    """The seeds of the primary assembly: the main table, and any short seeds."""
    _alt_tables: list[SeedTable] = field(default_factory=list)
    """The one table of the ALT contigs, if there are any. Their many copies of a seed must not crowd out the others."""
    _may_add_short_seeds: bool = True
    _source_stamp: list[int] | None = None
    """The size and the time of change of the file that was indexed."""
    _damage_check: Future[None] | None = None
    """The check of a stored index, which may still be under way. It raises ``InputError`` for damage."""
    _added_tables: list[SeedTable] = field(default_factory=list)
    _planes_on: dict[str, DeviceArray] = field(default_factory=dict)
    _tables_on: dict[tuple[str, Seeding, bool], SeedTable] = field(default_factory=dict)
    """These two hold the copies on each device. They are shared with the result of ``_for_short_reads``."""

    @property
    def bisulfite(self) -> bool:
        """Whether the seeds are those for bisulfite reads."""
        return self._tables[0].seeding.bisulfite

    @property
    def notes(self) -> list[str]:
        """What was assumed while the reference was read."""
        return list(self._genome.notes)

    @property
    def nbytes(self) -> int:
        """The size of the bases and the seed tables."""
        return sum(array.nbytes for array in self._arrays().values())

    @functools.cached_property
    def sequences(self) -> "pd.DataFrame":
        """A row for each reference sequence: its name, length and MD5."""
        import pandas as pd

        genome = self._genome
        return pd.DataFrame({"sequence": genome.names, "length": genome.lengths, "md5": genome.md5s})

    def bases(self, sequence: str, start: int = 1, end: int | None = None) -> str:
        """Return a stretch of a sequence, in capitals. Positions count from 1 and include both ends."""
        if sequence not in self._numbers:
            raise InputError(f"There is no sequence {quoted(sequence)} in {self._genome.name}.")
        number = self._numbers[sequence]
        length = int(self._genome.lengths[number])
        start = checks.whole_number("start", start, 1, length)
        end = length if end is None else checks.whole_number("end", end, start, length)
        self._require_sound()
        return bases_of(self._genome, number, start - 1, end)

    def save(self, folder: AnyPath) -> Path:
        """Store the index in a folder. An earlier index there is replaced once this one is complete."""
        target = check_destination(folder, self.nbytes)
        self._require_sound()
        genome = self._genome
        about = {
            "format_version": INDEX_VERSION,
            "gpubio_version": VERSION,
            "tables": [table.seeding._asdict() | {"bits": table.bits} for table in self._tables],
            "alt_contigs": genome.alt_contigs,
            "alt_table_bits": [table.bits for table in self._alt_tables],
            "source_stamp": self._source_stamp,
            "may_add_short_seeds": self._may_add_short_seeds,
            "name": genome.name,
            "sha256": genome.sha256,
            "notes": genome.notes,
            "names": genome.names,
            "md5s": genome.md5s,
            "checksum": checksum_of(genome),
        }
        is_new = not target.exists()
        with scratch_in(target.parent if is_new else target, target=target) as draft:
            draft.mkdir()
            for name, array in self._arrays().items():
                np.save(draft / f"{name}.npy", array, allow_pickle=False)
            (draft / ABOUT_FILE).write_text(json.dumps(about), encoding="utf-8")
            if is_new:
                draft.rename(target)
            else:
                earlier = [path.name for path in target.glob("table*.npy")]
                move_together(draft, [*(f"{name}.npy" for name in self._arrays()), ABOUT_FILE], earlier)
        return target

    def __repr__(self) -> str:
        genome = self._genome
        kind = "A bisulfite index" if self.bisulfite else "An index"
        size = f"{counted(len(genome.names), 'sequence')}, {counted(int(genome.lengths.sum()), 'base')}"
        size += f", {counted(len(genome.alt_contigs), 'ALT contig')}" * bool(genome.alt_contigs)
        return f"{kind} of {genome.name}: {size}, {len(self._tables[0].entries):,} seeds, {byte_size(self.nbytes)}"

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self._genome.names)}

    def _require_sound(self) -> None:
        if self._damage_check:
            self._damage_check.result()

    def _fail_if_found_damaged(self) -> None:
        if self._damage_check and self._damage_check.done():
            self._damage_check.result()

    @contextlib.contextmanager
    def _sound_by_the_end(self) -> Iterator[None]:
        """Let work go on beside the check. Damage also explains any error of that work."""
        try:
            yield
        except Cancelled:
            raise
        except Exception:
            self._require_sound()
            raise
        self._require_sound()

    def _for_short_reads(self) -> "Index":
        """Return this index with the short seeds that an earlier run added, if there are any."""
        if not self._added_tables:
            return self
        return dataclasses.replace(self, _tables=[self._tables[0], *self._added_tables])

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self._genome, name) for name in _GENOME_ARRAYS}
        for label, table in [*enumerate(self._tables), *(("_alt", table) for table in self._alt_tables)]:
            arrays |= {f"table{label}_{name}": array for name, array in table.arrays.items()}
        return arrays

    def _bytes_to_upload(self, device: Device) -> int:
        """Return the bytes that have yet to go to the device.

        The short seeds can stay on the host, and do not count.
        """
        is_there = device.kind == "gpu" and device.spec in self._planes_on
        tables = [self._tables[0], *self._alt_tables]
        return 0 if is_there else self._genome.planes.nbytes + sum(table.nbytes for table in tables)

    def _on_host(self) -> DeviceIndex:
        return DeviceIndex(self._genome.planes, self._tables + self._alt_tables)

    def _on(self, job: Job) -> DeviceIndex:
        """Return the arrays on the job's device. They are uploaded only once."""
        spec = job.device.spec
        tables = []
        if spec not in self._planes_on:
            self._planes_on[spec] = job.upload(self._genome.planes)
        on_host = self._on_host()
        for number, table in enumerate(on_host.tables):
            key = spec, table.seeding, number >= len(self._tables)
            if key not in self._tables_on:
                if table.seeding.is_short and not _has_room(job.device, table):
                    break
                arrays = {name: job.upload(array) for name, array in table.arrays.items()}
                self._tables_on[key] = table._replace(**arrays)
            tables.append(self._tables_on[key])
        job.device.synchronise()  # other streams will read it
        if job.device.kind == "gpu":  # only the CPU's kernels keep a damaged table's addresses within bounds
            self._require_sound()
        return DeviceIndex(self._planes_on[spec], tables, on_host if len(tables) < len(on_host.tables) else None)


def _has_room(device: Device, table: SeedTable) -> bool:
    return device.kind == "cpu" or table.nbytes + WORKING_BYTES["gpu"] <= device.free_memory()


def check_destination(folder: AnyPath, size: int = 0) -> Path:
    """Refuse a folder that holds anything but an index, or whose disk lacks ``size`` bytes. Returns its full path."""
    target = as_path(folder).resolve()
    is_folder = os.path.isdir(target)  # noqa: PTH112 - unlike pathlib, it takes a name that is too long
    with scratch_in(target if is_folder else target.parent, target=target) as probe:
        probe.touch()
        if target.exists():
            if not is_folder:
                raise InputError(f"{target} exists, and is not a folder. Choose another name.")
            names = [path.name for path in target.iterdir() if not path.match(PARTIAL)]
            side_files.require_free(target, names, _FILES if ABOUT_FILE in names else (), inputs.NONE)
        if size > shutil.disk_usage(target.parent).free:
            raise InputError(f"The index takes {byte_size(size)}, more than is free at {target}. Choose another disk.")
    return target


def checksum_of(genome: Genome) -> int:
    """Return a CRC of the bases. A changed base would pass every other check, and look like a variant."""
    return isal_zlib.crc32(genome.ambiguous.tobytes(), isal_zlib.crc32(genome.planes.data))
