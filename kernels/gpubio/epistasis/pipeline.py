"""From genotypes to the best models."""

import dataclasses
import functools
import math
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpubio.epistasis import cleaning, significance, sizing, storage, tables
from gpubio.epistasis.combinations import Combinations
from gpubio.epistasis.genotypes import Genotypes
from gpubio.epistasis.leaders import Leaders
from gpubio.epistasis.models import Models
from gpubio.epistasis.options import HIGHEST_ORDER, Auto, Options
from gpubio.epistasis.problem import Problem, prepare
from gpubio.epistasis.reading import read_genotypes
from gpubio.epistasis.searching import Findings, findings_of, model_names, observed_planes, relief_filter, search_order
from gpubio.epistasis.seating import fold_numbers, outcome_of
from gpubio.epistasis.shuffles import Shuffles
from gpubio.epistasis.spreading import SpreadSearch
from gpubio.runtime import checks
from gpubio.runtime.files import AnyPath
from gpubio.runtime.job import Job
from gpubio.runtime.names import name_list, names_of
from gpubio.runtime.notes import issue_warnings, warning
from gpubio.runtime.progress import Progress
from gpubio.runtime.results import Run, sha256_later

SECONDS_BETWEEN_LEADER_BOARDS = 0.1
LEADERS_SHOWN = 10
LINKED_R2 = 0.05


