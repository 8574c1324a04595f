// Definitions that all the filters use. REGISTERS is the number of cells that a thread holds.

constexpr int CODES = 29;

// Up to this many, loops are unrolled and the cells stay in registers. Longer profiles spill to local memory.
constexpr int UNROLL = REGISTERS <= 96 ? REGISTERS : 4;
#define EACH_REGISTER(q) _Pragma("unroll UNROLL") for (int q = 0; q < REGISTERS; ++q)

// No warp waits for another: each takes the next item when it is done, so long targets hold nobody up.
__device__ inline int next_item(int* taken) {
    return __shfl_sync(WHOLE_WARP, lane() == 0 ? atomicAdd(taken, 1) : 0, 0);
}

__device__ inline int warp_max(int value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(WHOLE_WARP, value);
#else
    return -warp_min(-value);
#endif
}
