import json
import os
import subprocess
import threading

import numpy as np
import pytest

from gpubio import InputError, align
from gpubio.align.reading import stored_index
from gpubio.align.writing.output import Output
from gpubio.runtime.compute import host
from tests.align.genomes import awkward_genome, needs, sam_of

GENOME = awkward_genome(np.random.default_rng(0))
READS = [GENOME["rest"][start : start + 120] for start in range(0, 1000, 50)]


@pytest.fixture
def saved(tmp_path):
    return align.build_index(GENOME).save(tmp_path / "index")


def test_a_stored_index_gives_the_same_records(saved, device):
    assert sam_of(saved, READS, device=device) == sam_of(GENOME, READS, device=device)
    assert align.open_index(saved).bases("rest", 701) == GENOME["rest"][700:].upper()


def test_an_index_of_the_other_kind_is_seeded_anew(saved):
    converted = [read.replace("C", "T") for read in READS]
    assert sam_of(saved, converted, bisulfite=True) == sam_of(GENOME, converted, bisulfite=True)
    assert "made anew" in align.map_reads(saved, converted, bisulfite=True).run.notes[0]


def test_only_an_index_is_replaced(saved):
    opened = align.open_index(saved)
    align.build_index({"other": "ACGT"}, sparse=True).save(saved)
    assert list(align.open_index(saved).sequences["sequence"]) == ["other"]
    assert opened.bases("short") == GENOME["short"]
    (saved / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"holds 'notes\.txt', which .* is not from gpubio"):
        opened.save(saved)
    with pytest.raises(InputError, match="is not a folder"):
        opened.save(saved / "notes.txt")
    assert [path.name for path in saved.parent.iterdir()] == ["index"]


@pytest.mark.parametrize("name", ["index.json", "planes.npy", "table0_entries.npy", "table1_heads.npy"])
def test_a_file_cut_short_is_named(saved, name):
    (saved / name).write_bytes((saved / name).read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged"):
        align.map_reads(saved, READS)


def test_parts_of_two_indexes_and_newer_versions_are_refused(saved, tmp_path):
    other = align.build_index({"other": GENOME["rest"]}).save(tmp_path / "other")
    (other / "table0_entries.npy").write_bytes((saved / "table0_entries.npy").read_bytes())
    with pytest.raises(InputError, match="damaged"):
        align.open_index(other)
    (saved / "index.json").write_text(json.dumps({"format_version": 3, "gpubio_version": "9"}))
    with pytest.raises(InputError, match="Upgrade"):
        align.open_index(saved)
    with pytest.raises(InputError, match="not a gpubio index"):
        align.map_reads(tmp_path, READS)


def test_the_size_is_foretold_and_too_large_a_one_refused(monkeypatch):
    genome = {"one": np.random.default_rng(1).choice(np.frombuffer(b"ACGT", np.uint8), 500_000)}
    for options in ({}, {"bisulfite": True}, {"sparse": True}):
        assert align.build_index(genome, **options).nbytes == pytest.approx(
            align.index_size(5e5, **options).sum(), rel=0.02
        )
    monkeypatch.setattr(host, "available_memory", lambda: 2**28 + 10**6)
    with pytest.raises(InputError, match="Sparse ones"):
        align.build_index(genome, device="cpu")


@pytest.mark.parametrize("name", ["table0_entries", "table0_heads", "table1_entries", "planes"])
def test_work_starts_beside_the_check_and_gives_nothing_if_that_fails(saved, tmp_path, monkeypatch, name):
    array = np.load(saved / f"{name}.npy")
    damaged = array[33:40] if name == "planes" else array[:-1]
    damaged ^= np.random.default_rng(0).integers(2**32, size=damaged.shape, dtype=array.dtype) << (name[-1] == "s") * 8
    np.save(saved / f"{name}.npy", array)
    has_aligned = threading.Event()
    check = stored_index.check_content
    write = Output.write
    monkeypatch.setattr(stored_index, "check_content", lambda *given: has_aligned.wait(600) and check(*given))
    monkeypatch.setattr(Output, "write", lambda *given: (write(*given), has_aligned.set()))
    with pytest.raises(InputError, match="is damaged"):
        align.map_reads(saved, READS, out=tmp_path / "a.bam", device="cpu")
    assert list(tmp_path.iterdir()) == [saved]


def test_the_index_beside_a_fasta_file_is_used_while_that_is_the_same(tmp_path):
    fasta = tmp_path / "genome.fa"
    fasta.write_text(f">rest\n{GENOME['rest']}\n")
    align.build_index(fasta).save(tmp_path / "genome.fa.gpubio")
    assert align.plan(fasta, READS).index
    os.utime(fasta, (0, 0))
    assert align.plan(fasta, READS).index
    fasta.write_text(f">rest\n{GENOME['rest'][::-1]}\n")
    assert "has changed since" in align.plan(fasta, READS).notes[0]
    assert sam_of(fasta, READS) == sam_of({"rest": GENOME["rest"][::-1]}, READS)


@needs("bwa")
@pytest.mark.parametrize("extra", ["", "A", "AC", "ACG"])
def test_the_genome_is_read_from_bwas_index(tmp_path, extra):
    genome = GENOME | {"last": "NNACGTnn" + extra}
    (tmp_path / "x.fa").write_text("".join(f">{name} a note\n{bases}\n" for name, bases in genome.items()))
    subprocess.run(["bwa", "index", "-p", tmp_path / "genome", tmp_path / "x.fa"], check=True, capture_output=True)
    assert sam_of(tmp_path / "genome", READS) == sam_of(genome, READS)
    with pytest.raises(InputError, match="input"):
        align.map_reads(tmp_path / "genome", READS, out=tmp_path / "a.bam", duplicate_metrics=tmp_path / "genome.ann")
    (tmp_path / "genome.pac").write_bytes((tmp_path / "genome.pac").read_bytes()[:-1])
    with pytest.raises(InputError, match="is damaged"):
        align.build_index(tmp_path / "genome")
