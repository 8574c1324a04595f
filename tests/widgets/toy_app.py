"""The smallest app that uses every part of the shell. It adds up the numbers in a file, and a test holds its runs."""

import threading
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import ipywidgets
import pandas as pd

from gpubio import InputError
from gpubio.runtime import options
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.jobs.progress import Update
from gpubio_widgets import shell
from gpubio_widgets.plots.base import figure, layers
from gpubio_widgets.shell import Column, Slider, Summary, markup


@dataclass(frozen=True)
class SumOptions(options.Options):
    factor: int = options.whole_number(1, 1, 100, help="Multiplies each number. Over 9 it is slow.")
    extra_term: float = options.number(0.0, 0, help="It is added after ``factor`` has been applied.")
    sign: str = options.choice("plus", ["plus", "minus"], "The sign of the total.")
    skip_first: bool = options.flag(False, "Leave the first number out.")


@options.keywords
def add_up(source, *, settings: SumOptions, job: JobOptions):
    numbers = read_numbers(source)[settings.skip_first :]
    return (sum(numbers) * settings.factor + settings.extra_term) * (1 if settings.sign == "plus" else -1)


def read_numbers(source):
    try:
        return source if isinstance(source, list) else [int(word) for word in Path(source).read_text().split()]
    except (OSError, ValueError):
        raise InputError(f"{source} holds no numbers. Or else pass skip_first=True (--skip-first).") from None


class ToyState(shell.State):
    cheap_options = ("sign",)

    def __init__(self):
        super().__init__()
        self.steps = []
        self.may_finish = threading.Event()
        self.may_finish.set()
        self.keeps_partial_results = False
        self.picked = None

    def wait(self, progress):
        while not self.may_finish.wait(0.01):
            progress(Update("adding", 0.5, False, {"so far": 0.5}))

    def read(self, request, progress):
        self.steps.append("read")
        return read_numbers(request.data["source"].value)

    def plan(self, request, data, progress):
        self.steps.append("plan")
        return SimpleNamespace(keywords=request.keywords(add_up))

    def estimate(self, request, plan, progress):
        self.steps.append("estimate")
        return Estimate(
            "Some numbers", "a laptop", 2, 1 if plan.keywords["factor"] == 99 else 3, plan.keywords["factor"] + 1
        )

    def run(self, planned, progress):
        self.steps.append("run")
        self.wait(progress)
        if planned.request.options["factor"] == 13:
            raise InputError("factor is '13'; that is unlucky.")
        return add_up(planned.data, **planned.plan.keywords)

    def adjust(self, outcome, request, progress):
        self.steps.append("adjust")
        return -outcome.result

    def partial_result(self, running):
        return running.early.get("so far") if self.keeps_partial_results else None

    def describe_plan(self, planned):
        return Summary(f"{len(planned.data)} numbers")

    def describe_outcome(self, outcome):
        return Summary(f"The total is {outcome.result:g}")

    def python(self, outcome):
        request = outcome.request
        call = shell.python_call("total = add_up", add_up, request.data["source"], **request.shown_keywords(add_up))
        return f"from tests.widgets.toy_app import add_up\n{call}"


class NumbersTab(shell.Tab):
    title = "Numbers"
    shows_result = False

    def __init__(self, page, state):
        super().__init__(page, state)
        self.pane = shell.PlotPane(page, "numbers", self.pick)
        columns = [Column("name", "Name"), Column("number", "Number", largest_first=True)]
        self.table = shell.SortableTable(page, columns, ["name"], on_tap=self.pick, size=2)
        self.body.children = [self.pane, self.table]

    def depends_on(self):
        return (self.state.data, self.state.picked)

    def draw(self):
        numbers = self.state.data
        places = list(range(len(numbers)))
        title = f"Picked: {self.state.picked}"
        self.pane.update(figure(layers.points(places, numbers, ids=places), height=150, title=title))
        self.table.fill(pd.DataFrame({"name": [f"n{number}" for number in numbers], "number": numbers}))

    def pick(self, place):
        self.state.picked = place
        self.page.refresh()


class SquareTab(shell.Tab):
    title = "Square"

    def __init__(self, page, state):
        super().__init__(page, state)
        self.job = shell.TabJob(self, "Squaring")
        self.text = ipywidgets.HTML()
        self.body.children = [self.job.button, self.text]

    def draw(self):
        total = self.state.result

        def work(progress):
            self.state.wait(progress)
            return total**2

        square = self.job.get(self.state.outcome, work)
        self.text.value = "" if square is None else markup.hint(f"Its square is {square:g}")


class ToyApp(shell.App):
    def __init__(self, source=None, **given):
        self.state = ToyState()
        super().__init__(self.state)
        page = self._page
        self._job = shell.JobControls(add_up, given)
        self._source = shell.FileInput(page, "source", "Numbers", "a file")
        self._source.set([1, 2, 3] if source is None else source)
        wanted = {"factor": Slider("Factor", [1, 2, 3, 13, 20, 99]), "extra_term": "Extra", "sign": "Sign"}
        self._options = shell.OptionControls([add_up], wanted | {"skip_first": "Skip the first"}, given)
        self._data_settings.add(self._source, self._options["skip_first"], self._options["extra_term"])
        exports = {"Total": lambda: shell.table_export("total", pd.DataFrame({"total": [self.state.need_result()]}))}
        exports["Slow file"] = lambda: ("slow.txt", lambda _path, progress: self.state.wait(progress))
        tabs = [
            NumbersTab(page, self.state),
            SquareTab(page, self.state),
            shell.ExportTab(page, self.state, exports, ""),
        ]
        sidebar = [self._source, *self._options.unplaced(), *self._job.widgets, self._job.cluster]
        self._assemble("Sums", "What do they add up to?", sidebar, tabs)

    def _request(self):
        data = {"source": self._source.read("Give some numbers.")}
        return shell.Request(data, options=self._options.chosen(), job=self._job.settings())
