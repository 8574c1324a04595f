// The three steps of domain definition: finding regions, sampling them, and aligning envelopes.

#include "posteriors.cuh"

enum State { MATCH, INSERT, DELETE, BEGIN, LOST };

#define SPAN_ARGUMENTS Span *spans, const float *tables, const unsigned char *codes, Cell *memory

// ---- Regions ----

// A region needs a residue that is in a domain with the first probability, and reaches as far as the second holds. It
// is crowded if the third is the expected number both of domains that end before some point, and of those that begin
// after.
constexpr float REGION_PEAK = 0.25f, REGION_EDGE = 0.1f, CROWDED = 0.2f;

struct Region {
    int first, last, is_crowded;
    float expected;
};

// Each row's `n` and `j` are replaced by the expected numbers of domains that have begun and ended so far.
__device__ int regions_of(const Work& work, Region* regions) {
    Flanks* flanks = work.flanks;
    float begun = flanks[0].n = 0, ended = flanks[0].j = 0;
    int count = 0, first = 0;
    bool is_inside = false;
    for (int row = 1; row <= work.rows; ++row) {
        const Flanks here = flanks[row];
        const float in_domain = 1 - (here.n + here.j + here.c), begun_before = begun, ended_before = ended;
        flanks[row].n = begun += flanks[row - 1].begin;
        flanks[row].j = ended += here.end;
        if (!is_inside) {
            if (!first || in_domain - (begun - begun_before) < REGION_EDGE) first = row;
            is_inside = in_domain >= REGION_PEAK;
        } else if (in_domain - (ended - ended_before) < REGION_EDGE) {
            if (count == work.span.room) return FAILED;
            const Flanks before = flanks[first - 1];
            bool is_crowded = false;
            for (int split = first; split <= row; ++split)
                is_crowded |= min(flanks[split].j - before.j, begun - flanks[split - 1].n) >= CROWDED;
            regions[count++] = {first, row, is_crowded, begun - before.n};
            first = 0;
            is_inside = false;
        }
    }
    work.span.expected = begun;
    return isfinite(begun + ended) ? count : FAILED;
}

extern "C" __global__ void __launch_bounds__(WARP) find_regions(SPAN_ARGUMENTS, Region* regions) {
    const Work work(spans[blockIdx.x], tables, codes, memory, true);
    const float nats = forward(work, false);
    const bool is_sound = backward(work, false) && isfinite(nats);
    if (lane() == 0) {
        work.span.nats = nats;
        work.span.count = is_sound ? regions_of(work, regions + work.span.items) : FAILED;
    }
}

// ---- Sampling ----
//
// Each step back through the matrix takes the next random number, so the samples cannot be drawn side by side. But a
// path mostly stays in its state. So thread t works out step t as if it had, and the first thread that leaves is right.

constexpr int SAMPLES = 200;

struct Segment {
    unsigned short sample, ali_from, ali_to, profile_from, profile_to;
};

// Easel's fast generator, x -> 69069 x + 1 on 32 bits. Several such steps are again one product and one sum.
struct Generator {
    unsigned state, factor = 1, addend = 0;

    __device__ Generator(unsigned first) : state(first) {
        for (int step = 0; step <= lane(); ++step) factor *= 69069, addend = addend * 69069 + 1;
    }
    __device__ double own_number() const { return (state * factor + addend) * 0x1p-32; }
    __device__ void skip(int steps) { state = __shfl_sync(WHOLE_WARP, state * factor + addend, steps - 1); }
    __device__ double next() {
        skip(1);
        return state * 0x1p-32;
    }
};

// HMMER divides the weights by their compensated sum, and then again by the sum of those shares.
template <int COUNT>
__device__ inline int choose(double number, const float (&weights)[COUNT]) {
    float total = 0, lost = 0;
    UNROLLED(index, COUNT) {
        const float added = weights[index] - lost;
        lost = (total + added - total) - added;
        total += added;
    }
    double so_far[COUNT], whole = 0;
    UNROLLED(index, COUNT) so_far[index] = whole += total ? over(weights[index], total) : 1.0f / COUNT;
    int chosen = 0;
    UNROLLED(index, COUNT - 1) chosen += !(number < so_far[index] / whole);
    return chosen;
}

// Returns the number of steps up to the first thread that leaves, or WARP if none does.
__device__ inline int steps_until(bool leaves) {
    return __ffs(__ballot_sync(WHOLE_WARP, leaves || lane() == WARP - 1));
}

