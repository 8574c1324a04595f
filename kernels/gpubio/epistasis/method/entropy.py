"""The entropy graph and its dendrogram: how much a few SNPs tell about the status, alone and in pairs."""

import numpy as np
import pandas as pd

from gpubio.epistasis.data.genotypes import ABSENT, Genotypes
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError

JOINTS = ("table", "mdr")
FARTHEST = 1000.0


def entropy_tables(genotypes: Genotypes, *, joint: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the nodes (snp, information, percent) and the edges (snp1, snp2, gain, percent).

    Information is in bits, and percent is its share of the entropy of the status. A gain is what a pair tells beyond
    its two SNPs alone. It is positive for synergy and negative for redundancy. A missing call counts as one more level.
    """
    joint = checks.choice("joint", joint, JOINTS)
    if genotypes.is_quantitative or np.ptp(genotypes.trait) == 0:
        raise InputError(f"The entropy graph needs cases and controls; this study has {genotypes.describe_samples()}.")
    status = genotypes.trait.astype(np.int64)
    names = np.array(genotypes.snps, object)
    codes = genotypes.codes(np.arange(len(names))).T.astype(np.int64)
    codes = np.where(codes == ABSENT, 0, codes + 1)
    levels = int(codes.max(initial=0)) + 1
    classes = np.bincount(status)

    alone = _information(_tables(codes, levels, status))
    together = [np.empty(0)]
    for snp in range(len(names) - 1):
        tables = _tables(codes[snp] * levels + codes[snp + 1 :], levels**2, status)
        if joint == "mdr":
            is_high = tables[..., 1:] * classes[0] >= tables[..., :1] * classes[1]
            high = (tables * is_high).sum(axis=1)
            tables = np.stack([high, classes - high], axis=1)
        together.append(_information(tables))
    first, second = np.triu_indices(len(names), 1)
    gain = np.concatenate(together) - alone[first] - alone[second]

    to_percent = 100 / _information(np.diag(classes)[None])[0]
    return (
        pd.DataFrame({"snp": names, "information": alone, "percent": alone * to_percent}),
        pd.DataFrame({"snp1": names[first], "snp2": names[second], "gain": gain, "percent": gain * to_percent}),
    )


def interaction_tree(edges: pd.DataFrame) -> pd.DataFrame:
    """Return the dendrogram of the entropy graph whose edges these are, as from ``Models.entropy``.

    SNPs with a strong synergy or redundancy join first. Each row is a merge, with the columns left, right and height.
    As in R's hclust, -i stands for the i-th SNP and +j for the j-th merge, both counted from 1.
    """
    ends, names = pd.factorize(edges[["snp1", "snp2"]].to_numpy().ravel())
    first, second = ends.reshape(-1, 2).T
    distances = np.full((len(names), len(names)), FARTHEST)
    distances[first, second] = distances[second, first] = 1 / np.maximum(edges["gain"].abs().to_numpy(), 1 / FARTHEST)
    np.fill_diagonal(distances, np.inf)
    labels = -np.arange(1, len(names) + 1)
    children = np.zeros((len(labels[1:]), 2), np.int64)
    heights = np.zeros(len(labels[1:]))
    for merge in range(len(heights)):
        left, right = divmod(int(distances.argmin()), len(names))
        children[merge] = labels[[left, right]]
        heights[merge] = distances[left, right]
        distances[left] = distances[:, left] = (distances[left] + distances[right]) / 2
        distances[right] = distances[:, right] = np.inf
        labels[left] = merge + 1
    return pd.DataFrame({"left": children[:, 0], "right": children[:, 1], "height": heights})


def _tables(codes: np.ndarray, levels: int, status: np.ndarray) -> np.ndarray:
    """Count the samples. The shape is rows of ``codes`` x levels x status."""
    cells = (np.arange(len(codes))[:, None] * levels + codes) * 2 + status
    return np.bincount(cells.ravel(), minlength=len(codes) * levels * 2).reshape(len(codes), levels, 2)


def _information(tables: np.ndarray) -> np.ndarray:
    """Return the mutual information between level and status in each table."""
    samples = tables.sum(axis=(1, 2), keepdims=True)
    margins = tables.sum(axis=1, keepdims=True) * tables.sum(axis=2, keepdims=True)
    ratios = np.divide(tables * samples, margins, out=np.ones(tables.shape), where=tables > 0)
    return (tables / samples * np.log2(ratios)).sum(axis=(1, 2))
