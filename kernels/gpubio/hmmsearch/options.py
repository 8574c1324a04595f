"""The options of a profile search. They are named after HMMER's flags."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from gpubio.runtime import checks, options
from gpubio.runtime.errors import InputError, counted, listed, quoted
from gpubio.runtime.jobs.options import JobOptions

CUTOFF_TAGS = {"gathering": "GA", "trusted": "TC", "noise": "NC"}
"""Each kind of cutoff, and the tag of its line in a profile file."""
SCORE_FOR_EVALUE = {"E": "T", "domE": "domT", "incE": "incT", "incdomE": "incdomT"}
"""Each E-value threshold, and the score threshold that can replace it."""
GENERAL_THRESHOLDS = (*SCORE_FOR_EVALUE, *SCORE_FOR_EVALUE.values())
"""The thresholds that are the same for all profiles, as cutoffs are not."""
CUTOFF_OPTIONS = options.Without({"cutoffs", "missing_cutoffs"})
"""What a search with sequences does without, since they have no cutoffs."""
FLAT_FORMATS = ("uniprot", "embl", "genbank", "ddbj")
ALIGNMENT_FORMATS = (
    "stockholm",
    "pfam",
    "afa",
    "a2m",
    "psiblast",
    "selex",
    "clustal",
    "clustallike",
    "phylip",
    "phylips",
)
MATRICES = ("pam30", "pam70", "pam120", "pam240", "blosum45", "blosum50", "blosum62", "blosum80", "blosum90")


def _as_flag(name: str) -> dict[str, Any]:
    """Spell a number's flag as hmmsearch does. It is taken as text, so that the command can tell if it was given."""
    return {
        "flags": (f"-{name}" if len(name) == 1 else f"--{name}",),
        "metavar": "X",
        "from_text": options.number_or_word,
    }


def _positive(name: str, default: float | None, help: str) -> Any:
    return options.number(default, 0, above_low=True, help=help, **_as_flag(name))


def _score(name: str, help: str) -> Any:
    return options.option(None, help, _checked_score, **_as_flag(name))


def _checked_score(name: str, value: Any) -> float | None:
    try:
        return None if value is None else checks.number(name, value, -math.inf)
    except InputError:
        raise InputError(f"{name} is {quoted(value)}; give a score in bits.") from None


