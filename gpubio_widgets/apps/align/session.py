"""Sizing a run, keeping the index from one to the next, and mapping. Runs on the worker thread."""

import shutil
import tempfile
import time
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gpubio import InputError, align
from gpubio.align.reading.stored_index import is_stored_index
from gpubio.runtime.files.paths import as_path, is_path
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.progress import Progress
from gpubio_widgets.apps.align.examples import Example
from gpubio_widgets.apps.align.locus import Atlas
from gpubio_widgets.shell.cluster import Placement

TEMPORARY_BAM = "alignments.bam"
MANY_READS = 5_000_000


@dataclass(frozen=True, eq=False)
class Request:
    """The controls at one moment."""

    inputs: dict[str, Any]
    """The reference, reads and mates. An ``Example`` stands for its own."""
    keys: dict[str, object]
    """These change when the inputs do."""
    code: dict[str, str]
    """The inputs that are given, as Python."""
    options: dict[str, Any]
    sparse: bool
    out: str
    """Empty for a temporary file."""
    replace: bool
    placement: Placement

    @property
    def here(self) -> dict[str, Any]:
        """The device and threads of what stays on this machine, such as building the index."""
        return {"device": self.placement.device_here(self.options["device"]), "threads": self.options["threads"]}

    @property
    def example(self) -> Example | None:
        """If all the inputs are its own."""
        example = self.inputs["reference"]
        given = {role: value for role, value in self.inputs.items() if value is not None}
        is_whole = isinstance(example, Example) and given.keys() == example.names.keys()
        return example if is_whole and all(value is example for value in given.values()) else None

    @property
    def index_options(self) -> dict[str, Any]:
        return {"bisulfite": bool(self.options["bisulfite"]), "sparse": self.sparse}

    @property
    def index_key(self) -> object:
        return self.keys["reference"], self.index_options

    def input(self, role: str) -> Any:
        given = self.inputs[role]
        return given.input(role) if isinstance(given, Example) else given

    def asks_the_same_as(self, other: "Request") -> bool:
        ours, theirs = (
            (each.keys, each.options | {"allow_long": None}, each.sparse, each.out) for each in (self, other)
        )
        return ours == theirs


@dataclass(frozen=True, eq=False)
class Plan:
    request: Request
    subject: str
    estimate: Estimate
    indexing_seconds: float
    remarks: str

    @property
    def size(self) -> str:
        return self.request.placement.describe(self.estimate)


@dataclass(frozen=True, eq=False)
class Result:
    plan: Plan
    mapped: align.Mapped
    index: align.Index
    seconds: float
    atlas: Atlas
    judged: pd.DataFrame | None
    """For simulated reads, from ``judge_placements``."""

    @property
    def bam(self) -> Path:
        return self.mapped.paths[0]


def methylation_beside(bam: str, request: Request) -> str:
    suffix = ".tsv.gz" if request.options["methylation_contexts"] == "all" else ".cov.gz"
    return bam[: -len(".bam")] + suffix


class Session:
    def __init__(self) -> None:
        self.index: align.Index | None = None
        self._index_key: object = None
        self._timed: tuple[Request, Estimate] | None = None

    def plan(self, request: Request, progress: Progress) -> Plan:
        if request.out and not request.out.lower().endswith(".bam"):
            raise InputError(f"The BAM file is {request.out}. Give a name that ends in .bam, or none.")
        reference, reads, mates = map(request.input, request.inputs)
        for given in filter(is_path, (reference, reads, mates)):
            _require_rereadable(given)
        index = self._ready_index(request)
        options = request.options | request.here
        planned = align.plan(
            index or reference, reads, mates, out=Path(tempfile.gettempdir(), TEMPORARY_BAM), sort=True, **options
        )
        estimate = planned.estimate(progress=progress)
        if index is None and planned.index is not None:
            index = self._built_index(request, progress)
        remarks = "The first run also builds the index." if index is None else f"{index!r}. It is kept between runs."
        if planned.read_count > MANY_READS and not request.out:
            remarks += " Name a BAM file to keep the alignments: a temporary one is deleted, and may fill its disk."
        return Plan(request, request.example.subject if request.example else repr(planned), estimate, 0.0, remarks)

    def run(self, plan: Plan, progress: Progress) -> Result:
        request = plan.request
        started = time.perf_counter()
        if request.out and not request.replace:
            _refuse_replacing(request)
        index = self._ready_index(request) or self._built_index(request, progress)
        mapped = _map_to_file(index, request, progress)
        seconds = time.perf_counter() - started
        simulated = request.example and request.example.simulated
        judged = align.judge_placements(mapped.paths[0], simulated.truth) if simulated else None
        return Result(plan, mapped, index, seconds, Atlas(mapped), judged)

    def _built_index(self, request: Request, progress: Progress) -> align.Index:
        self.index = self._index_key = None  # two may not fit
        shared = request.here | {"allow_long": request.options["allow_long"]}
        self.index = align.build_index(request.input("reference"), **request.index_options, **shared, progress=progress)
        self._index_key = request.index_key
        return self.index

    def _ready_index(self, request: Request) -> align.Index | None:
        """The one that is kept or given, if there is no need to build one."""
        if self._index_key != request.index_key:
            given = request.input("reference")
            index = align.open_index(given) if is_stored_index(given) else given
            if not isinstance(index, align.Index):
                return None
            if index.bisulfite != request.index_options["bisulfite"]:
                raise InputError(
                    f"The index is {'not ' * (not index.bisulfite)}for bisulfite reads. "
                    "Set Bisulfite to match, or give the FASTA file."
                )
            self.index = index
            self._index_key = request.index_key
        return self.index


def _map_to_file(index: align.Index, request: Request, progress: Progress) -> align.Mapped:
    def write(out: str) -> align.Mapped:
        table = methylation_beside(out, request) if request.options["bisulfite"] else None
        reads = request.input("reads"), request.input("mates")
        options = request.options | request.placement.keywords()
        return align.map_reads(index, *reads, out=out, sort=True, methylation=table, **options, progress=progress)

    if request.out:
        return write(request.out)
    folder = Path(tempfile.mkdtemp(prefix="gpubio-align-"))
    try:
        mapped = write(str(folder / TEMPORARY_BAM))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(mapped, shutil.rmtree, folder, ignore_errors=True)  # a notebook may still hold an earlier result
    return mapped


def _refuse_replacing(request: Request) -> None:
    for name in [request.out, methylation_beside(request.out, request)][: 1 + bool(request.options["bisulfite"])]:
        if as_path(name).exists():
            raise InputError(f"{name} exists. Choose another name, or tick “Replace it if it exists”.")


def _require_rereadable(source: Any) -> None:
    try:
        is_pipe = source == "-" or as_path(source).is_fifo()
    except OSError:  # sequence text, too long for a path
        return
    if is_pipe:
        raise InputError(f"{source} can be read only once. Give the app a file, or use gpubio.align.map_reads.")
