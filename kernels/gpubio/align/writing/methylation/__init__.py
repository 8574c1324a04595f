"""Counting methylation: the calls of single reads, their sums, and the tables of cytosines."""
