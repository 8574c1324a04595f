"""Genotypes that are given as an array of samples x SNPs."""

from typing import Any

import numpy as np
import pandas as pd

from gpubio.epistasis.data import packing
from gpubio.epistasis.data.genotypes import ABSENT, MOST_LEVELS
from gpubio.epistasis.reading.columns import as_array, sequence_column
from gpubio.epistasis.reading.levels import COPIES, stray_numbers, stray_value_error
from gpubio.epistasis.reading.phenotypes import looks_like_genotypes
from gpubio.epistasis.reading.source import Numbered, Source, check_room
from gpubio.epistasis.reading.tables import from_frame
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError, listed
from gpubio.runtime.notes import warning

CALLS_PER_CHUNK = 2**20


def from_array(threads: Threads, data: Any, status: Any, set_aside: list[str], other_calls: str) -> Source:
    values = as_array(data)
    if values.ndim != 2 or values.dtype.kind not in "biufOU":
        raise InputError(
            f"Genotypes must be a path, a DataFrame or a 2-D array of samples x SNPs, not this {type(data).__name__}."
        )
    if not len(values) or values.shape[1] <= (status is None):
        raise InputError(f"The array holds no genotypes: its shape is {values.shape}.")
    if values.dtype.kind in "OU":
        frame = pd.DataFrame(values, columns=list(Numbered("snp", values.shape[1])))
        source = from_frame(threads, frame, status, set_aside, other_calls)
        source.name = "array"
        source.index = None
        return source
    last = None
    if status is None:
        last = sequence_column("The array's last column", values[:, -1])
        values = values[:, :-1]
        if looks_like_genotypes(last):
            raise InputError(f"{last.origin} holds 0, 1 and 2 as a SNP does. Give status one value for each sample.")
    samples, snps = values.shape
    check_room("array", samples, snps)
    notes = []
    if other_calls != "missing" and _may_be_centred(values):
        if other_calls == "auto":
            raise InputError(
                "The array begins with many -1 and no 2. If the genotypes are -1, 0 and 1, add 1 to it. "
                "If -1 is a missing call, set other_calls to 'missing'."
            )
        values = values + 1
        notes = ["The array's -1, 0 and 1 are shown as 0, 1 and 2."]
    source = Source("array", Numbered("snp", snps), Numbered("sample", samples), *_pack(threads, values, other_calls))
    source.has_ids = False
    source.status = last
    source.notes = notes
    if source.biallelic is not None and not source.biallelic.all():
        others = [source.snps[snp] for snp in np.flatnonzero(~source.biallelic).tolist()]
        source.notes.append(warning(f"Values above 2 in {listed(others)} are levels of their own."))
    return source


def _may_be_centred(values: np.ndarray) -> bool:
    """Whether the array's first corner suggests genotypes of -1, 0 and 1, where -1 is not a missing call."""
    corner = values[:64, :64]
    return bool(corner.size > 200 and not (corner > 1).any() and np.count_nonzero(corner == -1) > corner.size / 5)


def _pack(
    threads: Threads, values: np.ndarray, other_calls: str
) -> tuple[np.ndarray, Any, dict[int, np.ndarray], np.ndarray | None]:
    """Return the fields of a ``Source`` from ``packed`` to ``biallelic``."""
    is_ready = values.dtype == np.int8 and values.flags.c_contiguous
    packed, are_copies = packing.pack(threads, values) if is_ready else _pack_in_chunks(threads, values)
    if are_copies:
        return packed, lambda _: COPIES, {}, None
    biallelic = ~(np.fmax.reduce(values, axis=0) > 2)
    wide = {}
    names = {}
    counts = {}
    for snp in np.flatnonzero(~biallelic).tolist():
        column = values[:, snp]
        levels, uses = np.unique(column[column >= 0], return_counts=True)
        if len(levels) > MOST_LEVELS:
            raise InputError(
                f"array[:, {snp}] has {len(levels):,} different values, and MDR needs a few categories. "
                "Remove that column, or give its values as covariates."
            )
        counts[snp] = dict(zip(levels.tolist(), uses.tolist(), strict=True))
    strays = {} if other_calls == "level" else stray_numbers(counts, other_calls)
    if strays and other_calls == "auto":
        first, *others = strays
        sample = int((values[:, first] > 2).argmax())
        raise stray_value_error(
            f"array[{sample}, {first}]", f"{values[sample, first]:g}", [f"snp_{snp + 1}" for snp in others]
        )
    biallelic[list(strays)] = True  # packing has made their values above 2 missing
    for snp in np.flatnonzero(~biallelic).tolist():
        column = values[:, snp]
        levels = np.array(list(counts[snp]))
        codes = np.where(column >= 0, np.searchsorted(levels, column), ABSENT).astype(np.uint8)
        names[snp] = tuple(f"{level:.15g}" for level in levels.tolist())
        if len(levels) > 3:
            wide[snp] = codes
            packed[:, snp] = 0
        else:
            packed[:, snp] = packing.pack(threads, codes.view(np.int8)[:, None])[0][:, 0]
    return packed, lambda snp: names.get(snp, COPIES), wide, biallelic


def _pack_in_chunks(threads: Threads, values: np.ndarray) -> tuple[np.ndarray, bool]:
    """As ``packing.pack``, for an array of any type and layout, and without a copy of all of it."""
    packed = np.empty((-(-len(values) // 4), values.shape[1]), np.uint8)
    chunks_are_copies = []
    # Chunks follow the layout, so that each is read from consecutive memory.
    by_snps = abs(values.strides[0]) < abs(values.strides[1])

    def pack(first: int, last: int) -> None:
        chunk = values[:, first:last] if by_snps else values[4 * first : 4 * last]
        if chunk.dtype.kind == "f":
            chunk = np.fmax(chunk, -1)
            if (odd := (chunk > 0) & ((chunk != np.floor(chunk)) | np.isinf(chunk))).any():
                sample, snp = np.argwhere(odd)[0] + ((0, first) if by_snps else (4 * first, 0))
                raise InputError(
                    f"array[{sample}, {snp}] is {values[sample, snp]:g}, and MDR needs categories. "
                    "Round dosages to 0, 1 or 2, and give measurements as covariates."
                )
            chunk = np.floor(chunk)
        if chunk.dtype not in (np.int8, np.bool_):
            chunk = np.clip(chunk, 0 if chunk.dtype.kind == "u" else -1, 3)
        part, are_copies = packing.pack(threads, chunk.astype(np.int8, order="C"))
        packed[np.s_[:, first:last] if by_snps else np.s_[first:last]] = part
        chunks_are_copies.append(are_copies)

    if by_snps and len(values) <= CALLS_PER_CHUNK:
        threads.for_ranges(pack, values.shape[1], CALLS_PER_CHUNK // len(values))
    else:
        by_snps = False
        threads.for_ranges(pack, len(packed), CALLS_PER_CHUNK // (4 * values.shape[1]))
    return packed, all(chunks_are_copies)
