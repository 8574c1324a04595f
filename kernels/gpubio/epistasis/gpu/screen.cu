// The screen: for every combination, the sum over its cells of |weighted cases - weighted controls|, in each fold's
// training data. sieve.py explains why that bounds the accuracy. No table ever leaves the registers.
//
// A combination is a prefix (no SNP, one or two) and a pair. Each cell of the prefix is a *mask* over the seats. Within a
// mask, the people with code i at SNP y and code j at SNP z are popcount(y_i & z_j & mask), summed over the words. For
// 16 row SNPs and 8 column SNPs that is a matrix product of bits, which the tensor cores do for 256 people at once.
//
// Cells with code 0 are not counted but subtracted from the *margins*: each SNP's own table within the mask.
//
// The launcher defines STEP, LEVELS (4 where calls are missing), DROPS_MISSING, FOLDS, and the warp's share of pairs:
// ROW_TILES x 16 rows by COLUMN_HALVES x 8 columns.

#include "layout.cuh"

constexpr int MISSING = 3;
constexpr int COUNTED = LEVELS - 1;
constexpr int MASK_LEVELS = DROPS_MISSING ? 3 : LEVELS;
constexpr int ROWS = ROW_TILES * TILE, COLUMNS = COLUMN_HALVES * 8;
constexpr int PAIRS = ROW_TILES * COLUMN_HALVES * 4;  // of each thread
constexpr int WORDS = STEP == 8 ? 2 : 1;              // of each SNP, in each thread and step
constexpr int UNROLLED_STEPS = STEPS_AT_ONCE;

#define UNROLLED(index, count) _Pragma("unroll") for (int index = 0; index < (count); ++index)

// A thread makes one word of one mask.
extern "C" __global__ void make_masks(const unsigned* planes, int64 planes_stride, int64 snps, int64 words,
                                      const int* starts, const int* sizes, const int64* prefixes, int64 depth,
                                      int64 cells, int64 mask_count, unsigned* masks) {
    const int64 mask = thread_in_grid() / words, word = thread_in_grid() % words, replicate = blockIdx.z;
    if (mask >= mask_count) return;
    int segment = 0;
    while (word >= starts[segment + 1]) ++segment;
    const int64 taken = sizes[segment] - (word - starts[segment]) * WORD;
    unsigned seats = taken >= WORD ? ~0u : taken > 0 ? (1u << taken) - 1 : 0;
    planes += replicate * planes_stride;
    for (int64 place = 0, key = prefixes[mask / cells], cell = mask % cells; place < depth; ++place) {
        const int64 snp = key % snps;
        seats &= with_code(cell % MASK_LEVELS, planes[place_of(snp, word, 0, words)], planes[place_of(snp, word, 1, words)]);
        key /= snps, cell /= MASK_LEVELS;
    }
    masks[(replicate * mask_count + mask) * words + word] = seats;
}

