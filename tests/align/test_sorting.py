"""Sorted output against Python's sort, ``samtools sort``, ``samtools markdup`` and htslib's reading of the index."""

import dataclasses
import gzip
import json
import random
import shutil
import struct
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpubio import Cancelled, InputError, align
from gpubio.align import sizing
from gpubio.align.data.alignments import (
    C_TO_T,
    DUPLICATE,
    FIRST,
    G_TO_A,
    MATE_REVERSE,
    MATE_UNMAPPED,
    PAIRED,
    REVERSE,
    SECOND,
    SUPPLEMENTARY,
    UNMAPPED,
)
from gpubio.align.gpu.sorting import CardMemory
from gpubio.align.options.writing import OutputSettings
from gpubio.align.writing.duplicate_metrics import library_size
from gpubio.align.writing.external_sort import ExternalSort
from gpubio.align.writing.fields import SLACK
from gpubio.align.writing.host_memory import HostMemory
from gpubio.align.writing.output import open_output
from gpubio.runtime.compute.devices import Gpu
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.jobs.job import Job
from tests.align import writing_twins as twins
from tests.align.writing_twins import Part, Read, lines_of, write

pysam = pytest.importorskip("pysam")
needs_samtools = pytest.mark.skipif(not shutil.which("samtools"), reason="needs samtools on PATH")

SEQUENCES = {"one": "ACGGTCA" * 6, "two": "TTGACGC" * 6}


def set_sizes(monkeypatch, block_bytes, part_bytes):
    for memory in (HostMemory, CardMemory):
        monkeypatch.setattr(memory, "block_bytes", block_bytes)
        monkeypatch.setattr(memory, "part_bytes", part_bytes)


@pytest.fixture
def small_parts(monkeypatch):
    """A few records fill a block or a part, and a few dozen fill the memory."""
    set_sizes(monkeypatch, 300, 2000)
    monkeypatch.setattr("gpubio.align.options.writing.LEAST_SORT_MEMORY", 1)


def items_of(memory, keys):
    """Each item's number is its place in the batch, and it has as many bytes as its key's last digit."""
    items = [struct.pack("<qqi", key, place, key % 10) + bytes(key % 10) for place, key in enumerate(keys)]
    data = np.frombuffer(b"".join(items) + bytes(SLACK), np.uint8)
    return memory.new_items(len(data), len(keys), lambda room: np.copyto(room, data))


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    batches=st.lists(
        st.tuples(st.integers(0, 300), st.sampled_from([1, 3, 50, 10**4, 2**62]), st.booleans()), max_size=8
    ),
    whole_keys=st.booleans(),
)
def test_the_external_sort_is_stable(tmp_path, small_parts, device, batches, whole_keys):
    rng = random.Random(0)
    expected = []
    with Job(device, 2) as job:
        memory = CardMemory(job.device) if device == "gpu" else HostMemory(job.threads)
        sort = ExternalSort(job, tmp_path / "spilled", memory)
        for count, different_keys, is_spilled in batches:
            keys = [rng.randrange(different_keys) for _ in range(count)]
            sort.add(items_of(memory, keys), len(expected))
            expected += [(key, len(expected) + place, key % 10) for place, key in enumerate(keys)]
            if is_spilled:
                sort.spill()
        parts = list(sort.map_parts(lambda part: list(map(job.download, part[:4])), 10**6, whole_keys=whole_keys))
    found = [row for keys, numbers, _, sizes in parts for row in zip(keys, numbers, sizes, strict=True)]
    assert found == sorted(expected)
    assert list(tmp_path.iterdir()) == []
    if whole_keys:
        assert sum(len(set(keys)) for keys, *_ in parts) == len({key for key, *_ in expected})
    else:
        assert all(len(keys) < 600 for keys, *_ in parts)


