"""The method written as plainly as possible, to check the kernels against."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import stats


def scores(x, method, max_p_outliers=1.0):
    if method == "spearman":
        x = stats.rankdata(x)
    if method == "bicor" and (mad := np.median(np.abs(x - np.median(x)))) > 0:
        u = (x - np.median(x)) / (9 * mad)
        low, high = np.quantile(u, [max_p_outliers, 1 - max_p_outliers])
        u = u * np.where(u < 0, 0.5 / -low if low < -0.5 else 1, 0.5 / high if high > 0.5 else 1)
        return (x - np.median(x)) * np.where(np.abs(u) < 1, (1 - u**2) ** 2, 0)
    return x - x.mean() if np.ptp(x) else np.zeros(len(x))


def correlation(xs, ys, method="pearson", max_p_outliers=1.0):
    r = np.zeros((len(xs), len(ys)))
    for i, j in np.ndindex(r.shape):
        shared = ~np.isnan(xs[i] + ys[j])
        if shared.any():
            a, b = (scores(gene[shared], method, max_p_outliers) for gene in (xs[i], ys[j]))
            r[i, j] = a @ b / math.sqrt((a @ a) * (b @ b)) if a.any() and b.any() else 0
    return r


def adjacency(r, network_type, power):
    a = {"unsigned": np.abs(r), "signed": (1 + r) / 2, "signed-hybrid": np.maximum(r, 0)}[network_type] ** power
    return a * (1 - np.eye(len(r)))


def topological_overlap(a, denominator="min"):
    k = np.abs(a).sum(axis=1)
    most = np.minimum.outer(k, k) if denominator == "min" else np.add.outer(k, k) / 2
    tom = np.abs(a @ a + a) / (most + 1 - np.abs(a))
    np.fill_diagonal(tom, 1)
    return tom


def shared_neighbour_similarity(a):
    c = a.sum(axis=1)
    both = a @ a + a
    return np.divide(both, np.add.outer(c, c) - both, out=np.zeros(a.shape), where=both > 0)


def impute(module):
    filled = module.copy()
    for gene, sample in np.argwhere(np.isnan(module)):
        distances = np.nanmean((module - module[gene]) ** 2, axis=1)
        distances[gene] = np.inf
        known = module[np.argsort(distances)[: min(10, len(module) - 1)], sample]
        filled[gene, sample] = np.nanmean(module[:, sample] if np.isnan(known).all() else known)
    return filled


def eigengene(module):
    z = stats.zscore(impute(module), axis=1)
    vector = np.linalg.svd(z, full_matrices=False)[2][0]
    vector = -vector if z.mean(axis=0) @ vector < 0 else vector
    return vector, np.mean([np.corrcoef(gene, vector)[0, 1] ** 2 for gene in z])


@dataclass(eq=False)
class Branch:
    size: int
    genes: list = field(default_factory=list)
    parts: list | None = None  # of a composite: its basic branches
    attach: float | None = None
    absorbed: bool = False
    small_cluster: list = field(default_factory=list)


def cut_tree(tree, distances, min_size, deep_split, cut_height, pam, pam_respects_tree):
    leaves = len(distances)
    heights = tree.height
    ref = heights[max(1, round(0.05 * (leaves - 1))) - 1]
    top = heights[-1]
    cut = ref + 0.99 * (top - ref) if cut_height == "auto" else min(top, cut_height)
    labels = np.zeros(leaves, int)
    if np.sum(heights <= cut) < min_size:
        return labels
    share = (0.64, 0.73, 0.82, 0.91, 0.95)[deep_split]
    max_scatter = ref + share * (cut - ref)
    min_gap = 0.75 * (1 - share) * (cut - ref)

    def scatter(branch):
        q = min_size / 2 + 1
        s = len(branch.genes)
        core = branch.genes[: int(q + math.sqrt(s - q))] if s > q else branch.genes
        return distances[np.ix_(core, core)].sum() / (len(core) * (len(core) - 1))

    def is_loose(branch, height):
        return scatter(branch) > max_scatter or height - scatter(branch) < min_gap

    def absorb(branch, genes):
        branch.size += len(genes)
        if branch.parts is None:
            branch.genes = branch.genes + genes
        else:
            hosts.update(dict.fromkeys(genes, branch.parts))
        return branch

    basics = []
    hosts = {}
    at = {}
    for merge, (left, right, height) in enumerate(zip(*tree, strict=True)):
        if height > cut:
            break
        if right < leaves:
            basics.append(result := Branch(2, [left, right]))
        elif left < leaves:
            result = absorb(at[right], [left])
        else:
            pair = sorted((at[left], at[right]), key=lambda branch: branch.size)
            for branch, other in (pair, pair[::-1]):
                if branch.parts is None and (branch.size < min_size or is_loose(branch, height) or height < ref):
                    branch.absorbed = True
                    branch.small_cluster = [] if is_loose(branch, height) else branch.genes
                    result = absorb(other, branch.genes)
                    break
            else:
                pair[0].attach = pair[1].attach = height
                result = Branch(pair[0].size + pair[1].size, parts=[b for one in pair for b in one.parts or [one]])
        at[leaves + merge] = result

    modules = [
        branch
        for branch in basics
        if not branch.absorbed
        and branch.size >= min_size
        and scatter(branch) < max_scatter
        and (cut if branch.attach is None else branch.attach) - scatter(branch) > min_gap
    ]
    for label, module in enumerate(modules, 1):
        labels[module.genes] = label
    if pam:
        unit_of = {gene: branch for branch in basics for gene in branch.small_cluster}
        units = {}
        reach = cut if cut_height == "auto" else cut_height
        for gene in np.flatnonzero(labels == 0):
            units.setdefault(unit_of.get(gene, gene), []).append(gene)
        for unit in units.values():
            candidates = [m for m in modules if not pam_respects_tree or m in hosts.get(unit[0], [])]
            if candidates:
                mean = {m: distances[np.ix_(unit, m.genes)].mean() for m in candidates}
                best = min(candidates, key=mean.get)
                diameter = distances[np.ix_(best.genes, best.genes)].sum(axis=1).max() / (best.size - 1)
                labels[unit] = modules.index(best) + 1 if mean[best] < max(diameter, reach) else 0
    by_size = sorted(range(1, len(modules) + 1), key=lambda label: -np.sum(labels == label))
    return np.array([by_size.index(label) + 1 if label else 0 for label in labels])


def assert_same_modules(found, expected):
    """Identical, except that modules of equal size may have swapped numbers."""
    found = np.asarray(found)
    expected = np.asarray(expected)
    assert np.array_equal(np.bincount(found), np.bincount(expected))
    assert np.array_equal(found == 0, expected == 0)
    assert len(set(zip(found, expected, strict=True))) == len(set(expected))
