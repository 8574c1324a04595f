"""One file with pairs and single reads in any order."""

import collections
import functools
import itertools
import subprocess

import numpy as np
import pytest

from gpubio import align
from gpubio.align import sizing
from gpubio.align.method import insert_size
from tests.align.genomes import needs, records_of, sam_of
from tests.align.test_mapping import repetitive
from tests.align.test_reading_reads import wrapped


def records_in(text):
    lines = text.splitlines(keepends=True)
    return [b"".join(lines[at : at + 4]) for at in range(0, len(lines), 4)]


@functools.cache
def with_losses(library=None, leading=1):
    """Each fragment's records. The first few are single, and so are a fifth of the rest and the last."""
    reads = repetitive(library)[1]
    pairs = list(zip(records_in(reads.reads), records_in(reads.mates), strict=True))
    kept = np.random.default_rng(0).choice(3, len(pairs), p=[0.1, 0.1, 0.8])
    kept[:leading], kept[-1] = 0, 1
    return [pair if mate == 2 else pair[mate : mate + 1] for pair, mate in zip(pairs, kept, strict=True)]


def joined(fragments):
    return b"".join(itertools.chain.from_iterable(fragments))


@pytest.mark.parametrize("leading", [0, 1, 1500])
def test_each_read_gets_the_records_that_it_would_get_in_a_file_of_its_kind(device, leading, monkeypatch, tmp_path):
    monkeypatch.setattr(insert_size, "SAMPLED_PAIRS", 333)
    index, fragments = repetitive()[0], with_losses(leading=leading)
    pairs, singles = ([own for own in fragments if len(own) == size] for size in (2, 1))
    by_name = collections.defaultdict(list)
    apart = sam_of(index, *map(b"".join, zip(*pairs, strict=True)), device=device)
    for line in apart + sam_of(index, joined(singles), interleaved=False, device=device):
        by_name[line.partition("\t")[0]].append(line)
    expected = [line for own in fragments for line in by_name[own[0][1:].partition(b"/")[0].decode()]]

    def records(**options):
        return [line for line in sam_of(index, joined(fragments), device=device, **options) if line[0] != "@"]

    assert records() == expected
    monkeypatch.setitem(sizing.READS_IN_A_BATCH, device, 150)
    assert records(interleaved=True, threads=3) == expected
    assert records(checkpoint=tmp_path) == expected
    mapped = align.map_reads(index, joined(fragments), out=tmp_path / "a.sam", checkpoint=tmp_path, device=device)
    assert [line for line in mapped.paths[0].read_text().splitlines() if line[0] != "@"] == expected
    assert f"{len(pairs):,} pairs and {len(singles):,} reads with no mate" in mapped.run.notes[0]
    assert "Resumed" in mapped.run.notes[-1]
    assert mapped.summary["count"][0] == 2 * len(pairs) + len(singles)


def test_pairs_that_are_far_apart_are_not_waited_for(monkeypatch):
    monkeypatch.setattr(insert_size, "MOST_SAMPLED_FRAGMENTS", 40)
    index, fragments = repetitive()[0], with_losses(leading=70)[:300]
    expected = align.map_reads(index, joined(fragments[:110])).run.findings["insert_size"]
    assert len(fragments[70]) == 2
    monkeypatch.setitem(sizing.READS_IN_A_BATCH, "cpu", 16)
    assert align.map_reads(index, joined(fragments), device="cpu").run.findings["insert_size"] == expected


@pytest.mark.parametrize("library", ["directional", "pbat"])
def test_either_mate_of_a_bisulfite_pair_is_placed_alone(device, library):
    index, fragments = repetitive(library)[0], with_losses(library)
    records = records_of(index, joined(fragments), bisulfite=True, device=device)
    singles = [record for record in records if not record.flag & 0x801]
    mates = [own[0].partition(b"\n")[0][-1:] for own in fragments if len(own) == 1]
    conversions = {b"1": "CT", b"2": "GA"} if library == "directional" else {b"1": "GA", b"2": "CT"}
    assert np.mean([read.tags.get("XR") == conversions[mate] for read, mate in zip(singles, mates, strict=True)]) > 0.99


@needs("bwa")
def test_bwa_pairs_the_same_reads_of_a_wrapped_file(tmp_path):
    index, lines = repetitive()[0], joined(with_losses()[:600]).decode().splitlines()
    lines = [part for number, line in enumerate(lines) for part in wrapped(line, 60 if number % 2 else 999)]
    (tmp_path / "reads.fq").write_text("\n".join(lines) + "\n")
    (tmp_path / "genome.fa").write_text(
        "".join(f">{name}\n{index.bases(name)}\n" for name in index.sequences["sequence"])
    )
    steps = "bwa index genome.fa && bwa mem -p genome.fa reads.fq"
    text = subprocess.run(steps, shell=True, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    theirs = [row for line in text.splitlines() if line[0] != "@" and int((row := line.split("\t"))[1]) < 256]
    ours = [record for record in records_of(index, tmp_path / "reads.fq") if record.flag < 256]
    assert [(read.name, read.flag & 0xC1) for read in ours] == [(row[0], int(row[1]) & 0xC1) for row in theirs]
    sure = [(read, row) for read, row in zip(ours, theirs, strict=True) if int(row[4]) >= 30]
    assert len(sure) > 0.9 * len(ours)
    assert all((read.bases, read.qualities) == (row[9], row[10]) for read, row in sure)
    assert np.mean([(read.flag, read.position) == (int(row[1]), int(row[3])) for read, row in sure]) > 0.98
