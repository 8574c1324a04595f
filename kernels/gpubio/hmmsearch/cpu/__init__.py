"""The filters in Numba, on vectors as wide as the CPU allows."""
