"""The profile-HMM search app: wires the sidebar to the session and the tabs."""

from typing import Any

import pandas as pd

from gpubio import InputError, hmmsearch
from gpubio.runtime.errors import counted
from gpubio.runtime.jobs.progress import Update
from gpubio_widgets.apps.hmmsearch import session, views
from gpubio_widgets.apps.hmmsearch.controls import Sidebar
from gpubio_widgets.apps.hmmsearch.export import export_view
from gpubio_widgets.apps.hmmsearch.missing_view import MissingView
from gpubio_widgets.apps.hmmsearch.session import Plan, Request, Result
from gpubio_widgets.apps.hmmsearch.shown import Shown
from gpubio_widgets.shell.app import CONTROLS_CHANGED, AnalysisApp

EXAMPLE_NAMES = {"profiles": "Example: 12 families", "targets": "Example: a proteome"}
EXAMPLE_NEAR_MISS = ("AAA_21", "938293.PRJEB85.HG003686_87")


class HmmsearchApp(AnalysisApp):
    """Find protein families with profile HMMs. It opens on 12 Pfam families and a bacterial proteome.

    ``profiles`` and ``targets`` are paths or objects, each in place of the example's, and ``options`` the controls'
    first values, all as for ``gpubio.hmmsearch.search``.
    ``client`` (a Dask client or a scheduler's address) and ``checkpoint`` are among the options.
    """

    def __init__(self, profiles: Any = None, targets: Any = None, **options: Any) -> None:
        super().__init__()
        self._session = session.Session()
        self._shown = Shown()
        self._sidebar = sidebar = Sidebar(self._runner, profiles, targets, options)
        self._example: dict[str, Any] = {}

        page = self._page
        shown = self._shown
        self._profiles = views.ProfilesView(page, shown)
        self._funnel = views.FunnelView(page, shown)
        self._hits = views.HitsView(page, shown)
        self._proteins = views.ProteinsView(page, shown)
        self._missing = MissingView(self._runner, shown)
        self._export = export_view(self._runner, shown)
        self._assemble(
            "Protein families by profile HMM",
            "Which proteins hold a domain of which family, and where?",
            sidebar.widgets(),
            [self._profiles, self._funnel, self._hits, self._proteins, self._missing, self._export],
        )
        if absent := [name for name, field in sidebar.files.items() if field.value is None]:
            self._load_example(*absent)

        sidebar.example_button.on_click(self._runner.on_loop(lambda: self._load_example(*sidebar.files)))
        self._watch(*sidebar.inputs())

    @property
    def result(self) -> hmmsearch.Hits | None:
        """The hits on screen, under the thresholds on screen, or None before the first run."""
        return self._shown.result.hits if self._shown.result else None

    def _load_example(self, *names: str) -> None:
        self._example = dict(zip(EXAMPLE_NAMES, hmmsearch.example(), strict=True))
        self._sidebar.build.value = False
        for name in names:
            self._sidebar.files[name].set(self._example[name], EXAMPLE_NAMES[name])

    def _request(self) -> Request:
        sidebar = self._sidebar
        files = self._sidebar.files
        sidebar.show_relevant()
        for name, field in files.items():
            if field.value is None:
                raise InputError(f"Give the path of the {name}, or upload them.")
        examples = [name for name, field in files.items() if field.value is self._example.get(name)]
        code = {name: name if name in examples else field.as_code(name) for name, field in files.items()}
        # The box may be ticked before the alignment is given.
        if build := sidebar.build.value and "profiles" not in examples:
            code["profiles"] = f"hmmsearch.build_profile({code['profiles']})"
        return Request(
            files["profiles"].value,
            files["targets"].value,
            build,
            sidebar.values(),
            profiles_key=(build, files["profiles"].version()),
            targets_key=files["targets"].version(),
            code=code,
            examples=examples,
            placement=sidebar.cluster.placement(),
        )

    def _has_planned(self, plan: Plan, asked: bool) -> None:
        earlier = self._shown.plan
        self._shown.plan = plan
        if earlier is None or not plan.request.has_inputs_of(earlier.request):
            self._start_afresh(plan)
        if asked:
            self._search(plan)
        else:
            self._catch_up(plan)

    def _start_afresh(self, plan: Plan) -> None:
        self._shown.result = None
        self._shown.totals_so_far = None
        self._shown.profile = 0
        self._sidebar.show_database_size(None)
        is_example = len(plan.request.examples) == len(EXAMPLE_NAMES)
        self._missing.suggest(*(EXAMPLE_NEAR_MISS if is_example else (plan.profiles.hmms[0].name, "")))
        self._open(self._profiles)
        self._redraw()

    def _catch_up(self, plan: Plan) -> None:
        """Bring the result into line with the controls, if that is quick."""
        result = self._shown.result
        is_quick = result is not None and self._may_start(max(plan.estimate.seconds, result.seconds))
        if result is not None and plan.request.has_search_of(result.plan.request):
            if plan.request.thresholds == result.plan.request.thresholds:
                self._summarise()
                return
            self._runner.submit(
                "Applying the thresholds",
                lambda _: session.with_thresholds(result, plan),
                self._show,
                still_wanted=lambda: self._shown.result is result,
            )
        elif is_quick and plan.request.placement.is_plain:
            self._search(plan)
        else:
            self._wait_for_run(plan)

    def _wait_for_run(self, plan: Plan) -> None:
        headline = _subject(plan) if self._shown.result is None else CONTROLS_CHANGED
        advice = plan.request.placement.advise(plan.estimate)
        self._offer(headline, f"{plan.size}. {advice}", notes=plan.profiles.notes)

    def _search(self, plan: Plan) -> None:
        self._offer(_subject(plan), f"{plan.size}.")
        self._shown.totals_so_far = pd.Series({"pairs": 0})
        self._redraw(self._funnel)
        if self._shown.result is None:
            self._open(self._funnel)
        self._runner.submit(
            "Searching",
            lambda progress: session.search(plan, progress),
            self._show,
            self._preview,
            still_wanted=lambda: self._shown.plan is not None and plan.request.has_inputs_of(self._shown.plan.request),
            on_stop=self._has_stopped,
        )

    def _preview(self, update: Update) -> None:
        if (totals := update.early_results.get("funnel")) is not None and totals is not self._shown.totals_so_far:
            self._shown.totals_so_far = totals
            self._redraw(self._funnel)

    def _show(self, result: Result) -> None:
        shown = self._shown
        shown.result = result
        shown.totals_so_far = None
        self._sidebar.show_database_size(result.hits.run.findings["targets"])
        self._summarise()
        self._redraw()
        if shown.plan is not None and shown.plan is not result.plan:  # a control moved while this was waiting
            self._catch_up(shown.plan)

    def _has_stopped(self) -> None:
        shown = self._shown
        shown.totals_so_far = None
        if shown.result is not None and shown.plan and shown.plan.request.has_search_of(shown.result.plan.request):
            self._summarise()
        elif shown.plan is not None:
            self._wait_for_run(shown.plan)
        self._redraw(self._funnel)

    def _summarise(self) -> None:
        if result := self._shown.result:
            self._announce(repr(result.hits), f"Searched in {result.seconds:.2f} s", result.hits.run)


def _subject(plan: Plan) -> str:
    targets = "the proteome of Anaerococcus provencensis" if "targets" in plan.request.examples else plan.targets_name
    return f"{counted(len(plan.profiles.hmms), 'profile')} against {targets}"
