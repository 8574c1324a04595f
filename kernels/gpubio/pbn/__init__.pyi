from .courses import time_course
from .examples import example
from .model import Model
from .random_networks import random_network
from .reading import read_model
from .result import Result
from .screens import screen
from .steady import steady_state
from .structure import attractors, influence, sensitivity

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
