"""The dynamic hybrid tree cut of Langfelder, Zhang and Horvath (2008).

The method walks up the tree, and where two branches meet, asks whether each is a module in its own right or is
absorbed by the other. That depends on the *scatter* of a branch's *core*, the first genes to have joined it.

Asking a GPU for one scatter at a time would take longer than everything else. So all scatters are computed before the
walk, on the guess that the smaller branch is always the one absorbed. If the walk finds otherwise, some cores change
and it is run again. Each run corrects at least the first wrong guess, and two or three runs are usual.
"""

from typing import NamedTuple

import numpy as np

from gpubio.coexpression.backend import kernels
from gpubio.coexpression.data import Groups, genes_by_label
from gpubio.coexpression.method.tree import Tree, lay_out, node_sizes
from gpubio.coexpression.options import CutOptions
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.compute.jit import kernel
from gpubio.runtime.jobs.job import Job

CORE_SCATTER_BY_DEEP_SPLIT = (0.64, 0.73, 0.82, 0.91, 0.95)
NONE = -1


class _Criteria(NamedTuple):
    """What a branch must meet to be a module."""

    min_size: float
    reference_height: float
    cut_height: float
    max_scatter: float
    min_gap: float


class _Branches(NamedTuple):
    """What the walk found. ``left_first`` has an entry for each merge, and the other arrays one for each node."""

    left_first: np.ndarray
    """Whether the left child's genes come first in the list of the two."""
    branch: np.ndarray
    """For a basic branch, the merge that began it. NONE for leaves, and for composites of several branches."""
    attach_height: np.ndarray
    """The height at which a basic branch met an equal, or else the cut height. NaN if it grew on or was absorbed."""
    is_small_cluster: np.ndarray
    host: np.ndarray
    """The composite that took in this leaf or failed branch, or NONE."""


def cut_tree(job: Job, store: DeviceArray, tree: Tree, genes: np.ndarray, options: CutOptions) -> np.ndarray:
    """Return each leaf's module, with 1 the largest and 0 for none. ``genes`` are the leaves' rows in the store."""
    labels = np.zeros(len(genes), np.int64)
    if len(genes) < 2:
        return labels
    criteria = _criteria(tree, options)
    if np.count_nonzero(tree.height <= criteria.cut_height) < criteria.min_size:
        return labels

    size = node_sizes(tree)
    tested = _nodes_to_test(tree, size, criteria)
    larger_is_left = (size[tree.left] > size[tree.right]) | (size[tree.right] == 1)
    left_first = larger_is_left
    scatter = np.full(len(size), np.nan)
    while True:
        order, start = lay_out(tree, size, left_first)
        cores = _cores(genes[order], start[tested], size[tested], criteria.min_size)
        scatter[tested] = 1 - kernels(job).mean_overlap_within(job, store, cores)
        branches = _walk(tree, size, larger_is_left, scatter, criteria)
        if np.array_equal(branches.left_first, left_first):
            break
        left_first = branches.left_first
        job.report()

    def leaves_of(node: int) -> np.ndarray:
        return order[start[node] : start[node] + size[node]]

    def by_branch(is_chosen: np.ndarray) -> np.ndarray:
        return np.flatnonzero(is_chosen)[np.argsort(branches.branch[is_chosen], kind="stable")]

    stands_out = (scatter < criteria.max_scatter) & (branches.attach_height - scatter > criteria.min_gap)
    modules = by_branch(stands_out & (size >= criteria.min_size))
    for label, node in enumerate(modules, 1):
        labels[leaves_of(node)] = label
    if options.pam and len(modules) and not labels.all():
        unit = np.arange(len(genes))
        host = branches.host[: len(genes)].copy()
        for node in by_branch(branches.is_small_cluster):
            unit[leaves_of(node)] = node
        for node in len(genes) + np.flatnonzero(branches.host[len(genes) :] != NONE):
            host[leaves_of(int(node))] = branches.host[node]
        candidates = None
        if options.pam_respects_tree:
            first = start[host]
            last = np.where(host == NONE, 0, start[host] + size[host])
            candidates = (start[modules, None], first, last)
        # As in R, a cut height above the tree's top is lowered to it for the walk, but not here.
        reach = criteria.cut_height if options.cut_height == "auto" else options.cut_height
        _assign_to_nearest(job, store, genes, labels, unit, candidates, reach)
    return renumber_by_size(labels)


def renumber_by_size(labels: np.ndarray) -> np.ndarray:
    """Number the modules from the largest down. Modules of equal size keep their order, and 0 stays 0."""
    sizes = np.bincount(labels)
    new_number = np.zeros(len(sizes), np.int64)
    new_number[1 + np.argsort(-sizes[1:], kind="stable")] = np.arange(1, len(sizes))
    return new_number[labels]


