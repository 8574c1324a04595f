// Pearson, Spearman and bicor are all the cosine between two genes' *scores*: deviations from the mean, centred
// ranks, or down-weighted deviations from the median. Without missing values each gene is scored once, and cuBLAS
// does the rest. With them, a pair is scored anew on the samples that both genes have, by one warp.

enum Method { PEARSON, SPEARMAN, BICOR };

// Below this share of a gene's variance, subtracting its lost samples would cancel too many digits.
constexpr double LEAST_VARIANCE_LEFT = 0.1;

struct Settings {
    int samples, method;
    double max_p_outliers;
};

struct Gene {
    const double* values;     // NaN where missing
    const double* unit;       // scores on all of its own samples, scaled to length 1
    const bool* present;
    const int* order;         // its samples from lowest to highest value,
    const double* ascending;  // and those values
    const int* missing;          // the samples that it lacks
    int missing_count;
};

struct Genes {
    const double *values, *unit;
    const bool* present;
    const int* order;
    const double* ascending;
    const int64* missing_starts;
    const int* missing_samples;

    __device__ Gene get(int64 gene, int samples) const {
        const int64 row = gene * samples, first_missing = missing_starts[gene];
        const int missing_count = missing_starts[gene + 1] - first_missing;
        return {values + row, unit + row, present + row, order + row, ascending + row,
                missing_samples + first_missing, missing_count};
    }
};

// Returns room for a warp to hold two sorted genes. It is in shared memory, unless there are too many samples for that.
__device__ double* warp_scratch(double* overflow, int64 samples) {
    extern __shared__ double fast[];
    return overflow ? overflow + thread_in_grid() / WARP * 2 * samples : fast + threadIdx.x / WARP * 2 * samples;
}

// Turns one gene's values into scores.
struct Scorer {
    double centre = 0;
    double below = 0, above = 0;        // bicor: from a deviation to u. At 0 every weight is 1, which is Pearson.
    const double* ascending = nullptr;  // Spearman: the values to rank among
    int count = 0;

    __device__ double operator()(double value) const {
        if (ascending) {
            const int smaller = count_before(value, false);
            const bool tied = smaller + 1 < count && ascending[smaller + 1] == value;
            return (smaller + (tied ? count_before(value, true) : smaller + 1) - count) / 2.0;
        }
        const double deviation = value - centre, u = deviation * (deviation < 0 ? below : above);
        const double weight = max(0.0, 1 - u * u);
        return deviation * weight * weight;
    }

    __device__ int count_before(double value, bool or_equal) const {
        int low = 0, high = count;
        while (low < high) {
            const int middle = (low + high) / 2;
            if (ascending[middle] < value || (or_equal && ascending[middle] == value)) low = middle + 1;
            else high = middle;
        }
        return low;
    }

    // Returns 1 / length, or 0 for a gene whose scores are nothing but the rounding error of its mean.
    __device__ double scale(double squares) const {
        return squares > 1e-26 * centre * centre * count ? rsqrt(squares) : 0.0;
    }
};

// The gene was sorted beforehand, so its shared samples need no sorting: the warp only skips the others.
// A ballot tells each lane how many lanes before it keep their value, and that is where its own goes.
__device__ int gather_ascending(Gene gene, const bool* partner, int samples, double* ascending) {
    const int present = samples - gene.missing_count;
    int count = 0;
    __syncwarp();  // other lanes may still be reading the previous gene
#pragma unroll 4
    for (int first = 0; first < present; first += WARP) {
        const int position = min(first + lane(), present - 1);
        const double value = gene.ascending[position];
        const bool shared = partner[gene.order[position]] && first + lane() < present;
        const unsigned keepers = __ballot_sync(WHOLE_WARP, shared);
        if (shared) ascending[count + __popc(keepers & ((1u << lane()) - 1))] = value;
        count += __popc(keepers);
    }
    __syncwarp();
    return count;
}

