// Events as SBML level 3 defines them, and the integration of laws and variables that change between reactions.
// One thread of a replicate does all this. cpu/gillespie/events.py and integration.py have the same steps.

constexpr int MOST_EVENTS_AT_ONCE = 100000, STAGES = 7;
constexpr double TOLERANCE = 1e-8;
constexpr double SMALL_SHARE = 1e-4;  // A variable counts as 0 below this share of its peak.

__device__ inline double update_slopes(const Network& network, const Replicate& one) {
    double wait = NEVER;
    for (int number = 0; number < network.sizes.variables; ++number) {
        if (network.rates[number] == NO_FORMULA) continue;
        const Evaluated rate = value_of(network, one, network.rates[number], one.variables, one.state[TIME], AFTER);
        one.variables[PER_VARIABLE * number + SLOPE] = rate.value;
        wait = fmin(wait, rate.wait);
        if (!isfinite(rate.value + one.variables[PER_VARIABLE * number])) one.fail(BAD_VARIABLE, number);
    }
    return wait;
}

__device__ inline void work_out_values(const Network& network, const Replicate& one, double* slot) {
    const Event& event = network.events[int(slot[WHICH])];
    for (int place = event.assignments; place < event.assignments_end; ++place)
        slot[ASSIGNED + place - event.assignments] =
            value_of(network, one, network.assignments[place].formula, one.variables, one.state[TIME], AT).value;
}

__device__ inline void schedule(const Network& network, const Replicate& one, int number, double side) {
    const Event& event = network.events[number];
    const double time = one.state[TIME];
    double delay = 0;
    if (event.delay != NO_FORMULA) delay = value_of(network, one, event.delay, one.variables, time, side).value;
    if (!(delay >= 0)) return one.fail(BAD_EVENT, number);
    if (one.state[WAITING] == network.sizes.slots) return one.fail(TOO_MANY_WAITING, number);
    double* slot = one.slots + int(one.state[WAITING]++) * network.sizes.slot;
    slot[DUE] = time + delay;
    slot[WHICH] = number;
    if (event.values_at_trigger) work_out_values(network, one, slot);
}

__device__ inline void remove_slot(const Network& network, const Replicate& one, double* slot) {
    const double* end = one.slots + int(--one.state[WAITING]) * network.sizes.slot;
    for (; slot < end; ++slot) *slot = slot[network.sizes.slot];
}

__device__ inline double check_triggers(const Network& network, const Replicate& one, double side) {
    double wait = NEVER;
    for (int number = 0; number < network.sizes.events; ++number) {
        const Event& event = network.events[number];
        const Evaluated trigger = value_of(network, one, event.trigger, one.variables, one.state[TIME], side);
        const bool is_true = trigger.value != 0, was_true = one.triggers[number] != 0;
        wait = fmin(wait, trigger.wait);
        if (is_true && !was_true) schedule(network, one, number, side);
        if (was_true && !is_true && !event.persistent)
            for (int waiting = int(one.state[WAITING]) - 1; waiting >= 0; --waiting) {
                double* slot = one.slots + waiting * network.sizes.slot;
                if (slot[WHICH] == number) remove_slot(network, one, slot);
            }
        one.triggers[number] = is_true;
    }
    return wait;
}

// The slot of the next event, if any is due. Equal priorities go in random order, and events without one in turn.
__device__ inline double* first_due(const Network& network, const Replicate& one, int executed) {
    const double time = one.state[TIME];
    double *first = nullptr, highest = -NEVER;
    unsigned best_lot = 0;
    for (int waiting = 0; waiting < one.state[WAITING]; ++waiting) {
        double* slot = one.slots + waiting * network.sizes.slot;
        if (slot[DUE] > time + ROUNDING * fabs(time)) continue;
        const int formula = network.events[int(slot[WHICH])].priority;
        double priority = -NEVER;
        unsigned lot = 0;
        if (formula != NO_FORMULA) {
            priority = value_of(network, one, formula, one.variables, time, AT).value;
            lot = Rng(one.key, int64(one.state[STEP])).draw(waiting, 1 + executed).x;
        }
        if (!first || priority > highest || (priority == highest && lot > best_lot))
            first = slot, highest = priority, best_lot = lot;
    }
    return first;
}

