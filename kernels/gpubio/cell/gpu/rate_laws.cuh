// Reactions that run from the total counts: sources, and rate laws that are not mass action.
//
// A law gives a Poisson number of events. Every molecule of a reactant offers itself to one of those events at random,
// and each event picks the offer of lowest priority. So reactants come from anywhere, whatever their slots.

enum Code { NUMBER, SPECIES, TIME, NEGATE, EXP, LOG, SIN, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MIN, MAX };
enum RareCode { VARIABLE = MAX + 1, FLOOR, ATAN, GAMMA, LESS, LESS_EQUAL, EQUAL, WHERE };
constexpr int STACK = 40;
constexpr double MEAN_PER_DRAW = 8, MOST_EVENTS = 1e8, LEAST_RATE = -1e-6, ROUNDING = 1e-12;

__device__ __noinline__ double apply_rare(int code, double a, double b) {
    switch (code) {
        case EXP:
            return exp(a);
        case LOG:
            return log(a);
        case SIN:
            return sinpi(a / 3.141592653589793);
        case POWER:
            return pow(a, b);
        case MIN:
            return fmin(a, b);
        case MAX:
            return fmax(a, b);
        default:
            return -a;
    }
}

__device__ inline bool are_equal(double a, double b) {
    return a == b || (fabs(a - b) <= ROUNDING * fabs(b) && isfinite(b));
}

__device__ __noinline__ double apply_rounding_or_special(int code, double a) {
    if (code == GAMMA) return 0 < a && a < 171 ? tgamma(a) : nan("");
    return code == FLOOR ? floor(a + ROUNDING * fabs(a)) : atan(a);
}

__device__ inline int64 count_of(int species) {
    return replicate.counts[species] + (HAS_DYNAMICS ? replicate.changes[species] : 0);
}

__device__ inline bool is_rate(double rate) { return rate > LEAST_RATE && rate * world.dt < MOST_EVENTS; }

// Runs a postfix program. The top of the stack stays in a register.
__device__ inline double evaluate(const Formula& formula, double time) {
    double below[STACK], top = 0;
    int depth = 0;
    for (int number = formula.first_op; number < formula.last_op; ++number) {
        const auto [value, code] = model.ops[number];
        if (code < NEGATE) {
            below[depth++] = top;
            top = code == NUMBER ? value : code == TIME ? time : count_of(int(value));
        } else if (HAS_DYNAMICS && code == VARIABLE) {
            below[depth++] = top;
            top = replicate.variables[int(value)];
        } else if (HAS_DYNAMICS && code == WHERE) {
            depth -= 2;
            if (below[depth] != 0) top = below[depth + 1];
        } else if (HAS_DYNAMICS && code >= LESS) {
            const double a = below[--depth];
            top = are_equal(a, top) ? code != LESS : code != EQUAL && a < top;
        } else if (HAS_DYNAMICS && code >= FLOOR) {
            top = apply_rounding_or_special(code, top);
        } else {
            const double a = code < ADD ? top : below[--depth];
            top = code == MULTIPLY   ? a * top
                  : code == ADD      ? a + top
                  : code == SUBTRACT ? a - top
                  : code == DIVIDE   ? a / top
                                     : apply_rare(code, a, top);
        }
    }
    return top;
}

// Draws this thread's share of a Poisson number, which is a sum of small ones. Each is found by adding up its
// probabilities.
__device__ inline int poisson(const Rng& rng, int channel, double mean, int thread, int threads) {
    const int parts = ceil(mean / MEAN_PER_DRAW);
    int events = 0;
    for (int part = thread; part < parts; part += threads) {
        const uint4 words = rng.draw(uint64(channel) << 32 | part, LAW);
        const double share = mean / parts;
        double left = (words.x + (words.y + 0.5) * 0x1p-32) * 0x1p-32;
        if (left < 1 - share) continue;  // This part certainly has no events.
        double chance = exp(-share);
        for (int count = 1; left > chance && chance > 0; ++count, ++events) left -= chance, chance *= share / count;
    }
    return events;
}

// A whole warp works on one law. The events' proposals have no reactants yet.
__device__ __noinline__ void propose_from_law(Rng rng, int number, int64 step) {
    const Law law = model.laws[number];
    const double rate = evaluate(law.formula, step * world.dt);
    const bool is_valid = is_rate(rate);
    const int events = is_valid ? warp_sum(poisson(rng, law.channel, rate * world.dt, lane(), WARP)) : 0;
    unsigned first = 0;
    if (lane() == 0) {
        if (!is_valid) replicate.progress->status = BAD_LAW, replicate.progress->wanted = law.channel;
        if (events) first = atomicAdd(&proposed(rng), events);
        replicate.law_events[number] = make_int2(first, events);
    }
    first = __shfl_sync(WHOLE_WARP, first, 0);
    for (unsigned event = lane(); event < events && first + event < replicate.most_proposals; event += WARP) {
        replicate.proposals[first + event] = {uint64(event), {NONE, NONE}, law.channel, OPEN};
        if (world.laws_have_reactants)
            UNROLLED(end, 2) replicate.picks[2 * (first + event) + end] = FREE;
    }
}

// Offers a particle to one event of each law that has its species as a reactant.
__device__ __noinline__ void pick_reactants(Rng rng, unsigned slot, int species, int region) {
    for (int number = 0; number < world.laws; ++number) {
        const Channel& channel = model.channels[model.laws[number].channel];
        if ((species != channel.reactants[0] && species != channel.reactants[1]) || !(channel.site >> region & 1))
            continue;
        const auto [first, events] = replicate.law_events[number];
        if (!events) continue;
        const uint4 words = rng.draw(replicate.ids[slot], PICK + model.laws[number].channel);
        const int end = channel.reactants[0] == channel.reactants[1] ? words.y & 1 : species == channel.reactants[1];
        const unsigned place = first + __umulhi(words.x, events);
        if (place < replicate.most_proposals)
            atomicMin(&replicate.picks[2 * place + end], random_priority(words) << PLACE_BITS | slot);
    }
}

// Gives a law's event the reactants that it picked, and claims them. An event that found none is lost.
__device__ inline void claim_picked(const Rng& rng, unsigned place) {
    Proposal proposal = replicate.proposals[place];
    const Channel& channel = model.channels[proposal.channel];
    if (proposal.ends[0] != NONE || channel.reactants[0] == NONE) return;
    UNROLLED(end, 2) {
        const uint64 picked = replicate.picks[2 * place + end];
        if (picked != FREE) proposal.ends[end] = picked & ((1 << PLACE_BITS) - 1);
        if (picked == FREE && channel.reactants[end] != NONE) proposal.state = LOST;
    }
    // The lowest of many draws would beat every rival, so the event draws a priority of its own.
    const uint4 words = rng.draw(uint64(proposal.channel) << 32 | proposal.claim, LAW + 1);
    proposal.claim = random_priority(words) << PLACE_BITS | place;
    replicate.proposals[place] = proposal;
    if (proposal.state == OPEN) claim_ends(proposal);
}
