"""PLINK's binary .bed file, with its .bim and .fam."""

from pathlib import Path

import numpy as np

from gpubio.epistasis.reading.levels import genotype_names
from gpubio.epistasis.reading.plink import plink_source, read_fields, read_snp_list
from gpubio.epistasis.reading.source import Source, check_room
from gpubio.epistasis.reading.variants import pack_by_snp
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError, counted

CALLS_PER_CHUNK = 2**21
SNP_MAJOR = b"\x6c\x1b\x01"
SAMPLE_MAJOR = b"\x6c\x1b\x00"


def read_bed(threads: Threads, bed: Path, bim: Path, fam: Path) -> Source:
    """The codes count the copies of A1, which is the allele in the fifth column of the .bim."""
    try:
        from bed_reader import open_bed
    except ImportError:
        raise InputError(f"Reading {bed.name} needs the bed-reader package: pip install bed-reader") from None
    notes: list[str] = []
    snp_list = read_snp_list(bim, with_alleles=True)
    people, lines = read_fields(fam, (6,))
    _check_layout(bed, bim, fam, len(lines), len(snp_list.ids))
    kept = snp_list.included(notes)
    snps = np.flatnonzero(kept)
    check_room(bed.name, len(lines), len(snps))
    reader = open_bed(bed, iid_count=len(lines), sid_count=len(kept), skip_format_check=True)
    packed = np.empty((-(-len(lines) // 4), len(snps)), np.uint8)

    def read(first: int, last: int) -> None:
        # The reader holds the GIL, so only its own threads can share the work.
        calls = reader.read(np.s_[:, snps[first:last]], dtype="int8", order="F", num_threads=threads.count)
        packed[:, first:last] = pack_by_snp(calls.T)

    threads.for_ranges(read, len(snps), CALLS_PER_CHUNK // len(lines), measure=True)
    a1, a2 = snp_list.alleles
    names = snp_list.names(kept, notes)
    return plink_source(
        bed.name,
        fam.name,
        people,
        lines,
        names,
        packed,
        lambda snp: genotype_names(a2[snps[snp]], a1[snps[snp]]),
        notes,
    )


def _check_layout(bed: Path, bim: Path, fam: Path, samples: int, snps: int) -> None:
    try:
        with bed.open("rb") as file:
            magic = file.read(3)
            size = file.seek(0, 2)
    except OSError as error:
        raise InputError(f"Cannot read {bed}: {error.strerror}.") from None
    if magic.startswith(b"\x1f\x8b"):
        raise InputError(f"{bed.name} is compressed, and a .bed is read in place. Unpack it with gunzip.")
    if magic not in (SNP_MAJOR, SAMPLE_MAJOR):
        raise InputError(f"{bed.name} does not begin as a PLINK .bed does. Write it again with plink --make-bed.")
    expected = 3 + (snps * -(-samples // 4) if magic == SNP_MAJOR else samples * -(-snps // 4))
    if size != expected:
        raise InputError(
            f"{bed.name} has {size:,} bytes, but the {counted(snps, 'SNP')} of {bim.name} and "
            f"{counted(samples, 'sample')} of {fam.name} need {expected:,}. One of them is cut short or was edited; "
            "write all three again with plink --make-bed."
        )
