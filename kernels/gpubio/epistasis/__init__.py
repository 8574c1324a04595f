"""Epistasis by exhaustive multifactor dimensionality reduction (MDR)."""
