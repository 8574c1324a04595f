"""Reading alignments back from a BAM file: a region's depth, reads and methylation, and placements against the truth.

Positions count from 1 and include both ends.
"""

import itertools
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpubio.align.api.methylation import genome_of
from gpubio.align.data.alignments import SECONDARY, SUPPLEMENTARY
from gpubio.align.data.genome import Genome
from gpubio.align.options.methylation import ENDS, CallOptions
from gpubio.align.reading.bam import (
    RecordSample,
    checked_span,
    differences_of,
    open_alignments,
    read_row,
    record_batches,
    sample_along,
    write_records,
)
from gpubio.align.reading.bam_stream import open_records
from gpubio.align.writing.methylation.calls import KEY_BITS, Rules, are_kept
from gpubio.align.writing.methylation.counts import Sums
from gpubio.align.writing.methylation.extraction import Source, extract_calls
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.progress import Progress, Reporter
from gpubio.runtime.options import keywords

WIDEST_READ_WHOLE = 200_000
PROBES = 200
CHUNKS_FOR_M_BIAS = 50
"""The ends are judged from this many chunks of 4 MiB at the start of a file, so that the time is bounded."""
NEAR_ENOUGH = 20
"""A read that starts within this many bases of its origin is placed correctly."""

_READ_COLUMNS = {
    "name": str,
    "mate": int,
    "start": int,
    "end": int,
    "strand": str,
    "mapq": int,
    "cigar": str,
    "bases": str,
    "conversion": str,
}
_DIFFERENCE_COLUMNS = {"read": int, "position": int, "length": int, "kind": str}


@dataclass(frozen=True, eq=False)
class Region:
    """A stretch of a BAM file, from ``read_region``."""

    records: int
    """The number of records that overlap the stretch. ``reads`` holds them all, or a random sample."""
    depth: pd.DataFrame
    """The start, end and mean depth of each bin, over all the records."""
    reads: pd.DataFrame
    """The reads, in a random order that is the same at every call.

    ``bases`` are as sequenced, and ``conversion`` is XR.
    """
    differences: pd.DataFrame
    """Where the reads differ from the reference. ``read`` is a row of ``reads``.

    At a mismatch, ``kind`` is the base that was read. Otherwise it is deletion, insertion (before ``position``) or
    clip; or, at a CpG of a bisulfite read, methylated or unmethylated.
    """

    sequence: str
    """The name of the reference sequence."""

    def variants(self) -> pd.DataFrame:
        """For each position and mismatching base, count the ``reads`` that have it, and their share of those there."""
        mismatches = self.differences[self.differences["kind"].isin(list("ACGT"))]
        table = mismatches.groupby(["position", "kind"]).size().reset_index(name="reads")
        begun = np.searchsorted(np.sort(self.reads["start"]), table["position"], "right")
        ended = np.searchsorted(np.sort(self.reads["end"]), table["position"])
        return table.assign(share=table["reads"] / (begun - ended))


def read_region(
    bam: AnyPath,
    sequence: str,
    start: int = 1,
    end: int | None = None,
    *,
    bins: int = 1000,
    max_reads: int = 3000,
    progress: Progress = False,
) -> Region:
    """Read the depth, reads and mismatches in a stretch of a sorted, indexed BAM file.

    The depth is given in up to ``bins`` bins. At most ``max_reads`` reads are kept, so memory does not grow with the
    depth.
    """
    bins = checks.whole_number("bins", bins, 1)
    sample = RecordSample(checks.whole_number("max_reads", max_reads, 0))
    with open_alignments(bam) as file, Reporter(progress) as reporter:
        start, end = checked_span(file, sequence, start, end)
        edges = _edges(start, end, bins)
        covered = np.zeros(len(edges), np.int64)
        count = 0
        for records in record_batches(file, sequence, start, end, reporter):
            ends = np.array([at for record in records for block in record.get_blocks() for at in block], np.int64)
            covered += _distances_to(edges, ends[::2]) - _distances_to(edges, ends[1::2])
            count += len(records)
            sample.offer(records)
        differences = [(row, *each) for row, record in enumerate(sample.records) for each in differences_of(record)]
        reads = _table(map(read_row, sample.records), _READ_COLUMNS)
    depth = pd.DataFrame({"start": edges[:-1] + 1, "end": edges[1:], "depth": np.diff(covered) / np.diff(edges)})
    within = [each for each in differences if start < each[1] + each[2] and each[1] <= end]
    return Region(count, depth, reads, _table(within, _DIFFERENCE_COLUMNS), sequence)


