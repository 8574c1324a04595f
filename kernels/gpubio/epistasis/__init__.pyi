from .api import search
from .examples.simulation import simulate
from .result import Models

__all__ = ["Models", "search", "simulate"]
