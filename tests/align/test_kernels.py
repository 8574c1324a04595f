"""The tables and each kernel against their twins."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubio import align
from gpubio.align import backend
from gpubio.align.cpu import banded
from gpubio.align.data.alignments import HIT, NARROW_BAND, WIDE_BAND, WINDOW
from gpubio.align.data.candidates import Candidates
from gpubio.align.data.rules import Rules
from gpubio.align.data.scoring import Costs
from gpubio.align.data.seed_tables import BLOCK_BITS, SeedPass, views_of
from gpubio.align.gpu import banded as banded_on_gpu
from gpubio.align.method import indexing
from gpubio.align.options.alignment import PlacementOptions
from gpubio.align.reading.reads import open_reads
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.jobs.job import Job
from tests.align import twins
from tests.align.genomes import awkward_genome, mutated, random_bases

pytestmark = pytest.mark.kernels

GENOME = awkward_genome(np.random.default_rng(1), copies=90)
COSTS = st.sampled_from([Costs.of("bwa", False), Costs.of(twins.UNEVEN_SCORES, False), Costs.of("arioc", True)])
FIELDS = ["start", "score", "net_score", "first", "last", "span", "strand_code"]


@functools.cache
def indexed(bisulfite):
    index = align.build_index(GENOME, bisulfite=bisulfite, device="cpu")
    text = twins.laid_out(index._genome, GENOME)
    return index, text, [twins.lists(text, table.seeding, table.bits) for table in index._tables]


def some_reads(rng, text, count, longest, strand_codes=(0, 1)):
    """Each with the diagonal and the frame that it came from. Some hang over a sequence's end."""
    inside = [place for place, base in enumerate(text) if base != "#"]
    for _ in range(count):
        diagonal, strand_code = (
            int(rng.choice(inside[-rng.choice([1200, len(inside)]) :])) - 20,
            int(rng.choice(strand_codes)),
        )
        bases = text[diagonal : diagonal + rng.integers(25, longest)]
        bases = "".join(random_bases(rng, 1) if base == "#" else base for base in bases)
        bases = mutated(rng, bases, rng.integers(5), rng.choice([3, 20])) or "A"
        bases = bases.replace(*("AA", "CT", "GA")[strand_code >> 1], rng.integers(40))
        yield twins.reverse_complement(bases) if strand_code & 1 else bases, diagonal, strand_code


def loaded(job, index, costs, texts):
    with open_reads(list(texts), interleaved=False) as source:
        reads = next(source.chunks(1000)).parse(Scratch())
    kernels = backend.kernels_for(job.device, index._on(job), costs)
    kernels.load(reads)
    return kernels, reads


@pytest.mark.parametrize(("bisulfite", "sparse"), [(False, False), (True, False), (False, True)])
def test_tables_hold_every_seed_in_order(device, monkeypatch, bisulfite, sparse):
    monkeypatch.setattr(indexing, "MOST_ENTRIES_IN_A_CHUNK", 700)
    genome = awkward_genome(np.random.default_rng(2)) | {"all seeds": 6000 * "T"}
    genome = {name.replace(" ", "_"): bases for name, bases in genome.items()}
    index = align.build_index(genome, bisulfite=bisulfite, sparse=sparse, sensitive=True, device=device, threads=3)
    for table in index._tables:
        lists = twins.lists(twins.laid_out(index._genome, genome), table.seeding, table.bits)
        expected = [(key >> 24, key % 2**24 << 40 | location) for key in lists for location in lists[key]]
        slots = np.arange(2**table.bits).repeat(np.diff(table.heads + table.bases[0]))
        assert list(zip(slots.tolist(), table.entries.tolist(), strict=True)) == expected


def test_a_table_of_several_blocks_is_the_same_in_any_chunks(device, monkeypatch):
    genome = {"one": random_bases(np.random.default_rng(3), 3_000_000)}
    whole = align.build_index(genome, device="cpu", threads=1)
    monkeypatch.setattr(indexing, "MOST_ENTRIES_IN_A_CHUNK", 250_000)
    if device == "gpu":
        monkeypatch.setattr("gpubio.align.gpu.indexing.LISTS_IN_ONE_SORT", 2**16)
    chunked = align.build_index(genome, device=device)
    assert whole._tables[0].bits > BLOCK_BITS + 1
    assert len(whole._tables[0].entries) == pytest.approx(600_000, rel=0.01)
    for name, array in whole._arrays().items():
        np.testing.assert_array_equal(chunked._arrays()[name], array, err_msg=name)


