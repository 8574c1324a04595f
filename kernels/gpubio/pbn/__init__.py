"""Probabilistic Boolean networks: steady states with honest error bars, screens, time courses and attractors."""

from gpubio.pbn.courses import time_course
from gpubio.pbn.examples import example
from gpubio.pbn.model import Model
from gpubio.pbn.random_networks import random_network
from gpubio.pbn.reading import read_model
from gpubio.pbn.result import Result
from gpubio.pbn.screens import screen
from gpubio.pbn.steady import steady_state
from gpubio.pbn.structure import attractors, influence, sensitivity

__all__ = [
    "Model",
    "Result",
    "attractors",
    "example",
    "influence",
    "random_network",
    "read_model",
    "screen",
    "sensitivity",
    "steady_state",
    "time_course",
]
