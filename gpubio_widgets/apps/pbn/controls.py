"""The sidebar."""

from collections.abc import Mapping
from typing import Any

import ipywidgets

from gpubio import pbn
from gpubio.runtime.files.names import assignments, join_names, names_of, split_names
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.cluster import ClusterChoice
from gpubio_widgets.shell.controls import menu, or_unset, slider, text, whole_number
from gpubio_widgets.shell.inputs import FileInput
from gpubio_widgets.shell.runner import Runner

NOISE_MEANINGS = {
    "auto": "About the same noise for each update of a node: exclusive, but rule if asynchronous or very large.",
    "exclusive": "A step in which noise flips a node runs no rule, as in ASSA-PBN.",
    "after": "Noise flips nodes after the rules have run, as in optPBN.",
    "rule": "Only a node that is being updated can err, as in MaBoSS.",
}


def _option_controls() -> dict[str, ipywidgets.Widget]:
    """A control for each keyword of ``pbn.steady_state`` that takes one value."""
    updates = [("file's, or synchronous", "auto"), ("synchronous", "sync"), ("asynchronous", "async")]
    rates = [("file's, or 0.001", "auto"), *((f"{rate:g}", rate) for rate in (0, 0.0001, 0.001, 0.01, 0.05))]
    steps = or_unset("usual", [1000, 10**4, 10**5, 10**6, 10**7])
    return {
        "update": menu("Update", "All nodes at once, or one at random in each step.", updates),
        "perturbation": menu("Noise", "The chance that a node flips, as the convention says.", rates),
        "noise": menu("Convention", "Tools differ in this, and so do their answers.", list(NOISE_MEANINGS)),
        "precision": slider(
            "Precision ±", "The half-width that each interval must reach.", [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03]
        ),
        "confidence": menu("Confidence", "Of the intervals.", [0.9, 0.95, 0.99]),
        "max_steps": menu("Most steps", "After which the figures are shown even if they have not converged.", steps),
        "seed": whole_number("Seed", "The same seed gives the same figures on any device."),
        "device": controls.devices_menu(),
        "threads": controls.threads_menu(),
        "allow_long": controls.long_run_tick(),
    }


class Sidebar:
    def __init__(self, runner: Runner, initial: Mapping[str, Any]) -> None:
        options = dict(initial)
        self.cluster = ClusterChoice(options.pop("client", None), options.pop("checkpoint", None))
        examples = [("choose…", ""), ("cell cycle, 10 nodes", "cell_cycle"), ("leukemia, 60 nodes", "leukemia")]
        self.example = menu("Example", "Published networks.", examples).add_class("gpubio-example")
        self.file = FileInput(runner, "Model", ".bnet, ASSA or SBML")
        self.texts = {
            "clamp": text("Clamped", "Nodes held at 0 or 1. Tapping the diagram fills this in.", "node=0, node=1"),
            "readout": text("Readout", "What a screen watches: a node, or an expression such as a & !b.", ""),
            "non_perturbed": text("Free of noise", "Nodes that noise never flips.", "names, with commas"),
            "start": text("Start", "Chances of starting at 1, otherwise the file's or a half.", "node=0.9, node=0"),
        }
        self.texts["clamp"].add_class("gpubio-clamps")
        for name in ("clamp", "start"):
            self.write_values(name, options.pop(name, None) or {})
        self.texts["readout"].value = options.pop("readout", None) or ""
        self.texts["non_perturbed"].value = join_names(names_of("non_perturbed", options.pop("non_perturbed", ())))
        self.options = controls.OptionControls(_option_controls(), pbn.steady_state, options)
        self._noise_meaning = ipywidgets.HTML()

    def widgets(self) -> list[ipywidgets.Widget]:
        texts = self.texts
        place = self.options.place
        return [
            markup.heading("Network"),
            self.example,
            self.file,
            markup.heading("Experiment"),
            texts["clamp"],
            texts["readout"],
            markup.heading("Dynamics"),
            *place("update", "perturbation", "noise"),
            self._noise_meaning,
            *place("precision"),
            controls.folded("More options", [texts["non_perturbed"], texts["start"], *self.options.unplaced()]),
            self.cluster,
        ]

    def inputs(self) -> list[ipywidgets.Widget]:
        """Apart from the model's, which also clear what named its nodes."""
        return [*self.options.values(), *self.texts.values(), self.cluster]

    def values(self) -> dict[str, Any]:
        values = self.options.chosen() | {name: self.read_values(name) or None for name in ("clamp", "start")}
        return values | {"non_perturbed": tuple(split_names(self.texts["non_perturbed"].value))}

    def read_values(self, name: str) -> dict[str, float]:
        box = self.texts[name]
        return assignments(box.description, split_names(box.value))

    def write_values(self, name: str, values: Mapping[str, float]) -> None:
        self.texts[name].value = ", ".join(join_names([f"{node}={value:g}"]) for node, value in values.items())

    def show_relevant(self) -> None:
        self._noise_meaning.value = markup.hint(NOISE_MEANINGS.get(self.options["noise"].value, ""))
