// A warp takes one read from its seeds to its best diagonals, all in shared memory. Its lanes share out first the
// read's k-mers, then their locations, then the distinct diagonals.

#include "planes.cuh"
#include "syncmers.cuh"
#include "ungapped.cuh"

constexpr int WARPS = 2, BLOCK_BITS = 16, LOCATION_BITS = 40, MIN_HIT_SCORE = 19;
constexpr int MOST_SEEDS = 256, MOST_LOCATIONS = 1024, MOST_HITS = 64;
// A key is diagonal << 2 | is_bottom << 1 | strand. From its high bits down, a rank holds the score, a hash that breaks
// ties, and the key.
constexpr int KEY_BITS = 41, TIE_BITS = 11;

struct SeedTable {
    int bits;
    const int64* bases;
    const unsigned* heads;  // Arioc's H
    const uint64* entries;  // and its J

    __device__ int64 head(int64 slot) const { return bases[slot >> BLOCK_BITS] + heads[slot]; }
    __device__ int64 first_from(int64 low, int64 high, uint64 check) const {
        while (low < high) {
            const int64 middle = (low + high) / 2;
            if (entries[middle] >> LOCATION_BITS < check) low = middle + 1;
            else high = middle;
        }
        return low;
    }
};

struct Work {
    uint64 words[2 * MOST_LOCATIONS];
    int64 lists[MOST_SEEDS];
    int counts[MOST_SEEDS];
    short offsets[MOST_SEEDS];  // offset << 1 | is_reverse
    short taken[MOST_SEEDS], taken_before[MOST_SEEDS];
};

// Lanes that have something append it to a list, in their order. Returns this lane's place.
__device__ inline int append(bool has, int& length) {
    const unsigned voters = __ballot_sync(WHOLE_WARP, has);
    length += __popc(voters);
    return length - __popc(voters >> lane());
}

// Keeps the words that are at least `least`, and returns their number.
__device__ inline int compact(uint64* words, int count, uint64 least) {
    int kept = 0;
    for (int first = 0; first < count; first += WARP) {
        const uint64 word = first + lane() < count ? words[first + lane()] : 0;
        const int at = append(word >= least, kept);
        __syncwarp();
        if (word >= least) words[at] = word;
    }
    __syncwarp();
    return kept;
}

// Adds those seeds of one view that occur at all. They are listed first, so that all lanes then wait for memory at
// once.
__device__ inline int look_up(const SeedTable& table, const Read& read, int view, Work& work, int found) {
    int listed = 0;
    for (int first = 0; first + K <= read.length; first += WARP) {
        const int offset = first + lane();
        const bool has = offset + K <= read.length && is_seed(window(read.rows, offset), view);
        const int at = append(has, listed);
        if (has) work.words[at] = offset;
    }
    __syncwarp();
    for (int first = 0; first < listed; first += WARP) {
        int64 start = 0, end = 0, offset = 0;
        if (first + lane() < listed) {
            const Hashed seed = hashed(window(read.rows, work.words[first + lane()]), 0, K, view);
            const uint64 slot = seed.hash >> (64 - table.bits);
            const uint64 check = seed.hash << table.bits >> (64 - CHECK_BITS);
            const int64 bucket_end = table.head(slot + 1);
            start = table.first_from(table.head(slot), bucket_end, check);
            end = table.first_from(start, bucket_end, check + 1);
            offset = work.words[first + lane()] << 1 | seed.is_reverse;
        }
        const int at = append(end > start, found);
        if (end > start && at < MOST_SEEDS)
            work.lists[at] = start, work.counts[at] = min(end - start, 0x7fffffffll), work.offsets[at] = offset;
    }
    __syncwarp();
    return min(found, MOST_SEEDS);
}

// Sets how many locations are taken of each seed, rarest seeds first. Returns their sum.
__device__ inline int allot_locations(Work& work, int seeds, int cap, bool samples) {
    const auto wanted = [&](int seed) { return samples || work.counts[seed] <= cap ? min(work.counts[seed], cap) : 0; };
    int total = 0;
    for (int seed = lane(); seed < seeds; seed += WARP) total += wanted(seed);
    total = warp_sum(total);
    for (int seed = lane(); seed < seeds; seed += WARP) {
        int room = MOST_LOCATIONS;
        for (int other = 0; total > MOST_LOCATIONS && other < seeds; ++other)
            if (work.counts[other] < work.counts[seed] || (work.counts[other] == work.counts[seed] && other < seed))
                room -= wanted(other);
        work.taken[seed] = max(0, min(wanted(seed), room));
    }
    __syncwarp();
    return min(total, MOST_LOCATIONS);
}

