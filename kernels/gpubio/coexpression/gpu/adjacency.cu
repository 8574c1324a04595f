// Turns correlations into adjacency, connectivity and topological overlap. These kernels do little arithmetic on a
// huge matrix, so memory bandwidth limits them. Each reads every value once and does all that it can with it.

enum Kind { UNSIGNED, SIGNED, SIGNED_HYBRID, THRESHOLD };

constexpr int TILE = 32;
constexpr int CANDIDATE_POWERS = 15;  // 1 to 10, then 12, 14, ... 20

// Returns the value that is raised to the power.
__device__ inline real similarity(real r, int kind) {
    return kind == UNSIGNED ? abs(r) : kind == SIGNED ? real(0.5) + real(0.5) * r : max(r, real(0));
}

struct Rule {
    int kind, whole_power;  // 0 if the power is fractional
    double parameter;       // the power, or the least |r| of an edge

    __device__ Rule(int64 kind, double parameter)
        : kind(kind), whole_power(parameter == int(parameter) ? int(parameter) : 0), parameter(parameter) {}

    __device__ real operator()(real r) const {
        if (kind == THRESHOLD) return abs(r) >= parameter;
        real base = similarity(r, kind), result = 1;
        if (whole_power == 0) return pow(base, real(parameter));
        for (int power = whole_power; power > 0; power /= 2, base *= base)
            if (power % 2) result *= base;
        return result;
    }
};

// Each block sums one gene's connectivity at every candidate power. Each power is the one before times a or a^2, so
// all fifteen cost a single read.
extern "C" __global__ void power_connectivities(const real* __restrict__ store, int64 genes, int64 kind, double* k) {
    const int64 i = blockIdx.x;
    real sums[CANDIDATE_POWERS] = {};
#pragma unroll 4
    for (int64 j = threadIdx.x; j < genes; j += blockDim.x) {
        const real r = store[i * genes + j], a = j == i ? real(0) : similarity(r, kind), a_squared = a * a;
        real raised = 1;
#pragma unroll
        for (int p = 0; p < CANDIDATE_POWERS; p++) {
            raised *= p < 10 ? a : a_squared;
            sums[p] += raised;
        }
    }
#pragma unroll
    for (int p = 0; p < CANDIDATE_POWERS; p++) {
        const double total = block_sum(double(sums[p]));
        if (threadIdx.x == 0) k[i * CANDIDATE_POWERS + p] = total;
    }
}

// Each block writes one gene's row of the adjacency matrix, and sums it.
extern "C" __global__ void adjacency(const real* __restrict__ store, int64 genes, int64 kind, double power,
                                     int64 keep_sign, real* __restrict__ out, double* k) {
    const Rule rule(kind, power);
    const int64 i = blockIdx.x;
    real sum = 0;
#pragma unroll 4
    for (int64 j = threadIdx.x; j < genes; j += blockDim.x) {
        const real r = store[i * genes + j], a = j == i ? real(0) : rule(r);
        sum += a;
        out[i * genes + j] = keep_sign && r < 0 ? -a : a;
    }
    const double total = block_sum(double(sum));
    if (threadIdx.x == 0) k[i] = total;
}

// TOM = |shared + a| / (min(k) + 1 - |a|), where shared = (A @ A)[i, j] waits above the store's diagonal and a in
// `work`. Both are overwritten. A block of 32 x 8 threads handles one tile and its mirror image (see pair_store.cu).
extern "C" __global__ void finish_overlap(real* __restrict__ store, real* __restrict__ work, int64 genes,
                                          const real* __restrict__ k, int64 by_mean) {
    __shared__ real tile[TILE][TILE + 1];
    const int64 top = int64(blockIdx.y) * TILE, left = int64(blockIdx.x) * TILE;
    if (left < top) return;

    for (int y = threadIdx.y; y < TILE; y += blockDim.y) {
        const int64 i = top + y, j = left + threadIdx.x, at = i * genes + j;
        if (j >= genes || j < i) continue;
        const real a = work[at], most = by_mean ? real(0.5) * (k[i] + k[j]) : min(k[i], k[j]);
        const real overlap = i == j ? real(1) : min(real(1), abs(store[at] + a) / (most + 1 - abs(a)));
        store[at] = work[at] = tile[y][threadIdx.x] = overlap;
    }
    __syncthreads();
    for (int y = threadIdx.y; y < TILE; y += blockDim.y) {
        const int64 j = left + y, i = top + threadIdx.x;
        if (j < genes && i < j) work[j * genes + i] = tile[threadIdx.x][y];
    }
}

// Each block sums one gene's adjacency to the rest of its group, from the correlations below the store's diagonal.
extern "C" __global__ void connectivity_within(const real* store, int64 genes, const int64* members,
                                               const int64* starts, const int64* group_of, int64 kind,
                                               double parameter, double* k) {
    const Rule rule(kind, parameter);
    const int64 i = members[blockIdx.x], group = group_of[blockIdx.x];
    double sum = 0;
    for (int64 position = starts[group] + threadIdx.x; position < starts[group + 1]; position += blockDim.x) {
        const int64 j = members[position];
        if (j != i) sum += rule(store[max(i, j) * genes + min(i, j)]);
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) k[blockIdx.x] = sum;
}
