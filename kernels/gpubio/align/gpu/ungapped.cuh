// Comparing a read with the reference. The scores, from MATCH to CLIP_EXTEND, are constants of each compilation.

constexpr int UNKNOWN_COST = 1, OUTSIDE_COST = 200;
enum Conversion { UNCONVERTED, C_TO_T, G_TO_A };

struct Hit {
    int64 start;
    int read;
    short score, merit, first, last, span;
    unsigned char frame, is_gapped;  // the frame is conversion << 1 | strand
};

// One strand of one read.
struct Read {
    const Bases* rows;
    int number, length, frame;
};

#define BATCH const Bases *__restrict__ read_planes, int64 rows, const int *__restrict__ lengths
#define READ(number, frame) \
    Read { read_planes + (2 * (number) + ((frame) & 1)) * rows, number, lengths[number], frame }

// A bit for each base that does not match. C and T differ in `high` alone, and so do G and A.
__device__ inline uint64 differing(const Bases& theirs, const Bases& ours, int frame) {
    const int conversion = frame >> 1;
    const uint64 excused = conversion == C_TO_T   ? ours.low & ours.high
                           : conversion == G_TO_A ? ~(ours.low | ours.high)
                                                  : 0;
    return (theirs.low ^ ours.low) | ((theirs.high ^ ours.high) & ~excused) | theirs.unknown | ours.unknown;
}

__device__ inline int cost_of_flaw(const Bases& theirs, const Bases& ours, int bit) {
    if ((theirs.unknown & theirs.low) >> bit & 1) return OUTSIDE_COST;
    return (theirs.unknown | ours.unknown) >> bit & 1 ? UNKNOWN_COST : MISMATCH;
}

__device__ inline int clip_cost(int bases) { return bases > 0 ? CLIP_OPEN + bases * CLIP_EXTEND : 0; }

// The best alignment without gaps. Only the few bases that do not match are visited. On a tie, an end is clipped.
__device__ inline Hit along(const Bases* planes, const Read& read, int64 diagonal) {
    int best = -OUTSIDE_COST, first = 0, last = 0, running = 0, start = 0, done = 0;
    for (int offset = 0; offset < read.length; offset += 64) {
        const Bases theirs = window(planes, diagonal + offset), ours = read.rows[offset / 64];
        uint64 flaws = differing(theirs, ours, read.frame) & first_bits(read.length - offset);
        for (; flaws; flaws &= flaws - 1) {
            const int bit = __ffsll(flaws) - 1;
            running += (offset + bit - done) * MATCH;
            if (running - CLIP_OPEN > best) best = running - CLIP_OPEN, first = start, last = offset + bit;
            running -= cost_of_flaw(theirs, ours, bit);
            done = offset + bit + 1;
            if (running <= -CLIP_OPEN) running = -CLIP_OPEN, start = done;
        }
    }
    running += (read.length - done) * MATCH;
    if (running > best) best = running, first = start, last = read.length;
    const int score = last > first ? max(0, best + CLIP_OPEN * ((first > 0) + (last < read.length))) : 0;
    const short merit = score - clip_cost(first) - clip_cost(read.length - last);
    return {diagonal + first,
            read.number,
            short(score),
            merit,
            short(first),
            short(last),
            short(last - first),
            (unsigned char)read.frame,
            0};
}
