"""What every reader returns: the calls, before the status and the covariates are joined to them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gpubio.epistasis.reading.columns import Column
from gpubio.epistasis.reading.variants import SexLinked
from gpubio.runtime.compute import host
from gpubio.runtime.errors import InputError, byte_size, counted
from gpubio.runtime.files.text import ALWAYS_FITS

ONE_MERGED_VCF = (
    "MDR needs one merged VCF of all samples (bcftools merge makes it), "
    "and a table of sample IDs and status as `status`."
)


@dataclass
class Source:
    """The fields that ``Genotypes`` also has mean the same here."""

    name: str
    snps: Sequence[str]
    samples: Sequence[str]
    packed: np.ndarray
    levels: Callable[[int], Sequence[str]]
    wide: dict[int, np.ndarray] = field(default_factory=dict)
    biallelic: np.ndarray | None = None
    chromosomes: np.ndarray | None = None
    sex_linked: SexLinked | None = None
    has_ids: bool = True
    families: Sequence[tuple[str, str]] | None = None
    """The FID and the IID of each sample."""
    index: pd.Index | None = None
    """The index of a DataFrame, by which its own columns can be joined as the status or as covariates."""
    status: Column | None = None
    columns: dict[str, Column] = field(default_factory=dict)
    """The columns that are not SNPs, by heading."""
    notes: list[str] = field(default_factory=list)
    inputs: dict[str, dict[str, str]] = field(default_factory=dict)


class Numbered(Sequence[str]):
    """Names such as snp_1 and snp_2, which are made only when they are asked for."""

    def __init__(self, noun: str, count: int) -> None:
        self._noun = noun
        self._numbers = range(1, count + 1)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [f"{self._noun}_{number}" for number in self._numbers[position]]
        return f"{self._noun}_{self._numbers[position]}"

    def __iter__(self) -> Iterator[str]:
        return (f"{self._noun}_{number}" for number in self._numbers)


def check_room(name: str, samples: int, snps: int) -> None:
    """Refuse calls that would not fit in memory twice. Joining chunks or dropping a sample makes a copy."""
    needed = 2 * snps * -(-samples // 4)
    if needed > ALWAYS_FITS and needed > (free := host.available_memory()):
        raise InputError(
            f"{name}: {counted(snps, 'SNP')} x {counted(samples, 'sample')} need {byte_size(needed)} of memory, and "
            f"{byte_size(free)} is free. Keep fewer SNPs, for example with PLINK's --maf or --indep-pairwise."
        )
