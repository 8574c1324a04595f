"""What the end of an output's name promises: a compression, which is applied, and a format, which must be kept."""

import bz2
import contextlib
import lzma
from collections.abc import Callable
from pathlib import PurePath
from typing import IO, Any, NamedTuple

from isal import igzip

from gpubio.runtime.errors import InputError
from gpubio.runtime.files.paths import AnyPath, as_path


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    """The first is the usual one."""


TABLE = Format("a table", (".tsv", ".csv"))

_COMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": lambda file: igzip.IGzipFile("", "wb", fileobj=file, mtime=0),
    ".bz2": lambda file: bz2.open(file, "wb"),  # noqa: SIM115
    ".xz": lambda file: lzma.open(file, "wb"),  # noqa: SIM115
}
# Any other suffix, such as .txt, .out or a sample's number, promises nothing.
_OF_A_FORMAT = """
    .zip .tar .tgz .zst .bgz .lz4 .7z .gz .bz2 .xz
    .tsv .csv .xlsx .xls .ods .json .yaml .yml .xml .html .htm .parquet .feather .h5 .hdf5 .h5ad .npy .npz .pkl .rds
    .pdf .png .svg .jpg .docx
    .fa .fas .fasta .faa .fna .fq .fastq .sam .bam .cram .vcf .bcf .bed .bim .fam .ped .raw .gff .gff3 .gtf .gb .gbk
    .bedgraph .cov .wig .bw .bigwig .hmm .sto .stk .sth .stockholm .a2m .a3m .afa .aln .phy .nex
    .graphml .gml .gexf .sif .dot .xgmml .cyjs .cx .sbml .bnet .bnd .aeon .ginml .zginml .pvd .vtp .vtk .simularium
"""


def format_suffix(path: AnyPath) -> str:
    """In lower case, and without that of the compression."""
    name = PurePath(as_path(path).name.lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSORS else name).suffix


def require(path: AnyPath, form: Format) -> None:
    suffix = format_suffix(path)
    if suffix in _OF_A_FORMAT.split() and suffix not in form.suffixes:
        raise InputError(
            f"Cannot write {path}: this output is {form.name}, and {suffix} is the suffix of another format. "
            f"Give a name that ends in {' or '.join(form.suffixes[:2])}, with .gz after it for compression."
        )


def compressing(path: AnyPath, file: IO[bytes]) -> contextlib.AbstractContextManager[IO[bytes]]:
    """Leaves ``file`` open."""
    return _COMPRESSORS.get(as_path(path).suffix.lower(), contextlib.nullcontext)(file)
