"""The header of SAM and BAM, and the read groups and libraries that it declares."""

import itertools
import re
import struct
from collections.abc import Iterable, Mapping

from gpubio.align.data.genome import Genome
from gpubio.align.options.writing import OutputSettings
from gpubio.runtime import VERSION
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.streams import open_stream

LONGEST_HEADER = 2**28
UNKNOWN_LIBRARY = "Unknown Library"  # as in Picard
_LINE = re.compile(r"@(HD|SQ|RG|PG)(\t[A-Za-z][A-Za-z0-9]:[^\x00-\x1f]*)+|@CO\t[^\x00\r\n]*")


def line_of(kind: str, fields: Mapping[str, object]) -> str:
    return "\t".join([kind, *(f"{tag}:{value}" for tag, value in fields.items())])


def lines_from(items: Iterable[AnyPath]) -> list[str]:
    """Each item is a line or a file of lines. A line without real tabs may have them escaped, as for bwa."""
    lines = []
    for item in items:
        if isinstance(item, str) and item.startswith("@"):
            lines += (item if "\t" in item else item.replace(r"\t", "\t").replace(r"\n", "\n")).split("\n")
        else:
            with open_stream(item) as stream:
                lines += stream.whole(LONGEST_HEADER, "for a header").decode().splitlines()
    return [line for line in lines if line.strip()]


def _fields_of(lines: Iterable[str], kind: str) -> list[dict[str, str]]:
    return [{part[:2]: part[3:] for part in line.split("\t")[1:]} for line in lines if line.startswith(kind)]


def _given_lines(options: OutputSettings) -> list[str]:
    own = [line_of("@RG", options.read_group_fields)] if options.read_group_fields else []
    return list(dict.fromkeys([*options.header_lines, *own]))


def check_lines(options: OutputSettings) -> None:
    """Refuse lines that would make the header invalid."""
    lines = _given_lines(options)
    if bad := next((line for line in lines if not _LINE.fullmatch(line)), None):
        raise InputError(
            rf"The header line {quoted(bad)} is not SAM. Give @SQ, @RG or @PG with \t before each TAG:value, "
            r"or @CO\t and any text."
        )
    for kind in ("@RG", "@PG"):
        ids = sorted(fields.get("ID", "") for fields in _fields_of(lines, kind))
        if "" in ids:
            raise InputError(f"An {kind} line of the header has no ID. Give it one.")
        if repeated := next((one for one, other in itertools.pairwise(ids) if one == other), None):
            raise InputError(f"Two different {kind} lines have the ID {quoted(repeated)}. Give each its own.")


def libraries_of(options: OutputSettings) -> tuple[list[str], dict[str, int]]:
    """Return the names of the libraries, and the library of each read group. The first is for reads without one."""
    groups = {fields["ID"]: fields.get("LB", UNKNOWN_LIBRARY) for fields in _fields_of(_given_lines(options), "@RG")}
    names = list(dict.fromkeys([UNKNOWN_LIBRARY, *groups.values()]))
    return names, {group: names.index(library) for group, library in groups.items()}


def sam_header(genome: Genome, options: OutputSettings) -> bytes:
    """A given @HD line is left out, since only the run knows the order of its records."""
    given = _given_lines(options)
    lines = ["@HD\tVN:1.6\t" + ("SO:coordinate" if options.sort else "SO:unsorted\tGO:query")]
    lines += _sequence_lines(genome, _fields_of(given, "@SQ"))
    lines += [line for line in given if not line.startswith(("@HD", "@SQ"))]
    taken = {fields["ID"] for fields in _fields_of(given, "@PG")}
    own = next(name for number in itertools.count() if (name := "gpubio" + f".{number}" * bool(number)) not in taken)
    command = f"\tCL:{_on_one_line(options.command)}" if options.command else ""
    lines.append(f"@PG\tID:{own}\tPN:gpubio\tVN:{VERSION}{command}")
    return "".join(f"{line}\n" for line in lines).encode()


def _sequence_lines(genome: Genome, given: list[dict[str, str]]) -> list[str]:
    """Given lines, as from a .dict file, add their other tags."""
    by_name = {fields.get("SN"): fields for fields in given}
    lines = []
    for name, length, md5, is_alt in zip(
        genome.names, genome.lengths.tolist(), genome.md5s, genome.is_alt, strict=True
    ):
        own = {"SN": name, "LN": str(length), "M5": md5}
        more = by_name.pop(name, {})
        if tag := next((tag for tag in own if more.get(tag, own[tag]).lower() != own[tag].lower()), None):
            raise InputError(
                f"The header gives {quoted(name)} the {tag} {quoted(more[tag])}, but in {genome.name} it is "
                f"{own[tag]}. Give the @SQ lines of this reference."
            )
        lines.append(line_of("@SQ", own | ({"AH": "*"} if is_alt else {}) | more | own))
    if by_name:
        raise InputError(f"The header has an @SQ line for {quoted(next(iter(by_name)))}, which {genome.name} lacks.")
    return lines


def _on_one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def bam_header(genome: Genome, options: OutputSettings) -> bytes:
    text = sam_header(genome, options)
    parts = [b"BAM\1", struct.pack("<I", len(text)), text, struct.pack("<I", len(genome.names))]
    for name, length in zip(map(str.encode, genome.names), genome.lengths.tolist(), strict=True):
        parts += [struct.pack("<I", len(name) + 1), name, struct.pack("<xI", length)]
    return b"".join(parts)
