"""The public functions of the profile search."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, cast

import numpy as np
from pyhmmer.plan7 import HMM

from gpubio.hmmsearch import sizing
from gpubio.hmmsearch.api.plans import JackhmmerPlan, PhmmerPlan, Plan, ScanPlan
from gpubio.hmmsearch.data.hits import FILTERS
from gpubio.hmmsearch.data.packed import PackedTargets
from gpubio.hmmsearch.data.profiles import Profiles
from gpubio.hmmsearch.data.sequences import Segments
from gpubio.hmmsearch.method.filters import FilterCascade
from gpubio.hmmsearch.options import (
    CUTOFF_OPTIONS,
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
from gpubio.hmmsearch.reading import alignments, packed
from gpubio.hmmsearch.reading.alignments import AlignmentSource
from gpubio.hmmsearch.reading.profiles import ProfileSource, profiles_from
from gpubio.hmmsearch.reading.targets import TargetSource, open_targets
from gpubio.hmmsearch.result import Hits, IteratedHits
from gpubio.runtime.compute import host
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.options import Without, keywords
from gpubio.runtime.plans import open_local_job

if TYPE_CHECKING:
    import pandas as pd

MOST_SCORED_PAIRS = 5_000_000  # bounds the memory of the table of stage scores

Choice = str | int | Iterable[str | int] | None


@keywords
def search(
    profiles: ProfileSource,
    targets: TargetSource,
    *,
    thresholds: Thresholds,
    filters: FilterOptions,
    domains: DomainOptions,
    reading: SearchReading,
    job: JobOptions,
) -> Hits:
    """Find the proteins that match each profile, as HMMER's hmmsearch does.

    Args:
        profiles: A .hmm or .h3m file, a pyhmmer HMM, a list of these, or what ``read_profiles`` returned.
        targets: The proteins, as a file in FASTA or another of HMMER's formats, a packed database, a mapping of name
            to sequence, or Biopython's or pyhmmer's records.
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
    reading: ScanReading,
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
def phmmer(
    queries: TargetSource,
    targets: TargetSource,
    *,
    thresholds: Annotated[Thresholds, CUTOFF_OPTIONS],
    building: QueryOptions,
    filters: FilterOptions,
    domains: DomainOptions,
    reading: TargetOptions,
    job: JobOptions,
) -> Hits:
    """Find the proteins that are related to each query sequence, as HMMER's phmmer does.

    Args:
        queries: Proteins in any form that ``search`` takes as targets, or the letters of one of 30 residues or more.
        targets: As for ``search``.
    """
    return PhmmerPlan(queries, targets, thresholds, filters, domains, reading, job, building=building).run()


@keywords
def jackhmmer(
    queries: TargetSource,
    targets: TargetSource,
    *,
    rounds: RoundOptions,
    thresholds: Annotated[RoundThresholds, CUTOFF_OPTIONS],
    building: QueryOptions,
    filters: FilterOptions,
    domains: DomainOptions,
    reading: TargetOptions,
    job: Annotated[JobOptions, Without({"checkpoint"})],
) -> IteratedHits:
    """Search with each query, and then with the profile of its hits until it finds no more, as HMMER's jackhmmer does.

    Args:
        queries: As for ``phmmer``.
        targets: As for ``search``, but they are read again in each round, so they cannot be a pipe or an iterator.
    """
    planned = JackhmmerPlan(
        queries, targets, thresholds, filters, domains, reading, job, building=building, rounds=rounds
    )
    return cast(IteratedHits, planned.run())


@keywords
def plan(
    profiles: ProfileSource,
    targets: TargetSource,
    *,
    thresholds: Thresholds,
    filters: FilterOptions,
    domains: DomainOptions,
    reading: SearchReading,
    job: JobOptions,
) -> Plan:
    """Read and check the input of ``search``, and return a plan that can estimate the search and run it.

    Args:
        profiles: As for ``search``.
        targets: As for ``search``.
    """
    return Plan(profiles, targets, thresholds, filters, domains, reading, job)


@keywords
def plan_scan(
    profiles: ProfileSource,
    sequences: TargetSource,
    *,
    thresholds: Thresholds,
    filters: FilterOptions,
    domains: DomainOptions,
    reading: ScanReading,
    job: JobOptions,
) -> Plan:
    """Read and check the input of ``scan``, and return a plan that can estimate the scan and run it.

    Args:
        profiles: As for ``scan``.
        sequences: As for ``scan``.
    """
    return ScanPlan(profiles, sequences, thresholds, filters, domains, reading, job)


