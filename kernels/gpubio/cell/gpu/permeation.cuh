// What becomes of a path that touches a face. The rule is the diffusion equation's exact solution at a plane.
//
// Between the same two distances from a plane, as many paths touch it and turn back as cross it. So both densities
// below are counted in rays that cross, and reach 2 at a face that stops every path. Rays supply the first 1, and
// bridges.cuh the rest.

struct Densities {
    float leaving;   // of the paths that leave this side
    float arriving;  // of those among them that end on the other, unabsorbed
};

// Twice `one_way` times Mills' ratio of the normal distribution.
__device__ inline float taken(float one_way, float both_ways, float across) {
    return 2.5066283f * one_way * erfcxf(0.70710678f * (across + both_ways));
}

// `forward` and `back` are as in the table of crossings, and `across` is the step along the normal, in sigmas.
__device__ inline Densities densities(float forward, float back, float across) {
    const float own = fabsf(forward);
    const float leaving = taken(own, forward > 0 && back > 0 ? own + back : own, across);
    if (forward < 0) return {leaving, 0};
    if (back >= 0) return {leaving, leaving};
    const float sink = fabsf(forward + back) > 0.01f * forward ? -back : 1.01f * forward;  // never 0 / 0 below
    return {leaving, forward * (taken(sink, sink, across) - leaving) / (sink - forward)};
}
