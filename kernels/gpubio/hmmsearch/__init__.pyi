from .api import search
from .examples import example
from .method.explain import stage_scores
from .method.logos import letter_heights
from .reading.alignments import build_profile
from .result import Hits

__all__ = ["Hits", "build_profile", "example", "letter_heights", "search", "stage_scores"]
