"""What every reader gives back: the calls, before status and covariates are joined to them."""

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


@dataclass
class Source:
    """Fields that ``Genotypes`` also has mean the same here."""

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
    """Each sample's FID and IID."""
    index: pd.Index | None = None
    """A DataFrame's own, by which its columns can be given back as status or covariates."""
    status: Column | None = None
    columns: dict[str, Column] = field(default_factory=dict)
    """Those that are not attributes, by heading."""
    notes: list[str] = field(default_factory=list)
    inputs: dict[str, dict[str, str]] = field(default_factory=dict)


class Numbered(Sequence[str]):
    """snp_1, snp_2 and so on, made only when asked for."""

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
    """Leaves room for one copy, which joining chunks or dropping a sample makes."""
    needed = 2 * snps * -(-samples // 4)
    if needed > ALWAYS_FITS and needed > (free := host.available_memory()):
        raise InputError(
            f"{name}: {counted(snps, 'SNP')} x {counted(samples, 'sample')} need {byte_size(needed)} of memory, and "
            f"{byte_size(free)} is free. Keep fewer SNPs, for example with PLINK's --maf or --indep-pairwise."
        )
