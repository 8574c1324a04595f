"""Finding numeric annotation, such as a score or a length, that was read as a sample.

A gene that is high in one sample is usually high in the others too. So the test takes pairs of a low and a high gene,
and counts how often each column puts them in that order. This works on any scale, and needs no sorting.
"""

import numpy as np

from gpubio.coexpression.data import Expression
from gpubio.coexpression.method.statistics import evenly_spaced, row_medians
from gpubio.runtime.errors import InputError, listed

INSPECTED_GENES = 2000
INSPECTED_VALUES = 200_000
REFERENCE_SAMPLES = 48
FEWEST_PAIRS = 15
FEWEST_OTHERS = 4
CLEAR_AGREEMENT = 0.5
STANDARD_ERRORS = 4.5
SCATTERS = 5
LARGEST_ODD_SHARE = 0.25
OUT_OF_SCALE = 20


def refuse_odd_samples(expression: Expression) -> None:
    """Refuse the table if a few of its columns do not behave like the other samples."""
    genes, samples = expression.values.shape
    part = expression.values[evenly_spaced(genes, min(INSPECTED_GENES, max(400, INSPECTED_VALUES // samples)))]
    reference = part[:, evenly_spaced(samples, REFERENCE_SAMPLES)]
    is_seen = (np.abs(reference) > 0).sum(axis=1) > reference.shape[1] / 2
    if is_seen.sum() < 2 * FEWEST_PAIRS:
        return
    part = part[is_seen]
    reference = reference[is_seen]
    for is_odd, reason in (
        (_ignores_gene_means(part), "does not follow the genes' means, as all others do"),
        (_is_out_of_scale(part, reference), "is on another scale than all others"),
    ):
        names = [expression.samples[column] for column in np.flatnonzero(is_odd)]
        names = [name for name in names if name != expression._options.get("first_sample")]
        if 0 < len(names) <= max(1, LARGEST_ODD_SHARE * samples):
            subject = listed(names) if len(names) == 1 else f"each of {listed(names, 12)}"
            raise InputError(
                f"{expression.name}: {subject} {reason}, so it seems to be "
                "annotation or a failed sample. Leave it out with exclude_samples (--exclude-samples), or name the "
                "first real sample with first_sample (--first-sample). If it is a good sample, pass "
                "keep_odd_samples=True (--keep-odd-samples)."
            )


def _ignores_gene_means(part: np.ndarray) -> np.ndarray:
    """Mark the columns that do not follow the genes' means. In centred data no column does, so none is marked."""
    pairs = len(part) // 2
    samples = part.shape[1]
    rises = np.empty((pairs, samples))
    for third in range(3):  # each third is compared with the other two, or a column would agree with itself
        other_samples = np.flatnonzero(np.arange(samples) % 3 != third)
        levels = row_medians(part[:, other_samples[evenly_spaced(len(other_samples), REFERENCE_SAMPLES)]])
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
    """Mark the columns whose values are mostly far above nearly all those of a typical sample."""
    ceiling = OUT_OF_SCALE * np.median(np.quantile(np.nan_to_num(np.abs(reference)), 0.95, axis=0))
    return (ceiling > 0) & (np.count_nonzero(np.abs(part) > ceiling, axis=0) > len(part) / 2)