__device__ inline void execute(const Network& network, const Replicate& one, double* slot) {
    const int number = slot[WHICH];
    const Event& event = network.events[number];
    if (!event.values_at_trigger) work_out_values(network, one, slot);
    for (int place = event.assignments; place < event.assignments_end; ++place) {
        const Assignment assignment = network.assignments[place];
        const double value = slot[ASSIGNED + place - event.assignments];
        if (assignment.species < 0) one.variables[PER_VARIABLE * assignment.variable] = value;
        else if (isfinite(value)) one.counts[assignment.species] = fmax(0.0, rint(value));
        else one.fail(BAD_EVENT, number);
    }
    remove_slot(network, one, slot);
    note_first_passages(network, one, one.state[TIME]);
}

// Carry out the events that are due, renew the propensities that this or time alters, and find the next switch.
// A switch is visited twice: at its time, when time >= 5 turns true, and just after, when time > 5 does.
__device__ inline void settle(const Network& network, const Replicate& one, bool is_at_switch) {
    const double time = one.state[TIME];
    double wait;
    int executed = 0;
    for (;; ++executed) {
        wait = update_slopes(network, one);
        wait = fmin(wait, check_triggers(network, one, is_at_switch ? AT : AFTER));
        double* slot = first_due(network, one, executed);
        if (!slot || one.progress->status) break;
        if (executed == MOST_EVENTS_AT_ONCE) return one.fail(ENDLESS_EVENTS, slot[WHICH]);
        execute(network, one, slot);
    }
    for (int reaction = 0; executed && reaction < network.reactions; ++reaction)
        update_propensity(network, one, reaction, time);
    for (int place = 0; place < network.sizes.timed; ++place) {
        const Evaluated law = law_of(network, one, network.timed[place], one.variables, time, AFTER);
        one.propensities[network.timed[place]] = law.value;
        wait = fmin(wait, law.wait);
    }
    double next = time + wait;
    for (int waiting = 0; waiting < one.state[WAITING]; ++waiting)
        next = fmin(next, one.slots[waiting * network.sizes.slot + DUE]);
    one.state[NEXT_SWITCH] = is_at_switch ? time + 3 * ROUNDING * fabs(time) + 1e-300 : next;
    one.state[IS_AT_SWITCH] = is_at_switch;
}

// The method of Dormand and Prince (1980). A row has the weights of the earlier stages in a stage, and the last row
// has those of the estimate of the error.
__constant__ double NODES[STAGES] = {0, 1. / 5, 3. / 10, 4. / 5, 8. / 9, 1, 1};
__constant__ double WEIGHTS[STAGES + 1][STAGES] = {
    {},
    {1. / 5},
    {3. / 40, 9. / 40},
    {44. / 45, -56. / 15, 32. / 9},
    {19372. / 6561, -25360. / 2187, 64448. / 6561, -212. / 729},
    {9017. / 3168, -355. / 33, 46732. / 5247, 49. / 176, -5103. / 18656},
    {35. / 384, 0, 500. / 1113, 125. / 192, -2187. / 6784, 11. / 84},
    {71. / 57600, 0, -71. / 16695, 71. / 1920, -17253. / 339200, 22. / 525, -1. / 40},
};

__device__ inline double weighted(const double* rates, int row) {
    double total = 0;
    for (int stage = 0; stage < row; ++stage) total += WEIGHTS[row][stage] * rates[stage];
    return total;
}

// The integral of the total propensity, and the error as a share of the tolerance.
struct Integral { double hazard, error; };

