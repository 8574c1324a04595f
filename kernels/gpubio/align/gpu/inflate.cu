// Inflating. A DEFLATE block can only be decoded from its start, so each warp takes other blocks. Its lanes all follow
// the same bits, and share the work of finding a code's length and of copying. Each thread block is one warp.
//
// Nothing says where a gzip file's blocks start, and a match may copy from the 32 KB before its block. So:
//   1. `find_starts` looks for the first block in each segment of the file.
//   2. `measure` decodes from each start to the next, and counts the text. The host follows the chain of true starts.
//   3. `decode_symbols` decodes again, into 16-bit symbols: a byte, or 256 plus a place in the unknown window.
//   4. `resolve` turns the symbols into bytes, and `checksums` lets the host check them.

#include "gzip.cuh"

constexpr int64 SEGMENT_BITS = 8 * SEGMENT_BYTES;
constexpr int64 LONGEST_STRETCH_BITS = 8 * LONGEST_STRETCH_BYTES;
constexpr int ALL_CODES = 1 << LONGEST_CODE;
constexpr int FIXED_LITERALS = 288, FIXED_DISTANCES = 32;  // the fixed codes each have two symbols that are never used

// A Huffman code. If all its codes are padded to 15 bits, the shorter ones are the smaller numbers. Lane n holds the
// limit below which a number starts with a code of up to n bits, so one vote finds the length of the next code.
struct Code {
    int limit;
    int offset;  // from a code of the lane's length to its place in `symbols`
    short* symbols;

    // Returns the share of all 15-bit numbers that start with no code. It is negative if there are too many codes.
    __device__ int build(const uint8* lengths, int count) {
        const int spare_bits = LONGEST_CODE - min(lane(), LONGEST_CODE);
        int own = 0;
        __syncwarp();
        for (int symbol = 0; symbol < count; ++symbol) own += lane() && lengths[symbol] == lane();
        limit = warp_prefix_sum(own << spare_bits);
        int place = warp_prefix_sum(own) - own;
        offset = place - ((limit >> spare_bits) - own);
        for (int symbol = 0; symbol < count; ++symbol)
            if (lane() && lengths[symbol] == lane()) symbols[place++] = symbol;
        __syncwarp();
        return ALL_CODES - __shfl_sync(WHOLE_WARP, limit, LONGEST_CODE);
    }

    // Takes the next code off `word`, and returns its symbol, or -1.
    __device__ int take(uint64& word, int64& bit) const {
        const int number = __brev(unsigned(word)) >> (32 - LONGEST_CODE);
        const int length = __ffs(__ballot_sync(WHOLE_WARP, number < limit)) - 1;
        if (length < 0) return -1;
        word >>= length;
        bit += length;
        return symbols[__shfl_sync(WHOLE_WARP, offset, length) + (number >> (LONGEST_CODE - length))];
    }
};

__device__ inline int take_bits(uint64& word, int64& bit, int count) {
    const int value = low_bits(word, count);
    word >>= count;
    bit += count;
    return value;
}

struct Tables {
    uint8 lengths[FIXED_LITERALS + FIXED_DISTANCES];
    short literals[FIXED_LITERALS], distances[FIXED_DISTANCES];
};

// It reads at most a block's header past `limit`, so a spare kilobyte must follow the data.
struct Decoder {
    const uint8* data;
    int64 bit, limit;
    uint8* lengths;
    Code literals, distances;
    bool is_usual;  // whether the codes leave no bits without a meaning, as those of real compressors do

    __device__ Decoder(const uint8* data, int64 bit, int64 limit, Tables& tables)
        : data(data), bit(bit), limit(limit), lengths(tables.lengths), literals{0, 0, tables.literals},
          distances{0, 0, tables.distances}, is_usual(false) {}

