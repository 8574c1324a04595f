"""What the app has computed, and the least work that brings it up to date. Runs on the worker thread."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from gpubio import InputError, coexpression
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.progress import Progress

CUT = set(coexpression.Network.recut.__kwdefaults__ or ()) - {"progress"}
WIRING = set(coexpression.Network.rewire.__kwdefaults__ or ()) - {"progress"}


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
    estimate: Estimate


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
            data = coexpression.read_expression(self._read[1], traits=request.traits)
            key = request.table_key, data.samples
            if table is None or (table.key, table.transform) != (key, transform):
                table = Table(key, data, transform, _sample_tree(data, transform))
            self._table = table
            self._traits_key = request.other_keys
        return table

    def _estimate(self, request: Request, table: Table, progress: Progress) -> Estimate:
        """The trial is repeated only for other data, or another way to correlate them."""
        excluded = set(request.options["exclude_samples"]) & set(table.expression.samples)
        options = request.options | {"exclude_samples": excluded}
        key = table.key, request.other_keys, {name: options[name] for name in options.keys() - CUT - WIRING}
        if self._timing is None or self._timing.key != key:
            plan = coexpression.plan(
                table.expression, traits=request.traits, genes=request.genes, progress=progress, **options
            )
            self._timing = _Timing(key, plan.estimate(progress=progress))
        return self._timing.estimate

    def _release_matrices(self) -> None:
        if self._result is not None:
            self._result.network.release()


def _sample_tree(data: coexpression.Expression, transform: str) -> pd.DataFrame | None:
    if not 2 <= len(data.samples) <= 2000:  # drawn as leaves, more could not be told apart
        return None
    try:
        return coexpression.sample_tree(data, transform=transform)
    except InputError:  # as for an empty library, which the user needs the tree to leave out
        return coexpression.sample_tree(data, transform="none")