def crowded_reads(seed, count, *, bisulfite=False):
    """Single reads and pairs in every orientation, on so few places and with so few scores that many tie."""
    rng = random.Random(seed)

    def read(name, flag, conversion):
        qualities = "".join(rng.choices("#I", k=2)) + "IIIIII"
        if rng.random() < 0.15:
            return Read(name, "ACGTTGCA", qualities, [Part(flag | UNMAPPED, -1, -1, "")])
        flags = [flag] + [flag | SUPPLEMENTARY] * (rng.random() < 0.2)
        parts = []
        for own in flags:
            cigar = rng.choice(["8M", "8M", "1S7M", "7M1S", "1S3M1D4M", "7S1M"])
            place = int(rng.random() < 0.1), rng.choice([0, 1, 7, 8])
            parts.append(Part(own | rng.choice([0, REVERSE]), *place, cigar, 60, conversion=conversion))
        return Read(name, "ACGTTGCA", qualities, parts)

    fragments = []
    for number in rng.sample(range(10 * count), count):
        conversion = rng.choice([C_TO_T, G_TO_A]) * bisulfite
        flags = [PAIRED | FIRST, PAIRED | SECOND] if number % 5 else [0]
        mates = [read(f"r{number}", flag, conversion) for flag in flags]
        for own, mate in zip(mates, mates[::-1], strict=True) if len(mates) == 2 else ():
            for part in own.parts:
                part.flag |= (mate.parts[0].flag & (UNMAPPED | REVERSE)) << 1
                if not part.cigar:
                    part.sequence = mate.parts[0].sequence
                    part.position = mate.parts[0].position
        fragments.append(mates)
    return fragments


def write_fragments(path, fragments, genome=None, progress=False, device="cpu", **options):
    """Write batches of up to 20 fragments, each of pairs or of single reads."""
    genome = genome or twins.genome_of(SEQUENCES)
    with Job(device, 2, progress) as job, open_output(path, genome, OutputSettings(**options), job) as output:
        for first in range(0, len(fragments), 20):
            for size in (1, 2):
                reads = [read for mates in fragments[first : first + 20] if len(mates) == size for read in mates]
                if reads:
                    output.write(output.encoder_for(output.encoding).encode(*twins.batch_of(reads), Scratch()))
    return output


@needs_samtools
@pytest.mark.parametrize(("seed", "count"), [(0, 60), (1, 150), (2, 400), (3, 1500)])
@pytest.mark.parametrize("bisulfite", [False, True])
def test_order_and_flags_are_those_of_samtools(tmp_path, small_parts, seed, count, bisulfite):
    fragments = crowded_reads(seed, count, bisulfite=bisulfite)
    write_fragments(tmp_path / "plain.bam", fragments, bisulfite=bisulfite)
    strands = "--barcode-tag XG" if bisulfite else ""
    steps = f"samtools fixmate -p -m plain.bam - | samtools sort | samtools markdup -S {strands} - theirs.bam"
    subprocess.run(f"{steps} && samtools sort -o sorted.bam plain.bam", shell=True, cwd=tmp_path, check=True)
    theirs = sorted(line[:6] for line in lines_of(tmp_path / "theirs.bam"))  # fixmate moves supplementary records
    primary_duplicates = sum(int(line[1]) & (DUPLICATE | SUPPLEMENTARY) == DUPLICATE for line in theirs)
    assert 0 < primary_duplicates < len(theirs)

    for name, memory in (("a.bam", None), ("b.bam", 20_000), ("c.sam", 20_000), ("d.sam.gz", None)):
        options = {"mark_duplicates": True, "bisulfite": bisulfite, "sort_memory": memory}
        output = write_fragments(tmp_path / name, fragments, **options)
        ours = lines_of(tmp_path / name)
        assert sorted(line[:6] for line in ours) == theirs
        unmarked = [[read, str(int(flag) & ~DUPLICATE), *rest] for read, flag, *rest in ours]
        assert unmarked == lines_of(tmp_path / "sorted.bam")
        assert output.duplicates == primary_duplicates


def pairs_named(names, position):
    places = ((PAIRED | FIRST | MATE_REVERSE, position), (PAIRED | SECOND | REVERSE, 30))
    return [[Read(name, "ACGT", "IIII", [Part(flag, 0, at, "4M")]) for flag, at in places] for name in names]


def metrics_in(path):
    lines = path.read_text().splitlines()
    header = lines.index("## METRICS CLASS\tpicard.sam.DuplicationMetrics") + 1
    return dict(zip(lines[header].split("\t"), lines[header + 1].split("\t"), strict=True))


