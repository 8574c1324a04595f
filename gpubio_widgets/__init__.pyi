from . import plots
from .apps.align.app import AlignApp
from .apps.cell.app import CellApp
from .apps.coexpression.app import CoexpressionApp
from .apps.epistasis.app import EpistasisApp
from .apps.hmmsearch.app import HmmsearchApp
from .apps.pbn.app import PbnApp
from .apps.speedup.app import SpeedupApp
from .report import write_report

__all__ = [
    "AlignApp",
    "CellApp",
    "CoexpressionApp",
    "EpistasisApp",
    "HmmsearchApp",
    "PbnApp",
    "SpeedupApp",
    "plots",
    "write_report",
]
