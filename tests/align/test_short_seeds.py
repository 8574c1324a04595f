"""Short reads on a genome that is too large to get short seeds with its index."""

import json
import subprocess

import numpy as np
import pytest

from benchmarks.placements import accuracy, primary_records
from gpubio import DataWarning, InputError, align
from gpubio.align.data import index as indexes
from gpubio.align.data.seed_tables import Seeding
from gpubio.align.method import indexing
from gpubio.runtime.compute import host
from tests.align.genomes import needs, random_bases, records_of, sam_of

GENOME = {"one": random_bases(np.random.default_rng(0), 30_000)}
STARTS = range(0, 29_000, 97)


def with_an_error(start, length, at):
    bases = GENOME["one"][start : start + length]
    return bases[:at] + "CGTA"["ACGT".index(bases[at])] + bases[at + 1 :]


# The error leaves exact matches of 19 and 20 bases: enough for BWA-MEM, and too short for a syncmer.
SHORT = [with_an_error(start, 40, 19) for start in STARTS]


@pytest.fixture(autouse=True)
def every_genome_is_large(monkeypatch):
    monkeypatch.setattr(indexing, "MOST_PLACES_FOR_SHORT_SEEDS", 0)


def positions(reference, **options):
    return [record.position - 1 for record in records_of(reference, SHORT, **options)]


@pytest.mark.parametrize("sparse", [False, True])
def test_every_match_of_19_bases_is_found_by_default(tmp_path, device, sparse):
    index = align.build_index(GENOME, sparse=sparse)
    assert len(index._tables) == 1
    for reference in (GENOME, index, index.save(tmp_path / "index")):
        assert positions(reference, device=device) == list(STARTS)


def test_an_earlier_releases_index_gets_the_seeds_that_it_lacks(tmp_path, monkeypatch, device):
    with monkeypatch.context() as patch:
        patch.setattr(Seeding, "short", lambda bisulfite, _: Seeding(18, 18, 4, bisulfite))
        folders = [align.build_index(GENOME, sensitive=choice).save(tmp_path / str(choice)) for choice in (None, True)]
    for folder in folders:
        about = json.loads((folder / "index.json").read_text())
        del about["may_add_short_seeds"]
        (folder / "index.json").write_text(json.dumps(about))
        assert positions(folder, device=device) == list(STARTS)


def test_a_human_genome_gets_the_same_seeds():
    assert Seeding.short(False, 3_300_000_000) == Seeding.short(False, 1000)


def test_the_table_is_built_once_and_never_for_long_reads(device):
    index = align.build_index(GENOME)
    long = [read + 110 * "N" for read in SHORT]  # only short seeds would find these

    def stages(reads):
        return align.map_reads(index, reads, device=device).run.seconds

    before = sam_of(index, long, device=device)
    assert "indexing short seeds" not in stages(long)
    assert "indexing short seeds" in stages(SHORT)
    assert "indexing short seeds" not in stages(SHORT)
    assert sam_of(index, long, device=device) == before
    assert align.explain_read(index, SHORT[1]).hits["start"][0] == STARTS[1] + 1


@pytest.mark.parametrize(
    ("lengths", "paired", "is_needed"),
    [
        ([150] * 95 + [40] * 5, False, False),
        ([150] * 50 + [40] * 50, True, True),
        ([150] * 50 + [0] * 50, False, False),
        ([76] * 100, False, True),
        ([76] * 100, True, False),
        ([], False, False),
    ],
)
def test_which_reads_are_short(lengths, paired, is_needed):
    assert indexing.needs_short_seeds(np.array(lengths), paired) is is_needed


def test_a_device_without_room_leaves_the_table_to_the_host(device, monkeypatch):
    expected = sam_of(GENOME, SHORT, SHORT[::-1], insert_size=(400, 50), device="cpu")
    monkeypatch.setattr(indexes, "_has_room", lambda *_: False)
    index = align.build_index(GENOME)
    assert sam_of(index, SHORT, SHORT[::-1], insert_size=(400, 50), device=device) == expected
    assert [seeding for _, seeding, _ in index._tables_on] == [Seeding.main(False, False)]


def test_too_little_memory_is_refused_unless_the_index_goes_without(tmp_path, monkeypatch):
    usual, without = align.build_index(GENOME), align.build_index(GENOME, sensitive=False).save(tmp_path / "index")
    monkeypatch.setattr(host, "available_memory", lambda: indexes.WORKING_BYTES["cpu"] + 1000)
    with pytest.raises(InputError, match="sensitive=False"):
        align.map_reads(usual, SHORT, device="cpu")
    with pytest.warns(DataWarning, match="sensitive=False"):
        assert set(positions(without, device="cpu")) == {-1}


@needs("bwa")
def test_as_many_40_mers_are_placed_as_by_bwa(tmp_path, device):
    genome = align.simulate_genome(1_000_000)
    fasta, reads = tmp_path / "genome.fa", tmp_path / "reads.fq"
    fasta.write_bytes(b"".join(b">%s\n%s\n" % (name.encode(), bases.tobytes()) for name, bases in genome.items()))
    known = align.simulate_reads(genome, pairs=5000, length=40, error=0.01)
    reads.write_bytes(known.reads)
    subprocess.run(["bwa", "index", fasta], check=True, capture_output=True)
    theirs = subprocess.run(["bwa", "mem", fasta, reads], check=True, capture_output=True, text=True).stdout

    def share_right(lines):
        records, truth = primary_records(lines), known.truth[::2]
        truth = truth.assign(sequence=truth["sequence"].astype(str), strand=truth["strand"] == "-")
        return accuracy(records, truth.assign(start=truth["position"]).set_index(records.index))[0]

    assert share_right(sam_of(align.build_index(genome), reads, device=device)) >= share_right(theirs.splitlines())
