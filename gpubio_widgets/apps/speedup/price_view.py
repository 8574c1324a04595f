"""The tab that turns times into money."""

from collections import Counter

import ipywidgets
import pandas as pd

from gpubio_widgets.apps.speedup.comparison import ALL_THREADS, GPU, RENTED, costs, right_answers
from gpubio_widgets.apps.speedup.shown import LIVE, RECORDED, Shown, amount, duration, rounded
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.runner import Runner

EXAMPLE_PRICES = {(LIVE, ALL_THREADS): 0.1, (LIVE, GPU): 1.0, (RECORDED, ALL_THREADS): 0.8, (RECORDED, GPU): 4.0}
LABELS = {
    (LIVE, ALL_THREADS): "This machine's CPU",
    (LIVE, GPU): "The same with its GPU",
    (RECORDED, ALL_THREADS): "The H100's host alone",
    (RECORDED, GPU): "The H100 with its host",
}
HINT = (
    "The prices are examples, not quotes: type your own, for an hour, in any one currency. This table compares "
    "different machines, and assumes that each is kept busy with such jobs."
)


class PriceView:
    title = "Price"

    def __init__(self, runner: Runner, shown: Shown) -> None:
        self._shown = shown
        self.text = ipywidgets.HTML()
        wide = {"style": {"description_width": "150px"}, "layout": {"width": "290px"}}
        self.prices = {
            key: ipywidgets.BoundedFloatText(price, min=0.001, max=1e9, step=0.1, description=LABELS[key], **wide)
            for key, price in EXAMPLE_PRICES.items()
        }
        self.size = ipywidgets.Dropdown(description="Size of the job", **wide)
        for control in (*self.prices.values(), self.size):
            control.observe(runner.on_loop(self._tabulate), "value")
        self.widget = markup.with_hint(
            HINT,
            markup.heading("Price of an hour"),
            *self.prices.values(),
            markup.heading("Price to performance"),
            self.size,
            self.text,
        )

    def draw(self) -> None:
        self._offer_sizes()
        self._tabulate()

    def table(self) -> pd.DataFrame:
        self._offer_sizes()
        return costs(self._shown.runs, self.size.value, {key: box.value for key, box in self.prices.items()})

    def _offer_sizes(self) -> None:
        """At first, the largest size that the most machines ran."""
        entrants: Counter[int] = Counter()
        for run, curves in self._shown.runs.items():
            entrants.update(right_answers(curves[curves["contestant"].isin(RENTED)])["size"])
            controls.set_visible(self.prices[run, GPU], GPU in set(curves["contestant"]))
        options = tuple((amount(size, self._shown.workload.unit), size) for size in sorted(entrants))
        if options != self.size.options:
            self.size.options = options
            self.size.value = max(entrants, key=lambda size: (entrants[size], size), default=None)

    def _tabulate(self) -> None:
        table = self.table()
        if table.empty:
            self.text.value = markup.hint("Press Run first.")
            return
        cost = table["cost_of_1000_jobs"]
        rows = pd.DataFrame(
            {
                "Machine": [LABELS[key] for key in zip(table["run"], table["contestant"], strict=True)],
                "One job": table["seconds"].map(duration),
                "Cost of 1,000 jobs": cost.map(rounded),
                "Jobs per unit of money": (1000 / cost).map(rounded),
            }
        )
        self.text.value = markup.table(rows, bars=list(cost.min() / cost), marked=int(cost.argmin())) + markup.hint(
            "The best value is shaded. A machine that did not run this size, or got it wrong, is left out."
        )
