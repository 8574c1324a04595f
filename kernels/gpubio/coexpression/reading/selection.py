"""Finding numeric annotation, such as a score or a length, that was read as a sample.

A gene that is high in one sample is high in the others too. So each column is asked, for pairs of a low and a high
gene, whether it orders them as the rest do. That holds on any scale, and needs no sorting.
"""

import numpy as np

from gpubio.coexpression.method.statistics import row_medians
from gpubio.coexpression.method.transforms import spread_over
from gpubio.coexpression.reading.expression import Expression
from gpubio.runtime.errors import InputError, listed

MOST_GENES = 2000
MOST_VALUES = 200_000
REFERENCE_SAMPLES = 48
FEWEST_PAIRS = 15
FEWEST_OTHERS = 4
CLEAR_AGREEMENT = 0.5
STANDARD_ERRORS = 4.5
SCATTERS = 5
LARGEST_ODD_SHARE = 0.25
OUT_OF_SCALE = 20


def refuse_odd_samples(expression: Expression) -> None:
    genes, samples = expression.values.shape
    part = expression.values[spread_over(genes, min(MOST_GENES, max(400, MOST_VALUES // samples)))]
    reference = part[:, spread_over(samples, REFERENCE_SAMPLES)]
    is_seen = (np.abs(reference) > 0).sum(axis=1) > reference.shape[1] / 2
    if is_seen.sum() < 2 * FEWEST_PAIRS:
        return
    part = part[is_seen]
    reference = reference[is_seen]
    for is_odd, reason in (
        (_ignores_the_levels(part), "does not follow the genes' means, as all others do"),
        (_is_out_of_scale(part, reference), "is on another scale than all others"),
    ):
        names = [expression.samples[column] for column in np.flatnonzero(is_odd)]
        names = [name for name in names if name != expression._options.get("first_sample")]
        if 0 < len(names) <= max(1, LARGEST_ODD_SHARE * samples):
            raise InputError(
                f"{expression.name}: {'each of ' * (len(names) > 1)}{listed(names, 12)} {reason}, so it seems to be "
                "annotation or a failed sample. Leave it out with exclude_samples (--exclude-samples), or name the "
                "first real sample with first_sample (--first-sample). If it is a good sample, pass "
                "keep_odd_samples=True (--keep-odd-samples)."
            )


def _ignores_the_levels(part: np.ndarray) -> np.ndarray:
    """In centred data no column follows the levels, and none is marked."""
    pairs = len(part) // 2
    samples = part.shape[1]
    rises = np.empty((pairs, samples))
    for third in range(3):  # each is judged by the other two, or a column would agree with itself
        judges = np.flatnonzero(np.arange(samples) % 3 != third)
        levels = row_medians(part[:, judges[spread_over(len(judges), REFERENCE_SAMPLES)]])
        ascending = np.argsort(levels, kind="stable")
        rises[:, third::3] = part[ascending[-pairs:], third::3] - part[ascending[:pairs], third::3]
    with_rest = np.count_nonzero(rises > 0, axis=0)
    against = np.count_nonzero(rises < 0, axis=0)
    is_judged = np.count_nonzero(rises == rises, axis=0) >= FEWEST_PAIRS
    untied = with_rest + against
    agreement = (with_rest - against) / np.maximum(untied, 1)  # Goodman and Kruskal's gamma
    typical = np.median(agreement[is_judged]) if is_judged.any() else 0
    if typical < CLEAR_AGREEMENT:
        return np.zeros(len(agreement), bool)
    is_odd = is_judged & (agreement < typical / 2)
    others = agreement[is_judged & ~is_odd]
    if len(others) < FEWEST_OTHERS:
        return np.zeros(len(agreement), bool)
    # Modules move many genes at once, so real samples scatter more than independent pairs would.
    scatter = others.std(ddof=1) * (1 + 6 / len(others))
    chance = np.where(untied > 0, np.sqrt((1 - typical**2 / 2) / np.maximum(untied, 1)), 0)
    stands_apart = typical - agreement > np.maximum(SCATTERS * scatter, STANDARD_ERRORS * chance)
    return is_odd & stands_apart & (agreement < others.min() - typical / 3)


def _is_out_of_scale(part: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Whether most of a column lies far above nearly all that a typical sample holds."""
    ceiling = OUT_OF_SCALE * np.median(np.quantile(np.nan_to_num(np.abs(reference)), 0.95, axis=0))
    return (ceiling > 0) & (np.count_nonzero(np.abs(part) > ceiling, axis=0) > len(part) / 2)
