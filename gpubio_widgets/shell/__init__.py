"""What all apps share, including all that they need of ``gpubio.runtime``. It is not public."""

from gpubio.runtime.errors import byte_size, counted, duration, listed, quoted, roughly
from gpubio.runtime.files.names import assignments, file_or_names, join_names, names_of, split_names
from gpubio.runtime.files.paths import AnyPath, as_path, is_path
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.progress import Update
from gpubio.runtime.notes import warning
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.app import App
from gpubio_widgets.shell.cluster import JobControls
from gpubio_widgets.shell.export import Download, Export, ExportTab, table_export
from gpubio_widgets.shell.inputs import FileInput, unquoted
from gpubio_widgets.shell.options import Box, Control, Menu, OptionControls, Slider, Tick, number_or_text
from gpubio_widgets.shell.panes import PanningPane, PlotPane
from gpubio_widgets.shell.request import Code, Input, JobSettings, Request, python_call
from gpubio_widgets.shell.runner import Progress
from gpubio_widgets.shell.state import MAX_SECONDS_UNASKED, Kept, Outcome, Planned, Running, State, Summary
from gpubio_widgets.shell.summaries import describe_estimate
from gpubio_widgets.shell.tables import Column, SortableTable, TappableTable
from gpubio_widgets.shell.tabs import Page, Tab, TabJob

__all__ = [
    "MAX_SECONDS_UNASKED",
    "AnyPath",
    "App",
    "Box",
    "Code",
    "Column",
    "Control",
    "Download",
    "Estimate",
    "Export",
    "ExportTab",
    "FileInput",
    "Input",
    "JobControls",
    "JobSettings",
    "Kept",
    "Menu",
    "OptionControls",
    "Outcome",
    "Page",
    "PanningPane",
    "Planned",
    "PlotPane",
    "Progress",
    "Request",
    "Running",
    "Slider",
    "SortableTable",
    "State",
    "Summary",
    "Tab",
    "TabJob",
    "TappableTable",
    "Tick",
    "Update",
    "as_path",
    "assignments",
    "byte_size",
    "controls",
    "counted",
    "describe_estimate",
    "duration",
    "file_or_names",
    "is_path",
    "join_names",
    "listed",
    "markup",
    "names_of",
    "number_or_text",
    "python_call",
    "quoted",
    "roughly",
    "split_names",
    "table_export",
    "unquoted",
    "warning",
]
