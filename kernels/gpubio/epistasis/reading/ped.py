"""PLINK's text .ped file, with its .map."""

import re
from pathlib import Path

import numpy as np

from gpubio.epistasis.data.packing import MISSING
from gpubio.epistasis.reading.levels import genotype_names
from gpubio.epistasis.reading.plink import SampleRows, plink_source, read_snp_list, unquoted
from gpubio.epistasis.reading.source import Source
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError, counted, listed, quoted
from gpubio.runtime.files.text import stream_lines

NO_ALLELE = ("0", "N", ".", "?", "NA", "-9")


def read_ped(threads: Threads, ped: Path, map_file: Path) -> Source:
    """The codes count the copies of the rarer allele."""
    notes: list[str] = []
    snp_list = read_snp_list(map_file, with_alleles=False)
    rows = SampleRows(ped.name)
    kept = snp_list.included(notes)
    alleles = _Alleles(len(snp_list.ids))
    for number, line in stream_lines(ped):
        threads.report(None)
        if line[0] == "#":
            continue
        *person, text = unquoted(line).split(None, 6)
        pairs = alleles.parse(text) if len(person) == 6 else None
        if pairs is None:
            raise InputError(
                f"{ped.name}, line {number}: {counted(len(line.split()), 'field')}, but 6 for the person and 2 for "
                f"each of the {counted(len(kept), 'SNP')} in {map_file.name} make {6 + 2 * len(kept):,}. "
                "Part them by spaces or tabs, write 0 0 for a missing call, and give no header."
            )
        if (is_half := kept & ((pairs[0] == 0) != (pairs[1] == 0))).any():
            raise InputError(
                f"{ped.name}, line {number}: sample {quoted(person[1])} has only one allele at "
                f"{quoted(snp_list.ids[is_half.argmax()])}. Write both, or 0 0 if the call is missing."
            )
        rows.add(number, person, alleles.code(pairs))
    packed = rows.take_packed()
    if skipped := [snp_list.ids[snp] for snp in np.flatnonzero(kept & alleles.has_third)]:
        notes.append(f"Left out for having more than two alleles: {counted(len(skipped), 'SNP')} ({listed(skipped)}).")
    kept &= ~alleles.has_third
    alleles.count_the_rarer(packed, len(rows.people))
    other = alleles.first[kept]
    rarer = alleles.second[kept]
    spelled = alleles.spellings()
    return plink_source(
        ped.name,
        ped.name,
        rows.columns(),
        rows.lines,
        snp_list.names(kept, notes),
        packed if kept.all() else packed.compress(kept, axis=1),
        lambda snp: genotype_names(spelled[other[snp]], spelled[rarer[snp]]),
        notes,
    )


class _Alleles:
    """The two alleles of each SNP, learnt as they appear. An allele is held as a number, and 0 stands for none."""

    def __init__(self, snps: int) -> None:
        self.first, self.second = np.zeros((2, snps), np.int32)
        self.has_third = np.zeros(snps, bool)
        self._surplus_of_second = np.zeros(snps, np.int32)
        self._numbers = {chr(code): code for code in range(1, 128)} | dict.fromkeys(NO_ALLELE, 0)
        self._of_byte = np.array([self._numbers.get(chr(code), 0) for code in range(128)], np.int32)

    def parse(self, text: str) -> np.ndarray | None:
        """Return the alleles of one line as 2 x SNPs, or None if the line has the wrong number of them."""
        snps = len(self.first)
        if len(text) == 4 * snps - 1 and text.isascii():
            characters = np.frombuffer(text.encode(), np.uint8)
            if characters[1::2].max() <= ord(" ") < characters[::2].min():
                return self._of_byte[np.stack([characters[::4], characters[2::4]])]
        cells = text.split()
        if len(cells) == snps:
            pairs = [
                ("0", "0") if cell in (*NO_ALLELE, "--") else re.split("[/|]", cell) if len(cell) > 2 else cell
                for cell in cells
            ]
            cells = [allele for pair in pairs if len(pair) == 2 for allele in pair]
        if len(cells) != 2 * snps:
            return None
        numbers = [self._numbers.setdefault(cell, len(self._numbers) + 1) for cell in cells]
        return np.array(numbers, np.int32).reshape(snps, 2).T

    def code(self, pairs: np.ndarray) -> np.ndarray:
        """Return, for each SNP, the copies of the allele that was seen second."""
        copies = np.zeros(len(self.first), np.uint8)
        for allele in pairs:
            np.copyto(self.first, allele, where=self.first == 0)
            is_other = (allele != self.first) & (allele != 0)
            np.copyto(self.second, allele, where=is_other & (self.second == 0))
            self.has_third |= is_other & (allele != self.second)
            copies += is_other
        is_typed = pairs[0] != 0
        self._surplus_of_second += (copies.view(np.int8) - 1) * is_typed
        copies[~is_typed] = MISSING
        return copies

    def count_the_rarer(self, packed: np.ndarray, samples: int) -> None:
        """Recode, in place, the SNPs whose second allele turned out to be the commoner one."""
        swap = self._surplus_of_second > 0
        self.first[swap], self.second[swap] = self.second[swap], self.first[swap]
        low_bits = swap * np.uint8(0b01010101)
        for row in packed:
            row ^= (~row & low_bits) << 1  # 0 and 2 change places
        packed[-1] &= 255 >> 2 * (-samples % 4)

    def spellings(self) -> dict[int, str]:
        return {number: allele for allele, number in self._numbers.items()} | {0: "0"}
