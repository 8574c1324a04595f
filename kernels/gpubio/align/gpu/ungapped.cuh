// Comparing a read with the reference. The scores, from MATCH to CLIP_EXTEND, are constants of each compilation.

constexpr int UNKNOWN_COST = 1, OUTSIDE_COST = 200;
enum Conversion { UNCONVERTED, C_TO_T, G_TO_A };

// The layout of HIT in data/alignments.py.
struct Hit {
    int64 start;
    int read;
    short score, net_score, first, last, span;
    unsigned char strand_code, is_gapped;  // the strand code is conversion << 1 | is_reverse
};

// One strand of one read.
struct Read {
    const Bases* rows;
    int number, length, strand_code;

    // What opening a clip costs at the start and at the end of this strand.
    __device__ int left_clip() const { return strand_code & 1 ? CLIP_3PRIME : CLIP_5PRIME; }
    __device__ int right_clip() const { return strand_code & 1 ? CLIP_5PRIME : CLIP_3PRIME; }
};

#define BATCH const Bases *__restrict__ read_planes, int64 rows, const int *__restrict__ lengths
#define READ(number, strand_code) \
    Read { read_planes + (2 * (number) + ((strand_code) & 1)) * rows, number, lengths[number], strand_code }

// Returns a bit for each base that does not match. C and T differ in `high` alone, and so do G and A.
__device__ inline uint64 differing(const Bases& reference_bits, const Bases& read_bits, int strand_code) {
    const int conversion = strand_code >> 1;
    const uint64 excused = conversion == C_TO_T   ? read_bits.low & read_bits.high
                           : conversion == G_TO_A ? ~(read_bits.low | read_bits.high)
                                                  : 0;
    return (reference_bits.low ^ read_bits.low) | ((reference_bits.high ^ read_bits.high) & ~excused) |
           reference_bits.unknown | read_bits.unknown;
}

__device__ inline int mismatch_cost(const Bases& reference_bits, const Bases& read_bits, int bit) {
    if ((reference_bits.unknown & reference_bits.low) >> bit & 1) return OUTSIDE_COST;
    return (reference_bits.unknown | read_bits.unknown) >> bit & 1 ? UNKNOWN_COST : MISMATCH;
}

__device__ inline int clip_cost(int bases, int opening) { return bases > 0 ? opening + bases * CLIP_EXTEND : 0; }

// Returns the best ungapped alignment. Only the few bases that do not match are visited. On a tie, an end is clipped.
__device__ inline Hit align_ungapped(const Bases* planes, const Read& read, int64 diagonal) {
    const int left = read.left_clip(), right = read.right_clip();
    int best = -OUTSIDE_COST, first = 0, last = 0, running = 0, start = 0, done = 0;
    for (int offset = 0; offset < read.length; offset += 64) {
        const Bases reference_bits = window(planes, diagonal + offset);
        const Bases read_bits = read.rows[offset / 64];
        uint64 mismatches = differing(reference_bits, read_bits, read.strand_code) & first_bits(read.length - offset);
        for (; mismatches; mismatches &= mismatches - 1) {
            const int bit = __ffsll(mismatches) - 1;
            running += (offset + bit - done) * MATCH;
            if (running - right > best) best = running - right, first = start, last = offset + bit;
            running -= mismatch_cost(reference_bits, read_bits, bit);
            done = offset + bit + 1;
            if (running <= -left) running = -left, start = done;
        }
    }
    running += (read.length - done) * MATCH;
    if (running > best) best = running, first = start, last = read.length;
    const int score = last > first ? max(0, best + left * (first > 0) + right * (last < read.length)) : 0;
    const short net_score = score - clip_cost(first, left) - clip_cost(read.length - last, right);
    return {diagonal + first,
            read.number,
            short(score),
            net_score,
            short(first),
            short(last),
            short(last - first),
            (unsigned char)read.strand_code,
            0};
}
