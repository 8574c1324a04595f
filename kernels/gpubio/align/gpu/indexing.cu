// Each thread tests places of the reference, and appends the seeds whose slots lie in this chunk, in no fixed order.

#include "planes.cuh"
#include "syncmers.cuh"

extern "C" __global__ void collect(const Bases* planes, int64 places, int64 bits, int64 first_slot, int64 last_slot,
                                   int64 room, uint64* count, uint64* hashes, uint64* locations) {
    for (int64 place = thread_in_grid() * STEP; place < places; place += threads_in_grid() * STEP) {
        const Bases bases = window(planes, place);
        for (int view = BISULFITE ? TOP : CANONICAL; view < (BISULFITE ? VIEWS : TOP); ++view) {
            const Hashed seed = hashed(bases, 0, K, view);
            const int64 slot = seed.hash >> (64 - bits);
            if (slot < first_slot || slot >= last_slot || !is_seed(bases, view)) continue;
            const int64 at = atomicAdd(count, 1);
            if (at >= room) continue;
            hashes[at] = seed.hash >> (64 - bits - CHECK_BITS);
            locations[at] = place << 1 | seed.is_reverse;
        }
    }
}
