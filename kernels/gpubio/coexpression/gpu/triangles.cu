// Copies the lower triangle over the upper one. A block of 32 x 8 threads handles one 32 x 32 tile.
//
// Memory is fast only when neighbouring threads touch neighbouring addresses. So the tile is read along its rows,
// turned in shared memory, and written along the rows of its mirror image.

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
