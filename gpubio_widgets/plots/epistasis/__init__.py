"""The figures of an MDR search. Each takes the result of ``gpubio.epistasis.search`` or of ``gpubio.load``."""

from gpubio_widgets.plots.epistasis.cell_grid import cells
from gpubio_widgets.plots.epistasis.entropy import entropy_graph, entropy_tree
from gpubio_widgets.plots.epistasis.report import report_sections
from gpubio_widgets.plots.epistasis.scores import orders, permutations, relief_scores, top_models

__all__ = [
    "cells",
    "entropy_graph",
    "entropy_tree",
    "orders",
    "permutations",
    "relief_scores",
    "report_sections",
    "top_models",
]
