from .api import simulate
from .data.components import Box, Face, Reaction, Release, Species, Sphere, reactions
from .data.joining import join
from .data.model import Model
from .examples.models import example
from .method.scheme import Plan, plan
from .reading.model_file import read_model
from .result import Simulation
from .sweeps import Sweep, sweep

__all__ = [
    "Box",
    "Face",
    "Model",
    "Plan",
    "Reaction",
    "Release",
    "Simulation",
    "Species",
    "Sphere",
    "Sweep",
    "example",
    "join",
    "plan",
    "reactions",
    "read_model",
    "simulate",
    "sweep",
]
