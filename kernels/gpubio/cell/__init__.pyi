from .api import Plan, ode, plan, simulate, sweep
from .data.components import Box, Face, Reaction, Release, Species, Sphere, reactions
from .data.joining import join
from .data.model import Model
from .examples.models import example
from .reading.model_file import read_model
from .result import Simulation, Sweep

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
    "ode",
    "plan",
    "reactions",
    "read_model",
    "simulate",
    "sweep",
]
