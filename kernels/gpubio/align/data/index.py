"""A reference with its seed tables, and the folder that stores them."""

import dataclasses
import functools
import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpubio.align import sizing
from gpubio.align.backend import Reference
from gpubio.align.data.genome import Genome
from gpubio.align.data.planes import PLANES
from gpubio.align.data.seed_tables import BLOCK_BITS, Seeding, Table
from gpubio.align.method.indexing import build_table
from gpubio.align.reading import stored_index
from gpubio.align.reading.reference import bases_of, read_genome
from gpubio.runtime import VERSION, checks, notes
from gpubio.runtime.compute.devices import Device, DeviceArray
from gpubio.runtime.errors import InputError, byte_size, counted, quoted
from gpubio.runtime.files import stored
from gpubio.runtime.files.atomic import PARTIAL, move_together, scratch_in
from gpubio.runtime.files.paths import AnyPath, as_path, is_path
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.progress import Progress

INDEX_VERSION = 1
ABOUT_FILE = stored.INDEX_FILE
_GENOME_ARRAYS = ("lengths", "starts", "planes", "ambiguous")


@dataclass(frozen=True, eq=False, repr=False)
class Index:
    """Made by ``build_index`` or ``open_index``. After its first use on a GPU it stays there, until it is deleted."""

    _genome: Genome
    _tables: list[Table]
    _may_add_short_seeds: bool = True
    _added_tables: list[Table] = field(default_factory=list)
    _planes_on: dict[str, DeviceArray] = field(default_factory=dict)
    _tables_on: dict[tuple[str, Seeding], Table] = field(default_factory=dict)
    """These two are by device, and are shared with the copy that has the added table."""

    @property
    def bisulfite(self) -> bool:
        return self._tables[0].seeding.bisulfite

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays().values())

    @functools.cached_property
    def sequences(self) -> pd.DataFrame:
        genome = self._genome
        return pd.DataFrame({"sequence": genome.names, "length": genome.lengths, "md5": genome.md5s})

    def bases(self, sequence: str, start: int = 1, end: int | None = None) -> str:
        """In capitals. Positions count from 1 and include both ends."""
        if sequence not in self._numbers:
            raise InputError(f"There is no sequence {quoted(sequence)} in {self._genome.name}.")
        length = int(self._genome.lengths[number := self._numbers[sequence]])
        start = checks.whole_number("start", start, 1, length)
        end = length if end is None else checks.whole_number("end", end, start, length)
        return bases_of(self._genome, number, start - 1, end)

    def save(self, folder: AnyPath) -> Path:
        """An earlier index of that name is replaced, once this one is complete."""
        target = check_destination(folder, self.nbytes)
        genome = self._genome
        about = {"format_version": INDEX_VERSION, "gpubio_version": VERSION}
        about |= {"tables": [table.seeding._asdict() | {"bits": table.bits} for table in self._tables]}
        about |= {"may_add_short_seeds": self._may_add_short_seeds}
        about |= {name: getattr(genome, name) for name in ("name", "sha256", "notes", "names", "md5s")}
        about |= {"checksum": stored_index.checksum_of(genome)}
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
        return f"{kind} of {genome.name}: {size}, {len(self._tables[0].entries):,} seeds, {byte_size(self.nbytes)}"

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self._genome.names)}

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self._genome, name) for name in _GENOME_ARRAYS}
        for number, table in enumerate(self._tables):
            arrays |= {f"table{number}_{name}": array for name, array in table.arrays.items()}
        return arrays

    def _bytes_to_upload(self, device: Device) -> int:
        """What must yet go to the device. The short seeds need not."""
        is_there = device.kind == "gpu" and device.spec in self._planes_on
        return 0 if is_there else self._genome.planes.nbytes + self._tables[0].nbytes

    def _on(self, job: Job) -> Reference:
        spec = job.device.spec
        tables = []
        if spec not in self._planes_on:
            self._planes_on[spec] = job.upload(self._genome.planes)
        for table in self._tables:
            if (spec, table.seeding) not in self._tables_on:
                if table.seeding.is_fine and not _has_room(job.device, table):
                    break
                arrays = {name: job.upload(array) for name, array in table.arrays.items()}
                self._tables_on[spec, table.seeding] = table._replace(**arrays)
            tables.append(self._tables_on[spec, table.seeding])
        job.device.synchronise()  # other streams will read it
        on_host = Reference(self._genome.planes, self._tables) if len(tables) < len(self._tables) else None
        return Reference(self._planes_on[spec], tables, on_host)


def _has_room(device: Device, table: Table) -> bool:
    return device.kind == "cpu" or table.nbytes + sizing.WORKING_BYTES["gpu"] <= device.free_memory()


