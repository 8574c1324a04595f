"""The simulator in Numba. Particles lie in order of species, so that the loops over them can be vectorised."""
