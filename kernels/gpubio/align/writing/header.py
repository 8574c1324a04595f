"""The header of a SAM or BAM file."""

import struct

from gpubio.align.data.genome import Genome
from gpubio.align.writing.options import OutputOptions
from gpubio.runtime import VERSION


def sam_header(genome: Genome, options: OutputOptions) -> bytes:
    lines = ["@HD\tVN:1.6\t" + ("SO:coordinate" if options.sort else "SO:unsorted\tGO:query")]
    sequences = zip(genome.names, genome.lengths.tolist(), genome.md5s, strict=True)
    lines += [f"@SQ\tSN:{name}\tLN:{length}\tM5:{md5}" for name, length, md5 in sequences]
    if group := options.read_group_fields:
        lines.append("@RG" + "".join(f"\t{tag}:{value}" for tag, value in group.items()))
    command = f"\tCL:{_on_one_line(options.command)}" if options.command else ""
    lines.append(f"@PG\tID:gpubio\tPN:gpubio\tVN:{VERSION}{command}")
    return "".join(f"{line}\n" for line in lines).encode()


def bam_header(genome: Genome, options: OutputOptions) -> bytes:
    text = sam_header(genome, options)
    parts = [b"BAM\1", struct.pack("<I", len(text)), text, struct.pack("<I", len(genome.names))]
    for name, length in zip(map(str.encode, genome.names), genome.lengths.tolist(), strict=True):
        parts += [struct.pack("<I", len(name) + 1), name, struct.pack("<xI", length)]
    return b"".join(parts)


def _on_one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
