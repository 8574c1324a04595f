// Forward, Backward and posterior decoding, with every sum in HMMER's order, so that each float equals HMMER's.
//
// A block is one warp, and takes one span. Two rows of cells lie in shared memory. All 32 threads compute the cells
// that depend only on the other row. The deletions and the sums along a row must be added one after another, in
// HMMER's four lanes, so the first four threads do those. data/spans.py describes the layouts.

constexpr int QUAD = 4, AMINO_ACIDS = 20, CODES = 29, FAILED = -1;
constexpr int ODDS_PART = 8 * QUAD, NULL2_PART = ODDS_PART + CODES * QUAD;
constexpr float RESCALE_ABOVE = 1e4f, OWN_SCALES_FROM = 1e16f;
constexpr int SHORT_PROFILE = 100;      // below this many nodes, HMMER's Forward follows deletions through all lanes
constexpr float NEGLIGIBLE = 0x1p-26f;  // a float does not change when this share of it is added

struct Span {
    int64 table, residues, items, odds, matrix;
    int pair, nodes, vectors, length, target_length, room;
    int count, profile_from, profile_to, ali_from, ali_to;
    float nats, expected;
};

struct alignas(16) Transitions {
    float from_begin, from_match, from_insert, from_delete, open_delete, open_insert, extend_insert, extend_delete;
};

// A cell carries its node's probability of extending a deletion, so that the serial loops need only one load.
struct alignas(16) Cell {
    float match, insert, deleted, extension;
};

// The states outside the profile at one row, and the factors by which that row was scaled down.
struct alignas(16) Flanks {
    float end, n, j, begin, c, scale, scale_ratio, unused;
};

// The compiler would fuse a product with the sum that follows, and keep tiny numbers that HMMER flushes to 0.
__device__ inline float times(float a, float b) {
    float product;
    asm("mul.rn.ftz.f32 %0, %1, %2;" : "=f"(product) : "f"(a), "f"(b));
    return product;
}

__device__ inline float over(float a, float b) {
    float quotient;
    asm("div.rn.ftz.f32 %0, %1, %2;" : "=f"(quotient) : "f"(a), "f"(b));
    return quotient;
}

// (a + b) + (c + d) over each four threads.
__device__ inline float quad_total(float value) {
    value += __shfl_xor_sync(WHOLE_WARP, value, 1);
    return value + __shfl_xor_sync(WHOLE_WARP, value, 2);
}

__device__ inline float from_first_thread(float value) { return __shfl_sync(WHOLE_WARP, value, 0); }

__device__ inline float from_lane_before(float value, float into_first) {
    const float shifted = __shfl_up_sync(WHOLE_WARP, value, 1);
    return lane() % QUAD ? shifted : into_first;
}

__device__ inline float from_lane_after(float value) {
    const float shifted = __shfl_down_sync(WHOLE_WARP, value, 1);
    return lane() % QUAD < QUAD - 1 ? shifted : 0;
}

extern __shared__ Cell shared_rows[];

// What a warp needs for its span. Its part of `memory` has the flanks, and then the matrices.
struct Work {
    Span& span;
    const int nodes, vectors, places, rows;
    const float* __restrict__ table;
    const unsigned char* __restrict__ residues;
    Flanks* flanks;
    Cell* matrix;
    const float leave, stay, to_j, to_c;

    __device__ Work(Span& own, const float* tables, const unsigned char* codes, Cell* memory, bool is_multihit)
        : span(own),
          nodes(own.nodes),
          vectors(own.vectors),
          places(QUAD * own.vectors),
          rows(own.length),
          table(tables + own.table),
          residues(codes + own.residues),
          flanks(reinterpret_cast<Flanks*>(memory + own.matrix)),
          matrix(reinterpret_cast<Cell*>(flanks + rows + 1)),
          leave(over(2 + is_multihit, own.target_length + 2 + is_multihit)),
          stay(1 - leave),
          to_j(is_multihit ? 0.5f : 0),
          to_c(is_multihit ? 0.5f : 1) {}

