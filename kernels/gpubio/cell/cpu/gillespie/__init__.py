"""Gillespie's method on the CPU. The kernels read a model from tables, so a new model needs no compiling."""
