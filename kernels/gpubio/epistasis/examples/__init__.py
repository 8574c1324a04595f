"""Simulated studies, and the tiny searches that compile the kernels."""
