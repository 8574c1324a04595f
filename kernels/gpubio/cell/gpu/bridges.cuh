// Paths that touch a wall or a face between two points on the same side of it (the Brownian bridge).
//
// The probability of that is exp(-2 a b / sigma^2), where a and b are the points' distances from the surface. It is
// exact at a plane, and nearly so at a sphere that is much larger than sigma. So a step is taken in substeps near a
// curve, an edge or a second face.

constexpr float SIGMAS_AWAY = 3;
constexpr float NEVER = 12;  // Past this exponent, a touch is too rare to draw for.

__device__ inline Vector nearest_image(Vector p, Vector centre) {
    UNROLLED(axis, 3) {
        const float period = 2 * world.high[axis];
        if (world.is_periodic[axis]) p[axis] -= period * rintf((p[axis] - centre[axis]) / period);
    }
    return p;
}

// The largest sigma that cannot reach a surface, or for which the surface acts as a lone plane.
__device__ inline float longest_substep(unsigned surfaces, int region, Vector p) {
    float to_wall = FAR;
    UNROLLED(axis, 3) {
        if (world.low_absorbs[axis]) to_wall = fminf(to_wall, p[axis] - world.low[axis]);
        if (world.high_absorbs[axis]) to_wall = fminf(to_wall, world.high[axis] - p[axis]);
    }
    float longest = fmaxf(to_wall / SIGMAS_AWAY, model.regions[region].substep);
    for (; surfaces; surfaces &= surfaces - 1) {
        const Region& shape = model.regions[__ffs(surfaces) - 1];
        const Vector at = nearest_image(p, vector(shape.centre));
        float substep = shape.substep, outside = -FAR;
        if (shape.radius_squared > 0) {
            outside = length(at - vector(shape.centre)) - sqrtf(shape.radius_squared);
        } else {
            float second = -FAR;  // the second largest distance by which it lies outside the box along an axis
            UNROLLED(axis, 3) {
                const float beyond = fmaxf(shape.face_low[axis] - at[axis], at[axis] - shape.face_high[axis]);
                second = fmaxf(second, fminf(outside, beyond));
                outside = fmaxf(outside, beyond);
            }
            substep = fminf(substep, fmaxf(fabsf(second) / SIGMAS_AWAY, shape.edge_substep));
        }
        longest = fminf(longest, fmaxf(fabsf(outside) / SIGMAS_AWAY, substep));
    }
    return longest;
}

// Draws whether the path from `p` to `q` touched an absorbing wall on the way.
__device__ inline bool touched_a_wall(const Rng& rng, int64 id, const Region& shape, Vector p, Vector q, float sigma) {
    float survives = 1;
    UNROLLED(axis, 3) {
        const auto misses = [&](float wall) {
            return 1 - __expf(-2 * (p[axis] - wall) * (q[axis] - wall) / (sigma * sigma));
        };
        if (world.low_absorbs[axis] && shape.low[axis] < -FAR / 2) survives *= misses(world.low[axis]);
        if (world.high_absorbs[axis] && shape.high[axis] > FAR / 2) survives *= misses(world.high[axis]);
    }
    return survives < 1 && uniform(rng.draw(id, TOUCH).x) > survives;
}

// A sphere, or the plane of one of a box's six faces.
struct Face {
    const Region& shape;
    int number;  // low x, high x, low y and so on

    __device__ bool is_round() const { return shape.radius_squared > 0; }
    __device__ Vector normal(Vector p) const {
        if (!is_round()) return axis_vector(number / 2);
        return (1 / length(p - vector(shape.centre))) * (p - vector(shape.centre));
    }
    // The height of a point above the face, along its normal.
    __device__ float height(Vector p) const {
        if (is_round()) return length(p - vector(shape.centre)) - sqrtf(shape.radius_squared);
        return dot(p, normal(p)) - (number % 2 ? shape.face_high : shape.face_low)[number / 2];
    }
};

struct Touch {
    Outcome outcome;
    int target;   // the region past the face, or NONE if the path stays on this side
    Vector jump;  // to the mirror image of the path's end
};

// Draws whether a path that ended in `region` touched a face, and then left through it. `scale` is the path's sigma as
// a share of a whole step's.
__device__ inline Touch touched_a_face(const Rng& rng, int64 id, int species, int region, Vector end, Vector shift,
                                       float scale) {
    const float sigma = scale * model.species[species].sigma;
    for (unsigned bridged = model.species[species].bridged; bridged; bridged &= bridged - 1) {
        const int owner = __ffs(bridged) - 1;
        const Region& shape = model.regions[owner];
        const Vector q = nearest_image(end, vector(shape.centre)), p = q - shift;
        for (Face face = {shape, 0}; face.number < (face.is_round() ? 1 : 6); ++face.number) {
            const float a = face.height(p), b = face.height(q), exponent = 2 * (a / sigma) * (b / sigma);
            if (!(exponent > 0 && exponent < NEVER)) continue;
            // Two boxes that share a face get the same draw, so that it counts once.
            const int which = face.is_round() ? 6 + owner : face.number / 2 * 2 + (a > 0);
            const uint4 words = rng.draw(id, TOUCH + 1 + which);
            float touches = __expf(-exponent);
            if (uniform(words.x) > touches) continue;

            const Vector between = p + a / (a + b) * shift, normal = face.normal(between);
            const Vector foot = between - face.height(between) * normal, nudge = copysignf(world.nudge, a) * normal;
            const int source = region_at(nearest_image(foot + nudge, {}));
            const int target = region_at(nearest_image(foot - nudge, {}));
            if (source == NONE || target == NONE) continue;
            if (crossing(species, region, source) != FREELY || crossing(species, source, target) == FREELY) continue;

            const float forward = scale * crossing(species, source, target);
            const float back = scale * crossing(species, target, source);
            const auto [leaving, arriving] = densities(forward, back, fabsf(a + b) / sigma);
            if (face.is_round() && forward > 0 && back > 0) {
                // There is less room inside a sphere than outside, which must not tip the balance between the two.
                const float radius = sqrtf(shape.radius_squared);
                touches *= shape.radius_squared / ((radius + a) * (radius + b));
            }
            if (uniform(words.x) >= (leaving - 1) * touches) continue;
            return {uniform(words.y) * leaving > arriving ? WAS_ABSORBED : ARRIVED, target, -2 * b * face.normal(q)};
        }
    }
    return {ARRIVED, NONE, {}};
}
