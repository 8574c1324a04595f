"""Alignments as plain Python values, the arrays that they make, and the SAM that they should give."""

import gzip
import hashlib
import itertools
import re
from dataclasses import dataclass, field

import numpy as np

from gpubio.align.data import alignments, planes
from gpubio.align.data.alignments import C_TO_T, FIRST, G_TO_A, REVERSE, SECOND, SUPPLEMENTARY, UNMAPPED
from gpubio.align.data.genome import MARGIN, SPACER, Genome
from gpubio.align.data.reads import FIELDS, Reads
from gpubio.align.options.writing import OutputSettings
from gpubio.align.writing.output import open_output
from gpubio.runtime.compute.scratch import Scratch
from gpubio.runtime.jobs.job import Job

LETTERS, COMPLEMENTS = "ACGTMRWSYKVHDBN", "TGCAKYWSRMBDHVN"


@dataclass
class Part:
    flag: int = UNMAPPED
    sequence: int = -1
    position: int = -1
    cigar: str = ""
    mapq: int = 0
    template_length: int = 0
    score: int = 0
    suboptimal_score: int = 0
    conversion: int = 0
    is_exact: bool = False

    @property
    def operations(self):
        return [(int(count), letter) for count, letter in re.findall(r"(\d+)(\D)", self.cigar)]

    @property
    def span(self):
        return sum(count for count, letter in self.operations if letter in "MD")


@dataclass
class Read:
    name: str
    bases: str
    qualities: str | None
    parts: list[Part] = field(default_factory=list)


def capitals(bases):
    return "".join(letter if letter in LETTERS else "N" for letter in bases.upper().replace("U", "T"))


def reverse_complement(bases):
    return capitals(bases).translate(str.maketrans(LETTERS, COMPLEMENTS))[::-1]


def _codes(bases):
    return ["ACGT".index(letter) if letter in "ACGT" else planes.N for letter in bases]


def _planes(codes):
    bits = codes.reshape(-1, 1, 64) >> np.arange(3, dtype=np.uint8)[:, None] & 1
    return np.packbits(bits, axis=2, bitorder="little").view(np.uint64).reshape(-1, 3)


