"""Everything that a result knows, how each step makes the next, and how it is saved."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpubio.coexpression.method import edges
from gpubio.coexpression.method.filtering import ANALYSED, NO_EDGES
from gpubio.coexpression.method.matrices import Matrices, Study, Workspace
from gpubio.coexpression.method.module_tables import find_modules
from gpubio.coexpression.method.overlap import Wiring, wire
from gpubio.coexpression.method.transforms import FINDINGS
from gpubio.coexpression.method.tree import Tree, average_linkage
from gpubio.coexpression.options import CutOptions, DataOptions, WiringOptions, checked
from gpubio.runtime.files.result_folders import Saved
from gpubio.runtime.files.runs import Run
from gpubio.runtime.jobs.job import Job

CUT_TABLES = ("genes", "modules", "eigengenes", "kme", "module_trait")
TABLES = (*CUT_TABLES, "soft_threshold", "tree", "traits")
EDGE_TABLES = ("edges", "strongest_edges")
AS_GIVEN = {"transform": "none", "keep_odd_samples": True}  # what a result that does not name these options did


@dataclass(frozen=True)
class Clustered:
    """What all cuts of one tree share."""

    study: Study
    wiring: Wiring
    tree: Tree
    workspace: Workspace


@dataclass(frozen=True)
class State:
    clustered: Clustered
    options: CutOptions
    tables: dict[str, pd.DataFrame]
    run: Run


def cluster(job: Job, study: Study, matrices: Matrices, options: WiringOptions) -> Clustered:
    wiring, overlaps = wire(job, matrices.store, study.options.mode, options, len(study.samples))
    with job.stage("linkage"):
        tree = average_linkage(job, overlaps)
        del overlaps
        job.device.return_spare_memory()
    return Clustered(study, wiring, tree, Workspace(study, wiring, job.device, job.threads.count, matrices))


def cut(job: Job, clustered: Clustered, options: CutOptions, earlier: Run) -> State:
    """``earlier`` supplies the inputs, the data's parameters, and the times of the stages that were not redone."""
    study = clustered.study
    wiring = clustered.wiring
    with clustered.workspace.borrow(job) as matrices:
        tables, notes = find_modules(job, study, matrices, wiring, clustered.tree, options)
    traits = study.traits.rename_axis("sample").reset_index()
    tables |= {"soft_threshold": wiring.fit, "tree": clustered.tree.to_table(), "traits": traits}
    if (count := wiring.findings().get("edges", 0)) > edges.MOST_EDGES:
        notes.append(
            f"There are {count:,} edges, so a saved result lists only the {edges.STRONGEST_SAVED:,} strongest, in "
            "strongest_edges.tsv. to_cytoscape and to_graphml (--cytoscape, --graphml) write them all."
        )
    note_counts = {"notes_on_data": len(study.notes), "notes_on_wiring": len(wiring.notes)}
    run = job.record(
        analysis="coexpression",
        parameters=earlier.parameters | dataclasses.asdict(wiring.options) | dataclasses.asdict(options),
        seed=earlier.seed,
        inputs=earlier.inputs,
        notes=study.notes + wiring.notes + notes,
        findings=study.findings | wiring.findings() | note_counts,
    )
    return State(clustered, options, tables, dataclasses.replace(run, seconds=earlier.seconds | run.seconds))


def restore(saved: Saved, device: str, threads: int | None) -> State:
    run = saved.run
    tables = {name: saved.tables[name] for name in TABLES}
    values = saved.arrays["expression"]
    found: dict[str, Any] = run.findings
    data_options = checked(DataOptions, AS_GIVEN | run.parameters)
    traits = tables["traits"].set_index("sample").rename_axis(None)
    genes = tables["genes"][
        [c for c in ("gene", "alt_name", "status", data_options.gene_filter) if c in tables["genes"]]
    ]
    genes = genes.assign(status=genes["status"].replace(NO_EDGES, ANALYSED))
    values.flags.writeable = False
    on_data = {name: found[name] for name in FINDINGS if name in found}
    study = Study(data_options, genes, list(traits.index), values, traits, on_data, run.notes[: found["notes_on_data"]])

    k = tables["genes"]["k_total"].to_numpy()[study.rows]
    notes = run.notes[found["notes_on_data"] :][: found["notes_on_wiring"]]
    wiring = Wiring.from_findings(checked(WiringOptions, run.parameters), found, k, tables["soft_threshold"], notes)
    tree = Tree.from_table(tables["tree"])
    # The kernels do not check their indices.
    if (
        values.shape != (len(k), len(traits))
        or values.dtype != np.float64
        or len(tree.height) != max(0, len(wiring.leaves) - 1)
    ):
        raise ValueError("its tables and its expression values do not belong together")
    clustered = Clustered(study, wiring, tree, Workspace(study, wiring, device, threads))
    return State(clustered, checked(CutOptions, run.parameters), tables, run)
