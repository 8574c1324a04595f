"""The sidebar."""

import re
from collections.abc import Mapping
from typing import Any

import ipywidgets

from gpubio import InputError, hmmsearch
from gpubio.hmmsearch.options import SCORE_FOR_EVALUE
from gpubio.runtime.errors import quoted
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.cluster import ClusterChoice
from gpubio_widgets.shell.controls import UNSET, menu, slider, text, tick, whole_number
from gpubio_widgets.shell.inputs import FileInput
from gpubio_widgets.shell.runner import Runner

EVALUES = [1e-100, 1e-50, 1e-30, 1e-20, 1e-10, 1e-5, 0.001, 0.01, 0.1, 1, 10]
P_VALUES = [1e-7, 1e-6, 1e-5, 1e-4, 0.001, 0.005, 0.02, 0.05, 0.1, 0.5, 1]
TYPED = (*SCORE_FOR_EVALUE.values(), "Z", "domZ")
"""Numbers that may be left out."""
FILTER_SETTINGS = ("F1", "F2", "F3", "bias_filter")


def _option_controls() -> dict[str, ipywidgets.Widget]:
    """A control for each keyword of ``hmmsearch.search``."""
    cutoffs = [
        ("E-values", UNSET),
        ("gathering (GA)", "gathering"),
        ("trusted (TC)", "trusted"),
        ("noise (NC)", "noise"),
    ]
    lacking = [("refuse the profile", "error"), ("use E-values", "evalue")]
    by_score = "A score takes the place of the E-value."
    return {
        "cutoffs": menu("Judge by", "Pfam's curators set a gathering cutoff, in bits, for each family.", cutoffs),
        "E": slider("Report E ≤", "-E: how many chance hits to put up with, for each profile.", EVALUES),
        "incE": slider("Include E ≤", "--incE: an included hit is one taken as significant.", EVALUES),
        "Z": text("Database size Z", "-Z: an E-value is a P-value times Z.", "the number of targets"),
        "missing_cutoffs": menu("If it has none", "For profiles that lack the cutoffs.", lacking),
        "domE": slider("Report c-E ≤", "--domE: tests a domain's conditional E-value.", EVALUES),
        "incdomE": slider("Include c-E ≤", "--incdomE: tests a domain's conditional E-value.", EVALUES),
        "domZ": text("domZ", "--domZ: a c-Evalue is a P-value times domZ.", "the reported targets"),
        "T": text("Report hit ≥", f"-T. {by_score}", "bits"),
        "incT": text("Include hit ≥", f"--incT. {by_score}", "bits"),
        "domT": text("Report dom. ≥", f"--domT. {by_score}", "bits"),
        "incdomT": text("Include dom. ≥", f"--incdomT. {by_score}", "bits"),
        "filters": tick(
            "Use the filters", "Without them (--max) the search is a little more sensitive, and far slower."
        ),
        "F1": slider("MSV P ≤", "--F1: the share of unrelated targets that should pass.", P_VALUES),
        "F2": slider("Viterbi P ≤", "--F2: the share of unrelated targets that should pass.", P_VALUES),
        "F3": slider("Forward P ≤", "--F3: the share of unrelated targets that should pass.", P_VALUES),
        "bias_filter": tick("Filter by composition (bias)", "Drops targets that match only in their mix of residues."),
        "null2": tick("Correct scores for composition", "The null2 correction. Without it, false hits are common."),
        "remove_gaps": tick("Remove gaps from the targets", "For aligned FASTA."),
        "assume_protein": tick("Search what looks like DNA", "For proteins made of little but A, C, G, T and N."),
        "seed": whole_number("Seed", "Of the sampling that separates crowded domains."),
        "device": controls.devices_menu(),
        "threads": controls.threads_menu(),
        "allow_long": controls.long_run_tick(),
    }


class Sidebar:
    def __init__(self, runner: Runner, profiles: Any, targets: Any, initial: Mapping[str, Any]) -> None:
        options = dict(initial)
        self.cluster = ClusterChoice(options.pop("client", None), options.pop("checkpoint", None))
        self.files = {
            "profiles": FileInput(runner, "Profiles", ".hmm or .h3m"),
            "targets": FileInput(runner, "Targets", "protein FASTA"),
        }
        for field, given in zip(self.files.values(), (profiles, targets), strict=True):
            field.set(given)
        self.build = tick("Build the profile from an alignment", "Profiles then takes an alignment, or one sequence.")
        typed = {name: str(value) for name, value in options.items() if name in TYPED and value is not None}
        self.options = controls.OptionControls(_option_controls(), hmmsearch.search, {**options, **typed})
        self.example_button = controls.example_button()

    def widgets(self) -> list[ipywidgets.Widget]:
        place = self.options.place
        return [
            markup.heading("Data"),
            *self.files.values(),
            self.build,
            markup.heading("Thresholds"),
            *place("cutoffs", "missing_cutoffs", "E", "incE", "Z"),
            ipywidgets.HTML(markup.hint("Thresholds act at once, with no new search.")),
            controls.folded("Domain thresholds", place("domE", "incdomE", "domZ")),
            controls.folded("Thresholds in bits", place("T", "incT", "domT", "incdomT")),
            controls.folded("Filters", place("filters", *FILTER_SETTINGS)),
            controls.folded("More options", [*self.options.unplaced(), self.example_button]),
            self.cluster,
        ]

    def inputs(self) -> list[ipywidgets.Widget]:
        return [*self.files.values(), *self.options.values(), self.build, self.cluster]

    def values(self) -> dict[str, Any]:
        """Every option. One that the others make idle is at its default."""
        values = dict(hmmsearch.search.__kwdefaults__ or {})
        chosen = self.options.chosen()
        values |= {name: self._number(name) if name in TYPED else chosen[name] for name in self._in_force()}
        return {name: values[name] for name in self.options}

    def show_relevant(self) -> None:
        in_force = self._in_force()
        self.options.show_only([name for name in self.options if name != "missing_cutoffs" or name in in_force])
        for name, control in self.options.items():
            control.disabled = name not in in_force

    def show_database_size(self, targets: int | None) -> None:
        self.options["Z"].placeholder = "the number of targets" if targets is None else f"{targets:,}: all targets"

    def _in_force(self) -> list[str]:
        value = {name: control.value for name, control in self.options.items()}
        idle = {evalue for evalue, score in SCORE_FOR_EVALUE.items() if value[score].strip()}
        if value["cutoffs"] == UNSET:
            idle.add("missing_cutoffs")
        elif value["missing_cutoffs"] == "error":
            idle.update(SCORE_FOR_EVALUE, SCORE_FOR_EVALUE.values())
        if not value["filters"]:
            idle.update(FILTER_SETTINGS)
        return [name for name in value if name not in idle]

    def _number(self, name: str) -> float | None:
        typed = self.options[name].value.strip()
        has_thousands = re.fullmatch(r"\d{1,3}(,\d{3})+", typed)
        try:
            return float(typed.replace(",", "") if has_thousands else typed) if typed else None
        except ValueError:
            raise InputError(f"{name} is {quoted(typed)}. Type a number, such as 25 or 1e6, or nothing.") from None
