"""The Boolean network app: wires the sidebar to the session and the tabs."""

from typing import Any

from gpubio import InputError, pbn
from gpubio_widgets.apps.pbn import analysis_views, views
from gpubio_widgets.apps.pbn.controls import Sidebar
from gpubio_widgets.apps.pbn.editor import RulesView
from gpubio_widgets.apps.pbn.session import Plan, Request, Sampling, Session
from gpubio_widgets.apps.pbn.shown import Shown
from gpubio_widgets.shell.app import AnalysisApp


class PbnApp(AnalysisApp):
    """Explore a Boolean network's long run. Without arguments it opens on the mammalian cell cycle.

    ``model`` is a path, rules as text or a ``Model``, and ``options`` the controls' first values, all as for
    ``gpubio.pbn.steady_state``. One more option, ``readout``, is the node or expression that a screen watches.
    ``client`` (a Dask client or a scheduler's address) and ``checkpoint`` are among the options.
    A screen keeps its checkpoint in the subfolder ``screen``.
    """

    def __init__(self, model: Any = None, **options: Any) -> None:
        super().__init__()
        self._session = Session()
        self._shown = Shown()
        self._sidebar = sidebar = Sidebar(self._runner, options)
        self._own_source: tuple[pbn.Model | None, str] = None, ""
        """The example or the edited rules, and the Python that makes them."""
        self._follows_controls = False
        self._previewed: object = None
        if model is None:
            sidebar.example.value = "cell_cycle"
            self._load_example()
        elif isinstance(model, str) and "\n" in model:
            self._use_rules(pbn.read_model(model), model)
        else:
            sidebar.file.set(model)

        page = self._page
        shown = self._shown
        self._wiring = views.WiringView(page, shown, self._cycle_clamp)
        self._probabilities = views.ProbabilitiesView(page, shown)
        self._screen = analysis_views.ScreenView(page, shown)
        self._rules = RulesView(self._runner, shown, self._use_rules)
        self._export = views.export_view(page, shown)
        more = analysis_views.CourseView(page, shown), analysis_views.AttractorsView(page, shown)
        self._assemble(
            "Probabilistic Boolean networks",
            "How often is each gene on in the long run, and which knock-out would change that?",
            sidebar.widgets(),
            [self._wiring, self._probabilities, self._screen, *more, self._rules, self._export],
        )

        on_loop = self._runner.on_loop
        sidebar.file.observe(on_loop(self._source_changed), "changes")
        sidebar.example.observe(on_loop(self._example_chosen), "value")
        self._tabs.observe(on_loop(lambda: self._redraw(self._export)), "selected_index")  # other tabs add to it
        self._watch(*sidebar.inputs())

    @property
    def result(self) -> pbn.Result | None:
        """The steady state on screen, or None while there is none."""
        return self._shown.sampling.result if self._shown.sampling else None

    def _load_example(self) -> None:
        name = self._sidebar.example.value
        self._own_source = pbn.example(name), f"pbn.example({name!r})"
        self._sidebar.file.set(self._own_source[0], f"Example: {name}")

    def _example_chosen(self) -> None:
        if self._sidebar.example.value:
            self._forget_node_names()
            self._load_example()

    def _use_rules(self, model: pbn.Model, text: str) -> None:
        literal = repr(text) if '"' in text or "\\" in text else f'"""\\\n{text}"""'
        self._own_source = (model, f"pbn.read_model({literal})")
        self._sidebar.example.value = ""
        self._sidebar.file.set(model, "Typed rules")

    def _source_changed(self) -> None:
        if self._sidebar.file.value is not self._own_source[0]:
            self._sidebar.example.value = ""
            self._forget_node_names()
        self._changed()

    def _forget_node_names(self) -> None:
        for box in self._sidebar.texts.values():
            box.value = ""

    def _cycle_clamp(self, node: str) -> None:
        clamps = self._sidebar.read_values("clamp")
        if clamps.get(node) == 1:
            del clamps[node]
        else:
            clamps[node] = int(node in clamps)
        self._follows_controls = True
        self._sidebar.write_values("clamp", clamps)

    def _request(self) -> Request:
        sidebar = self._sidebar
        file = self._sidebar.file
        sidebar.show_relevant()
        if file.value is None:
            raise InputError("Give the path of a network, upload one, or choose an example.")
        is_own = file.value is self._own_source[0]
        code = self._own_source[1] if is_own else f"pbn.read_model({file.as_code('model')})"
        readout = sidebar.texts["readout"].value.strip()
        return Request(file.value, file.version(), code, readout, sidebar.values(), sidebar.cluster.placement())

    def _has_planned(self, plan: Plan, asked: bool) -> None:
        shown = self._shown
        shown.plan = plan
        self._sidebar.texts["readout"].placeholder = plan.readout
        shown.finished = {name: made for name, made in shown.finished.items() if plan.includes(made[0])}
        is_quick = plan.request.placement.is_plain and self._may_start(plan.estimate.seconds)
        if shown.sampling is not None and shown.result_of(plan.steady_state) is not None and not asked:
            shown.sampling.plan = plan
            self._summarise()
        elif asked or (self._follows_controls and is_quick):
            self._sample(plan)
        else:
            shown.sampling = None
            self._summarise()
        self._redraw()

    def _sample(self, plan: Plan) -> None:
        sampling = self._shown.sampling = Sampling(plan)
        self._follows_controls = True
        self._summarise()
        self._runner.submit(
            "Running",
            sampling.run,
            self._has_sampled,
            lambda _: self._preview(sampling),
            still_wanted=lambda: self._shown.sampling is sampling,
            on_stop=lambda: self._has_stopped(sampling),
        )

    def _preview(self, sampling: Sampling) -> None:
        if sampling.table is not self._previewed:
            self._previewed = sampling.table
            self._redraw(self._wiring, self._probabilities)

    def _has_sampled(self, sampling: Sampling) -> None:
        if sampling.result is not None:
            self._shown.finished["steady_state"] = sampling.plan.steady_state, sampling.result
        self._summarise()
        self._redraw(self._wiring, self._probabilities, self._export)

    def _has_stopped(self, sampling: Sampling) -> None:
        if self._shown.sampling is sampling:
            self._shown.sampling = None
            self._summarise()
            self._redraw(self._wiring, self._probabilities)

    def _summarise(self) -> None:
        if (plan := self._shown.plan) is None:
            return
        if (result := self.result) is None:
            advice = "" if self._shown.sampling else " Press Run."
            self._offer(repr(plan.model), f"{plan.size}.{advice}")
            return
        run = result.run
        row = result.table.set_index("query").loc[plan.readout]
        value = row["probability"]
        seconds = sum(run.seconds.values())
        margin = max(row["high"] - value, value - row["low"])
        work = f"P({plan.readout}) = {value:.4f} ± {margin:.2g}. Sampled in {seconds:.2f} s"
        self._announce(repr(result), work, run)
