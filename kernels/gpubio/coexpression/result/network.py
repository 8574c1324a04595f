"""The result of a co-expression analysis."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from gpubio.coexpression import writing
from gpubio.coexpression.method import edges
from gpubio.coexpression.method.edges import Pairs
from gpubio.coexpression.method.soft_threshold import pick_power
from gpubio.coexpression.method.statistics import benjamini_hochberg, pearson_tests
from gpubio.coexpression.options import Auto, changed
from gpubio.coexpression.result import contents as state
from gpubio.runtime import checks, results
from gpubio.runtime.compute.devices import DeviceArray
from gpubio.runtime.errors import InputError, counted, listed, quoted
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.result_folders import Saved, write_saved
from gpubio.runtime.files.runs import Run
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.progress import Progress
from gpubio.runtime.notes import issue_warnings


class Network:
    """Modules of co-expressed genes. Made by ``build`` or ``gpubio.load``, and never changed: tables are copies."""

    def __init__(self, contents: state.State) -> None:
        self._state = contents
        self._study = contents.clustered.study
        self._wiring = contents.clustered.wiring
        self._workspace = contents.clustered.workspace

    @property
    def genes(self) -> pd.DataFrame:
        """Every gene of the input, in its order, with its module (0 = unassigned), kME and connectivity."""
        return self._table("genes")

    @property
    def modules(self) -> pd.DataFrame:
        """Each module's colour, size, hub, gene of highest kME, and the variance that its eigengene explains."""
        return self._table("modules")

    @property
    def eigengenes(self) -> pd.DataFrame:
        """Samples x modules."""
        return self._table("eigengenes").set_index("sample")

    @property
    def kme(self) -> pd.DataFrame:
        """Analysed genes x modules: each gene's correlation with each eigengene."""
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
        """The merges as in R's hclust: -i is the i-th gene whose status is "analysed", and +j the j-th merge."""
        return self._table("tree")

    @property
    def traits(self) -> pd.DataFrame:
        """Samples x traits, as they were coded."""
        return self._table("traits").set_index("sample")

    @property
    def expression(self) -> pd.DataFrame:
        """The analysed genes x samples after any transform, read-only."""
        return pd.DataFrame(self._study.values, index=self._names.copy(), columns=self._study.samples, copy=False)

    @property
    def power(self) -> float | None:
        """The power that was used. None in threshold mode."""
        return self._state.run.findings.get("power")

    @property
    def run(self) -> Run:
        """What run.json holds: parameters, inputs, device, seconds by stage, notes and findings."""
        return copy.deepcopy(self._state.run)

    def recut(
        self,
        *,
        deep_split: int | None = None,
        min_module_size: int | Auto | None = None,
        cut_height: float | Auto | None = None,
        pam: bool | None = None,
        pam_respects_tree: bool | None = None,
        trim: bool | None = None,
        reassign_threshold: float | None = None,
        merge_height: float | None = None,
        include_unassigned: bool | None = None,
        progress: Progress = True,
    ) -> "Network":
        """New modules from the same tree. The options are ``build``'s; those not given stay as they are."""
        options = changed(self._state.options, locals())
        with self._workspace.job(progress) as job:
            return self._successor(state.cut(job, self._state.clustered, options, self._state.run))

    def rewire(
        self,
        *,
        power: float | Auto | None = None,
        network_type: str | None = None,
        tom_type: str | None = None,
        tom_denominator: str | None = None,
        test: str | None = None,
        min_correlation: float | None = None,
        z_threshold: float | None = None,
        fdr: float | None = None,
        progress: Progress = True,
    ) -> "Network":
        """A new network from the same correlations. The options are ``build``'s; those not given stay as they are.

        The new network takes over the working matrices. This one stays valid, and rebuilds them if it needs them.
        """
        options = changed(self._wiring.options, locals())
        if power is None and options.network_type == self._wiring.options.network_type and self.power is not None:
            picked, _ = pick_power(self._wiring.fit, options.network_type, len(self._study.samples))
            if picked != self.power:  # a saved result keeps its power, by whatever rule that was picked
                options = changed(options, {"power": self.power})
        with self._workspace.job(progress) as job:
            clustered = state.cluster(job, self._study, self._workspace.take(job), options)
            return self._successor(state.cut(job, clustered, self._state.options, self._state.run))

    def gene_trait(self, trait: str) -> pd.DataFrame:
        """Each analysed gene's r with one trait (WGCNA's gene significance), with n, p and q."""
        traits = self._study.traits
        if trait not in traits:
            raise InputError(
                f"There is no trait {quoted(trait)}. The traits are: {listed(list(traits), 30) or 'none'}."
            )
        r, n, p = pearson_tests(self._study.values, traits[trait].to_numpy())
        return pd.DataFrame(
            {"gene": self._names, "module": self._labels, "r": r, "n": n, "p": p, "q": benjamini_hochberg(p)}
        )

    def overlap(self, genes: Iterable[str], others: Iterable[str] | None = None) -> pd.DataFrame:
        """The TOM (in threshold mode, the shared-neighbour similarity) of ``genes`` with ``others`` or themselves."""
        return self._block(genes, others, overlap=True)

    def correlation(self, genes: Iterable[str], others: Iterable[str] | None = None) -> pd.DataFrame:
        """The network's correlation of ``genes`` with ``others`` or themselves."""
        return self._block(genes, others, overlap=False)

    def edges(self, module: int | None = None, *, threshold: float = 0.0, top: int | None = None) -> pd.DataFrame:
        """The edges of one module or of the whole network whose weight exceeds ``threshold``, or the ``top`` of them.

        The weight is the TOM. In threshold mode it is |r|, and only pairs that passed the test are edges.
        """
        with self._edge_parts(module, threshold, top, edges.check_table_size, progress=False) as (parts, _):
            table = pd.concat(parts, ignore_index=True)
        return table.assign(gene1=self._names[table["gene1"]], gene2=self._names[table["gene2"]])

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
        with self._edge_parts(module, threshold, top, edges.check_export_size, progress, weights_only=True) as (
            parts,
            pairs,
        ):
            writing.write_cytoscape(parts, self._nodes(pairs), folder, self._state.run)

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
            writing.write_graphml(parts, self._nodes(pairs), path, self._state.run)

    def save(self, folder: AnyPath) -> Path:
        """Write the tables, the analysed values and run.json, for ``gpubio.load`` and for other programs."""
        tables = dict(self._state.tables)
        if self._wiring.test is not None:
            columns = writing.FASTGCN_COLUMNS
            fits = self._state.run.findings["edges"] <= edges.MOST_EDGES
            listed_edges = self.edges(top=None if fits else edges.STRONGEST_SAVED)
            tables["edges" if fits else "strongest_edges"] = listed_edges[list(columns)].rename(columns=columns)
        arrays = {"expression": self._study.values}
        return write_saved(Saved(self._state.run, tables, arrays, derived=state.EDGE_TABLES), folder)

    def release(self) -> None:
        """Free the working matrices, which all re-cuts of this network share. They are rebuilt when next needed."""
        self._workspace.release()

    def __repr__(self) -> str:
        found = self._state.run.findings
        labels = self._labels
        wiring = f"power {found['power']:g}" if "power" in found else counted(found["edges"], "edge")
        return (
            f"{counted(labels.max(), 'module')} among {len(labels):,} genes x {len(self._study.samples):,} samples "
            f"({wiring}; {np.count_nonzero(labels == 0):,} unassigned)"
        )

    def _repr_html_(self) -> str:
        return results.html_summary(repr(self), self._state.run, self._state.tables["modules"])

    @classmethod
    def _restore(cls, saved: Saved, device: str, threads: int | None) -> "Network":
        return cls(state.restore(saved, device, threads))

    def _successor(self, contents: state.State) -> "Network":
        issue_warnings(note for note in contents.run.notes if note not in self._state.run.notes)
        return Network(contents)

    def _table(self, name: str) -> pd.DataFrame:
        return self._state.tables[name].copy()

    @functools.cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self._state.tables["kme"]["gene"], name="gene")

    @functools.cached_property
    def _labels(self) -> np.ndarray:
        return self._state.tables["genes"]["module"].to_numpy()[self._study.rows]

    @contextlib.contextmanager
    def _store(self, progress: Progress = False) -> Iterator[tuple[Job, DeviceArray]]:
        with self._workspace.job(progress) as job, self._workspace.borrow(job) as matrices:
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
            check_size(edges.count_edges(job, store, self._wiring, genes, threshold), top)
            pairs = edges.select_edges(job, store, self._wiring, genes, threshold, top)
            yield edges.edge_tables(job, store, self._wiring, pairs, weights_only), pairs

    def _nodes(self, pairs: Pairs) -> pd.DataFrame:
        """The gene table's rows for the genes of ``pairs``, labelled as those are."""
        linked = pairs.linked_genes()
        return self._state.tables["genes"].iloc[self._study.rows[linked]].set_axis(linked)

    def _positions(self, genes: Iterable[str]) -> np.ndarray:
        names = [genes] if isinstance(genes, str) else list(map(str, genes))
        positions = self._names.get_indexer(pd.Index(names))
        if unknown := [name for name, position in zip(names, positions, strict=True) if position < 0]:
            raise InputError(
                f"Not among the analysed genes: {listed(unknown)}. See the status column of the gene table."
            )
        return positions

    def _block(self, genes: Iterable[str], others: Iterable[str] | None, overlap: bool) -> pd.DataFrame:
        rows = self._positions(genes)
        columns = rows if others is None else self._positions(others)
        with self._store() as (job, store):
            values = edges.read_block(job, store, rows, columns, overlap)
        return pd.DataFrame(values, index=self._names[rows], columns=self._names[columns], copy=False)

    def _members(self, module: int | None) -> np.ndarray:
        if module is None:
            return np.arange(len(self._labels))
        return np.flatnonzero(self._labels == checks.whole_number("module", module, 0, self._labels.max()))

    def _edge_count(self, module: int, threshold: float) -> int:
        with self._store() as (job, store):
            return edges.count_edges(job, store, self._wiring, self._members(module), threshold)

    def _overlap_map(self, bins: int) -> np.ndarray:
        """For the heat map: the mean overlap between ``bins`` runs of the tree's leaves."""
        with self._store() as (job, store):
            return edges.binned_overlap(job, store, self._wiring.leaves[self._state.clustered.tree.leaf_order()], bins)