// STEP neighbouring threads make the margins of one SNP in one mask: its training difference for each code.
extern "C" __global__ void find_margins(const unsigned* planes, int64 planes_stride, int64 snps, int64 padded_snps,
                                        int64 words, const int* starts, const int64* prefixes, int64 depth, int64 cells,
                                        const unsigned* masks, int64 case_weight, int64 control_weight, int4* margins) {
    const int64 snp = thread_in_grid() / STEP, mask = int64(blockIdx.z) * gridDim.y + blockIdx.y;
    // Whole warps leave together, or the shuffles below would wait for ever.
    if (snp >= padded_snps || (depth && snp / WARP < prefixes[blockIdx.y / cells] % snps / WARP)) return;
    planes += blockIdx.z * planes_stride;
    int difference[FOLDS][4] = {}, whole[4] = {};
    UNROLLED(fold, FOLDS) {
        UNROLLED(side, 2) {
            int seats = 0, lows = 0, highs = 0, boths = 0;
            for (int word = starts[2 * fold + side] + threadIdx.x % STEP; word < starts[2 * fold + side + 1]; word += STEP) {
                const unsigned in_mask = masks[mask * words + word];
                const unsigned low = planes[place_of(snp, word, 0, words)] & in_mask;
                const unsigned high = planes[place_of(snp, word, 1, words)] & in_mask;
                seats += __popc(in_mask), lows += __popc(low), highs += __popc(high);
                if (LEVELS == 4) boths += __popc(low & high);
            }
            const int counts[4] = {seats - lows - highs + boths, lows - boths, highs - boths, boths};
            UNROLLED(code, LEVELS) difference[fold][code] += counts[code] * int(side ? -control_weight : case_weight);
        }
        UNROLLED(code, LEVELS) {
            for (int distance = STEP / 2; distance > 0; distance /= 2)
                difference[fold][code] += __shfl_xor_sync(WHOLE_WARP, difference[fold][code], distance);
            whole[code] += difference[fold][code];
        }
    }
    if (threadIdx.x % STEP) return;
    UNROLLED(fold, FOLDS) {
        const auto training = [&](int code) { return whole[code] - (FOLDS > 1 ? difference[fold][code] : 0); };
        margins[(mask * FOLDS + fold) * padded_snps + snp] = {training(0), training(1), training(2), training(3)};
    }
}

// A thread's share of one plane of a tile in one step: [word][SNP g or g + 8], where g = lane / 4.
struct alignas(8 * WORDS) Fragment {
    unsigned bits[WORDS][2];
};
struct alignas(4 * WORDS) MaskFragment {
    unsigned bits[WORDS];
};
constexpr int FRAGMENTS_PER_PLANE = 8 * STEP / WORDS;

// Adds to the four counts that a thread holds: rows g and g + 8 by columns 2t and 2t + 1, where t = lane % 4.
__device__ inline void add_counts(int (&n)[4], const Fragment& row, const unsigned (&column)[2]) {
#if STEP == 8 && __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+r"(n[0]), "+r"(n[1]), "+r"(n[2]), "+r"(n[3])
        : "r"(row.bits[0][0]), "r"(row.bits[0][1]), "r"(row.bits[1][0]), "r"(row.bits[1][1]), "r"(column[0]), "r"(column[1]));
#elif STEP == 4 && __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k128.row.col.s32.b1.b1.s32.and.popc {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+r"(n[0]), "+r"(n[1]), "+r"(n[2]), "+r"(n[3])
        : "r"(row.bits[0][0]), "r"(row.bits[0][1]), "r"(column[0]));
#else
    // The portable twin, STEP 1: a thread has one word of its own two rows and two columns.
    UNROLLED(i, 4) n[i] += __popc(row.bits[0][i / 2] & column[i % 2]);
#endif
}

// For each of a thread's pairs, a number for each counted cell.
using Cells = int[ROW_TILES][COLUMN_HALVES][COUNTED][COUNTED][4];
#define FOR_EACH_CELL \
    UNROLLED(r, ROW_TILES) UNROLLED(h, COLUMN_HALVES) UNROLLED(i, COUNTED) UNROLLED(j, COUNTED) UNROLLED(n, 4)

// Without missing calls the low plane is code 1, and the high plane code 2.
__device__ inline unsigned counted_code(int i, unsigned low, unsigned high) {
    return LEVELS == 3 ? (i ? high : low) : with_code(i + 1, low, high);
}

struct Operands {
    const Fragment *rows, *columns;
    const MaskFragment* mask;
    int64 tile_stride;
    int first_half;

