"""Every option of the aligner's functions, commands and app, with its default, range and help."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from gpubio.runtime import checks, options
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.files import output
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.options import Options, Without

USUAL_SORT_MEMORY = 4 * 2**30
LEAST_SORT_MEMORY = 2**20
LONGEST_READ = 1000
"""In bases. The extension kernels keep a position in the read in 10 bits."""
MOST_LOCATIONS = 1024
"""The most seed locations that one pass tries for one read. They must fit in a GPU's shared memory."""
LONGEST_INSERT = 100_000
"""Bounds the table of pairing bonuses, and the time that is spent looking for a mate."""

AUTO, DIRECTIONAL, PBAT, NON_DIRECTIONAL = LIBRARIES = ("auto", "directional", "pbat", "non-directional")
PHRED_33, PHRED_64, SOLEXA = QUALITY_ENCODINGS = ("phred33", "phred64", "solexa")

Scores = str | Mapping[str, int]
SCORE_PRESETS = {
    "bwa": {"match": 1, "mismatch": 4, "gap_open": 6, "gap_extend": 1, "clip": 5},
    "arioc": {"match": 2, "mismatch": 6, "gap_open": 5, "gap_extend": 3, "clip": 0},
}
# Within these ranges, the longest read's score fits the 14 bits that the kernels have for it.
_SCORE_RANGES = {"match": (1, 4), "mismatch": (1, 24), "gap_open": (0, 50), "gap_extend": (1, 4), "clip": (0, 100)}

COVERAGE, BEDGRAPH, TSV, REPORT = range(4)
"""The layouts of a table of cytosines."""
_CYTOSINE_SUFFIXES = {
    "cpg_report.txt": (REPORT, "cpg"),
    "cx_report.txt": (REPORT, "all"),
    ".cov": (COVERAGE, "cpg"),
    ".bedgraph": (BEDGRAPH, "cpg"),
    ".bdg": (BEDGRAPH, "cpg"),
    ".bg": (BEDGRAPH, "cpg"),
    ".tsv": (TSV, None),
}
_OTHER_CYTOSINE_SUFFIXES = (".bz2", ".xz", ".bedmethyl", ".bigbed", ".bb", ".cgmap", ".methylkit")
_EXAMPLE = r"'@RG\tID:run1\tSM:sample1'"


def score_values(scores: Scores) -> dict[str, int]:
    """Return all five scores, given a preset's name or changes to BWA-MEM's values."""
    if not isinstance(scores, Mapping):
        return dict(SCORE_PRESETS[checks.choice("scores", scores, list(SCORE_PRESETS))])
    if unknown := [name for name in scores if name not in _SCORE_RANGES]:
        raise InputError(f"scores has {listed(unknown)}; its keys are {', '.join(_SCORE_RANGES)}.")
    values = SCORE_PRESETS["bwa"] | dict(scores)
    return {name: checks.whole_number(name, values[name], *ends) for name, ends in _SCORE_RANGES.items()}


def _scores_from_text(text: str) -> Any:
    if "=" not in text:
        return text
    changes = (part.partition("=") for part in text.split(","))
    return {name.strip().replace("-", "_"): options.number_or_word(value) for name, _, value in changes}


def _flag_or_none(name: str, value: object) -> bool | None:
    return None if value is None else checks.flag(name, value)


def _library_or_false(name: str, value: Any) -> str | bool:
    """True means "auto". NumPy's booleans count as Python's do."""
    if value is None or isinstance(value, bool) or getattr(value, "dtype", None) == "bool":
        return AUTO if value is not None and checks.flag(name, value) else False
    return checks.choice(name, value, LIBRARIES)


def _mean_and_sd(name: str, value: object) -> tuple[float, float] | None:
    if value is None:
        return None
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise InputError(f"{name} is {quoted(value)}; give the mean and the SD, such as (400, 50).")
    mean = checks.number("The insert size's mean", value[0], 1, LONGEST_INSERT)
    sd = checks.number("The insert size's SD", value[1], 0, LONGEST_INSERT / 10)
    return mean, sd


def _text_or_none(name: str, value: object) -> str | None:
    if not isinstance(value, str | None):
        raise InputError(f"{name} is {quoted(value)}; give text.")
    return value


