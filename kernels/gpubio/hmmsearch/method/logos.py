"""The heights of the letters in a sequence logo, for a profile or for the domains that it found."""

import numpy as np
import pandas as pd
from pyhmmer.plan7 import HMM

from gpubio.hmmsearch.data.profiles import BACKGROUND
from gpubio.hmmsearch.data.sequences import ALPHABET, AMINO_ACIDS

_LETTERS = list(ALPHABET[:AMINO_ACIDS])


def of_profile(hmm: HMM) -> pd.DataFrame:
    emissions = np.asarray(hmm.match_emissions)[1:]  # type: ignore[attr-defined, unused-ignore]
    return _heights(emissions.astype(float))


def of_domains(domains: np.ndarray, nodes: int) -> pd.DataFrame:
    """Count the residues that the domains align to each node. One more, spread like the background, smooths them."""
    counts = np.zeros((nodes, 256))
    for first_node, lines in domains[["profile_from", "lines"]].tolist():
        consensus, _, residues, _ = (np.frombuffer(line.encode("latin-1"), np.uint8) for line in lines.split("\0")[-4:])
        matched = residues[consensus != ord(".")]
        counts[np.arange(len(matched)) + first_node - 1, matched] += 1
    smoothed = counts[:, [ord(letter) for letter in _LETTERS]] + BACKGROUND
    return _heights(smoothed / smoothed.sum(axis=1, keepdims=True))


def _heights(probabilities: np.ndarray) -> pd.DataFrame:
    """Share each position's relative entropy among its letters, in proportion to their probabilities."""
    log_odds = np.log2(probabilities / BACKGROUND, out=np.zeros_like(probabilities), where=probabilities > 0)
    # A file's rounding can leave a position that equals the background just below 0.
    bits = np.maximum(0, (probabilities * log_odds).sum(axis=1, keepdims=True))
    positions = pd.RangeIndex(1, len(probabilities) + 1, name="position")
    return pd.DataFrame(probabilities * bits, positions, _LETTERS)
