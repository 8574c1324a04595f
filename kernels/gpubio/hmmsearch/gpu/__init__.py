"""The filters in CUDA. A warp takes a target, keeps its row of cells in registers, and then takes the next."""
