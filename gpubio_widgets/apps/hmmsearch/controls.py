"""The sidebar of the profile search app."""

from typing import Any

import ipywidgets

from gpubio import hmmsearch
from gpubio_widgets.shell import (
    Box,
    Control,
    FileInput,
    JobControls,
    Menu,
    OptionControls,
    Page,
    Request,
    Slider,
    Tick,
    controls,
    markup,
)

EVALUES = [1e-100, 1e-50, 1e-30, 1e-20, 1e-10, 1e-5, 0.001, 0.01, 0.1, 1.0, 10.0]
P_VALUES = [1e-7, 1e-6, 1e-5, 1e-4, 0.001, 0.005, 0.02, 0.05, 0.1, 0.5, 1.0]
SCORE_FOR_EVALUE = {"E": "T", "incE": "incT", "domE": "domT", "incdomE": "incdomT"}
FILTER_OPTIONS = ("F1", "F2", "F3", "bias_filter")
BUILD = "Build the profile from an alignment"
ALL_TARGETS = "the number of targets"

CONTROLS: dict[str, Control] = {
    "cutoffs": Menu(
        "Judge by",
        names={None: "E-values", "gathering": "gathering (GA)", "trusted": "trusted (TC)", "noise": "noise (NC)"},
        hint="Pfam's curators set a gathering cutoff, in bits, for each family.",
    ),
    "missing_cutoffs": Menu(
        "If it has none",
        names={"error": "refuse the profile", "evalue": "use E-values"},
        hint="What to do with a profile that lacks the cutoffs.",
    ),
    "E": Slider("Report E ≤", EVALUES),
    "incE": Slider("Include E ≤", EVALUES),
    "Z": Box("Database size Z", ALL_TARGETS),
    "domE": Slider("Report c-E ≤", EVALUES),
    "incdomE": Slider("Include c-E ≤", EVALUES),
    "domZ": Box("domZ", "the reported targets"),
    "T": Box("Report hit ≥", "bits"),
    "incT": Box("Include hit ≥", "bits"),
    "domT": Box("Report dom. ≥", "bits"),
    "incdomT": Box("Include dom. ≥", "bits"),
    "filters": "Use the filters",
    "F1": Slider("MSV P ≤", P_VALUES),
    "F2": Slider("Viterbi P ≤", P_VALUES),
    "F3": Slider("Forward P ≤", P_VALUES),
    "bias_filter": "Filter by composition (bias)",
    "null2": "Correct scores for composition",
    "remove_gaps": "Remove gaps from the targets",
    "assume_protein": Tick("Search what looks like DNA", hint="For proteins made of little but A, C, G, T and N."),
    "tformat": Menu("Targets' format", names={None: "tell from the file"}),
    "seed": "Seed",
}

# The library's advice on functions and options, and what to do in the app instead.
ADVICE = {
    "make a profile of it with gpubio.hmmsearch.build_profile or hmmbuild": f"tick “{BUILD}”",
    ", for gpubio.hmmsearch.build_profile": "",
    "Make a profile of it first": f"Tick “{BUILD}”",
    "Search with it as it is": f"Untick “{BUILD}”",
    "Rebuild it with gpubio.hmmsearch.build_profile or hmmbuild": f"Give its alignment, and tick “{BUILD}”",
    ", for gpubio hmmsearch. The profiles and the sequences look swapped: the profiles come first": (
        ". It belongs under “Profiles”, and the proteins belong in “Targets”"
    ),
    "the profiles come first": "the proteins belong in “Targets”, and the profiles in “Profiles”",
    "Search without cutoffs, or hold those profiles to E-values with missing_cutoffs='evalue' "
    "(--missing-cutoffs evalue)": "Set “Judge by” to E-values, or “If it has none” to use E-values",
    "drop their gaps with remove_gaps=True (--remove-gaps)": "tick “Remove gaps from the targets”, in More options",
    "pass assume_protein=True (--assume-protein)": "tick “Search what looks like DNA”, in More options",
    ", or its index, from 0": "",
}


def naming_the_controls(message: str) -> str:
    for in_python, in_the_app in ADVICE.items():
        message = message.replace(in_python, in_the_app)
    return message


class Sidebar:
    def __init__(self, page: Page, given: dict[str, Any]) -> None:
        self.profiles = FileInput(page, "profiles", "Profiles", "path: .hmm or .h3m")
        self.targets = FileInput(page, "targets", "Targets", "path: protein FASTA")
        self.build = controls.tick(BUILD, "“Profiles” then also takes an alignment, or one sequence.")
        self.example_button = controls.example_button()
        self._job = JobControls(hmmsearch.search, given)
        self._options = OptionControls([hmmsearch.search], CONTROLS, given)

    def widgets(self) -> list[ipywidgets.Widget]:
        place = self._options.place
        return [
            markup.heading("Data"),
            self.profiles,
            self.targets,
            self.build,
            markup.heading("Thresholds"),
            *place("cutoffs", "missing_cutoffs", "E", "incE", "Z"),
            ipywidgets.HTML(markup.hint("Thresholds act at once, with no new search.")),
            controls.folded("Domain thresholds", place("domE", "incdomE", "domZ")),
            controls.folded("Thresholds in bits", place(*SCORE_FOR_EVALUE.values())),
            controls.folded("Filters", place("filters", *FILTER_OPTIONS)),
            controls.folded("More options", [*self._options.unplaced(), *self._job.widgets, self.example_button]),
            self._job.cluster,
        ]

    def set_inputs(self, profiles: Any, targets: Any) -> None:
        """An input that is None becomes the example's."""
        inputs = [(self.profiles, profiles, "Example: 12 families"), (self.targets, targets, "Example: a proteome")]
        for place, (box, given, example) in enumerate(inputs):
            if given is None:
                box.set_example(hmmsearch.example()[place], example, f"hmmsearch.example()[{place}]")
            else:
                box.set(given)

    def about_the_targets(self) -> list[ipywidgets.Widget]:
        """The controls that describe one database, and would mislead about another."""
        return [self._options[name] for name in ("Z", "domZ", "remove_gaps", "assume_protein", "tformat")]

    def about_the_profiles(self) -> list[ipywidgets.Widget]:
        return [self._options["domZ"]]

    def show_database_size(self, targets: int | None) -> None:
        self._options["Z"].placeholder = ALL_TARGETS if targets is None else f"{targets:,}: all targets"

    def request(self) -> Request:
        options = self._options.chosen(self._idle_options())
        job = self._job.settings()
        data = {
            "profiles": self.profiles.read("Give the path of a file in “Profiles”, or upload one."),
            "targets": self.targets.read("Give the path of a FASTA file in “Targets”, or upload one."),
        }
        return Request(data, {"build": self.build.value}, options, job)

    def _idle_options(self) -> set[str]:
        """The options that have no effect with the cutoffs, scores and filters that are chosen."""
        value = self._options.value
        idle = {evalue for evalue, score in SCORE_FOR_EVALUE.items() if self._options[score].value.strip()}
        if value("cutoffs") is None:
            idle.add("missing_cutoffs")
        elif value("missing_cutoffs") == "error":
            idle.update(SCORE_FOR_EVALUE, SCORE_FOR_EVALUE.values())
        if not value("filters"):
            idle.update(FILTER_OPTIONS)
        return idle
