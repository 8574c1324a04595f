"""gpubio hmmsearch, hmmscan, phmmer and jackhmmer, which stand in for HMMER's programs, and gpubio pack."""

import dataclasses
import functools
import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

from gpubio import InputError
from gpubio.cli import common
from gpubio.hmmsearch.options import (
    CUTOFF_OPTIONS,
    SCORE_FOR_EVALUE,
    DomainOptions,
    FilterOptions,
    PackingJob,
    QueryOptions,
    RoundOptions,
    RoundThresholds,
    ScanReading,
    SearchReading,
    TargetOptions,
    Thresholds,
)
from gpubio.runtime import options
from gpubio.runtime.files.paths import as_path
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.options import Changes, Without

if TYPE_CHECKING:
    from gpubio.hmmsearch.api.plans import Plan
    from gpubio.hmmsearch.data.profiles import Clans
    from gpubio.hmmsearch.result import Hits

_CUTOFF_FLAGS = {"cut_ga": "gathering", "cut_tc": "trusted", "cut_nc": "noise"}
_EXCLUSIVE_FLAGS = [
    tuple(_CUTOFF_FLAGS),
    *SCORE_FOR_EVALUE.items(),
    *(("max", name) for name in ("F1", "F2", "F3", "nobias")),
    ("notextw", "textw"),
    ("cpu", "threads"),
]
# For each choice among jackhmmer's options, its flags and what they choose.
_ROUND_CHOICES = {
    "weighting": {"wpb": "pb", "wgsc": "gsc", "wblosum": "blosum", "wnone": "none"},
    "effective_number": {"eent": "entropy", "eclust": "clust", "enone": "none"},
    "prior": {"pnone": "none", "plaplace": "laplace"},
}
_ROUNDS_CHECKED = 100  # the files of later rounds are checked when they are written
_ROUND_SUFFIXES = {"chkhmm": "hmm", "chkali": "sto"}

_file = functools.partial(options.option, None, metavar="FILE")


def _switch(flag: str, help: str) -> Any:
    return options.flag(False, help, flags=(flag,))


@dataclass(frozen=True)
class Outputs(options.Options):
    """The files to write, in the order in which they are written, and the clans that one of them may need."""

    tblout: str | None = _file("Write the table of hits.")
    domtblout: str | None = _file("Write the table of domains.")
    pfamtblout: str | None = _file("Write the table of hits and domains in Pfam's layout.")
    alignment: str | None = _file("Write each profile's included domains as a Stockholm alignment.", flags=("-A",))
    by_protein: str | None = _file("Write each protein's domains, without overlaps, as .tsv, .csv or .gff3.")
    clans: str | None = _file("Read Pfam-A.hmm.dat, and resolve the overlaps of ``by_protein`` as pfam_scan does.")
    report: str | None = _file("Write the main report here, and not on standard output.", flags=("-o",))


@dataclass(frozen=True)
class HmmerFlags(options.Options):
    """The flags of HMMER that the Python functions spell in another way."""

    acc: bool = _switch("--acc", "Label alignments with accessions, not names.")
    noali: bool = _switch("--noali", "Leave the alignments out of the report.")
    notextw: bool = _switch("--notextw", "Do not limit the width of lines.")
    cut_ga: bool = _switch("--cut_ga", "Use each profile's gathering cutoffs in place of all thresholds.")
    cut_tc: bool = _switch("--cut_tc", "Use its trusted cutoffs.")
    cut_nc: bool = _switch("--cut_nc", "Use its noise cutoffs.")
    max: bool = _switch("--max", "Turn all filters off.")
    nobias: bool = _switch("--nobias", "Turn the composition filter off.")
    nonull2: bool = _switch("--nonull2", "Do not correct scores for biased composition.")