@pytest.mark.parametrize(
    ("names", "distance", "optical"),
    [
        (["m:1:f:1:7:1000:1000", "m:1:f:1:7:1100:900"], 100, 1),
        (["m:1:f:1:7:1000:1000", "m:1:f:1:7:1101:1000", "m:1:f:1:7:1000:1101"], 100, 0),
        (["m:1:f:1:7:1000:1000", "m:1:f:1:7:1101:1000", "m:1:f:1:7:1000:1101"], 2500, 2),
        (["m:1:f:1:7:1000:5", "m:1:f:1:7:1200:5", "m:1:f:1:7:1100:5"], 100, 2),
        (["m:1:f:1:7:5:5", "m:1:f:1:8:5:5", "m:1:f:2:7:5:5"], 100, 0),
        (["m:1:f:1:7:5:5:ACGT", "m:1:f:1:7:6:6:ACGA", "m:1:7:5:5#0", "m:1:7:9:9#0"], 100, 2),
        (["SRR1.1", "SRR1.2", "a:b:c:d:e", "a:b:c:d:f"], 100, 0),
    ],
)
def test_optical_duplicates(tmp_path, names, distance, optical):
    fragments = pairs_named(names, 0) + pairs_named(names[:1], 1)
    path = tmp_path / "metrics.txt"
    output = write_fragments(tmp_path / "out.bam", fragments, duplicate_metrics=path, optical_distance=distance)
    metrics = metrics_in(path)
    assert (metrics["READ_PAIR_DUPLICATES"], output.paths[-1]) == (str(len(names) - 1), path)
    assert metrics["READ_PAIR_OPTICAL_DUPLICATES"] == str(optical)


def test_the_metrics_count_what_the_file_holds(tmp_path, small_parts):
    options = {"duplicate_metrics": tmp_path / "m.txt", "read_group": {"ID": "a", "LB": "liver"}, "sort_memory": 20_000}
    write_fragments(tmp_path / "out.bam", crowded_reads(6, 500), **options)
    flags = np.array([int(line[1]) for line in lines_of(tmp_path / "out.bam")])
    mapped = flags[flags & (UNMAPPED | SUPPLEMENTARY) == 0]
    has_mate = mapped & (PAIRED | MATE_UNMAPPED) == PAIRED
    is_duplicate = mapped & DUPLICATE > 0
    expected = {
        "LIBRARY": "liver",
        "UNPAIRED_READS_EXAMINED": sum(~has_mate),
        "READ_PAIRS_EXAMINED": sum(has_mate) // 2,
        "SECONDARY_OR_SUPPLEMENTARY_RDS": sum(flags & SUPPLEMENTARY > 0),
        "UNMAPPED_READS": sum(flags & UNMAPPED > 0),
        "UNPAIRED_READ_DUPLICATES": sum(is_duplicate & ~has_mate),
        "READ_PAIR_DUPLICATES": sum(is_duplicate & has_mate) // 2,
        "PERCENT_DUPLICATION": f"{is_duplicate.mean():.6f}",
    }
    assert metrics_in(tmp_path / "m.txt").items() >= {name: str(value) for name, value in expected.items()}.items()


@pytest.mark.parametrize(("molecules", "draws"), [(10**6, 10**5), (10**5, 10**6), (10**9, 10**7)])
def test_the_librarys_size_is_found_from_its_share_of_duplicates(molecules, draws):
    different = round(molecules * (1 - (1 - 1 / molecules) ** draws))
    assert library_size(draws, different) == pytest.approx(molecules, rel=0.001)
    assert library_size(draws, draws) is library_size(0, 0) is None


