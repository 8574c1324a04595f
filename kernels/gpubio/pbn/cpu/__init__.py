"""The kernels in Numba. ``simulate`` has a twin in ``gpu``; the exact methods and attractors run only here."""

from gpubio.pbn.cpu.simulate import prepare

__all__ = ["prepare"]