// Returns the k-th smallest absolute deviation. The k values nearest the median are neighbours in sorted order, so the
// lanes try every run of k.
__device__ double kth_deviation(const double* ascending, int count, double median, int k) {
    double least = 1e308;
    for (int start = lane(); start + k <= count; start += WARP)
        least = min(least, max(median - ascending[start], ascending[start + k - 1] - median));
    return warp_min(least);
}

__device__ double quantile(const double* ascending, int count, double share) {
    const double position = share * (count - 1);
    const int low = int(position);
    return ascending[low] + (position - low) * (ascending[min(low + 1, count - 1)] - ascending[low]);
}

// Called by a whole warp; every lane gets the same scorer.
__device__ Scorer make_scorer(Gene gene, const bool* partner, Settings settings, double* ascending) {
    Scorer scorer;
    const int count = settings.method == PEARSON ? 0 : gather_ascending(gene, partner, settings.samples, ascending);
    scorer.count = count;
    if (settings.method == SPEARMAN) {
        scorer.ascending = ascending;
        return scorer;
    }
    if (count > 0) {
        const double median = (ascending[(count - 1) / 2] + ascending[count / 2]) / 2;
        const double mad = (kth_deviation(ascending, count, median, (count + 1) / 2) +
                            kth_deviation(ascending, count, median, count / 2 + 1)) / 2;
        if (mad > 0) {
            scorer.centre = median;
            scorer.below = 1 / max(9 * mad, 2 * (median - quantile(ascending, count, settings.max_p_outliers)));
            scorer.above = 1 / max(9 * mad, 2 * (quantile(ascending, count, 1 - settings.max_p_outliers) - median));
            return scorer;
        }
    }
    // Pearson, and bicor's fallback when the MAD is 0.
    double total = 0;
    int shared = 0;
    for (int s = lane(); s < settings.samples; s += WARP)
        if (gene.present[s] && partner[s]) total += gene.values[s], shared++;
    scorer.count = warp_sum(shared);
    scorer.centre = warp_sum(total) / max(1, scorer.count);
    return scorer;
}

// Each warp scores one gene at a time.
extern "C" __global__ void standardise(const double* values, double* unit, const bool* present, const int* order,
                                       const double* ascending, const int64* missing_starts,
                                       const int* missing_samples, int64 method, double max_p_outliers,
                                       int64 gene_count, int64 samples, double* overflow) {
    const Genes genes{values, unit, present, order, ascending, missing_starts, missing_samples};
    const Settings settings{int(samples), int(method), max_p_outliers};
    const int64 warp = thread_in_grid() / WARP;
    for (int64 row = warp; row < gene_count; row += threads_in_grid() / WARP) {
        const Gene gene = genes.get(row, samples);
        const Scorer scorer = make_scorer(gene, gene.present, settings, warp_scratch(overflow, samples));
        double* scores = unit + row * samples;
        double squares = 0;
        for (int s = lane(); s < samples; s += WARP) {
            scores[s] = gene.present[s] ? scorer(gene.values[s]) : 0.0;
            squares += scores[s] * scores[s];
        }
        const double scale = scorer.scale(warp_sum(squares));
        for (int s = lane(); s < samples; s += WARP) scores[s] *= scale;
    }
}

// The samples that a gene has and its partner lacks, with the sum and squares of its scores there.
struct Loss {
    int count = 0;
    double sum = 0, squares = 0;

    __device__ Loss(Gene gene, Gene partner) {
        for (int entry = 0; entry < partner.missing_count; entry++) {
            const int sample = partner.missing[entry];
            const double score = gene.unit[sample];
            count += score != 0 || gene.present[sample];
            sum += score;
            squares += score * score;
        }
    }
};