// Put the values after `span` in `variables`.
__device__ inline Integral integrate(const Network& network, const Replicate& one, double total, double span,
                                     double* variables) {
    const int count = network.sizes.variables;
    double *rates = one.scratch + 2 * PER_VARIABLE * count, *hazards = rates + STAGES * count;
    for (int place = 0; place < PER_VARIABLE * count; ++place) variables[place] = one.variables[place];
#pragma unroll 1
    for (int stage = 0; stage < STAGES; ++stage) {
        const double time = one.state[TIME] + NODES[stage] * span, side = stage ? BEFORE : AFTER;
        for (int number = 0; number < count; ++number)
            variables[PER_VARIABLE * number] =
                one.variables[PER_VARIABLE * number] + span * weighted(rates + STAGES * number, stage);
        for (int number = 0; number < count; ++number) {
            const int formula = network.rates[number];
            rates[STAGES * number + stage] =
                formula == NO_FORMULA ? 0 : value_of(network, one, formula, variables, time, side).value;
        }
        hazards[stage] = total;
        for (int place = 0; place < network.sizes.timed; ++place) {
            const int reaction = network.timed[place];
            hazards[stage] += law_of(network, one, reaction, variables, time, side).value - one.propensities[reaction];
        }
    }
    double error = fabs(weighted(hazards, STAGES));
    for (int number = 0; number < count; ++number) {
        if (network.rates[number] == NO_FORMULA) continue;
        const double* before = one.variables + PER_VARIABLE * number;
        const double scale = fabs(variables[PER_VARIABLE * number]) + fabs(before[VALUE]) + SMALL_SHARE * before[PEAK];
        error += fabs(weighted(rates + STAGES * number, STAGES)) / (scale + 1e-300);
    }
    return {span * weighted(hazards, STAGES - 1), isfinite(error) ? span * error / TOLERANCE : NOT_A_NUMBER};
}

__device__ inline bool any_trigger_changes(const Network& network, const Replicate& one, double time) {
    for (int number = 0; number < network.sizes.events; ++number) {
        const double value = value_of(network, one, network.events[number].trigger, one.scratch, time, BEFORE).value;
        if ((value != 0) != (one.triggers[number] != 0)) return true;
    }
    return false;
}

// A step that has been tried. Its variables are at the start of the scratch memory.
struct Flow { double time, hazard_left, next_size; };

// Find a step that passes no reaction, switch or trigger. It changes no state, so a pause may come before it.
__device__ inline Flow try_step(const Network& network, const Replicate& one, double total, double hazard_left) {
    const double time = one.state[TIME], longest = one.state[LONGEST_STEP], to_switch = one.state[NEXT_SWITCH] - time;
    const double least = 4 * ROUNDING * fmax(fabs(time), longest);
    double size = fmax(least, one.state[STEP_SIZE]), span = fmin(fmin(size, to_switch), hazard_left / total), factor;
    Integral integral;
    while (true) {
        integral = integrate(network, one, total, span, one.scratch);
        factor = integral.error >= 0 ? fmin(5.0, fmax(0.1, 0.9 * pow(integral.error, -0.2))) : 0.1;
        if (span <= least) break;
        if (!(integral.error <= 1)) size = span *= factor;
        else if (integral.hazard > hazard_left + TOLERANCE) span *= hazard_left / integral.hazard;
        else if (any_trigger_changes(network, one, time + span)) span /= 2;
        else break;
    }
    const double left = hazard_left - integral.hazard;
    return {span == to_switch ? one.state[NEXT_SWITCH] : time + span, left > TOLERANCE ? left : 0,
            span == size ? fmin(size * factor, longest) : size};
}

__device__ inline void take_step(const Network& network, const Replicate& one, const Flow& flow) {
    one.state[HAZARD_LEFT] = flow.hazard_left;
    one.state[STEP_SIZE] = flow.next_size;
    for (int place = 0; place < PER_VARIABLE * network.sizes.variables; place += PER_VARIABLE) {
        one.variables[place] = one.scratch[place];
        one.variables[place + PEAK] = fmax(one.variables[place + PEAK], fabs(one.scratch[place]));
    }
}
