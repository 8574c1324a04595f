from .api.screens import screen
from .api.steady_states import steady_state
from .api.structure import attractors, influence, sensitivity
from .api.time_courses import time_course
from .data.network import Model
from .examples.networks import example, random_network
from .reading import read_model
from .result import Result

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
