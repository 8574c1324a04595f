"""The three steps of domain definition on one core: finding regions, sampling them, and aligning envelopes."""

from typing import Any

import numpy as np

from gpubio.hmmsearch.cpu import posteriors
from gpubio.hmmsearch.cpu.accuracy import cell_of, fill_accuracies, trace_alignment
from gpubio.hmmsearch.cpu.posteriors import CELLS, FLANKS, SCALE, B, C, E, I, J, M, N, Work
from gpubio.hmmsearch.cpu.quads import SLOTS
from gpubio.hmmsearch.cpu.sampling import sample_region
from gpubio.hmmsearch.data.profiles import MOST_NODES
from gpubio.hmmsearch.data.sequences import AMINO_ACIDS
from gpubio.hmmsearch.data.spans import FAILED, QUAD, SpanInputs
from gpubio.runtime.compute import denormals
from gpubio.runtime.compute.jit import exact_helper, lean_kernel
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.compute.simd import aligned_zeros

f32: Any = np.float32
i64: Any = np.int64
truth: Any = np.bool_  # Numba would compile a helper again for each literal argument

# A region needs a residue that is in a domain with the first probability, and reaches as far as the second holds. It is
# crowded if the third is the expected number both of domains that end before some point, and of those that begin after.
REGION_PEAK = f32(0.25)
REGION_EDGE = f32(0.1)
CROWDED = f32(0.2)


class CpuDomains:
    """The kernels and their memory, for one thread."""

    most_nodes = MOST_NODES

    def __init__(self) -> None:
        self._scratch = Scratch(lambda size: aligned_zeros(size, dtype=np.uint8))

    def load(self, inputs: SpanInputs) -> None:
        self._inputs = inputs

    def find_regions(self, spans: np.ndarray, regions: np.ndarray) -> None:
        self._run(_find_regions, spans, 0, regions)

    def sample(self, spans: np.ndarray, random: int, segments: np.ndarray, odds: np.ndarray) -> None:
        self._run(_sample, spans, _matrix_size(spans), random, self._spare(spans), segments, odds)

    def align(self, spans: np.ndarray, columns: np.ndarray, odds: np.ndarray) -> None:
        size = _matrix_size(spans)
        self._run(_align, spans, size, self._scratch.array("best", size, f32), self._spare(spans), columns, odds)

    def _spare(self, spans: np.ndarray) -> np.ndarray:
        return self._scratch.array("spare", QUAD * (AMINO_ACIDS + 2 * int(spans["vectors"].max())), f32)

    def _run(self, kernel: Any, spans: np.ndarray, matrix_size: int, *outputs: Any) -> None:
        """Spans share a vector with those that have as many vectors of nodes, and the nearest lengths."""
        order = np.lexsort((-spans["length"], spans["vectors"]))
        ordered = spans[order]
        vectors = ordered["vectors"]
        rank = np.arange(len(spans)) - np.searchsorted(vectors, vectors)
        bounds = np.append(np.flatnonzero(rank % SLOTS == 0), len(spans))
        widest = int(vectors[-1])
        rows = int(spans["length"].max()) + 1
        array = self._scratch.array
        work = Work(
            self._inputs.tables,
            array("settings", posteriors.SETTINGS, f32),
            array("transitions", widest * posteriors.TRANSITIONS, f32),
            array("odds_starts", rows * SLOTS, np.int64),
            array("flanks", rows * FLANKS, f32),
            array("row", widest * CELLS, f32),
            array("matrix", max(matrix_size, widest * CELLS), f32),
        )
        with denormals.flushed():
            kernel(work, ordered, bounds, self._inputs.codes, *outputs)
        spans[order] = ordered


def _matrix_size(spans: np.ndarray) -> int:
    return int(((spans["length"] + i64(1)) * spans["vectors"]).max()) * CELLS


@exact_helper
def _run_forward(work: Work, group: np.ndarray, codes: np.ndarray, is_multihit: bool, keeps_rows: bool) -> None:
    posteriors.prepare(work, group, codes, is_multihit)
    posteriors.forward(work, i64(group[0].vectors), i64(group[0].length), is_multihit, keeps_rows)
    for slot in range(len(group)):
        group[slot].nats = posteriors.forward_nats(work, slot, group[slot].length)
        group[slot].count = FAILED


