import bz2
import gzip
import hashlib
import io
import lzma
import os
import re
import sys
import threading
import tracemalloc
import zipfile
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyhmmer.easel import Alphabet, SequenceFile

from gpubio import InputError
from gpubio.hmmsearch.data.sequences import ALPHABET, LONGEST_TARGET, Segments
from gpubio.hmmsearch.examples import example
from gpubio.hmmsearch.options import TargetOptions
from gpubio.hmmsearch.reading import segments
from gpubio.hmmsearch.reading.targets import open_targets
from gpubio.runtime.files import streams

TEXT = ">a first one\nMKVLAAGIVGLPNVGKSTLF\nnalt*\n>empty\n>b\nWXB.ZU\n"
DATA = TEXT.encode()
RECORDS = [("a", "first one", "MKVLAAGIVGLPNVGKSTLFNALT*"), ("empty", "", ""), ("b", "", "WXB-ZU")]


def letters(codes):
    return "".join(ALPHABET[code] for code in codes)


def read(source, residues=2**20, most_targets=1000, **options):
    records = []
    seen = set()
    with open_targets(source, TargetOptions(**options)) as targets:
        for batch in list(targets.batches(residues, most_targets)):
            is_long = isinstance(batch, Segments)
            assert batch.target in (len(seen) - 1, len(seen)) if is_long else batch.first == len(seen)
            seen.update([batch.target] if is_long else range(batch.first, batch.first + len(batch)))
            assert 0 < batch.lengths.size <= most_targets
            assert batch.starts[-2] < residues
            assert batch.starts[-1] == batch.codes.size
            for place, codes in enumerate(np.split(batch.codes, batch.starts[1:-1])):
                where = (batch.offsets[place], batch.is_window[place]) if is_long else ()
                records.append((*batch.header(place), letters(codes), *where))
    return records, targets


def by_pyhmmer(data):
    with SequenceFile(io.BytesIO(data), "fasta", digital=True, alphabet=Alphabet.amino()) as file:
        return [(item.name, item.description, letters(item.sequence)) for item in file]


def zipped(data, names=("proteins.faa",)):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return content.getvalue()


FORMS = {
    "plain": DATA,
    "gzip": gzip.compress(DATA[:9]) + gzip.compress(DATA[9:]),
    "bzip2": bz2.compress(DATA),
    "xz": lzma.compress(DATA),
    "zip": zipped(DATA),
    "crlf": DATA.replace(b"\n", b"\r\n") + b"\x1a",
    "cr": DATA.replace(b"\n", b"\r"),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + TEXT).encode("utf-16-be"),
    "title": b"\nProteins of strain 7 -> 8\n; exported\n\n" + DATA.rstrip(),
}


@pytest.mark.parametrize("route", ["file", "standard input", "named pipe"])
@pytest.mark.parametrize("form", FORMS)
def test_forms(form, route, tmp_path, monkeypatch):
    source = tmp_path / "proteins"
    data = FORMS[form]
    if route == "file":
        source.write_bytes(data)
    elif route == "standard input":
        source = "-"
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    elif hasattr(os, "mkfifo"):
        os.mkfifo(source)
        threading.Thread(target=source.write_bytes, args=[data], daemon=True).start()
    else:
        pytest.skip("needs named pipes")
    records, targets = read(source)
    assert records == RECORDS
    assert targets.sha256 == hashlib.sha256(data).hexdigest()
    assert len(targets.notes) == (form == "title")


def test_proteome_equals_pyhmmer():
    path = example()[1]
    records, targets = read(path, 50_000)
    assert records == by_pyhmmer(path.read_bytes())
    assert (targets.name, targets.notes) == (path.name, [])
    assert targets.estimated_residues == pytest.approx(682_583, rel=0.2)


def test_reference_entries_equal_pyhmmer(reference_data):
    path = reference_data / "hmmsearch/uniprot500.faa.gz"
    assert read(path)[0] == by_pyhmmer(gzip.decompress(path.read_bytes()))


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (b">a  d\te  ", ("a", "d\te  ")),
        (b">  a\tb \x01c d", ("a", "b ")),
        (b">a\x01b c", ("a\x01b", "c")),
        (b">a \t ", ("a", "")),
        (b"  >a >b", ("a", ">b")),
        (b">caf\xe9 \xb5", ("café", "µ")),
        (">café µ".encode(), ("café", "µ")),
    ],
)
def test_headers_as_hmmsearch_reads_them(header, expected):
    assert read(header + b"\nMK V\t_~\n")[0] == [(*expected, "MKV-~")]


