// Computes Z.T @ (Z @ v) for every module at once, where Z is the module's rows of `unit`. Repeating this product
// draws v towards the eigengene, without ever forming the samples x samples matrix Z.T @ Z.

// Each warp projects one gene onto its module's vector.
extern "C" __global__ void project(const double* unit, int64 samples, const int64* members, int64 count,
                                   const int64* group_of, const double* vectors, double* along) {
    const int64 position = thread_in_grid() / WARP;
    if (position >= count) return;
    const double *row = unit + members[position] * samples, *vector = vectors + group_of[position] * samples;
    double sum = 0;
    for (int64 s = lane(); s < samples; s += WARP) sum += row[s] * vector[s];
    sum = warp_sum(sum);
    if (lane() == 0) along[position] = sum;
}

// Each block of 32 x 32 threads handles one module in 32 samples: x picks the sample, and y every 32nd gene.
// One place past the last sample gets the plain sum of `along`, whose sign says which way the eigengene points.
extern "C" __global__ void __launch_bounds__(WARP * WARP)
combine(const double* unit, int64 samples, const int64* members, const int64* starts, const double* along,
        double* products) {
    __shared__ double parts[WARP][WARP + 1];
    const int64 group = blockIdx.x, first_sample = int64(blockIdx.y) * WARP, end = starts[group + 1];
    const int64 s = first_sample + threadIdx.x;
    double sum = 0;
#pragma unroll 4
    for (int64 position = starts[group] + threadIdx.y; position < end; position += WARP)
        sum += along[position] * (s < samples ? unit[members[position] * samples + s] : 1.0);
    parts[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    // Reading the array transposed gives each warp the 32 parts of one sample.
    sum = warp_sum(parts[threadIdx.x][threadIdx.y]);
    if (threadIdx.x == 0 && first_sample + threadIdx.y <= samples)
        products[group * (samples + 1) + first_sample + threadIdx.y] = sum;
}
