"""The steps of alignment, written once for the CPU and the GPU."""
