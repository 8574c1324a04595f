// Reactions that run from counts: sources, and laws that are not mass action.
//
// A law gives a Poisson number of events. Each event has a seat for each reactant, and every molecule of that species
// picks a seat at random, so that its reactants come from anywhere and from no particular slot.

enum Code { NUMBER, SPECIES, TIME, NEGATE, EXP, LOG, SIN, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MIN, MAX };
constexpr int STACK = 40;
constexpr double MEAN_PER_DRAW = 8, MOST_EVENTS = 1e8, ROUNDING = 1e-6;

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

// The top of the stack stays in a register.
__device__ inline double evaluate(const Law& law, double time) {
    double below[STACK], top = 0;
    int depth = 0;
    for (int number = law.first_op; number < law.last_op; ++number) {
        const auto [value, code] = model.ops[number];
        if (code < NEGATE) {
            below[depth++] = top;
            top = code == NUMBER ? value : code == TIME ? time : here.counts[int(value)];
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

// A sum of small ones, shared among the warp, each found by adding up its probabilities.
__device__ inline int poisson(const Dice& dice, int channel, double mean) {
    const int parts = ceil(mean / MEAN_PER_DRAW);
    int events = 0;
    for (int part = lane(); part < parts; part += WARP) {
        const uint4 words = dice.draw(uint64(channel) << 32 | part, LAW);
        const double share = mean / parts;
        double left = (words.x + (words.y + 0.5) * 0x1p-32) * 0x1p-32;
        if (left < 1 - share) continue;  // none, for certain
        double chance = exp(-share);
        for (int count = 1; left > chance && chance > 0; ++count, ++events) left -= chance, chance *= share / count;
    }
    return warp_sum(events);
}

// A whole warp works on one law. The events' proposals have no reactants yet.
__device__ __noinline__ void propose_from_law(Dice dice, int number, int64 step) {
    const Law law = model.laws[number];
    const double rate = evaluate(law, step * world.dt);
    const bool is_sound = rate > -ROUNDING && rate * world.dt < MOST_EVENTS;
    const int events = is_sound ? poisson(dice, law.channel, rate * world.dt) : 0;
    unsigned first = 0;
    if (lane() == 0) {
        if (!is_sound) here.progress->status = BAD_LAW, here.progress->wanted = law.channel;
        if (events) first = atomicAdd(&proposed(dice), events);
        here.seating[number] = make_int2(first, events);
    }
    first = __shfl_sync(WHOLE_WARP, first, 0);
    for (unsigned event = lane(); event < events && first + event < here.most_proposals; event += WARP) {
        here.proposals[first + event] = {uint64(event), {NONE, NONE}, law.channel, OPEN};
        if (world.has_seats)
            UNROLLED(seat, 2) here.seats[2 * (first + event) + seat] = FREE;
    }
}

__device__ __noinline__ void take_seats(Dice dice, unsigned slot, int species, int region) {
    for (int number = 0; number < world.laws; ++number) {
        const Channel& channel = model.channels[model.laws[number].channel];
        if ((species != channel.reactants[0] && species != channel.reactants[1]) || !(channel.site >> region & 1))
            continue;
        const auto [first, events] = here.seating[number];
        if (!events) continue;
        const uint4 words = dice.draw(here.ids[slot], SEAT + model.laws[number].channel);
        const int seat = channel.reactants[0] == channel.reactants[1] ? words.y & 1 : species == channel.reactants[1];
        const unsigned place = first + __umulhi(words.x, events);
        if (place < here.most_proposals)
            atomicMin(&here.seats[2 * place + seat], random_priority(words) << PLACE_BITS | slot);
    }
}

__device__ inline void claim_seated(const Dice& dice, unsigned place) {
    Proposal proposal = here.proposals[place];
    const Channel& channel = model.channels[proposal.channel];
    if (proposal.ends[0] != NONE || channel.reactants[0] == NONE) return;
    UNROLLED(seat, 2) {
        const uint64 sitter = here.seats[2 * place + seat];
        if (sitter != FREE) proposal.ends[seat] = sitter & ((1 << PLACE_BITS) - 1);
        if (sitter == FREE && channel.reactants[seat] != NONE) proposal.state = LOST;
    }
    // The lowest of many draws would beat every rival, so the event draws a priority of its own.
    const uint4 words = dice.draw(uint64(proposal.channel) << 32 | proposal.claim, LAW + 1);
    proposal.claim = random_priority(words) << PLACE_BITS | place;
    here.proposals[place] = proposal;
    if (proposal.state == OPEN) claim_ends(proposal);
}
