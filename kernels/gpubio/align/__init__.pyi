from .examples import example
from .explain import Explanation, explain_read
from .index import Index, build_index, open_index
from .inspecting import Region, judge_placements, read_methylation, read_region
from .mapped import Mapped
from .pipeline import map_reads
from .simulating import SimulatedReads, simulate_genome, simulate_reads
from .sizing import index_size
from .two_sequences import Alignment, pairwise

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