def _read_group(given: object) -> dict[str, str]:
    """Return the fields of an @RG line by tag, with ID first. The sample's name defaults to the ID."""
    if isinstance(given, Mapping):
        pairs = [(str(tag), "" if value is None else str(value)) for tag, value in given.items()]
    elif not isinstance(given, str):
        raise InputError(f"read_group is {quoted(given)}; give an ID, a mapping of tags, or a line like {_EXAMPLE}.")
    elif given.startswith(("@RG", "ID:")):
        parts = re.split(r"\t|\\t", given.rstrip("\r\n"))
        if parts[0].startswith("@RG") and parts.pop(0) != "@RG":
            raise InputError(f"read_group is {quoted(given)}; put tabs between its fields, as in {_EXAMPLE}.")
        pairs = [(part.partition(":")[0], part.partition(":")[2]) for part in parts if part]
    else:
        pairs = [("ID", given)]
    fields: dict[str, str] = {}
    for tag, value in pairs:
        if not re.fullmatch("[A-Za-z][A-Za-z0-9]", tag):
            raise InputError(f"read_group has the tag {quoted(tag)}; tags have two letters, as in {_EXAMPLE}.")
        if tag in fields:
            raise InputError(f"read_group has {tag} twice; give it once.")
        if not (value and value.isprintable() and (value.isascii() or tag == "DS")):
            raise InputError(f"read_group's {tag} is {quoted(value)}; give printable ASCII text, without tabs.")
        fields[tag] = value
    if "ID" not in fields:
        raise InputError(f"read_group has no ID; give one, as in {_EXAMPLE}.")
    return {"ID": fields["ID"]} | fields | {"SM": fields.get("SM", fields["ID"])}


@dataclass(frozen=True)
class IndexOptions(Options):
    bisulfite: bool = options.flag(
        False, "Make the seeds for bisulfite reads of any library, which doubles their number.", flags=("--bisulfite",)
    )
    sparse: bool = options.flag(
        False, "Keep under half as many seeds, for a genome that would not fit otherwise.", flags=("--sparse",)
    )
    sensitive: bool | None = options.option(
        None,
        "Whether to add the table of short seeds, which finds short and noisy reads. By default a genome of up to "
        "268 million bases gets it at once, and a larger one gets it when short reads are aligned.",
        _flag_or_none,
    )


@dataclass(frozen=True)
class InputOptions(Options):
    interleaved: bool | None = options.option(
        None,
        "Whether one file holds pairs. By default, neighbours with the same name are mates, and the other reads are "
        "single. If it is set, a list's sequences are also paired two by two.",
        _flag_or_none,
        flags=("--interleaved/--single", "-p"),
    )
    qualities: str = options.choice(
        AUTO,
        (AUTO, *QUALITY_ENCODINGS),
        "How the input encodes base qualities. By default that is found from the first reads. The output has Phred+33.",
    )


@dataclass(frozen=True)
class ScoringOptions(Options):
    scores: Scores = options.option(
        "bwa",
        'The scoring scheme: "bwa", "arioc", or changes to the first. Its keys are match, mismatch, gap_open, '
        "gap_extend and clip, given as a mapping in Python and as mismatch=3,clip=10 to the command.",
        lambda _, value: score_values(value),
        from_text=_scores_from_text,
    )
    end_to_end: bool = options.flag(False, "Align every base of a read, without clipping.", flags=("--end-to-end",))


@dataclass(frozen=True)
class AlignmentOptions(ScoringOptions):
    bisulfite: bool | str = options.option(
        False,
        'Align bisulfite-converted reads. The kind of library is found from the first reads, unless "directional", '
        '"pbat" or "non-directional" names it.',
        _library_or_false,
        from_text=str,
        metavar="[KIND]",
    )
    check_library: bool = options.flag(
        True, "Refuse first reads that contradict ``bisulfite``, by their conversion or by their strands."
    )
    repeat_cap: int = options.whole_number(
        500,
        1,
        MOST_LOCATIONS,
        help="The most locations that are tried for one seed. Fewer is faster, and less reliable in repeats.",
    )
    insert_size: tuple[float, float] | None = options.option(
        None,
        "The mean and SD of the insert size, for mates that face each other. By default they are estimated from the "
        "first 100,000 pairs.",
        _mean_and_sd,
        from_text=lambda text: [options.number_or_word(part) for part in text.split(",")],
        metavar="MEAN,SD",
    )

    @property
    def library(self) -> str | None:
        """One of LIBRARIES, or None if the reads are not converted."""
        return self.bisulfite if isinstance(self.bisulfite, str) else None


SingleReadOptions = Annotated[AlignmentOptions, Without({"check_library", "insert_size"})]


def _bytes_or_none(name: str, value: object) -> int | None:
    """Take a size as samtools does, in which K, M and G are powers of 1,024."""
    if value is None:
        return None
    found = re.fullmatch(r"(\d{1,15}(?:\.\d*)?) ?([KMGT]?)(?:I?B)?", str(value).strip().upper())
    size = int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else 0
    if size < LEAST_SORT_MEMORY:
        raise InputError(f"{name} is {quoted(value)}; give a size of at least 1M, such as 768M or 16G.")
    return size