// A whole warp scores one pair from scratch. A gene that loses no sample keeps the scores it had.
__device__ double correlate(Gene x, Gene y, bool rescore_x, bool rescore_y, Settings settings, double* scratch) {
    const Scorer score_x = rescore_x ? make_scorer(x, y.present, settings, scratch) : Scorer();
    const Scorer score_y = rescore_y ? make_scorer(y, x.present, settings, scratch + settings.samples) : Scorer();
    double xy = 0, xx = 0, yy = 0;
#pragma unroll 4
    for (int s = lane(); s < settings.samples; s += WARP) {
        const double value_x = x.values[s], value_y = y.values[s];
        if (isnan(value_x + value_y)) continue;
        const double a = rescore_x ? score_x(value_x) : x.unit[s];
        const double b = rescore_y ? score_y(value_y) : y.unit[s];
        xy += a * b, xx += a * a, yy += b * b;
    }
    return warp_sum(xy) * score_x.scale(warp_sum(xx)) * score_y.scale(warp_sum(yy));
}

// A warp takes 32 neighbouring pairs of one row. First each lane tries its own pair: most need no change, and
// Pearson needs only the lost samples taken out of its sums. Then the lanes join forces on each pair that is left.
extern "C" __global__ void correct_for_missing(
    real* r,
    const double* x_values, const double* x_unit, const bool* x_present, const int* x_order,
    const double* x_ascending, const int64* x_missing_starts, const int* x_missing_samples,
    const double* y_values, const double* y_unit, const bool* y_present, const int* y_order,
    const double* y_ascending, const int64* y_missing_starts, const int* y_missing_samples,
    int64 method, double max_p_outliers, int64 samples, int64 columns, int64 first_row, int64 last_row,
    int64 lower_only, double* overflow) {
    const Genes xs{x_values, x_unit, x_present, x_order, x_ascending, x_missing_starts, x_missing_samples};
    const Genes ys{y_values, y_unit, y_present, y_order, y_ascending, y_missing_starts, y_missing_samples};
    const Settings settings{int(samples), int(method), max_p_outliers};
    const int64 warp = thread_in_grid() / WARP, rows = last_row - first_row;
    const int64 tasks = rows * (((lower_only ? last_row : columns) + WARP - 1) / WARP);

    // Neighbouring warps take the same columns of different rows, so they find those genes in the cache.
    for (int64 task = warp; task < tasks; task += threads_in_grid() / WARP) {
        const int64 i = first_row + task % rows, left = task / rows * WARP, j = left + lane();
        const Gene x = xs.get(i, samples);
        bool rescore_x = false, rescore_y = false;
        if (j < (lower_only ? i : columns)) {
            const Gene y = ys.get(j, samples);
            const Loss of_x(x, y), of_y(y, x);
            rescore_x = of_x.count > 0, rescore_y = of_y.count > 0;
            if (method == PEARSON && (rescore_x || rescore_y)) {
                const double per_sample = 1.0 / (samples - x.missing_count - of_x.count);
                const double left_x = 1 - of_x.squares - of_x.sum * of_x.sum * per_sample;
                const double left_y = 1 - of_y.squares - of_y.sum * of_y.sum * per_sample;
                if (left_x > LEAST_VARIANCE_LEFT && left_y > LEAST_VARIANCE_LEFT) {
                    real& pair = r[i * columns + j];
                    pair = (pair - of_x.sum * of_y.sum * per_sample) * rsqrt(left_x * left_y);
                    rescore_x = rescore_y = false;
                }
            }
        }
        const unsigned for_x = __ballot_sync(WHOLE_WARP, rescore_x), for_y = __ballot_sync(WHOLE_WARP, rescore_y);
        for (unsigned waiting = for_x | for_y; waiting; waiting &= waiting - 1) {
            const int owner = __ffs(waiting) - 1;
            const double value = correlate(x, ys.get(left + owner, samples), for_x >> owner & 1, for_y >> owner & 1,
                                           settings, warp_scratch(overflow, samples));
            if (lane() == owner) r[i * columns + j] = value;
        }
    }
}
