"""The Relief filter inside cross-validation.

The filter sees the trait, so each fold chooses its SNPs from its training samples alone, and its winner is the best
combination of those. The list of top models, which nothing validates, comes from the SNPs that all samples choose.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpubio.epistasis.data.combinations import Combinations
from gpubio.epistasis.method.exhaustive_search import Leaders
from gpubio.epistasis.method.preparation import Task
from gpubio.epistasis.method.relief import Likeness, relief_ranking
from gpubio.runtime.jobs.job import Job

SearchOrders = Callable[[Task, str], list[Leaders]]
"""Gives each order's leaders. The text names the fold, and is empty for all samples."""


def rank_snps(job: Job, task: Task, likeness: Likeness, fold: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Each SNP's score and the SNPs from best to worst, without the samples of ``fold``."""
    options = task.options
    training = None if fold is None else np.flatnonzero(task.outcome.fold != fold)
    turf_to = options.keep if options.turf else None
    return relief_ranking(job, task.genotypes, options.snp_filter, options.neighbours, turf_to, training, likeness)


def held_out_folds(task: Task) -> range:
    return range(task.options.folds if task.options.folds > 1 else 0)


def fold_name(task: Task, fold: int) -> str:
    return f"fold {fold + 1} of {task.options.folds}"


@dataclass(frozen=True)
class Selection:
    """The SNPs that were kept, each set in column order."""

    by_fold: list[np.ndarray]
    """Empty without cross-validation."""
    overall: np.ndarray | None
    """None for a permutation with folds, which lists no top models."""

    @property
    def union(self) -> np.ndarray:
        return np.unique(np.concatenate(self.by_fold + ([] if self.overall is None else [self.overall])))

    def leaders(self, task: Task, search_orders: SearchOrders) -> list[Leaders]:
        """For each order. Their keys are those of the SNPs of ``union``."""
        options = task.options
        union = self.union

        def renumbered(keys: np.ndarray, kept: np.ndarray, order: int) -> np.ndarray:
            members = np.searchsorted(union, kept)[Combinations(len(kept), order).members(keys)]
            return members @ len(union) ** np.arange(order - 1, -1, -1)

        merged = [Leaders(1, options.folds, options.top) for _ in options.orders]
        if self.overall is not None:
            found = search_orders(task.take_snps(self.overall).with_one_fit(), "")
            for order, own, leaders in zip(options.orders, found, merged, strict=True):
                leaders.winners = renumbered(own.winners, self.overall, order)
                leaders.top_keys = renumbered(own.top_keys, self.overall, order)
        for fold, kept in enumerate(self.by_fold):
            found = search_orders(task.take_snps(kept).holding_out(fold), fold_name(task, fold))
            for order, own, leaders in zip(options.orders, found, merged, strict=True):
                leaders.winners[:, fold] = renumbered(own.winners[:, 0], kept, order)
        return merged
