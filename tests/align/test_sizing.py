"""Time estimates, and memory over repeated calls."""

import contextlib
import gc
import tracemalloc
import types
from unittest import mock

import pytest

from gpubio import InputError, align
from gpubio.align import pieces, sizing
from gpubio.align.method.aligner import BatchAligner
from gpubio.runtime.jobs import trials
from tests.align.genomes import sam_of
from tests.align.test_mapping import repetitive


@pytest.fixture
def clock(monkeypatch):
    """It moves only when reads are aligned or places indexed, by ``pace`` seconds for each."""
    clock = types.SimpleNamespace(now=0.0, pace=0.0)
    align_batch, build_table = BatchAligner.align, sizing.build_table

    def align_slowly(aligner, reads, *others):
        clock.now += clock.pace * len(reads.lengths)
        return align_batch(aligner, reads, *others)

    def build_slowly(job, planes, seeding):
        clock.now += clock.pace * 64 * len(planes)
        return build_table(job, planes, seeding)

    monkeypatch.setattr(BatchAligner, "align", align_slowly)
    monkeypatch.setattr(sizing, "build_table", build_slowly)
    monkeypatch.setattr(trials, "time", types.SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(trials, "could_be_long", lambda _: True)
    return clock


def test_a_run_is_refused_by_its_trial_which_changes_no_result(device, clock, monkeypatch):
    monkeypatch.setitem(sizing.TRIAL_READS, device, 100)
    monkeypatch.setitem(sizing.READ_RATES, device, 1)  # by which the run is long
    index, reads = repetitive()
    inputs, options = (index, reads.reads, reads.mates), {"device": device, "threads": 1}
    clock.pace = 0.5
    assert sam_of(*inputs, **options) == sam_of(*inputs, **options, allow_long=True)
    assert align.map_reads(*inputs, **options).summary["count"][0] == 5000
    clock.pace = 2
    with pytest.raises(InputError, match=r"about 5,000 reads: about 3 hours.*allow_long"):
        align.map_reads(*inputs, **options)


def test_a_hopeless_run_is_refused_before_its_index_is_built(monkeypatch):
    monkeypatch.setitem(sizing.READ_RATES, "cpu", 0.01)
    monkeypatch.setattr(pieces.ReadStream, "__init__", None)
    with pytest.raises(InputError, match=r"about 2,500 reads.*allow_long"):
        align.map_reads({"one": "ACGT"}, repetitive()[1].reads, device="cpu", threads=1)


def test_an_index_is_refused_by_its_trial(device, clock, monkeypatch):
    monkeypatch.setitem(sizing.TRIAL_PLACES, device, 2**16)
    genome, options = align.simulate_genome(200_000), {"device": device, "threads": 1, "sensitive": False}
    clock.pace = 0.01
    align.build_index(genome, **options)
    clock.pace = 0.1
    with pytest.raises(InputError, match=r"about 6 hours.*allow_long"):
        align.build_index(genome, **options)


@pytest.mark.parametrize("kind", ["pairs", "bisulfite", "checkpoint", "refused"])
def test_memory_stays_flat_without_the_garbage_collector(device, kind, tmp_path):
    reads = repetitive("directional" if kind == "bisulfite" else None)[1]
    genome, files = align.simulate_genome(400_000), [reads.reads, reads.mates]
    files[1] += b"@cut\nAC" * (kind == "refused")

    def run(number):
        options = {
            "bisulfite": kind == "bisulfite",
            "checkpoint": tmp_path / str(number) if kind == "checkpoint" else None,
        }
        with pytest.raises(InputError) if kind == "refused" else contextlib.nullcontext():
            align.map_reads(genome, *files, out=tmp_path / "a.bam", device=device, threads=2, **options)

    run(0)
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        run(1)
        run(2)
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert left < 200_000


@pytest.mark.gpu
@pytest.mark.parametrize(("ample", "largest"), [(0, 400), (2**60, 200)])
def test_a_long_run_doubles_its_batches_only_if_there_is_room(monkeypatch, ample, largest):
    index, reads = repetitive(None)
    text = b"".join(reads.reads.splitlines(keepends=True)[:4000])
    expected = sam_of(index, text, device="cpu")
    monkeypatch.setitem(sizing.READS_IN_A_BATCH, "gpu", 200)
    monkeypatch.setattr(sizing, "LONG_RUN", 500)
    monkeypatch.setattr(sizing, "AMPLE_MEMORY", ample)
    with mock.patch.object(BatchAligner, "align", autospec=True, side_effect=BatchAligner.align) as align_batch:
        assert sam_of(index, text, device="gpu") == expected
    assert max(len(call.args[1].lengths) for call in align_batch.call_args_list) == largest
