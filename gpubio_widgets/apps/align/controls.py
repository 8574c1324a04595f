"""The sidebar of the alignment app."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import ipywidgets

from gpubio import InputError, align
from gpubio_widgets.apps.align.state import EXAMPLES, INDEX_OPTIONS, TABLE_SUFFIXES, Example, is_index, whole_example
from gpubio_widgets.shell import (
    AnyPath,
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
    quoted,
    unquoted,
)

NO_EXAMPLE = "none"
CAPS = (1, 4, 16, 64, 200, 500)
LIBRARIES = {
    False: "no",
    "auto": "yes, find the kind",
    "directional": "directional",
    "pbat": "PBAT",
    "non-directional": "non-directional",
}
ENCODINGS = {"auto": "judge by the reads", "phred33": "Phred+33", "phred64": "Phred+64", "solexa": "Solexa+64"}
_DEFAULTS = inspect.signature(align.map_reads).parameters
# The shell puts labels in place of keywords. This advice needs more than that to be followed in the app.
_ADVICE = {
    r"Give bisulfite=True \(--bisulfite\)": f"Set “Bisulfite” to “{LIBRARIES['auto']}”",
    r"Leave out bisulfite \(--bisulfite\)": f"Set “Bisulfite” to “{LIBRARIES[False]}”",
    r"with interleaved=False \(--single\)": "by setting “One file holds” to “single reads”",
    r"with qualities='phred33'.*?\(--qualities\)": "under “Qualities”",
    r"\(sparse=True, --sparse\)": "(tick “Sparse index”)",
    r" \(ignore\w*=\d+\)": "",
    r" So does an index with sensitive=False[^.]*\.": "",
}


def in_the_sidebars_words(message: str) -> str:
    for pattern, words in _ADVICE.items():
        message = re.sub(pattern, words, message)
    return message


def _mean_and_sd(typed: str) -> tuple[float, ...]:
    try:
        mean, sd, *limits = map(float, typed.replace(",", " ").split())
    except ValueError:
        raise InputError(f"“Insert size” holds {quoted(typed)}. Type a mean and an SD, such as 400, 50.") from None
    return mean, sd, *limits


METHYLATION_OPTIONS: dict[str, Control] = {
    "methylation_contexts": Menu(
        "Cytosines", names={"cpg": "CpG"}, hint="Which cytosines the table beside the BAM file lists."
    ),
    "merge_cpg": Tick("Merge a CpG's two strands", hint="Give both cytosines of a CpG one line of the table."),
    "min_base_quality": "Least quality",
    "min_mapq": "Least MAPQ",
    "ignore": Box("Read 1, first", "by the M-bias"),
    "ignore_3prime": Box("Read 1, last", "by the M-bias"),
    "ignore_r2": Box("Read 2, first", "by the M-bias"),
    "ignore_3prime_r2": Box("Read 2, last", "by the M-bias"),
}
ENDS = [name for name in METHYLATION_OPTIONS if name.startswith("ignore")]
PLACEMENT_OPTIONS: dict[str, Control] = {
    "min_score": Box("Least score", "30 matches"),
    "unpaired_penalty": Box("Unpaired cost", "17 matches"),
    "rescue_mates": "Look for a read beside its mate",
    "pair_mates": "Prefer proper pairs",
    "five_prime_primary": "The 5' part is primary (Hi-C)",
    "keep_split_mapq": "Split parts keep their MAPQ",
    "alt": Box("ALT contigs", "the FASTA's .alt", parse=unquoted),
    "ignore_alt": "Treat ALT contigs like others",
}
RECORD_OPTIONS: dict[str, Control] = {
    "soft_clip_splits": "Soft-clip split parts",
    "splits_as_secondary": "Flag split parts as secondary",
    "secondary": "Other places as secondary records",
    "max_xa": "Most in XA",
    "max_xa_with_alt": "Most with ALT",
    "copy_comments": "Copy tags from the reads' names",
}
OPTIONS: dict[str, Control] = {
    "bisulfite": Menu(
        "Bisulfite", names=LIBRARIES, hint="For WGBS and EM-seq. The first reads tell the kind of library."
    ),
    "repeat_cap": Slider("Repeat cap", CAPS),
    "scores": Menu(
        "Scores",
        names={"bwa": "BWA-MEM's", "arioc": "Arioc's"},
        hint="For a match, a mismatch, and opening and extending a gap, BWA-MEM has 1, 4, 6, 1 and Arioc 2, 6, 5, 3.",
    ),
    "end_to_end": "End to end, with no clipping",
    "mark_duplicates": Tick("Mark duplicates", hint="Flag reads that look like copies made by PCR."),
    "duplicate_metrics": Tick(
        "Mark them and write metrics", hint="Also write the counts of duplicates, as Picard does."
    ),
    "optical_distance": "Optical pixels",
    "extended_cigar": "Write = and X in place of M",
    "read_group": Box(
        "Read group", "none", parse=str, hint="Variant callers need one. Type a sample's name, or a whole @RG line."
    ),
    **METHYLATION_OPTIONS,
    **PLACEMENT_OPTIONS,
    **RECORD_OPTIONS,
    "sparse": "Sparse index",
    "interleaved": Menu(
        "One file holds",
        names={None: "judge by names", True: "interleaved pairs", False: "single reads"},
        hint="By default, neighbours with the same name are mates, and the other reads are single.",
    ),
    "sort_memory": Box("Sort memory", "up to 4G", parse=str),
    "qualities": Menu("Qualities", names=ENCODINGS),
    "check_library": "Check the library",
    "insert_size": Box("Insert size", "estimated", parse=_mean_and_sd, show=lambda pair: ", ".join(map(str, pair))),
}


class Sidebar:
    def __init__(self, page: Page, out: AnyPath | None, options: Mapping[str, Any]) -> None:
        titles = [(example.title, name) for name, example in EXAMPLES.items()]
        self.example = controls.menu("Example", "It fills in the boxes below.", [(NO_EXAMPLE, NO_EXAMPLE), *titles])
        self.files = {
            "reference": FileInput(page, "reference", "Reference", "FASTA or index"),
            "reads": FileInput(page, "reads", "Reads", "FASTQ, FASTA, BAM"),
            "mates": FileInput(page, "mates", "Mates", "if a second file"),
        }
        self._out = controls.text("BAM file", "It is sorted and indexed.", "a temporary one").add_class("gpubio-out")
        self._out.value = "" if out is None else str(out)
        self._out.keyword = "out"
        for control in (self.example, self._out):
            control.style.description_width = "70px"
        self._replace = controls.tick("Replace it if it exists", "Its index and the tables beside it go too.")
        self._replace.default_value = False

        self._table = controls.menu("Table", "The format of the table of cytosines.", list(TABLE_SUFFIXES))
        self._table.keyword = "table"

        given = dict(options)
        if not isinstance(metrics := given.get("duplicate_metrics", False), bool):
            raise InputError(f"duplicate_metrics is {quoted(metrics)}; give True, and they go beside the BAM file.")
        if given.get("bisulfite") is True:
            given["bisulfite"] = "auto"
        scores = given.pop("scores", "bwa")  # its check would turn a preset's name into numbers
        self._job = JobControls(align.map_reads, given)
        self._options = OptionControls([align.map_reads, align.build_index], OPTIONS, given)
        controls.set_value(self._options["scores"], scores)
        counting = self._options.place(*(name for name in METHYLATION_OPTIONS if name not in ENDS))
        ends = [markup.heading("Bases to leave out"), *self._options.place(*ENDS)]
        self._counting = controls.folded("Methylation counts", [self._table, *counting, *ends])

    def widgets(self) -> list[ipywidgets.Widget]:
        place = self._options.place
        written = place("mark_duplicates", "duplicate_metrics", "optical_distance", "read_group", "extended_cigar")
        written += place(*RECORD_OPTIONS)
        return [
            markup.heading("Data"),
            self.example,
            *self.files.values(),
            markup.heading("Alignment"),
            *place("bisulfite", "repeat_cap", "scores", "end_to_end"),
            controls.folded("Pairs, splits and ALT contigs", place(*PLACEMENT_OPTIONS)),
            markup.heading("Output"),
            self._out,
            self._replace,
            self._counting,
            controls.folded("What is written", written),
            controls.folded("More options", [*self._options.unplaced(), *self._job.widgets]),
            self._job.cluster,
        ]

    def about_the_reads(self) -> list[ipywidgets.Widget]:
        """The controls that describe one sample. The leave to replace a BAM file is given for one sample too."""
        names = ("bisulfite", "check_library", "interleaved", "qualities", "insert_size", "read_group", *ENDS)
        return [self.files["mates"], *(self._options[name] for name in names), self._replace]

    def about_the_reference(self) -> list[ipywidgets.Widget]:
        return [self._options["alt"]]

    def set_example(self, example: Example) -> None:
        for role, text in example.texts.items():
            self.files[role].set_example(example, text, role)
        if example.is_bisulfite and not self._options.value("bisulfite"):
            self._options.set("bisulfite", "auto")

    def loaded_example(self) -> str:
        """The name of the example whose inputs, and no others, are in the boxes."""
        example = whole_example({role: box.value for role, box in self.files.items()})
        return next((name for name, each in EXAMPLES.items() if each is example), NO_EXAMPLE)

    def request(self) -> Request:
        self.example.value = self.loaded_example()
        out = unquoted(self._out.value) or None
        controls.set_visible(self._replace, out is not None)
        if out is not None and not out.lower().endswith(".bam"):
            raise InputError(f"“BAM file” holds {quoted(out)}. Type a name that ends in .bam, or leave it blank.")
        is_bisulfite = bool(self._options.value("bisulfite"))
        controls.set_visible(self._counting, is_bisulfite)
        table = self._table.value
        is_idle = dict.fromkeys(METHYLATION_OPTIONS, not is_bisulfite) | {
            "methylation_contexts": not is_bisulfite or len(TABLE_SUFFIXES[table]) == 1,
            "merge_cpg": not is_bisulfite or table == "cytosine report",
            "optical_distance": not self._options.value("duplicate_metrics"),
            "interleaved": self.files["mates"].value is not None,
            **dict.fromkeys(INDEX_OPTIONS, is_index(self.files["reference"].value)),
        }
        options = self._options.chosen([name for name, idle in is_idle.items() if idle])
        # Otherwise these would count as changed when another control brings them into view.
        options = {name: _DEFAULTS[name].default for name in (*METHYLATION_OPTIONS, "optical_distance")} | options
        return Request(
            data={role: box.read() for role, box in self.files.items()},
            options=options | {"out": out, "table": table, "replace": self._replace.value},
            job=self._job.settings(),
        )
