// A model's tables and a replicate's memory, as data/network.py lays them out, and the evaluation of formulas.

constexpr int COLUMNS = 8, STACK = 32, NO_FORMULA = -1;
constexpr double ROUNDING = 1e-12, LEAST_PROPENSITY = -1e-6, MOST_MOLECULES = 2147483647;
constexpr double BEFORE = -1, AT = 0, AFTER = 1;  // the sides of a time
#define NEVER __longlong_as_double(0x7ff0000000000000)
#define NOT_A_NUMBER __longlong_as_double(0x7ff8000000000000)

enum Code {
    END = -1, NUMBER, SPECIES, CLOCK, NEGATE, EXP, LOG, SIN, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MIN, MAX,
    VARIABLE, FLOOR, ATAN, GAMMA, LESS, LESS_EQUAL, EQUAL, WHERE,
};
enum StateEntry {
    TIME, STEP, NEXT_SWITCH, IS_AT_SWITCH, HAZARD_LEFT, STEP_SIZE, LONGEST_STEP, WAITING, IDENTITY, HEADER,
};
enum VariableEntry { VALUE, SLOPE, PEAK, PER_VARIABLE };
enum SlotEntry { DUE, WHICH, ASSIGNED };
enum Status { RUNNING, BAD_LAW, BAD_VARIABLE, BAD_EVENT, TOO_MANY_WAITING, ENDLESS_EVENTS, TOO_MANY_MOLECULES };

struct alignas(16) Operation { int code, index; double value; };
struct alignas(16) Propensity { double rate; unsigned short first, second; int law; };
struct alignas(16) Firing { unsigned changes, dependents, laws; unsigned short changes_count, laws_count; };
struct alignas(16) Dependent { double rate; unsigned short first, second; unsigned reaction; };
struct alignas(8) Change { unsigned species; int amount; };
struct Assignment { int species, variable, formula; };
struct Event { int trigger, delay, priority, assignments, assignments_end, persistent, values_at_trigger; };
struct Threshold { int species, level, sign; };
struct Sizes { int variables, events, timed, thresholds, slots, slot, flows; };
struct Progress { double time; int row, status, culprit; };

struct Network {
    Sizes sizes;
    int reactions;
    const Propensity* propensities;
    const Firing* firings;
    const Change* changes;
    const Operation* operations;
    const int *timed, *rates;
    const Event* events;
    const Assignment* assignments;
    const Threshold* thresholds;
};

struct Replicate {
    uint64 key;
    Progress* progress;
    double *counts, *propensities, *state, *variables, *triggers, *slots, *first_passages, *scratch;

    __device__ void fail(Status status, int culprit) const {
        progress->status = status;
        progress->culprit = culprit;
    }
};

// A value, and the seconds until a comparison or a floor in its formula next switches.
struct Evaluated { double value, wait; };

// A function of one value gets it twice.
__device__ inline double apply(int code, double a, double b) {
    switch (code) {
        case MULTIPLY: return a * b;
        case ADD: return a + b;
        case SUBTRACT: return a - b;
        case DIVIDE: return a / b;
        case NEGATE: return -a;
        case POWER: return b == 2 ? a * a : pow(a, b);
        case EXP: return exp(a);
        case LOG: return log(a);
        case SIN: return sin(a);
        case ATAN: return atan(a);
        case GAMMA: return 0 < a && a < 171 ? tgamma(a) : NOT_A_NUMBER;
        case MIN: return fmin(a, b);
        default: return fmax(a, b);
    }
}

// Where this gives 0 for a slope that it does not know, the integrator finds the switches by bisection.
__device__ inline double slope_of(int code, double a, double a_slope, double b, double b_slope, double result) {
    double slope = 0;
    switch (code) {
        case MULTIPLY: slope = a_slope * b + a * b_slope; break;
        case ADD: slope = a_slope + b_slope; break;
        case SUBTRACT: slope = a_slope - b_slope; break;
        case DIVIDE: slope = (a_slope - result * b_slope) / b; break;
        case NEGATE: slope = -a_slope; break;
        case EXP: slope = result * a_slope; break;
        case SIN: slope = cos(a) * a_slope; break;
    }
    return isfinite(slope) ? slope : 0;
}