def _criteria(tree: Tree, options: CutOptions) -> _Criteria:
    reference = tree.height[max(1, round(0.05 * len(tree.height))) - 1]
    top = tree.height[-1]
    cut = reference + 0.99 * (top - reference) if options.cut_height == "auto" else min(top, options.cut_height)
    share = CORE_SCATTER_BY_DEEP_SPLIT[options.deep_split]
    span = cut - reference
    min_size = float(options.min_size_among(len(tree.height) + 1))
    return _Criteria(min_size, reference, np.float64(cut), reference + share * span, 0.75 * (1 - share) * span)


def _nodes_to_test(tree: Tree, size: np.ndarray, criteria: _Criteria) -> np.ndarray:
    """Return the nodes whose scatter the walk may ask for."""
    leaves = len(tree.height) + 1
    below_cut = tree.height <= criteria.cut_height
    left = tree.left[below_cut]
    right = tree.right[below_cut]
    is_tested = np.zeros(len(size), bool)
    is_tested[leaves : leaves + len(left)] = size[leaves : leaves + len(left)] >= criteria.min_size
    is_tested[left] = (left >= leaves) & ((size[left] <= size[right]) | (size[right] >= criteria.min_size))
    is_tested[right] = (left >= leaves) & ((size[right] < size[left]) | (size[left] >= criteria.min_size))
    return np.flatnonzero(is_tested)


def _cores(genes_in_order: np.ndarray, start: np.ndarray, size: np.ndarray, min_size: float) -> Groups:
    """Return the core of each branch that begins at ``start`` and has ``size`` leaves."""
    base = min_size / 2 + 1
    core_size = np.where(size > base, base + np.sqrt(np.maximum(0, size - base)), size).astype(np.int64)
    starts = np.append(0, np.cumsum(core_size))
    return Groups(genes_in_order[np.repeat(start - starts[:-1], core_size) + np.arange(starts[-1])], starts)


@kernel
def _walk(
    tree: Tree, size: np.ndarray, larger_is_left: np.ndarray, scatter: np.ndarray, criteria: _Criteria
) -> _Branches:
    """Go through the merges from the lowest up, and decide at each whether one side absorbs the other."""
    leaves = len(tree.height) + 1
    left_first = larger_is_left.copy()
    is_small_cluster = np.zeros(len(size), np.bool_)
    branch = np.full(len(size), NONE)
    host = np.full(len(size), NONE)
    attach_height = np.full(len(size), np.nan)
    for merge in range(leaves - 1):
        left = tree.left[merge]
        right = tree.right[merge]
        node = leaves + merge
        height = tree.height[merge]
        if height > criteria.cut_height:
            break
        smaller, larger = (right, left) if larger_is_left[merge] else (left, right)
        absorbed = smaller if smaller < leaves else NONE
        for tested in (smaller, larger):
            if absorbed == NONE and branch[tested] != NONE:
                is_loose = scatter[tested] > criteria.max_scatter or height - scatter[tested] < criteria.min_gap
                if is_loose or size[tested] < criteria.min_size or height < criteria.reference_height:
                    absorbed = tested
                    is_small_cluster[tested] = not is_loose
        if absorbed == NONE:
            for equal in (left, right):
                attach_height[equal] = height if branch[equal] != NONE else np.nan
            continue
        absorber = left + right - absorbed
        attach_height[left] = attach_height[right] = np.nan
        branch[node] = merge if right < leaves else branch[absorber]
        if branch[node] == NONE:
            host[absorbed] = node
        else:
            left_first[merge] = absorber == left
            attach_height[node] = criteria.cut_height
    return _Branches(left_first, branch, attach_height, is_small_cluster, host)


def _assign_to_nearest(
    job: Job,
    store: DeviceArray,
    genes: np.ndarray,
    labels: np.ndarray,
    unit: np.ndarray,
    candidates: tuple[np.ndarray, np.ndarray, np.ndarray] | None,
    reach: float,
) -> None:
    """The PAM stage: each unlabelled unit, a small cluster or a lone gene, may join the module nearest to it.

    ``unit`` gives each leaf's unit. ``candidates`` holds each module's place in the leaf order, and for each leaf the
    first and last place of its host. If it is given, a leaf may join only the modules in that range.
    """
    members = [leaves for label, leaves in genes_by_label(labels).items() if label]
    modules = Groups.of([genes[leaves] for leaves in members])
    sums = kernels(job).overlap_with_groups(job, store, modules)
    diameters = np.array([1 - sums[k, genes[own]].min() / (len(own) - 1) for k, own in enumerate(members)])

    free = np.flatnonzero(labels == 0)
    free = free[np.argsort(unit[free], kind="stable")]
    _, firsts, unit_sizes = np.unique(unit[free], return_index=True, return_counts=True)
    distances = 1 - np.add.reduceat(sums[:, genes[free]], firsts, axis=1) / unit_sizes / modules.sizes[:, None]
    if candidates is not None:
        place, first, last = candidates
        distances[(place < first[free[firsts]]) | (place >= last[free[firsts]])] = np.inf
    nearest = distances.argmin(axis=0)
    distance = distances.min(axis=0)
    joins = (distance < diameters[nearest]) | (distance < reach)
    labels[free] = np.repeat(np.where(joins, nearest + 1, 0), unit_sizes)
