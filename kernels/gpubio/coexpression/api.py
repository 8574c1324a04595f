"""From an expression table to modules."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gpubio.coexpression import sizing
from gpubio.coexpression.method.filtering import select
from gpubio.coexpression.method.matrices import Study, correlate_study
from gpubio.coexpression.method.module_tables import find_modules
from gpubio.coexpression.method.transforms import transformed
from gpubio.coexpression.method.tree import Tree
from gpubio.coexpression.options import CHOICES, Auto, CutOptions, DataOptions, WiringOptions, checked
from gpubio.coexpression.reading.expression import Expression, load_expression, read_expression
from gpubio.coexpression.reading.orientation import oriented
from gpubio.coexpression.reading.traits import join_traits, read_traits
from gpubio.coexpression.result import contents as state
from gpubio.coexpression.result.network import Network
from gpubio.runtime import checks
from gpubio.runtime.compute import host
from gpubio.runtime.compute.threads import Threads
from gpubio.runtime.errors import InputError
from gpubio.runtime.files.names import name_list, names_of
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.result_folders import sha256_later
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.progress import Progress
from gpubio.runtime.notes import issue_warnings


def build(
    expression: Any,
    *,
    traits: Any = None,
    genes_in: str = "auto",
    genes: AnyPath | Iterable[str] | None = None,
    exclude_samples: Iterable[str] = (),
    keep_odd_samples: bool = False,
    transform: str = "auto",
    gene_filter: str = "variance",
    keep: float = 1,
    mode: str = "weighted",
    correlation: str = "pearson",
    max_p_outliers: float = 1.0,
    power: float | Auto = "auto",
    network_type: str = "unsigned",
    tom_type: str = "signed",
    tom_denominator: str = "min",
    test: str = "student",
    min_correlation: float = 0.7,
    z_threshold: float = 3.29,
    fdr: float = 0.05,
    deep_split: int = 2,
    min_module_size: int | Auto = "auto",
    cut_height: float | Auto = 0.995,
    pam: bool = True,
    pam_respects_tree: bool = True,
    trim: bool = True,
    reassign_threshold: float = 1e-6,
    merge_height: float = 0.15,
    include_unassigned: bool = False,
    precision: str = "float32",
    device: str = "auto",
    threads: int | None = None,
    seed: int | None = None,
    progress: Progress = True,
    allow_long: bool = False,
) -> Network:
    """Find modules of co-expressed genes. The defaults are those of WGCNA's blockwiseModules, but for the power.

    Args:
        expression: A CSV, TSV, .xlsx or .h5ad file, a DataFrame, an AnnData, an array, or ``read_expression``'s result.
        traits: A file, DataFrame or Series with a row a sample. It is joined by ID.
        genes_in: "rows" or "columns". "auto" goes by gene-like IDs and the traits' IDs, and else takes rows, but
            columns for AnnData. A table that still looks transposed is refused.
        genes: Use only these IDs or symbols, such as a pathway's: a list, or a file that lists them.
        exclude_samples: Samples to leave out, such as outliers in ``sample_tree``.
        keep_odd_samples: Accept a column that looks like annotation, since it alone does not follow the genes' means.
        transform: "vst" for counts: drop rarely seen genes, normalise, and stabilise the variance as DESeq2 does.
            "log" is log2(x + 1), for TPM and FPKM. "none" uses the values as they are. "auto" goes by the values.
        gene_filter: What ``keep`` ranks by: highest "variance" or "mad", or lowest "entropy" (FastGCN's filter).
        keep: Up to 1, the share of genes to keep; above 1, their number.
        mode: "weighted" (WGCNA), or "threshold" (FastGCN), in which a pair is an edge or is not.
        correlation: "pearson", "spearman" or "bicor".
        max_p_outliers: For bicor, the largest share of samples on either side that may count as outliers.
        power: The soft threshold. "auto" takes the one that WGCNA's authors advise for this many samples, or the
            lowest with a scale-free fit above 0.85 if that is within 1 of it (signed: 2).
        network_type: "unsigned", "signed" or "signed-hybrid".
        tom_type: "signed" or "unsigned". They differ only in an unsigned network.
        tom_denominator: Whether TOM divides by the "min" or the "mean" of two genes' connectivities.
        test: In threshold mode: "student"; or, to compare with FastGCN, "z" or "z-fdr", which control no error rate.
        min_correlation: The least |r| of an edge under Student's test.
        z_threshold: The least z of an edge under the "z" test.
        fdr: The false discovery rate of the "student" and "z-fdr" tests.
        deep_split: From 0 to 4: how readily the tree is split.
        min_module_size: "auto" is 20, or half the genes if that is fewer.
        cut_height: No module spans a merge above this. "auto" is cutreeDynamic's own default.
        pam: Let leftover genes join the nearest module.
        pam_respects_tree: Let them join only modules on their own branch.
        trim: Unassign genes of low kME, and modules without a strong core.
        reassign_threshold: Move a gene whose p for another module is this many times that for its own; 0 for never.
        merge_height: Merge modules whose eigengenes are this close, in 1 - r.
        include_unassigned: List module 0 among the hubs and the module-trait tests.
        precision: Of the genes x genes matrices: "float32", or "float64" for twice the memory.
        device: "auto", "cpu", "gpu" or "gpu:N".
        threads: CPU threads; by default, all that this process may use.
        seed: Recorded only, since nothing here is random.
        progress: True for a bar, False for none, or a function that gets updates and may raise ``gpubio.Cancelled``.
        allow_long: Run even if the estimate is over an hour.
    """
    given = dict(locals())
    data_options = checked(DataOptions, given)
    wiring_options = checked(WiringOptions, given)
    cut_options = checked(CutOptions, given)
    seed = None if seed is None else checks.whole_number("seed", seed, 0)
    excluded = names_of("exclude_samples", exclude_samples)

    with Job(device, threads, progress) as job:
        with job.stage("read"):
            data = load_expression(job.threads, expression, genes_in)
        job.seconds["read"] += data._seconds
        study, inputs = prepare(job, data, data_options, traits, genes, excluded)
        sizing.check_memory(job, study.work)
        if not allow_long:
            sizing.check_time(job, study.work, functools.partial(rehearse, study, wiring_options, cut_options))
        issue_warnings(study.notes)
        expression_sha256 = sha256_later(data.values, data._file_sha256)
        clustered = state.cluster(job, study, correlate_study(job, study), wiring_options)
        start = job.record(
            analysis="coexpression",
            parameters={"genes_in": data._genes_in, "exclude_samples": excluded, **dataclasses.asdict(data_options)},
            seed=seed,
            inputs={"expression": {"name": data.name, "sha256": expression_sha256.result(), **data._options}, **inputs},
        )
        contents = state.cut(job, clustered, cut_options, start)
    issue_warnings(contents.run.notes[len(study.notes) :])
    return Network(contents)


def prepare(
    job: Job,
    data: Expression,
    options: DataOptions,
    traits: Any = None,
    genes: Any = None,
    excluded: Iterable[str] = (),
) -> tuple[Study, dict[str, dict[str, str]]]:
    """The study, and the name and checksum of each input besides the expression table."""
    inputs = {}
    gene_list = None
    with job.stage("clean and filter"):
        trait_table = None if traits is None else read_traits(traits)
        data = oriented(data, trait_table)
        if genes is not None:
            gene_list, inputs["genes"] = name_list("genes", genes, (*data.genes, *data.alt_names))
        chosen = select(job, data, options, gene_list, excluded)
        notes = [*data.notes, *chosen.notes]
        coded_traits = pd.DataFrame(index=chosen.samples)
        if trait_table is not None:
            joined = join_traits(trait_table, data, chosen.samples)
            notes = notes + joined.notes
            coded_traits = joined.values
            inputs["traits"] = joined.source
        table = pd.DataFrame({"gene": data.genes, "alt_name": data.alt_names, "status": chosen.status})
        if chosen.filter_scores is not None:
            table[options.gene_filter] = chosen.filter_scores
    return Study(options, table, chosen.samples, chosen.values, coded_traits, chosen.findings, notes), inputs


def rehearse(study: Study, wiring: WiringOptions, cut: CutOptions, job: Job, count: int) -> None:
    """Analyse ``count`` of the genes, for a time estimate."""
    some = study.thinned(count)
    matrices = correlate_study(job, some)
    clustered = state.cluster(job, some, matrices, wiring)
    find_modules(job, some, matrices, clustered.wiring, clustered.tree, cut)


MOST_SAMPLES = 10_000


def sample_tree(expression: Any, *, genes_in: str = "auto", transform: str = "auto") -> pd.DataFrame:
    """Average linkage on Euclidean distances, as R's ``hclust(dist(x), "average")``. The options are ``build``'s.

    Returns the merges: in ``left`` and ``right``, -i is the i-th sample and +j the j-th merge.
    """
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    transform = checks.choice("transform", transform, CHOICES["transform"])
    data = oriented(read_expression(expression, genes_in=genes_in), None)
    if not 2 <= len(data.samples) <= MOST_SAMPLES:
        raise InputError(f"A sample tree takes 2 to {MOST_SAMPLES:,} samples; this table has {len(data.samples):,}.")
    with Threads(host.usable_cores(), lambda _: None) as threads:
        values = transformed(threads, data, transform).values
    merges = linkage(squareform(_distances(values), checks=False), "average")
    return Tree(merges[:, 0].astype(np.int64), merges[:, 1].astype(np.int64), merges[:, 2]).to_table()


def _distances(values: np.ndarray) -> np.ndarray:
    """Over the genes that two samples share, scaled up to all genes. Samples that share none lie furthest apart."""
    squares, shared = np.zeros((2, values.shape[1], values.shape[1]))
    for part in np.array_split(values, 1 + len(values) // 4096):
        present = (~np.isnan(part)).astype(np.float64)
        means = np.nansum(part, axis=1, keepdims=True) / np.maximum(1, present.sum(axis=1, keepdims=True))
        centred = np.nan_to_num(part - means)
        one_sided = (centred * centred).T @ present
        squares += one_sided + one_sided.T - 2 * centred.T @ centred
        shared += present.T @ present
    distances = np.sqrt(np.maximum(0, squares) * len(values) / np.maximum(1, shared))
    return np.where(shared > 0, distances, distances.max())
