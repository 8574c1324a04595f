"""Reading networks from the formats of BoolNet, ASSA-PBN and SBML-qual."""

from gpubio.pbn.reading.source import read_model

__all__ = ["read_model"]