@pytest.mark.parametrize(("name", "message"), [("m.csv", "Picard"), ("out.bam.bai", "would both go")])
def test_the_metrics_need_a_place_of_their_own(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        write_fragments(tmp_path / "out.bam", [], duplicate_metrics=tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_spilling_changes_no_methylation(tmp_path, small_parts):
    fragments = crowded_reads(4, 300, bisulfite=True)
    tables = []
    for memory in (None, 10_000):
        options = {"bisulfite": True, "methylation": tmp_path / "calls.CX_report.txt", "sort_memory": memory}
        output = write_fragments(tmp_path / "out.bam", fragments, mark_duplicates=True, **options)
        tables.append((output.methylation.totals, options["methylation"].read_text()))
    assert tables[0] == tables[1]
    assert sum(map(sum, tables[0][0].values())) > 50


@pytest.mark.gpu
@pytest.mark.parametrize("memory", [None, 20_000])
@pytest.mark.parametrize("bisulfite", [False, True])
def test_a_gpu_writes_the_same_records_and_tables(tmp_path, small_parts, memory, bisulfite):
    fragments = crowded_reads(4, 700, bisulfite=bisulfite)
    found = []
    for device in ("cpu", "gpu"):
        options = {"bisulfite": bisulfite, "sort_memory": memory, "duplicate_metrics": tmp_path / "a.metrics.txt"}
        output = write_fragments(tmp_path / "a.bam", fragments, device=device, mark_duplicates=True, **options)
        assert output._sorter.memory.device.kind == device
        records = gzip.decompress((tmp_path / "a.bam").read_bytes())
        totals = output.methylation.totals if bisulfite else None
        found.append((records, output.duplicates, options["duplicate_metrics"].read_text(), totals))
    assert found[0] == found[1]


@pytest.mark.gpu
def test_a_card_that_others_fill_is_emptied_and_a_full_one_is_left_alone(tmp_path, monkeypatch):
    fragments = crowded_reads(0, 100)
    write_fragments(tmp_path / "host.bam", fragments, sort=True)
    monkeypatch.setattr(sizing, "LEAST_SORT_ON_CARD", 5000)
    amounts = iter([2**35])
    monkeypatch.setattr(Gpu, "free_memory", lambda _: next(amounts, 2**20))
    crowded = write_fragments(tmp_path / "crowded.bam", fragments, device="gpu", sort=True)._sorter
    assert crowded.memory.device.kind == "gpu"
    assert len(crowded._records._runs) > 1
    assert (
        write_fragments(tmp_path / "full.bam", fragments, device="gpu", sort=True)._sorter.memory.device.kind == "cpu"
    )
    assert lines_of(tmp_path / "crowded.bam") == lines_of(tmp_path / "full.bam") == lines_of(tmp_path / "host.bam")


@pytest.mark.gpu
def test_a_card_notices_damage_to_what_it_spilled(tmp_path):
    with Job("gpu", 2) as job:
        memory = CardMemory(job.device)
        sort = ExternalSort(job, tmp_path / "spilled", memory)
        sort.add(items_of(memory, range(1000)), 0)
        sort.spill()
        data = bytearray((tmp_path / "spilled").read_bytes())
        data[len(data) // 2] ^= 16
        (tmp_path / "spilled").write_bytes(data)
        with pytest.raises(OSError, match="damaged"):
            list(sort.map_parts(len, 10**6))


@pytest.mark.parametrize(("length", "suffix"), [(2**29, ".bai"), (2**29 + 1, ".csi"), (2**31 - 1, ".csi")])
@pytest.mark.parametrize("compression", [0, 1])
def test_the_index_finds_every_record(tmp_path, monkeypatch, device, length, suffix, compression):
    set_sizes(monkeypatch, 2**16, 150_000)
    rng = random.Random(5)
    lengths = np.array([100_000, 50, length, 50])
    genome = dataclasses.replace(twins.genome_of(dict.fromkeys("abcd", "ACGT")), lengths=lengths)
    # The reads crowd around the edges of bins at every level.
    edges = [(0, 200), (0, 2**14), (0, 5 * 2**14), *((2, 2**bits) for bits in range(14, 29)), (2, length - 400)]
    fragments = []
    for number in range(3000):
        sequence, edge = rng.choice(edges)
        size = rng.choice([1, 30, 200])
        place = sequence, edge + rng.randrange(-200, 200)
        part = Part(0, *place, f"{size}M", is_exact=True)
        if number % 10 == 0:
            part = Part(UNMAPPED, *(place if number % 20 else (-1, -1)), "")
        fragments.append([Read(f"r{number}", "A" * size, None, [part])])
    path = tmp_path / "out.bam"
    output = write_fragments(path, fragments, genome, device=device, sort=True, compression=compression)
    assert [each.name for each in output.paths] == ["out.bam", f"out.bam{suffix}"]

    with pysam.AlignmentFile(path) as file:
        records = [
            (one.reference_id, one.reference_start, one.reference_end or one.reference_start + 1, one.query_name)
            for one in file.fetch(until_eof=True)
        ]
        for sequence, edge in [*edges, (0, 40_000), (1, 10), (2, 3 * 2**20), (3, 10)] * 8:
            start = max(0, edge + rng.randrange(-300, 300))
            end = min(start + rng.choice([1, 50, 20_000, 2**27]), 2**31 - 1)
            expected = [name for own, first, last, name in records if own == sequence and first < end and last > start]
            assert [one.query_name for one in file.fetch(tid=sequence, start=start, stop=end)] == expected
        assert len(list(file.fetch("*"))) == 150
    ours = pysam.idxstats(str(path))
    output.paths[1].unlink()
    pysam.index("-c", str(path))
    assert ours == pysam.idxstats(str(path))


def test_memory_stays_flat_at_ten_times_the_reads(tmp_path, monkeypatch):
    set_sizes(monkeypatch, 2**11, 2**16)
    sequences = twins.random_sequences(random.Random(0))
    genome = twins.genome_of(sequences)
    batch = twins.batch_of(twins.random_reads(random.Random(0), sequences, 200, paired=True))

    def peak(batches):
        options = OutputSettings(mark_duplicates=True, sort_memory="2M")
        with (
            Job("cpu", 2) as job,
            open_output(tmp_path / "out.bam", genome, options, job) as output,
        ):
            scratch = Scratch()
            tracemalloc.start()
            for _ in range(batches):
                output.write(output.encoder_for(output.encoding).encode(*batch, scratch))
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(20)
    assert peak(200) < 1.5 * peak(20)


@pytest.mark.parametrize("memory", [None, 10_000])
def test_a_full_disk_leaves_the_earlier_files(tmp_path, small_parts, device, memory):
    options = {"mark_duplicates": True, "sort_memory": memory, "device": device}
    resource = pytest.importorskip("resource")
    write_fragments(tmp_path / "out.bam", crowded_reads(0, 50), **options)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"Cannot write .*out\.bam"):
            write_fragments(tmp_path / "out.bam", crowded_reads(1, 500), **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("stage", ["marking duplicates", "sorting"])
def test_cancel_leaves_the_earlier_file(tmp_path, small_parts, device, stage):
    def progress(update):
        if update.stage == stage and update.fraction > 0:
            raise Cancelled

    (tmp_path / "out.bam").write_text("old")
    with pytest.raises(Cancelled):
        write_fragments(
            tmp_path / "out.bam",
            crowded_reads(0, 500),
            progress=progress,
            device=device,
            mark_duplicates=True,
            sort_memory=20_000,
        )
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.bam": "old"}


def test_sorting_needs_no_pysam(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pysam", None)
    output = write(tmp_path / "out.bam", SEQUENCES, crowded_reads(0, 1)[0], mark_duplicates=True)
    assert gzip.decompress(output.paths[0].read_bytes()).startswith(b"BAM\1")
    assert output.paths[1].read_bytes().startswith(b"BAI\1")


def test_a_checkpoint_holds_the_records_that_wait_to_be_sorted(tmp_path):
    genome = align.simulate_genome(10_000)
    simulated = align.simulate_reads(genome, pairs=6000, length=50, insert=100, insert_sd=2)
    inputs = align.build_index(genome, device="cpu"), simulated.reads, simulated.mates
    options = {"mark_duplicates": True, "device": "cpu"}
    plain = align.map_reads(*inputs, out=tmp_path / "plain.bam", **options)
    assert plain.summary.set_index("kind")["count"]["duplicates"] > 100
    for _ in range(2):
        resumed = align.map_reads(*inputs, out=tmp_path / "out.bam", checkpoint=tmp_path / "checkpoint", **options)
        assert lines_of(tmp_path / "out.bam") == lines_of(tmp_path / "plain.bam")
    assert any("Resumed" in note for note in resumed.run.notes)


@pytest.mark.parametrize(("name", "compression"), [("out.sam", 1), ("out.bam", 6)])
def test_a_checkpoint_that_held_compressed_bam_for_samtools_is_redone(tmp_path, name, compression):
    genome = align.simulate_genome(10_000)
    inputs = align.build_index(genome, device="cpu"), align.simulate_reads(genome, pairs=100).reads
    options = {"out": tmp_path / name, "sort": True, "compression": compression, "checkpoint": tmp_path / "checkpoint"}
    align.map_reads(*inputs, device="cpu", **options)
    expected = lines_of(tmp_path / name)
    about = json.loads((tmp_path / "checkpoint/checkpoint.json").read_text())
    del about["job"]["unsorted_format"]
    earlier = {"format_version": 1, "job": about["job"] | {"format": [True, 1]}, "layout": about["layout"]}
    (tmp_path / "checkpoint/checkpoint.json").write_text(json.dumps(earlier))
    assert any("redone" in note for note in align.map_reads(*inputs, device="cpu", **options).run.notes)
    assert lines_of(tmp_path / name) == expected


@pytest.mark.parametrize(("given", "size"), [("768M", 768 * 2**20), ("1.5 gb", 3 * 2**29), (10**9, 10**9)])
def test_sizes_are_written_as_for_samtools(given, size):
    assert dataclasses.replace(OutputSettings(sort_memory=given), sort=True).sort_memory == size


@pytest.mark.parametrize("given", [4, "4", "lots", "-1G", True, float("nan")])
def test_a_size_that_makes_no_sense_is_refused(given):
    with pytest.raises(InputError, match=r"sort_memory is .* such as 768M"):
        OutputSettings(sort_memory=given)
