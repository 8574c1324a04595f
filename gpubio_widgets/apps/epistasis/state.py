"""Reading a study once, sizing a search of it, and running that. Runs on the worker thread."""

from dataclasses import dataclass
from typing import Any

from gpubio import epistasis
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.progress import Progress
from gpubio_widgets.shell.cluster import Placement


@dataclass(frozen=True, eq=False)
class Request:
    """The controls at one moment."""

    genotypes: Any
    reading: dict[str, Any]
    snps: Any
    own_folds: Any
    options: dict[str, Any]
    study_key: object
    snps_key: object
    """These change when the files do."""
    code: dict[str, str]
    """The inputs as Python, by keyword."""
    placement: Placement

    def asks_the_same_as(self, other: "Request") -> bool:
        mine, theirs = ((r.study_key, r.snps_key, r.options | {"allow_long": None}) for r in (self, other))
        return mine == theirs


@dataclass(frozen=True, eq=False)
class Study:
    key: object
    genotypes: epistasis.Study
    facts: Any


@dataclass(frozen=True, eq=False)
class Plan:
    request: Request
    study: Study
    combinations: dict[int, int]
    """By order."""
    estimate: Estimate
    advice: str

    @property
    def size(self) -> str:
        return self.request.placement.describe(self.estimate)


class Session:
    def __init__(self) -> None:
        self._study: Study | None = None

    def plan(self, request: Request, progress: Progress) -> Plan:
        if self._study is None or self._study.key != request.study_key:
            data = epistasis.read_study(request.genotypes, **request.reading, progress=progress)
            self._study = Study(request.study_key, data, data.describe())
        options = request.options | ({} if request.own_folds is None else {"folds": request.own_folds})
        options["device"] = request.placement.device_here(options["device"])
        planned = epistasis.plan(self._study.genotypes, snps=request.snps, **options, progress=progress)
        estimate = planned.estimate(progress=progress)
        return Plan(request, self._study, planned.combinations, estimate, planned.advice(estimate))


def search(plan: Plan, progress: Progress) -> epistasis.Models:
    request = plan.request
    options = request.options | ({} if request.own_folds is None else {"folds": request.own_folds})
    options |= request.placement.keywords()
    return epistasis.search(plan.study.genotypes, snps=request.snps, **options, progress=progress)