// Goes back from this row through J or C. Returns the row at which a domain ends.
__device__ inline int end_before(const Work& work, Generator& random, int row, bool is_in_j) {
    while (true) {
        bool ends = true;
        if (row > lane()) {
            const Flanks &here = work.flanks[row - lane()], &above = work.flanks[row - lane() - 1];
            const float staying = times(is_in_j ? above.j : above.c, work.stay);
            ends = choose<2>(random.own_number(), {staying, times(times(here.end, 0.5f), here.scale)});
        }
        const int steps = steps_until(ends);
        random.skip(steps);
        if (__any_sync(WHOLE_WARP, ends)) return row - (steps - 1);
        row -= WARP;
    }
}

// Chooses the cell of this row at which a domain ends. HMMER takes each vector's matches, and then its deletions.
__device__ inline State choose_end(const Work& work, double number, int row, int& node) {
    const float scale = over(1, work.flanks[row].end);
    const int choices = 2 * work.places;
    const auto place_of = [](int choice) { return choice / (2 * QUAD) * QUAD + choice % QUAD; };
    double before = 0;
    for (int round = 0; round < 2; ++round) {  // rounding can leave the shares' sum below the number
        for (int first = 0; first < choices; first += WARP) {
            double so_far = 0;
            if (const int own = first + lane(); own < choices) {
                const Cell& cell = work.matrix[row * work.places + place_of(own)];
                so_far = times(own / QUAD % 2 ? cell.deleted : cell.match, scale);
            }
            UNROLLED(level, 5) {
                const double earlier = __shfl_up_sync(WHOLE_WARP, so_far, 1 << level);
                if (lane() >= 1 << level) so_far += earlier;
            }
            if (const unsigned beyond = __ballot_sync(WHOLE_WARP, number < before + so_far)) {
                const int chosen = first + __ffs(beyond) - 1;
                node = work.node_of(place_of(chosen));
                return chosen / QUAD % 2 ? DELETE : MATCH;
            }
            before += __shfl_sync(WHOLE_WARP, so_far, WARP - 1);
        }
    }
    return LOST;
}

__device__ inline State choose_before(const Work& work, double number, State state, int row, int node) {
    if (row < 1 || node < 0) return LOST;
    const int place = work.place_of(node), source = state == INSERT ? place : work.before(place);
    const Cell cell = work.matrix[(row - (state != DELETE)) * work.places + source];
    const Transitions& t = work.transitions(state == MATCH ? place : source);
    if (state == MATCH) {
        const int chosen =
            choose<4>(number, {times(work.flanks[row - 1].begin, t.from_begin), times(cell.match, t.from_match),
                               times(cell.insert, t.from_insert), times(cell.deleted, t.from_delete)});
        return chosen ? State(chosen - 1) : BEGIN;
    }
    const float opened = times(cell.match, state == INSERT ? t.open_insert : t.open_delete);
    const float extended = state == INSERT ? times(cell.insert, t.extend_insert) : times(cell.deleted, t.extend_delete);
    return choose<2>(number, {opened, extended}) ? state : MATCH;
}

// Samples the domain that ends at this row, and counts the residues of each place in the first shared row.
__device__ inline bool sample_domain(const Work& work, Generator& random, int row, Segment& segment) {
    int node = 0;
    State state = choose_end(work, random.next(), row, node);
    segment.ali_to = row;
    segment.profile_to = 0;
    EACH_PLACE(place) shared_rows[place] = {};
    __syncwarp();
    while (state < BEGIN) {
        const int takes_row = state != DELETE, takes_node = state != INSERT;
        const int own_node = node - lane() * takes_node;
        const State own = choose_before(work, random.own_number(), state, row - lane() * takes_row, own_node);
        const int steps = steps_until(own != state);
        // HMMER counts an insertion with its node's match state.
        if (takes_row && lane() < steps && own != LOST) atomicAdd(&shared_rows[work.place_of(own_node)].match, 1.0f);
        if (state == MATCH && !segment.profile_to) segment.profile_to = node + 1;
        random.skip(steps);
        row -= steps * takes_row;
        node -= steps * takes_node;
        state = State(__shfl_sync(WHOLE_WARP, int(own), steps - 1));
    }
    segment.ali_from = row + 1;
    segment.profile_from = node + 2;
    return state == BEGIN;
}

