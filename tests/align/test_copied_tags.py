"""Tags that travel from the input's comments to the records, and lines that are added to the header."""

import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import InputError, align
from tests.align.genomes import records_of, sam_of
from tests.align.test_other_places import CHROMOSOME
from tests.align.writing_twins import reverse_complement

RANGES = {"c": (-128, 127), "C": (0, 255), "s": (-(2**15), 2**15 - 1), "S": (0, 2**16 - 1)}
RANGES |= {"i": (-(2**31), 2**31 - 1), "I": (0, 2**32 - 1)}
FLOATS = st.floats(-1e30, 1e30).map("{:g}".format) | st.sampled_from(["+.5", "1E3", "-0.250", "7"])


def arrays(kind, items):
    return st.lists(items, max_size=5).map(lambda values: ",".join([f"B:{kind}", *map(str, values)]))


VALUES = st.one_of(
    st.from_regex(r"A:[!-~]|Z:([ -~]{0,40}[!-~])?|H:([0-9A-F]{2}){0,4}", fullmatch=True),
    st.integers(-(2**31), 2**32 - 1).map("i:{}".format),
    FLOATS.map("f:{}".format),
    arrays("f", FLOATS),
    *(arrays(kind, st.integers(*ends)) for kind, ends in RANGES.items()),
)


@pytest.fixture(scope="module")
def index():
    return align.build_index({"one": CHROMOSOME}, device="cpu")


def fastq(comment, bases=CHROMOSOME[:80], name="r/1"):
    return f"@{name} {comment}\r\n{bases}\r\n+\r\n{'I' * len(bases)}\r\n".encode()


@given(st.lists(VALUES, max_size=8))
def test_bam_holds_what_htslib_makes_of_the_text(index, tmp_path_factory, values):
    tags = [f"z{number}:{value}" for number, value in enumerate(values)]
    folder = tmp_path_factory.mktemp("tags")
    found = []
    for name in ("a.sam", "a.bam"):
        align.map_reads(index, fastq("\t".join(tags)), out=folder / name, copy_comments=True, device="cpu")
        with pysam.AlignmentFile(folder / name) as file:
            found.append(next(file).to_string())
    assert found[0] == found[1]
    assert (folder / "a.sam").read_text().splitlines()[-1].split("\t")[15:] == tags


@pytest.mark.parametrize(
    "comment",
    [
        *("1:N:0:ACGT", "length=80", "BC:Z", "1C:Z:A", "BC:Q:A", "zz:A:ab", "zz:H:ABC", "zz:H:GG", "zz:Z:a\x01"),
        *(
            "zz:i:",
            "zz:i:1.5",
            "zz:i:4294967296",
            "zz:i:-2147483649",
            "zz:i:1 yy:i:2",
            "zz:f:1e",
            "zz:f:.",
            "zz:f:1e2.5",
        ),
        *("zz:B:", "zz:B:x,1", "zz:B:c,128", "zz:B:C,-1", "zz:B:c,", "zz:B:c;1", "zz:B:c,1.5"),
    ],
)
def test_a_comment_that_is_no_tag_is_refused_only_if_it_is_to_be_copied(index, comment):
    with pytest.raises(InputError, match=r"The read 'r' has .* not a SAM tag"):
        align.map_reads(index, fastq(f"BC:Z:ACGT\t{comment}"), copy_comments=True)
    assert list(records_of(index, fastq(comment))[0].tags) == ["NM", "MD", "AS", "XS"]


def test_the_aligners_own_tags_prevail(index):
    reads = fastq("NM:i:9\tRG:Z:old\tXA:Z:x;\tRX:Z:AC")
    assert sam_of(index, reads, copy_comments=True)[-1].endswith("\tXS:i:0\tRG:Z:old\tRX:Z:AC")
    assert sam_of(index, reads, copy_comments=True, read_group="new")[-1].endswith("\tXS:i:0\tRX:Z:AC\tRG:Z:new")


@pytest.mark.parametrize("turn", [str, reverse_complement])
def test_tags_with_a_letter_for_each_base_follow_the_strand_and_the_clips(index, turn):
    bases = turn(CHROMOSOME[1000:1100] + CHROMOSOME[3000:3060])
    qualities = "".join(chr(33 + cycle % 41) for cycle in range(160))
    reads = f"@r\tOQ:Z:{qualities}\tE2:Z:{bases}\tMM:Z:C+m,0;\n{bases}\n+\n{qualities}\n".encode()
    records = records_of(index, reads, copy_comments=True)
    assert [(record.tags["OQ"], record.tags["E2"]) for record in records] == [record[9:11][::-1] for record in records]
    assert ["MM" in record.tags for record in records] == [True, False]


def test_header_lines_come_from_text_and_files(index, tmp_path):
    lines = ["@HD\tVN:1.0\tSO:coordinate", "@SQ\tSN:one\tLN:6000\tAS:x", "@PG\tID:gpubio\tCL:a -R '@RG\\tID:x' C:\\new"]
    (tmp_path / "genome.dict").write_text("\r\n".join(lines))
    header = sam_of(index, ["ACGT"], header=[tmp_path / "genome.dict", r"@CO\ta note"], read_group="x")[:-1]
    md5 = index.sequences["md5"][0]
    assert header[:2] == ["@HD\tVN:1.6\tSO:unsorted\tGO:query", f"@SQ\tSN:one\tLN:6000\tM5:{md5}\tAS:x"]
    assert header[2:5] == ["@RG\tID:x\tSM:x", lines[2], "@CO\ta note"]
    assert header[5].startswith("@PG\tID:gpubio.1\t")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (r"@SQ\tSN:one\tLN:5", "the LN '5', but"),
        (r"@SQ\tSN:one\tM5:abc", "the M5 'abc', but"),
        (r"@SQ\tSN:two\tLN:5", "'two', which"),
        (r"@RG\tID:x\tSM:other", "Two different @RG lines"),
        (r"@RG\tSM:y", "has no ID"),
        ("@CO a note", "is not SAM"),
        ("absent.txt", "no file"),
    ],
)
def test_a_header_must_stay_valid(index, tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        align.map_reads(index, ["ACGT"], header=line, read_group="x", out=tmp_path / "a.bam")
    assert list(tmp_path.iterdir()) == []


def test_a_file_of_header_lines_is_not_overwritten(index, tmp_path):
    (tmp_path / "header.sam").write_text("@CO\tmine\n")
    with pytest.raises(InputError, match="input"):
        align.map_reads(index, ["ACGT"], header=tmp_path / "header.sam", out=tmp_path / "header.sam")
