"""CRAM must decode, with the user's FASTA file, to the records of the same run's BAM."""

import contextlib
import os
import random
import shutil
import subprocess

import psutil
import pytest

from gpubio import Cancelled, InputError, align
from gpubio.align.writing import cram
from gpubio.align.writing.cram import CramDestination
from gpubio.runtime.jobs.job import Job

pysam = pytest.importorskip("pysam")


def aligned(folder, letters="RYKMSWBDHVNNNX", **options):
    """Return a genome, its FASTA file and a BAM file. Reads lie over odd letters, and some have such letters too."""
    rng = random.Random(0)
    sequences = {name: rng.choices("ACGTacgt", k=size) for name, size in (("one", 9000), ("two", 3000))}
    simulated = align.simulate_reads({name: "".join(own) for name, own in sequences.items()}, pairs=400, variants=0.01)
    for at in rng.sample(range(3000), 40):
        sequences["one"][at] = rng.choice(letters)
    sequences["copy"] = sequences["two"]
    fasta = folder / "ref.fa"
    fasta.write_text("".join(f">{name}\n{''.join(own)}\n" for name, own in sequences.items()))
    one = "".join(sequences["one"])
    extra = [one[at : at + 150] for at in range(0, 3000, 100)] + [one[4000:4080] + one[7000:7080], 50 * "N"]
    reads = simulated.reads + "".join(f"@x{n}\n{own}\n+\n{'I' * len(own)}\n" for n, own in enumerate(extra)).encode()
    mates = simulated.mates + "".join(f"@x{n}\n{40 * 'N'}\n+\n{40 * '#'}\n" for n in range(len(extra))).encode()
    index = align.build_index(fasta, device="cpu", progress=False)
    options |= {"read_group": r"@RG\tID:a\tSM:b", "device": "cpu", "progress": False}
    align.map_reads(index, reads, mates, out=folder / "a.bam", **options)
    return index._genome, fasta, folder / "a.bam"


@contextlib.contextmanager
def destination(path, genome, is_indexed=False, progress=False):
    with Job("cpu", 2, progress) as job, contextlib.ExitStack() as cleanup:
        opened = CramDestination(path, cleanup, genome, job, is_indexed=is_indexed)
        opened.open()
        yield opened


def convert(bam, path, genome, is_indexed=False):
    with destination(path, genome, is_indexed) as opened:
        opened.write(bam.read_bytes())
        opened.close()
        opened.publish()
    return opened.index


def fields_of(lines):
    """CRAM does not keep the order of the tags."""
    return [(fields[:11], sorted(fields[11:])) for fields in (line.split("\t") for line in lines)]


def records_in(path, fasta=None, *region):
    with pysam.AlignmentFile(path, reference_filename=fasta and os.fspath(fasta)) as file:
        return fields_of(record.to_string() for record in (file.fetch(*region) if region else file))


@pytest.mark.filterwarnings("ignore::gpubio.DataWarning")
@pytest.mark.parametrize(("letters", "sort"), [("RYKMSWBDHVNNNX", False), ("RYKMSWBDHVNNNX", True), ("U", True)])
def test_cram_holds_the_records_of_the_bam(tmp_path, monkeypatch, letters, sort):
    monkeypatch.setattr(cram, "BASES_AT_ONCE", 1000)
    genome, fasta, bam = aligned(tmp_path, letters, mark_duplicates=sort)
    (folder := tmp_path / "odd: %s ##idx##").mkdir()
    index = convert(bam, folder / "a.cram", genome, sort)
    assert list(folder.iterdir()) == [folder / "a.cram"]
    path = (folder / "a.cram").rename(tmp_path / "a.cram")
    assert path.read_bytes().startswith(b"CRAM\3\0")
    assert records_in(path, fasta) == records_in(bam)
    with pysam.AlignmentFile(path) as ours, pysam.AlignmentFile(bam) as theirs:
        assert str(ours.header) == str(theirs.header)
    if shutil.which("samtools"):
        text = subprocess.run(["samtools", "view", "-T", fasta, path], capture_output=True, text=True, check=True)
        assert fields_of(text.stdout.splitlines()) == records_in(bam)
    if sort:
        (tmp_path / "a.cram.crai").write_bytes(index)
        assert records_in(path, fasta, "one", 5000, 5100) == records_in(bam, None, "one", 5000, 5100) != []
    if letters != "U":
        fasta.with_name("other.fa").write_text(fasta.read_text().replace("A", "C"))
        with pytest.raises(OSError, match="truncated"):  # so the bases do come from the reference
            records_in(path, fasta.with_name("other.fa"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return aligned(tmp_path_factory.mktemp("run"), "N", sort=True)


@pytest.mark.parametrize("most_bytes", [1000, 12_000], ids=["the reference", "the CRAM"])
def test_a_full_disk_gives_an_error_and_leaves_the_old_file(run, tmp_path, most_bytes):
    resource = pytest.importorskip("resource")
    (tmp_path / "a.cram").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
    try:
        with pytest.raises(InputError, match=r"Cannot write .*a\.cram: File too large"):
            convert(run[2], tmp_path / "a.cram", run[0], True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.cram": "old"}


def test_cancel_leaves_no_file_and_no_process(run, tmp_path):
    others = psutil.Process().children()
    with contextlib.suppress(Cancelled), destination(tmp_path / "a.cram", run[0]) as opened:
        opened.write(run[2].read_bytes()[:-1000])
        raise Cancelled
    assert not any(tmp_path.iterdir())
    assert psutil.Process().children() == others


def test_a_failure_of_htslib_is_not_taken_for_the_end(run, tmp_path):
    with destination(tmp_path / "a.cram", run[0]) as opened:
        opened.write(run[2].read_bytes()[:-1000])
        with pytest.raises(InputError, match=r"Cannot write .*a\.cram"):
            opened.close()
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("mark_duplicates", [False, True])
def test_a_name_that_ends_in_cram_gives_cram(run, tmp_path, mark_duplicates):
    fasta = run[1]
    simulated = align.simulate_reads(fasta, pairs=1000, insert_sd=0)
    (tmp_path / "a.cram.crai").write_text("stale")
    for name in ("a.bam", "a.cram"):
        options = {"out": tmp_path / name, "mark_duplicates": mark_duplicates, "device": "cpu", "progress": False}
        mapped = align.map_reads(fasta, simulated.reads, simulated.mates, **options)
    assert mapped.paths == sorted(tmp_path.glob("a.cram*"))
    assert len(mapped.paths) == 1 + mark_duplicates
    region = ("one", 100, 2000) if mark_duplicates else ()
    assert records_in(tmp_path / "a.cram", fasta, *region) == records_in(tmp_path / "a.bam", None, *region) != []
