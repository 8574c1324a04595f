"""gpubio epistasis"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpubio.cli import common

MDR_FILE = "mdr.txt"


def epistasis(
    genotypes: Annotated[Path, Argument(help="MDR text or another table, PLINK .bed, .ped or .raw, or VCF.")],
    out: common.Out = Path("epistasis_result"),
    status: Annotated[
        str | None, Option(help="A column's name, or a file joined by ID. By default the last column, or PLINK's.")
    ] = None,
    covariates: Annotated[str | None, Option(help="A file joined by ID, or columns joined by commas.")] = None,
    ignore: Annotated[str, Option(help="Columns to leave out, joined by commas.")] = "",
    status_coding: Annotated[
        str, Option(help="For a status of few numbers: auto, plink (0 is missing) or quantitative.")
    ] = "auto",
    other_calls: Annotated[
        str, Option(help="For a value among genotypes, such as 9: auto (refuse it), missing or level.")
    ] = "auto",
    snps: Annotated[str | None, Option(help="Search only these: a file, or names joined by commas.")] = None,
    model: Annotated[str | None, Option(help="Score only this combination: SNPs joined by commas.")] = None,
    min_order: Annotated[int, Option(help="The fewest SNPs in a combination.")] = 1,
    max_order: Annotated[int, Option(help="The most SNPs in a combination, up to 4.")] = 3,
    folds: Annotated[str, Option(help="How many, 1 for none; or a file with each sample's fold on a line.")] = "10",
    top: Annotated[int, Option(help="How many models of each order to list.")] = 20,
    threshold: Annotated[str, Option(help="Cases per control above which a cell is high risk; or auto.")] = "auto",
    tie: Annotated[str, Option(help="A cell on the threshold is affected, unaffected or unassigned.")] = "affected",
    empty: Annotated[str, Option(help="The same choices for a cell without samples; or as-tie.")] = "as-tie",
    missing: Annotated[
        str, Option(help="For missing calls: draw, level (Java MDR), drop, impute or complete.")
    ] = "draw",
    matched: Annotated[bool, Option("--matched", help="Neighbouring rows are a case and its control.")] = False,
    t_test: Annotated[str, Option(help="For a quantitative trait: pooled or welch.")] = "pooled",
    permutations: Annotated[int, Option(help="Repeat the search this often on shuffled data, for a p-value.")] = 0,
    permutation_test: Annotated[
        str, Option(help="status tests for association; explicit or explicit-java, for interaction.")
    ] = "status",
    min_maf: Annotated[float, Option(help="Drop SNPs whose rarer allele is less frequent.")] = 0.0,
    min_call_rate: Annotated[float, Option(help="Drop SNPs called in a smaller share of the samples.")] = 0.0,
    max_r2: Annotated[float, Option(help="Drop a SNP whose r squared with an earlier one is higher.")] = 1.0,
    ld_window: Annotated[int, Option(help="How many columns back --max-r2 looks.")] = 50,
    keep: Annotated[
        int | None, Option(help="Search only this many SNPs, the best by --snp-filter in each fold.")
    ] = None,
    snp_filter: Annotated[str, Option(help="multisurf, multisurf*, surf, surf* or relieff.")] = "multisurf",
    neighbours: Annotated[int, Option(help="For relieff.")] = 10,
    turf: Annotated[bool, Option("--turf", help="Reach --keep by dropping the worst tenth, in rounds.")] = False,
    mdr: Annotated[bool, Option("--mdr", help=f"Also write {MDR_FILE}, with each order's MDR attribute.")] = False,
    device: common.Device = "auto",
    threads: common.Threads = None,
    seed: Annotated[int, Option(help="Of drawn calls, and of folds and permutations, which are Java MDR's.")] = 0,
    progress: common.Progress = True,
    allow_long: common.AllowLong = False,
    client: common.Client = None,
    checkpoint: common.Checkpoint = None,
) -> None:
    """Find SNPs that affect a trait together, by multifactor dimensionality reduction (MDR)."""
    flags = dict(locals())
    from gpubio.epistasis import result, search
    from gpubio.runtime import notes
    from gpubio.runtime.files import inputs, names, side_files
    from gpubio.runtime.files.result_folders import check_destination
    from gpubio.runtime.files.text import stream_lines

    read = inputs.at(genotypes, status, covariates, snps, folds)
    check_destination(out, [*result.FILES, MDR_FILE] if mdr else result.FILES, read)
    options = {name: flags[name] for name in search.__kwdefaults__ or ()}
    options |= {name: common.number_or_word(flags[name]) for name in ("folds", "threshold")}
    options |= {name: names.file_or_names(flags[name]) for name in ("covariates", "snps") if flags[name] is not None}
    options["ignore"] = names.split_names(ignore)
    if isinstance(options["folds"], str):
        options["folds"] = [fold for _, fold in stream_lines(folds)]
    with notes.shown_elsewhere():
        found = search(genotypes, **options)
    folder = found.save(out)
    table = found.summary.drop(columns="is_best").dropna(axis=1, how="all")
    print(table.to_string(index=False, float_format="{:.4f}".format, formatters={"p_value": "{:.3g}".format}))
    common.print_outcome(repr(found), found.run, folder)
    if mdr:
        with side_files.writing(folder, [MDR_FILE], found.run) as draft:
            found.to_mdr(draft / MDR_FILE)
