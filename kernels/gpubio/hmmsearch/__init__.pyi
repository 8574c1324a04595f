from .api.functions import (
    build_profile,
    jackhmmer,
    letter_heights,
    open_packed,
    pack,
    phmmer,
    plan,
    plan_jackhmmer,
    plan_scan,
    read_profiles,
    scan,
    search,
    stage_scores,
)
from .api.plans import Plan
from .data.packed import PackedTargets
from .data.profiles import Profiles
from .examples import example
from .result import Hits, IteratedHits

__all__ = [
    "Hits",
    "IteratedHits",
    "PackedTargets",
    "Plan",
    "Profiles",
    "build_profile",
    "example",
    "jackhmmer",
    "letter_heights",
    "open_packed",
    "pack",
    "phmmer",
    "plan",
    "plan_jackhmmer",
    "plan_scan",
    "read_profiles",
    "scan",
    "search",
    "stage_scores",
]
