"""The epistasis app: wires the sidebar to the session and the tabs."""

import dataclasses
from typing import Any

from gpubio import InputError, epistasis
from gpubio.runtime.files.names import file_or_names
from gpubio.runtime.jobs.progress import Update
from gpubio_widgets.apps.epistasis import state as session
from gpubio_widgets.apps.epistasis import tabs as views
from gpubio_widgets.apps.epistasis.controls import Sidebar
from gpubio_widgets.apps.epistasis.shown import Result, Shown
from gpubio_widgets.apps.epistasis.state import Plan, Request
from gpubio_widgets.shell.app import CONTROLS_CHANGED, AnalysisApp

EXAMPLE: dict[str, Any] = {"snps": 100, "heritability": 0.05, "seed": 1}
EXAMPLE_PERMUTATIONS = 200


class EpistasisApp(AnalysisApp):
    """Search for SNPs that affect a trait together. Without arguments it opens on a study with a planted pair.

    ``genotypes``, ``status`` and ``covariates`` are paths, names or objects, and ``options`` the controls' first
    values, all as for ``gpubio.epistasis.search``.
    ``client`` (a Dask client or a scheduler's address) and ``checkpoint`` are among the options.
    """

    def __init__(self, genotypes: Any = None, *, status: Any = None, covariates: Any = None, **options: Any) -> None:
        super().__init__()
        self._session = session.Session()
        self._shown = Shown()
        self._example = epistasis.simulate(**EXAMPLE)
        if genotypes is None and options.get("folds") != 1:
            options.setdefault("permutations", EXAMPLE_PERMUTATIONS)
        inputs = {"genotypes": genotypes, "status": status, "covariates": covariates}
        self._sidebar = sidebar = Sidebar(self._runner, inputs | options)
        if genotypes is None:
            self._show_example()

        page = self._page
        shown = self._shown
        self._study = views.StudyView(shown)
        self._leaders = views.LeadersView(page, shown, self._open_model)
        self._cells = views.CellsView(page, shown, self._select)
        self._permutations = views.PermutationsView(page, shown)
        orders, regression = (view(page, shown, self._open_model) for view in (views.OrdersView, views.RegressionView))
        self._entropy = views.EntropyView(page, shown)
        self._export = views.export_view(page, shown)
        tabs = self._study, self._leaders, orders, self._cells, self._entropy, self._permutations, regression
        self._assemble(
            "Epistasis by MDR",
            "Which SNPs affect a trait together, even if none does alone?",
            sidebar.widgets(),
            [*tabs, self._export],
        )

        sidebar.example_button.on_click(self._runner.on_loop(self._load_example))
        self._watch(*sidebar.inputs())

    @property
    def result(self) -> epistasis.Models | None:
        """The models on screen, or None before the first run."""
        return self._shown.result.models if self._shown.result else None

    def _show_example(self) -> None:
        self._sidebar.files["genotypes"].set(self._example, "Example: simulated")

    def _load_example(self) -> None:
        """What names the columns of another study goes with it."""
        for field in self._sidebar.files.values():
            field.set(None)
        for box in self._sidebar.lists.values():
            box.value = ""
        self._sidebar.own_folds = None
        self._show_example()

    def _request(self) -> Request:
        sidebar = self._sidebar
        files = self._sidebar.files
        sidebar.show_relevant()
        inputs = {name: field.value for name, field in files.items()}
        if inputs["genotypes"] is None:
            raise InputError("Give the path of the genotypes, or upload them. Choose all of a PLINK set at once.")
        code = {name: field.as_code(name) for name, field in files.items() if field.value is not None}
        for name in ("covariates", "snps"):
            if isinstance(inputs[name], str):
                inputs[name] = file_or_names(inputs[name])
            if isinstance(inputs[name], list) and all(isinstance(each, str) for each in inputs[name]):
                code[name] = repr(inputs[name])
        if inputs["genotypes"] is self._example:
            code["genotypes"] = f"epistasis.simulate({', '.join(f'{key}={value}' for key, value in EXAMPLE.items())})"
        if ignored := sidebar.names("ignore"):
            code["ignore"] = repr(ignored)
        if sidebar.own_folds is not None:
            code["folds"] = "folds"
        options: dict[str, Any] = sidebar.values() | {"model": sidebar.names("model") or None}
        codings = {
            "status_coding": options["status_coding"],
            "other_calls": "level"
            if (options["other_calls"], options["missing"]) == ("auto", "level")
            else options["other_calls"],
        }
        return Request(
            inputs["genotypes"],
            {"status": inputs["status"], "covariates": inputs["covariates"], "ignore": ignored} | codings,
            inputs["snps"],
            sidebar.own_folds,
            options,
            study_key=(ignored, codings, [files[name].version() for name in ("genotypes", "status", "covariates")]),
            snps_key=files["snps"].version(),
            code=code,
            placement=sidebar.cluster.placement(),
        )

    def _has_planned(self, plan: Plan, asked: bool) -> None:
        shown = self._shown
        request = plan.request
        is_new_study = shown.plan is None or shown.plan.study is not plan.study
        shown.plan = plan
        if is_new_study:
            shown.result = None
            shown.selected = ""
            shown.planted = self._example.attrs["planted"] if request.genotypes is self._example else []
            self._open(self._study)
            self._redraw()
        else:
            self._redraw(self._study)
        is_quick = request.placement.is_plain and self._may_start(plan.estimate.seconds)
        if self._is_current() and not asked:
            self._summarise()
        elif asked or (shown.result is not None and is_quick):
            self._search(plan)
        else:
            headline = shown.study_name if shown.result is None else CONTROLS_CHANGED
            self._offer(headline, f"{plan.size}. {request.placement.advise(plan.estimate, plan.advice)}")

    def _is_current(self) -> bool:
        plan = self._shown.plan
        result = self._shown.result
        return plan is not None and result is not None and plan.request.asks_the_same_as(result.request)

    def _search(self, plan: Plan) -> None:
        self._offer(self._shown.study_name, f"{plan.size}.")
        if self._views[self._tabs.selected_index] is self._study:
            self._open(self._leaders)
        self._runner.submit(
            "Running",
            lambda progress: session.search(plan, progress),
            lambda models: self._show(Result(plan.request, models), is_permuting=False),
            lambda update: self._preview(plan.request, update),
            still_wanted=lambda: self._shown.plan is not None and self._shown.plan.study is plan.study,
            on_stop=self._has_stopped,
        )

    def _preview(self, request: Request, update: Update) -> None:
        shown = self._shown
        early = update.early_results
        if "models" in early and early["models"] is not self.result:
            # What is left on screen if the permutations are cancelled.
            unpermuted = dataclasses.replace(request, options=request.options | {"permutations": 0})
            self._show(Result(unpermuted, early["models"], request.options["permutations"]), is_permuting=True)
        if "null" in early and early["null"] is not shown.null:
            shown.null = early["null"]
            self._redraw(self._permutations)
        if "leaders" in early and "models" not in early and early["leaders"] is not shown.leaders:
            shown.leaders = early["leaders"]
            self._redraw(self._leaders)

    def _show(self, result: Result, *, is_permuting: bool) -> None:
        shown = self._shown
        if not shown.is_permuting:  # a model that was picked during the permutations stays picked
            shown.selected = result.best["snps"]
        shown.result = result
        shown.leaders = None
        shown.is_permuting = is_permuting
        shown.null = result.models.null[result.statistic].to_numpy()
        self._summarise()
        self._redraw()

    def _has_stopped(self) -> None:
        shown = self._shown
        if shown.is_permuting or self._is_current():
            self._summarise()
        elif shown.result is not None:
            self._fall_behind()
        shown.leaders = None
        shown.is_permuting = False
        self._redraw()

    def _summarise(self) -> None:
        if result := self._shown.result:
            seconds = sum(result.run.seconds.values())
            self._announce(repr(result.models), f"Searched in {seconds:.2f} s", result.run)

    def _select(self, model: str) -> None:
        self._shown.selected = model
        self._redraw(self._leaders, self._cells)

    def _open_model(self, model: str) -> None:
        self._select(model)
        self._open(self._cells)
