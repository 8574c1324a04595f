"""One batch's way from text to records, with the memory that the next batch will use again."""

import numpy as np

from gpubio.align import backend
from gpubio.align.data.alignments import RECORD, Records
from gpubio.align.data.genome import Genome
from gpubio.align.data.reads import Reads
from gpubio.align.method import cigars as tracing
from gpubio.align.method import pairing, placement, statistics
from gpubio.align.method.candidates import Pool
from gpubio.align.method.insert_size import Inserts
from gpubio.align.method.search import Found, Searcher, Strategy
from gpubio.runtime.compute.devices import Device
from gpubio.runtime.compute.scratch import Scratch


class Worker:
    """For one thread at a time."""

    def __init__(
        self, device: Device, reference: backend.Reference, genome: Genome, strategy: Strategy, bins: statistics.Bins
    ) -> None:
        self._planes = genome.planes
        self._costs = strategy.costs
        self._bins = bins
        self._sequences = pairing.Sequences(genome.starts, genome.lengths)
        self._tracing = tracing.Workspace.of(self._costs)
        self._searcher = Searcher(backend.kernels_for(device, reference, self._costs), strategy, self._sequences)
        self.scratch = Scratch()
        self.tally = statistics.Tally.empty(bins)

    def survey(self, reads: Reads, pairs: int) -> tuple[Found, np.ndarray]:
        """What it finds, to be kept; and the orientations and distances of the clear ones of the first ``pairs``."""
        self._searcher.load(reads)
        pool, doubts = self._searcher.find()
        relations = np.empty((len(reads.lengths) // 2, 2), np.int64)
        count = pairing.clear_pairs(pool, reads.lengths[: 2 * pairs], self._costs, self._sequences, relations)
        return Found(Pool(pool.hits.copy(), pool.starts), doubts), relations[:count]

    def records_of(self, reads: Reads, inserts: Inserts, found: Found | None = None) -> Records:
        self._searcher.load(reads)
        found = found or self._searcher.find()
        pool, doubts = self._searcher.rescue(found, inserts) if reads.paired else found
        most = len(reads.lengths) + len(pool.hits)
        rows = self.scratch.array("records", most, RECORD)
        sources = self.scratch.array("sources", most, np.int32)
        rows = rows[
            : placement.place(
                reads, placement.Evidence(pool, doubts, self._costs, inserts, self._sequences), rows, sources
            )
        ]
        statistics.add_records(rows, self._bins, self.tally)
        room = 4 * len(rows) + tracing.MOST_OPERATIONS
        inputs = (self._planes, reads, pool.hits, sources, self._costs)
        while (
            used := tracing.trace(*inputs, self._tracing, rows, cigars := self.scratch.array("cigars", room, np.uint32))
        ) < 0:
            room *= 4
        return Records(rows, cigars[:used])
