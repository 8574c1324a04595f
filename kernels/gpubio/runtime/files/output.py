"""Writing an output that the user named: a file, which appears whole or not at all, or a stream such as a pipe.

The end of the name may promise a compression, which is applied, and a format, which must be the one that is written.
"""

import contextlib
import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import IO, TYPE_CHECKING, Any, NamedTuple, cast

from gpubio.runtime.errors import InputError
from gpubio.runtime.files import atomic, inputs
from gpubio.runtime.files.paths import AnyPath, as_path

if TYPE_CHECKING:
    import pandas as pd


class Format(NamedTuple):
    """The format of an output, as messages name it."""

    name: str
    suffixes: tuple[str, ...]
    """The suffixes that a file of this format may have, with the usual one first."""


TABLE = Format("a table", (".tsv", ".csv"))
STANDARD_OUTPUT = "-"

_COMPRESSION_LEVELS = {".gz": 2, ".bz2": 9, ".xz": 6}
# Any other suffix, such as .txt, .out or a sample's number, promises nothing.
_FORMAT_SUFFIXES = """
    .zip .tar .tgz .zst .bgz .lz4 .7z .gz .bz2 .xz
    .tsv .csv .xlsx .xls .ods .json .yaml .yml .xml .html .htm .parquet .feather .h5 .hdf5 .h5ad .npy .npz .pkl .rds
    .pdf .png .svg .jpg .docx
    .fa .fas .fasta .faa .fna .fq .fastq .sam .bam .cram .vcf .bcf .bed .bim .fam .ped .raw .gff .gff3 .gtf .gb .gbk
    .bedgraph .cov .wig .bw .bigwig .hmm .sto .stk .sth .stockholm .a2m .a3m .afa .aln .phy .nex
    .graphml .gml .gexf .sif .dot .xgmml .cyjs .cx .sbml .bnet .bnd .aeon .ginml .zginml .pvd .vtp .vtk .simularium
"""


def write(path: AnyPath, parts: Iterable[str], form: Format, read: inputs.Files = inputs.NONE) -> None:
    """Write the pieces of a text in UTF-8. ``read`` holds the inputs, which must not be replaced."""
    with opened(path, form, read) as sink:
        sink.writelines(part.encode(errors="replace") for part in parts)


def write_table(path: AnyPath, table: "pd.DataFrame", read: inputs.Files = inputs.NONE) -> None:
    """Write a table, with commas if the name ends in .csv and otherwise with tabs."""
    from gpubio.runtime.files import tsv

    separator = "," if format_suffix(path) == ".csv" else "\t"
    write(path, tsv.text_of(table, separator), TABLE, read)


@contextlib.contextmanager
def opened(path: AnyPath, form: Format, read: inputs.Files = inputs.NONE) -> Iterator[IO[bytes]]:
    """Open an output, compressed as its name says. It may not be one of the files that were ``read``."""
    inputs.require_other(path, read)
    require_suffix(path, form)
    if file := regular_file(path):
        with atomic.replacing(file) as draft, draft.open("wb") as stored, _compressing(path, stored) as sink:
            yield sink
        return
    with blaming(path), open_stream(path) as stream:
        with _compressing(path, stream) as sink:
            yield sink
        stream.flush()


def open_stream(path: AnyPath) -> contextlib.AbstractContextManager[IO[bytes]]:
    """Open an output that is not a regular file. The caller flushes it."""
    sys.stdout.flush()
    if path == STANDARD_OUTPUT:
        return contextlib.nullcontext(getattr(sys.stdout, "buffer", None) or cast(IO[bytes], _TextOutput()))
    # Opening a redirected /dev/stdout anew would write over what it already holds.
    descriptor = _standard_stream(as_path(path))
    return open(descriptor or as_path(path), "ab", closefd=not descriptor)


@contextlib.contextmanager
def blaming(path: AnyPath) -> Iterator[None]:
    """Report the system's errors as failures to write ``path``. A pipe that its reader closed is not one."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def check(path: AnyPath, form: Format | None = None, read: inputs.Files = inputs.NONE) -> None:
    """Refuse a place where ``write`` would fail. A pipe is left unopened, since closing it would end its reader."""
    inputs.require_other(path, read)
    if form:
        require_suffix(path, form)
    if file := regular_file(path):
        folder = next(place for place in file.parents if place.exists())
        with atomic.scratch_in(folder, target=as_path(path)) as probe:
            probe.touch()


def regular_file(path: AnyPath) -> Path | None:
    """Return the file that writing would make or replace, with links followed, or None for a stream."""
    if path == STANDARD_OUTPUT:
        return None
    place = as_path(path)
    try:
        mode = place.stat().st_mode
    except FileNotFoundError:
        return place.resolve()
    except OSError as error:
        raise _unwritable(path, error.strerror) from None
    if stat.S_ISDIR(mode):
        raise _unwritable(path, "it is a folder")
    if _standard_stream(place):
        return None
    if not os.access(place, os.W_OK):
        raise _unwritable(path, "it is read-only")
    is_descriptor = place.absolute().parent in (Path("/dev/fd"), Path("/proc/self/fd"))
    return place.resolve() if stat.S_ISREG(mode) and not is_descriptor else None


def format_suffix(path: AnyPath) -> str:
    """Return the suffix that comes before any suffix of a compression, in lower case."""
    name = PurePath(as_path(path).name.lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSION_LEVELS else name).suffix


def require_suffix(path: AnyPath, form: Format) -> None:
    """Refuse a name that has the suffix of another format."""
    suffix = format_suffix(path)
    if suffix in _FORMAT_SUFFIXES.split() and suffix not in form.suffixes:
        raise InputError(
            f"Cannot write {path}: this output is {form.name}, and {suffix} is the suffix of another format. "
            f"Give a name that ends in {' or '.join(form.suffixes[:2])}, with .gz after it for compression."
        )


def _compressing(path: AnyPath, file: IO[bytes]) -> contextlib.AbstractContextManager[IO[bytes]]:
    """Compress what is written as the suffix says. Closing the result leaves ``file`` open."""
    suffix = as_path(path).suffix.lower()
    if suffix not in _COMPRESSION_LEVELS:
        return contextlib.nullcontext(file)
    from xopen import xopen

    return xopen(file, "wb", _COMPRESSION_LEVELS[suffix], threads=0, format=suffix.removeprefix("."))


def _standard_stream(place: Path) -> int | None:
    """Return the descriptor of standard output or standard error if it is redirected to this place."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(place.stat(), os.fstat(descriptor)) and not place.is_char_device():
                return descriptor
    return None


class _TextOutput(io.RawIOBase):
    """Passes bytes on to a notebook's standard output, which takes only text."""

    def write(self, data: Any) -> int:
        sys.stdout.write(str(data, "utf-8", "replace"))
        return len(data)


def _unwritable(path: AnyPath, reason: str | None) -> InputError:
    return InputError(f"Cannot write {path}: {reason}. Choose another place.")
