"""The public functions of the profile search."""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from pyhmmer.plan7 import HMM

from gpubio.hmmsearch import pieces, sizing
from gpubio.hmmsearch.data.hits import RawHits
from gpubio.hmmsearch.data.profiles import Profiles
from gpubio.hmmsearch.method.filters import FilterCascade
from gpubio.hmmsearch.options import DomainOptions, FilterOptions, TargetOptions, Thresholds
from gpubio.hmmsearch.reading import alignments
from gpubio.hmmsearch.reading.alignments import AlignmentSource
from gpubio.hmmsearch.reading.profiles import ProfileSource, pressed_library, profiles_from
from gpubio.hmmsearch.reading.targets import TargetReader, TargetSource, can_be_read_again, open_targets
from gpubio.hmmsearch.result import Hits, select_hits
from gpubio.hmmsearch.writing.sections import NO_COMMAND, CommandLine
from gpubio.runtime.compute import host
from gpubio.runtime.errors import InputError, counted, quoted
from gpubio.runtime.files.runs import Run
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.options import Without, keywords
from gpubio.runtime.plans import BasePlan, open_local_job

if TYPE_CHECKING:
    import pandas as pd

MOST_SCORED_PAIRS = 5_000_000  # bounds the memory of the table of stage scores

Choice = str | int | Iterable[str | int] | None


class Plan(BasePlan[Hits]):
    """A search whose profiles have been read and checked. ``plan`` makes one.

    The targets are streamed, so each run reads them anew, and only their start has been checked. A pipe, standard input
    or an iterator is left untouched until the run, and has no estimate of time.
    """

    _program = "hmmsearch"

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
        with self._planning() as job, job.stage("reading profiles"):
            self._profiles = self._read_profiles(profiles, job)
        if kind := thresholds.cutoffs:
            lacking = [hmm.name for hmm in self._profiles.hmms if getattr(hmm.cutoffs, kind) is None]
            thresholds.check_missing_cutoffs(lacking)
        self._notes += self._profiles.notes
        self._targets_name = "a stream of sequences"
        self._is_stream = not can_be_read_again(targets)
        if not self._is_stream:
            with self._open_targets() as reader:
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

    def _read_profiles(self, source: ProfileSource, job: Job) -> Profiles:
        return profiles_from(source, job.threads.count)

    def _open_targets(self) -> contextlib.AbstractContextManager[TargetReader]:
        return open_targets(self._targets, self._reading)

    def _estimate(self, job: Job) -> Estimate:
        hmms = self._profiles.hmms
        if self._is_stream:
            return sizing.estimate_by_formula(job, hmms, self._filters, residues=0)
        with self._open_targets() as reader:
            return sizing.estimate(job, hmms, self._filters, reader.estimated_residues, reader.sample)

    def _run(self, job: Job) -> Hits:
        raw, reader, core_seconds = self._search(job, self._profiles)
        return select_hits(self._record(job, reader, core_seconds), raw, self._thresholds, self._command)

    def _parameters(self) -> dict[str, Any]:
        """Return the settings that the raw hits depend on."""
        return {
            **({} if self._program == "hmmsearch" else {"program": self._program}),
            **self._filters.to_parameters(),
            "null2": self._domains.null2,
            "remove_gaps": self._reading.remove_gaps,
        }

    def _search(self, job: Job, profiles: Profiles) -> tuple[RawHits, TargetReader, float]:
        """Go through the targets once. Return the hits, the finished reader, and the core-seconds of the domains."""
        with self._open_targets() as reader:
            sizing.admit(job, profiles.hmms, self._filters, reader.estimated_residues, reader.sample)
            raw, core_seconds = pieces.search(
                job, profiles, reader, self._filters, self._domains, self._parameters(), self._program == "hmmscan"
            )
        return raw, reader, core_seconds

    def _record(self, job: Job, reader: TargetReader, core_seconds: float) -> Run:
        profiles = self._profiles
        return job.record(
            analysis="hmmsearch",
            parameters=self._parameters(),
            seed=self._domains.seed,
            inputs={
                "profiles": {"name": profiles.name, "sha256": profiles.sha256},
                "targets": {"name": reader.name, "sha256": reader.sha256},
            },
            notes=profiles.notes + reader.notes,
            findings={"domain_core_seconds": core_seconds},
        )


class ScanPlan(Plan):
    """The same search, whose hits are then grouped and judged by sequence."""

    _program = "hmmscan"

    def _read_profiles(self, source: ProfileSource, job: Job) -> Profiles:
        library, notes = pressed_library(source)
        profiles = super()._read_profiles(library, job)
        return dataclasses.replace(profiles, notes=notes + profiles.notes)


@keywords
def search(
    profiles: ProfileSource,
    targets: TargetSource,
    *,
    thresholds: Thresholds,
    filters: FilterOptions,
    domains: DomainOptions,
    reading: TargetOptions,
    job: JobOptions,
) -> Hits:
    """Find the proteins that match each profile, as HMMER's hmmsearch does.

    Args:
        profiles: A .hmm or .h3m file, a pyhmmer HMM, a list of these, or what ``read_profiles`` returned.
        targets: The proteins, as a FASTA file, a mapping of name to sequence, or Biopython's or pyhmmer's records.
    """
    return Plan(profiles, targets, thresholds, filters, domains, reading, job).run()


