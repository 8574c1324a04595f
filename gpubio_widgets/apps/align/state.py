"""How the alignment app checks its files, keeps an index between runs, and maps to a BAM file."""

import functools
import shutil
import tempfile
import time
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gpubio import InputError, align
from gpubio_widgets.shell import (
    MAX_SECONDS_UNASKED,
    Code,
    Estimate,
    Kept,
    Outcome,
    Planned,
    Progress,
    Request,
    State,
    Summary,
    as_path,
    is_path,
    python_call,
)

TEMPORARY_BAM = "alignments.bam"
METRICS_SUFFIX = ".duplicate_metrics.txt"
M_BIAS_SUFFIX = ".M-bias.txt"
TABLE_SUFFIXES = {
    "coverage": {"cpg": ".cov.gz", "all": ".tsv.gz"},
    "bedGraph": {"cpg": ".bedGraph.gz"},
    "TSV": {"cpg": ".tsv.gz", "all": ".tsv.gz"},
    "cytosine report": {"cpg": ".CpG_report.txt.gz", "all": ".CX_report.txt.gz"},
}
"""For each kind of table of cytosines, the ending of its name by the contexts that it lists."""
INDEX_OPTIONS = {"sparse": False, "alt": None, "ignore_alt": False}
"""The options that shape an index, with their defaults. A stored index has its own."""
MANY_READS = 5_000_000
_ANY_SEQUENCES = {"any": "ACGT"}
"""This stands in for the other input while one is checked on its own."""


@dataclass(frozen=True, eq=False)
class Example:
    """Its data are made when they are first used."""

    title: str
    subject: str
    texts: dict[str, str]
    """What the boxes show, for the inputs that it has."""
    bases: int = 0
    """The size of its made-up genome, or 0 for the real one."""
    simulation: dict[str, Any] | None = None
    """The keywords of ``simulate_reads``."""

    @property
    def is_bisulfite(self) -> bool:
        return "bisulfite" in (self.simulation or {})

    @property
    def code(self) -> list[str]:
        if self.simulation is None:
            return ["reference, reads = align.example()"]
        keywords = ", ".join(f"{name}={value!r}" for name, value in self.simulation.items())
        return [
            f"reference = align.simulate_genome({self.bases:_})",
            f"simulated = align.simulate_reads(\n    reference, {keywords}\n)",
            "reads, mates = simulated.reads, simulated.mates",
        ]

    @functools.cached_property
    def simulated(self) -> align.SimulatedReads | None:
        return None if self.simulation is None else align.simulate_reads(self._genome, **self.simulation)

    def input(self, role: str) -> Any:
        if self.simulated is None:
            return dict(zip(self.texts, align.example(), strict=True))[role]
        return self._genome if role == "reference" else getattr(self.simulated, role)

    @functools.cached_property
    def _genome(self) -> dict[str, Any]:
        return align.simulate_genome(self.bases)


_SIMULATED = {"reference": "Example: made up", "reads": "Example: simulated", "mates": "Example: simulated"}
EXAMPLES = {
    "bee": Example(
        "Bee viruses (real)",
        "Real reads from honey bees, on deformed wing virus and its relative VDV-1",
        {"reference": "Example: 2 viruses", "reads": "Example: 4,500 pairs"},
    ),
    "repeats": Example(
        "Repeats (simulated)",
        "Simulated reads of known origin, on a made-up genome that is rich in repeats",
        _SIMULATED,
        2_000_000,
        {"pairs": 200_000, "length": 100},
    ),
    "bisulfite": Example(
        "Bisulfite (simulated)",
        "Simulated bisulfite reads of known methylation, on a made-up genome",
        _SIMULATED,
        300_000,
        {"pairs": 30_000, "length": 100, "bisulfite": "directional", "end_repair": 4},
    ),
}


def whole_example(inputs: Mapping[str, Any]) -> Example | None:
    """The example whose inputs these are, if none of them has been replaced or removed."""
    example = inputs["reference"]
    if not isinstance(example, Example):
        return None
    is_whole = all(given is (example if role in example.texts else None) for role, given in inputs.items())
    return example if is_whole else None


def is_index(reference: Any) -> bool:
    """Whether the reference is an ``Index``, or a folder, which should hold one."""
    try:
        return isinstance(reference, align.Index) or (is_path(reference) and as_path(reference).is_dir())
    except OSError:  # sequence text, which is too long for a path
        return False


