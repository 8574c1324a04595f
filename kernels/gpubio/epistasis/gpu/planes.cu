// Turning packed genotypes into bit planes, and shuffling them. `packed` holds four samples in a byte, and the SNPs run
// along its rows.

#include "layout.cuh"

// A thread makes one word of both planes of one SNP. Neighbouring threads take neighbouring SNPs and the same samples,
// so their reads coalesce. A stride of 0 gives every replicate the same table, or the same sample order.
extern "C" __global__ void make_planes(const unsigned char* packed, int64 packed_stride, int64 columns,
                                       const int* sample_orders, int64 order_stride, int64 words, unsigned* planes,
                                       int64 planes_stride) {
    const int64 column = thread_in_grid(), replicate = blockIdx.z;
    if (column >= columns) return;
    packed += replicate * packed_stride + column;
    planes += replicate * planes_stride;
    for (int64 word = blockIdx.y; word < words; word += gridDim.y) {
        unsigned low = 0, high = 0;
#pragma unroll
        for (int bit = 0; bit < WORD; ++bit) {
            const int sample = sample_orders[replicate * order_stride + word * WORD + bit];
            const unsigned code = sample < 0 ? 0 : packed[(sample >> 2) * columns] >> 2 * (sample & 3);
            low |= (code & 1) << bit;
            high |= (code >> 1 & 1) << bit;
        }
        planes[place_of(column, word, 0, words)] = low;
        planes[place_of(column, word, 1, words)] = high;
    }
}

// A thread shuffles one column of one replicate within each group, by Fisher-Yates with random numbers from SplitMix64.
extern "C" __global__ void shuffle(unsigned char* packed, int64 rows, int64 columns, int64 replicates,
                                   const int* members, const int* ends, int64 groups, const unsigned long long* keys) {
    const int64 task = thread_in_grid();
    if (task >= replicates * columns) return;
    unsigned char* calls = packed + task / columns * rows * columns + task % columns;
    unsigned long long state = keys[task];
    for (int group = 0, start = 0; group < groups; start = ends[group++]) {
        for (int size = ends[group] - start; size > 1; --size) {
            state += 0x9E3779B97F4A7C15ull;
            unsigned long long mixed = (state ^ state >> 30) * 0xBF58476D1CE4E5B9ull;
            mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EBull;
            const int a = members[start + size - 1], b = members[start + ((mixed >> 24) * size >> 40)];
            unsigned char &byte_a = calls[(a >> 2) * columns], &byte_b = calls[(b >> 2) * columns];
            const int difference = ((byte_a >> 2 * (a & 3)) ^ (byte_b >> 2 * (b & 3))) & 3;
            byte_a ^= difference << 2 * (a & 3);
            byte_b ^= difference << 2 * (b & 3);
        }
    }
}
