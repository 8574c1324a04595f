"""The sidebar."""

import re
from typing import Any

import ipywidgets

from gpubio import InputError, bench
from gpubio_widgets.plots.speedup import ALL_THREADS, BASELINE, ONE_THREAD, TITLES
from gpubio_widgets.shell import (
    Box,
    Control,
    Input,
    JobControls,
    OptionControls,
    Request,
    Slider,
    controls,
    markup,
    quoted,
)

# Less than the library allows, so that a first run is short.
FIRST_MAX_SECONDS = 2


def _read_sizes(text: str) -> list[int]:
    """A comma between digits is refused: 100,200 could be one size or two."""
    sizes = set()
    for word in re.sub(r",(?!\d)|;", " ", text).split():
        try:
            size = float(word)
        except ValueError:
            size = 0.0
        if size < 1 or not size.is_integer():
            raise InputError(f"“Sizes” has {quoted(word)}; give whole numbers with spaces between them, as in 100 300.")
        sizes.add(int(size))
    return sorted(sizes)


def _with_spaces(sizes: list[int]) -> str:
    return " ".join(map(str, sizes))


OPTIONS: dict[str, Control] = {
    "sizes": Box(
        "Sizes", parse=_read_sizes, show=_with_spaces, hint="Whole numbers with spaces between them, such as 100 1e3."
    ),
    "repeats": Slider("Repeats", [1, 3, 5, 7, 9], hint="Each point is the median of this many runs."),
    "max_seconds": Slider(
        "Time limit, s",
        [0.2, 0.5, 1, 2, 5, 20],
        hint="A contestant skips the sizes at which one run would take longer.",
    ),
}


class Sidebar:
    def __init__(self, analysis: str, given: dict[str, Any]) -> None:
        self._workloads = {row.analysis: row for row in bench.workloads().itertuples()}
        if analysis not in self._workloads:
            raise InputError(f"There is no analysis {quoted(analysis)}. Choose from: {', '.join(self._workloads)}.")
        self.analysis = controls.menu("Analysis", "What to time.", [(TITLES[name], name) for name in self._workloads])
        self.analysis.value = analysis
        hint = "The contestant whose time is divided by those of the others. It acts at once."
        self.against = controls.menu("Speed-up over", hint, [BASELINE, ONE_THREAD, ALL_THREADS])
        self._job = JobControls(bench.curves, given)
        self.options = OptionControls([bench.curves], OPTIONS, {"max_seconds": FIRST_MAX_SECONDS} | given)
        self._about = ipywidgets.HTML()

    def widgets(self) -> list[ipywidgets.Widget]:
        more = controls.folded("More options", self._job.widgets)
        return [markup.heading("The race"), self.analysis, *self.options.values(), self.against, more, self._about]

    def request(self) -> Request:
        name = self.analysis.value
        workload = self._workloads[name]
        self._describe(workload)
        options = self.options.chosen()
        options["sizes"] = options["sizes"] or list(workload.sizes)
        return Request({"analysis": Input(name, name, repr(name))}, options=options, job=self._job.settings())

    def _describe(self, workload: Any) -> None:
        self.options["sizes"].placeholder = _with_spaces(workload.sizes)
        facts = {
            "The work": workload.work,
            f"Usual sizes, {workload.unit}": " · ".join(f"{size:,}" for size in workload.sizes),
            "The baseline": workload.baseline,
        }
        self._about.value = "".join(f"<br>{markup.headline(name)}{markup.hint(text)}" for name, text in facts.items())
