"""A tiny job that compiles the profile search's kernels."""

import os

from gpubio.hmmsearch.api import functions
from gpubio.hmmsearch.examples import PROFILES

# The ATP-binding loop of an ABC transporter, repeated so that it passes every filter.
_TARGETS = {"protein": "LKNVSLEIKKGEFVAIVGPSGSGKSTLLKLLAGLLKPTSGEILIDG" * 3}


def warm_up(device: str) -> None:
    profiles = functions.read_profiles(PROFILES)
    functions.search(profiles, _TARGETS, device=device, progress=False).write_report(os.devnull)
    # A GPU has a kernel for each size of profile, and this runs every filter with every profile.
    functions.stage_scores(profiles, _TARGETS, device=device, progress=False)
    functions.stage_scores(profiles, _TARGETS, profile="AAA_21", device=device, progress=False)
