"""What an app has read, planned and computed. Each app derives its own state from this, and its tabs draw from it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from gpubio import InputError
from gpubio.runtime.errors import duration
from gpubio.runtime.jobs.limits import Estimate
from gpubio_widgets.shell.request import Request
from gpubio_widgets.shell.runner import Progress

# Once there is a result, a control that is changed acts at once, unless that would take longer than this.
MAX_SECONDS_UNASKED = 10

Result = TypeVar("Result")
Value = TypeVar("Value")


class Summary(NamedTuple):
    """The lines above the tabs."""

    headline: str
    hints: Sequence[str] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Planned:
    """A request that has been read, checked and timed."""

    request: Request
    data: Any
    plan: Any
    estimate: Estimate | None


@dataclass(frozen=True, eq=False)
class Running:
    """A run that is under way."""

    request: Request
    planned: Planned
    early: dict[str, Any] = field(default_factory=dict)
    """The latest of each of the run's early results, by name."""


@dataclass(frozen=True, eq=False)
class Outcome(Generic[Result]):
    """A result, and what it was made from."""

    request: Request
    planned: Planned
    result: Result
    seconds: float
    is_adjusted: bool = False
    """Whether it was last changed by ``State.adjust``. If so, ``seconds`` is the time that this took."""
    is_partial: bool = False
    """Whether the run was cancelled, and this is what it had finished."""


class State(Generic[Result]):
    """The shell sets the attributes, on the loop. A subclass gives ``plan`` and ``python``, and overrides what differs.

    The methods that take ``progress`` run on the worker, and must touch no widget.
    """

    cheap_options: Collection[str] = ()
    """The options whose change ``adjust`` applies to the result at once, with no new run."""
    press_run = "Press Run."
    """What a tab says while there is no result."""

    def __init__(self) -> None:
        self.request: Request | None = None
        """What the controls ask for, or None while they hold something that makes no sense."""
        self.data: Any = None
        """What ``read`` last returned."""
        self.data_request: Request | None = None
        """The request for which ``data`` was read."""
        self.planned: Planned | None = None
        """The last request that could be planned on this data set. The controls may have moved on since."""
        self.running: Running | None = None
        self.outcome: Outcome[Result] | None = None

    def read(self, request: Request, progress: Progress) -> Any:
        """Read what is kept until ``request.data`` or ``request.reading`` changes. By default nothing is."""

    def plan(self, request: Request, data: Any, progress: Progress) -> Any:
        """Call the analysis' ``plan``, with the ``data`` that ``read`` returned."""
        raise NotImplementedError

    def estimate(self, request: Request, plan: Any, progress: Progress) -> Estimate | None:
        return plan.estimate(progress=progress)

    def run(self, planned: Planned, progress: Progress) -> Result:
        return planned.plan.run(progress=progress)

    def adjust(self, outcome: Outcome[Result], request: Request, progress: Progress) -> Result:
        """Bring a result into line with a request that differs from its own only in ``cheap_options``."""
        raise NotImplementedError

    def partial_result(self, running: Running) -> Result | None:
        """What stays on screen when a run is cancelled. By default the previous result does."""
        return None

    def may_run_unasked(self, planned: Planned) -> bool:
        """Whether a change of the controls starts a run. None does after Cancel, on a cluster or with a checkpoint."""
        is_quick = planned.estimate is not None and planned.estimate.seconds <= MAX_SECONDS_UNASKED
        return self.outcome is not None and is_quick

    def describe_plan(self, planned: Planned) -> Summary:
        """What a run would do. The shell adds the estimate and the advice to press Run."""
        return Summary(repr(planned.plan), notes=planned.plan.notes)

    def describe_outcome(self, outcome: Outcome[Result]) -> Summary:
        return self.summary_of(outcome.result, f"{'Updated' if outcome.is_adjusted else 'Done'} in", outcome.seconds)

    def python(self, outcome: Outcome[Result]) -> str:
        """The Python code that gives the same result."""
        raise NotImplementedError

    def python_without_outcome(self) -> str:
        """The code for what tabs have worked out for themselves, while there is no result."""
        return ""

    @staticmethod
    def summary_of(result: Any, done_in: str, seconds: float) -> Summary:
        """The usual summary of a gpubio result. ``done_in`` starts its sentence, as in "Searched in"."""
        device = result.run.device
        where = f"{done_in} {duration(seconds)} on the {device['kind'].upper()}: {device['reason']}."
        return Summary(repr(result), [where], result.run.notes)

    @property
    def result(self) -> Result | None:
        """The result on screen, even if it is out of date."""
        return None if self.outcome is None else self.outcome.result

    @property
    def early(self) -> Mapping[str, Any]:
        """The early results of the run under way, by name. It is empty between runs."""
        return {} if self.running is None else self.running.early

    @property
    def is_out_of_date(self) -> bool:
        """Whether the result on screen was made from anything other than what the controls now ask for."""
        return self.outcome is not None and not self.is_asked_for(self.outcome.request)

    def is_asked_for(self, request: Request) -> bool:
        return self.request is not None and not self.request.changes_from(request)

    def need_result(self) -> Result:
        """The result for a download. There must be one, and it must not be out of date."""
        if self.outcome is None:
            raise InputError(self.press_run)
        if self.is_out_of_date:
            raise InputError("The controls have changed since this result was made. Press Run, or put them back.")
        return self.outcome.result


class Kept(Generic[Value]):
    """One value that is slow to make, such as an index, kept for as long as it is asked for with the same key."""

    def __init__(self) -> None:
        self.value: Value | None = None
        self._key: object = None

    def has(self, key: object) -> bool:
        return self.value is not None and self._key == key

    def get(self, key: object, make: Callable[[], Value]) -> Value:
        if self.value is None or self._key != key:
            self.value = None  # two may not fit in memory
            self.value = make()
            self._key = key
        return self.value
