"""Records as lines of SAM."""

import numpy as np

from gpubio.align.data.genome import Genome
from gpubio.align.options import OutputSettings
from gpubio.align.writing.fields import LETTERS, put_cigar, put_number, put_strand, put_text, translate_bases
from gpubio.align.writing.memory import address_of, boolean, i64, put8
from gpubio.align.writing.tags import put_tags
from gpubio.runtime import VERSION
from gpubio.runtime.compute.jit import exact_helper, kernel

_TAB, _NEWLINE, _NOTHING, _SAME = b"\t\n*="


@exact_helper
def _put_name(at: int, names: np.ndarray, ends: np.ndarray, sequence: int) -> int:
    if sequence < 0:
        return put8(at, _NOTHING)
    return put_text(at, address_of(names) + ends[sequence], ends[sequence + 1] - ends[sequence])


@kernel
def format_sam(
    out: np.ndarray, details: np.ndarray, rows: np.ndarray, names: np.ndarray, ends: np.ndarray, group: np.ndarray
) -> int:
    """Write the records, and return their size."""
    at = address_of(out)
    for row in range(len(rows)):
        record = rows[row]
        detail = details[row]
        mate = max(record["mate"], 0)
        mate_sequence = i64(rows[mate]["sequence"] if record["mate"] >= 0 else -1)
        length = i64(detail["length"])
        strand = i64(detail["strand"])
        none = i64(0)

        at = put8(put_text(at, detail["name"], i64(detail["name_length"])), _TAB)
        at = put8(put_number(at, i64(detail["flag"])), _TAB)
        at = put8(_put_name(at, names, ends, i64(record["sequence"])), _TAB)
        at = put8(put_number(at, record["position"] + 1), _TAB)
        at = put8(put_number(at, i64(record["mapq"])), _TAB)
        if detail["operations"]:
            at = put_cigar(at, detail["cigar"], i64(detail["operations"]), i64(detail["clip"]))
        else:
            at = put8(at, _NOTHING)
        at = put8(at, _TAB)
        at = put8(at, _SAME) if 0 <= mate_sequence == record["sequence"] else _put_name(at, names, ends, mate_sequence)
        at = put8(put_number(put8(at, _TAB), rows[mate]["position"] + 1 if mate_sequence >= 0 else 0), _TAB)
        at = put8(put_number(at, i64(record["template_length"])), _TAB)
        put_strand(at, detail["bases"], length, strand, none)
        at = put8(translate_bases(at, length, LETTERS + strand) if length else put8(at, _NOTHING), _TAB)
        if length and detail["qualities"]:
            at = put_strand(at, detail["qualities"], length, strand, none)
        else:
            at = put8(at, _NOTHING)
        at = put8(put_tags(at, record, detail, details[mate], address_of(group), len(group), boolean(False)), _NEWLINE)
    return at - address_of(out)


def sam_header(genome: Genome, options: OutputSettings) -> bytes:
    lines = ["@HD\tVN:1.6\t" + ("SO:coordinate" if options.sort else "SO:unsorted\tGO:query")]
    sequences = zip(genome.names, genome.lengths.tolist(), genome.md5s, strict=True)
    lines += [f"@SQ\tSN:{name}\tLN:{length}\tM5:{md5}" for name, length, md5 in sequences]
    if group := options.read_group_fields:
        lines.append("@RG" + "".join(f"\t{tag}:{value}" for tag, value in group.items()))
    command = f"\tCL:{_on_one_line(options.command)}" if options.command else ""
    lines.append(f"@PG\tID:gpubio\tPN:gpubio\tVN:{VERSION}{command}")
    return "".join(f"{line}\n" for line in lines).encode()


def _on_one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
