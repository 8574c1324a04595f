// A warp takes one read from its seeds to its best diagonals, all in shared memory. Its lanes share out first the
// read's k-mers, then their locations, then the distinct diagonals.

#include "planes.cuh"
#include "syncmers.cuh"
#include "ungapped.cuh"

constexpr int WARPS = 2, BLOCK_BITS = 16, LOCATION_BITS = 40, LEAST_HIT = 19;
constexpr int MOST_SEEDS = 256, MOST_LOCATIONS = 1024, MOST_HITS = 64;
// A key is diagonal << 2 | is_bottom << 1 | strand. Its rank has the score above that, and between them a hash for
// ties.
constexpr int KEY_BITS = 41, TIE_BITS = 11;

struct Table {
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
    short offsets[MOST_SEEDS];  // offset << 1 | is_turned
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
__device__ inline int look_up(const Table& table, const Read& read, int view, Work& work, int found) {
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
            const uint64 slot = seed.hash >> (64 - table.bits), check = seed.hash << table.bits >> (64 - CHECK_BITS);
            const int64 bucket_end = table.head(slot + 1);
            start = table.first_from(table.head(slot), bucket_end, check);
            end = table.first_from(start, bucket_end, check + 1);
            offset = work.words[first + lane()] << 1 | seed.is_turned;
        }
        const int at = append(end > start, found);
        if (end > start && at < MOST_SEEDS)
            work.lists[at] = start, work.counts[at] = min(end - start, 0x7fffffffll), work.offsets[at] = offset;
    }
    __syncwarp();
    return min(found, MOST_SEEDS);
}

// The rarest seeds are served first. Returns the number of locations that are taken.
__device__ inline int ration(Work& work, int seeds, int cap, bool samples) {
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

// The bases in seeds that were cut short, and the fewest mismatches that would spoil all the others.
__device__ inline short2 coverage(Work& work, int seeds) {
    int skipped = 0, breaks = 0, skipped_to = 0, broken_to = 0, taken = 0;
    for (int seed = 0; seed < seeds; taken += work.taken[seed++]) {
        const int offset = work.offsets[seed] >> 1;
        work.taken_before[seed] = taken;
        if (work.taken[seed] < work.counts[seed])
            skipped += max(0, offset + K - max(offset, skipped_to)), skipped_to = max(offset + K, skipped_to);
        else if (offset >= broken_to) ++breaks, broken_to = offset + K;
    }
    return make_short2(skipped, breaks);
}

// Most locations agree on a diagonal. A small hash table leaves each key once.
__device__ inline int distinct_keys(const Table& table, Work& work, int seeds, int locations, int length, uint64 salt) {
    const int size = 2 << (32 - __clz(max(locations, 16) - 1));
    for (int slot = lane(); slot < size; slot += WARP) work.words[slot] = 0;
    __syncwarp();
    for (int number = lane(); number < locations; number += WARP) {
        int seed = 0;
        for (int step = MOST_SEEDS / 2; step; step /= 2)
            if (seed + step < seeds && work.taken_before[seed + step] <= number) seed += step;
        const int64 count = work.counts[seed], taken = work.taken[seed], pick = number - work.taken_before[seed];
        const int64 at = taken == count ? pick : (pick * count + (salt >> 32) % count) / taken;
        const int64 location = table.entries[work.lists[seed] + at] & first_bits(LOCATION_BITS);
        const int strand = (location ^ work.offsets[seed]) & 1, offset = work.offsets[seed] >> 1;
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
               const uint64* salts, const int* chosen, int64 count, int64 even_views, int64 odd_views, int64 cap,
               int64 samples, int64 room, int* used, Hit* hits, short2* repeats) {
    __shared__ Work workspaces[WARPS];
    Work& work = workspaces[threadIdx.x / WARP];
    const int number = thread_in_grid() / WARP;
    if (number >= count) return;
    const Table table{int(bits), bases, heads, entries};
    const int read = chosen[number], length = lengths[read];

    int seeds = 0;
    for (int view = 0; view < VIEWS; ++view)
        if ((read & 1 ? odd_views : even_views) >> view & 1) seeds = look_up(table, READ(read, 0), view, work, seeds);
    const int locations = ration(work, seeds, cap, samples);
    if (lane() == 0) repeats[number] = coverage(work, seeds);
    const int keys = distinct_keys(table, work, seeds, locations, length, salts[read]);

    const auto hit_of = [&](uint64 key) { return along(planes, READ(read, int(key & 3) + 2 * BISULFITE), key >> 2); };
    int best = 0;
    for (int at = lane(); at < keys; at += WARP) {
        const uint64 key = work.words[at], score = hit_of(key).score, tie = mixed(salts[read] ^ key) >> (64 - TIE_BITS);
        work.words[at] = (score << TIE_BITS | tie) << KEY_BITS | key;
        best = max(best, int(score));
    }
    // The better the best, the less a weak hit can be, whether a rival or the read's other part.
    const uint64 floor = max(LEAST_HIT * MATCH, -2 * warp_min(-best) - 8 * length * MATCH / 5);
    const int ranks = compact(work.words, keys, floor << (KEY_BITS + TIE_BITS));

    const int first = __shfl_sync(WHOLE_WARP, lane() == 0 ? atomicAdd(used, min(ranks, MOST_HITS)) : 0, 0);
    for (int at = lane(); at < ranks; at += WARP) {
        int better = 0;
        for (int other = 0; other < ranks && better < MOST_HITS; ++other) better += work.words[other] > work.words[at];
        if (better < MOST_HITS && first + better < room)
            hits[first + better] = hit_of(work.words[at] & first_bits(KEY_BITS));
    }
}
