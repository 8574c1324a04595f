from .models import Models
from .pipeline import search
from .simulation import simulate

__all__ = ["Models", "search", "simulate"]
