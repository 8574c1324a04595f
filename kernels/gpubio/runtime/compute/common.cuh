// Pasted before every .cu file.

// Offsets into a matrix pass 2^31 at 46,341 rows, so all indices are 64 bits wide.
using int64 = long long;

constexpr int WARP = 32;
[[maybe_unused]] constexpr unsigned WHOLE_WARP = 0xffffffffu;

// An array stays in registers only if every index into it is known when compiling.
#define UNROLLED(index, count) _Pragma("unroll") for (int index = 0; index < (count); ++index)

__device__ inline int lane() { return threadIdx.x % WARP; }
__device__ inline int64 thread_in_grid() { return int64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline int64 threads_in_grid() { return int64(gridDim.x) * blockDim.x; }

// Each step swaps with the lane `distance` away, so after five steps every lane holds the total.
template <typename T>
__device__ inline T warp_sum(T value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

template <typename T>
__device__ inline T warp_min(T value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = min(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    return value;
}

// The total over a one-dimensional block, in every thread. Unlike atomicAdd it adds in a fixed order,
// so the same input always gives the same bits.
template <typename T>
__device__ inline T block_sum(T value) {
    __shared__ T warp_totals[WARP];
    value = warp_sum(value);
    __syncthreads();  // an earlier call may still be reading warp_totals
    if (lane() == 0) warp_totals[threadIdx.x / WARP] = value;
    __syncthreads();
    return warp_sum(lane() < blockDim.x / WARP ? warp_totals[lane()] : T(0));
}