// `slope` is that of a - b.
__device__ inline Evaluated compare(int code, double a, double b, double slope, double time, double side) {
    double gap = a - b, wait = NEVER;
    const double forgiven = ROUNDING * (fabs(b) + fabs(slope * time));
    if (a == b || (fabs(gap) <= forgiven && forgiven < NEVER)) gap = side * slope;
    else if (gap * slope < 0) wait = -gap / slope;
    return {double(code == LESS ? gap < 0 : code == LESS_EQUAL ? gap <= 0 : gap == 0), wait};
}

__device__ inline Evaluated round_down(double value, double slope, double time, double side) {
    if (fabs(value - rint(value)) <= ROUNDING * (fabs(value) + fabs(slope * time)))
        return {rint(value) - (side * slope < 0), 1 / fabs(slope)};
    return {floor(value), slope != 0 ? (floor(value) + (slope > 0) - value) / slope : NEVER};
}

// Beside each value goes its slope in time, which tells when a comparison or a floor will switch. The top of the
// stack stays in `value` and `slope`.
__device__ __noinline__ Evaluated evaluate(const Operation* next, const double* counts, const double* variables,
                                           double time, double side) {
    double values[STACK], slopes[STACK], value = 0, slope = 0, wait = NEVER;
    int size = 0;
    for (Operation operation = *next; operation.code != END; operation = *++next) {
        const int code = operation.code;
        if (code <= CLOCK || code == VARIABLE) {
            values[size] = value;
            slopes[size++] = slope;
            const double* variable = variables + PER_VARIABLE * operation.index;
            value = code == NUMBER    ? operation.value
                    : code == SPECIES ? counts[operation.index] * operation.value
                    : code == CLOCK   ? time
                                      : variable[VALUE];
            slope = code == VARIABLE ? variable[SLOPE] : code == CLOCK;
        } else if (code == WHERE) {
            size -= 2;
            if (values[size] != 0) value = values[size + 1], slope = slopes[size + 1];
        } else {
            const bool takes_two = (code >= ADD && code <= MAX) || code >= LESS;
            size -= takes_two;
            const double left = takes_two ? values[size] : value, left_slope = takes_two ? slopes[size] : slope;
            if (code == FLOOR || code >= LESS) {
                const Evaluated stepped = code == FLOOR ? round_down(value, slope, time, side)
                                                        : compare(code, left, value, left_slope - slope, time, side);
                value = stepped.value;
                slope = 0;
                wait = fmin(wait, stepped.wait);
            } else {
                const double result = apply(code, left, value);
                if (left_slope != 0 || slope != 0) slope = slope_of(code, left, left_slope, value, slope, result);
                value = result;
            }
        }
    }
    return {value, wait};
}

__device__ inline Evaluated value_of(const Network& network, const Replicate& one, int formula,
                                     const double* variables, double time, double side) {
    return evaluate(network.operations + formula, one.counts, variables, time, side);
}

// A law's propensity is 0 without its reactants, and not a number if it is negative.
__device__ inline Evaluated law_of(const Network& network, const Replicate& one, int reaction,
                                   const double* variables, double time, double side) {
    const Firing firing = network.firings[reaction];
    for (unsigned place = firing.changes; place < firing.changes + firing.changes_count; ++place)
        if (one.counts[network.changes[place].species] + network.changes[place].amount < 0) return {0, NEVER};
    const Evaluated law = value_of(network, one, network.propensities[reaction].law, variables, time, side);
    return {law.value > LEAST_PROPENSITY ? fmax(law.value, 0.0) : NOT_A_NUMBER, law.wait};
}

template <typename Rule>
__device__ inline double mass_action(Rule rule, const double* counts) {
    return rule.rate * counts[rule.first] * (counts[rule.second] - (rule.first == rule.second ? 1.0 : 0.0));
}

__device__ inline void update_propensity(const Network& network, const Replicate& one, int reaction, double time) {
    const Propensity rule = network.propensities[reaction];
    if (rule.law == NO_FORMULA) one.propensities[reaction] = mass_action(rule, one.counts);
    else one.propensities[reaction] = law_of(network, one, reaction, one.variables, time, AFTER).value;
}

__device__ inline void note_first_passages(const Network& network, const Replicate& one, double time) {
#pragma unroll 1
    for (int number = 0; number < network.sizes.thresholds; ++number) {
        const Threshold threshold = network.thresholds[number];
        const bool is_reached = threshold.sign * (one.counts[threshold.species] - threshold.level) >= 0;
        if (is_reached && isnan(one.first_passages[number])) one.first_passages[number] = time;
    }
}