def test_sequences_in_memory():
    biopython = pytest.importorskip("Bio.SeqIO")
    parsed = list(biopython.parse(io.StringIO(TEXT), "fasta"))
    digital = SequenceFile(io.BytesIO(DATA), "fasta", digital=True, alphabet=Alphabet.amino())
    for source in TEXT, parsed, biopython.to_dict(parsed), digital:
        assert read(source, most_targets=2)[0] == RECORDS
    assert read(SequenceFile(io.BytesIO(b">a b c\nMK*\n"), "fasta"))[0] == [("a", "b c", "MK*")]
    assert read(parsed[0])[0] == RECORDS[:1]
    assert read([(1, parsed[2].seq), ["1", b"mk"]])[0] == [("1", "", "WXB-ZU"), ("1", "", "MK")]
    records, targets = read({"protein 1": "MKV"})
    assert records == [("protein_1", "", "MKV")]
    assert "1 name" in targets.notes[0]


def test_gaps_go_only_on_request():
    records, targets = read(">a-1\n-M.K-~V*\n", remove_gaps=True)
    assert records == [("a-1", "", "MKV*")]
    assert "4 gaps" in targets.notes[0]


@pytest.mark.parametrize("most_targets", [1, 100])
def test_dna_is_refused(most_targets):
    with pytest.raises(InputError, match=r"the text looks like DNA.*--assume-protein"):
        read(">read\nACGTTGCA\n" * 9, most_targets=most_targets)


def test_a_sample_takes_nothing_from_the_batches_and_measures_the_rest(monkeypatch):
    monkeypatch.setattr("gpubio.hmmsearch.reading.targets._SAMPLE_BYTES", 1000)
    with open_targets({f"p{number}": "MKVLW" for number in range(4000)}, TargetOptions()) as targets:
        assert letters(targets.sample().batch.codes[:10]) == "MKVLW" * 2
        assert targets.estimated_residues == pytest.approx(20_000, rel=0.1)
        assert sum(len(batch.codes) for batch in targets.batches(999, 999)) == 20_000


def test_a_sample_reports_a_fault_as_the_batches_would():
    refusal = pytest.raises(InputError, match=r"line 9, record 4 \('c'\) holds '-'.*remove_gaps")
    with open_targets(f"title\n{TEXT}>c\nMK-V\n", TargetOptions()) as targets, refusal:
        targets.sample()


def test_only_the_last_batch_completes_a_file_that_packs_well():
    with open_targets(lzma.compress(DATA * 50_000, preset=0), TargetOptions()) as targets:
        *earlier, last = (targets.fraction for _ in targets.batches(2**17, 10**6))
    assert max(earlier) < last == 1


def test_longest_target():
    assert len(read({"long": "M" * LONGEST_TARGET})[0][0][2]) == LONGEST_TARGET


def segments_of(whole):
    """The plain twin of the cutter: each segment, its offset, and whether it is a window."""
    for orf in re.finditer(r"(?<![^*])[^*]*", whole):
        if len(orf[0]) >= 20 or orf.end() == len(whole):
            for start in range(0, max(1, len(orf[0]) - 2000), 2000):
                yield orf[0][start : start + 4000], orf.start() + start, len(orf[0]) > 4000


