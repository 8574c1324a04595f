"""The short-read alignment app: wires the sidebar to the session and the tabs."""

from typing import Any

import pandas as pd

from gpubio import InputError, align
from gpubio.align.reading.stored_index import is_stored_index
from gpubio.runtime import checks
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.jobs.progress import Update
from gpubio_widgets.apps.align.cap_view import CapView
from gpubio_widgets.apps.align.controls import Sidebar
from gpubio_widgets.apps.align.examples import EXAMPLES, Example
from gpubio_widgets.apps.align.export import export_view
from gpubio_widgets.apps.align.read_view import ReadView
from gpubio_widgets.apps.align.session import Plan, Request, Result, Session
from gpubio_widgets.apps.align.shown import Shown
from gpubio_widgets.apps.align.size_view import SizeView
from gpubio_widgets.apps.align.summary_view import SummaryView
from gpubio_widgets.apps.align.track_views import CoverageView, MethylationView
from gpubio_widgets.shell.app import CONTROLS_CHANGED, AnalysisApp
from gpubio_widgets.shell.inputs import unquoted


class AlignApp(AnalysisApp):
    """Map short reads and inspect the alignments. Without inputs it opens on an ``example``: bee, repeats or bisulfite.

    The inputs, ``out`` (a BAM file; by default a temporary one) and ``options``, the controls' first values, are as for
    ``gpubio.align.map_reads``, and ``sparse`` as for ``build_index``.
    ``client`` (a Dask client or a scheduler's address) and ``checkpoint`` are among the options.
    """

    _session: Session

    def __init__(
        self,
        reference: Any = None,
        reads: Any = None,
        mates: Any = None,
        *,
        example: str = "bee",
        out: AnyPath | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._session = Session()
        self._shown = Shown()
        inputs = {"reference": reference, "reads": reads, "mates": mates}
        self._sidebar = sidebar = Sidebar(self._runner, inputs, out, options)
        if all(given is None for given in inputs.values()):
            sidebar.load(EXAMPLES[checks.choice("example", example, list(EXAMPLES))])

        page = self._page
        shown = self._shown
        self._statistics = SummaryView(page, shown)
        self._coverage = CoverageView(page, shown, self._follow_read)
        self._methylation = MethylationView(page, shown)
        self._read = ReadView(page, shown)
        self._cap = CapView(page, shown)
        self._size = SizeView(page)
        self._export = export_view(self._runner, shown)
        self._assemble(
            "Short-read alignment",
            "Where in the reference does each read come from, and how does it differ?",
            sidebar.widgets(),
            [self._statistics, self._coverage, self._methylation, self._read, self._cap, self._size, self._export],
        )

        sidebar.example.observe(self._runner.on_loop(self._load_example), "value")
        self._runner.soon(self._redraw)
        self._watch(*sidebar.inputs())

    @property
    def result(self) -> align.Mapped | None:
        """The run on screen, or None before the first. A temporary BAM file lasts as long as this object."""
        return self._shown.result.mapped if self._shown.result else None

    @property
    def index(self) -> align.Index | None:
        """The index that is kept between runs. ``app.index.save(folder)`` stores it."""
        return self._session.index

    def _load_example(self) -> None:
        if isinstance(example := self._sidebar.example.value, Example):
            self._sidebar.load(example)

    def _follow_read(self, read: pd.Series) -> None:
        self._shown.read = read
        self._redraw(self._read)
        self._open(self._read)

    def _request(self) -> Request:
        sidebar = self._sidebar
        files = self._sidebar.files
        sidebar.show_relevant()
        for role in ("reference", "reads"):
            if files[role].value is None:
                raise InputError(f"Give the path of the {role}, or upload a file.")
        reference = files["reference"].value
        given = {role: field for role, field in files.items() if field.value is not None}
        return Request(
            inputs={role: field.value for role, field in files.items()},
            keys={
                role: field.value if isinstance(field.value, Example) else field.version()
                for role, field in given.items()
            },
            code={role: field.as_code(role) for role, field in given.items()},
            options=sidebar.values(),
            sparse=sidebar.sparse.value and not (isinstance(reference, align.Index) or is_stored_index(reference)),
            out=unquoted(sidebar.out.value),
            replace=sidebar.replace.value,
            placement=sidebar.cluster.placement(),
        )

    def _has_planned(self, plan: Plan, asked: bool) -> None:
        earlier = self._shown.plan
        self._shown.plan = plan
        if earlier is None or plan.request.keys != earlier.request.keys:
            self._shown.result = self._shown.read = None
            self._redraw()
        if asked:
            self._map(plan)
        else:
            self._catch_up(plan)

    def _catch_up(self, plan: Plan) -> None:
        """Bring the result into line with the controls, if that is quick and writes none of the user's files."""
        result = self._shown.result
        seconds = plan.estimate.seconds + plan.indexing_seconds
        is_quick = result is not None and self._may_start(max(seconds, result.seconds))
        if is_quick and plan.request.placement.is_plain and not plan.request.out and not self._is_current(plan):
            self._map(plan)
        else:
            self._summarise()

    def _is_current(self, plan: Plan) -> bool:
        return self._shown.result is not None and plan.request.asks_the_same_as(self._shown.result.plan.request)

    def _map(self, plan: Plan) -> None:
        shown = self._shown
        self._offer(plan.subject, f"{plan.size}.")
        shown.so_far = {}
        self._redraw(self._statistics)
        if shown.result is None:
            self._open(self._statistics)
        self._runner.submit(
            "Mapping",
            lambda progress: self._session.run(plan, progress),
            self._show,
            self._preview,
            still_wanted=lambda: self._is_wanted(plan),
            on_stop=self._has_stopped,
        )

    def _is_wanted(self, plan: Plan) -> bool:
        if self._shown.plan is not None and plan.request.keys == self._shown.plan.request.keys:
            return True
        self._has_stopped()
        return False

    def _preview(self, update: Update) -> None:
        if (tables := update.early_results.get("tables")) is not None and tables is not self._shown.so_far:
            self._shown.so_far = tables
            self._redraw(self._statistics)

    def _show(self, result: Result) -> None:
        shown = self._shown
        shown.result = result
        shown.so_far = None
        shown.read = None
        self._summarise()
        self._redraw()
        if shown.plan is not None and shown.plan is not result.plan:  # a control moved while this was waiting
            self._catch_up(shown.plan)

    def _has_stopped(self) -> None:
        self._shown.so_far = None
        self._summarise()
        self._redraw(self._statistics)

    def _summarise(self) -> None:
        plan = self._shown.plan
        result = self._shown.result
        if plan is None:
            return
        if result is not None and self._is_current(plan):
            self._announce(repr(result.mapped), f"Mapped and sorted in {result.seconds:.1f} s", result.mapped.run)
            return
        advice = plan.request.placement.advise(plan.estimate)
        headline = plan.subject if result is None else CONTROLS_CHANGED
        self._offer(headline, plan.remarks, f"{plan.size}. {advice}")
