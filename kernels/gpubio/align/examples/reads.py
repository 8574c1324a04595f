"""Simulated pairs of reads, with their true places, variants and methylation."""

import functools
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpubio.align.data.index import Index
from gpubio.align.examples.individual import CELL, TILE, Individual, Sequences, list_cpgs, list_variants
from gpubio.align.examples.sequencer import ORIGIN, ORIGINS, PLACE_1, PLACE_2, SIZE, START, Protocol, sequence_fragments
from gpubio.align.options.simulation import SimulationOptions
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
from gpubio.runtime.options import keywords

FASTQ = Format("FASTQ", (".fq", ".fastq"))
_BYTES_AT_ONCE = 2**24


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedReads:
    """The result of ``simulate_reads``. Its tables are made when first asked for, and their positions count from 1.

    A read's name, such as ``007_2_+01200_-01450/1``, gives the pair, the sequence's number from 1, and each mate's
    strand and position.
    """

    reads: bytes
    """The first mates, as FASTQ text."""
    mates: bytes
    """The second mates, as FASTQ text."""
    _sequences: Sequences
    _individual: Individual
    _protocol: Protocol
    _owners: np.ndarray
    _truth: np.ndarray

    def __repr__(self) -> str:
        kind = "bisulfite " if self._protocol.is_bisulfite else ""
        return f"<{counted(len(self._truth), f'simulated {kind}pair')} of {self._protocol.length} bases>"

    def write(self, path1: AnyPath, path2: AnyPath) -> None:
        """Write the reads as two FASTQ files, which are compressed if their names end in .gz."""
        if as_path(path1).resolve() == as_path(path2).resolve():
            raise InputError(f"{path1} is given for both mates. Give two paths.")
        with output.opened(path1, FASTQ) as first, output.opened(path2, FASTQ) as second:
            for file, text in ((first, self.reads), (second, self.mates)):
                for start in range(0, len(text), _BYTES_AT_ONCE):
                    file.write(memoryview(text)[start : start + _BYTES_AT_ONCE])

    @functools.cached_property
    def truth(self) -> pd.DataFrame:
        """The sequence, leftmost position and strand of each read, with the mates of a pair in turn.

        For a bisulfite library, the column ``origin`` has Bismark's name for the strand: OT, OB, CTOT or CTOB.
        """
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
        """The sequence, position, ref and alt of every planted variant, covered or not, left-aligned as in VCF."""
        room = np.empty((TILE // CELL, 4), np.int64)
        rows = np.concatenate(
            [room[: list_variants(self._individual, *tile, room)].copy() for tile in self._sequences.tiles()]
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
        """The sequence, position of the C and level (0 to 1) of each CpG. It is None without bisulfite."""
        if not self._protocol.is_bisulfite:
            return None
        places = np.empty(TILE // 2, np.int64)
        levels = np.empty(TILE // 2, np.float32)
        parts = []
        for window, start, end in self._sequences.tiles():
            count = list_cpgs(self._individual, window, start, end, places, levels)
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
MOST_ATTEMPTS = 1000
PAIRS_AT_ONCE = 2**14
_WORKING_BYTES_PER_PAIR = 120


@keywords
def simulate_reads(
    reference: AnyReference | Index,
    *,
    pairs: int,
    options: SimulationOptions,
    threads: int | None = None,
    progress: Progress = False,
) -> SimulatedReads:
    """Simulate Illumina-like pairs of reads from random places of one homozygous individual.

    Args:
        reference: Any reference that ``map_reads`` takes.
        pairs: How many pairs to make.
        threads, progress: As for ``map_reads``. The reads are the same for any number of threads.
    """
    pairs = checks.whole_number("pairs", pairs, 1)
    length = options.length
    key = int(random_keys(options.seed, 0, 1)[0]) >> 1
    individual = Individual(key, options.variants, options.indel_share, options.methylation)
    share_of_copies = SHARES_OF_COPIES[options.bisulfite] if options.bisulfite else 0.0
    with Job("cpu", threads, progress) as job, job.stage("simulating reads"):
        sequences = Sequences(job, reference)
        if (longest := sequences.lengths.max(initial=0)) < length:
            raise InputError(f"The reference's longest sequence has {longest:,} bases, too few for reads of {length}.")
        digits = (len(str(most)) for most in (pairs, len(sequences.names), longest + 1))
        protocol = Protocol(
            length, options.error, options.bisulfite is not None, share_of_copies, options.end_repair, *digits
        )
        if (needed := pairs * (2 * protocol.record_size + _WORKING_BYTES_PER_PAIR)) > host.available_memory():
            raise InputError(f"{pairs:,} pairs need {byte_size(needed)} of memory, more than is free. Ask for fewer.")
        library = _Library(sequences, individual, protocol, pairs)
        library.fill(job, options.insert, options.insert_sd, options.seed)
        return library.result()


class _Library:
    def __init__(self, sequences: Sequences, individual: Individual, protocol: Protocol, pairs: int) -> None:
        self._sequences = sequences
        self._individual = individual
        self._protocol = protocol
        self._owners = np.zeros(pairs, np.int64)
        self._truth = np.zeros((pairs, 3), np.int64)
        # Unlike an array, these become bytes without a copy.
        self._files = (io.BytesIO(bytes(pairs * protocol.record_size)), io.BytesIO(bytes(pairs * protocol.record_size)))

    def fill(self, job: Job, insert: float, insert_sd: float, seed: int) -> None:
        """Draw and sequence the fragments. Those that fall among N are drawn again."""
        lengths = self._sequences.lengths
        length = self._protocol.length
        weights = np.cumsum(np.where(lengths >= length, lengths, 0))
        wanted = np.arange(len(self._truth))
        for attempt in range(MOST_ATTEMPTS):
            rng = random_stream(seed, 1, attempt)
            owners = np.searchsorted(weights, rng.integers(weights[-1], size=len(wanted)), "right")
            self._owners[wanted] = owners
            sizes = rng.normal(insert, insert_sd, len(wanted)).round().clip(length, lengths[owners]).astype(np.int64)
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
        return SimulatedReads(
            reads, mates, self._sequences, self._individual, self._protocol, self._owners, self._truth
        )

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
            sequence_fragments(self._individual, self._protocol, window, group, codes, places, texts, self._truth)  # type: ignore[arg-type]

        job.threads.for_ranges(work, len(bounds) - 1, 1, measure=measure)
