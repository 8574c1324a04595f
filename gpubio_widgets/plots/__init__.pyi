from . import align, cell, coexpression, epistasis, hmmsearch, pbn, speedup
from .base.rendering import save

__all__ = ["align", "cell", "coexpression", "epistasis", "hmmsearch", "pbn", "save", "speedup"]
