"""Cutting the tree, and describing the modules in the tables of a result."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd

from gpubio.coexpression.backend import kernels
from gpubio.coexpression.data import Groups, Profiles, genes_by_label
from gpubio.coexpression.method.correlation import correlate, make_profiles
from gpubio.coexpression.method.eigengenes import EigengeneSolver
from gpubio.coexpression.method.filtering import NO_EDGES
from gpubio.coexpression.method.matrices import Matrices, Study
from gpubio.coexpression.method.modules import Tidier
from gpubio.coexpression.method.overlap import Wiring
from gpubio.coexpression.method.statistics import benjamini_hochberg, pearson_tests
from gpubio.coexpression.method.tree import Tree
from gpubio.coexpression.method.tree_cut import cut_tree
from gpubio.coexpression.options import CutOptions
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.notes import warning


def find_modules(
    job: Job, study: Study, matrices: Matrices, wiring: Wiring, tree: Tree, options: CutOptions
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """The tables that depend on the cut, and notes on them."""

    def scored(eigengenes: np.ndarray) -> Profiles:
        return make_profiles(job, job.upload(eigengenes), study.options.correlation, study.options.max_p_outliers)

    def kme_of(eigengenes: np.ndarray) -> np.ndarray:
        return correlate(job, matrices.profiles, scored(eigengenes))

    def likeness(eigengenes: np.ndarray) -> np.ndarray:
        profiles = scored(eigengenes)
        return correlate(job, profiles, profiles)

    def strength(kme: np.ndarray) -> np.ndarray:
        return np.abs(kme) if wiring.ignores_sign else kme

    with job.stage("tree cut"):
        leaves = wiring.leaves
        cut_labels = np.zeros(len(study.values), np.int64)
        cut_labels[leaves] = cut_tree(job, matrices.store, tree, leaves, options)
    with job.stage("trim and merge"):
        solver = EigengeneSolver(job, matrices.pearson)
        min_size = options.least_size(len(leaves))
        tidier = Tidier(
            solver, lambda vectors: strength(kme_of(vectors)), likeness, options, min_size, len(study.samples)
        )
        unmerged = tidier.trim_and_reassign(cut_labels)
        labels = tidier.merge(unmerged)
    with job.stage("hubs and traits"):
        members = genes_by_label(labels)
        numbers = np.array(list(members))
        groups = Groups.of(list(members.values()))
        eigengenes = solver(list(members.values()))
        kme = kme_of(eigengenes.vectors)
        own_kme = kme[np.arange(len(labels)), np.searchsorted(numbers, labels)]
        k_within = np.empty(len(labels))
        k_within[groups.members] = kernels(job).connectivity_within(job, matrices.store, groups, wiring.rule)

        names = study.genes["gene"].to_numpy()[study.rows]
        shown = (numbers > 0) | options.include_unassigned
        modules = pd.DataFrame(
            {
                "module": numbers,
                "colour": [colour_name(number) for number in members],
                "size": groups.sizes,
                "hub": [names[genes[k_within[genes].argmax()]] for genes in members.values()],
                "top_kme_gene": [names[genes[strength(own_kme[genes]).argmax()]] for genes in members.values()],
                "variance_explained": eigengenes.variance_explained,
            }
        )
        measures = {"kme": own_kme, "k_within": k_within, "k_total": wiring.connectivity}
        stages = {"module": labels, "unmerged_module": unmerged, "cut_module": cut_labels}
        tables = {
            "genes": _gene_table(study, wiring, stages, measures),
            "modules": modules[shown].reset_index(drop=True),
            "eigengenes": _labelled(eigengenes.vectors.T, "sample", study.samples, [f"ME{n}" for n in members]),
            "kme": _labelled(kme, "gene", names.tolist(), [f"kME{n}" for n in members]),
            "module_trait": _module_trait(numbers[shown], eigengenes.vectors[shown], study.traits),
        }
    return tables, _advice(labels) if len(leaves) else []


def _gene_table(
    study: Study, wiring: Wiring, stages: dict[str, np.ndarray], measures: dict[str, np.ndarray]
) -> pd.DataFrame:
    rows = study.rows

    def for_all_genes(values: np.ndarray, default: float) -> np.ndarray:
        column = np.full(len(study.genes), default)
        column[rows] = values
        return column

    labels = {name: for_all_genes(values, 0) for name, values in stages.items()}
    module = labels.pop("module")
    colours = np.array([colour_name(number) for number in range(module.max() + 1)], object)
    found = {"module": module, "colour": colours[module]}
    found |= {name: for_all_genes(values, np.nan) for name, values in measures.items()} | labels
    table = pd.concat([study.genes[["gene"]], pd.DataFrame(found), study.genes.drop(columns="gene")], axis=1)
    if len(wiring.leaves) < len(rows):
        table.loc[np.delete(rows, wiring.leaves), "status"] = NO_EDGES
    return table


def _labelled(values: np.ndarray, heading: str, row_names: list[str], column_names: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(values, columns=column_names)
    table.insert(0, heading, row_names)
    return table


def _module_trait(numbers: np.ndarray, eigengenes: np.ndarray, traits: pd.DataFrame) -> pd.DataFrame:
    tests = np.empty((3, len(numbers), traits.shape[1]))
    for column, trait in enumerate(traits.to_numpy().T):
        tests[:, :, column] = pearson_tests(eigengenes, trait)
    r, n, p = tests.reshape(3, -1)
    pairs = {"module": np.repeat(numbers, traits.shape[1]), "trait": pd.Series(list(traits) * len(numbers), dtype=str)}
    return pd.DataFrame(pairs | {"r": r, "n": n.astype(np.int64), "p": p, "q": benjamini_hochberg(p)})


def _advice(labels: np.ndarray) -> list[str]:
    if labels.max() == 0:
        return [
            warning("No module was found. Try a smaller minimum module size, a lower power or a higher cut height.")
        ]
    if labels.max() == 1:
        return ["Only one module was found. Try a deeper split or a lower merge height, or remove a batch effect."]
    return []


@functools.cache
def _palette() -> list[list[str]]:
    return [entry.split("#") for entry in (Path(__file__).parent / "colours.txt").read_text().split()]


def _entry(module: int) -> tuple[list[str], int]:
    """Past its 435 colours the palette starts again; also returns how often it has."""
    if module == 0:
        return _palette()[0], 0
    lap, place = divmod(module - 1, len(_palette()) - 1)
    return _palette()[place + 1], lap


def colour_name(module: int) -> str:
    (name, _), lap = _entry(module)
    return f"{name}.{lap}" if lap else name


def colour_hex(module: int) -> str:
    return "#" + _entry(module)[0][1]
