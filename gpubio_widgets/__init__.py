"""The apps: everything that a person sees, and no science."""

import importlib

__all__ = ["AlignApp", "CellApp", "CoexpressionApp", "EpistasisApp", "HmmsearchApp", "PbnApp", "SpeedupApp"]

_HOMES = {
    "AlignApp": "align",
    "CellApp": "cell",
    "CoexpressionApp": "coexpression",
    "EpistasisApp": "epistasis",
    "HmmsearchApp": "hmmsearch",
    "PbnApp": "pbn",
    "SpeedupApp": "speedup",
}


def __getattr__(name: str) -> type:
    if name in _HOMES:
        return getattr(importlib.import_module(f"gpubio_widgets.apps.{_HOMES[name]}.app"), name)
    raise AttributeError(f"module 'gpubio_widgets' has no attribute {name!r}")
