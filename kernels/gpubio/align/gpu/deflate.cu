// Compressing. Each range of the text becomes one BGZF block, and has a thread block of one warp to itself.
// `plan_blocks` finds the matches and the Huffman codes, which gives each block's size and so its place in the output.
// `write_blocks` then writes the bits.

#include "gzip.cuh"

constexpr int DISTANCES = LITERAL_SYMBOLS;  // the three codes lie one after another
constexpr int PRECODE = DISTANCES + DISTANCE_SYMBOLS;
constexpr int ALL_SYMBOLS = PRECODE + PRECODE_SYMBOLS;
constexpr int LONGEST_PRECODE = 7;
constexpr int MOST_STORED_BYTES = 0xffff;

// A literal byte has no distance.
struct Token {
    uint16 length_or_byte, distance;
};

// Its size is PLAN_BYTES in deflate.py.
struct Plan {
    int tokens;
    uint8 code_lengths[ALL_SYMBOLS];
    bool is_stored;
};

// Each doubling of a length has four symbols, and each doubling of a distance two.
__device__ inline int first_symbol(Token token) {
    if (!token.distance) return token.length_or_byte;
    if (token.length_or_byte == LONGEST_MATCH) return 285;
    const int value = token.length_or_byte - 3;
    const int extra = max(0, 29 - __clz(value));
    return 257 + 4 * extra + (value >> extra);
}

__device__ inline int distance_symbol(Token token) {
    const int value = token.distance - 1;
    const int extra = max(0, 30 - __clz(value));
    return 2 * extra + (value >> extra);
}

__device__ inline int common_bytes(const uint8* one, const uint8* other, int most) {
    for (int length = 0; length < most; length += 8)
        if (const uint64 differences = bits_at(one + length, 0) ^ bits_at(other + length, 0))
            return min(most, length + (__ffsll(differences) - 1) / 8);
    return most;
}

// LZ77, for 32 places at a time. Each lane compares its place with the latest one whose first bytes had the same hash.
// Returns the number of tokens, and counts their symbols.
__device__ int find_matches(const uint8* text, int size, Token* tokens, int* counts) {
    __shared__ uint16 latest[1 << HASH_BITS];  // places modulo 2^16, which is enough to give a distance
    for (int slot = lane(); slot < 1 << HASH_BITS; slot += WARP) latest[slot] = 0;
    const unsigned earlier_lanes = (1u << lane()) - 1;
    int found = 0;
    int covered = 0;  // the tokens so far stand for the text up to here
    for (int first = 0; first < size; first += WARP) {
        const int at = first + lane();
        const uint64 word = at < size ? bits_at(text + at, 0) : 0;
        const int hash = (word << (64 - 8 * SHORTEST_MATCH)) * 0x9e3779b97f4a7c15ull >> (64 - HASH_BITS);
        const unsigned same = __match_any_sync(WHOLE_WARP, at + SHORTEST_MATCH <= size ? hash : -1);
        __syncwarp();
        const int distance = same & earlier_lanes ? lane() - 31 + __clz(same & earlier_lanes) : uint16(at - latest[hash]);
        __syncwarp();
        if (same >> lane() == 1 && at + SHORTEST_MATCH <= size) latest[hash] = at;
        if (covered >= first + WARP) continue;

        int length = 0;
        if (at >= covered && at + SHORTEST_MATCH <= size && distance > 0 && distance <= min(at, WINDOW))
            length = common_bytes(text + at, text + at - distance, min(LONGEST_MATCH, size - at));
        // A match gives way to a longer one that starts a byte later.
        const bool is_match = length >= __shfl_down_sync(WHOLE_WARP, length, 1) && length >= SHORTEST_MATCH;

        // Go from match to match. The places between them are literals.
        const unsigned matches = __ballot_sync(WHOLE_WARP, is_match);
        bool is_token = false;
        while (covered < first + WARP) {
            const unsigned ahead = matches & ~0u << (covered - first);
            const int next = ahead ? __ffs(ahead) - 1 : WARP - 1;
            is_token |= at >= covered && lane() <= next && at < size;
            covered = first + next + __shfl_sync(WHOLE_WARP, is_match ? length : 1, next);
        }
        const unsigned taken = __ballot_sync(WHOLE_WARP, is_token);
        if (is_token) {
            const Token token = is_match ? Token{uint16(length), uint16(distance)} : Token{uint8(word), 0};
            tokens[found + __popc(taken & earlier_lanes)] = token;
            atomicAdd(&counts[first_symbol(token)], 1);
            if (is_match) atomicAdd(&counts[DISTANCES + distance_symbol(token)], 1);
        }
        found += __popc(taken);
    }
    return found;
}

