"""Taking one batch from parsed reads to records, in memory that the next batch uses again."""

import collections
import contextlib
from collections.abc import Iterator

import numpy as np

from gpubio.align import backend
from gpubio.align.data.alignments import RECORD, Records
from gpubio.align.data.genome import Genome
from gpubio.align.data.reads import Reads
from gpubio.align.data.seed_tables import DeviceIndex
from gpubio.align.method import cigars, pairing, placement
from gpubio.align.method.candidates import Candidates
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
        self._sequences = pairing.SequenceBounds(genome.starts, genome.lengths)
        self._workspace = cigars.Workspace.of(self._costs)
        self._searcher = Searcher(backend.kernels_for(device, index, self._costs), settings, self._sequences)
        self.scratch = Scratch()
        self.statistics = Statistics(bins)

    def sample_pairs(self, reads: Reads, pairs: int) -> tuple[SearchResult, np.ndarray]:
        """Search a batch for the sake of the insert size.

        Returns a copy of the hits, which ``align`` can use later, and a row of orientation and distance for each of
        the first ``pairs`` whose mates both have a unique place.
        """
        self._searcher.load(reads)
        candidates, repeat_fractions = self._searcher.find()
        relations = np.empty((len(reads.lengths) // 2, 2), np.int64)
        count = pairing.unique_pairs(candidates, reads.lengths[: 2 * pairs], self._costs, self._sequences, relations)
        kept = Candidates(candidates.hits.copy(), candidates.starts)
        return SearchResult(kept, repeat_fractions), relations[:count]

    def align(self, reads: Reads, inserts: InsertSizes, found: SearchResult | None = None) -> Records:
        """Return the batch's records, and count them in ``statistics``. Giving ``found`` spares the search."""
        self._searcher.load(reads)
        found = found or self._searcher.find()
        candidates, repeat_fractions = self._searcher.rescue(found, inserts) if reads.paired else found
        most = len(reads.lengths) + len(candidates.hits)
        rows = self.scratch.array("records", most, RECORD)
        sources = self.scratch.array("sources", most, np.int32)
        inputs = placement.PlacementInputs(candidates, repeat_fractions, self._costs, inserts, self._sequences)
        rows = rows[: placement.place(reads, inputs, rows, sources)]
        operations = self._trace(reads, candidates.hits, sources, rows)
        self.statistics.count(rows)
        return Records(rows, operations)

    def _trace(self, reads: Reads, hits: np.ndarray, sources: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the operations of all CIGARs. If they do not fit, they are traced again with more room."""
        room = 4 * len(rows) + cigars.MOST_OPERATIONS
        while True:
            operations = self.scratch.array("cigars", room, np.uint32)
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