    // Reads the codes of a dynamic block, from after its type. Returns whether they are valid.
    __device__ bool read_codes() {
        uint64 word = bits_at(data, bit);
        const int literal_count = 257 + take_bits(word, bit, 5);
        const int total = literal_count + 1 + take_bits(word, bit, 5);
        const int given = 4 + take_bits(word, bit, 4);
        if (literal_count > LITERAL_SYMBOLS || total - literal_count > DISTANCE_SYMBOLS) return false;
        __syncwarp();
        if (lane() < PRECODE_SYMBOLS) lengths[PRECODE_ORDER[lane()]] = lane() < given ? bits_at(data, bit) >> 3 * lane() & 7 : 0;
        bit += 3 * given;
        Code precode = distances;
        if (precode.build(lengths, PRECODE_SYMBOLS) < 0) return false;

        int unused = 2 * ALL_CODES;  // counting it down stops most false starts after a few symbols
        for (int done = 0, length = 0; done < total;) {
            word = bits_at(data, bit);
            const int kind = precode.take(word, bit);
            const int repeats = kind < 16    ? 1
                                : kind == 16 ? 3 + take_bits(word, bit, 2)
                                : kind == 17 ? 3 + take_bits(word, bit, 3)
                                             : 11 + take_bits(word, bit, 7);
            if (kind < 0 || done + repeats > total || (kind == 16 && done == 0)) return false;
            length = kind < 16 ? kind : kind == 16 ? length : 0;
            if (length && (unused -= repeats * (ALL_CODES >> length)) < 0) return false;
            for (int symbol = done + lane(); symbol < done + repeats; symbol += WARP) lengths[symbol] = length;
            done += repeats;
        }
        const int unused_literals = literals.build(lengths, literal_count);
        const int unused_distances = distances.build(lengths + literal_count, total - literal_count);
        is_usual = unused_literals == 0 && unused_distances % (ALL_CODES / 2) == 0;
        return unused_literals >= 0 && unused_distances >= 0 && lengths[END_OF_BLOCK];
    }

    __device__ void use_fixed_codes() {
        __syncwarp();
        for (int symbol = lane(); symbol < FIXED_LITERALS + FIXED_DISTANCES; symbol += WARP)
            lengths[symbol] = symbol < 144 ? 8 : symbol < 256 ? 9 : symbol < 280 ? 7 : symbol < FIXED_LITERALS ? 8 : 5;
        literals.build(lengths, FIXED_LITERALS);
        distances.build(lengths + FIXED_LITERALS, FIXED_DISTANCES);
    }

    // Decodes one block. Returns whether it is valid, and ends before the limit.
    template <typename Output>
    __device__ bool decode_block(Output& output, bool& is_final) {
        uint64 word = bits_at(data, bit);
        is_final = take_bits(word, bit, 1);
        const int type = take_bits(word, bit, 2);
        if (type == STORED) return copy_stored(output);
        if (type == FIXED) use_fixed_codes();
        else if (type != DYNAMIC || !read_codes()) return false;
        while (bit < limit) {
            word = bits_at(data, bit);
            const int symbol = literals.take(word, bit);
            if (symbol < 0 || symbol >= LITERAL_SYMBOLS) return false;
            if (symbol == END_OF_BLOCK) return bit <= limit;
            if (symbol < END_OF_BLOCK) {
                output.add(1, 0, symbol);
                continue;
            }
            int extra = extra_length_bits(symbol);
            const int length = symbol == 285 ? LONGEST_MATCH : 3 + ((symbol - 257 - 4 * extra) << extra) + take_bits(word, bit, extra);
            const int second = distances.take(word, bit);
            if (second < 0 || second >= DISTANCE_SYMBOLS) return false;
            extra = extra_distance_bits(second);
            output.add(length, 1 + ((second - 2 * extra) << extra) + take_bits(word, bit, extra), 0);
        }
        return false;
    }

    template <typename Output>
    __device__ bool copy_stored(Output& output) {
        const int64 first = (bit + 7) / 8 + 4;
        const unsigned sizes = bits_at(data + first - 4, 0);
        const int size = sizes & 0xffff;
        bit = 8 * (first + size);
        if ((size ^ sizes >> 16) != 0xffff || bit > limit) return false;
        for (int at = 0; at < size; ++at) output.add(1, 0, data[first + at]);
        return true;
    }

