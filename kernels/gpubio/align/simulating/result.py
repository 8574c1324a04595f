"""Simulated reads and their truth."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpubio.align.simulating.individual import CELL, TILE, Sequences, Traits, list_cpgs, list_variants
from gpubio.align.simulating.sequencer import ORIGIN, ORIGINS, PLACE_1, PLACE_2, Protocol
from gpubio.runtime.errors import InputError, counted
from gpubio.runtime.files import output
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.files.suffixes import Format

FASTQ = Format("FASTQ", (".fq", ".fastq"))
_BYTES_AT_ONCE = 2**24


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedReads:
    """The tables are made when first asked for, and their positions count from 1.

    A name such as ``007_2_+01200_-01450/1`` gives the pair, the sequence's number from 1, and each mate's strand and
    position.
    """

    reads: bytes
    """FASTQ of the first mates."""
    mates: bytes
    _sequences: Sequences
    _traits: Traits
    _protocol: Protocol
    _owners: np.ndarray
    _truth: np.ndarray

    def __repr__(self) -> str:
        kind = "bisulfite " if self._protocol.is_bisulfite else ""
        return f"<{counted(len(self._truth), f'simulated {kind}pair')} of {self._protocol.length} bases>"

    def write(self, path1: AnyPath, path2: AnyPath) -> None:
        """As two FASTQ files, compressed if their names end in .gz."""
        if as_path(path1).resolve() == as_path(path2).resolve():
            raise InputError(f"{path1} is given for both mates. Give two paths.")
        with output.opened(path1, FASTQ) as first, output.opened(path2, FASTQ) as second:
            for file, text in ((first, self.reads), (second, self.mates)):
                for start in range(0, len(text), _BYTES_AT_ONCE):
                    file.write(memoryview(text)[start : start + _BYTES_AT_ONCE])

    @functools.cached_property
    def truth(self) -> pd.DataFrame:
        """A row for each read, mates in turn: sequence, position (its leftmost), strand, and for bisulfite origin."""
        origins = self._truth[:, ORIGIN].astype(np.int8)
        table = {
            "sequence": self._named(self._owners.repeat(2)),
            "position": self._truth[:, [PLACE_1, PLACE_2]].ravel(),
            "strand": pd.Categorical.from_codes(
                (origins[:, None] & 1 ^ np.arange(2, dtype=np.int8)).ravel(), ["+", "-"]
            ),
        }
        if self._protocol.is_bisulfite:
            table["origin"] = pd.Categorical.from_codes(origins.repeat(2), ORIGINS)
        return pd.DataFrame(table)

    @functools.cached_property
    def variants(self) -> pd.DataFrame:
        """All that were planted, covered by reads or not: sequence, position, ref and alt, left-aligned as in VCF."""
        room = np.empty((TILE // CELL, 4), np.int64)
        rows = np.concatenate(
            [room[: list_variants(self._traits, *tile, room)].copy() for tile in self._sequences.tiles()]
        )
        return pd.DataFrame(
            {
                "sequence": self._named(rows[:, 0]),
                "position": rows[:, 1] + 1,
                "ref": _spelled(rows[:, 2]),
                "alt": _spelled(rows[:, 3]),
            }
        )

    @functools.cached_property
    def methylation(self) -> pd.DataFrame | None:
        """For bisulfite, each CpG of the reference: sequence, position of its C, and level (0 to 1) on both strands."""
        if not self._protocol.is_bisulfite:
            return None
        places = np.empty(TILE // 2, np.int64)
        levels = np.empty(TILE // 2, np.float32)
        parts = []
        for window, start, end in self._sequences.tiles():
            count = list_cpgs(self._traits, window, start, end, places, levels)
            parts.append((np.full(count, window.sequence, np.int32), places[:count] + 1, levels[:count].copy()))
        owners, positions, all_levels = map(np.concatenate, zip(*parts, strict=True))
        return pd.DataFrame({"sequence": self._named(owners), "position": positions, "level": all_levels})

    def _named(self, numbers: np.ndarray) -> Any:
        return pd.Categorical.from_codes(numbers, self._sequences.names)


def _spelled(alleles: np.ndarray) -> np.ndarray:
    numbers, distinct = pd.factorize(alleles)
    words = ["".join("ACGT"[bits >> at & 3] for at in range(0, bits.bit_length() - 1, 2)) for bits in distinct.tolist()]
    return np.array(words, object)[numbers]
