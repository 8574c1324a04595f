// What happens between two steps: rate rules, laws with over two reactants, and events.
//
// One thread works these out on numbers alone, and notes in `changes` how many molecules each species gains or loses.
// If any does, the whole group then adds or removes particles.

constexpr int MOST_IN_CASCADE = 10000, PENDING_HEADER = 2, DUE = 0, EVENT = 1;
constexpr int64 MOST_PARTICLES = (1 << PLACE_BITS) - 1;

__device__ __noinline__ double value_of(Formula formula, double time) { return evaluate(formula, time); }

// A replicate's state has the number of pending events, the value of each trigger, and a row for each pending event.
__device__ inline double& pending_count() { return replicate.state[0]; }
__device__ inline double& trigger_value(int event) { return replicate.state[1 + event]; }
__device__ inline double* pending(int place) { return &replicate.state[1 + world.events + place * world.pending_width]; }

__device__ inline bool fail(Status status, int number) {
    replicate.progress->status = status, replicate.progress->wanted = number;
    return false;
}

// Takes one step by the midpoint method.
__device__ inline bool follow_rate_rules(double time) {
    double *starts = replicate.work.get(), *slopes = starts + world.rate_rules;
    for (int number = 0; number < world.rate_rules; ++number)
        starts[number] = replicate.variables[model.rate_rules[number].variable];
    for (int stage = 0; stage < 2; ++stage) {
        for (int number = 0; number < world.rate_rules; ++number)
            slopes[number] = value_of(model.rate_rules[number].formula, time + stage * world.dt / 2);
        for (int number = 0; number < world.rate_rules; ++number) {
            const int variable = model.rate_rules[number].variable;
            replicate.variables[variable] = starts[number] + (stage + 1) * world.dt / 2 * slopes[number];
            if (!isfinite(replicate.variables[variable])) return fail(BAD_RATE_RULE, variable);
        }
    }
    return true;
}

__device__ inline bool fire_pooled_laws(const Rng& rng, double time) {
    for (const PooledLaw* law = model.pooled_laws; law < model.pooled_laws + world.pooled_laws; ++law) {
        const double rate = value_of(law->formula, time);
        if (!is_rate(rate)) return fail(BAD_LAW, law->channel);
        int64 times = poisson(rng, law->channel, rate * world.dt, 0, 1);
        const Change *first = model.stoichiometry + law->first_change, *last = model.stoichiometry + law->last_change;
        for (const Change* change = first; change < last; ++change)
            if (change->copies < 0) times = min(times, count_of(change->species) / -change->copies);
        for (const Change* change = first; change < last; ++change)
            replicate.changes[change->species] += times * change->copies;
        replicate.events[law->channel] += times;
    }
    return true;
}

// Evaluates all that a pending event assigns, before any of it is assigned.
__device__ inline void work_out(double* row, double time) {
    const ModelEvent& event = model.events[int(row[EVENT])];
    for (int number = event.first_assignment; number < event.last_assignment; ++number)
        row[PENDING_HEADER + number - event.first_assignment] = value_of(model.assignments[number].formula, time);
}

__device__ inline void drop(int place) {
    pending_count() -= 1;
    for (double* word = pending(place); word < pending(int(pending_count())); ++word) *word = word[world.pending_width];
}

// Adds the events that have been triggered to those that are pending, and drops those that have lapsed.
__device__ inline bool watch_triggers(double time) {
    for (int number = 0; number < world.events; ++number) {
        const ModelEvent& event = model.events[number];
        const bool is_true = value_of(event.trigger, time) != 0;
        if (is_true == (trigger_value(number) != 0)) continue;
        trigger_value(number) = is_true;
        const int count = pending_count();
        if (!is_true) {
            for (int place = count - 1; place >= 0; --place)
                if (!event.persistent && pending(place)[EVENT] == number) drop(place);
            continue;
        }
        const double delay = value_of(event.delay, time);
        if (!(delay >= 0)) return fail(BAD_EVENT, number);
        if (count == world.most_pending) return fail(TOO_MANY_EVENTS, number);
        pending_count() = count + 1;
        pending(count)[DUE] = time + delay, pending(count)[EVENT] = number;
        if (event.values_at_trigger) work_out(pending(count), time);
    }
    return true;
}

// The place of the event that is due first, or NONE. Priorities break a tie, and chance breaks a tie of those.
__device__ inline int next_due(const Rng& rng, double time, int done) {
    int best = NONE, tied = 1;
    double best_due = time, best_priority = 0;
    for (int place = 0; place < pending_count(); ++place) {
        const double due = pending(place)[DUE];
        const bool is_together = are_equal(due, best_due);
        if (due > best_due && !is_together) continue;
        const double priority = value_of(model.events[int(pending(place)[EVENT])].priority, time);
        if (best == NONE || !is_together || priority > best_priority) {
            tied = 1;
        } else {
            const bool is_tie = priority == best_priority && !(isinf(priority) && priority < 0);
            if (!is_tie || __umulhi(rng.draw(uint64(done) << 32 | place, TIE).x, ++tied)) continue;
        }
        best = place, best_due = due, best_priority = priority;
    }
    return best;
}

