"""What the network tab shows of a module and of one gene. Runs on the worker thread."""

from dataclasses import dataclass

import networkx
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from gpubio.coexpression import Network

MOST_NODES = 80
HUBS = 5
NEIGHBOURS = 10


@dataclass(frozen=True)
class ModuleGraph:
    module: int
    size: int
    nodes: pd.DataFrame
    """The best-connected genes first, with x and y."""
    edges: pd.DataFrame
    """The strongest first: a and b (rows of ``nodes``), weight, r."""


@dataclass(frozen=True)
class GeneDetail:
    gene: pd.Series
    profile: pd.DataFrame
    """By sample: the gene's value, and its module's eigengene."""
    neighbours: pd.DataFrame


def module_graph(network: Network, module: int, must_show: str | None) -> ModuleGraph:
    genes = network.genes.dropna(subset="k_within").query("module == @module")
    genes = genes.sort_values("k_within", ascending=False, kind="stable")
    nodes = genes[(np.arange(len(genes)) < MOST_NODES) | (genes["gene"] == must_show)].reset_index(drop=True)
    r = network.correlation(nodes["gene"]).to_numpy()
    overlap = network.overlap(nodes["gene"]).to_numpy()
    least_r = network.run.findings.get("least_abs_r")
    weight = overlap if least_r is None else np.where(np.abs(r) >= least_r, np.abs(r), 0)
    a, b = np.nonzero(np.triu(weight, 1))
    edges = pd.DataFrame({"a": a, "b": b, "weight": weight[a, b], "r": r[a, b]})
    x, y = _positions(overlap).T
    edges = edges.sort_values("weight", ascending=False, kind="stable", ignore_index=True)
    return ModuleGraph(module, len(genes), nodes.assign(x=x, y=y, hub=np.arange(len(nodes)) < HUBS), edges)


def gene_detail(network: Network, name: str) -> GeneDetail:
    genes = network.genes.set_index("gene", drop=False)
    values = network.expression
    overlap = network.overlap([name], values.index).iloc[0].drop(name).nlargest(NEIGHBOURS)
    nearest = overlap.index[overlap > 0]
    neighbours = genes.loc[nearest, ["gene", "alt_name", "module"]]
    neighbours = neighbours.assign(overlap=overlap, r=network.correlation([name], nearest).iloc[0])
    eigengene = network.eigengenes[f"ME{genes.loc[name, 'module']}"]
    return GeneDetail(genes.loc[name], pd.DataFrame({"value": values.loc[name], "eigengene": eigengene}), neighbours)


def find_gene(network: Network, query: str) -> pd.DataFrame:
    """The genes whose ID or other name is the query, or else holds it; the best connected first."""
    genes = network.genes
    query = query.strip().casefold()
    ids = genes["gene"].str.casefold()
    names = genes["alt_name"].str.casefold()
    found = (ids == query) | (names == query)
    if not found.any():
        found = ids.str.contains(query, regex=False) | names.str.contains(query, regex=False)
    return genes[found].sort_values("k_within", ascending=False, kind="stable")


def _positions(overlap: np.ndarray) -> np.ndarray:
    """Genes that overlap most lie nearest. Ranks stand in for the overlaps, which crowd near 0."""
    count = len(overlap)
    if count < 3:
        return np.column_stack([np.arange(count) - 0.5, np.zeros(count)])
    distance = 0.25 + pd.Series(-overlap.ravel()).rank(pct=True).to_numpy().reshape(count, count)
    lengths = {i: dict(enumerate(row)) for i, row in enumerate(distance * (1 - np.eye(count)))}
    wanted = np.array(list(networkx.kamada_kawai_layout(networkx.empty_graph(count), dist=lengths).values()))
    # Hubs would pile up in the middle, so each gene takes the nearest free seed of a sunflower.
    turn = np.arange(count) * np.pi * (3 - 5**0.5)
    radius = ((np.arange(count) + 0.5) / count) ** 0.4
    seeds = np.column_stack([radius * np.cos(turn), radius * np.sin(turn)])
    return seeds[linear_sum_assignment(cdist(wanted, seeds, "sqeuclidean"))[1]]