@pytest.mark.parametrize(("length", "stops"), [(LONGEST_TARGET + 1, 0), (180_000, 40), (231_234, 9000)])
@pytest.mark.parametrize(
    ("line", "residues", "most_targets", "at_once"),
    [(60, 10**6, 200, 2**22), (10**6, 1000, 900, 3001), (10**6, 10**6, 9, 50_000)],
)
def test_a_longer_target_comes_in_segments(monkeypatch, length, stops, line, residues, most_targets, at_once):
    monkeypatch.setattr(segments, "RESIDUES_AT_ONCE", at_once)
    monkeypatch.setattr(streams, "BLOCK", 70_000)
    rng = np.random.default_rng(0)
    codes = rng.integers(20, size=length)
    codes[rng.integers(length, size=stops)] = ALPHABET.index("*")
    whole = letters(codes)
    lines = "\n".join(whole[start : start + line] for start in range(0, length, line))
    records, reader = read(f">a\nMKV\n>long one\n{lines}\n>z\nW\n>last\n{lines}*", residues, most_targets)
    long = [("long", "one", *segment) for segment in segments_of(whole)]
    last = [("last", "", *segment) for segment in segments_of(whole + "*")]
    assert records == [("a", "", "MKV"), *long, ("z", "", "W"), *last]
    assert ["residues: 'long', 'last'. " in note for note in reader.notes] == [True]


REFUSALS = {
    r"line 9, record 4 \('c'\) holds '-'.*remove_gaps": f"title\n{TEXT}>c\nMK-V\n",
    r"line 2, record 1 \('a'\) holds '1'": ">a\r\n1 MKV\r\n",
    "line 3, .* holds '%'": ">a\rMKV\r%",
    r"holds '\\xa0'": ">a\nM\xa0K",
    "line 7, record 4 has no name": TEXT + "> ",
    "looks like DNA": ">chr\n" + "ACGT" * 10**6,
    r"record 2 \('b'\) holds '1'": {"orfs": "M" * (3 * LONGEST_TARGET), "b": "1"},
    "line 1 is 'MKVLAAG": TEXT.partition("\n")[2],
    "starts with 'MKV.*'>name'": "MKV" * 200,
    "FASTQ": "@read\nACGT\n+\n>III\n",
    "record 1 of .* as GenBank": "LOCUS       X1     12 aa\nCONTIG      join(a)\n//\n",
    "record 1 of .* as UniProt or EMBL": "ID   ABC_HUMAN   Reviewed;   12 AA.\n//\n",
    "does not end with the '//' line": "ID   ABC_HUMAN   Reviewed;   12 AA.\nSQ   SEQUENCE\n     MKV\n",
    "as a multiple alignment": "# STOCKHOLM 1.0\na MKV\nb MK\n//\n",
    "swapped": example()[0],
    "is empty": gzip.compress(b" \n"),
    "incomplete archive": gzip.compress(DATA)[:-9],
    "zip archive of 2 files": zipped(DATA, "ab"),
    "no file": "missing.faa",
    "is a folder": example()[0].parent,
    "No sequences": {},
    "not a named sequence": ["MK"],
    r"2 \('b'\) is not a string of residues": {"a": "MKV", "b": float("nan")},
    r"1 \('a'\) is not a string of residues": {"a": ">b\nMKV"},
    "from NoneType": None,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(InputError, match=message):
        read(REFUSALS[message], most_targets=2)


def test_memory_and_progress_of_a_big_file(tmp_path):
    path = tmp_path / "big.faa"
    path.write_bytes(example()[1].read_bytes() * 60)
    read(TEXT)  # compiles
    tracemalloc.start()
    with open_targets(path, TargetOptions()) as targets:
        fractions = [targets.fraction for _ in targets.batches(2**19, 10_000)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3
    assert fractions == pytest.approx(np.linspace(0, 1, len(fractions) + 1)[1:], abs=0.02)


def test_errors_of_the_caller_pass_unchanged():
    with pytest.raises(BrokenPipeError), open_targets(example()[1], TargetOptions()):
        raise BrokenPipeError


HEADERS = st.from_regex(r">[ \t]?[!-~]{1,5}[ -~\t\x01]{0,9}\r?\n", fullmatch=True)
SEQUENCES = st.text(ALPHABET.replace("-", "._ \t\n") + "acdxyz", max_size=50)


@given(st.lists(st.tuples(HEADERS, SEQUENCES), min_size=1), st.integers(1, 99), st.integers(1, 5), st.integers(8, 99))
def test_any_cutting_gives_the_records_of_pyhmmer(entries, residues, most_targets, block):
    data = "".join(f"{header}{sequence}\n" for header, sequence in entries).encode()
    with mock.patch.object(streams, "BLOCK", block):
        assert read(data, residues, most_targets)[0] == by_pyhmmer(data)
