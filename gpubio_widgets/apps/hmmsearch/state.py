"""How the profile search app reads its profiles, searches, and applies new thresholds without searching again."""

from typing import Any, NamedTuple

from gpubio import InputError, hmmsearch
from gpubio.hmmsearch import Hits, Profiles
from gpubio_widgets.plots.hmmsearch.proteins import proteins_of
from gpubio_widgets.shell import Code, Kept, Outcome, Planned, Progress, Request, State, Summary, counted, python_call

DEFAULTS: dict[str, Any] = hmmsearch.search.__kwdefaults__ or {}
THRESHOLDS = tuple(Hits.with_thresholds.__kwdefaults__ or ())


class ReadProfiles(NamedTuple):
    profiles: Profiles
    were_built: bool
    """Whether they were made from an alignment."""


class HmmsearchState(State[Hits]):
    cheap_options = THRESHOLDS
    press_run = "Press Run to search."

    def __init__(self) -> None:
        super().__init__()
        self._read: Kept[Profiles] = Kept()
        self._built: Kept[Profiles] = Kept()

    @property
    def hits(self) -> Hits:
        """The result, for a tab that is drawn only while there is one."""
        assert self.result is not None
        return self.result

    def read(self, request: Request, progress: Progress) -> ReadProfiles:
        """The targets' format is checked here too, so that a mistyped path does not cost the result on screen."""
        data = self._read_profiles(request)
        hmmsearch.plan(data.profiles, request.data["targets"].value, device="cpu", progress=progress)
        return data

    def _read_profiles(self, request: Request) -> ReadProfiles:
        """A file of profiles is never built, since the box may be ticked before the alignment is given."""
        source = request.data["profiles"]
        try:
            return ReadProfiles(self._read.get(source, lambda: hmmsearch.read_profiles(source.value)), False)
        except InputError:
            if not request.reading["build"]:
                raise
        built = self._built.get(source, lambda: hmmsearch.read_profiles(hmmsearch.build_profile(source.value)))
        return ReadProfiles(built, True)

    def plan(self, request: Request, data: ReadProfiles, progress: Progress) -> hmmsearch.Plan:
        targets = request.data["targets"].value
        return hmmsearch.plan(data.profiles, targets, **request.keywords(hmmsearch.plan), progress=progress)

    def run(self, planned: Planned, progress: Progress) -> Hits:
        return _with_its_tables(planned.plan.run(progress=progress))

    def adjust(self, outcome: Outcome[Hits], request: Request, progress: Progress) -> Hits:
        options = options_of(request)
        return _with_its_tables(outcome.result.with_thresholds(**{name: options[name] for name in THRESHOLDS}))

    def describe_plan(self, planned: Planned) -> Summary:
        plan = planned.plan
        is_example = planned.request.data["targets"].is_example
        targets = "the proteome of Anaerococcus provencensis" if is_example else plan.targets_name
        return Summary(f"{counted(len(plan.profiles), 'profile')} against {targets}", notes=plan.notes)

    def describe_outcome(self, outcome: Outcome[Hits]) -> Summary:
        return self.summary_of(outcome.result, "Updated in" if outcome.is_adjusted else "Searched in", outcome.seconds)

    def python(self, outcome: Outcome[Hits]) -> str:
        request = outcome.request
        profiles = request.data["profiles"].code
        if outcome.planned.data.were_built:
            profiles = f"hmmsearch.build_profile({profiles})"
        data = (Code(profiles), request.data["targets"])
        keywords = request.shown_keywords(hmmsearch.search)
        call = python_call("hits = hmmsearch.search", hmmsearch.search, *data, **keywords)
        return f"from gpubio import hmmsearch\n\n{call}"


def options_of(request: Request) -> dict[str, Any]:
    """Every option of the search. A control that is hidden stands for its default."""
    return {**DEFAULTS, **request.options}


def _with_its_tables(hits: Hits) -> Hits:
    """Make the tables on the worker. They are kept, and for a large search they would hold up the page."""
    _ = hits.table, hits.domains, hits.funnel, proteins_of(hits)
    return hits
