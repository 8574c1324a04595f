from .api.explanation import Explanation, explain_read
from .api.indexing import GPU_WORKING_BYTES, build_index, index_size
from .api.inspection import Region, judge_placements, read_methylation, read_region
from .api.mapping import Plan, map_reads, plan
from .api.methylation import count_methylation
from .data.index import Index
from .examples import example
from .examples.genome import simulate_genome
from .examples.reads import SimulatedReads, simulate_reads
from .examples.repeat_caps import compare_repeat_caps
from .method.smith_waterman import Alignment, pairwise
from .reading.lanes import Lane
from .reading.stored_index import open_index
from .result import Mapped, MethylationCounts

__all__ = [
    "GPU_WORKING_BYTES",
    "Alignment",
    "Explanation",
    "Index",
    "Lane",
    "Mapped",
    "MethylationCounts",
    "Plan",
    "Region",
    "SimulatedReads",
    "build_index",
    "compare_repeat_caps",
    "count_methylation",
    "example",
    "explain_read",
    "index_size",
    "judge_placements",
    "map_reads",
    "open_index",
    "pairwise",
    "plan",
    "read_methylation",
    "read_region",
    "simulate_genome",
    "simulate_reads",
]
