// The SSV filter finds the best ungapped segment, by h(i, k) = max(0, h(i - 1, k - 1) + score(k, residue i)).
//
// Several profiles share a tile of 2 x LANES x REGISTERS nodes, each followed by a node that matches nothing. A block
// keeps one tile's scores in shared memory, and each group of LANES threads runs targets through it. A register holds
// two cells as half-precision numbers, in units of 1/256, which is exact. So one saturating addition, which stops at 0
// and 1, does both cells' work, and reading the scores is what limits the speed.
//
// A group is usually a warp. If the profiles are too few to fill its tile, a warp takes four targets side by side.
// Eight threads read 128 bytes at once, which is the width of shared memory, so the groups do not slow each other.

#include "warps.cuh"

constexpr int MOST_THREADS = REGISTERS <= 64 ? 512 : 128;
constexpr int QUADS = REGISTERS / 4, TILE = CODES * QUADS * LANES, GROUPS = WARP / LANES;
constexpr unsigned long long ALL_GAPS = 0x1414141414141414;  // a code that matches nothing, in each byte

__device__ inline unsigned add_saturating(unsigned a, unsigned b) {
    unsigned sum;
    asm("add.sat.f16x2 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
    return sum;
}

// Half-precision numbers that are not negative are in the same order as their bits, so an integer maximum serves.
__device__ inline unsigned largest(unsigned a, unsigned b, unsigned c) {
#if HAS_DPX && __CUDA_ARCH__ >= 900
    return __vimax3_s16x2(a, b, c);
#else
    return __vmaxs2(a, __vmaxs2(b, c));
#endif
}

__device__ inline int as_integer(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return min(255, int(value * 256));
}

__device__ inline int group_max(int value) {
#if LANES == 32
    return warp_max(value);
#else
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        value = max(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    return value;
#endif
}

// A thread's low halves are REGISTERS consecutive nodes, and its high halves the next as many.
__device__ inline void advance_row(const uint4* scores, unsigned (&cells)[REGISTERS], unsigned& best) {
    const unsigned from_left = __shfl_sync(WHOLE_WARP, cells[REGISTERS - 1], lane() + LANES - 1, LANES);
    const unsigned entering = __byte_perm(from_left, cells[REGISTERS - 1], 0x5432);
#pragma unroll(UNROLL / 4)
    for (int quad = QUADS - 1; quad >= 0; --quad) {
        const uint4 score = scores[quad * LANES];
        unsigned* four = cells + 4 * quad;
        four[3] = add_saturating(four[2], score.w);
        four[2] = add_saturating(four[1], score.z);
        four[1] = add_saturating(four[0], score.y);
        four[0] = add_saturating(quad ? four[-1] : entering, score.x);
        best = largest(largest(best, four[0], four[1]), four[2], four[3]);
    }
}

// `owners` has the profile of each of a tile's runs of nodes, or -1. `taken` counts, for each tile, how often a warp
// has taken targets.
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
    best_segments(const uint4* tiles, const int2* owners, const unsigned long long* codes, const int64* starts,
                   const int* longest_first, int64 targets, int* taken, unsigned char* results) {
    extern __shared__ uint4 copy[];
    const uint4* scores = tiles + int64(blockIdx.x) * TILE;
    taken += blockIdx.x;
    if (IN_SHARED) {
        if (__syncthreads_or(*(volatile int*)taken * GROUPS >= targets)) return;
        for (int quad = threadIdx.x; quad < TILE; quad += blockDim.x) copy[quad] = scores[quad];
        __syncthreads();
        scores = copy;
    }
    const int place = lane() % LANES;
    const int2 own = owners[blockIdx.x * LANES + place];

    for (int item = next_item(taken) * GROUPS; item < targets; item = next_item(taken) * GROUPS) {
        // Groups that are left over at the end repeat the last target.
        const int target = longest_first[min(item + lane() / LANES, int(targets) - 1)];
        const int start = starts[target], end = starts[target + 1];
        unsigned cells[REGISTERS];
        unsigned best = 0;
        EACH_REGISTER(q) cells[q] = 0;
        // Residues come eight at a time, and those of the neighbouring targets are blanked.
        unsigned long long coming = codes[start / 8];
        for (int at = start / 8 * 8; GROUPS == 1 ? at < end : __any_sync(WHOLE_WARP, at < end); at += 8) {
            unsigned long long eight = coming;
            if (GROUPS == 1 || at < end) coming = codes[at / 8 + 1];
            if (at < start || at + 8 > end) {
                const unsigned long long ours =
                    at < end ? ~0ull << 8 * max(0, start - at) & ~0ull >> 8 * max(0, at + 8 - end) : 0;
                eight = (eight & ours) | (ALL_GAPS & ~ours);
            }
#pragma unroll(REGISTERS <= 32 ? 8 : 1)
            for (int byte = 0; byte < 8; ++byte)
                advance_row(scores + (unsigned(eight >> 8 * byte) & 0xff) * (QUADS * LANES) + place, cells, best);
        }

        for (int run = 0; run < 2 * LANES;) {
            const int profile = __shfl_sync(WHOLE_WARP, run % 2 ? own.y : own.x, run / 2);
            if (profile < 0) break;
            const int highest = group_max(max(own.x == profile ? best & 0xffff : 0, own.y == profile ? best >> 16 : 0));
            if (place == 0) results[profile * targets + target] = as_integer(highest);
            const int runs_in_warp = __popc(__ballot_sync(WHOLE_WARP, own.x == profile)) +
                                     __popc(__ballot_sync(WHOLE_WARP, own.y == profile));
            run += runs_in_warp / GROUPS;
        }
    }
}
