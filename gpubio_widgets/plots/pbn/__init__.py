"""Figures of Boolean networks and of their results."""

from gpubio_widgets.plots.pbn.charts import (
    attractors,
    influence,
    intervals,
    probabilities,
    report_sections,
    screen,
    sensitivity,
    time_course,
    time_course_heatmap,
)
from gpubio_widgets.plots.pbn.diagram import network

__all__ = [
    "attractors",
    "influence",
    "intervals",
    "network",
    "probabilities",
    "report_sections",
    "screen",
    "sensitivity",
    "time_course",
    "time_course_heatmap",
]