    __device__ const Transitions& transitions(int place) const {
        return reinterpret_cast<const Transitions*>(table)[place];
    }
    __device__ const float* odds(int code) const { return table + (ODDS_PART + code * QUAD) * vectors; }
    __device__ Cell* shared_row(int row) const { return shared_rows + row % 2 * places; }
    __device__ int place_of(int node) const { return node % vectors * QUAD + node / vectors; }
    __device__ int node_of(int place) const { return place % QUAD * vectors + place / QUAD; }
    // No transition leads from the last node to the first, so the two may be taken as neighbours.
    __device__ int before(int place) const {
        const int wrapped = places - QUAD + ((place - 1) & (QUAD - 1));
        return place >= QUAD ? place - QUAD : wrapped;
    }
    __device__ int after(int place) const {
        const int wrapped = (place + 1) & (QUAD - 1);
        return place < places - QUAD ? place + QUAD : wrapped;
    }
};

#define EACH_PLACE(place) _Pragma("unroll 2") for (int place = lane(); place < work.places; place += WARP)
#define UP_THE_LANES(place) \
    if (lane() < QUAD) _Pragma("unroll 8") for (int place = lane(); place < work.places; place += QUAD)
#define DOWN_THE_LANES(place) \
    if (lane() < QUAD) _Pragma("unroll 8") for (int place = work.places - QUAD + lane(); place >= 0; place -= QUAD)

// What is carried shrinks at least as fast as the cells that it meets. So once it changes none, it never will.
__device__ inline bool still_matters(float carried, float cell) {
    return __any_sync(WHOLE_WARP, lane() < QUAD && carried > cell * NEGLIGIBLE);
}

// Each cell's `deleted` arrives as the deletion that its match state opens. Returns the row's sum into the E state.
__device__ inline float follow_deletions(const Work& work, Cell* cells) {
    float opened = lane() > 0 && lane() < QUAD ? cells[work.before(lane())].deleted : 0;
    float carried = 0;
    float end = 0;
    __syncwarp();
    UP_THE_LANES(place) {
        const Cell cell = cells[place];
        const float deleted = cells[place].deleted = carried + opened;
        carried = times(deleted, cell.extension);
        opened = cell.deleted;
        end += cell.match;
    }
    for (int pass = 1; pass < QUAD; ++pass) {
        carried = from_lane_before(carried, 0);
        if (!still_matters(carried, lane() < QUAD ? cells[lane()].deleted : 0)) break;
        bool has_grown = false;
        UP_THE_LANES(place) {
            const Cell cell = cells[place];
            has_grown |= (cells[place].deleted = cell.deleted + carried) > cell.deleted;
            carried = times(carried, cell.extension);
        }
        if (!__any_sync(WHOLE_WARP, has_grown) && work.nodes >= SHORT_PROFILE) break;
    }
    UP_THE_LANES(place) end += cells[place].deleted;
    __syncwarp();
    return from_first_thread(quad_total(end));
}