@settings(max_examples=12)
@given(
    st.integers(0, 2**32),
    COSTS,
    st.sampled_from([None, None, "pbat", "non-directional"]),
    st.sampled_from([(0, 16, False), (0, 500, True), (0, 3, True), (1, 16, False), (1, 80, True)]),
)
def test_seeding(device, seed, costs, library, policy):
    index, text, lists = indexed(bool(library))
    seed_pass, rng = SeedPass(*policy, views_of(library, True)), np.random.default_rng(seed)
    texts = [read for read, _, _ in some_reads(rng, text, 7, 200, range(2, 6) if library else range(2))]
    texts += ["", 70 * "N", "ACGT", GENOME["family"][135:900]]
    with Job(device) as job:
        kernels, reads = loaded(job, index, costs, texts)
        chosen = np.arange(1, len(texts) - (seed % 4 > 0), dtype=np.int32)
        hits, repeats = kernels.seed(chosen, seed_pass)
        hits = kernels.download(hits)
    for read, skipped in zip(chosen, repeats["repeat_bases"], strict=True):
        inputs = text, lists[seed_pass.table], index._tables[seed_pass.table], texts[read], int(reads.name_hashes[read])
        expected, covered = twins.seeded(*inputs, seed_pass.views[read & 1], seed_pass, costs)
        assert hits[hits["read"] == read][FIELDS].tolist() == expected
        assert skipped == covered or library == "non-directional"


@settings(max_examples=8)
@given(st.integers(0, 2**32), COSTS)
def test_scanning(device, seed, costs):
    (index, text, _), rng = indexed(False), np.random.default_rng(seed)
    reads, widths = list(some_reads(rng, text, 5, 140, range(6))), rng.integers(1, 300, 5).tolist()
    rows = [(at - rng.integers(widths[n]), n, widths[n], strand_code) for n, (_, at, strand_code) in enumerate(reads)]
    with Job(device) as job:
        kernels, _ = loaded(job, index, costs, (read for read, _, _ in reads))
        hits = kernels.download(kernels.scan(np.array(rows, WINDOW)))
    for (diagonal, read, width, strand_code), found in zip(rows, hits.reshape(-1, 2), strict=True):
        expected = twins.scanned(text, reads[read][0], int(diagonal), width, strand_code, costs)
        assert found[found["score"] >= 14][FIELDS].tolist() == [hit for hit in expected if hit[1] >= 14]


def extended(job, kernels, hits, width):
    """Extend every hit, however little that gains."""
    hits["net_score"] = -(2**15)
    if job.device.kind == "cpu":
        banded.extend(kernels._planes, kernels._reads, hits, width, kernels._costs, kernels._banded)
        return hits
    stream = kernels._stream
    arrays = hits, np.arange(len(hits), dtype=np.int32), np.array([len(hits)], np.int32)
    with stream.cuda_stream:
        on_card = [stream.upload(f"test {number}", array)[: array.nbytes] for number, array in enumerate(arrays)]
        banded_on_gpu.extend(stream, *on_card, width)
    return kernels.download(on_card[0])


@pytest.mark.gpu
@settings(max_examples=12)
@given(st.integers(0, 2**32), COSTS, st.booleans(), st.sampled_from([0, 5]))
def test_a_gpu_keeps_the_same_candidates(seed, costs, secondary, max_xa):
    """Each pass adds to the last. Reads from a family of repeats have many hits, and chimeras have several parts."""
    index, text, _ = indexed(False)
    rng = np.random.default_rng(seed)
    texts = [read for read, _, _ in some_reads(rng, text, 40, 200, range(2))]
    texts += [GENOME["family"][at : at + rng.integers(40, 150)] for at in rng.integers(0, len(GENOME["family"]), 40)]
    texts += [one[:70] + other[:70] for one, other in zip(texts[:30], texts[-30:], strict=True)]
    rules = Rules.of(PlacementOptions(secondary=secondary, max_xa=max_xa), costs)
    passes = {}
    for device in ("cpu", "gpu"):
        with Job(device) as job:
            kernels, _ = loaded(job, index, costs, texts)
            found = Candidates.empty(len(texts))
            passes[device] = []
            for step, policy in enumerate([(0, 16, False), (0, 500, True), (1, 80, True)], 1):
                chosen = np.arange(0, len(texts), step, dtype=np.int32)
                hits, _ = kernels.seed(chosen, SeedPass(*policy, views_of(None, True)))
                known = found if step < 3 else Candidates.empty(len(texts))
                found = kernels.merge(hits, known, found, rules, "candidates")
                passes[device].append((found.hits.tolist(), found.starts.tolist()))
    assert passes["gpu"] == passes["cpu"]
    assert len(passes["cpu"][-1][0]) > len(texts) // 2


@pytest.mark.parametrize(("width", "count", "longest"), [(NARROW_BAND, 19, 140), (WIDE_BAND, 3, 130)])
@settings(max_examples=6)
@given(st.integers(0, 2**32), COSTS)
def test_extension(device, width, count, longest, seed, costs):
    index, text, _ = indexed(False)
    reads = list(some_reads(np.random.default_rng(seed), text, count, longest, range(6)))
    hits = np.array([(at + 3, n, 0, 0, 3, 0, 0, strand_code, 0) for n, (_, at, strand_code) in enumerate(reads)], HIT)
    with Job(device) as job:
        found = extended(job, loaded(job, index, costs, (read for read, _, _ in reads))[0], hits, width)
    assert found[FIELDS].tolist() == [twins.extended(text, *read, width, costs) for read in reads]