__device__ inline bool assign(double* row, double time) {
    const ModelEvent& event = model.events[int(row[EVENT])];
    if (!event.values_at_trigger) work_out(row, time);
    for (int number = event.first_assignment; number < event.last_assignment; ++number) {
        const Assignment& assignment = model.assignments[number];
        const double value = row[PENDING_HEADER + number - event.first_assignment];
        if (isnan(value) || (assignment.is_species && value > MOST_PARTICLES)) return fail(BAD_EVENT, row[EVENT]);
        if (assignment.is_species) {
            replicate.changes[assignment.target] = int64(fmax(0.0, value) + 0.5) - replicate.counts[assignment.target];
        } else {
            replicate.variables[assignment.target] = value;
        }
    }
    return true;
}

// Brings the variables, the events and the changes up to the time of this step. Returns false if that failed.
__device__ __noinline__ bool update(Rng rng, int64 step) {
    if (replicate.progress->updated == step) return true;
    replicate.progress->updated = step;
    const double time = step * world.dt;
    if (step && !(follow_rate_rules(time - world.dt) && fire_pooled_laws(rng, time - world.dt))) return false;
    int number = 0;
    for (int done = 0; done < MOST_IN_CASCADE; ++done) {
        if (!watch_triggers(time)) return false;
        const int place = next_due(rng, time, done);
        if (place == NONE) return true;
        number = pending(place)[EVENT];
        if (!assign(pending(place), time)) return false;
        drop(place);
    }
    return fail(TOO_MANY_EVENTS, number);
}

__device__ inline bool has_changes() {
    bool any = false;
    for (int species = 0; species < world.species; ++species) any |= replicate.changes[species] != 0;
    return any;
}

__device__ inline int64 slots_after_changes() {
    int64 slots = replicate.counters->used;
    for (int species = 0; species < world.species; ++species) slots += max(int64(0), replicate.changes[species]);
    return slots;
}

// A random number below 2^62.
__device__ inline int64 lot(const Rng& rng, uint64 subject, unsigned purpose) {
    const uint4 words = rng.draw(subject, purpose);
    return int64(words.x >> 2) << 32 | words.y;
}

__device__ inline bool draws_below(const Rng& rng, unsigned slot, int species, int64 bound) {
    const Particle particle = replicate.particles[slot];
    if (particle.kind & Particle::HOLE || particle.species() != species) return false;
    return lot(rng, replicate.ids[slot], REMOVE) < bound;
}

// Removes the particles that draw the lowest lots. The bound below which there are that many is interpolated.
__device__ inline void remove_particles(BlockGroup& group, const Rng& rng, unsigned used, int species, int count) {
    int64 low = 0, high = 1ll << 62;
    int below_low = 0, below_high = replicate.counts[species];
    while (below_high > count && high - low > 1) {
        const int64 middle = low + max(int64(1), (high - low) / (below_high - below_low) * (count - below_low));
        unsigned own = 0;
        FOR_EACH(slot, used) own += draws_below(rng, slot, species, middle);
        if (const int below = group.sum(own); below < count) {
            low = middle, below_low = below;
        } else {
            high = middle, below_high = below;
        }
    }
    FOR_EACH(slot, used)
        if (draws_below(rng, slot, species, high)) replicate.particles[slot].kind = Particle::HOLE;
    group.sync();
    if (group.thread() == 0) replicate.counts[species] -= below_high, replicate.counters->holes += below_high;
}

// Adds particles anywhere, and removes them at random, until no change is left.
__device__ inline void match_counts(BlockGroup& group, const Rng& rng) {
    const unsigned used = replicate.counters->used;
    unsigned fresh = used;
    for (int species = 0; species < world.species; ++species) {
        const int change = replicate.changes[species];
        if (change < 0) remove_particles(group, rng, used, species, -change);
        if (change <= 0) continue;
        FOR_EACH(nth, change) {
            const int64 id = PRODUCT_ID | lot(rng, uint64(species) << 32 | nth, APPEAR);
            replicate.particles[fresh + nth] = random_particle(rng, id, species, model.species[species].regions, nullptr);
            replicate.ids[fresh + nth] = id;
            if (FOLLOWS_IMAGES) replicate.images[fresh + nth] = 0;
        }
        if (group.thread() == 0) replicate.counts[species] += change;
        fresh += change;
    }
    group.sync();
    FOR_EACH(species, world.species) replicate.changes[species] = 0;
    if (group.thread() == 0) replicate.counters->used = fresh;
    group.sync();
}