// Fills the flanks, and with `keeps_rows` the matrix. Returns the score in nats.
__device__ inline float forward(const Work& work, bool keeps_rows) {
    Flanks flanks = {0, 1, 0, work.leave, 0, 1, 1};
    float scales = 0;
    EACH_PLACE(place) {
        work.shared_row(0)[place] = {};
        if (keeps_rows) work.matrix[place] = {};
    }
    if (lane() == 0) work.flanks[0] = flanks;
    for (int row = 1; row <= work.rows; ++row) {
        const Cell* above = work.shared_row(row - 1);
        Cell* cells = work.shared_row(row);
        const float* odds = work.odds(work.residues[row - 1]);
        __syncwarp();
        EACH_PLACE(place) {
            const Transitions t = work.transitions(place);
            const Cell diagonal = above[work.before(place)], same = above[place];
            const float arriving = times(flanks.begin, t.from_begin) + times(diagonal.match, t.from_match) +
                                   times(diagonal.insert, t.from_insert) + times(diagonal.deleted, t.from_delete);
            const float match = times(arriving, odds[place]);
            const float insert = times(same.match, t.open_insert) + times(same.insert, t.extend_insert);
            cells[place] = {match, insert, times(match, t.open_delete), t.extend_delete};
        }
        __syncwarp();
        flanks.end = follow_deletions(work, cells);
        flanks.n = times(flanks.n, work.stay);
        flanks.c = times(flanks.c, work.stay) + times(flanks.end, work.to_c);
        flanks.j = times(flanks.j, work.stay) + times(flanks.end, work.to_j);
        flanks.begin = times(flanks.j, work.leave) + times(flanks.n, work.leave);
        flanks.scale = 1;
        if (flanks.end > RESCALE_ABOVE) {
            const float scale = flanks.end, shrink = over(1, scale);
            flanks = {1,
                      over(flanks.n, scale),
                      over(flanks.j, scale),
                      over(flanks.begin, scale),
                      over(flanks.c, scale),
                      scale,
                      1};
            scales = scales + log(double(scale));
            EACH_PLACE(place) {
                const Cell cell = cells[place];
                cells[place] = {times(cell.match, shrink), times(cell.insert, shrink), times(cell.deleted, shrink)};
            }
        }
        if (keeps_rows) EACH_PLACE(place) work.matrix[row * work.places + place] = cells[place];
        if (lane() == 0) work.flanks[row] = flanks;
    }
    __syncwarp();
    return scales + log(double(times(flanks.c, work.leave)));
}

// Backward's deletions run down the nodes, and each may also end the domain.
__device__ inline void follow_deletions_back(const Work& work, Cell* cells, float end) {
    float deleted = from_lane_after(lane() < QUAD ? cells[lane()].deleted + end : 0);
    float carried = 0;
    DOWN_THE_LANES(place) {
        const Cell cell = cells[place];
        carried = times(deleted, cell.extension);
        cells[place].deleted = deleted = cell.deleted + (carried + end);
    }
    for (int pass = 1; pass < QUAD; ++pass) {
        carried = from_lane_after(carried);
        const Cell top = lane() < QUAD ? cells[work.places - QUAD + lane()] : Cell{};
        if (!still_matters(times(carried, top.extension), top.deleted)) break;
        DOWN_THE_LANES(place) {
            const Cell cell = cells[place];
            carried = times(carried, cell.extension);
            cells[place].deleted = cell.deleted + carried;
        }
    }
    __syncwarp();
}

// Divides the products of Forward's and Backward's flanks by the total. Returns false if the numbers overflowed.
__device__ inline bool normalise(const Work& work, float total, bool has_own_scales) {
    float factor = over(1, total);
    const int step = has_own_scales ? 1 : WARP;  // the factor then changes from row to row
    if (lane() < step) {
        for (int row = lane(); row <= work.rows; row += step) {
            const Flanks f = work.flanks[row];
            work.flanks[row] = {times(f.end, factor),   times(f.n, factor), times(f.j, factor),
                                times(f.begin, factor), times(f.c, factor), times(f.scale, factor)};
            factor = times(factor, f.scale_ratio);
        }
    }
    __syncwarp();
    return isfinite(total + from_first_thread(factor));
}