// `members` says which amino acids each code stands for. An ambiguous code has the mean odds of its own.
__device__ inline void add_ambiguous_odds(const bool* members, float* odds) {
    if (lane() >= AMINO_ACIDS && lane() < CODES) {
        float total = 0, count = 0;
        for (int member = 0; member < AMINO_ACIDS; ++member)
            if (members[lane() * AMINO_ACIDS + member]) total += odds[member], count += 1;
        odds[lane()] = count ? over(total, count) : 1;
    }
    __syncwarp();
}

__device__ inline int sample_region(const Work& work, Generator random, const bool* members, Segment* segments,
                                    float* sums) {
    float* odds = reinterpret_cast<float*>(work.shared_row(1));
    int count = 0;
    for (int sample = 0; sample < SAMPLES; ++sample) {
        int row = work.rows, unscored = work.rows;
        bool is_in_j = false;
        do {
            Segment segment = {static_cast<unsigned short>(sample)};
            row = end_before(work, random, row, is_in_j);
            if (row < 1 || count == work.span.room || !sample_domain(work, random, row, segment)) return FAILED;
            if (lane() == 0) segments[count] = segment;
            ++count;
            row = segment.ali_from - 1;
            null2_odds(work, over(1, segment.ali_to - row), 0, odds);
            add_ambiguous_odds(members, odds);
            // HMMER leaves out a domain's first residue.
            for (int at = row + 1 + lane(); at < unscored; at += WARP)
                sums[at] += at < segment.ali_to ? odds[work.residues[at]] : 1;
            unscored = row + 1;
            const Flanks& flanks = work.flanks[row];
            is_in_j = choose<2>(random.next(), {times(flanks.n, work.leave), times(flanks.j, work.leave)});
        } while (is_in_j);
        for (int at = lane(); at < unscored; at += WARP) sums[at] += 1;
    }
    return count;
}

extern "C" __global__ void __launch_bounds__(WARP)
    sample(SPAN_ARGUMENTS, int64 random, const bool* members, Segment* segments, float* odds) {
    const Work work(spans[blockIdx.x], tables, codes, memory, true);
    Span& span = work.span;
    const float nats = forward(work, true);
    const int count = isfinite(nats)
                          ? sample_region(work, Generator(random), members, segments + span.items, odds + span.odds)
                          : FAILED;
    if (lane() == 0) span.nats = nats, span.count = count;
}

// ---- The alignment that has the most correctly aligned residues, in expectation ----

#define NEVER __int_as_float(0xff800000)  // minus infinity

// A transition adds nothing to the accuracy. As in HMMER, an impossible one gives 0 in the matrix, and NEVER in a path.
__device__ inline float if_possible(float probability, float accuracy) { return probability > 0 ? accuracy : 0; }
__device__ inline float reached(float probability, float accuracy) { return probability > 0 ? accuracy : NEVER; }

// Fills `best` with the highest sum of posterior probabilities that reaches each cell. The flanks get the same for B
// and E. For C it is put in `j`, which one hit leaves unused. Returns the mean probability of N and C together.
__device__ inline float fill_accuracies(const Work& work, Cell* best) {
    float begin = 0, c = NEVER, c_total = 0;
    EACH_PLACE(place) best[place] = work.shared_row(0)[place] = {NEVER, NEVER, NEVER};
    if (lane() == 0) work.flanks[0].begin = begin, work.flanks[0].j = c;
    for (int row = 1; row <= work.rows; ++row) {
        const Cell* above = work.shared_row(row - 1);
        Cell* cells = work.shared_row(row);
        const Flanks flanks = work.flanks[row];
        float end = NEVER;
        __syncwarp();
        EACH_PLACE(place) {
            const Transitions t = work.transitions(place);
            const Cell diagonal = above[work.before(place)], same = above[place];
            const Cell posterior = work.matrix[row * work.places + place];
            const float match =
                times(posterior.match, flanks.scale) +
                max(max(if_possible(t.from_begin, begin), if_possible(t.from_match, diagonal.match)),
                    max(if_possible(t.from_insert, diagonal.insert), if_possible(t.from_delete, diagonal.deleted)));
            const float insert = times(posterior.insert, flanks.scale) +
                                 max(if_possible(t.open_insert, same.match), if_possible(t.extend_insert, same.insert));
            cells[place] = {match, insert, if_possible(t.open_delete, match), t.extend_delete};
            end = max(end, match);
        }
        __syncwarp();
        float carried = NEVER, crosses_lane = 1;
        UP_THE_LANES(place) {
            const Cell cell = cells[place];
            cells[place].deleted = carried;
            carried = max(cell.deleted, if_possible(cell.extension, carried));
            crosses_lane = if_possible(cell.extension, crosses_lane);
        }
        carried = from_lane_before(carried, NEVER);
        UNROLLED(pass, QUAD - 2) carried = max(carried, from_lane_before(if_possible(crosses_lane, carried), NEVER));
        UP_THE_LANES(place) {
            const Cell cell = cells[place];
            cells[place].deleted = max(cell.deleted, carried);
            carried = if_possible(cell.extension, carried);
        }
        __syncwarp();
        EACH_PLACE(place) best[row * work.places + place] = cells[place];
        end = -warp_min(-end);
        begin += flanks.n;
        c_total += flanks.c;
        c = max(c + flanks.c, end);
        if (lane() == 0) work.flanks[row] = {end, flanks.n, c, begin, flanks.c, flanks.scale};
    }
    __syncwarp();
    const float share = over(1, work.rows);
    return times(begin, share) + times(c_total, share);
}

