// Affine-gap alignment in a band of WIDTH diagonals, with a thread for each hit. A narrow band's row stays in
// registers.
//
// Cell (row, column) pairs the read's base `row` with the place corner + row + column. Below its score, a cell carries
// the row and column where its path began. Every maximum then passes that on for free, and one pass finds both ends.

#include "planes.cuh"
#include "ungapped.cuh"

constexpr int ORIGIN_BITS = 18, COLUMN_BITS = 8, UNIT = 1 << ORIGIN_BITS, NEVER = -(1 << 30);
constexpr int NEW_DELETION = (DELETION_OPEN + DELETION_EXTEND) * UNIT, LONGER_DELETION = DELETION_EXTEND * UNIT;
constexpr int NEW_INSERTION = (INSERTION_OPEN + INSERTION_EXTEND) * UNIT, LONGER_INSERTION = INSERTION_EXTEND * UNIT;

extern "C" __global__ void extend(const Bases* planes, BATCH, const int* chosen, const int* count, Hit* hits) {
    if (thread_in_grid() >= *count) return;
    Hit& hit = hits[chosen[thread_in_grid()]];
    const Read read = READ(hit.read, hit.strand_code);
    const int64 corner = hit.start - hit.first - WIDTH / 2;
    int cells[WIDTH], insertions[WIDTH + 1];
    int best = NEVER, best_row = 0, best_column = 0;
    UNROLLED(column, WIDTH) cells[column] = insertions[column + 1] = NEVER;

    for (int row = 0; row < read.length; ++row) {
        const Bases own = read.rows[row / 64];
        const auto everywhere = [&](uint64 plane) { return 0 - (plane >> row % 64 & 1); };
        const Bases read_bits{everywhere(own.low), everywhere(own.high), everywhere(own.unknown)};
        const int fresh = -clip_cost(row, read.left_clip()) * UNIT + (row << COLUMN_BITS);
        int deleting = NEVER, highest = NEVER, highest_column = 0;
#pragma unroll 1
        for (int first = 0; first < WIDTH; first += 32) {
            const Bases reference_bits = window(planes, corner + row + first);
            const unsigned mismatches = differing(reference_bits, read_bits, read.strand_code);
            UNROLLED(bit, 32) {
                const int column = WIDTH == 32 ? bit : first + bit;
                const int score = mismatches >> bit & 1 ? -mismatch_cost(reference_bits, read_bits, bit) : MATCH;
                const int aligned = max(cells[column], fresh + column) + score * UNIT;
                const int inserting = insertions[column + 1];
                if (aligned > highest) highest = aligned, highest_column = column;
                const int undeleted = max(aligned, inserting);
                cells[column] = max(undeleted, deleting);
                insertions[column] = max(inserting - LONGER_INSERTION, cells[column] - NEW_INSERTION);
                deleting = max(deleting - LONGER_DELETION, undeleted - NEW_DELETION);
            }
        }
        // On a tie the end is clipped; but not end to end, where that would move an insertion to the right.
        const int net_score = highest - clip_cost(read.length - 1 - row, read.right_clip()) * UNIT;
        if (net_score > (best | (UNIT - 1)) - (CLIP_EXTEND ? UNIT : 0))
            best = net_score, best_row = row, best_column = highest_column;
    }

    if (best >> ORIGIN_BITS <= hit.net_score) return;
    const int row = (best & (UNIT - 1)) >> COLUMN_BITS;
    const int column = best & ((1 << COLUMN_BITS) - 1);
    hit.start = corner + row + column;
    hit.first = row;
    hit.last = best_row + 1;
    hit.span = hit.last - row + best_column - column;
    hit.net_score = best >> ORIGIN_BITS;
    hit.score = hit.net_score + clip_cost(row, read.left_clip()) + clip_cost(read.length - hit.last, read.right_clip());
    hit.is_gapped = 1;
}
