"""What the readers of genome-wide files share: SNP names, chromosomes, and packing a SNP at a time."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpubio.epistasis.packing import MISSING
from gpubio.runtime.errors import counted, listed


def unique_snps(ids: list[str], chromosomes: Sequence[str], positions: Sequence[str], notes: list[str]) -> list[str]:
    """IDs that are "." or repeated become chromosome:position, numbered if even that repeats."""
    distinct = set(ids)
    if len(distinct) == len(ids) and "." not in distinct:
        return ids
    uses = Counter(ids)
    names = list(ids)
    renamed = []
    taken = {name for name, count in uses.items() if count == 1}
    tried = Counter[str]()
    for snp, given in enumerate(ids):
        if given == "." or uses[given] > 1:
            name = place = f"{chromosomes[snp]}:{positions[snp]}"
            while name in taken:
                tried[place] += 1
                name = f"{place}.{tried[place]}"
            taken.add(name)
            renamed.append(name)
            names[snp] = name
    notes.append(
        f"Named by place, for a missing or repeated ID: {counted(len(renamed), 'SNP')} ({listed(renamed, 3)})."
    )
    return names


def chromosome_numbers(chromosomes: Sequence[str]) -> np.ndarray | None:
    """In order of appearance, from 0."""
    numbers, names = pd.factorize(np.array(chromosomes, object))
    return None if set(names) <= {"0", "."} else numbers


def pack_by_snp(calls: np.ndarray) -> np.ndarray:
    """As ``packing.pack``, from int8 that is SNPs x samples. Gives a transposed view."""
    padded = np.zeros((len(calls), -(-calls.shape[1] // 4) * 4), np.uint8)
    np.minimum(calls.view(np.uint8), np.full(calls.shape[1], MISSING, np.uint8), out=padded[:, : calls.shape[1]])
    fours = padded.view("<u4")
    fours *= 0x01041040  # gathers the low two bits of each byte in the top byte
    fours >>= 24
    return fours.astype(np.uint8).T
