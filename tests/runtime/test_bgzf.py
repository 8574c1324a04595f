import gzip
import os
import threading

import pytest

from gpubio import InputError, align
from gpubio.align.writing import bgzf
from gpubio.runtime.files import streams, text

RECORDS = [b">one\n" + b"ACGTTGCAAC" * 20 + b"\n", b">two\n" + b"GGATCCATTA" * 20 + b"\n"]


def block(data):
    member = gzip.compress(data, mtime=0)[10:]
    return bgzf.END_OF_FILE[:16] + (17 + len(member)).to_bytes(2, "little") + member


def streamed(path):
    with streams.open_stream(path) as stream:
        return b"".join(stream.blocks).count(b">")


READERS = {
    "whole": lambda path: text.read_file(path).data.count(b">"),
    "lines": lambda path: len(list(text.stream_lines(path))) // 2,
    "stream": streamed,
    "reference": lambda path: len(align.build_index(path, device="cpu").sequences),
    "reads": lambda path: align.map_reads({"one": "ACGTTGCAAC" * 30}, path, device="cpu").summary["count"][0],
}
FILES = {
    "whole": (block(RECORDS[0]) + block(RECORDS[1]) + bgzf.END_OF_FILE, True),
    "two joined": (bgzf.END_OF_FILE.join(map(block, RECORDS)) + bgzf.END_OF_FILE, True),
    "then plain gzip": (block(RECORDS[0]) + bgzf.END_OF_FILE + gzip.compress(RECORDS[1]), True),
    "cut": (block(RECORDS[0]), False),
    "cut after a whole one": (block(RECORDS[0]) + bgzf.END_OF_FILE + block(RECORDS[1]), False),
    "cut after plain gzip": (gzip.compress(RECORDS[0]) + block(RECORDS[1]), False),
}
WAYS = [*((reader, False) for reader in READERS), *((reader, True) for reader in READERS if reader != "lines")]


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize(("reader", "is_pipe"), WAYS)
def test_every_reader_needs_the_closing_block(tmp_path, reader, is_pipe, file):
    (content, is_whole), path = FILES[file], tmp_path / "sequences.fa.gz"
    if is_pipe:
        os.mkfifo(path)
        threading.Thread(target=path.write_bytes, args=[content], daemon=True).start()
    else:
        path.write_bytes(content)
    if is_whole:
        assert READERS[reader](path) == 2
    else:
        with pytest.raises(InputError, match=r"sequences\.fa\.gz .*lacks bgzip's closing block"):
            READERS[reader](path)
