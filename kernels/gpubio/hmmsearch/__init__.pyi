from .api import Plan, build_profile, letter_heights, plan, read_profiles, scan, search, stage_scores
from .data.profiles import Profiles
from .examples import example
from .result import Hits

__all__ = [
    "Hits",
    "Plan",
    "Profiles",
    "build_profile",
    "example",
    "letter_heights",
    "plan",
    "read_profiles",
    "scan",
    "search",
    "stage_scores",
]
