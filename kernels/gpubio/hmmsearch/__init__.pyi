from .building import build_profile
from .examples import example
from .explain import stage_scores
from .hits import Hits
from .logos import letter_heights
from .pipeline import search

__all__ = ["Hits", "build_profile", "example", "letter_heights", "search", "stage_scores"]
