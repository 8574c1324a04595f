"""Tiny jobs that make Numba and NVRTC compile the aligner's kernels."""

import contextlib
import gzip
import tempfile
from pathlib import Path

import numpy as np

from gpubio.align.api.explanation import explain_read
from gpubio.align.api.indexing import build_index
from gpubio.align.api.mapping import map_reads
from gpubio.align.api.methylation import count_methylation
from gpubio.align.backend import SortMemory
from gpubio.align.data.items import HEADER_BYTES
from gpubio.align.examples.genome import simulate_genome
from gpubio.align.examples.reads import simulate_reads
from gpubio.align.gpu import inflate
from gpubio.align.gpu.sorting import CardMemory
from gpubio.align.reading.inflating import ParallelGzip
from gpubio.align.writing.external_sort import ExternalSort
from gpubio.align.writing.host_memory import HostMemory
from gpubio.runtime.compute.devices import choose_device
from gpubio.runtime.jobs.job import Job


def warm_up(device: str) -> None:
    """Align plain and bisulfite reads to each format, and follow one read, as the lesson and its app do."""
    genome = simulate_genome(20_000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for library in (None, "directional"):
            fasta = b"".join(b">%b\n%b\n" % (title.encode(), bases.tobytes()) for title, bases in genome.items())
            index = build_index(fasta, bisulfite=bool(library), device=device, progress=False)
            # These rates give gaps, clipped ends and mates that need rescuing.
            simulated = simulate_reads(genome, pairs=300, error=0.05, variants=0.01, indel_share=0.5, bisulfite=library)
            _ = simulated.variants, simulated.methylation
            bases = index.bases("chr1")
            chimera = f"@split\n{bases[1000:1075]}{bases[3000:3075]}\n+\n{150 * 'I'}\n".encode()
            for reads, mates, out in (
                (simulated.reads + chimera, None, "a.sam"),
                (simulated.reads, simulated.mates, "a.bam"),
            ):
                map_reads(
                    index,
                    reads,
                    mates,
                    out=folder / out,
                    bisulfite=library,
                    methylation=folder / "cpg.cov" if library else None,
                    mark_duplicates=out == "a.bam",
                    device=device,
                    progress=False,
                )
            if library:
                count_methylation(index, folder / "a.bam", progress=False)
            explain_read(index, bases[1000:1100], bisulfite=library)
        _spill(device, folder)
        unsorted = folder / "unsorted.bam"
        map_reads(index, simulated.reads, out=unsorted, bisulfite=library, device=device, progress=False)
        map_reads(index, unsorted, bisulfite=library, device=device, progress=False)
    packed = gzip.compress(simulated.reads)
    with contextlib.closing(ParallelGzip(lambda at, size: packed[at : at + size], "", 1, 1, 0)) as file:
        file.readinto1(memoryview(bytearray(1)))
    if (chosen := choose_device(device)).kind == "gpu":
        inflate.decode(chosen, inflate.measure(chosen, lambda _: 0, 0, 0, 0), np.zeros(inflate.WINDOW, np.uint8))


def _spill(device: str, folder: Path) -> None:
    """Sort through the disk, which no tiny job needs."""
    with Job(device) as job:
        memory: SortMemory = CardMemory(job.device) if job.device.kind == "gpu" else HostMemory()
        sort = ExternalSort(job, folder / "spilled", memory)
        sort.add(memory.new_items(HEADER_BYTES * 100, 10, lambda data: data.fill(0)), 0)
        sort.spill()
        list(sort.map_parts(len, 1))
