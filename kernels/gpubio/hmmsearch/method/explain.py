"""Every filter's score for chosen pairs, to see why a sequence was dropped."""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral

import numpy as np
import pandas as pd
from pyhmmer.plan7 import HMM

from gpubio.hmmsearch import sizing
from gpubio.hmmsearch.data.sequences import Batch
from gpubio.hmmsearch.method.filters import STAGES, Cascade, Sieve, bits
from gpubio.hmmsearch.reading.profiles import ProfileSource, read_profiles
from gpubio.hmmsearch.reading.targets import TargetSource, open_targets
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, listed
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.progress import Progress

MOST_PAIRS = 5_000_000

Choice = str | int | Iterable[str | int] | None


def stage_scores(
    profiles: ProfileSource,
    targets: TargetSource,
    *,
    profile: Choice = None,
    target: Choice = None,
    F1: float = 0.02,
    F2: float = 1e-3,
    F3: float = 1e-5,
    bias_filter: bool = True,
    remove_gaps: bool = False,
    assume_protein: bool = False,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = True,
) -> pd.DataFrame:
    """A row for each pair, with every filter's score in nats and its P-value, even if a search would stop earlier.

    ``profile`` and ``target`` choose by name or by index, one or a list; by default all. ``dropped_by`` is the first
    filter that the pair fails, or "". A pair that passes them all is still no hit if it has no domain, or misses a
    threshold. Empty targets have no row.
    """
    sieve = Sieve.of(F1, F2, F3, True, bias_filter)
    wanted_profiles = _Wanted("profile", profile)
    wanted_targets = _Wanted("target", target)
    remove_gaps = checks.flag("remove_gaps", remove_gaps)
    assume_protein = checks.flag("assume_protein", assume_protein)
    tables = []
    pairs = 0
    with Job(device, threads, progress) as job:
        read = read_profiles(profiles, threads=job.threads.count)
        numbers = wanted_profiles.among(0, (hmm.name for hmm in read.hmms), len(read.hmms))
        wanted_profiles.require_found(read.name)
        hmms = [read.hmms[number] for number in numbers]
        pieces = sizing.pieces_for(job.device, job.threads.count, [hmm.M for hmm in hmms])
        cascades = [Cascade(job, hmms[group], sieve) for group in pieces.groups]
        with (
            open_targets(targets, remove_gaps=remove_gaps, assume_protein=assume_protein) as database,
            job.stage("scoring"),
        ):
            for batch in database.batches(pieces.residues, pieces.targets):
                places = wanted_targets.among(batch.first, _names(batch), len(batch.lengths))
                if (pairs := pairs + len(places) * len(hmms)) > MOST_PAIRS:
                    raise InputError(f"That is more than {MOST_PAIRS:,} pairs. Choose some with profile= or target=.")
                for cascade, group in zip(cascades, pieces.groups, strict=True):
                    tables.append(_table(cascade, sieve, hmms[group], numbers[group], batch, places))
                    job.report(database.fraction)
        wanted_targets.require_found(database.name)
    return pd.concat(tables).sort_values(["profile_index", "target_index"], ignore_index=True)


class _Wanted:
    def __init__(self, kind: str, choice: Choice) -> None:
        items = [choice] if isinstance(choice, str) or not isinstance(choice, Iterable) else list(choice)
        self._kind = kind
        self._takes_all = choice is None
        if not self._takes_all and not (items and all(isinstance(item, str | Integral) for item in items)):
            raise InputError(f"{kind} must be a name, an index, or a list of these.")
        self._items = set() if self._takes_all else set(items)
        self._missing = set(self._items)

    def among(self, first: int, names: Iterable[str], count: int) -> np.ndarray:
        """The places of those wanted, in a run of ``count`` that starts at index ``first``."""
        if self._takes_all:
            return np.arange(count)
        found = {place: keys for place, name in enumerate(names) if (keys := self._items & {name, first + place})}
        self._missing.difference_update(*found.values())
        return np.array(list(found), int)

    def require_found(self, source: str) -> None:
        if self._missing:
            raise InputError(
                f"There is no {self._kind} {listed(sorted(map(str, self._missing)))} in {source}. "
                "Give its whole name, up to the first blank, or its index, from 0."
            )


def _names(batch: Batch) -> Iterator[str]:
    return (batch.header(place)[0] for place in range(len(batch.lengths)))


def _table(
    cascade: Cascade, sieve: Sieve, hmms: Sequence[HMM], numbers: np.ndarray, batch: Batch, places: np.ndarray
) -> pd.DataFrame:
    places = places[batch.lengths[places] > 0]
    chosen = batch.only(places)
    pairs, nats = cascade.all_scores(chosen)
    names = [hmm.name for hmm in hmms], list(_names(chosen))
    msv, viterbi, forward = cascade.statistics[:, :, pairs.profiles]
    p_values = {
        "msv_p": _gumbel_tail(bits(nats["msv"], nats["null"]), *msv),
        "bias_p": _gumbel_tail(bits(nats["msv"], nats["bias_null"]), *msv),
        "viterbi_p": _gumbel_tail(bits(nats["viterbi"], nats["bias_null"]), *viterbi),
        "forward_p": np.exp(-forward[1] * np.maximum(0, bits(nats["forward"], nats["bias_null"]) - forward[0])),
    }
    after_msv, after_bias, after_viterbi, after_forward = p_values.values()
    fails = [after_msv > sieve.F1, after_bias > sieve.F1, np.minimum(after_bias, after_viterbi) > sieve.F2]
    return pd.DataFrame(
        {
            "profile": pd.Series(np.array(names[0], object)[pairs.profiles], dtype=str),
            "target": pd.Series(np.array(names[1], object)[pairs.targets], dtype=str),
            "profile_index": numbers[pairs.profiles],
            "target_index": batch.first + places[pairs.targets],
            "length": chosen.lengths[pairs.targets],
            **nats,
            **p_values,
            "dropped_by": pd.Series(np.select([*fails, after_forward > sieve.F3], STAGES, ""), dtype=str),
        }
    )


def _gumbel_tail(score: np.ndarray, location: np.ndarray, slope: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return -np.expm1(-np.exp(-slope * (score - location)))
