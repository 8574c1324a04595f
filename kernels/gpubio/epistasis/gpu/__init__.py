"""The kernels of ``backend.Kernels``, in CUDA."""

from gpubio.epistasis.gpu.exact import contend, separations, tally
from gpubio.epistasis.gpu.planes import bit_planes, shuffle_within, words_per_step
from gpubio.epistasis.gpu.screen import screen

__all__ = ["bit_planes", "contend", "screen", "separations", "shuffle_within", "tally", "words_per_step"]
