"""Reading sequences in HMMER's other formats, with the parsers of its library Easel."""

import io
import itertools
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyhmmer.easel import SequenceFile

from gpubio.hmmsearch.options import FLAT_FORMATS
from gpubio.hmmsearch.reading import formats
from gpubio.runtime.compute import host
from gpubio.runtime.errors import InputError, byte_size
from gpubio.runtime.files.streams import Stream, decoded

# How a file in each format starts. The formats that are not here must be named.
_STARTS = {
    "uniprot": rb"ID   \S",  # EMBL's format has the same parser
    "genbank": rb"LOCUS +\S|\S+ +Genetic Sequence Data Bank",
    "stockholm": rb"# STOCKHOLM",
    "clustal": rb"CLUSTAL",
    "clustallike": rb"MUSCLE \(",
    "phylip": rb"\d+ +\d+ *\r?\n",
}
_TITLES = {"uniprot": "UniProt or EMBL", "embl": "EMBL", "genbank": "GenBank", "ddbj": "DDBJ"}
_RECORD_END = re.compile(rb"^//.*\n", re.MULTILINE)
_MEMORY_PER_BYTE = 8  # of an alignment, which is read whole
_ERRORS = (ValueError, EOFError, RuntimeError, SystemError, OSError)


def format_of(head: bytes) -> str:
    """Tell the format from the start of a file. Anything unknown is left to the reader of FASTA to refuse."""
    start = head[:4096].lstrip()
    return next((name for name, sign in _STARTS.items() if re.match(sign, start)), "fasta")


def sequences(stream: Stream, name: str, is_guessed: bool) -> Iterator[Any]:
    """Yield pyhmmer's sequences from a file in the format of this name. Those of an alignment lose their gaps."""
    if name in FLAT_FORMATS:
        return _of_flat_file(stream, name)
    # Only Easel can tell the two kinds of PHYLIP apart.
    return _of_alignment(stream, None if is_guessed and name == "phylip" else name)


def _of_flat_file(stream: Stream, name: str) -> Iterator[Any]:
    """Parse each record alone. Given several, Easel would take one without residues for the start of the next."""
    title = _TITLES[name]
    for number, record in enumerate(_records(stream, title), 1):
        where = f"record {number:,} of {stream.name} as {title}"
        found = _parsed(io.BytesIO(_as_utf8(record, where)), name, where)
        if len(found) != 1:
            raise InputError(f"Cannot read {where}: it holds no sequence. Remove it, or check the format.")
        yield found[0]


def _records(stream: Stream, title: str) -> Iterator[bytes]:
    """Yield the text up to each line that starts with //."""
    text = bytearray()
    for block in itertools.chain(stream.blocks, [b"\n"]):
        searched = text.rfind(b"\n") + 1
        text += formats.unix_lines(block)
        start = 0
        for end in [line.end() for line in _RECORD_END.finditer(text, searched)]:
            yield bytes(text[start:end]).lstrip()
            start = end
        del text[:start]
        if len(text) > formats.LONGEST_RECORD:
            raise InputError(
                f"{stream.name} goes on for over {byte_size(formats.LONGEST_RECORD)} without the '//' line that ends a "
                f"record in {title} format. Check its format."
            )
    if text.strip(b" \t\n\x1a"):
        raise InputError(
            f"{stream.name} does not end with the '//' line that closes a record in {title} format. Check its format, "
            "or copy or download it again."
        )


def _of_alignment(stream: Stream, name: str | None) -> Iterator[Any]:
    where = f"{stream.name} as a multiple alignment"
    most = host.available_memory() // _MEMORY_PER_BYTE
    content = _as_utf8(formats.unix_lines(stream.whole(most, "that the free memory sets for an alignment")), where)
    # Given a file object whose format it cannot tell, pyhmmer crashes; given a path, it raises an error.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "alignment"
        path.write_bytes(content.strip(b"\n\x1a") + b"\n")
        found = _parsed(path, name, where)
    if not found:
        raise InputError(f"Cannot read {where}: it holds no sequence. Check the step that made it.")
    yield from found


def _as_utf8(text: bytes, where: str) -> bytes:
    if b"\0" in text:
        raise InputError(f"Cannot read {where}: it holds a zero byte. Copy or download the file again.")
    return text if text.isascii() else decoded(text).encode()


def _parsed(source: Any, name: Any, where: str) -> list[Any]:
    try:
        with SequenceFile(source, name) as file:
            found = list(file)
    except _ERRORS as error:
        cause = str(error).strip().rstrip(".")[:200] or "it ends early"
        raise InputError(f"Cannot read {where} ({cause}). Check its format, or save it as FASTA.") from None
    return found