@dataclass(frozen=True)
class RoundFlags(options.Options):
    """The flags that only jackhmmer has, and that its Python function spells in another way."""

    chkhmm: str | None = options.option(
        None, "Write each round's profiles to PREFIX-1.hmm and so on.", metavar="PREFIX"
    )
    chkali: str | None = options.option(
        None, "Write each round's alignments to PREFIX-1.sto and so on.", metavar="PREFIX"
    )
    wpb: bool = _switch("--wpb", "Weight the sequences by position. This is the default.")
    wgsc: bool = _switch("--wgsc", "Weight them by a tree.")
    wblosum: bool = _switch("--wblosum", "Weight them by clusters, as for BLOSUM.")
    wnone: bool = _switch("--wnone", "Do not weight them.")
    eent: bool = _switch("--eent", "Set the effective number of sequences by relative entropy. This is the default.")
    eclust: bool = _switch("--eclust", "Set it to the number of clusters.")
    enone: bool = _switch("--enone", "Set it to the number of sequences.")
    pnone: bool = _switch("--pnone", "Add no prior to the counts.")
    plaplace: bool = _switch("--plaplace", "Add 1 to each count, as the prior.")

    def choices(self) -> dict[str, Any]:
        chosen = {}
        for name, flags in _ROUND_CHOICES.items():
            given = [flag for flag in flags if getattr(self, flag)]
            _refuse_several(given)
            if given:
                chosen[name] = flags[given[0]]
        return chosen


SequenceFlags = Annotated[HmmerFlags, Without(_CUTOFF_FLAGS)]
ProfileFile = Annotated[str, Argument(help="A .hmm or .h3m file, compressed or not; - is standard input.")]
SequenceFile = Annotated[str, Argument(help="Protein sequences, compressed or not; - is standard input.")]
Out = Annotated[Path | None, Option("--out", metavar="DIR", help="Also save the result, for gpubio.load.")]
TextWidth = Annotated[int | None, Option(min=120, help="The width of the report's lines. By default, 120.")]
Cpu = Annotated[int | None, Option(min=0, help="The same as --threads, but 0 means one thread.")]


class _Destination(NamedTuple):
    role: str
    path: str
    settings: dict[str, int]
    """Further keywords for the writer."""


@dataclass(frozen=True)
class _Request:
    """The flags that all the commands have."""

    outputs: Outputs
    out: Path | None
    textw: int | None
    flags: HmmerFlags
    thresholds: Changes[Any]
    filters: Changes[FilterOptions]
    domains: DomainOptions
    reading: TargetOptions
    cpu: int | None
    job: JobOptions
    threshold_kind: type[Thresholds] = Thresholds
    round_files: tuple[tuple[str, str], ...] = ()
    """For each kind of file that jackhmmer writes in every round, its role and the start of its name."""
    rounds: int = 1

    def run(self, plan: Callable[..., "Plan"], sources: dict[str, str]) -> None:
        """Check the flags, search, and write the outputs. ``sources`` holds the two inputs by their roles."""
        flags = self.flags
        numbers = {"textw": self.textw, "cpu": self.cpu, "threads": self.job.threads}
        given = {*self.thresholds.given, *self.filters.given, *(name for name, is_set in vars(flags).items() if is_set)}
        given.update(name for name, value in numbers.items() if value is not None)
        _refuse_clashes(given, self.thresholds.given.get("missing_cutoffs") == "evalue")
        if set(sources.values()) == {"-"}:
            both = " and the ".join(sources)
            raise InputError(f"The {both} cannot both come from standard input. Give one as a file.")

        from gpubio.hmmsearch.reading.clans import clans_from, require_known
        from gpubio.hmmsearch.writing.sections import CommandLine

        typed_paths = {role: path for role, path in vars(self.outputs).items() if path is not None}
        clans_file = typed_paths.pop("clans", None)
        with_report = typed_paths | {"report": self.outputs.report or "-"}
        destinations = [_Destination(role, path, {}) for role, path in with_report.items()]
        _check_destinations(
            [*self._files_of_rounds(min(self.rounds, _ROUNDS_CHECKED)), *destinations],
            self.out,
            [*sources.values(), clans_file],
        )
        if clans_file is not None and (self.outputs.by_protein is None or clans_file == "-"):
            raise InputError("--clans takes a file, and affects only --by-protein FILE. Give both.")
        clans = None if clans_file is None else clans_from(clans_file)
        cutoffs = next((kind for flag, kind in _CUTOFF_FLAGS.items() if flag in given), None)
        planned = plan(
            *sources.values(),
            self.threshold_kind(cutoffs=cutoffs, **self.thresholds.given),
            FilterOptions(filters=not flags.max, bias_filter=not flags.nobias, **self.filters.given),
            dataclasses.replace(self.domains, null2=not flags.nonull2),
            self.reading,
            self.job if self.cpu is None else dataclasses.replace(self.job, threads=self.cpu or 1),
            CommandLine(
                shlex.join(["gpubio", *sys.argv[1:]]), typed_paths | sources | dict(self.round_files), self.cpu
            ),
        )
        if clans:
            require_known(clans, [hmm.name for hmm in planned.profiles.hmms])
        hits = planned.run()
        for note in hits.run.notes:
            print(note, file=sys.stderr)
        if self.out:
            hits.save(self.out)
        files_of_rounds = self._files_of_rounds(hits.run.findings.get("rounds", 0))
        _write(hits, [*files_of_rounds, *destinations], flags, self.textw, clans)

    def _files_of_rounds(self, rounds: int) -> list[_Destination]:
        return [
            _Destination(role, f"{prefix}-{number}.{_ROUND_SUFFIXES[role]}", {"round": number})
            for number in range(1, rounds + 1)
            for role, prefix in self.round_files
        ]


