"""What the app has computed, and the least work that brings it up to date. Runs on the worker thread."""

import dataclasses
import functools
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from gpubio import InputError, coexpression
from gpubio.coexpression import api, sizing
from gpubio.coexpression.options import CutOptions, DataOptions, WiringOptions, checked
from gpubio.coexpression.reading.orientation import oriented
from gpubio.coexpression.reading.traits import read_traits
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.progress import Progress

CUT = {field.name for field in dataclasses.fields(CutOptions)}
WIRING = {field.name for field in dataclasses.fields(WiringOptions)}


@dataclass(frozen=True)
class Request:
    """The controls at one moment."""

    expression: Any
    traits: Any
    genes: Any
    reading: dict[str, Any]
    options: dict[str, Any]
    expression_key: object
    other_keys: object
    """These change when the files do."""
    code: str

    @property
    def table_key(self) -> object:
        return self.expression_key, self.reading

    def changes_from(self, other: "Request | None") -> set[str]:
        if other is None or (self.table_key, self.other_keys) != (other.table_key, other.other_keys):
            return {"data"}
        return {name for name, value in self.options.items() if other.options.get(name) != value} - {"allow_long"}


@dataclass(frozen=True)
class Table:
    key: object
    """The same for the same genes and samples."""
    expression: coexpression.Expression
    transform: str
    sample_tree: pd.DataFrame | None


@dataclass(frozen=True)
class Plan:
    table: Table
    estimate: Estimate | InputError
    """A table that is refused is still shown, since leaving a sample out may be the remedy."""


class _Timing(NamedTuple):
    key: object
    work: sizing.Work
    seconds: float


@dataclass(frozen=True)
class Result:
    request: Request
    network: coexpression.Network
    redone: str
    seconds: float


class Session:
    def __init__(self) -> None:
        self._read: tuple[object, coexpression.Expression] | None = None
        self._table: Table | None = None
        self._traits_key: object = None
        self._timing: _Timing | None = None
        self._result: Result | None = None

    def plan(self, request: Request, progress: Progress) -> Plan:
        table = self._table_for(request)
        try:
            return Plan(table, self._estimate(request, table, progress))
        except InputError as refusal:
            return Plan(table, InputError(*refusal.args))  # without its traceback, which holds the values

    def update(self, request: Request, progress: Progress) -> Result:
        before = self._result
        started = time.perf_counter()
        changes = request.changes_from(before.request if before else None)

        def changed(names: set[str]) -> dict[str, Any]:
            return {name: request.options[name] for name in changes & names}

        if before is None or not changes or changes - CUT - WIRING:
            data = self._table_for(request).expression
            self._release_matrices()
            inputs = {"traits": request.traits, "genes": request.genes}
            network = coexpression.build(data, **inputs, **request.options, progress=progress)
            redone = "Built"
        else:
            network = before.network
            redone = "Cut again"
            if changes & WIRING:
                network = network.rewire(**changed(WIRING), progress=progress)
                redone = "Wired again"
            if changes & CUT:
                network = network.recut(**changed(CUT), progress=progress)
        self._result = Result(request, network, redone, time.perf_counter() - started)
        return self._result

    def _table_for(self, request: Request) -> Table:
        if self._read is None or self._read[0] != request.table_key:
            self._read = request.table_key, coexpression.read_expression(request.expression, **request.reading)
            self._traits_key = None
            self._release_matrices()
        table = self._table
        transform = request.options["transform"]
        if table is None or table.transform != transform or self._traits_key != request.other_keys:
            data = oriented(self._read[1], None if request.traits is None else read_traits(request.traits))
            key = request.table_key, data.samples
            if table is None or (table.key, table.transform) != (key, transform):
                table = Table(key, data, transform, _sample_tree(data, transform))
            self._table = table
            self._traits_key = request.other_keys
        return table

    def _estimate(self, request: Request, table: Table, progress: Progress) -> Estimate:
        """The trial is repeated only for other data, or another way to correlate them."""
        options = (coexpression.build.__kwdefaults__ or {}) | request.options
        data = table.expression
        data_options = checked(DataOptions, options)
        excluded = set(options["exclude_samples"]) & set(data.samples)
        key = table.key, request.other_keys, data_options, options["device"]
        with Job(options["device"], None, progress) as job:
            if self._timing is None or self._timing.key != key:
                study, _ = api.prepare(job, data, data_options, request.traits, request.genes, excluded)
                later_options = checked(WiringOptions, options), checked(CutOptions, options)
                analyse = functools.partial(api.rehearse, study, *later_options)
                self._timing = _Timing(key, study.work, sizing.timed_estimate(job, study.work, analyse).seconds)
            work = dataclasses.replace(self._timing.work, samples=len(data.samples) - len(excluded))
            return dataclasses.replace(sizing.rough_estimate(job, work), seconds=self._timing.seconds)

    def _release_matrices(self) -> None:
        if self._result is not None:
            self._result.network.release()


def _sample_tree(data: coexpression.Expression, transform: str) -> pd.DataFrame | None:
    if not 2 <= len(data.samples) <= api.MOST_SAMPLES // 5:  # drawn as leaves, more could not be told apart
        return None
    try:
        return coexpression.sample_tree(data, transform=transform)
    except InputError:  # as for an empty library, which the user needs the tree to leave out
        return coexpression.sample_tree(data, transform="none")
