"""Searching with sequences: pyhmmer makes their profiles, and jackhmmer's rounds make better ones from the hits."""

import functools
import io
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyhmmer.easel import Alphabet, TextMSA, TextSequence
from pyhmmer.plan7 import HMM, Background, Builder

from gpubio.hmmsearch.data.hits import RawHits
from gpubio.hmmsearch.data.sequences import Query
from gpubio.hmmsearch.method.multiple import Member, aligned, members_of
from gpubio.hmmsearch.method.selection import Columns, Selection
from gpubio.hmmsearch.options import QueryOptions, RoundOptions, Thresholds
from gpubio.runtime.compute import denormals
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.jobs.job import Job

_AMINO = Alphabet.amino()
_PRIORS = {"mixture": "alphabet", "laplace": "laplace", "none": None}


class ProfileBuilder:
    """Makes profiles on the job's threads. Each has a builder of its own, so the threads change nothing."""

    def __init__(self, job: Job, seed: int, queries: QueryOptions, rounds: RoundOptions | None = None) -> None:
        self._job = job
        self._settings: dict[str, Any] = queries.to_parameters() | {"seed": seed}
        self._settings["score_matrix"] = self._settings.pop("mx").upper()
        if rounds:
            self._settings |= {name: getattr(rounds, name) for name in ("fragthresh", "wid", "ere", "esigma", "eid")}
            self._settings |= {
                "architecture": "hand",  # every residue of the query keeps its node
                "weighting": rounds.weighting,
                "effective_number": rounds.eset or rounds.effective_number,
                "prior_scheme": _PRIORS[rounds.prior],
            }

    def of_queries(self, queries: Sequence[Query]) -> list[HMM]:
        def build(builder: "Builder[Any]", index: int) -> HMM:
            sequence = TextSequence(name=queries[index].name, sequence=queries[index].residues)
            hmm = builder.build(sequence.digitize(_AMINO), Background(_AMINO))[0]
            hmm.command_line = "[HMM created from a query sequence]"  # pyhmmer puts this process's arguments there
            return hmm

        return self._each(queries, build)

    def of_alignments(self, queries: Sequence[Query], members: Sequence[list[Member]], number: int) -> list[HMM]:
        """Make a profile of each query and the domains that it included in the round of this number."""

        def build(builder: "Builder[Any]", index: int) -> HMM:
            query = queries[index]
            alignment = aligned(members[index], len(query.residues)).below(query.residues)
            rows = [
                TextSequence(name=str(place), sequence=row.tobytes().decode())
                for place, row in enumerate(alignment.residues)
            ]
            msa = TextMSA(name=f"{query.name}-i{number}", sequences=rows)
            msa.accession = query.accession or None
            msa.description = query.description or None
            msa.reference = "".join(np.where(alignment.is_node, "x", "."))
            hmm = builder.build_msa(msa.digitize(_AMINO), Background(_AMINO))[0]
            hmm.command_line = None
            return hmm

        return self._each(queries, build)

    def _each(self, queries: Sequence[Query], build: Callable[["Builder[Any]", int], HMM]) -> list[HMM]:
        hmms: dict[int, HMM] = {}

        def work(index: int, _: int) -> None:
            try:
                with denormals.flushed():
                    hmms[index] = build(Builder(_AMINO, **self._settings), index)
            except (ValueError, RuntimeError, SystemError) as error:
                cause = str(error.__cause__ or error).strip()  # pyhmmer wraps Easel's errors
                raise InputError(
                    f"Cannot build a profile for the query {quoted(queries[index].name)} ({cause}). Check that it is a "
                    "protein, and leave the settings of the profiles at their defaults."
                ) from None

        self._job.threads.for_ranges(work, len(queries), 1, measure=True)
        return [hmms[index] for index in range(len(queries))]


