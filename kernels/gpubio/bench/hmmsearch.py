"""Made-up profiles and proteins for timing the filters."""

import numpy as np
from pyhmmer.easel import Alphabet, DigitalSequence
from pyhmmer.plan7 import HMM, Background, Builder

from gpubio.hmmsearch.data.profiles import BACKGROUND
from gpubio.hmmsearch.data.sequences import ALPHABET, AMINO_ACIDS, Batch


def proteins(count: int, seed: int = 0) -> Batch:
    """Unrelated, with lengths spread like a proteome's around a mean of 350."""
    rng = np.random.default_rng(seed)
    starts = np.append(0, np.cumsum(np.clip(rng.lognormal(5.6, 0.72, count), 20, 30_000).astype(np.int64)))
    return Batch(0, _residues(rng, starts[-1]), starts, b"", np.zeros((count, 2), np.int64))


def profiles(nodes: int, count: int, seed: int = 0) -> list[HMM]:
    """Each made from one random protein, with BLOSUM62."""
    rng = np.random.default_rng(seed + 1)
    amino = Alphabet.amino()
    seeds = (DigitalSequence(amino, name=f"family{n}", sequence=_residues(rng, nodes).data) for n in range(count))
    return [Builder(amino).build(sequence, Background(amino))[0] for sequence in seeds]


def as_fasta(batch: Batch) -> bytes:
    letters = np.frombuffer(ALPHABET.encode(), np.uint8)[batch.codes].tobytes()
    starts = batch.starts.tolist()
    return b"".join(b">protein%d\n%b\n" % (n, letters[starts[n] : starts[n + 1]]) for n in range(len(starts) - 1))


def _residues(rng: np.random.Generator, count: int) -> np.ndarray:
    urn = np.repeat(np.arange(AMINO_ACIDS, dtype=np.uint8), (BACKGROUND * 2**14).astype(int))
    return urn[rng.integers(len(urn), size=count, dtype=np.uint16)]
