"""A tiny job that compiles the profile search's kernels."""

from gpubio.hmmsearch import api
from gpubio.hmmsearch.examples import PROFILES

# The ATP-binding loop of an ABC transporter, repeated so that it passes every filter.
_TARGETS = {"protein": "LKNVSLEIKKGEFVAIVGPSGSGKSTLLKLLAGLLKPTSGEILIDG" * 3}


def warm_up(device: str) -> None:
    profiles = api.read_profiles(PROFILES)
    api.search(profiles, _TARGETS, device=device, progress=False)
    # A GPU has a kernel for each size of profile, and this runs every filter with every profile.
    api.stage_scores(profiles, _TARGETS, device=device, progress=False)
    api.stage_scores(profiles, _TARGETS, profile="AAA_21", device=device, progress=False)