    __device__ void count(Cells& counts, int first_word, int last_word) const {
        FOR_EACH_CELL counts[r][h][i][j][n] = 0;
#pragma unroll UNROLLED_STEPS
        for (int step = first_word / STEP; step < last_word / STEP; ++step) {
            const int64 low = int64(step) * 2 * FRAGMENTS_PER_PLANE, high = low + FRAGMENTS_PER_PLANE;
            const MaskFragment in_mask = mask[step * (STEP / WORDS)];
            unsigned column[COLUMN_HALVES][COUNTED][2] = {};
            UNROLLED(k, STEP == 4 ? 1 : 2) {  // the tensor cores' two words, or the twin's two columns
                const int word = STEP == 1 ? 0 : k, neighbour = STEP == 1 ? k : 0;
                const Fragment lows = columns[low + neighbour], highs = columns[high + neighbour];
                UNROLLED(h, COLUMN_HALVES) UNROLLED(j, COUNTED) {
                    const bool second = COLUMN_HALVES == 2 ? h : first_half;
                    const unsigned low_bits = second ? lows.bits[word][1] : lows.bits[word][0];
                    const unsigned high_bits = second ? highs.bits[word][1] : highs.bits[word][0];
                    column[h][j][k] = counted_code(j, low_bits, high_bits) & in_mask.bits[word];
                }
            }
            UNROLLED(r, ROW_TILES) {
                const Fragment lows = rows[r * tile_stride + low], highs = rows[r * tile_stride + high];
                UNROLLED(i, COUNTED) {
                    Fragment row;
                    UNROLLED(w, WORDS) UNROLLED(g, 2) row.bits[w][g] = counted_code(i, lows.bits[w][g], highs.bits[w][g]);
                    UNROLLED(h, COLUMN_HALVES) UNROLLED(j, COUNTED) add_counts(counts[r][h][i][j], row, column[h][j]);
                }
            }
        }
    }
};

// Completes each pair's table from the margins, and adds up its cells' sizes (and for `drop`, the cells themselves).
__device__ inline void add_tables(const Cells& counted, const int4* row_margins, const int4* column_margins,
                                  int (&sizes)[PAIRS], int (&sums)[PAIRS]) {
    UNROLLED(r, ROW_TILES) UNROLLED(h, COLUMN_HALVES) UNROLLED(n, 4) {
        const int4 y = row_margins[r * TILE + n / 2 * 8], z = column_margins[h * 8 + n % 2];
        const int of_row[4] = {y.x, y.y, y.z, y.w}, pair = (r * COLUMN_HALVES + h) * 4 + n;
        int left_of_column[4] = {z.x, z.y, z.z, z.w};
        UNROLLED(turn, LEVELS) {
            const int i = COUNTED - turn;  // row 0 last: it is what the other rows leave of each column
            int left_of_row = of_row[i];
            UNROLLED(other_turn, LEVELS) {
                const int j = COUNTED - other_turn;
                const int cell = j == 0 ? left_of_row : i == 0 ? left_of_column[j] : counted[r][h][max(i - 1, 0)][max(j - 1, 0)][n];
                left_of_row -= cell, left_of_column[j] -= cell;
                if (DROPS_MISSING && (i == MISSING || j == MISSING)) continue;
                sizes[pair] = __sad(cell, 0, sizes[pair]);  // adds |cell| in one instruction
                sums[pair] += cell;
            }
        }
    }
}

