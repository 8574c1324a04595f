from .api.explanation import Explanation, explain_read
from .api.inspection import Region, judge_placements, read_methylation, read_region
from .api.mapping import map_reads
from .data.index import Index, build_index, open_index
from .examples import example
from .examples.genome import simulate_genome
from .examples.reads import SimulatedReads, simulate_reads
from .method.smith_waterman import Alignment, pairwise
from .result import Mapped
from .sizing import index_size

__all__ = [
    "Alignment",
    "Explanation",
    "Index",
    "Mapped",
    "Region",
    "SimulatedReads",
    "build_index",
    "example",
    "explain_read",
    "index_size",
    "judge_placements",
    "map_reads",
    "open_index",
    "pairwise",
    "read_methylation",
    "read_region",
    "simulate_genome",
    "simulate_reads",
]
