"""The sidebar of the profile search app."""

import re
from os import PathLike
from typing import Any

import ipywidgets

from gpubio import InputError, hmmsearch
from gpubio_widgets.shell import (
    Box,
    Control,
    FileInput,
    Input,
    JobControls,
    Menu,
    OptionControls,
    Page,
    Request,
    Slider,
    Tick,
    controls,
    markup,
    quoted,
)

EVALUES = [1e-100, 1e-50, 1e-30, 1e-20, 1e-10, 1e-5, 0.001, 0.01, 0.1, 1.0, 10.0]
P_VALUES = [1e-7, 1e-6, 1e-5, 1e-4, 0.001, 0.005, 0.02, 0.05, 0.1, 0.5, 1.0]
SCORE_FOR_EVALUE = {"E": "T", "incE": "incT", "domE": "domT", "incdomE": "incdomT"}
FILTER_OPTIONS = ("F1", "F2", "F3", "bias_filter")
BUILD = "Build the profile from an alignment"
PROGRAMS = {"search": "families in a database", "scan": "domains of a sequence", "jackhmmer": "relatives of a sequence"}
"""What each function finds, by its name."""
EXAMPLE_SEQUENCE = "938293.PRJEB85.HG003685_73"
"""A histidine kinase of the example, most of whose relatives only the second round finds."""
READING_OPTIONS = ("remove_gaps", "assume_protein", "tformat", "qformat", "mx", "popen", "pextend")
"""The options that matter to reading the input, or to making a profile of a sequence."""

