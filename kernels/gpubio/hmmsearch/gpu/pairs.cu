// The filters that take one pair of a profile and a target at a time.
//
// In MSV, Viterbi and Forward a warp takes a pair (Jiang and Ganesan 2016). Lane r has the REGISTERS consecutive nodes
// from r x REGISTERS, so nearly every cell's predecessor is in the same thread, and a row needs one shuffle to pass the
// rest along. The tables are striped to match: the q-th nodes of the 32 lanes lie side by side. Integers are 32 bits
// wide, so nothing saturates, but a score stops where HMMER's would overflow.

#include "warps.cuh"

constexpr int THREADS = 128;
constexpr int MSV_BASE = 190, MSV_END = 3, MSV_MAX = 255;
constexpr int VITERBI_BASE = 12000, VITERBI_END = 500, VITERBI_MAX = 32767, MINUS_INFINITY = -(1 << 24);
enum Transition { MM, MI, MD, IM, II, DM, DD, ENTRY, DD_BOUND, TRANSITIONS };

// A profile's table has a row of match scores for each code, and then a row for each transition.
template <typename T>
struct Table {
    static constexpr bool HOLDS_TRANSITIONS = REGISTERS <= 16;
    const T* __restrict__ own;
    T transitions[HOLDS_TRANSITIONS ? REGISTERS : 1][TRANSITIONS];

    __device__ Table(const T* tables, int64 offset) : own(tables + offset * (CODES + TRANSITIONS) + lane()) {
        if (HOLDS_TRANSITIONS) EACH_REGISTER(q) UNROLLED(kind, TRANSITIONS) transitions[q][kind] = at(CODES + kind, q);
    }
    __device__ T at(int row, int q) const { return __ldg(own + (row * REGISTERS + q) * WARP); }
    __device__ T transition(int q, Transition kind) const {
        return HOLDS_TRANSITIONS ? transitions[q][kind] : at(CODES + kind, q);
    }
};

template <typename T>
__device__ inline T from_left(T value, T into_first) {
    const T shifted = __shfl_up_sync(WHOLE_WARP, value, 1);
    return lane() ? shifted : into_first;
}

// This is one DPX instruction on Hopper, and two plain ones on older cards.
__device__ inline int add_max(int a, int b, int c) {
#if HAS_DPX && __CUDA_ARCH__ >= 900
    return __viaddmax_s32(a, b, c);
#else
    return max(a + b, c);
#endif
}

// Each residue is fetched a row before it is needed.
#define EACH_RESIDUE(code, target)                                                    \
    for (int at = starts[target], end = starts[target + 1], code = codes[at], coming; \
         coming = codes[at + 1], at < end; ++at, code = coming)

#define PAIR_ARGUMENTS                                                                                       \
    const int64 *offsets, const unsigned char *__restrict__ codes, const int64 *starts, const int *profiles, \
        const int *targets, int64 pairs, int *taken