@keywords
def scan(
    profiles: ProfileSource,
    sequences: TargetSource,
    *,
    thresholds: Thresholds,
    filters: FilterOptions,
    domains: DomainOptions,
    reading: TargetOptions,
    job: JobOptions,
) -> Hits:
    """Find the profiles that match each protein, as HMMER's hmmscan does.

    The scores are those of ``search``. The rows go protein by protein, and the E-values count the profiles.

    Args:
        profiles: As for ``search``. If hmmpress has left a .h3m file beside a library, that is read in its place.
        sequences: The proteins, in any form that ``search`` takes as targets.
    """
    return ScanPlan(profiles, sequences, thresholds, filters, domains, reading, job).run()


@keywords
def plan(
    profiles: ProfileSource,
    targets: TargetSource,
    *,
    thresholds: Thresholds,
    filters: FilterOptions,
    domains: DomainOptions,
    reading: TargetOptions,
    job: JobOptions,
) -> Plan:
    """Read and check the input of ``search``, and return a plan that can estimate the search and run it.

    Args:
        profiles: As for ``search``.
        targets: As for ``search``.
    """
    return Plan(profiles, targets, thresholds, filters, domains, reading, job)


@keywords
def stage_scores(
    profiles: ProfileSource,
    targets: TargetSource,
    *,
    profile: Choice = None,
    target: Choice = None,
    filters: FilterOptions,
    reading: TargetOptions,
    job_options: Annotated[JobOptions, Without({"allow_long", "client", "checkpoint"})],
) -> "pd.DataFrame":
    """Score pairs of a profile and a target with every filter, even those that a search would drop earlier.

    There is a row for each pair, with each filter's score in nats and its P-value. ``dropped_by`` is the first filter
    that the pair fails, or "". A pair that passes them all is still no hit if it has no domain, or if it misses a
    threshold. Empty targets have no row.

    Args:
        profiles: As for ``search``.
        targets: As for ``search``.
        profile: The name or the index of the profile to score, or a list of these. By default, all profiles.
        target: The same for the targets.
    """
    import pandas as pd

    from gpubio.hmmsearch.method import explain

    chosen_profiles = explain.Chosen("profile", profile)
    chosen_targets = explain.Chosen("target", target)
    tables = []
    pairs = 0
    with open_local_job(job_options) as job:
        read = profiles_from(profiles, job.threads.count)
        indices = chosen_profiles.among(0, (hmm.name for hmm in read.hmms), len(read))
        chosen_profiles.require_found(read.name)
        hmms = [read.hmms[index] for index in indices]
        names = [hmm.name for hmm in hmms]
        layout = sizing.local_layout(job.device.kind, job.threads.count, hmms)
        groups = [slice(*group) for group in layout.groups]
        cascades = [FilterCascade(job, hmms[group], filters) for group in groups]
        with open_targets(targets, reading) as reader, job.stage("scoring"):
            for batch in reader.batches(layout.residues, layout.targets):
                in_batch = chosen_targets.among(batch.first, explain.target_names(batch), len(batch))
                pairs += len(in_batch) * len(hmms)
                if pairs > MOST_SCORED_PAIRS:
                    raise InputError(
                        f"That is more than {MOST_SCORED_PAIRS:,} pairs. Choose some with profile= or target=."
                    )
                for cascade, group in zip(cascades, groups, strict=True):
                    tables.append(explain.score_table(cascade, names[group], indices[group], batch, in_batch))
                    job.report(reader.fraction)
        chosen_targets.require_found(reader.name)
    return pd.concat(tables).sort_values(["profile_index", "target_index"], ignore_index=True)


def read_profiles(profiles: ProfileSource) -> Profiles:
    """Read and check profiles once, for several searches or for their logos. It takes whatever ``search`` does."""
    return profiles_from(profiles, host.usable_cores())


def build_profile(alignment: AlignmentSource, *, name: str | None = None) -> HMM:
    """Make a profile to search with. It has the defaults of hmmbuild or, for a single sequence, those of phmmer.

    Args:
        alignment: A file or its text (Stockholm, aligned FASTA, A2M, Clustal or PHYLIP), a mapping of name to aligned
            sequence, Biopython's or pyhmmer's alignment, or one sequence.
        name: The profile's name. By default, the alignment's ID, the only sequence's name or the file's name.
    """
    if name is not None and not (isinstance(name, str) and name.split() == [name] and name.isprintable()):
        raise InputError(f"A profile's name must be one word, not {quoted(name)}.")
    return alignments.profile_of(alignment, name)


def letter_heights(hmm: HMM) -> "pd.DataFrame":
    """Return the heights of the letters in a profile's logo, in bits, as hmmlogo computes them.

    There is a row for each position, from 1, and a column for each amino acid. A row adds up to the position's relative
    entropy against HMMER's background, and the letters share that in proportion to their probabilities.
    """
    from gpubio.hmmsearch.method import logos

    return logos.of_profile(hmm)