@lean_kernel
def _find_regions(work: Work, spans: np.ndarray, bounds: np.ndarray, codes: np.ndarray, regions: np.ndarray) -> None:
    yes = truth(True)
    no = truth(False)
    for number in range(len(bounds) - 1):
        group = spans[bounds[number] : bounds[number + 1]]
        _run_forward(work, group, codes, yes, no)
        posteriors.backward(work, i64(group[0].vectors), i64(group[0].length), yes, no)
        for slot in range(len(group)):
            if np.isfinite(group[slot].nats + work.flanks[SCALE + slot * QUAD]):
                group[slot].count = _regions_of(work.flanks[slot * QUAD :], group[slot], regions)


@exact_helper
def _regions_of(flanks: np.ndarray, span: Any, regions: np.ndarray) -> int:
    """Each row's N and J are replaced by the expected numbers of domains that have begun and ended so far."""
    begun = ended = flanks[N] = flanks[J] = f32(0)
    count = first = 0
    is_inside = False
    for row in range(1, span.length + 1):
        at = row * FLANKS
        in_domain = f32(1) - (flanks[at + N] + flanks[at + J] + flanks[at + C])
        begun += flanks[at - FLANKS + B]
        ended += flanks[at + E]
        flanks[at + N] = begun
        flanks[at + J] = ended
        if not is_inside:
            if not first or in_domain - (begun - flanks[at - FLANKS + N]) < REGION_EDGE:
                first = row
            is_inside = in_domain >= REGION_PEAK
        elif in_domain - (ended - flanks[at - FLANKS + J]) < REGION_EDGE:
            if count == span.room:
                return FAILED
            before = (first - 1) * FLANKS
            region = regions[span.items + count]
            region.first = first
            region.last = row
            region.expected = begun - flanks[before + N]
            region.is_crowded = False
            for split in range(first * FLANKS, at + 1, FLANKS):
                if min(flanks[split + J] - flanks[before + J], begun - flanks[split - FLANKS + N]) >= CROWDED:
                    region.is_crowded = True
            count += 1
            first = 0
            is_inside = False
    span.expected = begun
    return count if np.isfinite(begun + ended) else FAILED


@lean_kernel
def _sample(
    work: Work,
    spans: np.ndarray,
    bounds: np.ndarray,
    codes: np.ndarray,
    random: int,
    spare: np.ndarray,
    segments: np.ndarray,
    odds: np.ndarray,
) -> None:
    yes = truth(True)
    for number in range(len(bounds) - 1):
        group = spans[bounds[number] : bounds[number + 1]]
        _run_forward(work, group, codes, yes, yes)
        for slot in range(len(group)):
            if np.isfinite(group[slot].nats):
                group[slot].count = sample_region(work, slot, group[slot], codes, random, spare, segments, odds)


@lean_kernel
def _align(
    work: Work,
    spans: np.ndarray,
    bounds: np.ndarray,
    codes: np.ndarray,
    best: np.ndarray,
    spare: np.ndarray,
    columns: np.ndarray,
    odds: np.ndarray,
) -> None:
    yes = truth(True)
    no = truth(False)
    for number in range(len(bounds) - 1):
        group = spans[bounds[number] : bounds[number + 1]]
        vectors = i64(group[0].vectors)
        rows = i64(group[0].length)
        _run_forward(work, group, codes, no, yes)
        posteriors.backward(work, vectors, rows, no, yes)
        fill_accuracies(work, best, vectors, rows)
        for slot in range(len(group)):
            span = group[slot]
            span.expected = work.flanks[span.length * FLANKS + J + slot * QUAD]
            if np.isfinite(span.nats + span.expected + work.flanks[SCALE + slot * QUAD]):
                span.count = trace_alignment(work, best, slot, span, columns)
                _expected_null2(work, slot * QUAD, span, spare, odds)


@exact_helper
def _expected_null2(work: Work, lane: int, span: Any, spare: np.ndarray, odds: np.ndarray) -> None:
    places = span.vectors * QUAD
    matches = spare[AMINO_ACIDS * QUAD :]
    inserts = matches[places:]
    share = f32(1) / f32(span.length)
    for place in range(places):
        matches[place] = work.row[cell_of(place) + M + lane] * share
        inserts[place] = work.row[cell_of(place) + I + lane] * share
    posteriors.null2_odds(work.tables, span, matches, inserts, True, spare)
    outside = work.flanks[N + lane] * share + work.flanks[C + lane] * share
    for code in range(AMINO_ACIDS):
        odds[span.odds + code] = spare[code * QUAD] + outside
