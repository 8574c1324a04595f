"""Reading a study once, sizing a search of it, and running that. Runs on the worker thread."""

from dataclasses import dataclass
from typing import Any

from gpubio import epistasis
from gpubio.epistasis import sizing
from gpubio.epistasis.data.genotypes import Genotypes
from gpubio.epistasis.method.planning import plan_search
from gpubio.epistasis.method.preparation import count_missing
from gpubio.epistasis.options import HIGHEST_ORDER, Options
from gpubio.epistasis.reading import read_genotypes
from gpubio.runtime import checks
from gpubio.runtime.jobs.job import Job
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
    genotypes: Genotypes
    missing_calls: int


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
        given = (epistasis.search.__kwdefaults__ or {}) | request.options
        with Job(request.placement.device_here(given["device"]), given["threads"], progress) as job:
            study = self._read(job, request)
            if given["model"]:
                size = checks.whole_number("model's size", len(set(given["model"])), 1, HIGHEST_ORDER)
                given |= {"min_order": size, "max_order": size}
            choices = request.snps, given["model"], request.own_folds
            with job.stage("clean and filter"):
                planned = plan_search(job, study.genotypes, Options.checked(given), given["seed"], *choices)
            with job.stage("timing a trial"):
                estimate = sizing.estimate(job, planned)
            advice = sizing.advise(job, planned.task, estimate) if estimate.seconds > sizing.ADVISED_SECONDS else ""
        return Plan(request, study, sizing.combinations(planned.task), estimate, advice)

    def _read(self, job: Job, request: Request) -> Study:
        if self._study is None or self._study.key != request.study_key:
            with job.stage("genotypes"):
                data = read_genotypes(job.threads, request.genotypes, **request.reading)
                self._study = Study(request.study_key, data, int(count_missing(job, data).sum()))
        return self._study


def search(plan: Plan, progress: Progress) -> epistasis.Models:
    request = plan.request
    options = request.options | ({} if request.own_folds is None else {"folds": request.own_folds})
    options |= request.placement.keywords()
    return epistasis.search(plan.study.genotypes, snps=request.snps, **options, progress=progress)