@dataclass(frozen=True, eq=False)
class Alignments:
    """A finished run, with what the tabs need besides its statistics."""

    mapped: align.Mapped
    index: align.Index
    seconds: float
    simulated: align.SimulatedReads | None
    judged: pd.DataFrame | None
    """For simulated reads, the table of ``judge_placements``."""

    @property
    def bam(self) -> Path:
        return self.mapped.paths[0]


class AlignState(State[Alignments]):
    press_run = "Press Run to map the reads."
    cheap_options = ("replace",)

    def __init__(self) -> None:
        super().__init__()
        self.index: Kept[align.Index] = Kept()
        self._opened: Kept[align.Index] = Kept()

    @property
    def alignments(self) -> Alignments:
        """The result, for a tab that is drawn only while there is one."""
        assert self.result is not None
        return self.result

    def why_no_methylation(self) -> str:
        if self.result is None or self.result.index.bisulfite:
            return ""
        return "Only bisulfite reads show methylation. Choose the bisulfite example, or set “Bisulfite” for yours."

    def read(self, request: Request, progress: Progress) -> dict[str, Any]:
        """Check the start of each file that is given, even while another is still missing."""
        inputs = {}
        for role, given in request.data.items():
            value = given.value.input(role) if isinstance(given.value, Example) else given.value
            _require_rereadable(value)
            if role == "reference" and is_index(value) and is_path(value):
                value = self._opened.get(given, functools.partial(align.open_index, value))
            elif value is not None and not (role == "reference" and is_index(value)):
                sources = (value, _ANY_SEQUENCES) if role == "reference" else (_ANY_SEQUENCES, value)
                # The user's own settings for the reads are tried later, so these refuse as little as they can.
                align.plan(*sources, interleaved=False, qualities="phred33", device="cpu", progress=False)
            inputs[role] = value
        return inputs

    def plan(self, request: Request, data: dict[str, Any], progress: Progress) -> align.Plan:
        for role in ("reference", "reads"):
            if data[role] is None:
                raise InputError(f"Type a file's path under “{role.capitalize()}”, or upload one.")
        _refuse_replacing(request)
        reference = self._ready_index(request, data) or data["reference"]
        keywords = _keywords(request, request.options["out"] or str(Path(tempfile.gettempdir(), TEMPORARY_BAM)))
        return align.plan(reference, data["reads"], data["mates"], **keywords, progress=progress)

    def estimate(self, request: Request, plan: align.Plan, progress: Progress) -> Estimate:
        """A small genome is indexed for the trial, and that index is kept."""
        estimate = plan.estimate(progress=progress)
        index = plan.index
        if index is not None and not request.options.get("sparse"):
            self.index.get(_index_key(request), lambda: index)
        return estimate

    def run(self, planned: Planned, progress: Progress) -> Alignments:
        request = planned.request
        data = planned.data
        started = time.perf_counter()
        _refuse_replacing(request)
        keywords = request.job.keywords(align.build_index) | _index_options(request)
        index = self._ready_index(request, data) or self.index.get(
            _index_key(request), lambda: align.build_index(data["reference"], **keywords, progress=progress)
        )
        mapped = _map_to_file(index, data, request, progress)
        seconds = time.perf_counter() - started
        example = _example_of(request)
        simulated = None if example is None else example.simulated
        judged = None if simulated is None else align.judge_placements(mapped.paths[0], simulated.truth)
        return Alignments(mapped, index, seconds, simulated, judged)

    def adjust(self, outcome: Outcome[Alignments], request: Request, progress: Progress) -> Alignments:
        """The leave to replace a file does not change what was written."""
        return outcome.result

    def may_run_unasked(self, planned: Planned) -> bool:
        """A file that the user named is written only when Run is pressed."""
        was_quick = self.result is not None and self.result.seconds <= MAX_SECONDS_UNASKED
        return super().may_run_unasked(planned) and was_quick and planned.request.options["out"] is None

    def describe_plan(self, planned: Planned) -> Summary:
        request = planned.request
        example = _example_of(request)
        has_index = self.index.has(_index_key(request))
        hints = [f"{self.index.value!r}. It is kept between runs." if has_index else "The run also builds the index."]
        if planned.plan.read_count > MANY_READS and request.options["out"] is None:
            hints.append("Name a “BAM file” to keep the alignments. A temporary one is deleted, and may fill its disk.")
        return Summary(repr(planned.plan) if example is None else example.subject, hints, planned.plan.notes)

    def describe_outcome(self, outcome: Outcome[Alignments]) -> Summary:
        return self.summary_of(outcome.result.mapped, "Mapped and sorted in", outcome.result.seconds)

    def python(self, outcome: Outcome[Alignments]) -> str:
        request = outcome.request
        inputs: list[Any] = [given for given in request.data.values() if given.value is not None]
        examples = {given.value for given in inputs if given.is_example}
        lines = ["from gpubio import align", "", *(line for example in examples for line in example.code)]
        if request.options.get("sparse"):
            build = align.build_index
            lines.append(python_call("index = align.build_index", build, inputs[0], **_index_options(request)))
            inputs[0] = Code("index")
        written = _written(request, request.options["out"] or TEMPORARY_BAM)
        keywords = request.shown_keywords(align.map_reads) | written
        return "\n".join([*lines, python_call("mapped = align.map_reads", align.map_reads, *inputs, **keywords)])

    def _ready_index(self, request: Request, data: dict[str, Any]) -> align.Index | None:
        """The index that was given or kept, or None if one has to be built."""
        given = data["reference"]
        key = _index_key(request)
        if not isinstance(given, align.Index):
            self._opened = Kept()
            return self.index.value if self.index.has(key) else None
        if given.bisulfite != bool(request.options["bisulfite"]):
            kind = "for" if given.bisulfite else "not for"
            raise InputError(f"The index is {kind} bisulfite reads. Set “Bisulfite” to match, or give the FASTA file.")
        return self.index.get(key, lambda: given)


