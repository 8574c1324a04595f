"""Simulated reads and their truth."""

import functools
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpubio.align.data.index import Index
from gpubio.align.data.reads import LONGEST_READ
from gpubio.align.examples.individual import CELL, TILE, Sequences, Traits, list_cpgs, list_variants
from gpubio.align.examples.sequencer import ORIGIN, ORIGINS, PLACE_1, PLACE_2, SIZE, START, Protocol, sequence_fragments
from gpubio.align.reading.reference import AnyReference
from gpubio.runtime import checks
from gpubio.runtime.compute import host
from gpubio.runtime.compute.randomness import random_keys, random_stream
from gpubio.runtime.errors import InputError, byte_size, counted
from gpubio.runtime.files import output
from gpubio.runtime.files.output import Format
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.progress import Progress

FASTQ = Format("FASTQ", (".fq", ".fastq"))
_BYTES_AT_ONCE = 2**24


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedReads:
    """The tables are made when first asked for, and their positions count from 1.

    A name such as ``007_2_+01200_-01450/1`` gives the pair, the sequence's number from 1, and each mate's strand and
    position.
    """

    reads: bytes
    """FASTQ of the first mates."""
    mates: bytes
    _sequences: Sequences
    _traits: Traits
    _protocol: Protocol
    _owners: np.ndarray
    _truth: np.ndarray

    def __repr__(self) -> str:
        kind = "bisulfite " if self._protocol.is_bisulfite else ""
        return f"<{counted(len(self._truth), f'simulated {kind}pair')} of {self._protocol.length} bases>"

    def write(self, path1: AnyPath, path2: AnyPath) -> None:
        """As two FASTQ files, compressed if their names end in .gz."""
        if as_path(path1).resolve() == as_path(path2).resolve():
            raise InputError(f"{path1} is given for both mates. Give two paths.")
        with output.opened(path1, FASTQ) as first, output.opened(path2, FASTQ) as second:
            for file, text in ((first, self.reads), (second, self.mates)):
                for start in range(0, len(text), _BYTES_AT_ONCE):
                    file.write(memoryview(text)[start : start + _BYTES_AT_ONCE])

    @functools.cached_property
    def truth(self) -> pd.DataFrame:
        """A row for each read, mates in turn: sequence, position (its leftmost), strand, and for bisulfite origin."""
        origins = self._truth[:, ORIGIN].astype(np.int8)
        table = {
            "sequence": self._named(self._owners.repeat(2)),
            "position": self._truth[:, [PLACE_1, PLACE_2]].ravel(),
            "strand": pd.Categorical.from_codes(
                (origins[:, None] & 1 ^ np.arange(2, dtype=np.int8)).ravel(), ["+", "-"]
            ),
        }
        if self._protocol.is_bisulfite:
            table["origin"] = pd.Categorical.from_codes(origins.repeat(2), ORIGINS)
        return pd.DataFrame(table)

    @functools.cached_property
    def variants(self) -> pd.DataFrame:
        """All that were planted, covered by reads or not: sequence, position, ref and alt, left-aligned as in VCF."""
        room = np.empty((TILE // CELL, 4), np.int64)
        rows = np.concatenate(
            [room[: list_variants(self._traits, *tile, room)].copy() for tile in self._sequences.tiles()]
        )
        return pd.DataFrame(
            {
                "sequence": self._named(rows[:, 0]),
                "position": rows[:, 1] + 1,
                "ref": _spelled(rows[:, 2]),
                "alt": _spelled(rows[:, 3]),
            }
        )

    @functools.cached_property
    def methylation(self) -> pd.DataFrame | None:
        """For bisulfite, each CpG of the reference: sequence, position of its C, and level (0 to 1) on both strands."""
        if not self._protocol.is_bisulfite:
            return None
        places = np.empty(TILE // 2, np.int64)
        levels = np.empty(TILE // 2, np.float32)
        parts = []
        for window, start, end in self._sequences.tiles():
            count = list_cpgs(self._traits, window, start, end, places, levels)
            parts.append((np.full(count, window.sequence, np.int32), places[:count] + 1, levels[:count].copy()))
        owners, positions, all_levels = map(np.concatenate, zip(*parts, strict=True))
        return pd.DataFrame({"sequence": self._named(owners), "position": positions, "level": all_levels})

    def _named(self, numbers: np.ndarray) -> Any:
        return pd.Categorical.from_codes(numbers, self._sequences.names)


def _spelled(alleles: np.ndarray) -> np.ndarray:
    numbers, distinct = pd.factorize(alleles)
    words = ["".join("ACGT"[bits >> at & 3] for at in range(0, bits.bit_length() - 1, 2)) for bits in distinct.tolist()]
    return np.array(words, object)[numbers]


SHARES_OF_COPIES = {"directional": 0.0, "pbat": 1.0, "non-directional": 0.5}
LONGEST_INSERT = 100_000
MOST_ATTEMPTS = 1000
PAIRS_AT_ONCE = 2**14
_WORKING_BYTES_PER_PAIR = 120


def simulate_reads(
    reference: AnyReference | Index,
    *,
    pairs: int,
    length: int = 150,
    insert: float = 400,
    insert_sd: float = 50,
    error: float = 0.005,
    variants: float = 0.001,
    indel_share: float = 0.1,
    bisulfite: str | None = None,
    methylation: float = 0.7,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = False,
) -> SimulatedReads:
    """Illumina-like pairs from random places of one homozygous individual.

    ``reference`` is any that ``map_reads`` takes.
    ``error`` is the mean rate of miscalled bases, and ``variants`` the rate of differences from the reference.
    ``bisulfite`` is "directional", "pbat" or "non-directional"; CpGs are then methylated at a mean of ``methylation``,
    and every other C is converted.
    """
    pairs = checks.whole_number("pairs", pairs, 1, 2**31)
    length = checks.whole_number("length", length, 1, LONGEST_READ)
    insert = checks.number("insert", insert, length, LONGEST_INSERT)
    insert_sd = checks.number("insert_sd", insert_sd, 0, LONGEST_INSERT)
    error = checks.number("error", error, 0, 0.5)
    seed = checks.whole_number("seed", seed, 0)
    traits = Traits(
        int(random_keys(seed, 0, 1)[0]) >> 1,
        checks.number("variants", variants, 0, 0.05),
        checks.number("indel_share", indel_share, 0, 1),
        checks.number("methylation", methylation, 0, 1),
    )
    copies = 0.0
    if bisulfite is not None:
        copies = SHARES_OF_COPIES[checks.choice("bisulfite", bisulfite, list(SHARES_OF_COPIES))]
    with Job("cpu", threads, progress) as job, job.stage("simulating reads"):
        sequences = Sequences(job, reference)
        if (longest := sequences.lengths.max(initial=0)) < length:
            raise InputError(f"The reference's longest sequence has {longest:,} bases, too few for reads of {length}.")
        digits = (len(str(most)) for most in (pairs, len(sequences.names), longest + 1))
        protocol = Protocol(length, error, bisulfite is not None, copies, *digits)
        if (needed := pairs * (2 * protocol.record_size + _WORKING_BYTES_PER_PAIR)) > host.available_memory():
            raise InputError(f"{pairs:,} pairs need {byte_size(needed)} of memory, more than is free. Ask for fewer.")
        library = _Library(sequences, traits, protocol, pairs)
        library.fill(job, insert, insert_sd, seed)
        return library.result()


class _Library:
    def __init__(self, sequences: Sequences, traits: Traits, protocol: Protocol, pairs: int) -> None:
        self._sequences = sequences
        self._traits = traits
        self._protocol = protocol
        self._owners = np.zeros(pairs, np.int64)
        self._truth = np.zeros((pairs, 3), np.int64)
        # Unlike an array, these become bytes without a copy.
        self._files = (io.BytesIO(bytes(pairs * protocol.record_size)), io.BytesIO(bytes(pairs * protocol.record_size)))

    def fill(self, job: Job, insert: float, insert_sd: float, seed: int) -> None:
        """Fragments that fall among N are drawn again."""
        lengths = self._sequences.lengths
        length = self._protocol.length
        weights = np.cumsum(np.where(lengths >= length, lengths, 0))
        wanted = np.arange(len(self._truth))
        for attempt in range(MOST_ATTEMPTS):
            rng = random_stream(seed, 1, attempt)
            owners = self._owners[wanted] = np.searchsorted(
                weights, rng.integers(weights[-1], size=len(wanted)), "right"
            )
            sizes = rng.normal(insert, insert_sd, len(wanted)).round().astype(np.int64).clip(length, lengths[owners])
            starts = rng.integers(lengths[owners] - sizes + 1)
            keys = rng.integers(2**63, size=len(wanted))
            self._sequence(job, owners, np.column_stack([wanted, starts, sizes, keys]), measure=attempt == 0)
            wanted = wanted[self._truth[wanted, PLACE_1] == 0]
            if not len(wanted):
                return
            if attempt * len(wanted) > 10_000 and len(wanted) > 0.99**attempt * len(self._truth):
                break
        raise InputError("The reference has too few stretches of A, C, G and T that are as long as the insert.")

    def result(self) -> SimulatedReads:
        reads, mates = (file.getvalue() for file in self._files)
        return SimulatedReads(reads, mates, self._sequences, self._traits, self._protocol, self._owners, self._truth)

    def _sequence(self, job: Job, owners: np.ndarray, fragments: np.ndarray, *, measure: bool) -> None:
        tiles = owners << 32 | fragments[:, START] // TILE
        order = np.argsort(tiles)
        is_first = np.diff(tiles[order], prepend=-1) > 0
        is_first[::PAIRS_AT_ONCE] = True
        bounds = np.append(np.flatnonzero(is_first), len(order))
        texts = tuple(np.frombuffer(file.getbuffer(), np.uint8).reshape(len(self._truth), -1) for file in self._files)

        def work(first: int, last: int) -> None:
            chosen = order[bounds[first] : bounds[last]]
            group = fragments[chosen]
            longest = int(group[:, SIZE].max())
            # Deletions stretch a fragment, but leave at least a third of each cell.
            window = self._sequences.window(
                owners[chosen[0]], group[:, START].min(), group[:, START].max() + 3 * longest
            )
            codes = np.empty(longest + 2 * CELL, np.uint8)
            places = np.empty(longest + 2 * CELL, np.int64)
            sequence_fragments(self._traits, self._protocol, window, group, codes, places, texts, self._truth)  # type: ignore[arg-type]

        job.threads.for_ranges(work, len(bounds) - 1, 1, measure=measure)