// Returns the number of bases in seeds over the cap, and how many of the other seeds do not overlap each other.
__device__ inline short2 repeat_summary(Work& work, int seeds) {
    int repeat_bases = 0, disjoint_seeds = 0, repeat_end = 0, disjoint_end = 0, taken = 0;
    for (int seed = 0; seed < seeds; taken += work.taken[seed++]) {
        const int offset = work.offsets[seed] >> 1;
        work.taken_before[seed] = taken;
        if (work.taken[seed] < work.counts[seed])
            repeat_bases += max(0, offset + K - max(offset, repeat_end)), repeat_end = max(offset + K, repeat_end);
        else if (offset >= disjoint_end) ++disjoint_seeds, disjoint_end = offset + K;
    }
    return make_short2(repeat_bases, disjoint_seeds);
}

// Leaves the distinct keys in `work.words`, and returns their number. Most locations agree on a diagonal, and a small
// hash table removes those copies.
__device__ inline int distinct_keys(const SeedTable& table, Work& work, int seeds, int locations, int length,
                                    uint64 name_hash) {
    const int size = 2 << (32 - __clz(max(locations, 16) - 1));
    for (int slot = lane(); slot < size; slot += WARP) work.words[slot] = 0;
    __syncwarp();
    for (int number = lane(); number < locations; number += WARP) {
        int seed = 0;
        for (int step = MOST_SEEDS / 2; step; step /= 2)
            if (seed + step < seeds && work.taken_before[seed + step] <= number) seed += step;
        const int64 count = work.counts[seed], taken = work.taken[seed];
        const int64 pick = number - work.taken_before[seed];
        const int64 at = taken == count ? pick : (pick * count + (name_hash >> 32) % count) / taken;
        const int64 location = table.entries[work.lists[seed] + at] & first_bits(LOCATION_BITS);
        const int strand = (location ^ work.offsets[seed]) & 1;
        const int offset = work.offsets[seed] >> 1;
        const int64 diagonal = (location >> 1) - (strand ? length - K - offset : offset);
        const uint64 key = diagonal << 2 | (location & BISULFITE) << 1 | strand;
        for (int slot = key * 0x9E3779B1 >> 20;; ++slot) {
            const uint64 held = atomicCAS(work.words + (slot & (size - 1)), 0, key);
            if (held == 0 || held == key) break;
        }
    }
    __syncwarp();
    return compact(work.words, size, 1);
}

// `used` counts the hits even if there is no room for them.
extern "C" __global__ void __launch_bounds__(WARPS* WARP)
    seed_reads(const Bases* planes, int64 bits, const int64* bases, const unsigned* heads, const uint64* entries, BATCH,
               const uint64* name_hashes, const int* chosen, int64 count, int64 even_views, int64 odd_views, int64 cap,
               int64 samples, int64 room, int* used, Hit* hits, short2* repeats) {
    __shared__ Work workspaces[WARPS];
    Work& work = workspaces[threadIdx.x / WARP];
    const int number = thread_in_grid() / WARP;
    if (number >= count) return;
    const SeedTable table{int(bits), bases, heads, entries};
    const int read = chosen[number];
    const int length = lengths[read];

    int seeds = 0;
    for (int view = 0; view < VIEWS; ++view)
        if ((read & 1 ? odd_views : even_views) >> view & 1) seeds = look_up(table, READ(read, 0), view, work, seeds);
    const int locations = allot_locations(work, seeds, cap, samples);
    if (lane() == 0) repeats[number] = repeat_summary(work, seeds);
    const int keys = distinct_keys(table, work, seeds, locations, length, name_hashes[read]);

    const auto hit_of = [&](uint64 key) {
        return align_ungapped(planes, READ(read, int(key & 3) + 2 * BISULFITE), key >> 2);
    };
    int best = 0;
    for (int at = lane(); at < keys; at += WARP) {
        const uint64 key = work.words[at];
        const uint64 score = hit_of(key).score;
        const uint64 tie = hash64(name_hashes[read] ^ key) >> (64 - TIE_BITS);
        work.words[at] = (score << TIE_BITS | tie) << KEY_BITS | key;
        best = max(best, int(score));
    }
    // The better the best hit, the more another must score to matter, as a competitor or as a supplementary one.
    const uint64 floor = max(MIN_HIT_SCORE * MATCH, -2 * warp_min(-best) - 8 * length * MATCH / 5);
    const int ranks = compact(work.words, keys, floor << (KEY_BITS + TIE_BITS));

    const int first = __shfl_sync(WHOLE_WARP, lane() == 0 ? atomicAdd(used, min(ranks, MOST_HITS)) : 0, 0);
    for (int at = lane(); at < ranks; at += WARP) {
        int better = 0;
        for (int other = 0; other < ranks && better < MOST_HITS; ++other) better += work.words[other] > work.words[at];
        if (better < MOST_HITS && first + better < room)
            hits[first + better] = hit_of(work.words[at] & first_bits(KEY_BITS));
    }
}