def _example_of(request: Request) -> Example | None:
    return whole_example({role: given.value for role, given in request.data.items()})


def _index_options(request: Request) -> dict[str, Any]:
    chosen = {name: request.options.get(name, default) for name, default in INDEX_OPTIONS.items()}
    return {"bisulfite": bool(request.options["bisulfite"]), **chosen}


def _index_key(request: Request) -> object:
    return request.data["reference"], _index_options(request)


def _written(request: Request, bam: str) -> dict[str, Any]:
    """The keywords that name the output. All other files go beside the BAM file."""
    options = request.options
    stem = bam[: -len(".bam")]
    is_bisulfite = options["bisulfite"]
    return {
        "out": bam,
        "sort": True,
        "methylation": stem + TABLE_SUFFIXES[options["table"]][options["methylation_contexts"]]
        if is_bisulfite
        else None,
        "m_bias": stem + M_BIAS_SUFFIX if is_bisulfite else None,
        "duplicate_metrics": stem + METRICS_SUFFIX if options["duplicate_metrics"] else None,
    }


def _keywords(request: Request, bam: str) -> dict[str, Any]:
    return request.keywords(align.map_reads) | _written(request, bam)


def _map_to_file(index: align.Index, data: dict[str, Any], request: Request, progress: Progress) -> align.Mapped:
    def write(bam: str) -> align.Mapped:
        return align.map_reads(index, data["reads"], data["mates"], **_keywords(request, bam), progress=progress)

    if request.options["out"] is not None:
        return write(request.options["out"])
    folder = Path(tempfile.mkdtemp(prefix="gpubio-align-"))
    try:
        mapped = write(str(folder / TEMPORARY_BAM))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(mapped, shutil.rmtree, folder, ignore_errors=True)  # a notebook may still hold an earlier result
    return mapped


def _refuse_replacing(request: Request) -> None:
    if request.options["out"] is None or request.options["replace"]:
        return
    written = _written(request, request.options["out"])
    for name in (value for value in written.values() if isinstance(value, str)):
        if as_path(name).exists():
            raise InputError(f"{name} exists. Type another name under “BAM file”, or tick “Replace it if it exists”.")


def _require_rereadable(source: Any) -> None:
    try:
        is_pipe = is_path(source) and (source == "-" or as_path(source).is_fifo())
    except OSError:  # sequence text, which is too long for a path
        return
    if is_pipe:
        raise InputError(f"{source} can be read only once. Give the app a file, or use gpubio.align.map_reads.")
