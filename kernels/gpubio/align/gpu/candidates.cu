// Choosing the hits to extend, and merging hits into each read's candidates. A thread takes one read, and follows the
// same rules as cpu/candidates.py, so the host never sees the many hits that are dropped.

#include "planes.cuh"
#include "ungapped.cuh"

// The hits of a batch, read by read. `starts` has the row of each read's first hit, and then the end of the last's.
#define CANDIDATES(name) const Hit *name, const int *name##_starts

// Lists the rows of the hits that a band of this width might improve enough to matter. `least_gap` is the cost of the
// shortest gap that needs such a band. For `merge`, it also notes how far from the end each read's hits start.
extern "C" __global__ void choose(const Hit* hits, int64 count, CANDIDATES(known), const int* lengths, int64 is_wide,
                                  int64 least_gap, int* chosen_count, int* chosen, int* rows_left) {
    const int first = thread_in_grid();
    if (first >= count || (first > 0 && hits[first - 1].read == hits[first].read)) return;
    const int read = hits[first].read, length = lengths[read];
    atomicMax(&rows_left[read], int(count) - first);
    int last = first, best_row = first;
    for (; last < count && hits[last].read == read; ++last)
        if (hits[last].score > hits[best_row].score) best_row = last;
    const int known_score = known_starts[read + 1] > known_starts[read] ? known[known_starts[read]].score : 0;
    const int best = max(known_score, int(hits[best_row].score));
    for (int row = first, taken = 0; row < last && taken < MOST_EXTENDED; ++row) {
        const Hit hit = hits[row];
        const int unaligned = length - (hit.last - hit.first);
        const bool is_close = hit.score >= best - CLOSE * MATCH;
        const bool may_catch_up = hit.score + unaligned * MATCH - least_gap >= best - FAR_BEHIND * MATCH;
        const bool matters = is_wide ? row == best_row && hit.score > max(known_score, MIN_REPORTED_SCORE * MATCH - 1)
                                     : hit.score >= POOR * MATCH && (is_close || (may_catch_up && unaligned >= LEAST_UNALIGNED));
        if (matters && hit.net_score < length * MATCH - least_gap) {
            chosen[atomicAdd(chosen_count, 1)] = row;
            ++taken;
        }
    }
}

// Whether two hits share a diagonal at either end or, by BWA-MEM's rule, overlap by 95% on read and reference.
__device__ inline bool is_redundant(const Hit& hit, const Hit& other) {
    if (hit.start > other.start + 2048 || other.start > hit.start + 2048 || (hit.strand_code ^ other.strand_code) & 1)
        return false;
    const int start = hit.start - other.start, end = start + hit.span;  // counted from the other's start
    const auto is_shared = [&](int diagonal) { return diagonal == -other.first || diagonal == other.span - other.last; };
    if (is_shared(start - hit.first) || is_shared(end - hit.last)) return true;
    const int on_reference = min(end, int(other.span)) - max(start, 0);
    const int on_read = min(hit.last, other.last) - max(hit.first, other.first);
    const int shorter = min(hit.last - hit.first, other.last - other.first);
    return 20 * on_reference > 19 * min(hit.span, other.span) && 20 * on_read > 19 * shorter;
}

struct Rules {
    int unpaired_penalty, listed_share, most_listed;
};

// One read's candidates, which are distinct and best first.
struct List {
    Hit* hits;
    int size, read_length;
    uint64 name_hash;
    int net_to_beat, score_to_list;  // what one more competing hit needs to be kept

    // Whether a hit places the same part of the read as the best one, which is at least half of the shorter one.
    __device__ bool competes(const Hit& hit) const {
        const Hit& best = hits[0];
        const bool is_opposite = (hit.strand_code ^ best.strand_code) & 1;
        const int first = is_opposite ? read_length - best.last : best.first;
        const int last = is_opposite ? read_length - best.first : best.last;
        const int shared = min(int(hit.last), last) - max(int(hit.first), first);
        return CLIP_EXTEND > 0 || 2 * shared >= min(hit.last - hit.first, last - first);
    }

