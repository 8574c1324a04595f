import json

import numpy as np
import pytest

from gpubio import InputError, align
from gpubio.runtime.compute import host
from tests.align.genomes import awkward_genome, sam_of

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
