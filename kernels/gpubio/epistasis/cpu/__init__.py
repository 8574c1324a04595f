"""The kernels of ``backend.Kernels``, in Numba."""

from gpubio.epistasis.cpu.exact import contend, separations, tally
from gpubio.epistasis.cpu.planes import bit_planes, shuffle_within, words_per_step
from gpubio.epistasis.cpu.screen import screen

__all__ = ["bit_planes", "contend", "screen", "separations", "shuffle_within", "tally", "words_per_step"]