@common.with_flags
def hmmsearch(
    profiles: ProfileFile,
    targets: SequenceFile,
    *,
    outputs: Outputs,
    out: Out = None,
    textw: TextWidth = None,
    flags: HmmerFlags,
    thresholds: Changes[Thresholds],
    filters: Changes[FilterOptions],
    domains: DomainOptions,
    reading: SearchReading,
    cpu: Cpu = None,
    job: JobOptions,
) -> None:
    """Search protein sequences with profile HMMs, with the flags and the outputs of HMMER's hmmsearch."""
    from gpubio.hmmsearch.api import plans

    request = _Request(outputs, out, textw, flags, thresholds, filters, domains, reading, cpu, job)
    request.run(plans.Plan, {"profiles": profiles, "targets": targets})


@common.with_flags
def hmmscan(
    profiles: ProfileFile,
    sequences: SequenceFile,
    *,
    outputs: Annotated[Outputs, Without({"alignment"})],
    out: Out = None,
    textw: TextWidth = None,
    flags: HmmerFlags,
    thresholds: Changes[Thresholds],
    filters: Changes[FilterOptions],
    domains: DomainOptions,
    reading: ScanReading,
    cpu: Cpu = None,
    job: JobOptions,
) -> None:
    """Find each protein's domains in a library of profiles, pressed or not, as HMMER's hmmscan does."""
    from gpubio.hmmsearch.api import plans

    request = _Request(outputs, out, textw, flags, thresholds, filters, domains, reading, cpu, job)
    request.run(plans.ScanPlan, {"profiles": profiles, "targets": sequences})


@common.with_flags
def phmmer(
    queries: SequenceFile,
    targets: SequenceFile,
    *,
    outputs: Annotated[Outputs, Without({"by_protein", "clans"})],
    out: Out = None,
    textw: TextWidth = None,
    flags: SequenceFlags,
    building: QueryOptions,
    thresholds: Annotated[Changes[Thresholds], CUTOFF_OPTIONS],
    filters: Changes[FilterOptions],
    domains: DomainOptions,
    reading: TargetOptions,
    cpu: Cpu = None,
    job: JobOptions,
) -> None:
    """Search protein sequences with each query sequence, as HMMER's phmmer does."""
    from gpubio.hmmsearch.api import plans

    request = _Request(outputs, out, textw, flags, thresholds, filters, domains, reading, cpu, job)
    request.run(functools.partial(plans.PhmmerPlan, building=building), {"queries": queries, "targets": targets})


@common.with_flags
def jackhmmer(
    queries: SequenceFile,
    targets: Annotated[str, Argument(help="Protein sequences, compressed or not.")],
    *,
    outputs: Annotated[Outputs, Without({"by_protein", "clans", "pfamtblout"})],
    out: Out = None,
    textw: TextWidth = None,
    flags: SequenceFlags,
    rounds: RoundOptions,
    round_flags: RoundFlags,
    building: QueryOptions,
    thresholds: Annotated[Changes[RoundThresholds], CUTOFF_OPTIONS],
    filters: Changes[FilterOptions],
    domains: DomainOptions,
    reading: TargetOptions,
    cpu: Cpu = None,
    job: Annotated[JobOptions, Without({"checkpoint"})],
) -> None:
    """Search with each query sequence, and then with the profile of its hits, as HMMER's jackhmmer does."""
    from gpubio.hmmsearch.api import plans

    rounds = dataclasses.replace(rounds, **round_flags.choices())
    files = tuple((role, prefix) for role in _ROUND_SUFFIXES if (prefix := getattr(round_flags, role)))
    request = _Request(
        outputs, out, textw, flags, thresholds, filters, domains, reading, cpu, job, RoundThresholds, files, rounds.N
    )
    plan = functools.partial(plans.JackhmmerPlan, building=building, rounds=rounds)
    request.run(plan, {"queries": queries, "targets": targets})


