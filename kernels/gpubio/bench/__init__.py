"""Workloads for measuring speed. Not public."""
