// Threshold mode. An edge is there or not, so a gene's edges fit in a row of bits, and the neighbours that two genes
// share are popcount(row AND row): 32 genes in two instructions, from a matrix 32 times smaller.

// Each block sums |r| and r^2 over one gene's row of the lower triangle.
extern "C" __global__ void correlation_sums(const real* __restrict__ store, int64 genes, double* sums) {
    const int64 i = blockIdx.x;
    double total = 0, squares = 0;
#pragma unroll 4
    for (int64 j = threadIdx.x; j < i; j += blockDim.x) {
        const double r = store[i * genes + j];
        total += abs(r), squares += r * r;
    }
    total = block_sum(total), squares = block_sum(squares);
    if (threadIdx.x == 0) sums[i] = total, sums[genes + i] = squares;
}

// Each block packs one gene's edges into bits. A ballot collects a yes or no from each lane, which makes one word.
// The upper triangle is left at 0, which is the similarity of a gene that has no edge.
extern "C" __global__ void edge_bits(real* store, int64 genes, double least, unsigned* bits, int64 words,
                                     int64* degree) {
    const int64 i = blockIdx.x;
    int edges = 0;
    for (int64 j = threadIdx.x; j < words * WARP; j += blockDim.x) {
        const bool is_edge = j < genes && j != i && abs(store[i * genes + j]) >= least;
        if (j < genes && j > i) store[i * genes + j] = 0;
        const unsigned word = __ballot_sync(WHOLE_WARP, is_edge);
        if (lane() == 0) bits[i * words + j / WARP] = word;
        edges += is_edge;
    }
    edges = block_sum(edges);
    if (threadIdx.x == 0) degree[i] = edges;
}

constexpr int SIDE = 16;            // a block is SIDE x SIDE threads,
constexpr int EACH = 4;             // each thread counts for EACH x EACH pairs,
constexpr int TILE = SIDE * EACH;   // so a block covers TILE x TILE pairs
constexpr int WORDS_PER_STEP = 16;  // and holds this many words of each of their genes at a time.

// This works like a matrix product, with AND for times and popcount for plus. A word fetched into shared memory serves
// 64 pairs and a word fetched into a register 4, which leaves the popcount unit as the only limit.
extern "C" __global__ void __launch_bounds__(SIDE * SIDE)
shared_neighbours(const unsigned* __restrict__ bits, int64 words, const int64* __restrict__ degree,
                  const int64* __restrict__ connected, int64 count, real* store, int64 genes, real* work) {
    __shared__ unsigned row_words[TILE][WORDS_PER_STEP + 1], column_words[TILE][WORDS_PER_STEP + 1];
    __shared__ real tile[TILE][TILE + 1];
    const int64 top = int64(blockIdx.y) * TILE, left = int64(blockIdx.x) * TILE;
    if (left < top) return;
    const int x = threadIdx.x, y = threadIdx.y;

    int shared[EACH][EACH] = {};
    for (int64 first_word = 0; first_word < words; first_word += WORDS_PER_STEP) {
        for (int g = y; g < TILE; g += SIDE) {
            row_words[g][x] = top + g < count ? bits[connected[top + g] * words + first_word + x] : 0;
            column_words[g][x] = left + g < count ? bits[connected[left + g] * words + first_word + x] : 0;
        }
        __syncthreads();
#pragma unroll
        for (int w = 0; w < WORDS_PER_STEP; w++)
            for (int down = 0; down < EACH; down++)
                for (int across = 0; across < EACH; across++)
                    shared[down][across] += __popc(row_words[y + down * SIDE][w] & column_words[x + across * SIDE][w]);
        __syncthreads();
    }

#pragma unroll
    for (int down = 0; down < EACH; down++)
#pragma unroll
        for (int across = 0; across < EACH; across++) {
            const int64 i = top + y + down * SIDE, j = left + x + across * SIDE;
            if (j >= count || j < i) continue;
            const int64 a = connected[i], b = connected[j];
            const int both = shared[down][across] + (bits[a * words + b / WARP] >> b % WARP & 1);
            const real similarity = real(both) / real(degree[a] + degree[b] - both);
            store[a * genes + b] = work[i * count + j] = tile[i - top][j - left] = similarity;
        }
    __syncthreads();
    for (int down = y; down < TILE; down += SIDE)
        for (int across = x; across < TILE; across += SIDE) {
            const int64 j = left + down, i = top + across;
            if (j < count && i < j) work[j * count + i] = tile[across][down];
        }
}
