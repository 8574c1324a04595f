// What compressing and inflating share: DEFLATE's symbols (RFC 1951) and gzip's checksum (RFC 1952).

using uint8 = unsigned char;
using uint16 = unsigned short;
using uint64 = unsigned long long;

[[maybe_unused]] constexpr int WINDOW = 1 << 15;  // the longest distance of a match
constexpr int LONGEST_MATCH = 258;
constexpr int LONGEST_CODE = 15;
constexpr int END_OF_BLOCK = 256;       // the symbols below it are literal bytes, and those above it lengths of matches
constexpr int LITERAL_SYMBOLS = 286;
constexpr int DISTANCE_SYMBOLS = 30;
constexpr int PRECODE_SYMBOLS = 19;     // the precode encodes the lengths of the other two codes
constexpr int BGZF_HEADER_BYTES = 18;
constexpr int TRAILER_BYTES = 8;
enum BlockType { STORED, FIXED, DYNAMIC };

__constant__ uint8 PRECODE_ORDER[PRECODE_SYMBOLS] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};

// A symbol of a length or a distance stands for a range of values, and these many bits after it pick one.
__device__ inline int extra_length_bits(int symbol) { return symbol < 265 || symbol == 285 ? 0 : (symbol - 261) / 4; }
__device__ inline int extra_distance_bits(int symbol) { return max(0, symbol / 2 - 1); }

// The 64 bits from any bit on. The card loads only aligned words, so 16 spare bytes must follow the data.
__device__ inline uint64 bits_at(const uint8* data, int64 bit) {
    const uint64 address = uint64(data) + (bit >> 3);
    const uint64* words = (const uint64*)(address & ~7ull);
    const int shift = 8 * (address & 7) + (bit & 7);
    return words[0] >> shift | words[1] << 1 << (63 - shift);
}

__device__ inline int low_bits(uint64 word, int count) { return unsigned(word) & ((1u << count) - 1); }

// The total over this lane and those before it.
__device__ inline int warp_prefix_sum(int value) {
    UNROLLED(step, 5) {
        const int earlier = __shfl_up_sync(WHOLE_WARP, value, 1 << step);
        if (lane() >= 1 << step) value += earlier;
    }
    return value;
}

// A CRC is the remainder of a polynomial over bits, whose highest bit here stands for 1.
__device__ inline unsigned times_x(unsigned remainder) { return remainder >> 1 ^ (remainder & 1 ? 0xedb88320u : 0); }

__device__ inline unsigned times(unsigned one, unsigned other) {
    unsigned product = 0;
    for (; one; one <<= 1, other = times_x(other))
        if (one >> 31) product ^= other;
    return product;
}

// The CRC of two texts is that of the second, XOR that of the first times x to the power of the second's bits. So each
// lane takes a slice. The result is this text's share in the CRC of one that goes on for `bytes_after`.
__device__ inline unsigned checksum(const uint8* text, int64 size, int64 bytes_after) {
    const int64 last = size * (lane() + 1) / WARP;
    unsigned share = ~0u;
    for (int64 at = size * lane() / WARP; at < last; ++at) {
        share ^= text[at];
        UNROLLED(bit, 8) share = times_x(share);
    }
    share = ~share;
    unsigned power = 1u << (31 - 8);
    for (int64 left = size - last + bytes_after; left; left /= 2, power = times(power, power))
        if (left & 1) share = times(share, power);
    UNROLLED(step, 5) share ^= __shfl_xor_sync(WHOLE_WARP, share, 1 << step);
    return share;
}
