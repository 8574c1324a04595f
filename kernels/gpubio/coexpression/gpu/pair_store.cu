// Kernels on the pair store, which holds correlations below its diagonal and overlaps above it.
// Group g is members[starts[g]] up to members[starts[g + 1]].

__device__ inline real overlap_of(const real* store, int64 genes, int64 a, int64 b) {
    return store[min(a, b) * genes + max(a, b)];
}

// Each block averages the overlap over the pairs of one group.
extern "C" __global__ void mean_overlap_within(const real* store, int64 genes, const int64* members,
                                               const int64* starts, double* means) {
    const int64* group = members + starts[blockIdx.x];
    const int64 size = starts[blockIdx.x + 1] - starts[blockIdx.x];
    double sum = 0;
    for (int64 pair = threadIdx.x; pair < size * size; pair += blockDim.x) {
        const int64 a = group[pair / size], b = group[pair % size];
        if (a < b) sum += overlap_of(store, genes, a, b);
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) means[blockIdx.x] = sum / (size * (size - 1) / 2);
}

// Each thread sums one gene's overlap with one group. It owns that sum, so no atomics are needed and the result is
// the same in every run.
extern "C" __global__ void overlap_with_groups(const real* __restrict__ store, int64 genes,
                                               const int64* __restrict__ members, const int64* starts, double* sums) {
    const int64 group = blockIdx.x, gene = int64(blockIdx.y) * blockDim.x + threadIdx.x;
    if (gene >= genes) return;
    const int64 end = starts[group + 1];
    double sum = 0;
#pragma unroll 8
    for (int64 position = starts[group]; position < end; position++) {
        const real overlap = overlap_of(store, genes, gene, members[position]);
        sum += members[position] == gene ? real(0) : overlap;
    }
    sums[group * genes + gene] = sum;
}

// Each block counts one gene's strong pairs, and lists them if there is room. It counts first, so that one atomic
// addition reserves places for them all.
extern "C" __global__ void strong_pairs(const real* store, int64 genes, const int64* chosen, int64 count, int64 upper,
                                        double least, unsigned long long* found, int* pairs, int64 room) {
    __shared__ unsigned long long next_place;
    const int64 own = blockIdx.x, first = upper ? own + 1 : 0, last = upper ? count : own;
    const real* row = store + chosen[own] * genes;

    int strong = 0;
    for (int64 other = first + threadIdx.x; other < last; other += blockDim.x)
        strong += abs(row[chosen[other]]) >= least;
    strong = block_sum(strong);
    if (threadIdx.x == 0) next_place = atomicAdd(found, (unsigned long long)strong);
    if (room == 0) return;

    __syncthreads();
    for (int64 other = first + threadIdx.x; other < last; other += blockDim.x)
        if (abs(row[chosen[other]]) >= least) {
            const int64 place = atomicAdd(&next_place, 1ull);
            pairs[place] = chosen[own], pairs[room + place] = chosen[other];
        }
}

// Copies the lower triangle over the upper one. A block of 32 x 8 threads handles one 32 x 32 tile.
//
// Memory is fast only when neighbouring threads touch neighbouring addresses. So the tile is read along its rows,
// transposed in shared memory, and written along the rows of its mirror image.

constexpr int TILE = 32;

extern "C" __global__ void mirror_correlations(real* store, int64 genes) {
    __shared__ real tile[TILE][TILE + 1];  // the spare column puts a tile's column in 32 different memory banks
    const int64 top = int64(blockIdx.y) * TILE, left = int64(blockIdx.x) * TILE;
    if (left > top) return;

    for (int y = threadIdx.y; y < TILE; y += blockDim.y) {
        const int64 i = top + y, j = left + threadIdx.x;
        if (i >= genes || j > i) continue;
        const real r = store[i * genes + j];
        const real clamped = i == j ? real(1) : min(real(1), max(real(-1), r));
        if (clamped != r) store[i * genes + j] = clamped;
        tile[y][threadIdx.x] = clamped;
    }
    __syncthreads();
    for (int y = threadIdx.y; y < TILE; y += blockDim.y) {
        const int64 j = left + y, i = top + threadIdx.x;
        if (i < genes && j < i) store[j * genes + i] = tile[threadIdx.x][y];
    }
}
