// Bases as three planes of bits, 64 to a row: A, C, G and T are 0 to 3 in `high` and `low`. Any other letter is
// `unknown`, and a place outside all sequences is both `unknown` and `low`.

using uint64 = unsigned long long;

struct Bases {
    uint64 low, high, unknown;
};

// Returns the 64 bases from any position.
__device__ inline Bases window(const Bases* __restrict__ planes, int64 position) {
    const Bases near = planes[position >> 6], far = planes[(position >> 6) + 1];
    const int shift = position & 63;
    const auto joined = [&](uint64 first, uint64 next) { return first >> shift | next << 1 << (63 - shift); };
    return {joined(near.low, far.low), joined(near.high, far.high), joined(near.unknown, far.unknown)};
}

__device__ inline uint64 first_bits(int count) { return ~0ull >> (64 - min(count, 64)); }

// MurmurHash3's finaliser. The offset keeps a run of A from always being the lowest.
__device__ inline uint64 hash64(uint64 word) {
    word += 0x9E3779B97F4A7C15;
    word = (word ^ word >> 33) * 0xFF51AFD7ED558CCD;
    word = (word ^ word >> 33) * 0xC4CEB9FE1A85EC53;
    return word ^ word >> 33;
}
