"""The sidebar."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets

from gpubio import InputError, cell
from gpubio.cell.options import SBML_UNITS as UNITS
from gpubio.runtime.errors import quoted
from gpubio.runtime.files.names import names_of
from gpubio_widgets.apps.cell.groups import COLOURS, Group, choices, coloured
from gpubio_widgets.apps.cell.session import Plan
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.cluster import ClusterChoice
from gpubio_widgets.shell.controls import menu, text, whole_number
from gpubio_widgets.shell.inputs import FileInput
from gpubio_widgets.shell.runner import Runner

USUAL_REPLICATES = 2
EXAMPLES = {
    "JAK-STAT in a cell": "jak_stat_spatial",
    "JAK-STAT, well mixed": "jak_stat",
    "A + B ⇌ C": "binding",
    "morphogen gradient": "gradient",
}
RATE_UNITS = ("1/(µm³ s)", "1/s", "µm³/s")


def _option_controls() -> dict[str, ipywidgets.Widget]:
    """A control for each keyword of ``cell.simulate`` that has a value of its own by default."""
    return {
        "replicates": whole_number("Replicates", "Independent runs. The 3D view follows the first."),
        "selection": menu("Rivals", "Which of two reactions that need one particle wins.", ["random", "distance"]),
        "device": controls.devices_menu(),
        "threads": controls.threads_menu(),
        "allow_long": controls.long_run_tick(),
    }


def offer(control: ipywidgets.Widget, names: Sequence[str], nothing: str) -> None:
    """Give a menu names, after a first entry that stands for none."""
    control.options = [(nothing, ""), *((name, name) for name in names)]
    control.value = ""


class Experiment(ipywidgets.VBox):
    """Rates that differ from the model's, and knock-outs."""

    def __init__(self, runner: Runner, on_change: Callable[[], object], rates: Any, knock_out: Any) -> None:
        self._rates = dict(rates or {})
        self._gone = names_of("knock_out", knock_out)
        self._on_change = on_change
        self._reactions = dict[str, cell.Reaction]()
        self._list = ipywidgets.HTML()
        self.knock_out = menu("Knock out", "A species that is no longer made, or a reaction that stops.", [])
        self.reaction = menu("Change rate of", "Choose a reaction, and then type its constant.", [])
        self.rate = text("Rate", "The constant k of the Plan tab. Leave it blank for the model's.", "")
        self.undo = ipywidgets.Button(description="Undo the changes", layout={"width": "auto"})
        self.knock_out.add_class("gpubio-knock-out").observe(runner.on_loop(self._knock_out_chosen), "value")
        self.reaction.observe(runner.on_loop(self._show), "value")
        self.rate.observe(runner.on_loop(self._rate_typed), "value")
        self.undo.on_click(runner.on_loop(self._undo))
        super().__init__([self.knock_out, self.reaction, self.rate, self._list, self.undo])
        self._show()

    def changes(self) -> dict[str, Any]:
        changes: dict[str, Any] = {"rates": dict(self._rates), "knock_out": list(self._gone)}
        return {name: value for name, value in changes.items() if value}

    def adopt(self, model: cell.Model) -> None:
        self._reactions = {one.name: one for one in model.reactions}
        offer(self.knock_out, [*(one.name for one in model.species), *self._reactions], "choose…")
        offer(self.reaction, list(self._reactions), "choose…")

    def clear(self) -> None:
        self._rates = {}
        self._gone = []
        self._show()

    def _undo(self) -> None:
        self.clear()
        self._on_change()

    def _knock_out_chosen(self) -> None:
        if name := self.knock_out.value:
            self._gone = list(dict.fromkeys([*self._gone, name]))
            self.knock_out.value = ""
            self._show()
            self._on_change()

    def _rate_typed(self) -> None:
        name = self.reaction.value
        rate = number_in(self.rate)
        if name and rate != self._rates.get(name):
            self._rates.pop(name, None)
            self._rates |= {} if rate is None else {name: rate}
            self._show()
            self._on_change()

    def _show(self) -> None:
        if reaction := self._reactions.get(self.reaction.value):
            unit = "× its law" if reaction.law else RATE_UNITS[min(2, len(reaction.reactants))]
            self.rate.description = f"to ({unit})"
            self.rate.placeholder = f"{reaction.rate:.4g}"
        self.rate.value = str(self._rates.get(self.reaction.value, ""))
        lines = [f"{name} is knocked out." for name in self._gone]
        lines += [f"{name} has the rate {rate}." for name, rate in self._rates.items()]
        advice = markup.hint("Run applies this from the start, and Continue from now on.")
        self._list.value = "".join(map(markup.headline, lines)) + advice * bool(lines)
        controls.set_visible(self.rate, reaction is not None)
        controls.set_visible(self.undo, bool(lines))


def number_in(box: ipywidgets.Text) -> float | None:
    """None if it is blank."""
    try:
        return (int if box.value.isdecimal() else float)(box.value) if box.value.strip() else None
    except ValueError:
        raise InputError(f"{box.description} holds {quoted(box.value)}. Type a number, or leave it blank.") from None