    // Goes past a member's trailer and the next one's header. Returns false if there is none before the limit.
    __device__ bool enter_next_member() {
        constexpr int HAS_CHECKSUM = 2, HAS_EXTRA = 4, HAS_NAME = 8, HAS_COMMENT = 16;
        int64 at = (bit + 7) / 8 + TRAILER_BYTES;
        const uint64 header = bits_at(data + at, 0);
        const int flags = uint8(header >> 24);
        if (low_bits(header, 24) != 0x088b1f) return false;
        at += 10;
        if (flags & HAS_EXTRA) at += 2 + low_bits(bits_at(data + at, 0), 16);
        for (int texts = __popc(flags & (HAS_NAME | HAS_COMMENT)); texts && 8 * at < limit; ++at) texts -= !data[at];
        bit = 8 * (at + (flags & HAS_CHECKSUM ? 2 : 0));
        return bit < limit;
    }
};

struct Counter {
    int64 size = 0;
    __device__ void add(int length, int, int) { size += length; }
};

// Collects 32 places of the output, one for each lane, and then writes them together.
template <typename Symbol>
struct Writer {
    Symbol* out;
    int64 room;
    int64 written = 0;
    int held = 0;
    int own_distance = 0, own_byte = 0;

    __device__ void add(int length, int distance, int byte) {
        for (;;) {
            if (lane() >= held) {
                own_distance = distance;
                own_byte = byte;
            }
            const int taken = min(length, WARP - held);
            held += taken;
            length -= taken;
            if (held == WARP) flush();
            if (!length) return;
        }
    }

    __device__ void flush() {
        const bool is_inside = lane() < held && written + lane() < room;
        int source = lane() - own_distance;
        int symbol = own_byte;
        if (own_distance && is_inside)
            symbol = source >= 0 ? -1 : written + source >= 0 ? out[written + source] : 256 + WINDOW + written + source;
        // A place that copies one of these 32 asks that lane. If that does not know yet, it takes over its source.
        while (__any_sync(WHOLE_WARP, symbol < 0)) {
            const int theirs = __shfl_sync(WHOLE_WARP, symbol, source);
            source = __shfl_sync(WHOLE_WARP, source, source);
            if (symbol < 0) symbol = theirs;
        }
        if (is_inside) out[written + lane()] = symbol;
        __syncwarp();
        written += held;
        held = 0;
    }
};

// Whether the bits could start a dynamic block: its counts are in range, and its precode is complete.
__device__ inline bool may_start_block(const uint8* data, int64 bit) {
    const unsigned word = bits_at(data, bit);
    const uint64 lengths = bits_at(data, bit + 17) & ((1ull << 3 * (4 + (word >> 13 & 15))) - 1);
    int share = 0;
    UNROLLED(rank, PRECODE_SYMBOLS) share += 128 >> (lengths >> 3 * rank & 7) & 127;
    return (word >> 1 & 3) == DYNAMIC && (word >> 3 & 31) < 30 && (word >> 8 & 31) < 30 && share == 128;
}

// A segment without a start gets -1. The first segment's start is known.
extern "C" __global__ void find_starts(const uint8* data, int64 first_bit, int64 limit, int64* starts) {
    __shared__ Tables tables;
    int64 found = blockIdx.x == 0 ? first_bit : -1;
    const int64 end = min(limit, (blockIdx.x + 1) * SEGMENT_BITS);
    for (int64 first = blockIdx.x * SEGMENT_BITS; first < end && found < 0; first += WARP) {
        unsigned candidates = __ballot_sync(WHOLE_WARP, may_start_block(data, first + lane()));
        for (; candidates && found < 0; candidates &= candidates - 1) {
            const int64 start = first + __ffs(candidates) - 1;
            Decoder decoder(data, start + 3, limit, tables);
            if (start < end && decoder.read_codes() && decoder.is_usual) found = start;
        }
    }
    if (lane() == 0) starts[blockIdx.x] = found;
}

// Whole blocks that one warp decodes. The columns of a table in inflate.py.
struct Stretch {
    int64 start, end;  // in bits
    int64 size, members;
};

// A stretch ends at another's start, or else before the first block that is cut off or invalid.
extern "C" __global__ void measure(const uint8* data, int64 limit, const int64* starts, Stretch* stretches) {
    __shared__ Tables tables;
    const int64 start = starts[blockIdx.x];
    Stretch stretch{start, start, 0, 0};
    Decoder decoder(data, start, min(limit, start + LONGEST_STRETCH_BITS), tables);
    Counter counter;
    bool is_final;
    while (start >= 0 && decoder.decode_block(counter, is_final) && (!is_final || decoder.enter_next_member())) {
        stretch = {start, decoder.bit, counter.size, stretch.members + is_final};
        if (decoder.bit == limit || starts[decoder.bit / SEGMENT_BITS] == decoder.bit) break;
    }
    if (lane() == 0) stretches[blockIdx.x] = stretch;
}

