// A warp looks for a read in the window that its mate implies. Each lane takes a diagonal and counts the words of 7
// bases that match on it, with no table: ANDing the matches with themselves, shifted by 1, 2 and 3, leaves a bit for
// each word.

#include "planes.cuh"
#include "ungapped.cuh"

constexpr int NARROW = 32;  // diagonals in a band

struct Window {
    int64 diagonal;
    int read;
    short width, frame;
};

// Returns votes << 16 | number, of the best diagonal outside the band around `shunned`.
__device__ inline int winner(const Bases* planes, const Read& read, const Window& task, int shunned) {
    int best = 0;
    for (int at = lane(); at < task.width; at += WARP) {
        int votes = 0;
        for (int offset = 0; offset < read.length; offset += 64) {
            const Bases theirs = window(planes, task.diagonal + at + offset);
            uint64 same = ~differing(theirs, read.rows[offset / 64], read.frame) & first_bits(read.length - offset);
            same &= same >> 1;
            same &= same >> 2;
            votes += __popcll(same & same >> 3);
        }
        if (abs(at - shunned) > NARROW / 2) best = max(best, votes << 16 | at);
    }
    return -warp_min(-best);
}

extern "C" __global__ void scan(const Bases* planes, BATCH, const Window* windows, int64 count, Hit* hits) {
    const int number = thread_in_grid() / WARP;
    if (number >= count) return;
    const Window task = windows[number];
    const Read read = READ(task.read, task.frame);
    const int best = winner(planes, read, task, -NARROW), second = winner(planes, read, task, best & 0xffff);
    if (lane() >= 2) return;
    const bool has_rival = 2 * (second >> 16) > best >> 16;
    Hit hit = along(planes, read, task.diagonal + ((lane() && has_rival ? second : best) & 0xffff));
    if (lane() && !has_rival) hit.score = 0;
    hits[2 * number + lane()] = hit;
}