    __device__ bool is_better(const Hit& hit, const Hit& other) const {
        if (hit.net_score != other.net_score) return hit.net_score > other.net_score;
        if (hit.is_gapped != other.is_gapped) return hit.is_gapped < other.is_gapped;
        const auto tie_breaker = [&](const Hit& one) { return hash64(name_hash ^ (8 * (one.start - one.first) + one.strand_code)); };
        return tie_breaker(hit) > tie_breaker(other);
    }

    // Above the first threshold a hit could be paired or change the MAPQ. From the second on it could be listed.
    __device__ void set_thresholds(const Rules& rules) {
        net_to_beat = -(1 << 15) - 1;
        score_to_list = size ? (hits[0].score * rules.listed_share + 99) / 100 : 0;
        for (int row = 1, competing = 0, listed = 0; row < size; ++row) {
            if (!competes(hits[row])) continue;
            listed += hits[row].score >= score_to_list;
            if (++competing == RUNNERS_UP)
                net_to_beat = min(int(hits[row].net_score), hits[0].net_score - rules.unpaired_penalty - 1);
            if (competing >= RUNNERS_UP && listed > rules.most_listed) {
                score_to_list = ANY_NUMBER;
                return;
            }
        }
    }

    // Inserts a hit in order, unless a better one makes it redundant, and drops those that it makes so.
    __device__ void insert(const Hit& hit) {
        int at = size;
        while (at > 0 && is_better(hit, hits[at - 1])) --at;
        for (int row = 0; row < at; ++row)
            if (is_redundant(hit, hits[row])) return;
        int end = at;
        for (int row = at; row < size; ++row)
            if (!is_redundant(hits[row], hit)) hits[end++] = hits[row];
        for (int row = end; row > at; --row) hits[row] = hits[row - 1];
        hits[at] = hit;
        size = end + 1;
    }
};

// Each read takes room in `lists` for all its hits, in any order. `gather` then puts the lists in the reads' order.
extern "C" __global__ void merge(const Hit* hits, int64 count, const int* rows_left, CANDIDATES(old), const int* lengths,
                                 const uint64* name_hashes, int64 reads, int64 unpaired_penalty, int64 listed_share,
                                 int64 most_listed, int* used, Hit* lists, int* places, int* sizes, int* block_sizes) {
    const int read = thread_in_grid();
    int size = 0;
    if (read < reads) {
        const Rules rules{int(unpaired_penalty), int(listed_share), int(most_listed)};
        const int first = count - rows_left[read];
        int last = first;
        while (last < count && hits[last].read == read) ++last;
        size = old_starts[read + 1] - old_starts[read];
        places[read] = atomicAdd(used, size + last - first);
        List list{lists + places[read], size, lengths[read], name_hashes[read], 0, 0};
        for (int row = 0; row < size; ++row) list.hits[row] = old[old_starts[read] + row];
        if (last > first) list.set_thresholds(rules);
        for (int row = first; row < last; ++row) {
            const Hit hit = hits[row];
            if (hit.score < MIN_HIT_SCORE * MATCH) continue;
            if (hit.net_score <= list.net_to_beat && hit.score < list.score_to_list && list.competes(hit)) continue;
            list.insert(hit);
            list.set_thresholds(rules);
        }
        size = sizes[read] = list.size;
    }
    size = block_sum(size);
    if (threadIdx.x == 0) block_sizes[blockIdx.x] = size;
}

extern "C" __global__ void gather(const Hit* lists, const int* places, const int* sizes, const int* block_sizes,
                                  int64 reads, Hit* merged, int* starts) {
    const int read = thread_in_grid();
    int start = 0;
    for (int block = threadIdx.x; block < blockIdx.x; block += blockDim.x) start += block_sizes[block];
    start = block_sum(start);
    if (read >= reads) return;
    for (int earlier = read - threadIdx.x; earlier < read; ++earlier) start += sizes[earlier];
    for (int row = 0; row < sizes[read]; ++row) merged[start + row] = lists[places[read] + row];
    starts[read] = start;
    if (read == reads - 1) starts[reads] = start + sizes[read];
}
