"""Reading the profiles once, sizing a search with them, and running that. Runs on the worker thread."""

import dataclasses
import time
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gpubio import hmmsearch
from gpubio.hmmsearch import Profiles
from gpubio.hmmsearch.options import Thresholds
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.progress import Progress
from gpubio_widgets.shell.cluster import Placement

THRESHOLDS = [field.name for field in dataclasses.fields(Thresholds)]


@dataclass(frozen=True, eq=False)
class Request:
    """The controls at one moment."""

    profiles: Any
    targets: Any
    build: bool
    """Whether ``profiles`` is an alignment to build one from."""
    options: dict[str, Any]
    profiles_key: object
    targets_key: object
    """These change when the files do."""
    code: dict[str, str]
    """The two inputs as Python."""
    examples: list[str]
    """Those of them that are the example's."""
    placement: Placement

    @property
    def thresholds(self) -> dict[str, Any]:
        return {name: self.options[name] for name in THRESHOLDS}

    def has_inputs_of(self, other: "Request") -> bool:
        return (self.profiles_key, self.targets_key) == (other.profiles_key, other.targets_key)

    def has_search_of(self, other: "Request") -> bool:
        ignored = dict.fromkeys([*THRESHOLDS, "allow_long"])
        return self.has_inputs_of(other) and self.options | ignored == other.options | ignored


@dataclass(frozen=True, eq=False)
class Plan:
    request: Request
    profiles: Profiles
    targets_name: str
    estimate: Estimate

    @property
    def size(self) -> str:
        return self.request.placement.describe(self.estimate)


class Result:
    """A search's hits, with the tables that would be slow to make on the loop."""

    def __init__(self, plan: Plan, hits: hmmsearch.Hits, seconds: float) -> None:
        self.plan = plan
        self.options = plan.request.options
        self.hits = hits
        self.seconds = seconds
        self.table = hits.table
        self.domains = hits.domains
        self.funnel = hits.funnel
        self.Z: float = hits.run.findings["Z"]
        self.resolved = hits.by_protein()
        self.proteins = _proteins(self.resolved)


class Session:
    def __init__(self) -> None:
        self._read: tuple[object, Profiles] | None = None
        self._latest: Plan | None = None

    def plan(self, request: Request, progress: Progress) -> Plan:
        options = request.options
        if self._read is None or self._read[0] != request.profiles_key:
            source = hmmsearch.build_profile(request.profiles) if request.build else request.profiles
            self._read = request.profiles_key, hmmsearch.read_profiles(source)
        here = options | {"device": request.placement.device_here(options["device"])}
        plan = hmmsearch.plan(self._read[1], request.targets, **here, progress=progress)
        if self._latest and request.has_search_of(self._latest.request):
            return dataclasses.replace(self._latest, request=request)
        self._latest = Plan(request, plan.profiles, plan.targets_name, plan.estimate(progress=progress))
        return self._latest


def search(plan: Plan, progress: Progress) -> Result:
    request = plan.request
    started = time.perf_counter()
    options = request.options | request.placement.keywords()
    hits = hmmsearch.search(plan.profiles, request.targets, **options, progress=progress)
    return Result(plan, hits, time.perf_counter() - started)


def with_thresholds(result: Result, plan: Plan) -> Result:
    return Result(plan, result.hits.with_thresholds(**plan.request.thresholds), result.seconds)


def _proteins(resolved: pd.DataFrame) -> pd.DataFrame:
    """A row a protein: the commonest architectures first, and within each the highest scores."""
    scores = resolved.groupby("target_index")["score"].transform("sum")
    proteins = resolved.assign(score=scores)[resolved["domain"] == 1]
    proteins = proteins.assign(alike=proteins.groupby("architecture")["score"].transform("size"))
    proteins = proteins.sort_values(["alike", "architecture", "score"], ascending=[False, True, False])
    return proteins[["target", "target_index", "target_length", "architecture", "alike", "description"]]
