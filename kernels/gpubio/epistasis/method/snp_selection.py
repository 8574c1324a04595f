"""The Relief filter inside cross-validation.

The filter sees the trait, so each fold chooses its SNPs from its training samples alone, and the fold's winner is the
best combination of those SNPs. The list of top models is not validated, and comes from a choice made on all samples.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpubio.epistasis.data.combinations import Combinations
from gpubio.epistasis.method.exhaustive_search import BestSoFar
from gpubio.epistasis.method.preparation import Task
from gpubio.epistasis.method.relief import Similarity, relief_ranking
from gpubio.runtime.jobs.job import Job

SearchOrders = Callable[[Task, str], list[BestSoFar]]
"""Searches a task, and returns the best of each order. The text names the fold, and is empty for all samples."""


class Ranking(NamedTuple):
    scores: np.ndarray
    """The Relief score of each SNP."""
    ranking: np.ndarray
    """The SNPs from best to worst."""


def rank_snps(job: Job, task: Task, similarity: Similarity, fold: int | None) -> Ranking:
    """Rank the SNPs without the samples of ``fold``, or on all samples if it is None."""
    options = task.options
    training = None if fold is None else np.flatnonzero(task.outcome.fold != fold)
    return Ranking._make(
        relief_ranking(
            job, task.genotypes, options.snp_filter, options.neighbours, options.turf_to, training, similarity
        )
    )


def held_out_folds(task: Task) -> range:
    return range(task.folds if task.folds > 1 else 0)


def fold_name(task: Task, fold: int) -> str:
    return f"fold {fold + 1} of {task.folds}"


@dataclass(frozen=True)
class Selection:
    """The SNPs that the filter kept. Each set is in column order."""

    by_fold: list[np.ndarray]
    """This is empty without cross-validation."""
    overall: np.ndarray | None
    """The choice on all samples. It is None for a permutation with folds, which lists no top models."""

    @property
    def union(self) -> np.ndarray:
        return np.unique(np.concatenate(self.by_fold + ([] if self.overall is None else [self.overall])))

    def search(self, task: Task, search_orders: SearchOrders) -> list[BestSoFar]:
        """Search each set of SNPs, and return the best of each order. Their keys number the SNPs of ``union``."""
        orders = task.options.orders
        union = self.union

        def renumbered(keys: np.ndarray, kept: np.ndarray, order: int) -> np.ndarray:
            members = np.searchsorted(union, kept)[Combinations(len(kept), order).members(keys)]
            return members @ len(union) ** np.arange(order - 1, -1, -1)

        merged = [BestSoFar(1, task.folds, task.top) for _ in orders]
        if self.overall is not None:
            found = search_orders(task.take_snps(self.overall).with_one_fit(), "")
            for order, own, best in zip(orders, found, merged, strict=True):
                best.winners = renumbered(own.winners, self.overall, order)
                best.top_keys = renumbered(own.top_keys, self.overall, order)
        for fold, kept in enumerate(self.by_fold):
            found = search_orders(task.take_snps(kept).holding_out(fold), fold_name(task, fold))
            for order, own, best in zip(orders, found, merged, strict=True):
                best.winners[:, fold] = renumbered(own.winners[:, 0], kept, order)
        return merged
