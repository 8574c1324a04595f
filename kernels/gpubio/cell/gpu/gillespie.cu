// Gillespie's direct method. A replicate is run by a team of COLUMNS threads, so a warp runs four replicates.
//
// The propensities stand in a table with a column for each thread of the team. The threads add up their columns, pick
// a reaction together, and share out the changes of the counts and the propensities that must be renewed. All teams of
// a warp go round the loop together until the last has finished, since teams that drifted apart would run in turn.
//
// HAS_SWITCHES is set for a model with events or laws that depend on time, and FLOWS if laws or variables change
// between reactions too. IN_SHARED is set if the counts and propensities fit in shared memory. ROWS is the number of
// rows in the table, or 0 for a kernel that takes any number.

using uint64 = unsigned long long;

#include "random_numbers.cuh"
#include "gillespie_network.cuh"
#include "gillespie_events.cuh"

constexpr int THREADS = 64;

__device__ inline int column() { return threadIdx.x % COLUMNS; }

template <typename T>
__device__ inline T from_column(T value, int source) { return __shfl_sync(WHOLE_WARP, value, source, COLUMNS); }

// The sum over this thread's column and those before it.
__device__ inline double running_sum(double sum) {
    UNROLLED(round, 3) {
        const double earlier = __shfl_up_sync(WHOLE_WARP, sum, 1 << round, COLUMNS);
        if (column() >= 1 << round) sum += earlier;
    }
    return sum;
}

// This thread's column of propensities. With ROWS known when compiling, its running sums stay in registers.
struct Column {
    const double* first;
    int rows;
    double sums[ROWS ? ROWS : 1], total = 0;

    __device__ Column(const double* propensities, int rows) : first(propensities + column()), rows(rows) {
        if (ROWS) {
            UNROLLED(row, ROWS) sums[row] = total = row ? total + first[COLUMNS * row] : *first;
        } else {
            for (int row = 0; row < rows; ++row) total += first[COLUMNS * row];
        }
    }

    // The row in which the running sum passes `rest`, or `rows` if it never does.
    __device__ int row_at(double rest) const {
        int passed = 0;
        if (ROWS) {
            UNROLLED(row, ROWS) passed += sums[row] <= rest;
        } else {
            double sum = 0;
            for (int row = 0; row < rows; ++row) passed += (sum += first[COLUMNS * row]) <= rest;
        }
        return passed;
    }
};

// The reaction at which the running sum passes the target. About once in 10^16 steps rounding leaves none: -1.
__device__ inline int pick(const Column& own, double running, double target) {
    const double before = __shfl_up_sync(WHOLE_WARP, running, 1, COLUMNS);
    const double rest = column() ? target - before : target;
    const int row = own.row_at(rest);
    const unsigned found = __ballot_sync(WHOLE_WARP, rest >= 0 && row < own.rows) >> (lane() - column()) & 0xff;
    const int reaction = from_column(COLUMNS * row + column(), (__ffs(found) - 1) & (COLUMNS - 1));
    return found ? reaction : -1;
}

__device__ inline double uniform_of(unsigned high, unsigned low) { return (high + (low + 0.5) * 0x1p-32) * 0x1p-32; }

// A record shows the events at its own time, even if rounding makes them a little late.
__device__ inline double just_after(double time) { return time + ROUNDING * fabs(time); }

__device__ inline void record(const Network& network, const Replicate& one, int species, double time, double total,
                              int* counts, double* variables) {
    for (int number = column(); number < species; number += COLUMNS) {
        if (one.counts[number] > MOST_MOLECULES) one.fail(TOO_MANY_MOLECULES, number);
        counts[number] = fmin(one.counts[number], MOST_MOLECULES);
    }
    if (column() != 0) return;
    double* values = one.variables;
    if (FLOWS && network.sizes.variables) {
        values = one.scratch + PER_VARIABLE * network.sizes.variables;
        integrate(network, one, total, fmax(0.0, time - one.state[TIME]), values);
    }
    for (int number = 0; number < network.sizes.variables; ++number) variables[number] = values[PER_VARIABLE * number];
}

