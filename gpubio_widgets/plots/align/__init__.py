"""Figures of mapped reads."""

from gpubio_widgets.plots.align.method import cap_accuracy, cap_speed, index_sizes, matrix, seeds
from gpubio_widgets.plots.align.statistics import coverage, insert_sizes, m_bias, mapq, report_sections, sequences
from gpubio_widgets.plots.align.tracks import depth, methylation, pile_up, read_mapq, variants

__all__ = [
    "cap_accuracy",
    "cap_speed",
    "coverage",
    "depth",
    "index_sizes",
    "insert_sizes",
    "m_bias",
    "mapq",
    "matrix",
    "methylation",
    "pile_up",
    "read_mapq",
    "report_sections",
    "seeds",
    "sequences",
    "variants",
]
