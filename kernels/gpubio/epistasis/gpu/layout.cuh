// Bit planes: each SNP has a low and a high plane, and a word of a plane holds that bit of the codes of 32 samples.
//
// A tile is 16 SNPs, and a step is the STEP words that one counting instruction takes. Within a step of a tile, words
// lie in the order in which the tensor cores want them spread over a warp, so that each thread fetches its share with
// one wide load, and the warp's loads are side by side:
//
//     planes[replicate][tile][step][plane][snp % 8][word % STEP][snp / 8 % 2]

constexpr int TILE = 16;
constexpr int WORD = 32;

__device__ inline int64 place_of(int64 snp, int64 word, int plane, int64 words) {
    const int64 step = snp / TILE * (words / STEP) + word / STEP;
    return (((step * 2 + plane) * 8 + snp % 8) * STEP + word % STEP) * 2 + snp / 8 % 2;
}

// Returns a word with a bit set for each sample that has `code`.
__device__ inline unsigned with_code(int code, unsigned low, unsigned high) {
    return (code & 1 ? low : ~low) & (code & 2 ? high : ~high);
}
