"""Profile HMMs, and the tables of scores into which they are converted for the filters."""

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpubio.runtime.errors import counted

if TYPE_CHECKING:
    import pandas as pd
    from pyhmmer.plan7 import HMM

MOST_NODES = 100_000  # HMMER's own limit, which is just within that of the GPU's widest kernels

BACKGROUND = np.array(
    [
        *(0.0787945, 0.0151600, 0.0535222, 0.0668298, 0.0397062, 0.0695071, 0.0229198, 0.0590092, 0.0594422, 0.0963728),
        *(0.0237718, 0.0414386, 0.0482904, 0.0395639, 0.0540978, 0.0683364, 0.0540687, 0.0673417, 0.0114135, 0.0304133),
    ],
    np.float32,
)
"""The frequencies of the amino acids in HMMER's null model."""

# The integer filters count in thirds of a bit (MSV) and in 500ths of a bit (Viterbi). Scores are added to a BASE,
# END is the cost of ending one aligned segment, and a score overflows at MAX.
MSV_SCALE = np.float32(3 / math.log(2))
MSV_BASE = 190
MSV_END = 3
MSV_MAX = 255
VITERBI_SCALE = np.float32(500 / math.log(2))
VITERBI_BASE = 12000
VITERBI_END = 500
VITERBI_MAX = 32767
MINUS_INFINITY = -32768
SSV_EXACT_BELOW = 128
"""The SSV kernels may saturate at this score."""

# The columns of a table of transitions. The first seven leave a node, in the order of an HMM file. ENTRY begins a local
# alignment at the node. DD_BOUND is the most by which a deletion that goes on past the node can beat a new beginning.
MM, MI, MD, IM, II, DM, DD, ENTRY, DD_BOUND = range(9)
TRANSITIONS = 9


@dataclass(frozen=True, eq=False, repr=False)
class Profiles:
    """Profiles that have been read and checked. A search takes them in place of a file, without reading it again."""

    hmms: list["HMM"]
    """pyhmmer's objects, in the order of the file."""
    name: str
    """The name of the file, or of the first profile."""
    sha256: str
    """The checksum of the file as it is stored. For several sources, the checksum of their checksums."""
    notes: list[str]

    def __len__(self) -> int:
        return len(self.hmms)

    def __repr__(self) -> str:
        return f"{counted(len(self), 'profile')} from {self.name}"

    @functools.cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each profile, with its name, accession, length, gathering cutoff in bits, and description."""
        import pandas as pd

        rows = [
            (hmm.name, hmm.accession or "", hmm.M, (hmm.cutoffs.gathering or [np.nan])[0], hmm.description or "")
            for hmm in self.hmms
        ]
        return pd.DataFrame(rows, columns=["profile", "accession", "length", "gathering", "description"])


class Clans(NamedTuple):
    """Pfam's groups of related families, by the families' names."""

    name: str
    """The name of the file."""
    of_family: dict[str, str]
    """Each family's clan, or "" if it is in none."""
    nested: set[frozenset[str]]
    """The pairs of families of which one may lie inside the other."""

    def compete(self, one: str, other: str) -> bool:
        """Return whether only one of two overlapping domains of these families can be right."""
        clan = self.of_family.get(one)
        return bool(clan) and clan == self.of_family.get(other) and frozenset((one, other)) not in self.nested


class ProfileScores(NamedTuple):
    """The scores of several profiles, end to end. Each table by node ends with a padding row that matches nothing."""

    starts: np.ndarray
    """Each profile's first node, and the end of the last profile."""
    msv_scores: np.ndarray
    """The match scores of SSV and MSV, as int16 nodes x codes."""
    viterbi_scores: np.ndarray
    """The match scores of Viterbi, as int16 nodes x codes."""
    viterbi_transitions: np.ndarray
    """The transition scores of Viterbi, as int16 nodes x TRANSITIONS."""
    forward_odds: np.ndarray
    """The match odds of Forward, as float32 nodes x codes."""
    forward_transitions: np.ndarray
    """The transition probabilities of Forward, as float32 nodes x TRANSITIONS."""
    msv_biases: np.ndarray
    """For each profile, what HMMER adds to keep its MSV bytes positive. It decides where they overflow."""
    entry_costs: np.ndarray
    """For each profile, the int32 cost of beginning a segment in SSV and MSV."""
    compositions: np.ndarray
    """The odds of the bias filter, as float32 profiles x codes. They are NaN if a profile gives no composition."""

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)