// Writes the columns from the last to the first, sets the span's ends, and returns the number of columns.
__device__ inline int trace_alignment(const Work& work, const Cell* best, unsigned char* columns) {
    const Flanks* flanks = work.flanks;
    int row = work.rows, place = work.places - 1, count = 0;
    while (row > 1 && flanks[row - 1].j + flanks[row].c > flanks[row].end) --row;
    while (place && best[row * work.places + place].match != flanks[row].end)
        --place;  // HMMER takes the last of equals
    int node = work.node_of(place);
    if (node >= work.nodes) return FAILED;
    work.span.ali_to = row;
    work.span.profile_to = node + 1;
    for (State state = MATCH; state != BEGIN;) {
        if (row < 1 || node < 0) return FAILED;
        const int source = state == INSERT ? place : work.before(place);
        const Cell cell = best[(row - (state != DELETE)) * work.places + source];
        const Cell posterior = work.matrix[row * work.places + place];
        const Transitions t = work.transitions(state == MATCH ? place : source);
        const double probability = times(state == MATCH ? posterior.match : posterior.insert, flanks[row].scale);
        columns[count++] = 16 * state + (state == DELETE ? 0 : int(min(10.0, (probability + 0.05) * 10)));
        row -= state != DELETE;
        node -= state != INSERT;
        place = source;
        if (state == MATCH) {
            const float ways[] = {reached(t.from_match, cell.match), reached(t.from_insert, cell.insert),
                                  reached(t.from_delete, cell.deleted), reached(t.from_begin, flanks[row].begin)};
            float highest = ways[MATCH];
            UNROLLED(way, 4)
                if (ways[way] > highest) highest = ways[way], state = State(way);
        } else if (state == INSERT) {
            if (reached(t.open_insert, cell.match) >= reached(t.extend_insert, cell.insert)) state = MATCH;
        } else if (reached(t.open_delete, cell.match) >= reached(t.extend_delete, cell.deleted)) {
            state = MATCH;
        }
    }
    work.span.ali_from = row + 1;
    work.span.profile_from = node + 2;
    return count;
}

extern "C" __global__ void __launch_bounds__(WARP) align(SPAN_ARGUMENTS, unsigned char* columns, float* odds) {
    const Work work(spans[blockIdx.x], tables, codes, memory, false);
    Span& span = work.span;
    Cell* best = work.matrix + (work.rows + 1) * work.places;
    const float nats = forward(work, true);
    const bool is_sound = backward(work, true);
    const float outside = fill_accuracies(work, best);
    EACH_PLACE(place) {
        Cell emitted = {};
#pragma unroll 8
        for (int row = 1; row <= work.rows; ++row) {
            const Cell posterior = work.matrix[row * work.places + place];
            emitted.match += times(posterior.match, work.flanks[row].scale);
            emitted.insert += times(posterior.insert, work.flanks[row].scale);
        }
        shared_rows[place] = emitted;
    }
    null2_odds(work, over(1, work.rows), outside, odds + span.odds);
    if (lane() == 0) {
        span.nats = nats;
        span.expected = work.flanks[work.rows].j;
        span.count =
            is_sound && isfinite(nats + span.expected) ? trace_alignment(work, best, columns + span.items) : FAILED;
    }
}
