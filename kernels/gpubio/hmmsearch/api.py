"""A search from start to end: the database streams through the filters, and the survivors go on to pyhmmer."""

import contextlib
import itertools
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
from pyhmmer.plan7 import HMM

from gpubio.hmmsearch import pieces as spreading
from gpubio.hmmsearch import sizing
from gpubio.hmmsearch.data.sequences import Batch
from gpubio.hmmsearch.method.domains import DomainFinder
from gpubio.hmmsearch.method.filters import Cascade, Sieve
from gpubio.hmmsearch.options import Thresholds
from gpubio.hmmsearch.pieces import Totals
from gpubio.hmmsearch.reading.profiles import ProfileSource, read_profiles
from gpubio.hmmsearch.reading.targets import Targets, TargetSource, open_targets
from gpubio.hmmsearch.result import Hits
from gpubio.runtime import checks
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.jobs.progress import Progress
from gpubio.runtime.jobs.scheduler import read_ahead
from gpubio.runtime.plans import open_job


def search(
    profiles: ProfileSource,
    targets: TargetSource,
    *,
    cutoffs: str | None = None,
    E: float = 10.0,
    T: float | None = None,
    domE: float = 10.0,
    domT: float | None = None,
    incE: float = 0.01,
    incT: float | None = None,
    incdomE: float = 0.01,
    incdomT: float | None = None,
    Z: float | None = None,
    domZ: float | None = None,
    missing_cutoffs: str = "error",
    F1: float = 0.02,
    F2: float = 1e-3,
    F3: float = 1e-5,
    filters: bool = True,
    bias_filter: bool = True,
    null2: bool = True,
    remove_gaps: bool = False,
    assume_protein: bool = False,
    device: str = "auto",
    threads: int | None = None,
    seed: int = 42,
    progress: Progress = True,
    allow_long: bool = False,
    client: Any = None,
    checkpoint: AnyPath | None = None,
) -> Hits:
    """Find the proteins that match each profile, as HMMER's hmmsearch does.

    Args:
        profiles: A .hmm or .h3m file, a pyhmmer HMM, or a list of these.
        targets: Proteins: a FASTA file, a mapping of name to sequence, or Biopython's or pyhmmer's records.
        cutoffs: "gathering", "trusted" or "noise": each profile's own scores take the place of all thresholds.
        E, domE, incE, incdomE: The E-values up to which targets and domains are reported, and included.
        T, domT, incT, incdomT: Scores in bits, each in place of its E-value.
        Z, domZ: The comparisons that E-values count: by default all targets, and those reported.
        missing_cutoffs: "evalue" holds a profile without the cutoffs to the other thresholds.
        F1, F2, F3: The P-values up to which the MSV, Viterbi and Forward filters pass a pair.
        filters, bias_filter, null2: False is hmmsearch's --max, --nobias and --nonull2.
        remove_gaps: Drop the gaps of aligned targets.
        assume_protein: Search targets that look like DNA all the same.
        seed: For sampling the domains of crowded regions. 42 is hmmsearch's, and 0 picks any.
        client: A Dask client, or its scheduler's address. ``device`` and ``threads`` are then the workers'.
        checkpoint: A folder that keeps finished pieces, so that the same call resumes a job that was killed.
    """
    thresholds = Thresholds(cutoffs, E, T, domE, domT, incE, incT, incdomE, incdomT, Z, domZ, missing_cutoffs)
    sieve = Sieve.of(F1, F2, F3, filters, bias_filter)
    seed = checks.whole_number("seed", seed, 0, 2**32 - 1)
    switches = {"filters": filters, "bias_filter": bias_filter, "null2": null2, "remove_gaps": remove_gaps}
    parameters = {"F1": float(F1), "F2": float(F2), "F3": float(F3)}
    parameters |= {name: checks.flag(name, value) for name, value in switches.items()}
    assume_protein = checks.flag("assume_protein", assume_protein)
    with open_job(JobOptions(device, threads, progress, client=client, checkpoint=checkpoint)) as job:
        with job.stage("reading profiles"):
            read = read_profiles(profiles, threads=job.threads.count)
        thresholds.require_cutoffs(read.hmms)
        with open_targets(targets, remove_gaps=remove_gaps, assume_protein=assume_protein) as database:
            sizing.admit(job, read.hmms, database, sieve, allow_long)
            if job.spread:
                totals = spreading.search(job, read, database, sieve, bool(null2), seed, parameters)
            else:
                with DomainFinder(job, read.hmms, sieve, bool(null2), seed) as finder:
                    totals = _search_here(job, read.hmms, sieve, database, finder)
        inputs: dict[str, Any] = {"profiles": read, "targets": database}
        run = job.record(
            analysis="hmmsearch",
            parameters=parameters,
            seed=seed,
            inputs={role: {"name": source.name, "sha256": source.sha256} for role, source in inputs.items()},
            notes=read.notes + database.notes,
            findings={"domain_core_seconds": totals.core_seconds},
        )
    return Hits._of(run, read.hmms, totals.records, totals.passed, totals.targets, totals.residues, thresholds)


def _search_here(job: Job, hmms: Sequence[HMM], sieve: Sieve, database: Targets, finder: DomainFinder) -> Totals:
    pieces = sizing.pieces_for(job.device, job.threads.count, [hmm.M for hmm in hmms])
    with job.stage("preparing profiles"):
        cascades = [Cascade(job, hmms[group], sieve) for group in pieces.groups]
    totals = Totals(len(hmms))
    survivors = 0
    done = 0.0
    job.announce("filtering")
    with contextlib.closing(_batches(job, database, pieces)) as batches:
        for whole, fraction in batches:
            ends = np.linspace(done, fraction, len(cascades) + 1).tolist()
            for cascade, group, fractions in zip(cascades, pieces.groups, itertools.pairwise(ends), strict=True):
                for batch, outcome in cascade.run_in_parts(whole):
                    totals.passed[group] += outcome.passed
                    totals.pairs += len(outcome.passed) * len(batch.lengths)
                    survivors += len(outcome.survivors.profiles)
                    job.show_early("funnel", totals.funnel(survivors))
                    with job.timed("domains"):
                        finder.add(batch, outcome.for_pyhmmer(group.start))
                with job.timed("domains"):
                    finder.keep_pace(fractions)
                job.report(fractions[1])
            totals.add_batch(whole)
            done = fraction
    with job.stage("domains"):
        finder.finish()
    totals.passed += finder.passed
    totals.records = finder.records
    totals.core_seconds = finder.core_seconds
    return totals


def _batches(job: Job, database: Targets, pieces: sizing.Pieces) -> Generator[tuple[Batch, float], None, None]:
    """Each with the share of the database that it completes."""
    coming = ((batch, database.fraction or 0.0) for batch in database.batches(pieces.residues, pieces.targets))
    # Ctrl-C cannot interrupt another thread's wait for a pipe.
    with contextlib.closing(read_ahead(coming) if database.estimated_residues else coming) as batches:
        while True:
            with job.timed("reading targets"):
                item = next(batches, None)
            if item is None:
                return
            if len(item[0].lengths):
                yield item
