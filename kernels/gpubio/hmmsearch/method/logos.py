"""What a profile expects at each position, as the heights of a logo's letters."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from gpubio.hmmsearch.data.sequences import ALPHABET
from gpubio.hmmsearch.method.scores import AMINO_ACIDS, BACKGROUND

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM


def letter_heights(hmm: "HMM") -> pd.DataFrame:
    """In bits, with a row for each position, from 1, and a column for each amino acid.

    A row adds up to the position's relative entropy against HMMER's background, and its letters share that by their
    probabilities, as in hmmlogo.
    """
    emitted = np.asarray(hmm.match_emissions)[1:].astype(float)  # type: ignore[attr-defined, unused-ignore]
    # A file's rounding can leave a position that equals the background just below 0.
    bits = np.maximum(0, rel_entr(emitted, BACKGROUND).sum(axis=1, keepdims=True) / np.log(2))
    positions = pd.RangeIndex(1, hmm.M + 1, name="position")
    return pd.DataFrame(emitted * bits, positions, list(ALPHABET[:AMINO_ACIDS]))
