"""Taking one batch from parsed reads to records, in memory that the next batch uses again."""

import collections
import contextlib
from collections.abc import Iterator

import numpy as np

from gpubio.align import backend
from gpubio.align.data.alignments import RECORD, Records
from gpubio.align.data.candidates import Candidates
from gpubio.align.data.genome import Genome
from gpubio.align.data.reads import Reads
from gpubio.align.data.seed_tables import DeviceIndex
from gpubio.align.method import cigars, long_reads, pairing, placement
from gpubio.align.method.insert_size import InsertSizes
from gpubio.align.method.search import Searcher, SearchResult, SearchSettings
from gpubio.align.method.statistics import CoverageBins, Statistics
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.compute.scratch import Scratch


class BatchAligner:
    """It serves one thread at a time. What it returns is valid until its next batch."""

    def __init__(
        self, device: Device, index: DeviceIndex, genome: Genome, settings: SearchSettings, bins: CoverageBins
    ) -> None:
        self._planes = genome.planes
        self._costs = settings.costs
        self._rules = settings.rules
        self._sequences = pairing.SequenceBounds(genome.starts, genome.lengths)
        self._workspace = cigars.Workspace.of(self._costs)
        kernels = backend.kernels_for(device, index, self._costs)
        self._searcher = Searcher(kernels, settings, self._sequences)
        self._scratch = Scratch()
        self.parsing_scratch = kernels.scratch
        self.statistics = Statistics(bins)

    def sample_pairs(self, reads: Reads, pairs: int) -> tuple[SearchResult, np.ndarray]:
        """Search a batch for the sake of the insert size.

        Returns a copy of the hits, which ``align`` can use later, and a row of orientation and distance for each of
        the first ``pairs`` whose mates both have a unique place.
        """
        self._searcher.load(reads)
        found = self._searcher.find()
        relations = np.empty((len(reads.lengths) // 2, 2), np.int64)
        lengths = reads.lengths[: 2 * pairs]
        count = pairing.unique_pairs(found.candidates, lengths, self._costs, self._sequences, relations)
        return found.copy(), relations[:count]

    def align(self, reads: Reads, inserts: InsertSizes, found: SearchResult | None = None) -> Records:
        """Return the batch's records, and count them in ``statistics``. Giving ``found`` spares the search."""
        self._searcher.load(reads)
        found = found or self._searcher.find()
        if reads.paired and self._rules.rescue_mates:
            found = self._searcher.rescue(found, inserts)
        hits, rows, sources, count = self._place(reads, found, inserts)
        operations = self._trace(reads, hits, sources, rows)
        self.statistics.count(rows[:count])
        return Records(rows[:count], operations, rows[count:])

    def align_long(self, reads: Reads, inserts: InsertSizes) -> Records:
        """Do what ``align`` does for reads of any length, though without looking for mates."""
        windows = long_reads.Windows.of(reads)
        self._searcher.load(windows.reads)
        found = self._searcher.find()
        joiner = long_reads.Joiner(self._planes, reads, windows, self._costs)

        def joined(candidates: Candidates) -> Candidates:
            candidates = long_reads.worth_joining(candidates)
            traced = np.zeros(len(candidates.hits), RECORD)
            traced["read"] = candidates.hits["read"]
            operations = self._trace(windows.reads, candidates.hits, np.arange(len(traced), dtype=np.int32), traced)
            return joiner.join(candidates, traced, operations)

        repeat_fractions = np.minimum.reduceat(found.repeat_fractions, windows.firsts[:-1])
        whole = SearchResult(joined(found.candidates), joined(found.on_alt), repeat_fractions)
        _, rows, sources, count = self._place(reads, whole, inserts)
        by_hit = [*joiner.cigars, np.empty(0, np.uint32)]  # the last is for the source -1
        rows["operations"] = [len(by_hit[source]) for source in sources]
        rows["cigar"] = np.cumsum(rows["operations"]) - rows["operations"]
        self.statistics.count(rows[:count])
        return Records(rows[:count], np.concatenate([by_hit[source] for source in sources]), rows[count:])

    def _place(
        self, reads: Reads, found: SearchResult, inserts: InsertSizes
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """Return all hits; the records, followed by their alternatives; the hit of each; and the number of records."""
        arrays = placement.in_one_array(found.candidates, found.on_alt)
        inputs = placement.PlacementInputs(
            *arrays, found.repeat_fractions, self._costs, self._rules, inserts, self._sequences
        )
        most = len(reads.lengths) + 2 * len(inputs.hits) + 1
        rows = self._scratch.array("records", most, RECORD)
        sources = self._scratch.array("sources", most, np.int32)
        count = placement.place(reads, inputs, rows, sources)
        end = count if self._rules.secondary else placement.list_alternatives(reads, inputs, rows, sources, count)
        return inputs.hits, rows[:end], sources[:end], count

    def _trace(self, reads: Reads, hits: np.ndarray, sources: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the operations of all CIGARs. If they do not fit, they are traced again with more room."""
        room = 4 * len(rows) + cigars.MOST_OPERATIONS
        while True:
            operations = self._scratch.array("cigars", room, np.uint32)
            used = cigars.trace(self._planes, reads, hits, sources, self._costs, self._workspace, rows, operations)
            if used >= 0:
                return operations[:used]
            room *= 4


class Aligners:
    """Lends each thread a ``BatchAligner``. They are made as they are needed, and used again."""

    def __init__(self, device: Device, index: DeviceIndex, genome: Genome, settings: SearchSettings) -> None:
        self.device = device
        self.bins = CoverageBins.of(genome)
        self._index = index
        self._genome = genome
        self._settings = settings
        self._idle: collections.deque[BatchAligner] = collections.deque()

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[BatchAligner]:
        """Also makes the device current in this thread. An aligner whose batch failed is not used again."""
        with self.device.active():
            try:
                aligner = self._idle.pop()
            except IndexError:
                aligner = BatchAligner(self.device, self._index, self._genome, self._settings, self.bins)
            yield aligner
            self._idle.append(aligner)