def search(
    genotypes: Any,
    *,
    status: Any = None,
    covariates: Any = None,
    ignore: Iterable[str] = (),
    snps: AnyPath | Iterable[str] | None = None,
    model: Iterable[str] | None = None,
    min_order: int = 1,
    max_order: int = 3,
    folds: int | Sequence[Any] = 10,
    top: int = 20,
    threshold: float | Auto = "auto",
    tie: str = "affected",
    empty: str = "as-tie",
    missing: str = "level",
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
    """Score every combination of SNPs by cross-validated MDR. The defaults are Java MDR's, but for the highest order.

    Args:
        genotypes: MDR text, PLINK .bed, .ped or .raw, VCF, a DataFrame, or an array of samples x SNPs.
        status: By default the last column, or PLINK's phenotype. Else a column's name, a file or Series that is joined
            by ID, or a value for each row. Of two values the larger is the case; more make a quantitative trait.
        covariates: Names of columns, or a file or DataFrame that is joined by ID. Cells are then scored by residuals.
        ignore: Columns to leave out.
        snps: Search only these: a list, or a file that lists them.
        model: Score only this one combination.
        min_order: The fewest SNPs in a combination.
        max_order: The most, up to 4.
        folds: How many, 1 for no cross-validation; or each sample's fold.
        top: How many models of each order to list.
        threshold: The ratio of cases to controls above which a cell is high risk. "auto" is the study's own.
        tie: A cell exactly on the threshold is "affected" (high risk), "unaffected" or "unassigned".
        empty: The same choices for a cell without training samples. "as-tie" follows ``tie``, as Java MDR does.
        missing: A missing call is one more "level"; or "drop" its sample from that combination, "impute" the commonest
            genotype, or use only "complete" samples.
        matched: Neighbouring rows are a case and its control, and stay together.
        t_test: For a quantitative trait: "pooled", or "welch" as in Java MDR.
        permutations: How often to repeat the whole search on shuffled data, for a p-value.
        permutation_test: Shuffle "status", which tests for any association; or each SNP within cases and within
            controls ("explicit"), which tests for interaction. "explicit-java" draws as Java MDR does, more slowly.
        min_maf: Drop SNPs whose rarer allele is less frequent than this.
        min_call_rate: Drop SNPs that are called in less than this share of the samples.
        max_r2: Drop a SNP whose r squared with an earlier one exceeds this.
        ld_window: How many columns back ``max_r2`` looks.
        keep: Search only this many SNPs, the best by ``snp_filter``.
        snp_filter: "multisurf", "multisurf*", "surf", "surf*" or "relieff".
        neighbours: For ReliefF.
        turf: Reach ``keep`` by dropping the worst tenth and scoring again.
        device: "auto", "cpu", "gpu" or "gpu:N".
        threads: CPU threads; by default, all that this process may use.
        seed: Of the folds and the permutations; it gives the same ones as in Java MDR.
        progress: True for a bar, False for none, or a function that gets updates and may raise ``gpubio.Cancelled``.
        allow_long: Run even if the estimate is over an hour.
        client: A Dask client, or its scheduler's address. ``device`` and ``threads`` are then the workers'.
        checkpoint: A folder that keeps finished pieces, so that the same call resumes a job that was killed.
    """
    given, has_own_folds = dict(locals()), isinstance(folds, Iterable) and not isinstance(folds, str)
    forced = None if model is None else list(dict.fromkeys(names_of("model", model, joined=True)))
    if forced is not None:
        given["min_order"] = given["max_order"] = checks.whole_number("model's size", len(forced), 1, HIGHEST_ORDER)
    options = Options.checked(given | ({"folds": 2} if has_own_folds else {}))
    seed = checks.whole_number("seed", seed or 0, -(2**53), 2**53)

    with Job.spreading(device, threads, progress, client, checkpoint) as job:
        with job.stage("read"):
            read = read_genotypes(job.threads, genotypes, status=status, covariates=covariates, ignore=ignore)
        with job.stage("clean and filter"):
            data, inputs, notes = _chosen_snps(read, snps, forced)
            cleaned = cleaning.clean(job, data, options)
            data, notes = cleaned.genotypes, [*read.notes, *notes, *cleaned.notes]
            own_folds = fold_numbers(folds, read, cleaned.samples, options.matched) if has_own_folds else None
            options = options.fitted_to(len(data.snps), own_folds)
            sizing.admit(*job.capacity, data, options, bool(cleaned.missing.any()), allow_long)
            outcome = outcome_of(data, options, seed, own_folds)
        issue_warnings(notes)
        warned, sha256 = len(notes), None if "genotypes" in inputs else sha256_later(read.packed)

        spread = job.spread and SpreadSearch(job.spread, data, outcome, options, seed, has_own_folds)
        searched, missing_calls, verdicts = _filtered(job, cleaned, options, notes)
        with job.stage("bit planes"):
            problem = prepare(job, searched, outcome, options, missing_calls)
            notes += _advice(problem, options, len(data.trait))
            planes = observed_planes(job, problem)
        findings = []
        for order in options.orders:
            with job.stage(f"order {order}"):
                board = _LeaderBoard(job, searched, order)
                if spread:
                    spread.share(searched, missing_calls)
                    leaders = spread.leaders(board.combinations, functools.partial(board, None))
                    findings.append(findings_of(job, problem, planes, board.combinations, leaders))
                else:
                    findings.append(search_order(job, problem, planes, order, options.top, board))
        del planes

        with job.stage("tables"):
            score = problem.study.rule.score
            found = tables.search_tables(
                searched, findings, score, whole=data.covariates is None or data.is_quantitative
            )
            statistic = f"{'cv_testing' if options.folds > 1 else 'overall'}_{tables.unit_of(score)}"
            found |= {"null": tables.null_table([], statistic), "snps": verdicts}
            kept = storage.excerpt(searched, _listed_snps(findings))
            if sha256 is not None:
                inputs["genotypes"] = {"name": read.name, "sha256": sha256.result()}
        facts = {
            "combinations": sizing.combinations(data, options),
            "pairs_before_relief": math.comb(len(data.snps), 2),
            "is_quantitative": data.is_quantitative,
            "kept_snps": list(kept.snps),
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
            return Models(Run.of(job, analysis="epistasis", **about), dict(found), kept, outcome.fold)

        if options.permutations:
            job.show_early("models", result(permutations=0))
            with job.stage("permutations"):
                if spread:
                    spread.share(data, cleaned.missing)
                    batches = spread.null_models()
                else:
                    problem = problem if searched is data else prepare(job, data, outcome, options, cleaned.missing)
                    shuffles, repeats = (
                        Shuffles(problem, outcome, options, seed, has_own_folds),
                        range(options.permutations),
                    )
                    batches = significance.null_models(job, data, outcome, problem, options, shuffles, repeats)
                null = _null_table(job, batches, statistic)
                p_values = significance.p_values(found["summary"][statistic], null[statistic])
                found |= {"null": null, "summary": found["summary"] | {"p_value": p_values}}
                facts["cutoffs"] = significance.cutoffs(null[statistic])
                notes += _linkage_warning(searched, findings) if options.permutation_test != "status" else []
        models = result()
    issue_warnings(notes[warned:])
    return models


def _chosen_snps(data: Genotypes, snps: Any, forced: list[str] | None) -> tuple[Genotypes, dict[str, Any], list[str]]:
    inputs = {role: dict(about) for role, about in data.inputs.items()}
    if forced is not None:
        return cleaning.restrict(data, forced, must_exist=True)[0], inputs, []
    if snps is None:
        return data, inputs, []
    names, inputs["snps"] = name_list("snps", snps, data.snps)
    data, notes = cleaning.restrict(data, names, must_exist=False)
    return data, inputs, notes


def _filtered(
    job: Job, cleaned: cleaning.Cleaned, options: Options, notes: list[str]
) -> tuple[Genotypes, np.ndarray, Any]:
    """What the Relief filter leaves, its missing calls, and the table of SNPs."""
    data, verdicts = cleaned.genotypes, cleaned.verdicts
    if not options.filters(len(data.snps)):
        return (
            data,
            cleaned.missing,
            dict.fromkeys(("snp", "status"), np.empty(0, object)) if verdicts is None else verdicts,
        )
    with job.stage(options.snp_filter):
        scores, ranking = relief_filter(job, data, options)
    verdicts = pd.DataFrame({"snp": list(data.snps), "status": cleaning.SEARCHED}) if verdicts is None else verdicts
    rows, kept = np.flatnonzero(verdicts["status"] == cleaning.SEARCHED), np.sort(ranking[: options.keep])
    verdicts.loc[rows, "relief_score"], verdicts.loc[rows[ranking], "relief_rank"] = scores, np.arange(len(rows)) + 1
    verdicts.loc[rows[ranking[options.keep :]], "status"] = "filtered out"
    notes.append(
        "The filter saw every sample's trait, so CV testing is too high. A permutation p-value allows for that."
    )
    return data.take_snps(kept), cleaned.missing[:, kept], verdicts


def _advice(problem: Problem, options: Options, samples: int) -> list[str]:
    notes, cells = [], sizing.check_cells(problem.study.most_levels, options.max_order)
    if cells > samples:
        notes.append(
            warning(f"Order {options.max_order} has up to {cells:,} cells for {samples:,} samples, so it will overfit.")
        )
    if options.folds == 1 and len(options.orders) > 1:
        notes.append("Without folds a higher order always fits better, so orders cannot be compared.")
    return notes


class _LeaderBoard:
    def __init__(self, job: Job, genotypes: Genotypes, order: int) -> None:
        self._job, self._shown_at = job, time.monotonic()
        self.combinations = Combinations(len(genotypes.snps), order)
        self._names = functools.partial(model_names, genotypes, self.combinations)

    def __call__(self, fraction: float | None, leaders: Leaders) -> None:
        self._job.report(fraction)
        if time.monotonic() - self._shown_at > SECONDS_BETWEEN_LEADER_BOARDS:
            names, scores = self._names(leaders.top_keys[:LEADERS_SHOWN]), leaders.top_scores[:LEADERS_SHOWN]
            self._job.show_early("leaders", pd.DataFrame({"snps": names, "training": scores}))
            self._shown_at = time.monotonic()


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
    from gpubio.epistasis.linkage import linked_pairs

    for found in findings:
        pairs = linked_pairs(data.take_snps(found.combinations.members(found.choice.key)[0]))
        for first, second, r2 in pairs[pairs["r2"] > LINKED_R2].itertuples(index=False):
            text = f"{first} and {second} are linked (r squared {r2:.2f}). The explicit test breaks linkage too"
            return [warning(f"{text}, so its p may reflect that. Prune with max_r2.")]
    return []