def genome_of(sequences):
    starts = [MARGIN]
    for bases in sequences.values():
        starts.append(-(-(starts[-1] + len(bases) + SPACER) // 64) * 64)
    codes, ambiguous = np.full(starts.pop() + MARGIN, planes.OUTSIDE, np.uint8), []
    for start, bases in zip(starts, sequences.values(), strict=True):
        codes[start : start + len(bases)] = _codes(bases)
        runs = re.finditer(r"([^ACGTN])\1*", bases)
        ambiguous += [(start + run.start(), start + run.end(), ord(run[1])) for run in runs]
    md5s = [hashlib.md5(bases.encode()).hexdigest() for bases in sequences.values()]
    lengths = np.array([len(bases) for bases in sequences.values()])
    arrays = lengths, np.array(starts), _planes(codes), np.array(ambiguous, np.int64).reshape(-1, 3)
    return Genome(list(sequences), *arrays, md5s, "genome", "", [])


def batch_of(reads):
    paired = bool(reads and reads[0].parts[0].flag & alignments.PAIRED)
    rows_per_read = max([1, *(-(-len(read.bases) // 64) for read in reads)])
    text, fields = bytearray(64), np.zeros(len(reads), FIELDS)
    codes = np.zeros(64 * (2 * len(reads) * rows_per_read + 1), np.uint8)
    primaries = [0, *itertools.accumulate(len(read.parts) for read in reads)]
    rows, cigars = np.zeros(primaries[-1], alignments.RECORD), []
    for number, read in enumerate(reads):
        bases = len(text) + len(read.name) + 1
        qualities = -1 if read.qualities is None else bases + len(read.bases) + 3
        fields[number] = len(text), len(read.name), bases, qualities, 0
        text += f"{read.name}\n{read.bases}\n+\n{read.qualities or ''}\n@".encode()
        for strand, letters in enumerate((capitals(read.bases), reverse_complement(read.bases))):
            codes[64 * rows_per_read * (2 * number + strand) :][: len(letters)] = _codes(letters)
        for row, part in zip(rows[primaries[number] :], read.parts, strict=False):
            values = vars(part) | {"read": number, "span": part.span, "mate": primaries[number ^ 1] if paired else -1}
            for name, value in (values | {"cigar": len(cigars), "operations": len(part.operations)}).items():
                row[name] = value
            cigars += [count << 4 | "MIDNS".index(letter) for count, letter in part.operations]
    lengths, name_hashes = np.array([len(read.bases) for read in reads], np.int32), np.zeros(len(reads), np.uint64)
    text = np.frombuffer(text + bytes(64), np.uint8)
    return (
        Reads(text, fields, lengths, name_hashes, _planes(codes), rows_per_read, paired),
        alignments.Records(rows, np.array(cigars, np.uint32)),
    )


def write(path, sequences, reads, *, batch=10**9, threads=2, progress=False, **options):
    with (
        Job("cpu", threads, progress) as job,
        open_output(path, genome_of(sequences), OutputSettings(**options), job) as output,
    ):
        scratch = Scratch()
        for first in range(0, len(reads), batch):
            output.write(output.encoder_for(output.encoding).encode(*batch_of(reads[first : first + batch]), scratch))
    return output


def lines_of(path):
    """The fields of each record, through htslib unless the file is plain SAM."""
    if path.suffix == ".sam":
        return [line.split("\t") for line in path.read_text().splitlines() if not line.startswith("@")]
    import pysam

    with pysam.AlignmentFile(path) as file:
        return [record.to_string().split("\t") for record in file]


def tags_of(line):
    return {tag[:2]: tag[5:] for tag in line[11:]}


def columns(sequences, read, part):
    """For each step of the alignment: its operation, the read's letter, the reference's, and the position."""
    reference = list(sequences.values())[part.sequence] if part.cigar else ""
    bases, position = (
        iter(reverse_complement(read.bases) if part.flag & REVERSE else capitals(read.bases)),
        part.position,
    )
    for step in "".join(count * letter for count, letter in part.operations):
        base, aligned_reference = "" if step == "D" else next(bases), reference[position] if step in "MD" else ""
        yield (
            ("=" if base == aligned_reference and base in "ACGT" else "X") if step == "M" else step,
            base,
            aligned_reference,
            position,
        )
        position += step in "MD"


def _cigar(sequences, read, part, extended):
    if extended:
        steps = itertools.groupby(step for step, *_ in columns(sequences, read, part))
        cigar = "".join(f"{len(list(run))}{step}" for step, run in steps)
    else:
        cigar = part.cigar
    return cigar.replace("S", "H") if part.flag & SUPPLEMENTARY else cigar


def _edits(sequences, read, part):
    return sum(step in "XID" for step, *_ in columns(sequences, read, part))


def _md(sequences, read, part):
    md, matches, last = "", 0, ""
    for step, _, aligned_reference, _ in columns(sequences, read, part):
        if step in "XD":
            md += aligned_reference if step == last == "D" else f"{matches}{'^' * (step == 'D')}{aligned_reference}"
            matches = 0
        matches, last = matches + (step == "="), step
    return f"{md}{matches}"


def calls(sequences, read, part):
    """The position and XM letter of each aligned base of the read."""
    padded = f"NN{list(sequences.values())[part.sequence]}NN"
    steps = [column for column in columns(sequences, read, part) if column[0] in "=XI"]
    before, after = padded[part.position :][:2], padded[part.position + part.span + 2 :][:2]
    aligned_reference = re.sub("[^ACGT]", "N", before + "".join(letter or "N" for _, _, letter, _ in steps) + after)
    ahead, (c, t, g) = (1, "CTG") if part.conversion == C_TO_T else (-1, "GAC")
    for index, (_, base, letter, position) in enumerate(steps, 2):
        one, two = aligned_reference[index + ahead], aligned_reference[index + 2 * ahead]
        call = "z" if one == g else "u" if one == "N" else "x" if two == g else "u" if two == "N" else "h"
        yield position, "." if letter != c or base not in (c, t) else call.upper() if base == c else call


def expected_lines(sequences, reads, *, extended_cigar=False, bisulfite=False, read_group=None):
    names, lines = [*sequences, "*"], []
    for number, read in enumerate(reads):
        for part in read.parts:
            mate = reads[number ^ 1].parts[0] if part.flag & alignments.PAIRED else Part()
            bases, qualities = capitals(read.bases), read.qualities or ""
            if part.flag & REVERSE:
                bases, qualities = reverse_complement(bases), qualities[::-1]
            before, after = (int((re.findall(end, part.cigar) or [0])[0]) for end in (r"^(\d+)S", r"(\d+)S$"))
            kept = slice(before, len(bases) - after) if part.flag & SUPPLEMENTARY else slice(None)
            line = [read.name, part.flag, names[part.sequence], part.position + 1, part.mapq]
            line += [_cigar(sequences, read, part, extended_cigar) or "*"]
            line += ["=" if mate.sequence == part.sequence >= 0 else names[mate.sequence], mate.position + 1]
            line += [part.template_length, bases[kept] or "*", qualities[kept] or "*"]
            if part.cigar:
                line += [f"NM:i:{_edits(sequences, read, part)}", f"MD:Z:{_md(sequences, read, part)}"]
            if part.cigar and bisulfite:
                xm = "." * before + "".join(call for _, call in calls(sequences, read, part)) + "." * after
                xg, other = ("CT", "GA") if part.conversion == C_TO_T else ("GA", "CT")
                line += [f"XM:Z:{xm[kept]}", f"XR:Z:{other if part.flag & REVERSE else xg}", f"XG:Z:{xg}"]
            if mate.cigar:
                line += [f"MC:Z:{_cigar(sequences, reads[number ^ 1], mate, extended_cigar)}"]
            if part.flag & alignments.PAIRED:
                line += [f"MQ:i:{mate.mapq}"]
            if part.cigar:
                line += [f"AS:i:{part.score}", f"XS:i:{part.suboptimal_score}"]
            others = "".join(
                f"{names[other.sequence]},{other.position + 1},{'-' if other.flag & REVERSE else '+'},"
                f"{other.cigar},{other.mapq},{_edits(sequences, read, other)};"
                for other in read.parts
                if other is not part
            )
            line += [f"SA:Z:{others}"] * bool(others) + [f"RG:Z:{read_group}"] * bool(read_group)
            lines.append([str(value) for value in line])
    return lines


def random_sequences(rng, odd=0.03):
    return {
        name: "".join(
            rng.choice("ACGT" if rng.random() > odd else LETTERS) * rng.choice([1, 1, 2]) for _ in range(size)
        )
        for name, size in (("one", 1500), ("a_scaffold_with_a_name_of_over_32_letters", 1300), ("z", 1300))
    }


def _random_part(rng, sequences, length, flag, conversion):
    before = rng.choice([0, rng.randrange(length)])
    after = rng.choice([0, rng.randrange(length - before)])
    cigar, left, gaps = f"{before}S" * bool(before), length - before - after, rng.choice([0, 0, 1, 4])
    while gaps and left > 6:
        matched, gap, kind = rng.randint(1, left - 5), rng.randint(1, 3), rng.choice("ID")
        cigar, left, gaps = f"{cigar}{matched}M{gap}{kind}", left - matched - gap * (kind == "I"), gaps - 1
    part = Part(flag | rng.choice([0, REVERSE]), rng.randrange(len(sequences)), 0, f"{cigar}{left}M", rng.randrange(61))
    part.cigar += f"{after}S" * bool(after)
    room = len(list(sequences.values())[part.sequence]) - part.span
    part.position, part.conversion = rng.choice([0, room, *rng.choices(range(room), k=4)]), conversion
    part.score, part.suboptimal_score = rng.randint(-300, 2000), rng.randrange(300)
    part.template_length = rng.choice([-1, 1]) * rng.randrange(2 ** rng.randint(1, 31)) if flag else 0
    return part


def _random_read(rng, sequences, name, flag, conversion):
    length = rng.choice([0, 1, 31, 32, 33, 64, 65, 128, 150, 1000, *rng.choices(range(200), k=10)])
    qualities = "".join(rng.choices("!#5@FI~", k=length)) if rng.random() < 0.8 else None
    read = Read(name, "".join(rng.choices("ACGTacgtNn.RyUX", k=length)), qualities, [Part(flag | UNMAPPED)])
    if length and rng.random() < 0.85:
        flags = [flag] + rng.choice([0, 0, 1, 3]) * [flag | SUPPLEMENTARY]
        primary, *_ = read.parts = [_random_part(rng, sequences, length, flag, conversion) for flag in flags]
        errors, converted = rng.choice([0, 0.03, 1]), ["", "C", "G"][conversion]
        bases = "".join(
            (
                aligned_reference
                if aligned_reference != converted
                else rng.choice([aligned_reference, "TA"[aligned_reference == "G"]])
            )
            if aligned_reference and rng.random() >= errors
            else base
            for _, base, aligned_reference, _ in columns(sequences, read, primary)
            if base
        )
        bases = reverse_complement(bases) if primary.flag & REVERSE else bases
        read.bases = rng.choice([bases, bases.lower(), bases.replace("T", "U").replace("N", ".")])
        primary.is_exact = not _edits(sequences, read, primary) and rng.random() < 0.7
    return read


def random_reads(rng, sequences, count, *, paired, bisulfite=False):
    reads = []
    for number in range(count):
        name, conversion = f"r{number}" + "x" * rng.choice([0, 30, 240]), rng.choice([C_TO_T, G_TO_A]) * bisulfite
        flags = [alignments.PAIRED | FIRST, alignments.PAIRED | SECOND] if paired else [0]
        reads += [_random_read(rng, sequences, name, flag, conversion) for flag in flags]
        for read, mate in itertools.permutations(reads[-len(flags) :], 2):
            for part in read.parts:
                part.flag |= (mate.parts[0].flag & (UNMAPPED | REVERSE)) << 1
                if not part.cigar:
                    part.sequence, part.position = mate.parts[0].sequence, mate.parts[0].position
    return reads


def oracle(folder, fasta, sam):
    """The reference, the reads with a trusted tool's own alignments, and its lines."""
    entries = [entry.split("\n", 1) for entry in gzip.decompress((folder / fasta).read_bytes()).decode().split(">")[1:]]
    sequences = {title.split()[0]: "".join(bases.split()).upper() for title, bases in entries}
    text = gzip.decompress((folder / sam).read_bytes()).decode()
    lines, reads = [line.split("\t") for line in text.splitlines() if not line.startswith("@")], []
    for line in lines:
        (name, flag, sequence, position, mapq, cigar, _, _, span, bases, qualities), tags = line[:11], tags_of(line)
        if not int(flag) & SUPPLEMENTARY:
            if int(flag) & REVERSE:
                bases, qualities = reverse_complement(bases), qualities[::-1]
            reads.append(Read(name, bases, None if qualities == "*" else qualities))
        place = [*sequences, "*"].index(sequence) if sequence != "*" else -1, int(position) - 1
        scores = int(tags.get("AS", 0)), int(tags.get("XS", 0))
        conversion = [None, "CT", "GA"].index(tags.get("XG"))
        cigar = cigar.strip("*").replace("H", "S")
        reads[-1].parts.append(Part(int(flag), *place, cigar, int(mapq), int(span), *scores, conversion))
    return sequences, reads, lines