@dataclass(frozen=True)
class Thresholds(options.Options):
    """What a hit must reach to be reported, and to be included as significant."""

    cutoffs: str | None = options.choice(
        None,
        list(CUTOFF_TAGS),
        "Judge hits by each profile's own cutoffs of this kind, in place of all the E-value and score thresholds.",
        is_on_command=False,
    )
    E: float = _positive("E", 10.0, "Report targets with an E-value up to this.")
    T: float | None = _score("T", "Report targets with at least this score, in bits. It replaces ``E``.")
    domE: float = _positive("domE", 10.0, "Report domains with a conditional E-value up to this.")
    domT: float | None = _score("domT", "Report domains with at least this score, in bits. It replaces ``domE``.")
    incE: float = _positive("incE", 0.01, "Include targets, as significant, with an E-value up to this.")
    incT: float | None = _score("incT", "Include targets with at least this score, in bits. It replaces ``incE``.")
    incdomE: float = _positive("incdomE", 0.01, "Include domains with a conditional E-value up to this.")
    incdomT: float | None = _score(
        "incdomT", "Include domains with at least this score, in bits. It replaces ``incdomE``."
    )
    Z: float | None = _positive(
        "Z",
        None,
        "The number of comparisons that an E-value counts. By default, the targets, or in a scan the profiles.",
    )
    domZ: float | None = _positive(
        "domZ",
        None,
        "The number of comparisons that a conditional E-value counts. By default, the query's reported hits.",
    )
    missing_cutoffs: str = options.choice(
        "error",
        ["error", "evalue"],
        'What to do with a profile that lacks the cutoffs. "error" refuses it, and "evalue" holds it to the other '
        "thresholds.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.given()
        for evalue, score in SCORE_FOR_EVALUE.items():
            if evalue in given and score in given:
                raise InputError(f"{evalue} and {score} set the same threshold. Give one of them.")
        if self._has_only_cutoffs and (unused := [name for name in GENERAL_THRESHOLDS if name in given]):
            raise InputError(
                f"The {self.cutoffs} cutoffs set all thresholds, so {', '.join(unused)} would have no effect. "
                "Leave that out, or give cutoffs=None."
            )

    def given(self) -> dict[str, Any]:
        """Return the thresholds that differ from their defaults."""
        return {name: value for name, value in self.to_parameters().items() if value != getattr(type(self), name)}

    def changed(self, changes: Mapping[str, Any]) -> "Thresholds":
        """Apply the changes. A threshold that one of them replaces goes back to its default, and the others stay."""
        replaced = set()
        for evalue, score in SCORE_FOR_EVALUE.items():
            if changes.get(evalue) is not None:
                replaced.add(score)
            if changes.get(score) is not None:
                replaced.add(evalue)
        cutoffs = changes.get("cutoffs", self.cutoffs)
        missing_cutoffs = changes.get("missing_cutoffs", self.missing_cutoffs)
        if Thresholds(cutoffs=cutoffs, missing_cutoffs=missing_cutoffs)._has_only_cutoffs:
            replaced.update(GENERAL_THRESHOLDS)
        defaults = {name: getattr(type(self), name) for name in replaced}
        return dataclasses.replace(self, **{**defaults, **changes})

    def check_missing_cutoffs(self, names: Sequence[str]) -> None:
        """Refuse the named profiles, which lack the cutoffs, unless they may be held to the other thresholds."""
        if names and self._has_only_cutoffs:
            raise InputError(
                f"No {self.cutoffs} cutoffs ({CUTOFF_TAGS[str(self.cutoffs)]} line) in "
                f"{counted(len(names), 'profile')}: {listed(names, 20)}. Search without cutoffs, or hold those "
                "profiles to E-values with missing_cutoffs='evalue' (--missing-cutoffs evalue)."
            )

    @property
    def _has_only_cutoffs(self) -> bool:
        return self.cutoffs is not None and self.missing_cutoffs == "error"


@dataclass(frozen=True)
class RoundThresholds(Thresholds):
    """jackhmmer includes more strictly, since what a round includes makes the next profile."""

    incE: float = _positive("incE", 0.001, "Include targets, for the next round, with an E-value up to this.")
    incdomE: float = _positive("incdomE", 0.001, "Include domains with a conditional E-value up to this.")


@dataclass(frozen=True)
class FilterOptions(options.Options):
    """Which pairs of a profile and a target the filters pass on to domain definition."""

    F1: float = options.number(
        0.02, 0, help="The MSV and bias filters pass a pair with a P-value up to this.", **_as_flag("F1")
    )
    F2: float = options.number(
        1e-3, 0, help="The Viterbi filter passes a pair with a P-value up to this.", **_as_flag("F2")
    )
    F3: float = options.number(
        1e-5, 0, help="The Forward filter passes a pair with a P-value up to this.", **_as_flag("F3")
    )
    filters: bool = options.flag(
        True,
        "Use the filters. Without them (hmmsearch's --max), a search is a little more sensitive and far slower.",
        is_on_command=False,
    )
    bias_filter: bool = options.flag(
        True,
        "Drop targets that match a profile only in their mix of residues. hmmsearch's --nobias turns this off.",
        is_on_command=False,
    )

    def in_force(self) -> "FilterOptions":
        """Return the limits as the filters apply them: none is above 1, and all are 1 if the filters are off."""
        if not self.filters:
            return FilterOptions(1.0, 1.0, 1.0, filters=False, bias_filter=False)
        return dataclasses.replace(self, F1=min(self.F1, 1.0), F2=min(self.F2, 1.0), F3=min(self.F3, 1.0))

    @property
    def has_forward_filter(self) -> bool:
        return self.filters and self.F3 < 1


@dataclass(frozen=True)
class DomainOptions(options.Options):
    """How the domains of the pairs that pass the filters are defined and scored."""

    null2: bool = options.flag(
        True,
        "Correct the final scores for biased composition. hmmsearch's --nonull2 turns this off.",
        is_on_command=False,
    )
    seed: int = options.whole_number(
        42, 0, 2**32 - 1, help="The seed of the sampling that separates crowded domains. With 0, any seed is picked."
    )


def _sequence_format(of: str) -> Any:
    help = f"The format of the {of}. By default, it is told from the start of the file."
    return options.choice(None, ["fasta", *FLAT_FORMATS, *ALIGNMENT_FORMATS], help, metavar="FORMAT")


@dataclass(frozen=True)
class TargetOptions(options.Options):
    """How the sequences are read."""

    remove_gaps: bool = options.flag(False, "Remove the gaps from aligned targets.", flags=("--remove-gaps",))
    assume_protein: bool = options.flag(
        False, "Search the targets even if they look like DNA.", flags=("--assume-protein",)
    )
    tformat: str | None = _sequence_format("target sequences")
    qformat: str | None = _sequence_format("query sequences")

    def for_queries(self) -> "TargetOptions":
        """Return the options with which a reader of targets reads the queries."""
        return dataclasses.replace(self, tformat=self.qformat)


SearchReading = Annotated[TargetOptions, options.Without({"qformat"})]
ScanReading = Annotated[TargetOptions, options.Without({"tformat"})]
PackingJob = Annotated[JobOptions, options.Without({"device", "allow_long", "client", "checkpoint"})]


def _calibration(name: str, default: int, help: str) -> Any:
    return options.whole_number(default, 1, 100_000, help=help, flags=(f"--{name}",))


@dataclass(frozen=True)
class QueryOptions(options.Options):
    """How a query sequence becomes a profile, and how that is calibrated on random sequences."""

    popen: float = options.number(0.02, 0, 0.5, help="The probability of opening a gap.")
    pextend: float = options.number(0.4, 0, 1, help="The probability of extending a gap.")
    mx: str = options.choice("blosum62", MATRICES, "The substitution matrix, in upper or lower case.")
    EmL: int = _calibration("EmL", 200, "The length of the random sequences that calibrate MSV.")
    EmN: int = _calibration("EmN", 200, "The number of the random sequences that calibrate MSV.")
    EvL: int = _calibration("EvL", 200, "The length of those that calibrate Viterbi.")
    EvN: int = _calibration("EvN", 200, "The number of those that calibrate Viterbi.")
    EfL: int = _calibration("EfL", 100, "The length of those that calibrate Forward.")
    EfN: int = _calibration("EfN", 200, "The number of those that calibrate Forward.")
    Eft: float = options.number(
        0.04, 0, 1, above_low=True, help="The share of the Forward scores that is fitted as a tail.", flags=("--Eft",)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, limit in {"popen": 0.5, "pextend": 1, "Eft": 1}.items():
            if getattr(self, name) == limit:
                raise InputError(f"{name} is {limit}; give a number below that.")


@dataclass(frozen=True)
class RoundOptions(options.Options):
    """How many rounds jackhmmer may take, and how the alignment of one becomes the profile of the next."""

    N: int = options.whole_number(5, 1, help="The most rounds of searching.", flags=("-N",))
    fragthresh: float = options.number(
        0.5, 0, 1, help="A sequence that spans no more than this share of the alignment counts as a fragment."
    )
    weighting: str = options.choice(
        "pb",
        ["pb", "gsc", "blosum", "none"],
        "How sequences are weighted: by position, by a tree, by clusters, or not at all.",
        is_on_command=False,
    )
    wid: float = options.number(0.62, 0, 1, help="The identity that joins a cluster, for BLOSUM weights.")
    effective_number: str = options.choice(
        "entropy",
        ["entropy", "clust", "none"],
        "How the effective number of sequences is set: by relative entropy, by clusters, or not at all.",
        is_on_command=False,
    )
    eset: float | None = options.number(None, 0, above_low=True, help="Set the effective number of sequences to this.")
    ere: float | None = options.number(
        None, 0, above_low=True, help="The least relative entropy of a position, in bits. By default, 0.59."
    )
    esigma: float = options.number(45.0, 0, above_low=True, help="The least relative entropy of a profile, in bits.")
    eid: float = options.number(0.62, 0, 1, help="The identity that joins a cluster, for the effective number.")
    prior: str = options.choice(
        "mixture", ["mixture", "laplace", "none"], "The prior that is added to the counts.", is_on_command=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.eset is not None and self.effective_number != "entropy":
            raise InputError("eset and effective_number both set the effective number of sequences. Give one of them.")
