"""gpubio coexpression"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gpubio.cli import common
from gpubio.runtime.errors import InputError

GRAPHML_FILE = "network.graphml"


def coexpression(
    expression: Annotated[Path, Argument(help="CSV, TSV, .xlsx or .h5ad: counts, TPM or log values, with IDs.")],
    out: common.Out = Path("coexpression_result"),
    traits: Annotated[Path | None, Option(help="A table with a row a sample, joined by ID.")] = None,
    genes_in: Annotated[str, Option(help="rows or columns; auto goes by the IDs, and otherwise takes rows.")] = "auto",
    first_sample: Annotated[str | None, Option(help="The first column of values, after any annotation.")] = None,
    decimal: Annotated[str, Option(help="The decimal mark, . or , where the file leaves it in doubt.")] = "auto",
    sheet: Annotated[str | None, Option(help="The workbook's sheet; by default the first table.")] = None,
    genes: Annotated[Path | None, Option(help="A file of IDs or symbols to restrict to, such as a pathway.")] = None,
    exclude_samples: Annotated[str, Option(help="Samples to leave out, joined by commas.")] = "",
    keep_odd_samples: Annotated[bool, Option(help="Accept a column that does not follow the genes' means.")] = False,
    transform: Annotated[str, Option(help="vst (counts), log (TPM, FPKM) or none; auto goes by the values.")] = "auto",
    gene_filter: Annotated[str, Option(help="What --keep ranks by: variance, mad or entropy.")] = "variance",
    keep: Annotated[float, Option(help="Up to 1, the share of genes to keep; above 1, their number.")] = 1,
    mode: Annotated[str, Option(help="weighted (WGCNA) or threshold (FastGCN).")] = "weighted",
    correlation: Annotated[str, Option(help="pearson, spearman or bicor.")] = "pearson",
    max_p_outliers: Annotated[float, Option(help="For bicor: most share of outliers on either side.")] = 1.0,
    power: Annotated[str, Option(help="The soft threshold, or auto to pick it from the data.")] = "auto",
    network_type: Annotated[str, Option(help="unsigned, signed or signed-hybrid.")] = "unsigned",
    tom_type: Annotated[str, Option(help="signed or unsigned.")] = "signed",
    tom_denominator: Annotated[str, Option(help="min or mean.")] = "min",
    test: Annotated[str, Option(help="Threshold mode: student; or z, z-fdr (no error control).")] = "student",
    min_correlation: Annotated[float, Option(help="The least |r| of an edge under Student's test.")] = 0.7,
    z_threshold: Annotated[float, Option(help="The least z of an edge under the z test.")] = 3.29,
    fdr: Annotated[float, Option(help="The false discovery rate of the student and z-fdr tests.")] = 0.05,
    deep_split: Annotated[int, Option(help="0 to 4: how readily the tree is split.")] = 2,
    min_module_size: Annotated[str, Option(help="auto is 20, or half the genes if fewer.")] = "auto",
    cut_height: Annotated[str, Option(help="No module spans a higher merge; or auto.")] = "0.995",
    pam: Annotated[bool, Option(help="Let leftover genes join the nearest module.")] = True,
    pam_respects_tree: Annotated[bool, Option(help="Only modules on their own branch.")] = True,
    trim: Annotated[bool, Option(help="Unassign genes of low kME, and modules without a core.")] = True,
    reassign_threshold: Annotated[float, Option(help="The p-value ratio that moves a gene; 0 for never.")] = 1e-6,
    merge_height: Annotated[float, Option(help="Merge modules whose eigengenes are this close, in 1 - r.")] = 0.15,
    include_unassigned: Annotated[bool, Option(help="List module 0 among the hubs and trait tests.")] = False,
    precision: Annotated[str, Option(help="float32, or float64 for twice the memory.")] = "float32",
    cytoscape: Annotated[bool, Option("--cytoscape", help="Also write Cytoscape's edge and node files.")] = False,
    graphml: Annotated[bool, Option("--graphml", help="Also write network.graphml.")] = False,
    export_module: Annotated[int | None, Option(help="Export this module only.")] = None,
    export_threshold: Annotated[float, Option(help="Export edges of more than this weight.")] = 0.0,
    export_top: Annotated[int | None, Option(help="Export only this many edges, the strongest.")] = None,
    device: common.Device = "auto",
    threads: common.Threads = None,
    seed: common.Seed = None,
    progress: common.Progress = True,
    allow_long: common.AllowLong = False,
) -> None:
    """Find modules of co-expressed genes, as WGCNA's blockwiseModules or FastGCN does."""
    flags = dict(locals())
    from gpubio.coexpression import build, read_expression, writing
    from gpubio.coexpression.result import contents
    from gpubio.runtime import checks, notes
    from gpubio.runtime.files import inputs, names, side_files
    from gpubio.runtime.files.result_folders import check_destination

    checks.number("--export-threshold", export_threshold, 0, 1)
    if export_top is not None:
        checks.whole_number("--export-top", export_top, 1)
    if export_module is not None:
        checks.whole_number("--export-module", export_module, 0)
        if not (cytoscape or graphml):
            raise InputError("--export-module says what to export; add --cytoscape or --graphml to say how.")
    tables = (*contents.TABLES, *contents.EDGE_TABLES) if mode.strip().lower() == "threshold" else contents.TABLES
    written = ["expression.npy", *(f"{table}.tsv" for table in tables)]
    written += [*writing.CYTOSCAPE_FILES] * cytoscape + [GRAPHML_FILE] * graphml
    check_destination(out, written, inputs.at(expression, traits, genes))
    data = read_expression(expression, genes_in=genes_in, first_sample=first_sample, decimal=decimal, sheet=sheet)
    options = {name: flags[name] for name in build.__kwdefaults__ or ()}
    options |= {name: common.number_or_word(flags[name]) for name in ("power", "min_module_size", "cut_height")}
    options["exclude_samples"] = names.split_names(exclude_samples)
    with notes.shown_elsewhere():
        network = build(data, **options)
    common.print_outcome(repr(network), network.run, network.save(out))
    if export_module is not None and export_module > (last := network.genes["module"].max()):
        raise InputError(f"--export-module is {export_module}, but the last module is {last}. Nothing was exported.")
    wanted: dict[str, Any] = {"threshold": export_threshold, "top": export_top, "progress": progress}
    if cytoscape:
        network.to_cytoscape(out, export_module, **wanted)
    if graphml:
        with side_files.writing(out, [GRAPHML_FILE], network.run) as draft:
            network.to_graphml(draft / GRAPHML_FILE, export_module, **wanted)