FORMATS = {
    None: "tell from the file",
    "fasta": "FASTA",
    "uniprot": "UniProt",
    "embl": "EMBL",
    "genbank": "GenBank",
    "ddbj": "DDBJ",
    "stockholm": "Stockholm",
    "pfam": "Pfam's Stockholm",
    "afa": "aligned FASTA",
    "a2m": "A2M",
    "psiblast": "PSI-BLAST",
    "selex": "SELEX",
    "clustal": "Clustal",
    "clustallike": "like Clustal",
    "phylip": "PHYLIP, interleaved",
    "phylips": "PHYLIP, sequential",
}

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
    "Z": Box("Database size Z"),
    "domE": Slider("Report c-E ≤", EVALUES),
    "incdomE": Slider("Include c-E ≤", EVALUES),
    "domZ": Box("domZ", "the reported hits"),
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
    "tformat": Menu("Targets' format", names=FORMATS),
    "seed": "Seed",
}
SEQUENCE_CONTROLS: dict[str, Control] = {"qformat": Menu("Query format", names=FORMATS)}
# jackhmmer has its own two thresholds of inclusion, since their defaults are stricter.
ROUND_CONTROLS: dict[str, Control] = {
    "N": Slider("Rounds, at most", range(1, 11)),
    "incE": CONTROLS["incE"],
    "incdomE": CONTROLS["incdomE"],
    "mx": "Matrix",
    "popen": "P(open a gap)",
    "pextend": "P(extend a gap)",
    "weighting": Menu("Weights", names={"pb": "by position", "gsc": "by a tree", "blosum": "by clusters"}),
    "wid": "Identity, weights",
    "effective_number": Menu("Effective number", names={"entropy": "by entropy", "clust": "by clusters"}),
    "eset": Box("Or set it to", "as above"),
    "ere": Box("Bits a position", "0.59"),
    "esigma": "Bits a profile",
    "eid": "Identity, number",
    "prior": "Prior",
    "fragthresh": "Fragment share",
    "EmL": "MSV length",
    "EmN": "MSV samples",
    "EvL": "Viterbi length",
    "EvN": "Viterbi samples",
    "EfL": "Forward length",
    "EfN": "Forward samples",
    "Eft": "Forward tail",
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


def _pasted(text: str) -> Input:
    """Bare letters get a name, and lose the blanks and the numbers with which databases display them."""
    text = text.strip()
    if not text:
        raise InputError("Paste a protein's letters into the box, or give a file in “Or a file”.")
    if not re.match(r">|ID   |LOCUS ", text):
        text = ">query\n" + re.sub(r"[\s\d]", "", text)
    return Input(text, text, repr(text))


def _example_sequence() -> str:
    record = hmmsearch.example()[1].read_text().partition(f">{EXAMPLE_SEQUENCE} ")[2].partition(">")[0]
    return ">kinase\n" + "".join(record.splitlines()[1:]).rstrip("*")


class Sidebar:
    def __init__(self, page: Page, program: str, given: dict[str, Any]) -> None:
        if program not in PROGRAMS:
            raise InputError(f"program is {quoted(program)}; give one of: {', '.join(PROGRAMS)}.")
        hint = "These are HMMER's hmmsearch, hmmscan and jackhmmer."
        self.program = controls.menu("Analysis", hint, [(words, name) for name, words in PROGRAMS.items()])
        self.program.style.description_width = "70px"
        self.program.add_class("gpubio-program")
        self.program.value = program
        self.profiles = FileInput(page, "profiles", "Profiles", "path: .hmm or .h3m")
        self.targets = FileInput(page, "targets", "Targets", "path: FASTA or .pack")
        self.sequences = FileInput(page, "sequences", "Or a file", "path: protein FASTA")
        self.pasted = ipywidgets.Textarea(
            placeholder="Paste a protein, as letters or as FASTA", continuous_update=False, rows=5
        ).add_class("gpubio-pasted")
        self.pasted.layout.width = "auto"
        self.build = controls.tick(BUILD, "“Profiles” then also takes an alignment, or one sequence.")
        self.example_button = controls.example_button()
        self.pack_button = ipywidgets.Button(description="Pack the targets", layout={"width": "auto"})
        self.pack_button.tooltip = "Store them beside their file in a form that is searched sooner, and use that."
        self._job = JobControls(hmmsearch.search, given)
        shared = CONTROLS | SEQUENCE_CONTROLS
        self._options = OptionControls(
            [hmmsearch.search, hmmsearch.scan],
            shared,
            {name: value for name, value in given.items() if name in shared or name not in ROUND_CONTROLS},
        )
        self._rounds = OptionControls(
            [hmmsearch.jackhmmer], ROUND_CONTROLS, {name: given[name] for name in ROUND_CONTROLS if name in given}
        )
        self._thresholds_hint = ipywidgets.HTML()
        self._rounds.place("N", "incE", "incdomE")
        self._building = controls.folded("Building the profiles", self._rounds.unplaced())
        self.program.observe(page.runner.on_loop(self._clear_the_sizes), "value")

    def widgets(self) -> list[ipywidgets.Widget]:
        place = self._options.place
        rounds = self._rounds
        return [
            markup.heading("Data"),
            self.program,
            self.pasted,
            self.sequences,
            self.profiles,
            self.targets,
            self.build,
            rounds["N"],
            markup.heading("Thresholds"),
            *place("cutoffs", "missing_cutoffs", "E", "incE"),
            rounds["incE"],
            *place("Z"),
            self._thresholds_hint,
            controls.folded("Domain thresholds", [*place("domE", "incdomE"), rounds["incdomE"], *place("domZ")]),
            controls.folded("Thresholds in bits", place(*SCORE_FOR_EVALUE.values())),
            controls.folded("Filters", place("filters", *FILTER_OPTIONS)),
            self._building,
            controls.folded(
                "More options", [*self._options.unplaced(), *self._job.widgets, self.pack_button, self.example_button]
            ),
            self._job.cluster,
        ]

    def set_inputs(self, profiles: Any, targets: Any, sequences: Any) -> None:
        """An input that is None becomes the example's."""
        inputs = [(self.profiles, profiles, "Example: 12 families"), (self.targets, targets, "Example: a proteome")]
        for place, (box, given, example) in enumerate(inputs):
            if given is None:
                box.set_example(hmmsearch.example()[place], example, f"hmmsearch.example()[{place}]")
            else:
                box.set(given)
        is_text = isinstance(sequences, str) and re.match(r">|.*\n|[A-Za-z]{30,}\*?$", sequences)
        self.pasted.value = sequences if is_text else _example_sequence()
        self.sequences.set(None if is_text else sequences)

    def about_the_targets(self) -> list[ipywidgets.Widget]:
        """The controls that describe one database, and would mislead about another."""
        return [self._options[name] for name in ("Z", "domZ", "remove_gaps", "assume_protein", "tformat")]

    def about_the_profiles(self) -> list[ipywidgets.Widget]:
        return [self._options["domZ"]]

    def about_the_sequences(self) -> list[ipywidgets.Widget]:
        return [self._options["qformat"]]

    def show_database_size(self, size: int | None) -> None:
        counted = "profiles" if self.program.value == "scan" else "targets"
        self._options["Z"].placeholder = f"the number of {counted}" if size is None else f"{size:,}: all {counted}"

    def request(self) -> Request:
        program = self.program.value
        self._show_only_those_of(program)
        idle = self._idle_options()
        if program == "jackhmmer":
            options = self._options.chosen({*idle, *ROUND_CONTROLS}) | self._rounds.chosen(idle)
        else:
            options = self._options.chosen(idle) | self._rounds.chosen(ROUND_CONTROLS)
        job = self._job.settings()
        data = {"program": Input(program, program, repr(program))}
        if program != "jackhmmer":
            data["profiles"] = self.profiles.read("Give the path of a file in “Profiles”, or upload one.")
        if program != "search":
            data["sequences"] = _pasted(self.pasted.value) if self.sequences.value is None else self.sequences.read()
        if program != "scan":
            data["targets"] = self.targets.read("Give the path of a FASTA file in “Targets”, or upload one.")
        reading = {name: options[name] for name in READING_OPTIONS if name in options}
        return Request(data, reading | {"build": self.build.value and "profiles" in data}, options, job)

    def _show_only_those_of(self, program: str) -> None:
        has_rounds = program == "jackhmmer"
        targets = self.targets.content
        is_own_file = targets.exists and isinstance(targets.value, str | PathLike) and not targets.is_example
        for widget, is_visible in {
            self.pasted: program != "search" and self.sequences.value is None,
            self.sequences: program != "search",
            self.profiles: not has_rounds,
            self.build: not has_rounds,
            self.targets: program != "scan",
            self._building: has_rounds,
            self.pack_button: program != "scan" and is_own_file and not str(targets.value).endswith(".pack"),
        }.items():
            controls.set_visible(widget, is_visible)
        self._thresholds_hint.value = markup.hint(
            "What a round includes makes the next profile, so a change searches again."
            if has_rounds
            else "Thresholds act at once, with no new search."
        )

    def _clear_the_sizes(self) -> None:
        """They count the targets in one program, and the profiles in another."""
        self._options.set("Z", None)
        self._options.set("domZ", None)

    def _idle_options(self) -> set[str]:
        """The options that have no effect with the program, cutoffs, scores and filters that are chosen."""
        value = self._options.value
        idle = {evalue for evalue, score in SCORE_FOR_EVALUE.items() if self._options[score].value.strip()}
        idle.add({"search": "qformat", "scan": "tformat", "jackhmmer": "cutoffs"}[self.program.value])
        if "cutoffs" in idle or value("cutoffs") is None:
            idle.add("missing_cutoffs")
        elif value("missing_cutoffs") == "error":
            idle.update(SCORE_FOR_EVALUE, SCORE_FOR_EVALUE.values())
        if not value("filters"):
            idle.update(FILTER_OPTIONS)
        return idle
