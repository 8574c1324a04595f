from .examples import example
from .joining import join
from .model import Model
from .parts import Box, Face, Reaction, Release, Species, Sphere, reactions
from .pipeline import simulate
from .planning import Plan, plan
from .reading import read_model
from .simulation import Simulation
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
