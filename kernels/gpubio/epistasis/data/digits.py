"""Genotypes as the kernels take them, at two bits a call. A column of many levels is split into base-4 digits."""

from dataclasses import dataclass, replace

import numpy as np

from gpubio.epistasis.data import packing
from gpubio.epistasis.data.genotypes import ABSENT, Genotypes
from gpubio.epistasis.data.layout import NO_CODE, Columns
from gpubio.epistasis.data.packing import MISSING


@dataclass(frozen=True)
class DigitColumns:
    packed: np.ndarray
    """There is a column for each SNP, followed by the columns of the higher digits."""
    owners: np.ndarray
    """The SNP to which each column belongs."""
    levels: np.ndarray
    missing_code: np.ndarray
    """The code of a missing call in each SNP, or NO_CODE if the SNP has every call."""
    next_digits: np.ndarray

    @classmethod
    def of(cls, genotypes: Genotypes, has_missing: np.ndarray) -> "DigitColumns":
        levels = (3 + has_missing).astype(np.int32)
        missing_code = np.where(has_missing, MISSING, NO_CODE).astype(np.int32)
        owners = np.arange(len(levels))
        next_digits = np.zeros(len(levels), np.int32)
        packed = genotypes.packed
        if genotypes.wide:
            extra: list[np.ndarray] = []
            packed = packed.copy()
            for snp, codes in genotypes.wide.items():
                named = len(genotypes.levels(snp))
                levels[snp] = named + has_missing[snp]
                missing_code[snp] = named if has_missing[snp] else NO_CODE
                further = int(levels[snp] > 4) + int(levels[snp] > 16)
                next_digits[snp] = len(owners)
                owners = np.append(owners, np.full(further, snp))
                whole = np.where(codes == ABSENT, named, codes)
                digits = packing.pack_codes(whole[:, None] >> np.arange(0, 2 * further + 1, 2) & 3)
                packed[:, snp] = digits[:, 0]
                extra.append(digits[:, 1:])
            packed = np.column_stack([packed, *extra])
        return cls(packed, owners, levels, missing_code, next_digits)

    def columns(self, drops_missing: bool) -> Columns:
        return Columns(
            self.levels, self.missing_code if drops_missing else np.full_like(self.levels, NO_CODE), self.next_digits
        )

    def put_back(self, genotypes: Genotypes, packed: np.ndarray) -> Genotypes:
        """Return ``genotypes`` with the calls of ``packed``, which has the same columns as ``self.packed``."""
        narrow = packed[:, : len(self.levels)].copy()
        wide = {}
        for snp in genotypes.wide:
            digits = packing.unpack(packed[:, self.owners == snp], len(genotypes.trait))
            codes = digits @ 4 ** np.arange(digits.shape[1])
            narrow[:, snp] = 0
            wide[snp] = np.where(codes == self.missing_code[snp], ABSENT, codes).astype(np.uint8)
        return replace(genotypes, packed=narrow, wide=wide)