@common.with_flags
def pack(
    targets: SequenceFile,
    out: Annotated[
        str | None, Option("--out", "-o", metavar="FILE", help="The file to write. By default, TARGETS.pack.")
    ] = None,
    *,
    reading: SearchReading,
    job: PackingJob,
) -> None:
    """Store protein sequences once, in a file that hmmsearch, phmmer and jackhmmer search without parsing it."""
    from gpubio.hmmsearch.api import functions

    how = {name: getattr(reading, name) for name in ("remove_gaps", "assume_protein", "tformat")}
    database = functions.pack(targets, out, threads=job.threads, progress=job.progress, **how)
    for note in database.notes:
        print(note, file=sys.stderr)
    print(database)


def _refuse_clashes(given: set[str], allows_missing_cutoffs: bool) -> None:
    groups = list(_EXCLUSIVE_FLAGS)
    if not allows_missing_cutoffs:  # otherwise the general thresholds have a use beside the cutoffs
        groups += [(*_CUTOFF_FLAGS, *pair) for pair in SCORE_FOR_EVALUE.items()]
    for group in groups:
        _refuse_several([name for name in group if name in given])


def _refuse_several(names: list[str]) -> None:
    if len(names) > 1:
        clashing = [f"-{name}" if len(name) == 1 else f"--{name}" for name in names]
        raise InputError(f"{' and '.join(clashing)} cannot be used together. Give one of them.")


def _check_destinations(destinations: list[_Destination], folder: Path | None, sources: list[str | None]) -> None:
    """Refuse, before the search, an output that could not be written after it."""
    from gpubio.hmmsearch.result import BY_PROTEIN, HMMER_TABLE, PROFILES, PROGRAM_FILES, REPORT, SAVED_FILES, STOCKHOLM
    from gpubio.runtime.files import inputs, output, result_folders

    formats = {
        "tblout": HMMER_TABLE,
        "domtblout": HMMER_TABLE,
        "pfamtblout": HMMER_TABLE,
        "alignment": STOCKHOLM,
        "by_protein": BY_PROTEIN,
        "report": REPORT,
        "chkhmm": PROFILES,
        "chkali": STOCKHOLM,
    }
    read = inputs.at(*sources)
    taken = {}
    if folder:
        result_folders.check_destination(folder, SAVED_FILES + PROGRAM_FILES, read)
        saved = ("", result_folders.RUN_FILE, result_folders.ORIGINALS, *SAVED_FILES, *PROGRAM_FILES)
        taken = {(as_path(folder) / name).resolve(): "--out" for name in saved}
    for role, path, _ in destinations:
        output.check(path, formats[role], read)
        if file := output.regular_file(path):
            if file in taken:
                raise InputError(f"Cannot write {path}: it is also used for {taken[file]}. Choose another name.")
            taken[file] = "another output"


def _write(
    hits: "Hits", destinations: list[_Destination], flags: HmmerFlags, textw: int | None, clans: "Clans | None"
) -> None:
    """Write every output, even if the reader of one of them has closed its pipe."""
    from gpubio.hmmsearch.result import IteratedHits
    from gpubio.hmmsearch.writing.sections import DEFAULT_WIDTH

    width = None if flags.notextw else textw or DEFAULT_WIDTH
    writers: dict[str, Any] = {
        "tblout": hits.write_tblout,
        "domtblout": hits.write_domtblout,
        "pfamtblout": hits.write_pfamtblout,
        "alignment": functools.partial(hits.write_alignment, wrap=not flags.notextw),
        "by_protein": functools.partial(hits.write_by_protein, clans=clans),
        "report": functools.partial(hits.write_report, alignments=not flags.noali, width=width, accessions=flags.acc),
    }
    if isinstance(hits, IteratedHits):
        writers |= {"chkhmm": hits.write_profiles, "chkali": functools.partial(hits.write_alignment, wrap=False)}
    is_cut_short = False
    for role, path, settings in destinations:
        try:
            if path != os.devnull:
                writers[role](path, **settings)
        except BrokenPipeError:
            is_cut_short = True
    if is_cut_short:
        common.leave_closed_pipe()
