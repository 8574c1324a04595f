// A K-mer is a seed if its middle S-mer has the lowest hash. That needs no context, so each thread tests its own.

constexpr int CHECK_BITS = 24;
enum View { CANONICAL, TOP, BOTTOM, VIEWS };

struct Hashed {
    uint64 hash;
    bool is_reverse;  // it is the reverse complement that was hashed
};

__device__ inline Hashed hashed(const Bases& bases, int offset, int length, int view) {
    const unsigned mask = first_bits(length);
    const unsigned low = bases.low >> offset & mask, high = bases.high >> offset & mask;
    const unsigned back_low = ~__brev(low) >> (32 - length), back_high = ~__brev(high) >> (32 - length);
    const unsigned converted = view == CANONICAL ? 0 : ~0u;  // turning C to T sets its high bit
    const uint64 forward = uint64(high | (low & converted)) << 32 | low;
    const uint64 backward = uint64(back_high | (back_low & converted)) << 32 | back_low;
    const bool is_reverse = view == BOTTOM || (view == CANONICAL && backward < forward);
    return {hash64(is_reverse ? backward : forward), is_reverse};
}

__device__ inline bool is_seed(const Bases& bases, int view) {
    if (bases.unknown & first_bits(K)) return false;
    const uint64 middle = hashed(bases, (K - S) / 2, S, view).hash;
    UNROLLED(offset, K - S + 1)
        if (offset != (K - S) / 2 && hashed(bases, offset, S, view).hash < middle) return false;
    return true;
}