@dataclass(frozen=True, eq=False)
class Rounds:
    """All rounds of all queries. A row is one query's round, and they are sorted by query and then by round."""

    queries: Sequence[Query]
    numbers: np.ndarray
    """For each row, the number of the round, from 1."""
    selection: Selection
    """The hits, with a profile for each row."""
    profile_texts: Sequence[str]
    """For each row, its profile in HMMER's format."""

    @functools.cached_property
    def query_indices(self) -> np.ndarray:
        return np.cumsum(self.numbers == 1) - 1

    def query_of(self, row: int) -> Query:
        return self.queries[self.query_indices[row]]

    def latest(self, number: int | None = None) -> np.ndarray:
        """Return, for each query, the row of the round of this number, or of its last if it has no such round."""
        firsts = np.flatnonzero(self.numbers == 1)
        lasts = np.append(firsts[1:], len(self.numbers)) - 1
        return lasts if number is None else np.minimum(firsts + number - 1, lasts)

    @functools.cached_property
    def members(self) -> list[list[Member]]:
        return members_of(self.selection)

    @functools.cached_property
    def progress(self) -> list["Progress"]:
        steps: list[Progress] = []
        for number, names, members in zip(self.numbers, _included_names(self.selection), self.members, strict=True):
            steps.append((steps[-1] if number > 1 else Progress()).after(names, len(members)))
        return steps

    def before(self, row: int) -> "Progress":
        return self.progress[row - 1] if self.numbers[row] > 1 else Progress()

    def columns(self) -> Columns:
        funnel = self.selection.funnel_columns()
        steps = {name: np.array([getattr(step, name) for step in self.progress]) for name in ("new", "aligned")}
        return {
            "query": funnel["profile"],
            "query_index": self.query_indices,
            "round": self.numbers,
            "reported": funnel["reported"],
            "included": funnel["included"],
            **steps,
            "converged": np.array([step.has_converged for step in self.progress]),
        }


@dataclass(frozen=True)
class Progress:
    """Where a query stands after a round. Like jackhmmer, it tells targets apart by their names."""

    included: frozenset[str] = frozenset()
    new: int = 0
    """How many included targets the round before had not included."""
    aligned: int = 1
    """The rows of the alignment: the included domains and the query."""
    has_converged: bool = False

    def after(self, included: list[str], domains: int) -> "Progress":
        new = sum(name not in self.included for name in included)
        return Progress(frozenset(included), new, domains + 1, new == 0 and domains + 1 <= self.aligned)


def iterate(
    job: Job,
    queries: Sequence[Query],
    hmms: list[HMM],
    builder: ProfileBuilder,
    search: Callable[[list[HMM]], RawHits],
    thresholds: Thresholds,
    most_rounds: int,
) -> Rounds:
    """Search round after round, from the queries' own profiles. The queries share each pass over the targets."""
    going_on = dict.fromkeys(range(len(queries)), Progress())
    members: dict[int, list[Member]] = {}
    parts = []
    rows: list[tuple[int, int]] = []
    texts: list[str] = []
    for number in range(1, most_rounds + 1):
        active = [queries[index] for index in going_on]
        with job.labelled(f"round {number}"):
            if number > 1:
                with job.stage("building profiles"):
                    hmms = builder.of_alignments(active, [members[index] for index in going_on], number - 1)
            parts.append(search(hmms).named_after(active))
        rows += zip(going_on, itertools.repeat(number))
        texts += map(_text_of, hmms)
        selection = Selection(parts[-1], thresholds)
        members = dict(zip(going_on, members_of(selection), strict=True))
        steps = {
            index: going_on[index].after(names, len(members[index]))
            for index, names in zip(going_on, _included_names(selection), strict=True)
        }
        going_on = {index: step for index, step in steps.items() if not step.has_converged}
        if not going_on:
            break
    indices, numbers = np.array(rows).T
    order = np.argsort(indices, kind="stable")
    selection = Selection(RawHits.joined(parts).of_profiles(order), thresholds)
    return Rounds(queries, numbers[order], selection, [texts[row] for row in order])


def _included_names(selection: Selection) -> list[list[str]]:
    names: list[list[str]] = [[] for _ in selection.raw.profiles]
    for profile, name in selection.raw.pairs[["profile", "name"]][selection.included].tolist():
        names[profile].append(name)
    return names


def _text_of(hmm: HMM) -> str:
    text = io.BytesIO()
    hmm.write(text)
    return text.getvalue().decode()