// Turns Forward's flanks into posterior probabilities. With `keeps_rows`, the match and insert cells of the matrix
// become such probabilities too, but for the factor in their row's `scale`. Returns false if the numbers overflowed.
__device__ inline bool backward(const Work& work, bool keeps_rows) {
    float n = 0, j = 0, c = 0;
    bool has_own_scales = false;
    EACH_PLACE(place) work.shared_row(work.rows + 1)[place] = {};
    for (int row = work.rows; row > 0; --row) {
        Cell* below = work.shared_row(row + 1);
        Cell* cells = work.shared_row(row);
        const float* odds = work.odds(work.residues[min(row, work.rows - 1)]);
        const Flanks here = work.flanks[row], above = work.flanks[row - 1];
        __syncwarp();
        EACH_PLACE(place) {
            const int next = work.after(place);
            const Transitions t = work.transitions(place), into = work.transitions(next);
            const float onward = times(below[next].match, odds[next]), insert = below[place].insert;
            cells[place] = {times(insert, t.open_insert) + times(onward, into.from_match),
                            times(insert, t.extend_insert) + times(onward, into.from_insert),
                            times(onward, into.from_delete), t.extend_delete};
            below[next].deleted = times(onward, into.from_begin);  // the terms of the B state, in a field that is free
        }
        __syncwarp();
        float begin = 0;
        DOWN_THE_LANES(place) begin += below[place].deleted;
        begin = from_first_thread(quad_total(begin));
        c = row == work.rows ? work.leave : times(c, work.stay);
        j = times(begin, work.leave) + times(j, work.stay);
        n = times(begin, work.leave) + times(n, work.stay);
        float end = times(c, work.to_c) + times(j, work.to_j);
        follow_deletions_back(work, cells, end);

        // Forward's scales serve here too, unless the numbers threaten to overflow.
        has_own_scales |= begin >= OWN_SCALES_FROM;
        const float scale = !has_own_scales ? here.scale : begin > RESCALE_ABOVE ? begin : 1;
        const float shrink = scale > 1 ? over(1, scale) : 1;
        EACH_PLACE(place) {
            const float opened = times(cells[work.after(place)].deleted, work.transitions(place).open_delete);
            const float match = cells[place].match = times(cells[place].match + end + opened, shrink);
            const float insert = cells[place].insert = times(cells[place].insert, shrink);
            if (keeps_rows) {
                Cell& kept = work.matrix[row * work.places + place];
                kept = {times(kept.match, match), times(kept.insert, insert)};
            }
        }
        if (scale > 1) {
            n = over(n, scale), j = over(j, scale), c = over(c, scale);
            end = over(end, scale), begin = over(begin, scale);
        }
        if (lane() == 0) {
            work.flanks[row] = {
                times(times(here.end, end), here.scale),     times(times(above.n, n), work.stay),
                times(times(above.j, j), work.stay),         times(times(here.begin, begin), here.scale),
                times(times(above.c, c), work.stay),         here.scale,
                has_own_scales ? over(here.scale, scale) : 1};
        }
    }
    __syncwarp();
    const float* odds = work.odds(work.residues[0]);
    float begin = 0;
    UP_THE_LANES(place) {
        begin += times(times(work.shared_row(1)[place].match, odds[place]), work.transitions(place).from_begin);
    }
    begin = from_first_thread(quad_total(begin));
    if (lane() == 0) work.flanks[0].begin = times(work.leave, begin);
    __syncwarp();
    return normalise(work, times(begin, work.leave) + times(n, work.stay), has_own_scales);
}

// Averages the profile's odds of each amino acid. The first shared row has the residues that each place emits, and
// `share` is that of one residue. An insert state has the odds 1.
__device__ inline void null2_odds(const Work& work, float share, float outside, float* odds) {
    constexpr int SUMS = AMINO_ACIDS * QUAD, EACH = (SUMS + WARP - 1) / WARP;
    const float* table = work.table + NULL2_PART * work.vectors;
    float sums[EACH] = {};
    __syncwarp();
#pragma unroll 4
    for (int vector = 0; vector < work.vectors; ++vector) {
        const Cell& emitted = shared_rows[vector * QUAD + lane() % QUAD];
        const float match = times(emitted.match, share), insert = times(emitted.insert, share);
        UNROLLED(part, EACH) {
            sums[part] = sums[part] + times(match, table[vector * SUMS + min(part * WARP + lane(), SUMS - 1)]) + insert;
        }
    }
    UNROLLED(part, EACH) {
        const int index = part * WARP + lane();
        const float total = quad_total(sums[part]);
        if (index < SUMS && index % QUAD == 0) odds[index / QUAD] = total + outside;
    }
    __syncwarp();
}