// Run each replicate until it has recorded `until_row` rows, or for this many steps. `memory` has `per_replicate`
// numbers for each: the propensities, the counts and the integrator's scratch.
extern "C" __global__ void __launch_bounds__(THREADS, HAS_SWITCHES ? 8 : 10) advance(
    const Sizes* sizes, const Propensity* __restrict__ propensities, const Firing* __restrict__ firings,
    const Change* __restrict__ changes, const Dependent* __restrict__ dependents, const Operation* operations,
    const int* timed, const int* rates, const Event* events, const Assignment* assignments, const Threshold* thresholds,
    const uint64* keys, Progress* progress, double* counts, double* states, int* records, double* variables,
    uint64* fired, double* first_passages, double* memory, const double* times, int64 replicates, int64 reactions,
    int64 species, int64 state_size, int64 per_replicate, int64 rows, int64 until_row, int64 steps) {
    extern __shared__ double shared[];
    const Network network{
        *sizes, int(reactions), propensities, firings, changes, operations,
        timed,  rates,          events,       assignments, thresholds,
    };
    const int padded = COLUMNS * (ROWS ? ROWS : max(1, int(reactions + COLUMNS - 1) / COLUMNS));
    const int columns_of_counts = species + 2;
    const int64 team = thread_in_grid() / COLUMNS, number = min(team, replicates - 1);
    const bool leads = column() == 0;
    double* own = IN_SHARED ? shared + threadIdx.x / COLUMNS * per_replicate : memory + team * per_replicate;
    double* state = states + number * state_size;
    double* triggers = state + HEADER + PER_VARIABLE * sizes->variables;
    const Replicate one{keys[number], progress + number, own + padded, own, state, state + HEADER, triggers,
                        triggers + sizes->events, first_passages + number * sizes->thresholds,
                        own + padded + columns_of_counts};

    int row = one.progress->row;
    const bool has_work = team < replicates && row < until_row;
    bool is_active = has_work;
    double time = state[TIME], next_record = has_work ? just_after(times[row]) : NEVER;
    int64 step = state[STEP];
    for (int place = column(); place < columns_of_counts; place += COLUMNS)
        one.counts[place] = counts[number * columns_of_counts + place];
    __syncwarp();
    for (int reaction = column(); reaction < padded; reaction += COLUMNS) {
        one.propensities[reaction] = 0;
        if (has_work && reaction < reactions) update_propensity(network, one, reaction, time);
    }
    __syncwarp();
    if (has_work && leads && isnan(state[NEXT_SWITCH])) {
        note_first_passages(network, one, time);
        if (HAS_SWITCHES) settle(network, one, step == 0);
        else state[NEXT_SWITCH] = NEVER;
    }
    __syncwarp();
    double next_switch = state[NEXT_SWITCH], own_exponential = 0, own_uniform = 0;

    for (unsigned done = 0; done < unsigned(steps) && __any_sync(WHOLE_WARP, is_active); ++done) {
        // Each thread draws the random numbers for one of the next steps.
        if (done % COLUMNS == 0) {
            const uint4 words = Rng(one.key, step + column()).draw(0, 0);
            own_exponential = 1e-300 - log(uniform_of(words.x, words.y));  // Rounding can make the uniform number 1.
            own_uniform = uniform_of(words.z, words.w);
        }
        const double exponential = from_column(own_exponential, done % COLUMNS);
        const Column own_column(one.propensities, padded / COLUMNS);
        const double running = running_sum(own_column.total), total = from_column(running, COLUMNS - 1);
        const int reaction = pick(own_column, running, from_column(own_uniform, done % COLUMNS) * total);
        if (HAS_SWITCHES && one.progress->status) is_active = false;
        if (is_active && !(total < NEVER)) {
            for (int place = column(); place < padded; place += COLUMNS)
                if (!(one.propensities[place] < NEVER)) one.fail(BAD_LAW, place);
            one.progress->status = BAD_LAW;
            is_active = false;
        }

        // The step ends at the next reaction, at the next switch, or where the integrator's step does.
        double end = time + exponential / total;
        bool fires = end < next_switch;
        end = fires ? end : next_switch;
        Flow flow{time, 0, 0};
        if (FLOWS) {
            const double left = state[HAZARD_LEFT];
            fires = left == 0;
            if (is_active && leads && !fires) flow = try_step(network, one, total, left > 0 ? left : exponential);
            end = from_column(flow.time, 0);
        }
        while (is_active && next_record < end) {
            const int64 line = number * rows + row;
            record(network, one, species, times[row], total, records + line * species,
                   variables + line * sizes->variables);
            is_active = ++row < until_row;
            if (is_active) next_record = just_after(times[row]);
        }
        __syncwarp();

        Firing firing{};
        if (is_active) {
            time = end;
            ++step;
            if (fires && reaction >= 0) firing = firings[reaction];
            if (fires && reaction >= 0 && leads) atomicAdd(fired + number * reactions + reaction, 1ull);
        }
#pragma unroll 1
        for (unsigned place = column(); place < firing.changes_count; place += COLUMNS) {
            const Change change = changes[firing.changes + place];
            one.counts[change.species] += change.amount;
        }
        __syncwarp();
#pragma unroll 1
        for (unsigned place = firing.dependents + column(); place < firing.laws; place += COLUMNS) {
            const Dependent dependent = dependents[place];
            one.propensities[dependent.reaction] = mass_action(dependent, one.counts);
        }
#pragma unroll 1
        for (unsigned place = column(); place < firing.laws_count; place += COLUMNS) {
            const int law = dependents[firing.laws + place].reaction;
            one.propensities[law] = law_of(network, one, law, one.variables, time, AFTER).value;
        }
        if (is_active && leads) note_first_passages(network, one, time);
        __syncwarp();

        if (HAS_SWITCHES) {
            if (is_active && leads) {
                state[TIME] = time;
                state[STEP] = step;
                if (fires) state[HAZARD_LEFT] = -1;
                else if (FLOWS) take_step(network, one, flow);
                settle(network, one, time >= next_switch && !state[IS_AT_SWITCH]);
            }
            __syncwarp();
            next_switch = state[NEXT_SWITCH];
        }
    }

    __syncwarp();
    if (!has_work) return;
    for (int place = column(); place < species; place += COLUMNS)
        counts[number * columns_of_counts + place] = one.counts[place];
    if (leads) {
        state[TIME] = time;
        state[STEP] = step;
        one.progress->time = time;
        one.progress->row = row;
    }
}
