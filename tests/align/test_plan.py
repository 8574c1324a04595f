"""Planning a run, and estimating it, before it starts."""

import os
import threading

import pytest

from gpubio import InputError, align
from gpubio.align import sizing
from gpubio.align.examples.warm_up import warm_up
from gpubio.align.method import indexing
from tests.align.genomes import sam_of
from tests.align.test_short_seeds import GENOME, SHORT

REFERENCE, READS = align.example()


def test_a_plan_writes_nothing_until_it_runs_and_then_gives_the_records_of_map_reads(device, tmp_path):
    plan = align.plan(REFERENCE, READS, out=tmp_path / "a.sam", repeat_cap=50, device=device, progress=False)
    assert repr(plan) == "Map bee_reads.fq.gz to bee_viruses.fa.gz"
    assert plan.read_count == pytest.approx(9000, rel=0.1)
    assert plan.reference_bases == pytest.approx(20_000, rel=0.1)
    assert plan.index is None
    assert 0 < plan.estimate().seconds < 600
    assert list(tmp_path.iterdir()) == []
    index = plan.index
    for _ in range(2):
        assert plan.run().paths[0].read_text().splitlines() == sam_of(REFERENCE, READS, repeat_cap=50, device=device)
    assert plan.index is index is align.plan(index, READS).index is not None


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((REFERENCE, "absent.fq"), "no file"),
        ((READS, READS), "FASTQ"),
        ((3, READS), "from a int"),
        ((REFERENCE, ["ACGTLLE"]), "protein"),
        ((REFERENCE, {"one": "ACGT"}, {"other": "TTGA"}), "out of step"),
    ],
)
def test_planning_checks_the_start_of_each_file(inputs, message):
    with pytest.raises(InputError, match=message):
        align.plan(*inputs)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("piped", [0, 1])
def test_a_pipe_is_left_for_the_run(tmp_path, piped):
    os.mkfifo(pipe := tmp_path / "pipe")
    inputs = [REFERENCE, READS]
    content = inputs[piped].read_bytes()
    inputs[piped] = pipe
    plan = align.plan(*inputs, device="cpu", progress=False)
    assert plan.estimate().fits
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert plan.run().summary["count"][0] == 9000


def test_an_iterator_of_reads_lasts_for_every_run():
    plan = align.plan(GENOME, iter(SHORT), device="cpu", progress=False)
    plan.estimate()
    assert plan.run().summary["count"][1] == len(SHORT)


def test_a_large_genome_is_timed_without_being_indexed(monkeypatch):
    monkeypatch.setattr(sizing, "QUICK_INDEX_SECONDS", 0)
    plan = align.plan(GENOME, SHORT, device="cpu", progress=False)
    index = align.build_index(GENOME, device="cpu")
    assert plan.estimate().memory - align.plan(index, SHORT, device="cpu").estimate().memory == pytest.approx(
        index.nbytes, rel=0.2
    )
    assert plan.index is None


def test_the_short_seeds_of_one_plan_do_not_reach_long_reads(monkeypatch):
    monkeypatch.setattr(indexing, "MOST_PLACES_FOR_SHORT_SEEDS", 0)
    plan = align.plan(GENOME, SHORT, device="cpu", progress=False)
    assert plan.run().run.notes == []
    long = [read + 110 * "N" for read in SHORT]
    assert sam_of(plan.index, long) == sam_of(GENOME, long)


def test_warming_up_leaves_no_file(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warm_up(device)
    assert list(tmp_path.iterdir()) == []