// Huffman's method. If a code comes out too long, the counts are evened out and it is tried again.
__device__ void choose_lengths(const int* counts, int symbols, int longest, uint8* lengths) {
    __shared__ int weights[2 * LITERAL_SYMBOLS];  // the leaves from light to heavy, and then the inner nodes
    __shared__ short parents[2 * LITERAL_SYMBOLS], symbol_of_leaf[LITERAL_SYMBOLS];
    __syncwarp();
    const auto count_of = [&](int symbol) { return max(counts[symbol], int(symbol < 2)); };  // a tree needs two leaves
    int leaves = 0;
    for (int symbol = lane(); symbol < symbols; symbol += WARP) {
        lengths[symbol] = 0;
        const int own = count_of(symbol);
        if (!own) continue;
        int rank = 0;
        for (int other = 0; other < symbols; ++other) rank += count_of(other) && count_of(other) < own + (other < symbol);
        symbol_of_leaf[rank] = symbol;
        ++leaves;
    }
    leaves = warp_sum(leaves);
    const int root = 2 * leaves - 2;
    for (int halvings = 0;; ++halvings) {
        __syncwarp();
        for (int leaf = lane(); leaf < leaves; leaf += WARP) weights[leaf] = max(1, count_of(symbol_of_leaf[leaf]) >> halvings);
        __syncwarp();
        // Inner nodes are made in the order of their weights, so the lightest node is at the front of one of two queues.
        for (int node = leaves, leaf = 0, inner = leaves; lane() == 0 && node <= root; ++node) {
            weights[node] = 0;
            UNROLLED(child, 2) {
                const bool is_leaf = leaf < leaves && (inner == node || weights[leaf] <= weights[inner]);
                const int lightest = is_leaf ? leaf++ : inner++;
                weights[node] += weights[lightest];
                parents[lightest] = node;
            }
        }
        __syncwarp();
        bool fits = true;
        for (int leaf = lane(); leaf < leaves; leaf += WARP) {
            int depth = 0;
            for (int node = leaf; node != root; node = parents[node]) ++depth;
            lengths[symbol_of_leaf[leaf]] = depth;
            fits &= depth <= longest;
        }
        if (__all_sync(WHOLE_WARP, fits)) break;
    }
    __syncwarp();
}

// `tokens` has room for one for each byte of the text.
extern "C" __global__ void plan_blocks(const uint8* text, const int64* bounds, Token* tokens, Plan* plans, int64* sizes) {
    __shared__ int counts[ALL_SYMBOLS];
    __shared__ uint8 lengths[ALL_SYMBOLS];
    const int64 first = bounds[blockIdx.x];
    const int size = bounds[blockIdx.x + 1] - first;
    for (int symbol = lane(); symbol < ALL_SYMBOLS; symbol += WARP) counts[symbol] = symbol == END_OF_BLOCK;
    const int found = find_matches(text + first, size, tokens + first, counts);
    choose_lengths(counts, LITERAL_SYMBOLS, LONGEST_CODE, lengths);
    choose_lengths(counts + DISTANCES, DISTANCE_SYMBOLS, LONGEST_CODE, lengths + DISTANCES);
    for (int symbol = lane(); symbol < PRECODE; symbol += WARP) atomicAdd(&counts[PRECODE + lengths[symbol]], 1);
    choose_lengths(counts + PRECODE, PRECODE_SYMBOLS, LONGEST_PRECODE, lengths + PRECODE);

    Plan& plan = plans[blockIdx.x];
    int64 bits = 0;
    for (int symbol = lane(); symbol < ALL_SYMBOLS; symbol += WARP) {
        const int extra = symbol < DISTANCES ? extra_length_bits(symbol)
                          : symbol < PRECODE ? extra_distance_bits(symbol - DISTANCES)
                                             : 0;
        bits += int64(counts[symbol]) * (lengths[symbol] + extra);
        plan.code_lengths[symbol] = lengths[symbol];
    }
    const int64 compressed = (17 + 3 * PRECODE_SYMBOLS + warp_sum(bits) + 7) / 8;
    const int64 stored = size + 5 * (size / MOST_STORED_BYTES + 1);
    if (lane() > 0) return;
    plan.tokens = found;
    plan.is_stored = stored < compressed;
    sizes[blockIdx.x] = BGZF_HEADER_BYTES + min(stored, compressed) + TRAILER_BYTES;
}

// Up to 64 bits, of which the lowest come first.
struct Bits {
    uint64 value = 0;
    int count = 0;

    __device__ Bits then(Bits more) const { return {value | more.value << count, count + more.count}; }
};

// Writes into zeros. Neighbouring lanes, and blocks, share words, so each adds its bits with an atomic OR.
struct BitWriter {
    uint64* words;
    int64 bit;

