"""From the sums by label to the reported scores. The last two axes of such sums are the label and the addend."""

import numpy as np

from gpubio.epistasis.data.layout import ACCURACY, HIGH, LOW, POOLED_T, TESTING, TRAINING, UNASSIGNED


def reported_score(score: int, sums: np.ndarray) -> np.ndarray:
    """Return the balanced accuracy of the classified samples, or the t statistic. It is NaN if there are too few."""
    low, high = ([sums[..., label, addend] for addend in range(sums.shape[-1])] for label in (LOW, HIGH))
    with np.errstate(divide="ignore", invalid="ignore"):
        if score == ACCURACY:
            cases = low[0] + high[0]
            controls = low[1] + high[1]
            # As in Java MDR, a class without samples counts 0.
            over_cases = np.where(cases > 0, cases, 1)
            over_controls = np.where(controls > 0, controls, 1)
            accuracy = (high[0] * over_controls + low[1] * over_cases) / (2 * over_cases * over_controls)
            return np.where(cases + controls > 0, accuracy, np.nan)
        squares_low = low[2] - low[1] ** 2 / low[0]
        squares_high = high[2] - high[1] ** 2 / high[0]
        if score == POOLED_T:
            variance = (squares_low + squares_high) / (low[0] + high[0] - 2) * (1 / low[0] + 1 / high[0])
        else:
            variance = squares_low / (low[0] * (low[0] - 1)) + squares_high / (high[0] * (high[0] - 1))
        t = (high[1] / high[0] - low[1] / low[0]) / np.sqrt(np.maximum(variance, 1e-300))
        return np.where(np.minimum(low[0], high[0]) >= 2, t, np.nan)


def ranking_score(score: int, sums: np.ndarray) -> np.ndarray:
    """Return the score by which models are ranked, which penalises unassigned samples and is never NaN."""
    value = reported_score(score, sums)
    if score == ACCURACY and sums[..., UNASSIGNED, :].any():
        with np.errstate(invalid="ignore"):
            value = 0.5 + (value - 0.5) * np.sqrt(1 - sums[..., UNASSIGNED, :].sum(axis=-1) / sums.sum(axis=(-1, -2)))
    return np.where(np.isnan(value), -np.inf, value)


def over_folds(score: int, label_sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the training and the testing score, given sums whose last axes are folds x parts x labels x addends.

    Accuracies come from the summed confusion matrices. For a t statistic, the held-out samples of all folds are pooled.
    The training statistics are averaged instead, since pooling them would count each sample many times.
    """
    pooled = reported_score(score, label_sums.sum(axis=-4))
    if score == ACCURACY:
        return pooled[..., TRAINING], pooled[..., TESTING]
    return np.nan_to_num(reported_score(score, label_sums[..., TRAINING, :, :])).mean(axis=-1), pooled[..., TESTING]


def group_sizes(score: int, sums: np.ndarray) -> dict[str, np.ndarray]:
    """Return the confusion matrix as columns or, for a quantitative trait, the sizes of the high and the low group."""
    if score != ACCURACY:
        return {"n_high": sums[..., HIGH, 0].astype(np.int64), "n_low": sums[..., LOW, 0].astype(np.int64)}
    return {"tp": sums[..., HIGH, 0], "fn": sums[..., LOW, 0], "fp": sums[..., HIGH, 1], "tn": sums[..., LOW, 1]}


def measures(tp: np.ndarray, fn: np.ndarray, fp: np.ndarray, tn: np.ndarray) -> dict[str, np.ndarray]:
    """Return Java MDR's descriptive measures, except its chi-square p and its interval, which ignore the search."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "accuracy": (tp + tn) / (tp + fn + fp + tn),
            "sensitivity": tp / (tp + fn),
            "specificity": tn / (tn + fp),
            "precision": tp / (tp + fp),
            "f_measure": 2 * tp / (2 * tp + fp + fn),
            "kappa": 2 * (tp * tn - fn * fp) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
            "odds_ratio": np.where(fp * fn > 0, tp * tn / (fp * fn), np.nan),
        }