class Sidebar:
    def __init__(self, runner: Runner, on_change: Callable[[], object], initial: Mapping[str, Any]) -> None:
        options = {"replicates": USUAL_REPLICATES, **initial}
        self.cluster = ClusterChoice(options.pop("client", None), options.pop("checkpoint", None))
        self.example = menu("Example", "Built-in models.", [("choose…", ""), *EXAMPLES.items()])
        self.example.add_class("gpubio-example")
        self.file = FileInput(runner, "Model", "SBML, Smoldyn or text")
        self.numbers = {
            "time": text("Time (s)", "How long Run, or Continue after the end, simulates.", ""),
            "dt": text("Time step (s)", "Leave it blank for the model's, or else the one proposed.", ""),
            "volume": text("Volume (µm³)", "The model is scaled to it, at the same concentrations.", "the model's"),
            "diffusion": text("Diffusion (µm²/s)", "For every species.", "the model's"),
            "seed": text("Seed", "It repeats a run on the same kind of device.", "the model's, or 0"),
        }
        for name, box in self.numbers.items():
            box.value = "" if (value := options.pop(name, None)) is None else str(value)
        units = [("the file's", ""), *((unit, unit) for unit in UNITS)]
        self.file_units = menu("SBML levels in", "For an SBML file that declares no unit, or a wrong one.", units)
        controls.set_value(self.file_units, options.pop("units", None) or "")
        self.experiment = Experiment(runner, on_change, options.pop("rates", None), options.pop("knock_out", ()))
        self.watched = menu("Time the first", "The species whose first passage is timed.", [("nothing", "")])
        self.level = whole_number("to reach a count", "The number of molecules to wait for.")
        self.watch(options.pop("first_passage", None) or {})
        self.options = controls.OptionControls(_option_controls(), cell.simulate, options)
        self.shown = ipywidgets.SelectMultiple(rows=7, layout={"width": "auto"})
        self.units = menu("Units", "Of the curves and the tables by region.", ["nM", "molecules"])
        self._choices: dict[str, list[str]] = {}
        self._adopted: object = None

    def widgets(self) -> list[ipywidgets.Widget]:
        time, dt, volume, *more = self.numbers.values()
        return [
            *(markup.heading("Cell"), self.example, self.file),
            *(time, dt, volume, *self.options.place("replicates")),
            *(markup.heading("Experiment"), self.experiment),
            markup.heading("Show"),
            markup.with_hint(f"Ctrl-click or ⌘-click for up to {len(COLOURS)}.", self.shown, self.units),
            controls.folded("First passage", [self.watched, self.level]),
            controls.folded("More options", [*more, self.file_units, *self.options.unplaced()]),
            self.cluster,
        ]

    def inputs(self) -> list[ipywidgets.Widget]:
        """Apart from the model's, which also clear what was chosen for the last."""
        return [*self.options.values(), *self.numbers.values(), self.file_units, self.watched, self.level, self.cluster]

    def watch(self, levels: Mapping[str, int]) -> None:
        if len(levels) > 1:
            raise InputError("The app times one first passage. For several, call cell.simulate.")
        name, self.level.value = next(iter(levels.items()), ("", 1))
        controls.set_value(self.watched, name)

    def forget_model(self) -> None:
        """Drop what was chosen for the last model, and may not suit the next."""
        for name in ("time", "dt", "volume", "diffusion"):
            self.numbers[name].value = ""
        self.file_units.value = ""
        self.experiment.clear()
        self.watch({})

    def adopt(self, plan: Plan) -> None:
        """Offer the model's names, and show what the blank boxes stand for."""
        model = plan.recipe.model
        scheme = plan.scheme
        self.numbers["time"].placeholder = f"{model.time:g}, the model's" if model.time else f"{scheme.time:g}, assumed"
        self.numbers["dt"].placeholder = f"{model.dt:g}, the model's" if model.dt else f"{scheme.dt:.3g}, proposed"
        if self._adopted == plan.request.source_key:
            return
        self._adopted = plan.request.source_key
        self._choices, first = choices(model)
        self.experiment.adopt(model)
        watched = self.watched.value
        offer(self.watched, [one.name for one in model.species if not one.clamped], "nothing")
        controls.set_value(self.watched, watched)
        self.shown.value = ()  # or the browser would look for the old choice among the new options
        self.shown.options = list(self._choices)
        self.shown.value = first

    def groups(self) -> dict[str, Group]:
        return coloured({name: self._choices[name] for name in self.shown.value})

    def reading(self) -> dict[str, Any]:
        values = {name: number_in(self.numbers[name]) for name in ("volume", "diffusion")}
        return {
            name: one for name, one in (values | {"units": self.file_units.value or None}).items() if one is not None
        }

    def values(self) -> dict[str, Any]:
        values = {name: number_in(self.numbers[name]) for name in ("dt", "seed")}
        watch = {"first_passage": {self.watched.value: self.level.value} if self.watched.value else None}
        return values | watch | self.options.chosen()