def build_index(
    reference: Any,
    *,
    bisulfite: bool = False,
    sparse: bool = False,
    sensitive: bool | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = True,
    allow_long: bool = False,
) -> Index:
    """Index a reference for ``map_reads``. The result is the same on any device; ``save`` stores it.

    Args:
        reference: A FASTA file, or a mapping of names to sequences.
        bisulfite: Make the seeds for bisulfite reads, which doubles their number.
        sparse: Keep under half as many seeds, for genomes that would not fit otherwise.
        sensitive: Add the table of short seeds that finds short and noisy reads. By default it is built for up to
            268 million bases, and otherwise by ``map_reads`` if the reads are short. With False it never is.
    """
    choices = checks.flag("bisulfite", bisulfite), checks.flag("sparse", sparse)
    sensitive = None if sensitive is None else checks.flag("sensitive", sensitive)
    with Job(device, threads, progress) as job:
        with job.stage("reading the reference"):
            genome = read_genome(job, reference)
        index = index_of(job, genome, sizing.seedings(genome.places, *choices, sensitive), allow_long)
    notes.issue_warnings(genome.notes)
    return dataclasses.replace(index, _may_add_short_seeds=sensitive is not False)


def index_of(job: Job, genome: Genome, seedings: list[Seeding], allow_long: bool) -> Index:
    sizing.admit_index(job, genome.places, seedings, allow_long)
    planes = job.upload(genome.planes)
    tables = []
    for seeding in seedings:
        with job.stage("indexing short seeds" if seeding.is_fine else "indexing"):
            tables.append(build_table(job, planes, seeding))
    del planes
    job.device.return_spare_memory()
    return Index(genome, tables)


def is_stored_index(source: object) -> bool:
    try:
        return is_path(source) and as_path(source).is_dir()
    except OSError:  # text that is too long for a path
        return False


def open_index(folder: AnyPath) -> Index:
    """It is checked for damage. Its arrays are mapped, not copied, so processes share them."""
    source = as_path(folder)
    stored.require_kind(source, ABOUT_FILE, "Give the FASTA file, or index it.")
    with stored.reporting_damage(f"The index in {source}", "Restore it, or build it again."):
        about = stored.read_json(source / ABOUT_FILE)
        if about["format_version"] > INDEX_VERSION:
            raise InputError(f"{source} was saved by gpubio {quoted(about['gpubio_version'])}. Upgrade to read it.")
        return _restored(source, about)


def _restored(source: Path, about: dict[str, Any]) -> Index:
    def mapped(name: str, dtype: type, *shape: int) -> np.ndarray:
        array = stored.mapped_array(source / f"{name}.npy")
        if array.dtype != dtype or not array.flags.c_contiguous or array.reshape(shape).shape != array.shape:
            raise ValueError(f"{name}.npy is not what was saved")
        return array

    count = len(about["names"])
    tables: list[Table] = []
    arrays: dict[str, Any] = {name: mapped(name, np.int64, count) for name in ("lengths", "starts")}
    arrays |= {"planes": mapped("planes", np.uint64, -1, PLANES), "ambiguous": mapped("ambiguous", np.int64, -1, 3)}
    genome = Genome(**{part.name: (about | arrays)[part.name] for part in dataclasses.fields(Genome)})
    stored_index.check_genome(genome, about.get("checksum"))
    for number, table in enumerate(about["tables"]):
        seeding = Seeding._make(table[name] for name in Seeding._fields)
        bits = table["bits"]
        is_bisulfite = tables[0].seeding.bisulfite if tables else seeding.bisulfite
        stored_index.check_seeding(seeding, bits, is_main=not tables, is_bisulfite=is_bisulfite)
        slots = 2**bits
        bases = mapped(f"table{number}_bases", np.int64, (slots >> BLOCK_BITS) + 1)
        heads = mapped(f"table{number}_heads", np.uint32, slots + 1)
        entries = mapped(f"table{number}_entries", np.uint64, int(bases[-1]) + int(heads[-1]))
        tables.append(Table(seeding, bits, bases, heads, entries))
        stored_index.check_table(tables[-1], genome.places)
    return Index(genome, [tables[0], *tables[1:]], about.get("may_add_short_seeds") is not False)


def check_destination(folder: AnyPath, size: int = 0) -> Path:
    """Refuse to replace anything but an index or an empty folder."""
    target = as_path(folder).resolve()
    is_folder = os.path.isdir(target)  # noqa: PTH112 - unlike pathlib, it takes a name that is too long
    with scratch_in(target if is_folder else target.parent, target=target) as probe:
        probe.touch()
        if target.exists():
            names = [path.name for path in target.iterdir() if not path.match(PARTIAL)] if is_folder else [""]
            ours = {ABOUT_FILE, *(f"{name}.npy" for name in _GENOME_ARRAYS)}
            ours |= {f"table{number}_{name}.npy" for number in (0, 1) for name in ("bases", "heads", "entries")}
            if names and not (ABOUT_FILE in names and ours.issuperset(names)):
                raise InputError(f"{target} exists, and holds more than a gpubio index. Choose another name.")
        if size > shutil.disk_usage(target.parent).free:
            raise InputError(f"The index takes {byte_size(size)}, more than is free at {target}. Choose another disk.")
    return target
