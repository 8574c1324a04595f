"""Genotypes in memory, and the forms in which the kernels take them."""
