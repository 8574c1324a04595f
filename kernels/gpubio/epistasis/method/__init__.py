"""The steps of MDR, written once for the CPU and the GPU."""
