"""Files that are damaged, meant for something else, or made to exhaust the memory."""

import bz2
import gzip
import io
import lzma
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio import InputError
from gpubio.runtime.files.names import KnownIds, read_names
from gpubio.runtime.files.numbers import parse_number
from gpubio.runtime.files.tables import read_table
from gpubio.runtime.files.text import stream_lines
from tests.hostile import damaged, refusals_under_a_cap, result_or_refusal
from tests.runtime.test_tables import PLAIN, SAME_TABLE
from tests.runtime.test_text import zipped

OTHER_FILES = {
    "FASTA": b">sp|P1 a protein\nACDEF\nGH\n>sp|P2 another one\nKLM\n",
    "FASTQ": b"@r1 1:N\nACGT\n+\nII,I\n@r2 1:N\nACGT\n+\nI;II\n",
    "BAM": gzip.compress(b"BAM\x01\0\0\0\0", mtime=0),
    "SAM": b"r1\t0\tchr1\t5\t60\t4M\t*\t0\t0\tACGT\tIIII\nr2\t16\tchr1\t9\t60\t4M\t*\t0\t0\tACGT\tIIII\n",
    "HMMER profiles": b"HMMER3/f [3.1b2 | February 2015]\nNAME  globin\nLENG  149\nALPH  amino\n",
    "SBML model": b'<?xml version="1.0"?>\n<sbml xmlns="http://www.sbml.org/sbml/level2" level="2" version="1"/>\n',
    "web page": b"<!DOCTYPE html>\n<html lang='en'>\n<p>Not found</p></html>\n",
    "Boolean network": b"targets, factors, probabilities\na, b, 1\nb, !a, 0.5\nb, a, 0.5\n",
    "VCF": b"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\n1\t5\trs1\tA\tG\n",
    "PLINK .bed": b"\x6c\x1b\x01\xff\xe3\x8f",
}
PACKED = [
    gzip.compress(PLAIN.encode(), mtime=0),
    bz2.compress(PLAIN.encode()),
    lzma.compress(PLAIN.encode(), preset=0),
    zipped({"tablé.csv": PLAIN}),
    PLAIN.encode("utf-16"),
]
ROWS = (
    '<row r="1"><c r="A1" t="s"><v>0</v></c><c r="B1"><v>1</v></c></row><row r="2"><c><v>7</v></c><c><v>2</v></c></row>'
)
TEXT_WORDS = [word.encode() for word in ["\xa0", "\n\x0c\n", "²", ",", ";", " ", "#", "NA", "1,5", "\r", "sep=;\n"]]


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a földer")

    def write_file(data, name="my tablé.csv"):
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return folder / name

    return write_file