extern "C" __global__ void __launch_bounds__(THREADS)
    msv(const int* tables, PAIR_ARGUMENTS, const int* entry_costs, const int* flank_costs, int* highest) {
    for (int pair = next_item(taken); pair < pairs; pair = next_item(taken)) {
        const int profile = profiles[pair], target = targets[pair];
        const Table<int> table(tables, offsets[profile]);
        const int cost = MSV_END + flank_costs[target] + entry_costs[profile];
        int cells[REGISTERS];
        int best = 0;
        int best_end = MSV_BASE + MSV_END;
        EACH_REGISTER(q) cells[q] = 0;
        EACH_RESIDUE(code, target) {
            int arriving = from_left(cells[REGISTERS - 1], 0);
            EACH_REGISTER(q) {
                const int cell = max(arriving, best_end - cost) + table.at(code, q);
                arriving = cells[q];
                cells[q] = cell;
                best = max(best, cell);
            }
            // A vote is cheaper than a maximum, and few rows are good enough for a further segment to build on.
            if (__any_sync(WHOLE_WARP, best > best_end) && (best_end = warp_max(best)) >= MSV_MAX) break;
        }
        best = warp_max(best);
        if (lane() == 0) highest[pair] = best;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    viterbi(const int* tables, PAIR_ARGUMENTS, const int* flank_costs, int* highest) {
    for (int pair = next_item(taken); pair < pairs; pair = next_item(taken)) {
        const int profile = profiles[pair], target = targets[pair];
        const Table<int> table(tables, offsets[profile]);
        const int cost = VITERBI_END + flank_costs[target];
        int match[REGISTERS], insert[REGISTERS], deleted[REGISTERS];
        int best = MINUS_INFINITY;
        int best_end = VITERBI_BASE + VITERBI_END;
        EACH_REGISTER(q) match[q] = insert[q] = deleted[q] = MINUS_INFINITY;
        const auto onward = [&](int q) {
            const int better = add_max(match[q], table.transition(q, MM), insert[q] + table.transition(q, IM));
            return add_max(deleted[q], table.transition(q, DM), better);
        };
        EACH_RESIDUE(code, target) {
            const int begin = best_end - cost;
            int arriving = from_left(onward(REGISTERS - 1), MINUS_INFINITY);
            int deleting = MINUS_INFINITY;
            EACH_REGISTER(q) {
                const int leaving = onward(q);
                insert[q] = add_max(match[q], table.transition(q, MI), insert[q] + table.transition(q, II));
                match[q] = add_max(begin, table.transition(q, ENTRY), arriving) + table.at(code, q);
                deleted[q] = deleting;
                deleting = add_max(deleting, table.transition(q, DD), match[q] + table.transition(q, MD));
                arriving = leaving;
                best = max(best, match[q]);
            }
            deleted[0] = deleting = from_left(deleting, MINUS_INFINITY);
            if (!__any_sync(WHOLE_WARP, best > best_end || deleting + table.transition(0, DD_BOUND) > begin)) continue;

            // Deletions that cross into the next lane are followed only while they could beat starting afresh.
            while (__any_sync(WHOLE_WARP, deleting + table.transition(0, DD_BOUND) > begin)) {
                EACH_REGISTER(q) {
                    deleted[q] = max(deleted[q], deleting);
                    deleting += table.transition(q, DD);
                }
                deleting = from_left(deleting, MINUS_INFINITY);
                if (deleting <= deleted[0]) deleting = MINUS_INFINITY;
                deleted[0] = max(deleted[0], deleting);
            }
            if ((best_end = max(best_end, warp_max(best))) >= VITERBI_MAX) break;
        }
        best = warp_max(best);
        if (lane() == 0) highest[pair] = best;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) forward(const float* tables, PAIR_ARGUMENTS, float* nats) {
    for (int pair = next_item(taken); pair < pairs; pair = next_item(taken)) {
        const int target = targets[pair];
        const Table<float> table(tables, offsets[profiles[pair]]);
        float match[REGISTERS], insert[REGISTERS], deleted[REGISTERS];
        EACH_REGISTER(q) match[q] = insert[q] = deleted[q] = 0;
        const auto onward = [&](int q) {
            return match[q] * table.transition(q, MM) + insert[q] * table.transition(q, IM) +
                   deleted[q] * table.transition(q, DM);
        };
        // through[level] is the share of a deletion that passes through the 2^level lanes which end with this one.
        float through[5], product = 1;
        EACH_REGISTER(q) product *= table.transition(q, DD);
        UNROLLED(level, 5) {
            const float earlier = __shfl_up_sync(WHOLE_WARP, product, 1 << level);
            through[level] = product = lane() >= 1 << level ? product : 0;
            product *= earlier;
        }

        const float leave = 3.0f / (starts[target + 1] - starts[target] + 3);
        const float stay = 1 - leave;
        float n_state = 1;
        float j_state = 0;  // the C state is equal to it
        double scale = 0;
        EACH_RESIDUE(code, target) {
            const float begin = (n_state + j_state) * leave;
            float arriving = from_left(onward(REGISTERS - 1), 0.0f);
            float deleting = 0;
            float ends = 0;
            EACH_REGISTER(q) {
                const float leaving = onward(q);
                insert[q] = match[q] * table.transition(q, MI) + insert[q] * table.transition(q, II);
                match[q] = (arriving + begin * table.transition(q, ENTRY)) * table.at(code, q);
                deleting = deleting * table.transition(q, DD) + match[q] * table.transition(q, MD);
                arriving = leaving;
            }
            // A scan finds what really leaves each lane, and then the deletions are filled in.
            UNROLLED(level, 5) deleting += through[level] * __shfl_up_sync(WHOLE_WARP, deleting, 1 << level);
            deleting = from_left(deleting, 0.0f);
            EACH_REGISTER(q) {
                deleted[q] = deleting;
                ends += match[q] + deleting;
                deleting = deleting * table.transition(q, DD) + match[q] * table.transition(q, MD);
            }
            ends = warp_sum(ends);
            n_state *= stay;
            j_state = j_state * stay + ends / 2;
            if (ends > 1e4f) {
                const float shrink = 1 / ends;
                EACH_REGISTER(q) match[q] *= shrink, insert[q] *= shrink, deleted[q] *= shrink;
                n_state *= shrink;
                j_state *= shrink;
                scale += logf(ends);
            }
        }
        if (lane() == 0) nats[pair] = scale + logf(j_state * leave);
    }
}

// The bias filter's model has two states: one emits ordinary residues, and one the profile's mean composition. That is
// too little work for a warp, so each thread takes a pair.
extern "C" __global__ void bias(const float* compositions, const int64* first_nodes, const unsigned char* codes,
                                const int64* starts, const int* profiles, const int* targets, int64 pairs,
                                float* nats) {
    const int64 pair = thread_in_grid();
    if (pair >= pairs) return;
    const int profile = profiles[pair];
    const int length = starts[targets[pair] + 1] - starts[targets[pair]];
    const unsigned char* residues = codes + starts[targets[pair]];
    const float* odds = compositions + profile * CODES;
    const float stay = float(length) / (length + 1);
    const float back = 1 / ((first_nodes[profile + 1] - first_nodes[profile]) / 8.0f + 1);
    float ordinary = 0.999f;
    float biased = 0.001f * odds[residues[0]];
    int rescalings = 0;
#pragma unroll 8
    for (int at = 1; at < length; ++at) {
        const float into_biased = ordinary * (1 - stay) + biased * (1 - back);
        ordinary = ordinary * stay + biased * back;
        biased = into_biased * odds[residues[at]];
        if (biased > 0x1p40f) {
            ordinary *= 0x1p-40f;
            biased *= 0x1p-40f;
            ++rescalings;
        }
    }
    nats[pair] = logf(ordinary + biased) + rescalings * (40 * 0.69314718f);
}
