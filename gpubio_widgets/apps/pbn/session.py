"""Reading a network once, sizing the work on it, and running that. Runs on the worker thread."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from gpubio import InputError, pbn
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.progress import Progress, Update
from gpubio_widgets.apps.pbn import wiring
from gpubio_widgets.shell.cluster import Placement

EXAMPLE_READOUTS = {"cell_cycle": "CycB", "leukemia": "Apoptosis"}
EDITED = " (edited)"
MOST_NODES_SOLVED = 12


@dataclass(frozen=True, eq=False)
class Request:
    """The controls at one moment."""

    source: Any
    source_key: object
    source_code: str
    readout: str
    options: dict[str, Any]
    placement: Placement


@dataclass(frozen=True)
class Call:
    """One call of an analysis. Two that are equal give the same result."""

    analysis: Callable[..., pbn.Result]
    model: pbn.Model
    model_code: str
    options: dict[str, Any]
    placement: Placement = field(compare=False)

    def __call__(self, progress: Progress) -> pbn.Result:
        options = self.options | self.placement.keywords() if self._can_spread else self._options_here
        return self.analysis(self.model, **options, progress=progress)

    def exactly(self, progress: Progress) -> pbn.Result:
        return self.analysis(self.model, **self._options_here, method="exact", progress=progress)

    @property
    def shown_options(self) -> dict[str, Any]:
        return self.options | self.placement.shown_keywords() if self._can_spread else self._options_here

    @property
    def _can_spread(self) -> bool:
        return "client" in (self.analysis.__kwdefaults__ or ())

    @property
    def _options_here(self) -> dict[str, Any]:
        return {
            name: self.placement.device_here(value) if name == "device" else value
            for name, value in self.options.items()
        }


@dataclass(frozen=True, eq=False)
class Plan:
    request: Request
    model: pbn.Model
    readout: str
    queries: list[str] | None
    clamps: dict[str, int]
    """With the inputs that the file fixes."""
    diagram: wiring.Diagram
    estimate: Estimate
    screen_estimate: Estimate

    @property
    def size(self) -> str:
        return self.request.placement.describe(self.estimate)

    @property
    def screened_nodes(self) -> int:
        return len(self.model.nodes) - len(self.request.options["clamp"] or {})

    @property
    def free_nodes(self) -> int:
        return len(self.model.nodes) - len(self.clamps)

    @property
    def steady_state(self) -> Call:
        return self.call(pbn.steady_state, queries=self.queries)

    def call(self, analysis: Callable[..., pbn.Result], **own: Any) -> Call:
        """With those of the sidebar's options that the analysis takes."""
        shared = {
            name: value for name, value in self.request.options.items() if name in (analysis.__kwdefaults__ or ())
        }
        placement = self.request.placement.within("screen") if analysis is pbn.screen else self.request.placement
        return Call(analysis, self.model, self.request.source_code, own | shared, placement)

    def includes(self, call: Call) -> bool:
        """Whether the call was made of this network with the sidebar as it now stands."""
        return call == self.call(call.analysis, **call.options)


class Session:
    def __init__(self) -> None:
        self._last: Plan | None = None

    def plan(self, request: Request, progress: Progress) -> Plan:
        last = self._last if self._last and self._last.request.source_key == request.source_key else None
        model = last.model if last else pbn.read_model(request.source)
        readout = request.readout or _usual_readout(model)
        queries = None if readout in model.nodes else [*model.nodes, readout]
        options = request.options | {"device": request.placement.device_here(request.options["device"])}
        steady = pbn.plan(model, queries=queries, **options)
        estimate = screen = steady.estimate(progress=progress)
        if len(options["clamp"] or {}) < len(model.nodes):
            screen = pbn.plan_screen(model, queries=readout, **options).estimate(progress=progress)
        if last and (last.readout == readout or len(model.nodes) <= wiring.MOST_NODES):
            diagram = last.diagram
        else:
            diagram = wiring.lay_out(model, [model.nodes.index(node) for node in model.nodes_in(readout)])
        clamps = steady.clamps
        self._last = Plan(request, model, readout, queries, clamps, diagram, estimate, screen)
        return self._last


def _usual_readout(model: pbn.Model) -> str:
    if (known := EXAMPLE_READOUTS.get(model.name.removesuffix(EDITED), "")) in model.nodes:
        return known
    inputs = set(model.inputs)
    return next((node for node in reversed(model.nodes) if node not in inputs), model.nodes[-1])


class Sampling:
    """A steady state under way. The loop reads what the worker has found so far."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.exact: pd.Series | None = None
        self.first_round: pd.DataFrame | None = None
        self.table: pd.DataFrame | None = None
        self.result: pbn.Result | None = None

    def run(self, progress: Callable[[Update], None]) -> "Sampling":
        def watch(update: Update) -> None:
            if (table := update.early_results.get("table")) is not None:
                self.first_round = table if self.first_round is None else self.first_round
                self.table = table
            progress(update)

        if self.plan.free_nodes <= MOST_NODES_SOLVED:
            try:
                self.exact = self.plan.steady_state.exactly(progress).table["probability"]
            except InputError:  # sampling may still work where the solver gives up
                self.exact = None
        self.result = self.plan.steady_state(watch)
        self.table = self.result.table
        return self
