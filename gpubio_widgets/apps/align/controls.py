"""The sidebar."""

from collections.abc import Mapping
from typing import Any

import ipywidgets

from gpubio import InputError, align
from gpubio.align.options import AlignmentOptions
from gpubio.align.reading import qualities
from gpubio.runtime.errors import quoted
from gpubio_widgets.apps.align.examples import EXAMPLES, Example
from gpubio_widgets.shell import controls, markup
from gpubio_widgets.shell.cluster import ClusterChoice
from gpubio_widgets.shell.controls import UNSET, menu, slider, text, tick
from gpubio_widgets.shell.inputs import FileInput
from gpubio_widgets.shell.runner import Runner

CAPS = [1, 4, 16, 64, 200, 500]


def _option_controls() -> dict[str, ipywidgets.Widget]:
    """For keywords of ``align.map_reads``."""
    libraries = [("no", False), ("yes, find the kind", "auto"), ("directional", "directional"), ("PBAT", "pbat")]
    libraries.append(("non-directional", "non-directional"))
    layouts = [("judge by names", UNSET), ("interleaved pairs", True), ("single reads", False)]
    encodings = [("judge by the reads", "auto"), *((title, name) for name, title in qualities.TITLES.items())]
    scores = "Match, mismatch, gap opening and extension: BWA-MEM has 1, 4, 6, 1 and Arioc 2, 6, 5, 3."
    return {
        "bisulfite": menu("Bisulfite", "For WGBS and EM-seq. The first reads tell the library's kind.", libraries),
        "repeat_cap": slider("Repeat cap", "The most locations tried for one seed. Fewer is faster.", CAPS),
        "scores": menu("Scores", scores, [("BWA-MEM's", "bwa"), ("Arioc's", "arioc")]),
        "end_to_end": tick("End to end, with no clipping", "Every base of a read must align."),
        "mark_duplicates": tick("Mark duplicates", "Flag reads that look like copies made by PCR."),
        "read_group": text("Read group", "Variant callers need one: a sample's name, or a whole @RG line.", "none"),
        "extended_cigar": tick("Write = and X in place of M", "In the CIGAR."),
        "methylation_contexts": menu("Cytosines", "Of the table beside the BAM.", [("CpG", "cpg"), ("all", "all")]),
        "interleaved": menu("One file holds", "Neighbours of one name are mates, and the rest are single.", layouts),
        "qualities": menu("Qualities", "How the file writes them. The BAM file gets Phred's scale.", encodings),
        "check_library": tick("Check the library", "Refuse first reads that contradict the Bisulfite setting."),
        "insert_size": text("Insert size", "Mean and SD in bases, such as 400, 50.", "estimated"),
        "device": controls.devices_menu(),
        "threads": controls.threads_menu(),
        "allow_long": controls.long_run_tick(),
    }


class Sidebar:
    def __init__(self, runner: Runner, inputs: Mapping[str, Any], out: Any, options: Mapping[str, Any]) -> None:
        titles = [(example.title, example) for example in EXAMPLES.values()]
        self.example = menu("Example", "Fills in the boxes below.", [("none", UNSET), *titles])
        self.example.style.description_width = "70px"
        self.files = {
            "reference": FileInput(runner, "Reference", "FASTA or index"),
            "reads": FileInput(runner, "Reads", "FASTQ or FASTA"),
            "mates": FileInput(runner, "Mates", "if a second file"),
        }
        for role, given in inputs.items():
            self.files[role].set(given)
        self.out = text("BAM file", "It is sorted and indexed.", "a temporary one").add_class("gpubio-out")
        self.out.style.description_width, self.out.value = "70px", "" if out is None else str(out)
        self.replace = tick("Replace it if it exists", "With its index, and its table of methylation.")
        self.sparse = tick("Sparse index", "Under half as many seeds, for a genome that would not fit otherwise.")
        given = {**options, "bisulfite": AlignmentOptions(bisulfite=options.get("bisulfite", False)).bisulfite}
        self.cluster = ClusterChoice(given.pop("client", None), given.pop("checkpoint", None))
        self.sparse.value = bool(given.pop("sparse", False))
        if given.get("insert_size") is not None:
            given["insert_size"] = ", ".join(map(str, given["insert_size"]))
        self.options = controls.OptionControls(_option_controls(), align.map_reads, given)

    def widgets(self) -> list[ipywidgets.Widget]:
        place = self.options.place
        written = place("mark_duplicates", "extended_cigar", "read_group", "methylation_contexts")
        return [
            markup.heading("Data"),
            self.example,
            *self.files.values(),
            markup.heading("Alignment"),
            *place("bisulfite", "repeat_cap", "scores", "end_to_end"),
            markup.heading("Output"),
            self.out,
            self.replace,
            controls.folded("What is written", written),
            controls.folded("More options", [self.sparse, *self.options.unplaced()]),
            self.cluster,
        ]

    def inputs(self) -> list[ipywidgets.Widget]:
        return [*self.files.values(), *self.options.values(), self.sparse, self.out, self.replace, self.cluster]

    def load(self, example: Example) -> None:
        self.example.value = example
        for role, field in self.files.items():
            field.set(example if role in example.names else None, example.names.get(role))
        self.options["bisulfite"].value = example.bisulfite
        self.options["interleaved"].value = UNSET

    def show_relevant(self) -> None:
        reads = self.files["reads"]
        mates = self.files["mates"]
        example = self.example.value
        if isinstance(mates.value, Example) and mates.value is not reads.value:
            mates.set(None)
        if example != UNSET and any(self.files[role].value is not example for role in example.names):
            self.example.value = UNSET
        controls.set_visible(self.replace, bool(self.out.value.strip()))
        self.options.show_only(self._in_force())

    def values(self) -> dict[str, Any]:
        """Every option. One that the others make idle is at its default."""
        values = {name: (align.map_reads.__kwdefaults__ or {})[name] for name in self.options}
        for name in self._in_force():
            value = self.options[name].value
            values[name] = None if value in (UNSET, "") else value
        return values | {"insert_size": _mean_and_sd(values["insert_size"] or "")}

    def _in_force(self) -> list[str]:
        idle = {
            "methylation_contexts": not self.options["bisulfite"].value,
            "interleaved": self.files["mates"].value is not None,
        }
        return [name for name in self.options if not idle.get(name)]


def _mean_and_sd(typed: str) -> tuple[float, float] | None:
    if not typed.strip():
        return None
    try:
        mean, sd = map(float, typed.replace(",", " ").split())
    except ValueError:
        raise InputError(f"The insert size is {quoted(typed)}. Type a mean and an SD, such as 400, 50.") from None
    return mean, sd
