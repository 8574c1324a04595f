"""From genotypes to the best models."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gpubio.epistasis import pieces, sizing
from gpubio.epistasis.data.genotypes import Genotypes
from gpubio.epistasis.method import permutation_test as significance
from gpubio.epistasis.method.model_selection import Findings, findings_of, observed_planes
from gpubio.epistasis.method.permutation_test import Shuffles
from gpubio.epistasis.method.planning import Plan, plan_search
from gpubio.epistasis.method.preparation import Problem, check_cells, prepare
from gpubio.epistasis.options import HIGHEST_ORDER, Auto, Options
from gpubio.epistasis.pieces import SpreadSearch
from gpubio.epistasis.reading import read_genotypes
from gpubio.epistasis.reading.levels import resolved
from gpubio.epistasis.result import Models
from gpubio.epistasis.writing import genotypes as storage
from gpubio.epistasis.writing import tables
from gpubio.runtime import checks
from gpubio.runtime.files.names import names_of
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.files.result_folders import sha256_later
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.jobs.progress import Progress
from gpubio.runtime.notes import issue_warnings, warning
from gpubio.runtime.plans import open_job

LINKED_R2 = 0.05


def search(
    genotypes: Any,
    *,
    status: Any = None,
    covariates: Any = None,
    ignore: Iterable[str] = (),
    status_coding: str = "auto",
    other_calls: str = "auto",
    snps: AnyPath | Iterable[str] | None = None,
    model: Iterable[str] | None = None,
    min_order: int = 1,
    max_order: int = 3,
    folds: int | Sequence[Any] = 10,
    top: int = 20,
    threshold: float | Auto = "auto",
    tie: str = "affected",
    empty: str = "as-tie",
    missing: str = "draw",
    matched: bool = False,
    t_test: str = "pooled",
    permutations: int = 0,
    permutation_test: str = "status",
    min_maf: float = 0.0,
    min_call_rate: float = 0.0,
    max_r2: float = 1.0,
    ld_window: int = 50,
    keep: int | None = None,
    snp_filter: str = "multisurf",
    neighbours: int = 10,
    turf: bool = False,
    device: str = "auto",
    threads: int | None = None,
    seed: int = 0,
    progress: Progress = True,
    allow_long: bool = False,
    client: Any = None,
    checkpoint: AnyPath | None = None,
) -> Models:
    """Score every combination of SNPs by cross-validated MDR. With missing="level" it gives Java MDR's answer.

    Args:
        genotypes: MDR text, PLINK .bed, .ped or .raw, VCF, a DataFrame, or an array of samples x SNPs.
        status: By default the last column, or PLINK's phenotype. Else a column's name, a file or Series that is joined
            by ID, or a value for each row. Of two values the larger is the case; more make a quantitative trait.
        covariates: Names of columns, or a file or DataFrame that is joined by ID. They are fitted in each training
            fold, and cells are scored by the residuals.
        ignore: Columns to leave out.
        status_coding: Settles a status of few numbers: "plink" (2 is a case, 1 a control, 0 missing) or "quantitative".
        other_calls: Settles a value that stands among genotypes, such as 9 among 0, 1 and 2: it is "missing", or a
            "level" of its own. "auto" refuses it, unless ``missing`` is "level".
        snps: Search only these: a list, or a file that lists them.
        model: Score only this one combination.
        min_order: The fewest SNPs in a combination.
        max_order: The most, up to 4.
        folds: How many, 1 for no cross-validation; or each sample's fold.
        top: How many models of each order to list.
        threshold: The ratio of cases to controls above which a cell is high risk. "auto" is the study's own.
        tie: A cell exactly on the threshold is "affected" (high risk), "unaffected" or "unassigned".
        empty: The same choices for a cell without training samples. "as-tie" follows ``tie``, as Java MDR does.
        missing: For a missing call, "draw" that of a random sample that matches at linked SNPs. Or count it as one more
            "level" as Java MDR does, "drop" its sample from that combination, "impute" the commonest genotype, or use
            only "complete" samples.
        matched: Neighbouring rows are a case and its control, and stay together.
        t_test: For a quantitative trait: "pooled", or "welch" as in Java MDR.
        permutations: How often to repeat the whole search on shuffled data, for a p-value.
        permutation_test: Shuffle "status", which tests for any association; or each SNP within cases and within
            controls ("explicit"), which tests for interaction. "explicit-java" draws as Java MDR does, more slowly.
        min_maf: Drop SNPs whose rarer allele is less frequent than this.
        min_call_rate: Drop SNPs that are called in less than this share of the samples.
        max_r2: Drop a SNP whose r squared with an earlier one exceeds this.
        ld_window: How many columns back ``max_r2`` looks.
        keep: Search only this many SNPs, the best by ``snp_filter`` in each training fold.
        snp_filter: "multisurf", "multisurf*", "surf", "surf*" or "relieff".
        neighbours: For ReliefF.
        turf: Reach ``keep`` by dropping the worst tenth and scoring again.
        device: "auto", "cpu", "gpu" or "gpu:N".
        threads: CPU threads; by default, all that this process may use.
        seed: Of the drawn calls, and of the folds and the permutations, which are the same ones as in Java MDR.
        progress: True for a bar, False for none, or a function that gets updates and may raise ``gpubio.Cancelled``.
        allow_long: Run even if the estimate is over an hour.
        client: A Dask client, or its scheduler's address. ``device`` and ``threads`` are then the workers'.
        checkpoint: A folder that keeps finished pieces, so that the same call resumes a job that was killed.
    """
    given = dict(locals())
    has_own_folds = isinstance(folds, Iterable) and not isinstance(folds, str)
    forced = None if model is None else list(dict.fromkeys(names_of("model", model, joined=True)))
    if forced is not None:
        given["min_order"] = given["max_order"] = checks.whole_number("model's size", len(forced), 1, HIGHEST_ORDER)
    options = Options.checked(given | ({"folds": 2} if has_own_folds else {}))
    seed = checks.whole_number("seed", seed or 0, -(2**53), 2**53)

    with open_job(JobOptions(device, threads, progress, client=client, checkpoint=checkpoint)) as job:
        with job.stage("read"):
            codings = {"status_coding": status_coding, "other_calls": resolved(other_calls, options.missing)}
            read = read_genotypes(
                job.threads, genotypes, status=status, covariates=covariates, ignore=ignore, **codings
            )
        with job.stage("clean and filter"):
            plan = plan_search(job, read, options, seed, snps, forced, folds if has_own_folds else None)
        sizing.admit(job, plan, allow_long)
        task = plan.task
        inputs = plan.inputs
        notes = plan.notes
        verdicts = plan.cleaned.verdicts
        data = task.genotypes
        options = task.options
        issue_warnings(notes)
        warned = len(notes)
        sha256 = None if "genotypes" in inputs else sha256_later(read.packed)

        spread = SpreadSearch(job.spread, plan) if job.spread else None
        selection = None
        narrowed = task
        if options.filters(len(data.snps)):
            with job.timed(options.snp_filter):
                selection, verdicts = pieces.select_snps(job, spread, task, verdicts)
            narrowed = task.take_snps(selection.union)
        searched = narrowed.genotypes
        with job.stage("bit planes"):
            problem = prepare(job, *narrowed)
            notes += _advice(problem, options, len(data.trait))
            planes = observed_planes(job, problem)
        if selection:
            leaders = pieces.search_selection(job, spread, task, selection)
        else:
            leaders = pieces.search_orders(job, spread, task, problem, planes)

        with job.stage("tables"):
            findings = [findings_of(job, problem, planes, *own) for own in zip(options.orders, leaders, strict=True)]
            del planes
            score = problem.study.rule.score
            found = tables.search_tables(
                searched, findings, score, whole=data.covariates is None or data.is_quantitative
            )
            statistic = f"{'cv_testing' if options.folds > 1 else 'overall'}_{tables.unit_of(score)}"
            no_verdicts = dict.fromkeys(("snp", "status"), np.empty(0, object))
            found |= {"null": tables.null_table([], statistic), "snps": no_verdicts if verdicts is None else verdicts}
            listed = _listed_snps(findings)
            kept = storage.excerpt(data, selection.union[listed] if selection else listed, plan.cleaned.undrawn)
            if sha256 is not None:
                inputs["genotypes"] = {"name": read.name, "sha256": sha256.result()}
        facts = {
            "combinations": sum(sizing.combinations(task).values()),
            "pairs_before_relief": math.comb(len(data.snps), 2),
            "is_quantitative": data.is_quantitative,
            "kept_snps": list(kept.searched.snps),
            "cutoffs": {},
        }
        parameters = {**read.read_with, "model": forced, "own_folds": has_own_folds, **dataclasses.asdict(options)}
        parameters |= {"covariates": [] if data.covariates is None else list(map(str, data.covariates))}

        def result(**so_far: int) -> Models:
            about = {
                "parameters": parameters | so_far,
                "seed": seed,
                "inputs": inputs,
                "notes": list(notes),
                "findings": dict(facts),
            }
            return Models(job.record(analysis="epistasis", **about), dict(found), kept, task.outcome.fold)

        if options.permutations:
            job.show_early("models", result(permutations=0))
            with job.stage("permutations"):
                if spread:
                    batches: Iterable[list[significance.Repeat]] = spread.null_models(task)
                else:
                    batches = _null_models(job, plan, prepare(job, *task) if selection else problem)
                null = _null_table(job, batches, statistic)
                p_values = significance.p_values(found["summary"][statistic], null[statistic])
                found |= {"null": null, "summary": found["summary"] | {"p_value": p_values}}
                facts["cutoffs"] = significance.cutoffs(null[statistic])
                notes += _linkage_warning(searched, findings) if options.permutation_test != "status" else []
        models = result()
    issue_warnings(notes[warned:])
    return models


def _null_models(job: Job, plan: Plan, problem: Problem) -> Iterable[list[significance.Repeat]]:
    task = plan.task
    shuffles = Shuffles(problem, task.outcome, task.options, plan.seed, plan.has_own_folds)
    return significance.null_models(job, task, problem, shuffles, range(task.options.permutations))


def _advice(problem: Problem, options: Options, samples: int) -> list[str]:
    notes = []
    cells = check_cells(problem.study.most_levels, options.max_order)
    if cells > samples:
        notes.append(
            warning(f"Order {options.max_order} has up to {cells:,} cells for {samples:,} samples, so it will overfit.")
        )
    if options.folds == 1 and len(options.orders) > 1:
        notes.append("Without folds a higher order always fits better, so orders cannot be compared.")
    return notes


def _listed_snps(findings: list[Findings]) -> np.ndarray:
    members = [found.combinations.members(np.append(found.winners, found.top_keys)).ravel() for found in findings]
    return np.unique(np.concatenate(members))


def _null_table(job: Job, batches: Iterable[list[significance.Repeat]], statistic: str) -> tables.Columns:
    repeats: list[significance.Repeat] = []
    for batch in batches:
        repeats += batch
        job.show_early("null", np.array([repeat[-1] for repeat in repeats]))
    return tables.null_table(repeats, statistic)


def _linkage_warning(data: Genotypes, findings: list[Findings]) -> list[str]:
    from gpubio.epistasis.method.linkage import linked_pairs

    for found in findings:
        pairs = linked_pairs(data.take_snps(found.combinations.members(found.choice.key)[0]))
        for first, second, r2 in pairs[pairs["r2"] > LINKED_R2].itertuples(index=False):
            text = f"{first} and {second} are linked (r squared {r2:.2f}). The explicit test breaks linkage too"
            return [warning(f"{text}, so its p may reflect that. Prune with max_r2.")]
    return []
