"""What the readers of genome-wide files share: the names of SNPs, their chromosomes, and calls that sex rules out."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpubio.epistasis.data.packing import MISSING, pack_codes
from gpubio.runtime.errors import counted, listed

LAST_HUMAN_CODE = 26
PSEUDO_AUTOSOMAL = ((10_001, 2_781_479), (154_931_044, 156_030_895))
"""The stretches of the human X that cover the pseudo-autosomal regions of both GRCh37 and GRCh38."""
BYTES_AT_ONCE = 2**22


def unique_snps(ids: list[str], chromosomes: Sequence[str], positions: Sequence[str], notes: list[str]) -> list[str]:
    """Replace each ID that is "." or repeated by chromosome:position, with a number if even that repeats."""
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
    """Number the chromosomes from 0, in order of appearance. Return None if none is named."""
    numbers, names = pd.factorize(np.array(chromosomes, object))
    return None if set(names) <= {"0", "."} else numbers


def pack_by_snp(calls: np.ndarray) -> np.ndarray:
    """As ``packing.pack``, for int8 calls of SNPs x samples. The result is a transposed view."""
    padded = np.zeros((len(calls), -(-calls.shape[1] // 4) * 4), np.uint8)
    np.minimum(calls.view(np.uint8), np.full(calls.shape[1], MISSING, np.uint8), out=padded[:, : calls.shape[1]])
    fours = padded.view("<u4")
    fours *= 0x01041040  # gathers the low two bits of each byte in the top byte
    fours >>= 24
    return fours.astype(np.uint8).T


class SexLinked(NamedTuple):
    """The places of the SNPs of which a male has only one copy."""

    x: np.ndarray
    y: np.ndarray


def sex_linked(chromosomes: Sequence[str]) -> SexLinked:
    """Find the SNPs on X and on Y. PLINK gives the pseudo-autosomal regions other codes: XY, 25, PAR1 and PAR2."""
    numbers, written = pd.factorize(np.array(chromosomes, object))
    names = [name.upper().removeprefix("CHR").removeprefix("0") for name in written]
    # In a species with more chromosomes, such as cattle, 23 and 24 are autosomes.
    is_human = all(len(name) <= 2 and int(name) <= LAST_HUMAN_CODE for name in names if name.isdecimal())
    x, y = (("X", "23"), ("Y", "24")) if is_human else (("X",), ("Y",))
    return SexLinked(*(np.flatnonzero(np.isin(names, codes)[numbers]) for codes in (x, y)))


def without_pseudo_autosomal(snps: SexLinked, positions: Sequence[str]) -> SexLinked:
    """Take those regions out by position. This is for a VCF, whose X includes them."""
    places = pd.to_numeric(np.array([positions[snp] for snp in snps.x.tolist()], object), errors="coerce")
    is_diploid = np.any([(first <= places) & (places <= last) for first, last in PSEUDO_AUTOSOMAL], axis=0)
    return snps._replace(x=snps.x[~is_diploid])


def blank_impossible_calls(packed: np.ndarray, snps: SexLinked, sexes: Sequence[str]) -> list[str]:
    """Make heterozygous calls on Y or on a male's X missing, and also females' calls on Y, as PLINK does.

    ``packed`` is changed in place. Returns a note if anything was changed.
    """
    words = np.array([sex.casefold() for sex in sexes])
    males, females = (
        pack_codes(np.isin(words, spellings).astype(np.uint8)[:, None])
        for spellings in (("1", "m", "male"), ("2", "f", "female"))
    )
    heterozygous = on_y = 0
    step = max(1, BYTES_AT_ONCE // len(packed))
    for places, haploid, lacking in ((snps.x, males, np.uint8(0)), (snps.y, ~females & 0x55, females)):
        for first in range(0, len(places), step):
            calls = packed[:, places[first : first + step]]
            two_alleles = calls & ~(calls >> 1) & haploid
            in_females = ~(calls & calls >> 1) & lacking
            packed[:, places[first : first + step]] = calls | (two_alleles | in_females) * np.uint8(3)
            heterozygous += int(np.unpackbits(two_alleles).sum())
            on_y += int(np.unpackbits(in_females).sum())
    found = []
    if heterozygous:
        found.append(f"{counted(heterozygous, 'heterozygous call')} on Y or on a male's X")
    if on_y:
        found.append(f"{counted(on_y, 'Y call')} in females")
    return [f"Read as missing, as in PLINK: {', and '.join(found)}."] if found else []
