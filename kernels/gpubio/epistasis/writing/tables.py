"""The tables of a result."""

from collections.abc import Sequence

import numpy as np

from gpubio.epistasis.data.genotypes import Genotypes
from gpubio.epistasis.data.layout import ACCURACY, TESTING, TRAINING
from gpubio.epistasis.method import scores
from gpubio.epistasis.method.model_selection import Findings, best_of, model_names
from gpubio.epistasis.method.permutation_test import Repeat

Columns = dict[str, np.ndarray]


def unit_of(score: int) -> str:
    return "ba" if score == ACCURACY else "t"


def search_tables(genotypes: Genotypes, findings: Sequence[Findings], score: int, whole: bool) -> dict[str, Columns]:
    """``whole``: whether the tallies are counts of samples, and not sums of residuals."""
    summary = _stacked([_summary(genotypes, found, score) for found in findings])
    summary["is_best"] = np.arange(len(findings)) == best_of([found.choice for found in findings])[0]
    summary["p_value"] = np.full(len(findings), np.nan)
    top = _stacked([_top(genotypes, found, score) for found in findings])
    folds = _stacked([_folds(genotypes, found, score, whole) for found in findings])
    return {"summary": summary, "top": top, "folds": folds}


def null_table(repeats: Sequence[Repeat], statistic: str) -> Columns:
    orders, names, consistencies, values = zip(*repeats, strict=True) if repeats else ((),) * 4
    return {
        "repeat": np.arange(1, len(repeats) + 1),
        "order": np.array(orders, np.int64),
        "snps": np.array(names, object),
        "cvc": np.array(consistencies, np.int64),
        statistic: np.array(values, np.float64),
    }


def _stacked(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _named(genotypes: Genotypes, found: Findings, keys: np.ndarray, **before_snps: np.ndarray) -> Columns:
    names = np.array(model_names(genotypes, found.combinations, keys), object)
    return {"order": np.full(len(keys), found.choice.order), **before_snps, "snps": names}


def _figures(score: int, tallies: np.ndarray) -> Columns:
    """A model's testing figure is inflated, for the model was chosen on the samples that test it."""
    unit = unit_of(score)
    training, testing = scores.over_folds(score, tallies[:, :-1])
    overall = scores.figure(score, tallies[:, -1, TRAINING])
    return {f"overall_{unit}": overall, f"model_training_{unit}": training, f"model_testing_{unit}_inflated": testing}


def _summary(genotypes: Genotypes, found: Findings, score: int) -> Columns:
    choice = found.choice
    unit = unit_of(score)
    tallies = found.winner_tallies[0, choice.fold]
    own = _figures(score, tallies)
    columns = _named(genotypes, found, choice.key) | {
        "cvc": choice.consistency,
        f"overall_{unit}": own[f"overall_{unit}"],
    }
    columns |= {f"cv_training_{unit}": choice.cv_training, f"cv_testing_{unit}": choice.cv_testing} | own
    if found.winners.shape[1] == 1:
        columns[f"cv_training_{unit}"] = np.full(1, np.nan)
    return columns if score == ACCURACY else columns | scores.description(score, tallies[:, -1, TRAINING])


def _top(genotypes: Genotypes, found: Findings, score: int) -> Columns:
    keys = found.top_keys
    columns = _named(genotypes, found, keys, rank=np.arange(1, len(keys) + 1))
    columns |= {"cvc": (keys[:, None] == found.winners).sum(axis=1)} | _figures(score, found.top_tallies)
    described = scores.description(score, found.top_tallies[:, -1, TRAINING])
    return columns | (scores.measures(**described) if score == ACCURACY else described)


def _folds(genotypes: Genotypes, found: Findings, score: int, whole: bool) -> Columns:
    folds = np.arange(found.winners.shape[1])
    columns = _named(genotypes, found, found.winners[0], fold=folds + 1)
    tallies = found.where_won[0]
    parts = {"training": TRAINING, "testing": TESTING}
    figures = scores.figure(score, tallies)
    columns |= {f"{part}_{unit_of(score)}": figures[:, place] for part, place in parts.items()}
    for part, place in parts.items():
        for name, values in scores.description(score, tallies[:, place]).items():
            columns[f"{part}_{name}"] = values.astype(np.int64) if whole else values
    return columns
