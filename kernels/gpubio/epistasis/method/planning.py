"""From a study as it was read to what will be searched. The function and the app's estimate both start here."""

from dataclasses import dataclass
from typing import Any

from gpubio.epistasis.data.genotypes import Genotypes
from gpubio.epistasis.method import quality_control
from gpubio.epistasis.method.cross_validation import fold_numbers, outcome_of
from gpubio.epistasis.method.preparation import Task
from gpubio.epistasis.options import Options
from gpubio.runtime.files.names import name_list
from gpubio.runtime.jobs.job import Job


@dataclass(frozen=True)
class Plan:
    task: Task
    """From before the Relief filter."""
    cleaned: quality_control.Cleaned
    seed: int
    has_own_folds: bool
    inputs: dict[str, Any]
    notes: list[str]


def plan_search(
    job: Job, read: Genotypes, options: Options, seed: int, snps: Any, forced: list[str] | None, own_folds: Any
) -> Plan:
    """``snps``, ``forced`` and ``own_folds`` are the user's, or None."""
    data = read
    notes = list[str]()
    inputs: dict[str, Any] = {role: dict(about) for role, about in read.inputs.items()}
    if forced is not None:
        data = quality_control.restrict(read, forced, must_exist=True)[0]
    elif snps is not None:
        names, inputs["snps"] = name_list("snps", snps, read.snps)
        data, notes = quality_control.restrict(read, names, must_exist=False)
    cleaned = quality_control.clean(job, data, options, seed)
    folds = None if own_folds is None else fold_numbers(own_folds, read, cleaned.samples, options.matched)
    options = options.fitted_to(len(cleaned.genotypes.snps), folds)
    task = Task(cleaned.genotypes, outcome_of(cleaned.genotypes, options, seed, folds), options, cleaned.missing)
    return Plan(task, cleaned, seed, folds is not None, inputs, [*read.notes, *notes, *cleaned.notes])
