"""The result of a co-expression analysis."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpubio.coexpression import writing
from gpubio.coexpression.data import Dataset
from gpubio.coexpression.method import edges
from gpubio.coexpression.method.edges import Pairs
from gpubio.coexpression.method.overlap import Adjacency
from gpubio.coexpression.method.soft_threshold import pick_power
from gpubio.coexpression.method.statistics import benjamini_hochberg, pearson_tests
from gpubio.coexpression.options import CutOptions, NetworkOptions
from gpubio.coexpression.result import contents
from gpubio.runtime import checks
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.errors import InputError, counted, listed, quoted
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.result_folders import Saved
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.progress import Progress
from gpubio.runtime.notes import issue_warnings
from gpubio.runtime.options import Changes, keywords
from gpubio.runtime.results import BaseResult


@dataclass(frozen=True, eq=False, repr=False)
class Network(BaseResult):
    """Modules of co-expressed genes, from ``build`` or ``gpubio.load``. It never changes, and its tables are copies."""

    _contents: contents.Contents

    @property
    def genes(self) -> pd.DataFrame:
        """Every gene of the input, in its order, with its module (0 if unassigned), kME and connectivity."""
        return self._table("genes")

    @property
    def modules(self) -> pd.DataFrame:
        """Each module's colour, size, hub, gene of highest kME, and the variance that its eigengene explains."""
        return self._table("modules")

    @property
    def eigengenes(self) -> pd.DataFrame:
        """Each module's eigengene, as a table of samples x modules."""
        return self._table("eigengenes").set_index("sample")

    @property
    def kme(self) -> pd.DataFrame:
        """The correlation of each analysed gene with each eigengene, as a table of genes x modules."""
        return self._table("kme").set_index("gene")

    @property
    def module_trait(self) -> pd.DataFrame:
        """Pearson's r of each eigengene with each trait, with n, Student's p, and q over the whole table."""
        return self._table("module_trait")

    @property
    def soft_threshold(self) -> pd.DataFrame:
        """The scale-free fit of each candidate power. Empty in threshold mode."""
        return self._table("soft_threshold")

    @property
    def tree(self) -> pd.DataFrame:
        """The gene tree as in R's hclust: -i is the i-th gene whose status is "analysed", and +j is the j-th merge."""
        return self._table("tree")

    @property
    def traits(self) -> pd.DataFrame:
        """The traits as they were coded into numbers, as a table of samples x traits."""
        return self._table("traits").set_index("sample")

    @property
    def expression(self) -> pd.DataFrame:
        """The values that were analysed, after any transform, as a read-only table of genes x samples."""
        return pd.DataFrame(self._dataset.values, index=self._names.copy(), columns=self._dataset.samples, copy=False)

    @property
    def power(self) -> float | None:
        """The power that was used. None in threshold mode."""
        return self._contents.run.findings.get("power")

    @keywords
    def recut(self, *, changes: Changes[CutOptions], progress: Progress = True) -> "Network":
        """Cut the same tree into new modules. Options that are not given stay as they are."""
        options = changes.applied_to(self._contents.cut_options)
        with self._cache.job(progress) as job:
            return self._successor(contents.cut(job, self._contents.clustering, options, self._contents.run))

    @keywords
    def rewire(self, *, changes: Changes[NetworkOptions], progress: Progress = True) -> "Network":
        """Build a new network from the same correlations. Options that are not given stay as they are.

        The new network takes over the working matrices. This one stays valid, and rebuilds them if it needs them.
        """
        options = changes.applied_to(self._adjacency.options)
        keeps_type = options.network_type == self._adjacency.options.network_type
        if "power" not in changes.given and keeps_type and self.power is not None:
            picked, _ = pick_power(self._adjacency.fit, options.network_type, len(self._dataset.samples))
            if picked != self.power:  # a saved result keeps its power, by whatever rule that was picked
                options = dataclasses.replace(options, power=self.power)
        with self._cache.job(progress) as job:
            clustering = contents.cluster(job, self._dataset, self._cache.take(job), options)
            return self._successor(contents.cut(job, clustering, self._contents.cut_options, self._contents.run))

    def gene_trait(self, trait: str) -> pd.DataFrame:
        """Correlate each analysed gene with one trait, which WGCNA calls gene significance. Gives r, n, p and q."""
        traits = self._dataset.traits
        if trait not in traits:
            raise InputError(
                f"There is no trait {quoted(trait)}. The traits are: {listed(list(traits), 30) or 'none'}."
            )
        r, n, p = pearson_tests(self._dataset.values, traits[trait].to_numpy())
        return pd.DataFrame(
            {"gene": self._names, "module": self._labels, "r": r, "n": n, "p": p, "q": benjamini_hochberg(p)}
        )

    def overlap(
        self, genes: Iterable[str], others: Iterable[str] | None = None, *, progress: Progress = False
    ) -> pd.DataFrame:
        """Return the topological overlap (TOM) of ``genes`` with ``others``, or with each other.

        In threshold mode it is the shared-neighbour similarity. ``progress`` is as for ``build``. It matters for a
        network that was loaded or released, which must first rebuild its matrices.
        """
        return self._block(genes, others, progress, overlap=True)

    def binned_overlap(self, bins: int = 300, *, progress: Progress = False) -> np.ndarray:
        """Shrink the overlap matrix to at most ``bins`` x ``bins`` means, for a heat map.

        The genes are in the order of the tree's leaves. A bin of one gene has NaN on the diagonal.
        """
        bins = checks.whole_number("bins", bins, 1)
        leaves = self._adjacency.leaves
        if not len(leaves):
            return np.empty((0, 0))
        with self._store(progress) as (job, store):
            return edges.binned_overlap(job, store, leaves[self._contents.clustering.tree.leaf_order()], bins)

    def correlation(
        self, genes: Iterable[str], others: Iterable[str] | None = None, *, progress: Progress = False
    ) -> pd.DataFrame:
        """Return the correlation of ``genes`` with ``others``, or with each other, of the kind the network uses."""
        return self._block(genes, others, progress, overlap=False)

    def edges(self, module: int | None = None, *, threshold: float = 0.0, top: int | None = None) -> pd.DataFrame:
        """List the edges of one module, or of all genes, whose weight exceeds ``threshold``, or the ``top`` of them.

        The weight is the TOM. In threshold mode it is |r|, and only pairs that passed the test are edges.
        """
        with self._edge_parts(module, threshold, top, edges.check_table_size, progress=False) as (parts, _):
            table = pd.concat(parts, ignore_index=True)
        return table.assign(gene1=self._names[table["gene1"]], gene2=self._names[table["gene2"]])

    def count_edges(self, module: int | None = None, *, threshold: float = 0.0, progress: Progress = False) -> int:
        """Count the edges that ``edges`` would list, however many they are."""
        threshold = checks.number("threshold", threshold, 0, 1)
        genes = self._members(module)
        with self._store(progress) as (job, store):
            return edges.count_edges(job, store, self._adjacency, genes, threshold)

    def to_cytoscape(
        self,
        folder: AnyPath,
        module: int | None = None,
        *,
        threshold: float = 0.0,
        top: int | None = None,
        progress: Progress = True,
    ) -> None:
        """Write the edges, chosen as by ``edges``, and their genes as cytoscape_edges.tsv and cytoscape_nodes.tsv.

        Over 20 million edges are written only if ``top`` asks for that many.
        """
        selection = self._edge_parts(module, threshold, top, edges.check_export_size, progress, weights_only=True)
        with selection as (parts, pairs):
            writing.write_cytoscape(parts, self._nodes(pairs), folder, self._contents.run)

    def to_graphml(
        self,
        path: AnyPath,
        module: int | None = None,
        *,
        threshold: float = 0.0,
        top: int | None = None,
        progress: Progress = True,
    ) -> None:
        """Write the edges, chosen as by ``to_cytoscape``, with all their measures and their genes as GraphML."""
        with self._edge_parts(module, threshold, top, edges.check_export_size, progress) as (parts, pairs):
            writing.write_graphml(parts, self._nodes(pairs), path, self._contents.run)

    def release(self) -> None:
        """Free the working matrices, which all re-cuts of this network share. They are rebuilt when next needed."""
        self._cache.release()

    def __repr__(self) -> str:
        found = self._contents.run.findings
        labels = self._labels
        links = f"power {found['power']:g}" if "power" in found else counted(found["edges"], "edge")
        return (
            f"{counted(labels.max(), 'module')} among {len(labels):,} genes x {len(self._dataset.samples):,} samples "
            f"({links}; {np.count_nonzero(labels == 0):,} unassigned)"
        )

    def _summary_table(self) -> pd.DataFrame:
        return self._contents.tables["modules"]

    def _to_saved(self) -> Saved:
        tables = dict(self._contents.tables)
        if self._adjacency.test is not None:
            columns = writing.FASTGCN_COLUMNS
            fits = self._contents.run.findings["edges"] <= edges.MOST_EDGES
            listed_edges = self.edges(top=None if fits else edges.STRONGEST_SAVED)
            tables["edges" if fits else "strongest_edges"] = listed_edges[list(columns)].rename(columns=columns)
        return Saved(self._contents.run, tables, {"expression": self._dataset.values}, derived=contents.EDGE_TABLES)

    @classmethod
    def _restore(cls, saved: Saved, device: str, threads: int | None) -> "Network":
        return cls._of(contents.restore(saved, device, threads))

    @classmethod
    def _of(cls, held: contents.Contents) -> "Network":
        # The public record is a copy, so that editing it changes neither later cuts nor what is saved.
        return cls(copy.deepcopy(held.run), held)

    def _successor(self, held: contents.Contents) -> "Network":
        """Wrap a new cut, and raise only the warnings that this network did not have already."""
        issue_warnings(note for note in held.run.notes if note not in self._contents.run.notes)
        return self._of(held)

    @property
    def _dataset(self) -> Dataset:
        return self._contents.clustering.dataset

    @property
    def _adjacency(self) -> Adjacency:
        return self._contents.clustering.adjacency

    @property
    def _cache(self) -> contents.MatrixCache:
        return self._contents.clustering.cache

    def _table(self, name: str) -> pd.DataFrame:
        return self._contents.tables[name].copy()

    @functools.cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self._contents.tables["kme"]["gene"], name="gene")

    @functools.cached_property
    def _labels(self) -> np.ndarray:
        return self._contents.tables["genes"]["module"].to_numpy()[self._dataset.rows]

    @contextlib.contextmanager
    def _store(self, progress: Progress = False) -> Iterator[tuple[Job, DeviceArray]]:
        with self._cache.job(progress) as job, self._cache.borrow(job) as matrices:
            yield job, matrices.store

    @contextlib.contextmanager
    def _edge_parts(
        self,
        module: int | None,
        threshold: float,
        top: int | None,
        check_size: Callable[[int, int | None], None],
        progress: Progress,
        weights_only: bool = False,
    ) -> Iterator[tuple[Iterator[pd.DataFrame], Pairs]]:
        threshold = checks.number("threshold", threshold, 0, 1)
        top = None if top is None else checks.whole_number("top", top, 1)
        genes = self._members(module)
        with self._store(progress) as (job, store):
            job.announce("edges")
            check_size(edges.count_edges(job, store, self._adjacency, genes, threshold), top)
            pairs = edges.select_edges(job, store, self._adjacency, genes, threshold, top)
            yield edges.edge_tables(job, store, self._adjacency, pairs, weights_only), pairs

    def _nodes(self, pairs: Pairs) -> pd.DataFrame:
        """Return the gene table's rows for the genes of ``pairs``, indexed by their rows in the pair store."""
        linked = pairs.linked_genes()
        return self._contents.tables["genes"].iloc[self._dataset.rows[linked]].set_axis(linked)

    def _positions(self, genes: Iterable[str]) -> np.ndarray:
        names = [genes] if isinstance(genes, str) else list(map(str, genes))
        positions = self._names.get_indexer(pd.Index(names))
        if unknown := [name for name, position in zip(names, positions, strict=True) if position < 0]:
            raise InputError(
                f"Not among the analysed genes: {listed(unknown)}. See the status column of the gene table."
            )
        return positions

    def _block(
        self, genes: Iterable[str], others: Iterable[str] | None, progress: Progress, overlap: bool
    ) -> pd.DataFrame:
        rows = self._positions(genes)
        columns = rows if others is None else self._positions(others)
        with self._store(progress) as (job, store):
            values = edges.read_block(job, store, rows, columns, overlap)
        return pd.DataFrame(values, index=self._names[rows], columns=self._names[columns], copy=False)

    def _members(self, module: int | None) -> np.ndarray:
        if module is None:
            return np.arange(len(self._labels))
        return np.flatnonzero(self._labels == checks.whole_number("module", module, 0, self._labels.max()))
