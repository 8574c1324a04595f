"""Epistasis by exhaustive multifactor dimensionality reduction (MDR), with Java MDR's answers."""

from gpubio.epistasis.models import Models
from gpubio.epistasis.pipeline import search
from gpubio.epistasis.simulation import simulate

__all__ = ["Models", "search", "simulate"]
