// Mate rescue. A warp looks for a read in the window that its mate implies. Each lane takes a diagonal and counts the
// words of 7 bases that match on it, with no table: ANDing the matches with themselves, shifted by 1, 2 and 3, leaves a
// bit for each word.

#include "planes.cuh"
#include "ungapped.cuh"

constexpr int NARROW_BAND = 32;  // diagonals in a band

// The layout of WINDOW in data/alignments.py.
struct Window {
    int64 diagonal;
    int read;
    short width, strand_code;
};

// Returns votes << 16 | number, of the best diagonal outside the band around `excluded`.
__device__ inline int best_diagonal(const Bases* planes, const Read& read, const Window& task, int excluded) {
    int best = 0;
    for (int at = lane(); at < task.width; at += WARP) {
        int votes = 0;
        for (int offset = 0; offset < read.length; offset += 64) {
            const Bases reference_bits = window(planes, task.diagonal + at + offset);
            uint64 same =
                ~differing(reference_bits, read.rows[offset / 64], read.strand_code) & first_bits(read.length - offset);
            same &= same >> 1;
            same &= same >> 2;
            votes += __popcll(same & same >> 3);
        }
        if (abs(at - excluded) > NARROW_BAND / 2) best = max(best, votes << 16 | at);
    }
    return -warp_min(-best);
}

extern "C" __global__ void scan(const Bases* planes, BATCH, const Window* windows, int64 count, Hit* hits) {
    const int number = thread_in_grid() / WARP;
    if (number >= count) return;
    const Window task = windows[number];
    const Read read = READ(task.read, task.strand_code);
    const int best = best_diagonal(planes, read, task, -NARROW_BAND);
    const int second = best_diagonal(planes, read, task, best & 0xffff);
    if (lane() >= 2) return;
    const bool has_runner_up = 2 * (second >> 16) > best >> 16;
    Hit hit = align_ungapped(planes, read, task.diagonal + ((lane() && has_runner_up ? second : best) & 0xffff));
    if (lane() && !has_runner_up) hit.score = 0;
    hits[2 * number + lane()] = hit;
}