// A warp takes one prefix and ROWS rows, and walks along a stretch of columns. The warps of a block share what they
// read through the L1 cache: `tasks_per_block` of them differ in prefix or rows, and the rest take turns at the columns.
extern "C" __global__ void __launch_bounds__(BLOCK, BLOCKS_PER_PROCESSOR)
    screen(const unsigned* __restrict__ planes, int64 planes_stride, int64 snps, int64 padded_snps, int64 words,
           const int* __restrict__ starts, const int64* __restrict__ prefixes, int64 prefix_count, int64 depth, int64 cells,
           const unsigned* __restrict__ masks, const int4* __restrict__ margins, int64 case_weight, int64 control_weight,
           int64 first_key, int64 last_key, int64 lowest_row, int64 tasks_per_block, int64 stretch,
           const int* __restrict__ floors, const int* __restrict__ allowances, unsigned long long* found, int64 room,
           int64* passed) {
    const int warp = threadIdx.x / WARP, g = lane() / 4, t = lane() % 4, replicate = blockIdx.z;
    const int64 task = blockIdx.x * tasks_per_block + warp % tasks_per_block;
    const int64 prefix = prefixes[task % prefix_count], base = prefix * snps * snps;
    const int first_row = lowest_row + task / prefix_count * ROWS, prefix_end = depth ? prefix % snps : -1;
    if (first_row >= snps || first_row + ROWS - 1 <= prefix_end) return;
    if (base + first_row * snps > last_key || base + min(snps, int64(first_row + ROWS)) * snps <= first_key) return;

    const int64 tile_stride = words / STEP * 2 * FRAGMENTS_PER_PLANE;
    const int64 first_mask = (replicate * prefix_count + task % prefix_count) * cells;
    const Fragment* tiles = reinterpret_cast<const Fragment*>(planes + replicate * planes_stride);
    const int plus = case_weight, minus = -control_weight;
    const int prefix_allowance = (depth > 0 ? allowances[prefix_end] : 0) + (depth > 1 ? allowances[prefix / snps] : 0);
    floors += replicate * (FOLDS + 1);

    const int turns = BLOCK / WARP / tasks_per_block, end = min(snps, (blockIdx.y + 1) * stretch);
    for (int first_column = max(blockIdx.y * stretch, int64(first_row)) + warp / tasks_per_block * COLUMNS;
         first_column < end; first_column += turns * COLUMNS) {
        Operands operands{tiles + first_row / TILE * tile_stride + (STEP == 1 ? g : lane()),
                          tiles + first_column / TILE * tile_stride + (STEP == 1 ? 2 * t : lane()), nullptr, tile_stride,
                          first_column / 8 % 2};
        int sizes[FOLDS][PAIRS] = {}, sums[FOLDS][PAIRS] = {};
        for (int64 mask = first_mask; mask < first_mask + cells; ++mask) {
            operands.mask = reinterpret_cast<const MaskFragment*>(masks + mask * words) + (STEP == 1 ? 0 : t);
            Cells counts, whole = {}, training;
#pragma unroll 1
            for (int segment = 0; segment < 2 * FOLDS; ++segment) {
                operands.count(counts, starts[segment], starts[segment + 1]);
                FOR_EACH_CELL whole[r][h][i][j][n] += counts[r][h][i][j][n] * (segment % 2 ? minus : plus);
            }
            // Counting each fold again costs less than keeping its counts would.
            UNROLLED(fold, FOLDS) {
                FOR_EACH_CELL training[r][h][i][j][n] = whole[r][h][i][j][n];
                UNROLLED(side, FOLDS > 1 ? 2 : 0) {
                    operands.count(counts, starts[2 * fold + side], starts[2 * fold + side + 1]);
                    FOR_EACH_CELL training[r][h][i][j][n] -= counts[r][h][i][j][n] * (side ? minus : plus);
                }
                const int4* own = margins + (mask * FOLDS + fold) * padded_snps;
                add_tables(training, own + first_row + g, own + first_column + 2 * t, sizes[fold], sums[fold]);
            }
        }

        UNROLLED(r, ROW_TILES) UNROLLED(h, COLUMN_HALVES) UNROLLED(n, 4) {
            const int row = first_row + r * TILE + n / 2 * 8 + g, column = first_column + h * 8 + 2 * t + n % 2;
            const int pair = (r * COLUMN_HALVES + h) * 4 + n, allowance = prefix_allowance + allowances[row] + allowances[column];
            bool passes = false;
            int total = 0;
            UNROLLED(fold, FOLDS) {
                const int bound = sizes[fold][pair] + (DROPS_MISSING ? abs(sums[fold][pair]) : 0) + allowance;
                passes |= bound >= floors[fold], total += bound;
            }
            if (!passes && total < floors[FOLDS]) continue;
            const int64 key = base + row * snps + column;
            if (row <= prefix_end || column <= row || column >= snps || key < first_key || key > last_key) continue;
            const int64 slot = atomicAdd(found, 1ull);
            if (slot < room) passed[2 * slot] = replicate, passed[2 * slot + 1] = key;
        }
    }
}