def workbook(rows, word="id", doctype=""):
    """Make the smallest workbook that can be opened, so that its XML can hold what no spreadsheet writes."""
    formats = "http://schemas.openxmlformats.org"
    main = f'xmlns="{formats}/spreadsheetml/2006/main"'
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml"
    members = {
        "[Content_Types].xml": f'<Types xmlns="{formats}/package/2006/content-types">'
        f'<Override PartName="/xl/workbook.xml" ContentType="{kind}.sheet.main+xml"/>'
        f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}.sharedStrings+xml"/></Types>',
        "_rels/.rels": f'<Relationships xmlns="{formats}/package/2006/relationships"><Relationship Id="r1" '
        f'Type="{formats}/officeDocument/2006/relationships/officeDocument" Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook {main} xmlns:r="{formats}/officeDocument/2006/relationships">'
        '<sheets><sheet name="Data" sheetId="1" r:id="r1"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f'<Relationships xmlns="{formats}/package/2006/relationships">'
        f'<Relationship Id="r1" Type="{formats}/officeDocument/2006/relationships/worksheet" '
        'Target="worksheets/sheet.xml"/></Relationships>',
        "xl/sharedStrings.xml": f"{doctype}<sst {main}><si><t>{word}</t></si></sst>",
        "xl/worksheets/sheet.xml": f"<worksheet {main}><sheetData>{rows}</sheetData></worksheet>",
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def repeated(unit, megabytes, head=b""):
    """A gzip file of many members, which costs next to nothing to make."""
    return gzip.compress(head) + gzip.compress(unit * (10**6 // len(unit))) * megabytes


@pytest.mark.parametrize("kind", OTHER_FILES)
@pytest.mark.parametrize("read", [read_table, read_names])
def test_another_kind_of_file_is_named(write, kind, read):
    with pytest.raises(InputError, match=f"my tablé.csv .*looks like [^.]*{kind}"):
        read(write(OTHER_FILES[kind]))


def test_a_saved_result_is_named(tmp_path):
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(InputError, match="a saved result"):
        read_table(tmp_path)


@pytest.mark.parametrize("gene", ["RDX", "PAR1"])
def test_a_list_may_begin_as_a_binary_format_does(write, gene):
    assert read_names(write(f"{gene}\nTP53\n"))[0] == [gene, "TP53"]


def test_a_table_may_begin_as_another_format_does(write):
    assert read_table(write("MUSCLE (kg),id\n1.5,a\n2.5,b\n")).header == ["MUSCLE (kg)", "id"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_streamed_lines_keep_their_accents(write, encoding):
    path = write("Müller 1\n\xa0\n\x0c\nMöller é\n".encode(encoding))
    assert list(stream_lines(path)) == [(1, "Müller 1"), (4, "Möller é")]


def test_ids_match_however_their_accents_are_stored():
    assert KnownIds(["Müller", "Möller"]).rows_in(["Mo\u0308ller", "Mu\u0308ller"]) == {"Möller": [0], "Müller": [1]}


def test_a_long_run_of_digits_is_text():
    assert parse_number("1" * 10**6 + "x", ".") is None


def test_many_footnotes_make_one_note(write):
    table = read_table(write(PLAIN + "g,1,2\n" * 20 + "a remark\n" * 6))
    assert table.notes == ["my tablé.csv: lines 25 to 30 were taken for footnotes and skipped."]


def test_a_formatted_cell_in_the_far_corner_changes_nothing(write):
    table = read_table(write(workbook(ROWS + '<row r="50000"><c r="XFD50000" s="0"/></row>')))
    assert (table.header, table.text(0), table.lines) == (["id", "1"], ["7"], [2])


@given(st.sampled_from([*(form.encode() for form in SAME_TABLE.values()), *PACKED]), st.data())
def test_damaged_text_and_archives(write, good, data):
    path = write(data.draw(damaged(good, TEXT_WORDS)))
    if table := result_or_refusal(read_table, path):
        assert table.cells.shape == (len(table.lines), len(table.header))
    assert all((result_or_refusal(read_names, path) or [[]])[0])
    assert all(line.split() for _, line in result_or_refusal(lambda: list(stream_lines(path))) or [])


@given(damaged(ROWS.encode(), [b"XFD9", b"ZZZZ1", b"d", b"b", b"e", b"inlineStr"]))
def test_damaged_sheets(write, rows):
    table = result_or_refusal(read_table, write(workbook(rows.decode("latin-1"))))
    assert table is None or table.cells.shape == (len(table.lines), len(table.header))


def test_bombs_are_refused_under_a_memory_cap(write):
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    bombs = {
        "unpacked text": ("read_table", repeated(b"1,2\n", 2000)),
        "its 20,000,000 lines": ("read_table", repeated(b"\n", 20, b"a")),
        "its 2,000 x 5,000 cells": ("read_table", repeated(b"1," * 4999 + b"1\n", 20, b"a," * 4999 + b"a\n")),
        "its 1 x 200,001 cells": ("read_table", b"a," * 200_000 + b"a\n" + b"1," * 200_000 + b"1\n"),
        "line 1: the line is longer": ("read_table", repeated(b"ab,", 20)),
        "line 2: the line is longer": ("keep_lines", repeated(b"ab,", 2000, b"a\n")),
        "its lines after the first": ("keep_lines", repeated(b"a" * 999 + b"\n", 2000)),
        "its names": ("read_names", repeated(b"ab," * 333 + b"\n", 20)),
        "its unpacked sheets": ("read_table", workbook("<row>" + "<c/>" * 15_000_000 + "</row>")),
        "Cell limit exceeded": ("read_table", workbook(ROWS + '<row><c r="XFD1048576"><v>1</v></c></row>')),
        "its cells": ("read_table", workbook('<row><c t="s"><v>0</v></c></row>' * 5000, "a" * 10**6)),
        "not a readable workbook": (
            "read_table",
            workbook(ROWS, "&e10;", f'<!DOCTYPE sst [<!ENTITY e0 "a">{entities}]>'),
        ),
    }
    calls = {cause: f"{read}({str(write(data, str(at)))!r})" for at, (cause, (read, data)) in enumerate(bombs.items())}
    setup = (
        "import python_calamine, xopen\nfrom gpubio.runtime.files.tables import read_table\n"
        "from gpubio.runtime.files.names import read_names\n"
        "from gpubio.runtime.files.text import stream_lines\nkeep_lines = lambda path: list(stream_lines(path))"
    )
    messages = refusals_under_a_cap(setup, calls, megabytes=300)
    assert {cause: message for cause, message in messages.items() if cause not in message} == {}