@keywords
def read_methylation(
    bam: AnyPath,
    sequence: str,
    start: int = 1,
    end: int | None = None,
    *,
    bins: int = 1000,
    max_reads: int = 20_000,
    reference: Any = None,
    calling: CallOptions,
    progress: Progress = False,
) -> pd.DataFrame:
    """Count the CpG calls along a stretch of a BAM file, by the same rules as the table of ``map_reads``.

    The columns are start, end, methylated, unmethylated and share, and bins without a call are left out. Beyond
    ``max_reads`` the calls come from a random sample of the reads. In a stretch of over 200,000 bases they come from
    the first reads of each of 200 parts, so that the time is bounded.

    Biased ends are found from the first 200 MiB of the file's records. To repeat a larger run's counts exactly, give
    its ``**result.ignored``.

    Args:
        reference: The genome, in any form that ``map_reads`` takes. Only reads without an XM tag need it.
    """
    bins = checks.whole_number("bins", bins, 1)
    sample = RecordSample(checks.whole_number("max_reads", max_reads, 1))
    with open_alignments(bam) as file, tempfile.TemporaryDirectory(prefix="gpubio-") as name:
        start, end = checked_span(file, sequence, start, end)
        with Reporter(progress) as reporter:
            if end - start < WIDEST_READ_WHOLE:
                for batch in record_batches(file, sequence, start, end, reporter):
                    sample.offer(batch)
                records = sample.records
            else:
                records = sample_along(file, sequence, _edges(start, end, PROBES), -(-max_reads // PROBES), reporter)
        stretch = Path(name, as_path(bam).stem + ".bam")
        write_records(stretch, file, records)
        with Job("cpu", progress=progress) as job:
            genome = None if reference is None else genome_of(job, reference)
            biased = _biased_bases(job, bam, genome, calling, Path(name))
            calls = _cpg_calls(job, stretch, file.get_tid(sequence), genome, calling)
    calls = calls[are_kept(calls, biased)]
    positions = (calls >> KEY_BITS) + 1
    is_methylated = calls >> 2 & 1
    edges = _edges(start, end, bins)
    table = pd.DataFrame({"start": edges[:-1] + 1, "end": edges[1:]})
    for name, state in (("methylated", 1), ("unmethylated", 0)):
        table[name] = np.histogram(positions[is_methylated == state] - 0.5, edges)[0]
    counts = table["methylated"] + table["unmethylated"]
    return table.assign(share=table["methylated"] / counts)[counts > 0].reset_index(drop=True)


def _biased_bases(job: Job, bam: AnyPath, genome: Genome | None, options: CallOptions, folder: Path) -> list[int]:
    sums = Sums(options)
    if len(options.given_ends()) < len(ENDS):
        with job.stage("measuring the M-bias"), open_records(bam) as stream:
            chunks = itertools.islice(stream.chunks(), CHUNKS_FOR_M_BIAS)
            source = Source.of(stream, genome)
            for batch in extract_calls(job, stream, chunks, source, Rules.of(options, 0), folder / "mates"):
                sums.add(batch)
    return sums.biased()


def _cpg_calls(job: Job, bam: Path, sequence: int, genome: Genome | None, options: CallOptions) -> np.ndarray:
    """Return the calls of a small file that has reads of one sequence. Their places count from its start."""
    with open_records(bam) as stream:
        source = Source.of(stream, genome)
        batches = extract_calls(job, stream, stream.chunks(), source, Rules.of(options, 1), bam.with_name("mates"))
        calls = np.concatenate([np.empty(0, np.int64), *(batch["calls"] for batch in batches)])
    return calls - (source.starts[sequence] << KEY_BITS)


def judge_placements(bam: AnyPath, truth: pd.DataFrame) -> pd.DataFrame:
    """Compare the placements of simulated reads with ``SimulatedReads.truth``.

    Returns that table with three more columns: each read's ``mapq``, whether it is ``mapped``, and whether its place is
    ``correct``. The file may be SAM or BAM, in any order, and may hold only the first mates.
    """
    rows = []
    with open_alignments(bam) as file:
        for record in file.fetch(until_eof=True):
            if record.flag & (SECONDARY | SUPPLEMENTARY):
                continue
            pair = record.query_name.partition("_")[0]
            if not pair.isdecimal() or not 0 < int(pair) <= len(truth) // 2:
                raise InputError(f"{bam} has the read {quoted(record.query_name)}, which is not of this simulation.")
            start = 0 if record.is_unmapped else record.reference_start + 1 - record.query_alignment_start
            place = record.reference_name or "", start, "+-"[record.is_reverse]
            rows.append((2 * int(pair) - 2 + record.is_read2, *place, record.mapping_quality, not record.is_unmapped))
    columns = {"row": int, "sequence": str, "position": int, "strand": str, "mapq": int, "mapped": bool}
    found = _table(rows, columns).set_index("row").rename_axis(None).sort_index()
    origins = truth.iloc[found.index]
    correct = found["mapped"] & ((found["position"] - origins["position"]).abs() <= NEAR_ENOUGH)
    for name in ("sequence", "strand"):
        correct &= found[name] == origins[name].astype(str)
    return origins.assign(mapq=found["mapq"], mapped=found["mapped"], correct=correct)


def _edges(start: int, end: int, bins: int) -> np.ndarray:
    """Return the edges of the bins, from 0. All but the last have one width, or counts would rise and fall with it."""
    return np.append(np.arange(start - 1, end, -(-(end - start + 1) // bins)), end)


def _distances_to(edges: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return, for each edge, the sum of its distances from the places before it."""
    before = np.searchsorted(places := np.sort(places), edges)
    return before * edges - np.append(0, np.cumsum(places))[before]


def _table(rows: Iterable[tuple[Any, ...]], columns: dict[str, type]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(columns)).astype(columns)