    // Each lane's bits follow those of the lane before.
    __device__ void put_each(Bits own) {
        const int up_to_own = warp_prefix_sum(own.count);
        const int64 at = bit + up_to_own - own.count;
        if (own.count) atomicOr(&words[at / 64], own.value << at % 64);
        if (at % 64 + own.count > 64) atomicOr(&words[at / 64 + 1], own.value >> (64 - at % 64));
        bit += __shfl_sync(WHOLE_WARP, up_to_own, WARP - 1);
    }

    __device__ void put_once(uint64 value, int count) { put_each(lane() == 0 ? Bits{value, count} : Bits{}); }
};

// The lengths fix the codes: in the order of length and symbol, each is the sum of 2^-length over those before it.
__device__ void assign_codes(const uint8* lengths, int symbols, uint16* codes) {
    for (int symbol = lane(); symbol < symbols; symbol += WARP) {
        unsigned sum = 0;
        for (int other = 0; other < symbols; ++other)
            if (lengths[other] && lengths[other] < lengths[symbol] + (other < symbol)) sum += 1u << (32 - lengths[other]);
        codes[symbol] = __brev(sum);  // a code is written from its highest bit
    }
}

__device__ void write_tokens(BitWriter& writer, const Plan& plan, const Token* tokens) {
    __shared__ uint8 lengths[ALL_SYMBOLS];
    __shared__ uint16 codes[ALL_SYMBOLS];
    for (int symbol = lane(); symbol < ALL_SYMBOLS; symbol += WARP) lengths[symbol] = plan.code_lengths[symbol];
    __syncwarp();
    assign_codes(lengths, LITERAL_SYMBOLS, codes);
    assign_codes(lengths + DISTANCES, DISTANCE_SYMBOLS, codes + DISTANCES);
    assign_codes(lengths + PRECODE, PRECODE_SYMBOLS, codes + PRECODE);
    __syncwarp();
    const auto code = [&](int symbol) { return Bits{codes[symbol], lengths[symbol]}; };
    const auto extra = [](int value, int count) { return Bits{uint64(low_bits(value, count)), count}; };

    writer.put_once(1 | DYNAMIC << 1, 3);
    writer.put_once((LITERAL_SYMBOLS - 257) | (DISTANCE_SYMBOLS - 1) << 5 | (PRECODE_SYMBOLS - 4) << 10, 14);
    writer.put_each(lane() < PRECODE_SYMBOLS ? Bits{lengths[PRECODE + PRECODE_ORDER[lane()]], 3} : Bits{});
    for (int symbol = lane(); symbol - lane() < PRECODE; symbol += WARP)
        writer.put_each(symbol < PRECODE ? code(PRECODE + lengths[symbol]) : Bits{});
    for (int number = lane(); number - lane() <= plan.tokens; number += WARP) {
        const Token token = number < plan.tokens ? tokens[number] : Token{END_OF_BLOCK, 0};
        const int first = first_symbol(token);
        Bits bits = code(first);
        if (token.distance) {
            const int second = distance_symbol(token);
            bits = bits.then(extra(token.length_or_byte - 3, extra_length_bits(first)));
            bits = bits.then(code(DISTANCES + second)).then(extra(token.distance - 1, extra_distance_bits(second)));
        }
        writer.put_each(number <= plan.tokens ? bits : Bits{});
    }
}

// Text that would grow is written as it is.
__device__ void write_stored(BitWriter& writer, const uint8* text, int size) {
    for (int first = 0; first <= size; first += MOST_STORED_BYTES) {
        const int count = min(MOST_STORED_BYTES, size - first);
        writer.put_once(int(count < MOST_STORED_BYTES) | STORED << 1, 8);
        writer.put_once(count | uint64(count ^ 0xffff) << 16, 32);
        for (int at = lane(); at - lane() < count; at += WARP) writer.put_each(at < count ? Bits{text[first + at], 8} : Bits{});
    }
}

// `out` must hold zeros. `offsets` has each block's place in it, and then the end of the last.
extern "C" __global__ void write_blocks(const uint8* text, const int64* bounds, const Token* tokens, const Plan* plans,
                                        const int64* offsets, uint64* out) {
    const int64 first = bounds[blockIdx.x];
    const int size = bounds[blockIdx.x + 1] - first;
    const int64 end = offsets[blockIdx.x + 1];
    BitWriter writer{out, 8 * offsets[blockIdx.x]};
    writer.put_once(0x04088b1f, 64);             // gzip's header, with no date
    writer.put_once(0x000243420006ff00ull, 64);  // and one extra field, "BC", for the block's size
    writer.put_once(uint16(end - offsets[blockIdx.x] - 1), 16);
    if (plans[blockIdx.x].is_stored) write_stored(writer, text + first, size);
    else write_tokens(writer, plans[blockIdx.x], tokens + first);
    writer.bit = 8 * (end - TRAILER_BYTES);
    writer.put_once(checksum(text + first, size, 0) | uint64(size) << 32, 64);
}
