"""The co-expression app: wires the sidebar to the session and the tabs."""

from typing import Any

from gpubio import InputError, coexpression
from gpubio.runtime.jobs.progress import Update
from gpubio_widgets.apps.coexpression import views
from gpubio_widgets.apps.coexpression.controls import Sidebar
from gpubio_widgets.apps.coexpression.network_view import NetworkView
from gpubio_widgets.apps.coexpression.session import CUT, Plan, Request, Result, Session
from gpubio_widgets.apps.coexpression.shown import Shown
from gpubio_widgets.shell.app import CONTROLS_CHANGED, AnalysisApp, python_call
from gpubio_widgets.shell.inputs import FileInput

EXAMPLE = coexpression.example()


class CoexpressionApp(AnalysisApp):
    """Explore a co-expression network. Without arguments it opens on the Golub leukaemia data.

    ``expression``, ``traits`` and ``genes`` are paths or objects, and ``options`` the controls' first values,
    all as for ``gpubio.coexpression.build``.
    """

    _session: Session

    def __init__(self, expression: Any = None, *, traits: Any = None, genes: Any = None, **options: Any) -> None:
        super().__init__()
        self._session = Session()
        self._shown = Shown(excluded=sorted(options.pop("exclude_samples", ())))
        self._sidebar = sidebar = Sidebar(self._runner, options)
        if expression is None:
            self._load_example()
        for field, given in zip(sidebar.files.values(), (expression, traits, genes), strict=True):
            if given is not None:
                field.set(given)

        page = self._page
        shown = self._shown
        self._samples = views.SamplesView(page, shown, self._changed)
        self._power = views.PowerView(page, shown)
        self._modules = views.ModulesView(page, shown)
        self._network = NetworkView(page, shown)
        self._export = views.export_view(page, shown)
        overlap = views.OverlapView(page, shown)
        trait_tests = views.TraitsView(page, shown, self._open_module)
        self._assemble(
            "Co-expression networks",
            "Which genes rise and fall together, and which of those groups follow a trait?",
            sidebar.widgets(),
            [self._samples, self._power, self._modules, overlap, trait_tests, self._network, self._export],
        )

        sidebar.example_button.on_click(self._runner.on_loop(self._load_example))
        self._watch(*sidebar.inputs())

    @property
    def result(self) -> coexpression.Network | None:
        """The network on screen, or None before the first run."""
        return self._shown.network

    def _load_example(self) -> None:
        self._sidebar.files["expression"].set(EXAMPLE.expression, "Example: Golub")
        self._sidebar.files["traits"].set(EXAMPLE.traits, "Example: ALL, AML")

    def _request(self) -> Request:
        sidebar = self._sidebar
        files = self._sidebar.files
        sidebar.show_relevant()
        if files["expression"].value is None:
            raise InputError("Give the path of an expression table, or upload one.")
        if files["traits"].value is EXAMPLE.traits and files["expression"].value is not EXAMPLE.expression:
            files["traits"].set(None)
        options = sidebar.values() | {"exclude_samples": tuple(self._shown.excluded)}
        reading = {"genes_in": options.pop("genes_in"), **sidebar.reading_values()}
        expression_key, *other_keys = (field.version() for field in files.values())
        expression, traits, genes = (field.value for field in files.values())
        code = self._code(reading, options)
        return Request(expression, traits, genes, reading, options, expression_key, other_keys, code)

    def _code(self, reading: dict[str, Any], options: dict[str, Any]) -> str:
        def named(field: FileInput, variable: str) -> str:
            is_example = any(field.value is file for file in EXAMPLE)
            return f"coexpression.example().{variable}" if is_example else field.as_code(variable)

        given = {name: field for name, field in self._sidebar.files.items() if field.value is not None}
        as_code = {name: named(field, name) for name, field in given.items()}
        data = as_code.pop("expression")
        lines = ["from gpubio import coexpression", ""]
        if reading != coexpression.read_expression.__kwdefaults__:
            lines.append(
                python_call("table = coexpression.read_expression", coexpression.read_expression, data, reading)
            )
            data = "table"
        return "\n".join(
            [*lines, python_call("network = coexpression.build", coexpression.build, data, options, **as_code)]
        )

    def _has_planned(self, plan: Plan, asked: bool) -> None:
        shown = self._shown
        table = plan.table
        estimate = plan.estimate
        if table is not shown.table:
            before = shown.table
            shown.table = table
            if before is None or before.key != table.key:
                shown.excluded = shown.excluded if before is None else []
                shown.result = None
                shown.early_fit = None
                self._open(self._samples)
            self._redraw()
        if isinstance(estimate, InputError):
            self._fall_behind()
            raise estimate
        request = self._request()
        changes = request.changes_from(shown.result.request if shown.result else None)
        is_quick = changes <= CUT or self._may_start(estimate.seconds)
        if asked or (shown.result is not None and changes and is_quick):
            if shown.result is None:
                self._offer(table.expression.name, f"{estimate}.")
            self._runner.submit(
                "Running",
                lambda progress: self._session.update(request, progress),
                self._show,
                self._preview,
                on_stop=self._has_stopped,
            )
        elif changes:
            advice = "Press Run." if estimate.fits else "That is more memory than is free: keep fewer genes."
            headline = table.expression.name if shown.result is None else CONTROLS_CHANGED
            self._offer(headline, f"{estimate}. {advice}", notes=table.expression.notes)
        else:
            self._summarise()

    def _preview(self, update: Update) -> None:
        """The fit is known long before the modules, and may be reason enough to cancel."""
        fit = update.early_results.get("soft_threshold")
        if fit is not None and fit is not self._shown.early_fit and self._shown.result is None:
            self._shown.early_fit = fit
            self._open(self._power)
            self._redraw(self._power)

    def _show(self, result: Result) -> None:
        is_first = self._shown.result is None
        self._shown.result = result
        self._shown.early_fit = None
        self._summarise()
        if is_first:
            self._open(self._modules)
        self._redraw()

    def _has_stopped(self) -> None:
        if self._shown.result is not None:
            self._fall_behind()

    def _summarise(self) -> None:
        if result := self._shown.result:
            self._announce(repr(result.network), f"{result.redone} in {result.seconds:.2f} s", result.network.run)

    def _open_module(self, module: int) -> None:
        self._network.wanted_module = int(module)
        self._open(self._network)
        self._redraw(self._network)
