"""How the profile search app reads its profiles, searches, and applies new thresholds without searching again."""

import contextlib
import os
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from gpubio import InputError, hmmsearch
from gpubio.hmmsearch import Hits, Profiles
from gpubio_widgets.plots.hmmsearch.proteins import proteins_of
from gpubio_widgets.shell import Code, Kept, Outcome, Planned, Progress, Request, State, Summary, counted, python_call

DEFAULTS: dict[str, Any] = hmmsearch.search.__kwdefaults__ or {}
THRESHOLDS = tuple(Hits.with_thresholds.__kwdefaults__ or ())
PLANS: dict[str, Callable[..., hmmsearch.Plan]] = {
    "search": hmmsearch.plan,
    "scan": hmmsearch.plan_scan,
    "jackhmmer": hmmsearch.plan_jackhmmer,
}
MOST_SECONDS_AFTER_PASTING = 10


class Data(NamedTuple):
    profiles: Profiles
    """For jackhmmer, those of the first round."""
    were_built: bool
    """Whether they were made from an alignment."""
    proteins: Any
    """What the profiles are compared with: the targets, or in a scan the sequences."""


class HmmsearchState(State[Hits]):
    press_run = "Press Run to search."

    def __init__(self) -> None:
        super().__init__()
        self._read: Kept[Profiles] = Kept()
        self._built: Kept[Profiles] = Kept()
        self._targets: Kept[Any] = Kept()

    @property
    def program(self) -> str:
        """The name of the function for which the data were read."""
        return "search" if self.data_request is None else program_of(self.data_request)

    @property
    def cheap_options(self) -> Collection[str]:  # type: ignore[override]
        return () if self.program == "jackhmmer" else THRESHOLDS

    @property
    def hits(self) -> Hits:
        """The result, for a tab that is drawn only while there is one."""
        assert self.result is not None
        return self.result

    def read(self, request: Request, progress: Progress) -> Data:
        """The proteins' format is checked here too, so that a mistyped path does not cost the result on screen."""
        program = program_of(request)
        first, were_built = (None, False) if program == "jackhmmer" else self._read_profiles(request)
        if program == "scan":
            proteins = request.data["sequences"].value
        else:
            targets = request.data["targets"]
            proteins = self._targets.get(targets, lambda: _open_if_packed(targets.value))
        options = {name: value for name, value in request.reading.items() if name != "build"}
        first = first or request.data["sequences"].value
        plan = PLANS[program](first, proteins, **options, device="cpu", progress=progress)
        return Data(plan.profiles if program == "jackhmmer" else first, were_built, proteins)

    def _read_profiles(self, request: Request) -> tuple[Any, bool]:
        """A file of profiles is never built, since the box may be ticked before the alignment is given."""
        source = request.data["profiles"]
        try:
            return self._read.get(source, lambda: hmmsearch.read_profiles(source.value)), False
        except InputError:
            if not request.reading["build"]:
                raise
        return self._built.get(source, lambda: hmmsearch.read_profiles(hmmsearch.build_profile(source.value))), True

    def plan(self, request: Request, data: Data, progress: Progress) -> hmmsearch.Plan:
        program = program_of(request)
        first = request.data["sequences"].value if program == "jackhmmer" else data.profiles
        return PLANS[program](first, data.proteins, **request.keywords(PLANS[program]), progress=progress)

    def may_run_unasked(self, planned: Planned) -> bool:
        """A sequence that is pasted gets its answer at once, if that is quick."""
        is_quick = planned.estimate is not None and planned.estimate.seconds <= MOST_SECONDS_AFTER_PASTING
        return super().may_run_unasked(planned) or (is_quick and "sequences" in planned.request.data)

    def run(self, planned: Planned, progress: Progress) -> Hits:
        return _with_its_tables(planned.plan.run(progress=progress))

    def adjust(self, outcome: Outcome[Hits], request: Request, progress: Progress) -> Hits:
        options = options_of(request)
        return _with_its_tables(outcome.result.with_thresholds(**{name: options[name] for name in THRESHOLDS}))

    def describe_plan(self, planned: Planned) -> Summary:
        plan = planned.plan
        targets = planned.request.data.get("targets")
        name = "the proteome of Anaerococcus provencensis" if targets and targets.is_example else plan.targets_name
        noun = "sequence" if program_of(planned.request) == "jackhmmer" else "profile"
        return Summary(f"{counted(len(plan.profiles), noun)} against {name}", notes=plan.notes)

    def describe_outcome(self, outcome: Outcome[Hits]) -> Summary:
        return self.summary_of(outcome.result, "Updated in" if outcome.is_adjusted else "Searched in", outcome.seconds)

    def python(self, outcome: Outcome[Hits]) -> str:
        request = outcome.request
        program = program_of(request)
        data: list[Any] = [request.data[name] for name in ("profiles", "sequences", "targets") if name in request.data]
        if outcome.planned.data.were_built:
            data[0] = Code(f"hmmsearch.build_profile({data[0].code})")
        function = getattr(hmmsearch, program)
        call = python_call(f"hits = hmmsearch.{program}", function, *data, **request.shown_keywords(function))
        return f"from gpubio import hmmsearch\n\n{call}"


def program_of(request: Request) -> str:
    return request.data["program"].value


def _open_if_packed(targets: Any) -> Any:
    """An open database stays on the GPU between searches. The plan reports whatever is wrong with a file."""
    if isinstance(targets, str | os.PathLike) and os.path.isfile(os.path.expanduser(targets)):  # noqa: PTH111, PTH113
        with contextlib.suppress(InputError):
            return hmmsearch.open_packed(targets)
    return targets


def options_of(request: Request) -> dict[str, Any]:
    """Every option of the search. A control that is hidden stands for its default."""
    return {**DEFAULTS, **request.options}


def _with_its_tables(hits: Hits) -> Hits:
    """Make the tables on the worker. They are kept, and for a large search they would hold up the page."""
    _ = hits.table, hits.domains, hits.funnel, proteins_of(hits)
    return hits
