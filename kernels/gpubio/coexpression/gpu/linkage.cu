// Average linkage, many merges at a time.
//
// The textbook method merges the single closest pair and repeats, which leaves a GPU idle. But a merged cluster's
// overlap with any other is an average of its halves', so it never exceeds both. Two clusters that are each other's
// nearest therefore stay so whatever else merges, and ALL such pairs can merge at once. Sorting the merges by height
// afterwards gives the textbook tree.
//
// A round is find_pairs, merge_pairs, rescan. The rounds keep their counts on the device, so the host queues them
// without waiting for an answer. A cluster has the number of its lowest leaf, and the lower one wins a tie.
//
// Scanning rows is the cost, so each cluster remembers its `nearest`, that overlap (`best`), and the next highest
// (`runner_up`). Averaging can only lower the last, so a row needs no new scan while its best stays above it.

constexpr int GONE = -1;  // as `nearest`: merged away. As an overlap: below every real one.

struct Counters {
    int merges;         // made so far
    int merges_before;  // made before this round
    int stale;          // rows that wait for a scan
};

// The first parameters of every kernel here.
#define CLUSTERS real *overlap, int64 leaves, int *nearest, real *best, real *runner_up, int *stale, Counters *counters

// Starts the clustering. It also ends the rare deadlock in which rounding has made a tie that the remembered
// neighbours do not know of, for after a full scan the best pair of all is always mutual.
extern "C" __global__ void mark_all_stale(CLUSTERS, int* size, int64 merges_done) {
    const int64 i = thread_in_grid();
    if (i >= leaves) return;
    if (merges_done == 0) {
        size[i] = 1;
        overlap[i * leaves + i] = GONE;
    }
    if (merges_done == 0 || nearest[i] != GONE) stale[atomicAdd(&counters->stale, 1)] = i;
}

// Each thread checks whether one cluster and its nearest neighbour are mutual, and if so records their merge.
extern "C" __global__ void find_pairs(CLUSTERS, int* partner, double* share, int* kept, int* dropped, int* size,
                                      int* merged_size, real* merged_overlap) {
    const int64 i = thread_in_grid();
    if (i == 0) counters->stale = 0;
    if (i >= leaves) return;
    const int j = nearest[i];
    const bool mutual = j != GONE && nearest[j] == i;
    partner[i] = mutual ? j : GONE;
    if (mutual && i < j) {
        const int merge = atomicAdd(&counters->merges, 1), together = size[i] + size[j];
        share[i] = double(size[j]) / together;
        size[i] = merged_size[merge] = together;
        kept[merge] = i;
        dropped[merge] = j;
        merged_overlap[merge] = best[i];
    }
}

// The weighted average, in float64. The intrinsic forbids a fused multiply-add, so the CPU gets the same bits.
__device__ inline double weighted_mean(double of_kept, double of_dropped, double dropped_share) {
    return of_kept + __dmul_rn(of_dropped - of_kept, dropped_share);
}

// Each thread updates the overlap of one merging pair (a, b) with one other cluster c.
extern "C" __global__ void merge_pairs(CLUSTERS, const int* partner, const double* share, const int* kept,
                                       const int* dropped) {
    const int first = counters->merges_before;
    const int64 tasks = (counters->merges - first) * leaves;
    for (int64 task = thread_in_grid(); task < tasks; task += threads_in_grid()) {
        const int64 a = kept[first + task / leaves], b = dropped[first + task / leaves], c = task % leaves;
        const int64 d = partner[c];
        real *row_a = overlap + a * leaves, *row_b = overlap + b * leaves, *row_c = overlap + c * leaves;

        if (c == a) {
            row_a[b] = GONE, nearest[b] = GONE;
            stale[atomicAdd(&counters->stale, 1)] = a;
        } else if (d != GONE) {
            // c merges too, with d. Of the four threads that meet these two pairs, one does the work.
            if (c < a || d < c) continue;
            const double with_c = weighted_mean(row_a[c], row_b[c], share[a]);
            const double with_d = weighted_mean(row_a[d], row_b[d], share[a]);
            row_a[c] = row_c[a] = weighted_mean(with_c, with_d, share[c]);
            row_a[d] = row_c[b] = GONE;
        } else if (const int was_nearest = nearest[c]; was_nearest != GONE) {
            const real value = weighted_mean(row_a[c], row_b[c], share[a]);
            row_a[c] = row_c[a] = value;
            row_c[b] = GONE;
            if (was_nearest != a && was_nearest != b) continue;
            if (value > runner_up[c] || value == best[c]) nearest[c] = a, best[c] = value;
            else stale[atomicAdd(&counters->stale, 1)] = c;
        }
    }
}

struct TopTwo {
    real best = GONE, runner_up = GONE;
    int nearest = GONE;

    __device__ void add(real value, int cluster) {
        const bool wins = value > best || (value == best && cluster < nearest);
        runner_up = max(runner_up, wins ? best : value);
        if (wins) best = value, nearest = cluster;
    }

    __device__ void join_across_warp() {
        for (int distance = WARP / 2; distance > 0; distance /= 2) {
            const real other_runner_up = __shfl_xor_sync(WHOLE_WARP, runner_up, distance);
            add(__shfl_xor_sync(WHOLE_WARP, best, distance), __shfl_xor_sync(WHOLE_WARP, nearest, distance));
            runner_up = max(runner_up, other_runner_up);
        }
    }
};

// Each block of 32 warps scans one stale row at a time for its two highest overlaps.
extern "C" __global__ void __launch_bounds__(WARP * WARP) rescan(CLUSTERS) {
    __shared__ real warp_best[WARP], warp_runner_up[WARP];
    __shared__ int warp_nearest[WARP];
    constexpr int LOADS_IN_FLIGHT = 8;  // late rounds scan few rows, and then waiting for memory is all the cost
    if (thread_in_grid() == 0) counters->merges_before = counters->merges;

    for (int position = blockIdx.x; position < counters->stale; position += gridDim.x) {
        const int64 i = stale[position];
        const real* row = overlap + i * leaves;
        TopTwo top;
        for (int first = threadIdx.x; first < leaves; first += LOADS_IN_FLIGHT * blockDim.x) {
            real values[LOADS_IN_FLIGHT];
#pragma unroll
            for (int k = 0; k < LOADS_IN_FLIGHT; k++) {
                const int j = first + k * blockDim.x;
                values[k] = j < leaves ? row[j] : GONE;
            }
#pragma unroll
            for (int k = 0; k < LOADS_IN_FLIGHT; k++) top.add(values[k], first + k * blockDim.x);
        }
        top.join_across_warp();
        const int warp = threadIdx.x / WARP;
        if (lane() == 0) {
            warp_best[warp] = top.best;
            warp_runner_up[warp] = top.runner_up;
            warp_nearest[warp] = top.nearest;
        }
        __syncthreads();
        if (warp == 0) {
            top = {warp_best[lane()], warp_runner_up[lane()], warp_nearest[lane()]};
            top.join_across_warp();
            if (lane() == 0) {
                nearest[i] = top.nearest;
                best[i] = top.best;
                runner_up[i] = top.runner_up;
            }
        }
        __syncthreads();
    }
}
