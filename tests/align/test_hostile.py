"""Damaged indexes and BAM files, other aligners' records, input past each limit, and names that must stay text."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import DataWarning, InputError, align
from gpubio.align.options.alignment import AlignmentOptions
from gpubio.align.options.reading import InputOptions
from gpubio.align.options.writing import OutputOptions
from gpubio.runtime.jobs.options import JobOptions
from tests.align.test_inspecting import RANDOM
from tests.hostile import damaged, refusals_under_a_cap, result_or_refusal

pysam = pytest.importorskip("pysam")
WITHOUT_CHECKSUM = Path(__file__).parents[1] / "saved/index_1/plain"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hostile")


@given(st.sampled_from(sorted(path.name for path in WITHOUT_CHECKSUM.iterdir())), st.data())
def test_any_damage_gives_a_usable_index_or_a_message(folder, name, data):
    copy = shutil.copytree(WITHOUT_CHECKSUM, folder / "index", dirs_exist_ok=True)
    (copy / name).write_bytes(data.draw(damaged((copy / name).read_bytes(), [b"null", b"true", b"[]"])))
    if index := result_or_refusal(align.open_index, copy):
        read = align.open_index(WITHOUT_CHECKSUM).bases("two", 101, 200)
        assert align.map_reads(index, [read], device="cpu", progress=False).summary["count"][0] == 1


@pytest.mark.parametrize(
    ("name", "at", "value", "message"),
    [
        ("table0_entries", 5, 2**39, "lead outside"),
        ("table0_entries", 5, 0, "lead outside"),
        ("table1_heads", 5, 2**31, "lead outside"),
        ("starts", 0, 0, "do not fit"),
        ("planes", (33, 0), 0, "bases have changed"),
    ],
)
def test_a_changed_number_in_an_index_is_noticed(tmp_path, name, at, value, message):
    path = align.build_index({"one": RANDOM}, device="cpu", progress=False).save(tmp_path / "index") / f"{name}.npy"
    array = np.load(path)
    array[at] = value
    np.save(path, array)
    with pytest.raises(InputError, match=f"is damaged.*{message}"):
        align.open_index(path.parent)


def test_an_index_cannot_put_lines_in_the_header(tmp_path):
    about = shutil.copytree(WITHOUT_CHECKSUM, tmp_path / "index") / "index.json"
    about.write_text(json.dumps(json.loads(about.read_text()) | {"names": ["one\n@CO", "two"]}))
    with pytest.raises(InputError, match="SAM forbids"):
        align.open_index(about.parent)


def bam_of(folder, *records):
    """Each record is its CIGAR, bases and tags."""
    lines = "".join(f"r\t0\tone\t5\t60\t{cigar}\t*\t0\t0\t{bases}\t*\t{tags}\n" for cigar, bases, tags in records)
    (folder / "é a.sam").write_text("@SQ\tSN:one\tLN:99\n" + lines)
    pysam.sort("-o", str(folder / "é a.bam"), str(folder / "é a.sam"))
    pysam.index(str(folder / "é a.bam"))
    return folder / "é a.bam"


@pytest.mark.parametrize(
    ("record", "kinds"),
    [
        (("4M", "ACGT", "MD:Z:1A2\tXM:i:1\tXG:i:0"), ["C"]),  # Bowtie 2's and BWA's
        (("4M", "ACGT", "MD:Z:1A2\tXM:Z:."), ["C"]),
        (("4M", "ACGT", "MD:Z:1A9999"), []),
        (("2M1D2M", "*", "MD:Z:2^A2"), ["deletion"]),
    ],
)
def test_other_aligners_records(tmp_path, record, kinds):
    bam = bam_of(tmp_path, record)
    assert align.read_region(bam, "one").differences["kind"].tolist() == kinds
    assert align.read_methylation(bam, "one").empty


@given(st.sampled_from([".bam", ".bam.bai"]), st.data())
def test_any_damage_gives_a_region_or_a_message(folder, suffix, data):
    bam = bam_of(folder, ("4M", "ACGT", "MD:Z:1A2"))
    bam.with_suffix(suffix).write_bytes(data.draw(damaged(bam.with_suffix(suffix).read_bytes())))
    region = result_or_refusal(align.read_region, bam, "one")
    assert region is None or region.records <= 1


@pytest.mark.parametrize(("content", "message"), [(b"", "is empty"), (b"@r\nA\n+\nI\n", "FASTQ"), (b"CRAM\3", "CRAM")])
def test_what_is_no_bam_file_is_named(tmp_path, content, message):
    (tmp_path / "a.bam").write_bytes(content)
    with pytest.raises(InputError, match=message):
        align.read_region(tmp_path / "a.bam", "one")


def test_input_past_each_limit_is_refused(tmp_path):
    endless = gzip.compress(b"A" * 10**6) * 2000
    files = {
        "a name of over 10,000": ("read", gzip.compress(b">") + endless),
        "too big for the free memory": ("read", gzip.compress(b">a\n") + endless),
        "ran out at sequence 1.": ("read", gzip.compress(b">a\n" + b"RY" * 10**5) + gzip.compress(b"RY" * 10**6) * 99),
        "Index it on a larger machine": ("read", gzip.compress(b">a\nA\n" * 10**5) * 1000),
        "over 1,048,576 bytes long": ("read_all", gzip.compress(b"@") + endless),
        "over 500,000 bases": ("read_all", gzip.compress(b">a\n") + gzip.compress(b"A\n" * 10**6) * 1000),
    }
    calls = {}
    for number, (message, (reader, content)) in enumerate(files.items()):
        (path := tmp_path / str(number)).write_bytes(content)
        calls[message] = f"{reader}({str(path)!r})"
    setup = """
from tests.align.test_reading_reads import read_all
from tests.align.test_reading_reference import read
read(b">a\\nA"), read_all(b">a\\nA"), read_all(b"@a\\nA\\n+\\nI")
"""
    for expected, message in refusals_under_a_cap(setup, calls, 400).items():
        assert expected in message


@pytest.mark.parametrize("out", ["out.sam", "out.bam"])
def test_names_stay_text(tmp_path, out):
    name, group = "<script>\"'=cmd", '=cmd "<b>"'
    reads = f"@={name}\t@CO\n{RANDOM[:80]}\n+\n{'I' * 80}\n"
    options = InputOptions(), AlignmentOptions(), OutputOptions(read_group=group), JobOptions(device="cpu")
    with pytest.warns(DataWarning, match="quotes"):
        mapped = align.Plan({name: RANDOM}, reads, None, tmp_path / out, *options, command="a\tID:b\n@CO\té").run()
    with pysam.AlignmentFile(tmp_path / out) as file:
        (record,), header = file, file.header.to_dict()
    assert (record.query_name, record.reference_name, record.get_tag("RG")) == (f"={name}", name, group)
    assert list(header) == ["HD", "SQ", "RG", "PG"]
    assert header["PG"][0]["CL"] == r"a\tID:b\n@CO\té"
    assert "<script>" not in mapped._repr_html_()
