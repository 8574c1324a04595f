"""A plan for each of HMMER's programs. It reads and checks the input, and runs the search that they all share."""

import contextlib
import dataclasses
from collections import Counter
from typing import Any

from pyhmmer.plan7 import HMM

from gpubio.hmmsearch import pieces, sizing
from gpubio.hmmsearch.data.hits import RawHits
from gpubio.hmmsearch.data.profiles import Profiles
from gpubio.hmmsearch.method.rounds import ProfileBuilder, iterate
from gpubio.hmmsearch.options import (
    DomainOptions,
    FilterOptions,
    QueryOptions,
    RoundOptions,
    TargetOptions,
    Thresholds,
)
from gpubio.hmmsearch.reading.profiles import ProfileSource, pressed_library, profiles_from
from gpubio.hmmsearch.reading.targets import (
    TargetReader,
    TargetSource,
    can_be_read_again,
    open_targets,
    opened_if_packed,
    read_queries,
)
from gpubio.hmmsearch.result import Hits, IteratedHits, last_round, select_hits
from gpubio.hmmsearch.writing.sections import NO_COMMAND, CommandLine
from gpubio.runtime.errors import InputError, counted
from gpubio.runtime.files.runs import Run
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.plans import BasePlan


class Plan(BasePlan[Hits]):
    """A search whose profiles have been read and checked. ``plan``, ``plan_scan`` and ``plan_jackhmmer`` make one.

    The targets are streamed, so each run reads them anew, and only their start has been checked. A pipe, standard input
    or an iterator is left untouched until the run, and has no estimate of time.
    """

    _program = "hmmsearch"
    _profiles_role = "profiles"

    def __init__(
        self,
        profiles: ProfileSource,
        targets: TargetSource,
        thresholds: Thresholds,
        filters: FilterOptions,
        domains: DomainOptions,
        reading: TargetOptions,
        job_options: JobOptions,
        command: CommandLine = NO_COMMAND,
    ) -> None:
        super().__init__(job_options)
        self._targets = targets
        self._thresholds = thresholds
        self._filters = filters
        self._domains = domains
        self._reading = reading
        self._command = command
        with self._planning() as job, job.stage(f"reading {self._profiles_role}"):
            self._profiles = self._read_profiles(profiles, job)
        if kind := thresholds.cutoffs:
            lacking = [hmm.name for hmm in self._profiles.hmms if getattr(hmm.cutoffs, kind) is None]
            thresholds.check_missing_cutoffs(lacking)
        self._notes += self._profiles.notes
        self._targets_name = "a stream of sequences"
        self._is_stream = not can_be_read_again(targets)
        if not self._is_stream:
            with self._open_targets(targets) as reader:
                self._targets_name = reader.name
                self._notes += reader.notes

    @property
    def profiles(self) -> Profiles:
        """The profiles. Another plan can take them in place of their file."""
        return self._profiles

    @property
    def targets_name(self) -> str:
        """The name of the targets' file, or a few words for targets that are not in a file."""
        return self._targets_name

    def __repr__(self) -> str:
        return f"A search of {counted(len(self._profiles), 'profile')} against {self._targets_name}"

    def _read_profiles(self, source: Any, job: Job) -> Profiles:
        return profiles_from(source, job.threads.count)

    def _open_targets(self, targets: TargetSource) -> contextlib.AbstractContextManager[TargetReader]:
        return open_targets(targets, self._reading, self._job_options.threads)

    def _estimate(self, job: Job) -> Estimate:
        hmms = self._profiles.hmms
        if self._is_stream:
            return sizing.estimate_by_formula(job, hmms, self._filters, residues=0)
        with self._open_targets(self._targets) as reader:
            return sizing.estimate(job, hmms, self._filters, reader.estimated_residues, reader.sample)

    def _run(self, job: Job) -> Hits:
        raw, reader, costs = self._search(job, self._profiles, self._targets)
        return select_hits(self._record(job, reader, costs), raw, self._thresholds, self._command)

    def _parameters(self) -> dict[str, Any]:
        """Return the settings that the raw hits depend on."""
        return {
            **({} if self._program == "hmmsearch" else {"program": self._program}),
            **self._filters.to_parameters(),
            "null2": self._domains.null2,
            "remove_gaps": self._reading.remove_gaps,
            **{name: given for name in ("qformat", "tformat") if (given := getattr(self._reading, name))},
        }

    def _search(
        self, job: Job, profiles: Profiles, targets: TargetSource
    ) -> tuple[RawHits, TargetReader, Counter[str]]:
        """Go through the targets once. Return the hits, the finished reader, and what the domains cost."""
        with self._open_targets(targets) as reader:
            sizing.admit(job, profiles.hmms, self._filters, reader.estimated_residues, reader.sample)
            raw, costs = pieces.search(
                job, profiles, reader, self._filters, self._domains, self._parameters(), self._program == "hmmscan"
            )
        return raw, reader, costs

    def _record(self, job: Job, reader: TargetReader, costs: Counter[str]) -> Run:
        profiles = self._profiles
        return job.record(
            analysis="hmmsearch",
            parameters=self._parameters(),
            seed=self._domains.seed,
            inputs={
                self._profiles_role: {"name": profiles.name, "sha256": profiles.sha256},
                "targets": {"name": reader.name, "sha256": reader.sha256},
            },
            notes=profiles.notes + reader.notes,
            findings=dict(costs),
        )