@keywords
def plan_jackhmmer(
    queries: TargetSource,
    targets: TargetSource,
    *,
    rounds: RoundOptions,
    thresholds: Annotated[RoundThresholds, CUTOFF_OPTIONS],
    building: QueryOptions,
    filters: FilterOptions,
    domains: DomainOptions,
    reading: TargetOptions,
    job: Annotated[JobOptions, Without({"checkpoint"})],
) -> Plan:
    """Read and check the input of ``jackhmmer``, and return a plan. Its estimate is that of ``N`` first rounds.

    Args:
        queries: As for ``jackhmmer``.
        targets: As for ``jackhmmer``.
    """
    return JackhmmerPlan(queries, targets, thresholds, filters, domains, reading, job, building=building, rounds=rounds)


@keywords
def stage_scores(
    profiles: ProfileSource,
    targets: TargetSource,
    *,
    profile: Choice = None,
    target: Choice = None,
    filters: FilterOptions,
    reading: SearchReading,
    job_options: Annotated[JobOptions, Without({"allow_long", "client", "checkpoint"})],
) -> "pd.DataFrame":
    """Score pairs of a profile and a target with every filter, even those that a search would drop earlier.

    There is a row for each pair, with each filter's score in nats and its P-value. ``dropped_by`` is the first filter
    that the pair fails, or "". A pair that passes them all is still no hit if it has no domain, or if it misses a
    threshold. Empty targets have no row, and one of over 100,000 residues has that of the segment that gets furthest.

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
        indices = chosen_profiles.among(np.arange(len(read)), (hmm.name for hmm in read.hmms))
        chosen_profiles.require_found(read.name)
        hmms = [read.hmms[index] for index in indices]
        names = [hmm.name for hmm in hmms]
        layout = sizing.local_layout(job.device.kind, job.threads.count, hmms)
        groups = [slice(*group) for group in layout.groups]
        cascades = [FilterCascade(job, hmms[group], filters) for group in groups]
        with open_targets(targets, reading, job.threads.count) as reader, job.stage("scoring"):
            for batch in reader.batches(layout.residues, layout.targets):
                is_long = isinstance(batch, Segments)
                numbers = (
                    np.full(len(batch), batch.target)
                    if isinstance(batch, Segments)
                    else batch.first + np.arange(len(batch))
                )
                in_batch = chosen_targets.among(numbers, explain.target_names(batch))
                pairs += len(in_batch[: 1 if is_long else None]) * len(hmms)
                if pairs > MOST_SCORED_PAIRS:
                    raise InputError(
                        f"That is more than {MOST_SCORED_PAIRS:,} pairs. Choose some with profile= or target=."
                    )
                for cascade, group in zip(cascades, groups, strict=True):
                    table = explain.score_table(cascade, names[group], indices[group], batch, in_batch, numbers)
                    tables.append(_best_of_each_pair(table) if is_long else table)
                    job.report(reader.fraction)
        chosen_targets.require_found(reader.name)
    return _best_of_each_pair(pd.concat(tables, ignore_index=True))


def _best_of_each_pair(scores: "pd.DataFrame") -> "pd.DataFrame":
    """Sort the pairs. Of a long target's segments, keep the one that passes most filters, and then scores best."""
    pair = ["profile_index", "target_index"]
    if scores.duplicated(pair).any():
        failures = scores["dropped_by"].map({name: place for place, name in enumerate(["", *FILTERS[::-1]])})
        scores = scores.iloc[np.lexsort((scores["forward_p"], failures))].drop_duplicates(pair)
    return scores.sort_values(pair, ignore_index=True)


@keywords
def pack(
    targets: TargetSource,
    out: AnyPath | None = None,
    *,
    reading: SearchReading,
    job_options: PackingJob,
) -> PackedTargets:
    """Store proteins once in a file that searches need not parse, and return it open.

    Args:
        targets: As for ``search``.
        out: The file to write. By default, it lies beside the targets' file, and has .pack after that file's name.
    """
    from gpubio.hmmsearch.writing import packed as writing

    with (
        Job("cpu", job_options.threads, job_options.progress) as job,
        open_targets(targets, reading, job.threads.count) as reader,
        job.stage("packing"),
    ):
        path = writing.destination(targets, out)
        writing.write(job, reader, path)
    return open_packed(path)


def open_packed(path: AnyPath | bytes) -> PackedTargets:
    """Open a file that ``pack`` wrote. A search takes the path too, but an open database stays on the GPU."""
    return packed.opened(path, stays_on_card=True)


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
