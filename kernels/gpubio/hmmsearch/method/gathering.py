"""Copying the residues and the headers of chosen targets out of a batch, with little of Python's time for each."""

import re

import numpy as np

from gpubio.hmmsearch.data.sequences import BEFORE_ACCESSION, Batch
from gpubio.runtime.compute.jit import lean_kernel

_HEADER_LINE = re.compile(r"[ \t]*([^\s\0]*)[ \t]*([^\x01\0\n]*).*\n", re.ASCII)  # as Batch.headers_of reads one


def residues(batch: Batch, targets: np.ndarray) -> np.ndarray:
    """Return the residues of these targets, end to end."""
    return _gathered(batch.codes, batch.starts[targets], batch.lengths[targets], 0)


def headers(batch: Batch, targets: np.ndarray) -> list[tuple[str, str]]:
    """Return the name and the description of each of these targets."""
    lines = _header_lines(batch, targets)
    if lines.isascii() and lines.count(b"\n") == len(targets):
        return _HEADER_LINE.findall(lines.decode())
    return batch.headers_of(targets)


def accessions(batch: Batch, targets: np.ndarray) -> dict[int, str]:
    """Return the accession of each of these targets, or nothing if none has one."""
    if BEFORE_ACCESSION not in _header_lines(batch, targets):
        return {}
    return dict(zip(targets.tolist(), batch.accessions_of(targets), strict=True))


def _header_lines(batch: Batch, targets: np.ndarray) -> bytes:
    firsts, lasts = batch.header_spans[targets].T
    return _gathered(np.frombuffer(batch.headers, np.uint8), firsts, lasts - firsts, 1).tobytes()


def _gathered(source: np.ndarray, firsts: np.ndarray, sizes: np.ndarray, newlines: int) -> np.ndarray:
    source = np.asarray(source).view()
    source.flags.writeable = False  # as a packed database's is, so that one compilation serves both
    gathered = np.empty(sizes.sum() + newlines * len(sizes), np.uint8)
    _copy(source, np.array(firsts, np.int64), np.array(sizes, np.int64), newlines, gathered)
    return gathered


@lean_kernel
def _copy(source: np.ndarray, firsts: np.ndarray, sizes: np.ndarray, newlines: int, gathered: np.ndarray) -> None:
    at = 0
    for part in range(len(firsts)):
        first = firsts[part]
        for index in range(sizes[part]):
            gathered[np.uint64(at + index)] = source[np.uint64(first + index)]
        at += sizes[part] + newlines
        if newlines:
            gathered[at - 1] = ord("\n")