struct MemberEnd {
    int64 place;
    uint64 trailer;
};

// Here a stretch's `size` and `members` are the totals of those before it, and a last row has those of all.
extern "C" __global__ void decode_symbols(const uint8* data, int64 limit, const Stretch* chain, uint16* symbols,
                                          MemberEnd* ends) {
    __shared__ Tables tables;
    const Stretch own = chain[blockIdx.x];
    Decoder decoder(data, own.start, limit, tables);
    Writer<uint16> writer{symbols + own.size, chain[blockIdx.x + 1].size - own.size};
    bool is_final;
    for (int64 member = own.members; decoder.bit < own.end && decoder.decode_block(writer, is_final);) {
        if (!is_final) continue;
        if (lane() == 0) ends[member++] = {own.size + writer.written + writer.held, bits_at(data + (decoder.bit + 7) / 8, 0)};
        decoder.enter_next_member();
    }
    writer.flush();
}

// `text` starts with the window before the first stretch. Later windows consist of the stretches' tails, so one thread
// block first resolves those, in order. Then each stretch has a thread block for the rest of it.
extern "C" __global__ void __launch_bounds__(RESOLVING_THREADS)
    resolve(const uint16* symbols, const Stretch* chain, int64 count, int64 is_for_tails, uint8* text) {
    constexpr int AT_ONCE = 16;  // loads that are under way together
    for (int64 number = blockIdx.x; number < count; number += gridDim.x) {
        const uint16* own_symbols = symbols + chain[number].size;
        uint8* window = text + chain[number].size;
        const int size = chain[number + 1].size - chain[number].size;
        const int tail = max(0, size - WINDOW);
        const int last = is_for_tails ? size : tail;
        for (int first = (is_for_tails ? tail : 0) + threadIdx.x; first < last; first += AT_ONCE * RESOLVING_THREADS) {
            const auto place = [&](int turn) { return first + turn * RESOLVING_THREADS; };
            int own[AT_ONCE];
            UNROLLED(turn, AT_ONCE) own[turn] = place(turn) < last ? own_symbols[place(turn)] : 0;
            UNROLLED(turn, AT_ONCE) if (own[turn] >= 256) own[turn] = window[own[turn] - 256];
            UNROLLED(turn, AT_ONCE) if (place(turn) < last) window[WINDOW + place(turn)] = own[turn];
        }
        __syncthreads();
    }
}

// Each range between two bounds lies in one member, and adds its share to that member's CRC.
extern "C" __global__ void checksums(const uint8* text, const int64* bounds, const int64* members, const int64* member_ends,
                                     unsigned* sums) {
    const int64 first = bounds[blockIdx.x], last = bounds[blockIdx.x + 1], member = members[blockIdx.x];
    const unsigned share = checksum(text + first, last - first, member_ends[member] - last);
    if (lane() == 0) atomicXor(&sums[member], share);
}

// The blocks of deflate.cu need none of that, since their places are known and each starts without a window.
extern "C" __global__ void inflate_blocks(const uint8* data, const int64* offsets, const int64* bounds, uint8* text,
                                          int* faults) {
    __shared__ Tables tables;
    const int64 trailer = offsets[blockIdx.x + 1] - TRAILER_BYTES;
    Decoder decoder(data, 8 * (offsets[blockIdx.x] + BGZF_HEADER_BYTES), 8 * trailer, tables);
    Writer<uint8> writer{text + bounds[blockIdx.x], bounds[blockIdx.x + 1] - bounds[blockIdx.x]};
    bool is_valid = true, is_final = false;
    while (is_valid && !is_final) is_valid = decoder.decode_block(writer, is_final);
    writer.flush();
    is_valid = is_valid && writer.written == writer.room;
    is_valid = is_valid && checksum(writer.out, writer.room, 0) == unsigned(bits_at(data + trailer, 0));
    if (!is_valid && lane() == 0) atomicAdd(faults, 1);
}