@dataclass(frozen=True)
class OutputOptions(Options):
    read_group: str | Mapping[str, object] | None = options.option(
        None,
        rf"The read group: an ID, a whole line such as {_EXAMPLE}, or in Python a mapping of tags.",
        lambda _, value: None if value is None else _read_group(value),
        flags=("--read-group", "-R"),
    )
    sort: bool = options.flag(False, "Sort the records by position, and index a BAM file.", flags=("--sort",))
    mark_duplicates: bool = options.flag(
        False, "Flag PCR duplicates, as samtools markdup does. This sorts too.", flags=("--mark-duplicates",)
    )
    duplicate_metrics: AnyPath | None = options.option(
        None, "Where to write the counts of duplicates, in Picard's format. This marks duplicates too.", metavar="FILE"
    )
    optical_distance: int = options.whole_number(
        100, 0, 10**6, help="The most pixels between copies that count as optical. Patterned flow cells need 2500."
    )
    sort_memory: int | str | None = options.option(
        None,
        'The most memory for records that wait to be sorted, in bytes or as in "768M" and "16G". Past it, they go to '
        "the disk beside the output. By default it is 4G, or a quarter of the free memory if that is less.",
        _bytes_or_none,
        metavar="SIZE",
    )
    compression: int = options.whole_number(1, 0, 9, help="The level of compression, where 0 is none.")
    extended_cigar: bool = options.flag(False, "Write = and X in place of M in the CIGAR.", flags=("--extended-cigar",))
    methylation: AnyPath | None = options.option(
        None,
        "Where to write the table of cytosines. The name's ending picks the format: .cov, .bedGraph, .tsv, "
        ".CpG_report.txt or .CX_report.txt.",
        metavar="FILE",
    )
    methylation_contexts: str = options.choice(
        "cpg",
        ("cpg", "all"),
        "Which cytosines that table lists. To list all, its format must name their contexts: .tsv or .CX_report.txt.",
    )
    bismark_flags: bool = options.flag(
        False,
        "For reads of the complementary strands (CTOT and CTOB), write Bismark's flags, which depart from SAM's.",
        flags=("--bismark-flags",),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "mark_duplicates", self.mark_duplicates or self.duplicate_metrics is not None)
        object.__setattr__(self, "sort", self.sort or self.mark_duplicates)
        if self.methylation is not None:
            contexts = cytosine_format(self.methylation, self.methylation_contexts).contexts
            object.__setattr__(self, "methylation_contexts", contexts)


@dataclass(frozen=True)
class OutputSettings(OutputOptions):
    """All that the writers need to know: the user's options, and two facts about the run."""

    bisulfite: bool = options.flag(False, "Whether the records get Bismark's tags.")
    command: str | None = options.option(None, "The command line, for the @PG line of the header.", _text_or_none)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("bismark_flags", "methylation"):
            if getattr(self, name) not in (None, False) and not self.bisulfite:
                raise InputError(f"{name} is for bisulfite reads; align in bisulfite mode, or leave it out.")

    @property
    def read_group_fields(self) -> Mapping[str, object]:
        return self.read_group if isinstance(self.read_group, Mapping) else {}


@dataclass(frozen=True)
class SimulationOptions(Options):
    length: int = options.whole_number(150, 1, LONGEST_READ, help="The number of bases in each read.")
    insert: float = options.number(400, 1, help="The mean length of a fragment. It must be at least that of a read.")
    insert_sd: float = options.number(50, 0, help="The standard deviation of a fragment's length.")
    # The last cycle has 1.6 times the mean rate of errors, and a cell of 16 bases holds at most one variant.
    error: float = options.number(0.005, 0, 0.5, help="The mean rate of miscalled bases.")
    variants: float = options.number(
        0.001, 0, 0.05, help="The rate of the individual's differences from the reference."
    )
    indel_share: float = options.number(0.1, 0, 1, help="The share of those that are insertions or deletions.")
    bisulfite: str | None = options.choice(
        None, LIBRARIES[1:], "The kind of bisulfite library. Every C is converted, except in a methylated CpG."
    )
    methylation: float = options.number(0.7, 0, 1, help="The mean level of methylation at CpG, in a bisulfite library.")
    seed: int = options.whole_number(0, 0, help="The seed of the random numbers.")

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("insert", self.insert, self.length)


class CytosineFormat(NamedTuple):
    layout: int
    contexts: str
    """Either "cpg" or "all"."""
    is_compressed: bool


def cytosine_format(path: AnyPath, contexts: str) -> CytosineFormat:
    """Return the format that the name of a table of cytosines asks for. Some formats fix the contexts."""
    whole = as_path(path).name.lower()
    name = whole.removesuffix(".gz")
    is_compressed = whole.endswith(".gz")
    for suffix, (layout, holds) in _CYTOSINE_SUFFIXES.items():
        if name.endswith(suffix):
            if holds == "cpg" and contexts == "all":
                raise InputError(
                    f"Cannot write all contexts to {os.fspath(path)}: its format cannot tell CpG from CHG and CHH. "
                    "Give a name that ends in .tsv or .CX_report.txt, or set methylation_contexts to cpg."
                )
            return CytosineFormat(layout, holds or contexts, is_compressed)
    if name.endswith(_OTHER_CYTOSINE_SUFFIXES):
        raise InputError(
            f"Cannot write methylation to {os.fspath(path)} in that format. Give a name that ends in .cov, .bedGraph, "
            ".tsv, .CpG_report.txt or .CX_report.txt, with or without .gz."
        )
    output.require_suffix(path, output.Format("a table of cytosines", (".cov", ".bedGraph")))
    return CytosineFormat(TSV if contexts == "all" else COVERAGE, contexts, is_compressed)
