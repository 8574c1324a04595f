"""The sidebar."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import ipywidgets

from gpubio import InputError, bench
from gpubio.runtime.errors import quoted
from gpubio_widgets.apps.speedup.comparison import CONTESTANTS, GPU
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.controls import menu, slider

ALL = "all"
TITLES = {
    "coexpression": "Co-expression",
    "epistasis": "Epistasis",
    "pbn": "Boolean networks",
    "cell": "Virtual cell",
    "hmmsearch": "Protein families",
    "align": "Read alignment",
}
# Less than the library allows, so that a first run is short.
FIRST_MAX_SECONDS = 2


class Sidebar:
    def __init__(self, analysis: str, sizes: Iterable[int] | None, options: Mapping[str, Any]) -> None:
        self._workloads = {each.analysis: each for each in bench.workloads().itertuples()}
        if analysis not in self._workloads:
            raise InputError(f"There is no analysis {quoted(analysis)}. Choose from: {', '.join(self._workloads)}.")
        self.analysis = menu("Analysis", "What to time.", [(TITLES[name], name) for name in self._workloads])
        self.analysis.value = analysis
        self.sizes = controls.text("Sizes", "Whole numbers with spaces between them, such as 100 300 1e3.", "")
        self.sizes.value = "" if sizes is None else " ".join(map(str, sizes))
        rivals = [name for name in CONTESTANTS if name != GPU]
        self.against = menu("Speed-up over", "Whose time is divided by the others'. It acts at once.", rivals)
        threads = [(ALL, ALL), *((str(count), count) for count in (1, 2, 4, 8, 16))]
        keywords = {
            "repeats": slider("Repeats", "Each point is the median of this many runs.", [1, 3, 5, 7, 9]),
            "max_seconds": slider(
                "Time limit, s",
                "A contestant skips the sizes at which one run would take longer.",
                [0.2, 0.5, 1, 2, 5, 20],
            ),
            "device": controls.device_menu(),
            "threads": menu("CPU threads", "How many 'all threads' may use.", threads),
        }
        self.options = controls.OptionControls(keywords, bench.curves, {"max_seconds": FIRST_MAX_SECONDS, **options})
        self._about = ipywidgets.HTML()

    @property
    def workload(self) -> Any:
        return self._workloads[self.analysis.value]

    def widgets(self) -> list[ipywidgets.Widget]:
        return [
            markup.heading("The race"),
            self.analysis,
            self.sizes,
            *self.options.place("repeats", "max_seconds"),
            self.against,
            controls.folded("More options", self.options.unplaced()),
            self._about,
        ]

    def describe_workload(self) -> None:
        workload = self.workload
        self.sizes.placeholder = " ".join(map(str, workload.sizes))
        facts = {
            "The work": workload.work,
            f"Usual sizes, {workload.unit}": " · ".join(f"{size:,}" for size in workload.sizes),
            "The baseline": workload.baseline,
        }
        self._about.value = "".join(f"<br>{markup.headline(name)}{markup.hint(text)}" for name, text in facts.items())

    def values(self) -> dict[str, Any]:
        """The keywords for ``bench.curves``."""
        values = {name: None if control.value == ALL else control.value for name, control in self.options.items()}
        return {"sizes": read_sizes(self.sizes.value) or list(self.workload.sizes), **values}


def read_sizes(text: str) -> list[int]:
    """A comma between digits is refused: 100,200 could be one size or two."""
    sizes = set()
    for word in re.sub(r",(?!\d)|;", " ", text).split():
        try:
            size = float(word)
        except ValueError:
            size = 0.0
        if size < 1 or not size.is_integer():
            raise InputError(
                f"Sizes has {quoted(word)}; give whole numbers with spaces between them, as in 100 300 1000."
            )
        sizes.add(int(size))
    return sorted(sizes)
