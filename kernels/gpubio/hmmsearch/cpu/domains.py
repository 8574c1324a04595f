"""The three steps of domain definition on the CPU: finding regions, sampling them, and aligning envelopes."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from gpubio.hmmsearch.cpu import posteriors
from gpubio.hmmsearch.cpu.accuracy import cell_of, fill_accuracies, trace_alignment
from gpubio.hmmsearch.cpu.posteriors import CELLS, FLANKS, SCALE, B, C, E, I, J, M, N, Work
from gpubio.hmmsearch.cpu.quads import SLOTS
from gpubio.hmmsearch.cpu.sampling import sample_region
from gpubio.hmmsearch.data.profiles import MOST_NODES
from gpubio.hmmsearch.data.sequences import AMINO_ACIDS
from gpubio.hmmsearch.data.spans import FAILED, QUAD, SpanInputs, Workers
from gpubio.runtime.compute import denormals
from gpubio.runtime.compute.jit import exact_helper, inlined, lean_kernel
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.compute.simd import aligned_zeros

f32: Any = np.float32
i64: Any = np.int64
# Numba would compile a helper once for a literal True, and again for False.
YES: Any = np.True_
NO: Any = np.False_

# A region needs a residue that is in a domain with the first probability, and reaches as far as the second holds. It is
# crowded if the third is the expected number both of domains that end before some point, and of those that begin after.
REGION_PEAK = f32(0.25)
REGION_EDGE = f32(0.1)
CROWDED = f32(0.2)
FLOATS_PER_WORKER = 2**21  # of matrices, which take about a millisecond. Less is not worth another thread.


class Groups(NamedTuple):
    spans: np.ndarray
    bounds: np.ndarray
    """For each group, its first span and the one after its last."""
    taken: np.ndarray
    """The number of groups that workers have taken."""
    codes: np.ndarray


class CpuDomains:
    most_nodes = MOST_NODES

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._idle_memory = [Scratch(lambda size: aligned_zeros(size, dtype=np.uint8)) for _ in range(workers.count)]

    def load(self, inputs: SpanInputs) -> SpanInputs:
        return inputs

    def find_regions(self, inputs: SpanInputs, spans: np.ndarray, regions: np.ndarray) -> None:
        self._run(_find_regions, inputs, spans, 0, regions)

    def sample(
        self, inputs: SpanInputs, spans: np.ndarray, random: int, segments: np.ndarray, odds: np.ndarray
    ) -> None:
        self._run(_sample, inputs, spans, 1, random, segments, odds)

    def align(self, inputs: SpanInputs, spans: np.ndarray, columns: np.ndarray, odds: np.ndarray) -> None:
        self._run(_align, inputs, spans, 2, columns, odds)

    def _run(self, kernel: Any, inputs: SpanInputs, spans: np.ndarray, matrices: int, *outputs: Any) -> None:
        """Spans share a vector with those that have as many vectors of nodes, and the nearest lengths.

        Each worker takes the largest group that is left, until none is.
        """
        order = np.lexsort((-spans["length"], spans["vectors"]))
        ordered = spans[order]
        vectors = ordered["vectors"]
        firsts = np.flatnonzero((np.arange(len(spans)) - np.searchsorted(vectors, vectors)) % SLOTS == 0)
        sizes = (ordered["length"][firsts] + np.int64(1)) * vectors[firsts] * CELLS
        bounds = np.stack([firsts, np.append(firsts[1:], len(spans))], axis=1)[np.argsort(-sizes)]
        groups = Groups(ordered, bounds, np.zeros(1, np.int64), inputs.codes)
        widest = int(vectors[-1])
        rows = int(spans["length"].max()) + 1
        floats = {
            "settings": posteriors.SETTINGS,
            "transitions": widest * posteriors.TRANSITIONS,
            "flanks": rows * FLANKS,
            "row": widest * CELLS,
            "matrix": int(sizes.max()) if matrices else widest * CELLS,
            "best": int(sizes.max()) if matrices > 1 else 0,
            "spare": QUAD * (AMINO_ACIDS + 2 * widest),
        }

        def take_groups(_: int) -> None:
            memory = self._idle_memory.pop()
            try:
                *arrays, best, spare = (memory.array(name, size, f32) for name, size in floats.items())
                work = Work(inputs.tables, memory.array("odds_starts", rows * SLOTS, np.int64), *arrays)
                with denormals.flushed():
                    kernel(work, groups, best, spare, *outputs)
            finally:
                self._idle_memory.append(memory)

        self._workers.each(
            take_groups, range(min(self._workers.count, len(bounds), sizes.sum() // FLOATS_PER_WORKER + 1))
        )
        spans[order] = ordered


@intrinsic
def _count_up(_: Any, counter: Any) -> Any:
    """Add 1 to a counter that threads share, and return its earlier value."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", address, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counter), emit


@inlined
def _next_group(groups: Groups) -> slice:
    """Return the spans of a group that no worker has taken yet, or none."""
    number = _count_up(groups.taken)
    if number >= len(groups.bounds):
        return slice(0, 0)
    return slice(groups.bounds[number, 0], groups.bounds[number, 1])


@exact_helper
def _run_forward(work: Work, group: np.ndarray, codes: np.ndarray, is_multihit: bool, keeps_rows: bool) -> None:
    posteriors.prepare(work, group, codes, is_multihit)
    posteriors.forward(work, i64(group[0].vectors), i64(group[0].length), is_multihit, keeps_rows)
    for slot in range(len(group)):
        group[slot].nats = posteriors.forward_nats(work, slot, group[slot].length)
        group[slot].count = FAILED


@lean_kernel
def _find_regions(work: Work, groups: Groups, _best: np.ndarray, _spare: np.ndarray, regions: np.ndarray) -> None:
    while True:
        group = groups.spans[_next_group(groups)]
        if not len(group):
            return
        _run_forward(work, group, groups.codes, YES, NO)
        posteriors.backward(work, i64(group[0].vectors), i64(group[0].length), YES, NO)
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
    groups: Groups,
    _best: np.ndarray,
    spare: np.ndarray,
    random: int,
    segments: np.ndarray,
    odds: np.ndarray,
) -> None:
    while True:
        group = groups.spans[_next_group(groups)]
        if not len(group):
            return
        _run_forward(work, group, groups.codes, YES, YES)
        for slot in range(len(group)):
            if np.isfinite(group[slot].nats):
                group[slot].count = sample_region(work, slot, group[slot], groups.codes, random, spare, segments, odds)


@lean_kernel
def _align(
    work: Work, groups: Groups, best: np.ndarray, spare: np.ndarray, columns: np.ndarray, odds: np.ndarray
) -> None:
    while True:
        group = groups.spans[_next_group(groups)]
        if not len(group):
            return
        vectors = i64(group[0].vectors)
        rows = i64(group[0].length)
        _run_forward(work, group, groups.codes, NO, YES)
        posteriors.backward(work, vectors, rows, NO, YES)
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
