"""How often the M-bias trims an unbiased library, and how fast a BAM file is counted.

python -m benchmarks.align_methylation
"""

import itertools
import tempfile
import time
from pathlib import Path

from gpubio import align

QUIET = {"device": "cpu", "progress": False}
LIBRARIES = ("directional", "pbat", "non-directional")
LIBRARIES_BY_PAIRS = {30: 300, 300: 300, 3000: 300, 30_000: 60, 300_000: 6}
GENOME_BASES = (10_000, 2_000_000)
TIMED_PAIRS = 1_000_000


def false_trims() -> None:
    print("genome\tpairs\tlibraries\ttrimmed")
    for bases in GENOME_BASES:
        index = align.build_index(align.simulate_genome(bases), bisulfite=True, **QUIET)
        for pairs, count in LIBRARIES_BY_PAIRS.items():
            trimmed = 0
            for seed, library in zip(range(count), itertools.cycle(LIBRARIES)):
                shape = {
                    "length": (50, 100)[seed % 2],
                    "insert": 160,
                    "methylation": (0.7, 0.3, 0.05, 0.9, 0.5)[seed % 5],
                }
                reads = align.simulate_reads(index, pairs=pairs, bisulfite=library, seed=seed, **shape)
                result = align.map_reads(
                    index, reads.reads, reads.mates, bisulfite=library, check_library=False, **QUIET
                )
                trimmed += any(result.ignored.values())
            print(bases, pairs, count, trimmed, sep="\t", flush=True)


def speed() -> None:
    index = align.build_index(align.simulate_genome(20_000_000), bisulfite=True, **QUIET)
    reads = align.simulate_reads(index, pairs=TIMED_PAIRS, insert=250, bisulfite="directional")
    with tempfile.TemporaryDirectory() as name:
        bam = Path(name, "reads.bam")
        for sort in (False, True):
            align.map_reads(index, reads.reads, reads.mates, out=bam, sort=sort, bisulfite=True, **QUIET)
            for _ in range(3):
                wall = time.perf_counter()
                cpu = time.process_time()
                align.count_methylation(index, bam, methylation=Path(name, "cpg.cov.gz"), progress=False)
                print(f"sorted: {sort}\t{time.perf_counter() - wall:.2f} s\t{time.process_time() - cpu:.2f} CPU s")


if __name__ == "__main__":
    false_trims()
    speed()