class ScanPlan(Plan):
    """The same search, whose hits are then grouped and judged by sequence."""

    _program = "hmmscan"

    def _open_targets(self, targets: TargetSource) -> contextlib.AbstractContextManager[TargetReader]:
        return open_targets(targets, self._reading.for_queries(), self._job_options.threads)

    def _read_profiles(self, source: ProfileSource, job: Job) -> Profiles:
        library, notes = pressed_library(source)
        profiles = super()._read_profiles(library, job)
        return dataclasses.replace(profiles, notes=notes + profiles.notes)


class PhmmerPlan(Plan):
    """A search with the profile of each query sequence. The positional arguments are those of ``Plan``."""

    _program = "phmmer"
    _profiles_role = "queries"

    def __init__(self, *arguments: Any, building: QueryOptions) -> None:
        self._building = building
        super().__init__(*arguments)

    def _read_profiles(self, source: TargetSource, job: Job) -> Profiles:
        self._queries, reader = read_queries(source, self._reading.for_queries())
        hmms = ProfileBuilder(job, self._domains.seed, self._building).of_queries(self._queries)
        return Profiles(hmms, reader.name, reader.sha256, reader.notes)

    def _parameters(self) -> dict[str, Any]:
        return super()._parameters() | self._building.to_parameters()

    def _run(self, job: Job) -> Hits:
        raw, reader, costs = self._search(job, self._profiles, self._targets)
        run = self._record(job, reader, costs)
        return select_hits(run, raw.named_after(self._queries), self._thresholds, self._command)


class JackhmmerPlan(PhmmerPlan):
    """phmmer's search, which is repeated with the profile of what it has included."""

    _program = "jackhmmer"

    def __init__(self, *arguments: Any, building: QueryOptions, rounds: RoundOptions) -> None:
        self._rounds = rounds
        super().__init__(*arguments, building=building)
        if self._is_stream and rounds.N > 1:
            raise InputError(
                "Each round reads the targets again, so they cannot come from standard input, a pipe or an iterator. "
                "Give a file, which may be compressed."
            )

    def _parameters(self) -> dict[str, Any]:
        return super()._parameters() | self._rounds.to_parameters()

    def _estimate(self, job: Job) -> Estimate:
        first = super()._estimate(job)
        size = f"Up to {counted(self._rounds.N, 'round')} of {first.size}"
        return dataclasses.replace(first, size=size, seconds=first.seconds * self._rounds.N)

    def _run(self, job: Job) -> IteratedHits:
        readers: list[TargetReader] = []
        total: Counter[str] = Counter()
        targets = opened_if_packed(self._targets, stays_on_card=self._rounds.N > 1)

        def search(hmms: list[HMM]) -> RawHits:
            raw, reader, costs = self._search(job, dataclasses.replace(self._profiles, hmms=hmms), targets)
            readers.append(reader)
            total.update(costs)
            if reader.sha256 != readers[0].sha256:
                raise InputError(f"{reader.name} changed between two rounds. Search again once it is complete.")
            return raw

        builder = ProfileBuilder(job, self._domains.seed, self._building, self._rounds)
        found = iterate(job, self._queries, self._profiles.hmms, builder, search, self._thresholds, self._rounds.N)
        run = self._record(job, readers[0], total)
        return last_round(run, found, self._command)
