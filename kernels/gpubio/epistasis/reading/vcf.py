"""VCF files, of which only the hard calls (GT) are read.

pysam is not used, because it makes a Python object for each call and cannot open a VCF that plain gzip compressed.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpubio.epistasis.reading.levels import genotype_names
from gpubio.epistasis.reading.source import ONE_MERGED_VCF, Source, check_room
from gpubio.epistasis.reading.variants import (
    chromosome_numbers,
    pack_by_snp,
    sex_linked,
    unique_snps,
    without_pseudo_autosomal,
)
from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError, counted, quoted
from gpubio.runtime.files.text import stream_lines
from gpubio.runtime.notes import warning

CALLS_PER_CHUNK = 2**22
_TAB, _COLON, _DOT, _SLASH, _BAR, _REF, _ALT = b"\t:./|01"


def read_vcf(threads: Threads, path: Path) -> Source:
    """The codes count the copies of ALT."""
    lines = stream_lines(path)
    samples = _samples(path.name, lines)
    sites: list[list[str]] = [[] for _ in range(5)]  # CHROM, POS, ID, REF and ALT
    calls = np.empty((max(1, CALLS_PER_CHUNK // len(samples)), len(samples)), np.int8)
    filled = 0
    chunks = []
    multiallelic = without_calls = failed = half_calls = 0
    for number, line in lines:
        threads.report(None)
        if line[0] == "#":
            if line.startswith("#CHROM") and [sample.strip() for sample in _fields(line)[9:]] != samples:
                raise InputError(
                    f"{path.name}, line {number}: a second #CHROM line names other samples, or another order. "
                    f"{ONE_MERGED_VCF}"
                )
            continue
        fields = _fields(line, 9)
        if len(fields) < 10:
            raise _wrong_width(path.name, number, line, len(samples))
        if "," in fields[4]:
            multiallelic += 1
            continue
        if fields[8].partition(":")[0] != "GT":
            without_calls += 1
            continue
        read, halves = _read_calls(np.frombuffer(fields[9].encode(), np.uint8), calls[filled])
        if read != len(samples):
            if len(cells := fields[9].split("\t")) != len(samples):
                raise _wrong_width(path.name, number, line, len(samples))
            raise InputError(
                f"{path.name}, line {number}: sample {quoted(samples[read])} has the call {quoted(cells[read])} at "
                f"{fields[0][:60]}:{fields[1][:20]}. With one ALT allele, give calls such as 0/1, 1|1, 1 or ./."
            )
        half_calls += halves
        failed += fields[6] not in ("PASS", ".")
        for column, field in zip(sites, fields, strict=False):
            column.append(field)
        filled += 1
        if filled == len(calls):
            chunks.append(pack_by_snp(calls))
            filled = 0
            check_room(path.name, len(samples), len(sites[0]) // 2)  # the chunks so far are held already
    chunks.append(pack_by_snp(calls[:filled]))

    notes = []
    if multiallelic:
        notes.append(f"Left out for having more than two alleles: {counted(multiallelic, 'site')}.")
    if without_calls:
        notes.append(f"Left out for having no GT calls: {counted(without_calls, 'site')}.")
    chromosomes, positions, ids, references, alternatives = sites
    if not ids:
        raise InputError(" ".join([f"{path.name} has no site with two alleles and GT calls.", *notes]))
    if half_calls:
        notes.append(f"Read as missing: {counted(half_calls, 'call')} with only one allele, such as ./1.")
    if failed:
        notes.append(
            warning(
                f"Kept although FILTER is not PASS: {counted(failed, 'site')}. "
                "To drop them, use bcftools view -f .,PASS."
            )
        )
    return Source(
        path.name,
        unique_snps(ids, chromosomes, positions, notes),
        samples,
        np.concatenate(chunks, axis=1, out=np.empty((len(chunks[0]), len(ids)), np.uint8)),
        lambda snp: genotype_names(references[snp], alternatives[snp]),
        chromosomes=chromosome_numbers(chromosomes),
        sex_linked=without_pseudo_autosomal(sex_linked(chromosomes), positions),
        notes=notes,
    )


def _fields(line: str, most: int = -1) -> list[str]:
    """Split a line at its tabs, or at its spaces if an editor has turned the tabs into spaces."""
    return (line if "\t" in line else "\t".join(line.split())).split("\t", most)


def _samples(name: str, lines: Iterator[tuple[int, str]]) -> list[str]:
    for number, line in lines:
        if line.startswith("#CHROM"):
            if len(fields := _fields(line)) < 8:
                raise InputError(f"{name}, line {number}: the columns of a VCF must be parted by tabs.")
            if len(fields) < 11:
                raise InputError(f"{name} has {counted(len(fields[9:]), 'sample')}. {ONE_MERGED_VCF}")
            return [sample.strip() for sample in fields[9:]]
        # A spreadsheet puts quotes around the lines that hold commas.
        if not line.startswith(("#", '"#')):
            raise InputError(
                f"{name}, line {number}: {quoted(line)} comes before the #CHROM line that names the samples."
            )
    raise InputError(f"{name} has no #CHROM line. Is it empty or cut short?")


def _wrong_width(name: str, number: int, line: str, samples: int) -> InputError:
    return InputError(
        f"{name}, line {number}: {counted(len(_fields(line)), 'field')}, but the #CHROM line has {9 + samples:,}. "
        "Is the file cut short? Mark missing calls ./."
    )


@kernel
def _read_calls(text: np.ndarray, calls: np.ndarray) -> tuple[int, int]:
    """Read one site into ``calls``. Return how many samples were read, and how many of them had half a call.

    Reading stops at the first fault. If text is left over after the last sample, the count is one too high.
    """
    at = 0
    halves = 0
    for sample in range(len(calls)):
        alleles = 0
        copies = 0
        unknown = 0
        if at < len(text) and text[at] in (_SLASH, _BAR):  # VCF 4.4 may mark the first allele's phase too
            at += 1
        while True:
            if at >= len(text) or text[at] not in (_REF, _ALT, _DOT) or alleles == 2:
                return sample, halves
            alleles += 1
            copies += text[at] == _ALT
            unknown += text[at] == _DOT
            at += 1
            if at == len(text) or text[at] not in (_SLASH, _BAR):
                break
            at += 1
        if at < len(text) and text[at] not in (_TAB, _COLON):
            return sample, halves
        while at < len(text) and text[at] != _TAB:
            at += 1
        at += 1
        halves += 0 < unknown < alleles
        calls[sample] = -1 if unknown else copies * (3 - alleles)  # a haploid call counts twice
    return len(calls) + (at <= len(text)), halves
