"""Where and how kernels run: devices, CUDA and Numba compilation, SIMD, threads and random numbers."""
