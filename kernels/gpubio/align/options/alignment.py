"""The options that decide where a read is placed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from gpubio.align.options.limits import LONGEST_INSERT, MOST_LOCATIONS
from gpubio.runtime import checks, options
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.options import Options, Without

AUTO, DIRECTIONAL, PBAT, NON_DIRECTIONAL = LIBRARIES = ("auto", "directional", "pbat", "non-directional")

Scores = str | Mapping[str, int]
SCORE_PRESETS = {
    "bwa": {"match": 1, "mismatch": 4, "gap_open": 6, "gap_extend": 1, "clip": 5},
    "arioc": {"match": 2, "mismatch": 6, "gap_open": 5, "gap_extend": 3, "clip": 0},
}
# Within these ranges, the longest read's score fits the 14 bits that the kernels have for it.
_SCORE_RANGES = {"match": (1, 4), "mismatch": (1, 24), "gap_open": (0, 100), "gap_extend": (1, 100), "clip": (0, 100)}
SECOND_SCORES = {"insertion_open": "gap_open", "insertion_extend": "gap_extend", "clip_3prime": "clip"}
"""Each of these is the same as the score that it names, unless it is given."""
_HIGHEST_END_TO_END = {"gap_open": 50, "gap_extend": 4}  # there, one gap can be as long as the read


def score_values(scores: Scores) -> dict[str, int]:
    """Return the five scores and any second ones that differ, given a preset's name or changes to BWA-MEM's values."""
    if not isinstance(scores, Mapping):
        return dict(SCORE_PRESETS[checks.choice("scores", scores, list(SCORE_PRESETS))])
    ranges = _SCORE_RANGES | {second: _SCORE_RANGES[first] for second, first in SECOND_SCORES.items()}
    if unknown := [name for name in scores if name not in ranges]:
        raise InputError(f"scores has {listed(unknown)}; its keys are {', '.join(ranges)}.")
    given = SCORE_PRESETS["bwa"] | dict(scores)
    values = {name: checks.whole_number(name, given[name], *ends) for name, ends in ranges.items() if name in given}
    return {name: value for name, value in values.items() if value != values.get(SECOND_SCORES.get(name, ""))}


def _scores_from_text(text: str) -> Any:
    if "=" not in text:
        return text
    changes = (part.partition("=") for part in text.split(","))
    return {
        name.strip().replace("-", "_"): int(value) if value.strip().isdecimal() else options.number_or_word(value)
        for name, _, value in changes
    }


def _library_or_false(name: str, value: Any) -> str | bool:
    """True means "auto". NumPy's booleans count as Python's do."""
    if value is None or isinstance(value, bool) or getattr(value, "dtype", None) == "bool":
        return AUTO if value is not None and checks.flag(name, value) else False
    return checks.choice(name, value, LIBRARIES)


def _insert_size(name: str, value: object) -> tuple[float, ...] | None:
    if value is None:
        return None
    if not isinstance(value, tuple | list) or not 2 <= len(value) <= 4:
        raise InputError(f"{name} is {quoted(value)}; give the mean and the SD, such as (400, 50).")
    mean = checks.number("The insert size's mean", value[0], 1, LONGEST_INSERT)
    sd = checks.number("The insert size's SD", value[1], 0, LONGEST_INSERT / 10)
    ranges = {"The longest insert": (mean, LONGEST_INSERT), "The shortest insert": (0, mean)}
    return mean, sd, *(checks.number(end, given, *ranges[end]) for end, given in zip(ranges, value[2:], strict=False))


@dataclass(frozen=True)
class ScoringOptions(Options):
    scores: Scores = options.option(
        "bwa",
        'The scoring scheme: "bwa", "arioc", or changes to the first. Its keys are match, mismatch, gap_open, '
        "gap_extend and clip, given as a mapping in Python and as mismatch=3,clip=10 to the command. With "
        "insertion_open, insertion_extend and clip_3prime, insertions and the 3' end have costs of their own.",
        lambda _, value: score_values(value),
        from_text=_scores_from_text,
    )
    end_to_end: bool = options.flag(False, "Align every base of a read, without clipping.", flags=("--end-to-end",))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in score_values(self.scores).items() if self.end_to_end else ():
            if highest := _HIGHEST_END_TO_END.get(SECOND_SCORES.get(name, name)):
                checks.whole_number(f"With end_to_end, {name}", value, 0, highest)


@dataclass(frozen=True)
class PlacementOptions(Options):
    """Which of a read's alignments become records. Each has a flag of bwa mem as its model."""

    min_score: int | None = options.whole_number(
        None, 0, help="The lowest score of a read that is mapped on its own. By default it is that of 30 matches."
    )
    unpaired_penalty: int | None = options.whole_number(
        None, 0, 1000, help="The score that mates lose if they are no proper pair. By default it is that of 17 matches."
    )
    rescue_mates: bool = options.flag(True, "Look for a read beside its mate, if no seed leads there.")
    pair_mates: bool = options.flag(True, "Prefer the places that make a proper pair, and flag such pairs.")
    five_prime_primary: bool = options.flag(
        False,
        "Make the 5' part of a split read its primary record, as Hi-C needs. This implies ``keep_split_mapq``.",
        flags=("--five-prime-primary",),
    )
    keep_split_mapq: bool = options.flag(
        False, "Let a supplementary record have a higher MAPQ than the primary one.", flags=("--keep-split-mapq",)
    )
    secondary: bool = options.flag(
        False,
        "In place of XA tags, write the other places of single and unpaired reads as secondary records.",
        flags=("--secondary",),
    )
    max_xa: int = options.whole_number(
        5, 0, help="The XA tag lists a read's other places that score 80% of its own, if there are at most this many."
    )
    max_xa_with_alt: int = options.whole_number(200, 0, help="The same limit, if any of them is on an ALT contig.")


@dataclass(frozen=True)
class AlignmentOptions(PlacementOptions, ScoringOptions):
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
    insert_size: tuple[float, ...] | None = options.option(
        None,
        "The mean and SD of the insert size, for mates that face each other, and optionally the longest and the "
        "shortest proper one. By default they are estimated from the first 100,000 pairs.",
        _insert_size,
        from_text=lambda text: [options.number_or_word(part) for part in text.split(",")],
        metavar="MEAN,SD[,MAX[,MIN]]",
    )

    @property
    def library(self) -> str | None:
        """One of LIBRARIES, or None if the reads are not converted."""
        return self.bisulfite if isinstance(self.bisulfite, str) else None


SingleReadOptions = Annotated[
    AlignmentOptions, Without({"check_library", "insert_size", *PlacementOptions.__dataclass_fields__})
]
