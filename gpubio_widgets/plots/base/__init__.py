"""What the figures of all analyses are made with. It is not public.

A figure is a few ``layers`` in a frame, which ``figure`` makes. Both state their look once, for Bokeh and Matplotlib.
"""

from gpubio.runtime.errors import byte_size, counted, duration, listed, quoted, roughly
from gpubio.runtime.files.names import split_names
from gpubio_widgets.plots.base import layers, theme
from gpubio_widgets.plots.base.frames import Figure, Key, Section, figure, named_rows
from gpubio_widgets.plots.base.rendering import show_as_pictures
from gpubio_widgets.plots.base.theme import ColourScale, distinct_labels, shortened

__all__ = [
    "ColourScale",
    "Figure",
    "Key",
    "Section",
    "byte_size",
    "counted",
    "distinct_labels",
    "duration",
    "figure",
    "layers",
    "listed",
    "named_rows",
    "quoted",
    "roughly",
    "shortened",
    "split_names",
    "theme",
]

show_as_pictures()
