// Items that wait on the card to be sorted. They never move: a table of their keys and addresses is sorted, and then
// a warp copies each item to its place. data/items.py has the layouts.

using uint8 = unsigned char;

// Items follow one another without padding, so their fields are not aligned.
template <typename T>
__device__ inline T field(const uint8* at) {
    T value;
    memcpy(&value, at, sizeof(T));
    return value;
}

struct Buffer {
    const uint8* address;
    int64 first_row, last_row, base;
};

// Only an item's size says where the next starts, so one thread takes a whole buffer. Each has a warp to itself.
extern "C" __global__ void scan_items(const Buffer* buffers, int64* keys, int64* numbers, const uint8** addresses,
                                      int* sizes) {
    const Buffer buffer = buffers[blockIdx.x];
    const uint8* at = buffer.address;
    for (int64 row = buffer.first_row; row < buffer.last_row; ++row) {
        const int64 key = field<int64>(at), number = field<int64>(at + 8);
        const int size = field<int>(at + 16);
        keys[row] = key;
        numbers[row] = buffer.base + number;
        sizes[row] = size;
        addresses[row] = at + HEADER_BYTES;
        at += HEADER_BYTES + size;
    }
}

// `ends` has the running total of the sizes.
extern "C" __global__ void copy_items(const int64* keys, const int64* numbers, const uint8* const* addresses,
                                      const int* sizes, const int64* ends, int64 count, uint8* out) {
    const int64 row = thread_in_grid() / WARP;
    if (row >= count) return;
    const int size = sizes[row];
    uint8* to = out + ends[row] - size + row * HEADER_BYTES;
    const int64 word = lane() < 8 ? keys[row] : lane() < 16 ? numbers[row] : size;
    if (lane() < HEADER_BYTES) to[lane()] = word >> 8 * (lane() % 8);
    for (int at = lane(); at < size; at += WARP) to[HEADER_BYTES + at] = addresses[row][at];
}

// The offsets of a BAM record's fields, and two bits of its flag.
constexpr int SEQUENCE = 4, POSITION = 8, NAME_LENGTH = 12, OPERATIONS = 16, FLAG = 18, NAME = 36;
constexpr int UNMAPPED = 4, DUPLICATE = 1024;
constexpr int COVERS_THE_REFERENCE = 0b110001101;  // M, D, N, = and X among the operations MIDNSHP=X

struct Extent {
    int sequence, position, span, is_unmapped, size;
};

// Copies BAM records, flags those whose number is set in `marks`, and notes what the index needs of each.
extern "C" __global__ void copy_records(const int64* numbers, const uint8* const* addresses, const int* sizes,
                                        const int64* ends, int64 count, const uint8* marks, int64 has_marks, uint8* out,
                                        Extent* extents) {
    const int64 row = thread_in_grid() / WARP;
    if (row >= count) return;
    const uint8* record = addresses[row];
    const int size = sizes[row];
    const bool is_duplicate = has_marks && marks[numbers[row] / 8] >> numbers[row] % 8 & 1;
    uint8* to = out + ends[row] - size;
    for (int at = lane(); at < size; at += WARP) to[at] = record[at] | (is_duplicate && at == FLAG + 1 ? DUPLICATE >> 8 : 0);

    const uint8* cigar = record + NAME + record[NAME_LENGTH];
    int span = 0;
    for (int number = lane(); number < field<unsigned short>(record + OPERATIONS); number += WARP) {
        const unsigned operation = field<unsigned>(cigar + 4 * number);
        if (COVERS_THE_REFERENCE >> (operation & 15) & 1) span += operation >> 4;
    }
    span = warp_sum(span);
    if (lane() == 0)
        extents[row] = {field<int>(record + SEQUENCE), field<int>(record + POSITION), span, (record[FLAG] & UNMAPPED) != 0, size};
}
