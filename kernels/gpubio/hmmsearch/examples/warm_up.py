"""A tiny job that compiles the profile search's kernels."""

import os

import numpy as np

from gpubio.hmmsearch.api import functions
from gpubio.hmmsearch.examples import PROFILES
from gpubio.hmmsearch.method.scores import exact_biased_nulls

# The ATP-binding loop of an ABC transporter, repeated so that it passes every filter.
_LOOP = "LKNVSLEIKKGEFVAIVGPSGSGKSTLLKLLAGLLKPTSGEILIDG"
_TARGETS = {"protein": _LOOP * 3}
# Copies that are cut short crowd each other. So many of them are more than one core takes, and so they reach a GPU.
_CROWDED = {f"copy{number}": _LOOP[:30] * 6 for number in range(500)}


def warm_up(device: str) -> None:
    profiles = functions.read_profiles(PROFILES)
    functions.search(profiles, _CROWDED, device=device, threads=1, progress=False).write_report(os.devnull)
    # Only a pair that is very near a threshold would need this one.
    exact_biased_nulls(np.ones((1, 1), np.float32), np.ones(1, np.int64), np.zeros(1, np.uint8), np.arange(2))
    # A GPU has a kernel for each size of profile, and this runs every filter with every profile.
    functions.stage_scores(profiles, _TARGETS, device=device, progress=False)
    functions.stage_scores(profiles, _TARGETS, profile="AAA_21", device=device, progress=False)
