"""Hits and their domains as plain values, before any threshold is applied."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpubio.hmmsearch.data.sequences import Query
from gpubio.hmmsearch.options import CUTOFF_TAGS

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

FILTERS = ("MSV", "bias", "Viterbi", "Forward")
PASSED_COLUMNS = ("passed_msv", "passed_bias", "passed_viterbi", "passed_forward")
"""The columns that count the targets which passed each of the ``FILTERS``."""
ANNOTATIONS = {"RF": 1, "MM": 2, "CS": 4}
"""The lines of a profile's annotation that an alignment may start with, in order, and the flag of each."""


class DomainRecord(NamedTuple):
    score: float
    bias: float
    ln_p: float
    profile_from: int
    profile_to: int
    ali_from: int
    ali_to: int
    env_from: int
    env_to: int
    accuracy: float
    annotations: int
    """The sum of the flags of the ``ANNOTATIONS`` that ``lines`` starts with."""
    lines: str
    """The alignment: annotations, consensus, matches, target and posterior probabilities, separated by NULs."""


class HitRecord(NamedTuple):
    """All that is known of one profile's hit to one target. ``profile`` and ``target`` are indices from 0."""

    profile: int
    target: int
    name: str
    description: str
    length: int
    score: float
    bias: float
    ln_p: float
    expected_domains: float
    regions: int
    clustered_regions: int
    overlaps: int
    envelopes: int
    best_domain: int
    domains: tuple[DomainRecord, ...]


def _dtype(fields: Mapping[str, Any]) -> np.dtype:
    return np.dtype([(name, {int: "i8", float: "f8", str: "O"}[kind]) for name, kind in fields.items()])


PROFILE_DTYPE = _dtype(
    {"name": str, "accession": str, "description": str, "length": int}
    | {f"{kind}_{level}": float for kind in CUTOFF_TAGS for level in ("target", "domain")}
    | dict.fromkeys(PASSED_COLUMNS, int)
)
SEQUENCE_DTYPE = _dtype(
    {"name": str, "accession": str, "description": str, "length": int} | dict.fromkeys(PASSED_COLUMNS, int)
)
PAIR_DTYPE = _dtype(HitRecord.__annotations__ | {"domains": int, "accession": str})
DOMAIN_DTYPE = _dtype(DomainRecord.__annotations__)


class Found(NamedTuple):
    """Hits in any order, as the ``pairs`` and ``domains`` of ``RawHits``. Each pair's domains follow each other."""

    pairs: np.ndarray
    domains: np.ndarray

    @classmethod
    def from_records(cls, records: Sequence[HitRecord]) -> "Found":
        pairs = np.fromiter(((*record[:-1], len(record.domains), "") for record in records), PAIR_DTYPE, len(records))
        domains = np.fromiter(itertools.chain.from_iterable(record.domains for record in records), DOMAIN_DTYPE)
        return cls(pairs, domains)

    @classmethod
    def joined(cls, parts: Sequence["Found"]) -> "Found":
        if len(parts) < 2:
            return parts[0] if parts else cls.from_records([])
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def records(self) -> list[HitRecord]:
        domains = map(DomainRecord._make, self.domains.tolist())
        return [
            HitRecord._make([*row, tuple(itertools.islice(domains, count))]) for *row, count, _ in self.pairs.tolist()
        ]

    def part(self, first: int, last: int) -> "Found":
        """Return a view of consecutive pairs."""
        counts = self.pairs["domains"]
        return Found(self.pairs[first:last], self.domains[counts[:first].sum() : counts[:last].sum()])

    def take(self, rows: np.ndarray) -> "Found":
        counts = self.pairs["domains"]
        return Found(self.pairs[rows], self.domains[runs((np.cumsum(counts) - counts)[rows], counts[rows])])


def runs(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return ``counts[i]`` consecutive numbers from each ``firsts[i]``, end to end."""
    return np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


@dataclass(frozen=True, eq=False)
class RawHits:
    """Every pair of a profile and a target that has a domain, in arrays with named fields."""

    profiles: np.ndarray
    """A row for each profile. The cutoffs that it lacks are NaN."""
    pairs: np.ndarray
    """The fields of ``HitRecord``, sorted by profile and target. ``domains`` holds the number of domains, and
    ``accession`` is the target's."""
    domains: np.ndarray
    """The fields of ``DomainRecord``, sorted by pair and position."""
    targets: int
    """The number of targets that were searched."""
    residues: int
    sequences: np.ndarray | None = None
    """In a scan, whose report has a part for every target, a row for each of them."""

    @classmethod
    def of(cls, hmms: Sequence["HMM"], found: Found, passed: np.ndarray, targets: int, residues: int) -> "RawHits":
        """``passed`` has a row for each profile and a column for each filter."""
        profiles = [(*_profile_fields(hmm), *counts) for hmm, counts in zip(hmms, passed.tolist(), strict=True)]
        pairs, domains = found.take(np.lexsort((found.pairs["target"], found.pairs["profile"])))
        return cls(np.array(profiles, PROFILE_DTYPE), pairs, domains, int(targets), int(residues))

    @classmethod
    def joined(cls, parts: Sequence["RawHits"]) -> "RawHits":
        """Join searches of the same targets. Their profiles follow each other."""
        pairs = np.concatenate([part.pairs for part in parts])
        firsts = np.cumsum([0, *(len(part.profiles) for part in parts[:-1])])
        pairs["profile"] += np.repeat(firsts, [len(part.pairs) for part in parts])
        profiles = np.concatenate([part.profiles for part in parts])
        domains = np.concatenate([part.domains for part in parts])
        return dataclasses.replace(parts[0], profiles=profiles, pairs=pairs, domains=domains)

    def of_profiles(self, indices: np.ndarray) -> "RawHits":
        """Return the hits of these profiles, which are numbered afresh in this order."""
        number = np.full(len(self.profiles), -1)
        number[indices] = np.arange(len(indices))

        def chosen(numbers: np.ndarray) -> np.ndarray:
            return np.argsort(numbers, kind="stable")[np.count_nonzero(numbers < 0) :]

        of_pair = number[self.pairs["profile"]]
        rows = chosen(of_pair)
        pairs = self.pairs[rows]
        pairs["profile"] = of_pair[rows]
        domains = self.domains[chosen(of_pair[self.pair_of_domain])]
        return dataclasses.replace(self, profiles=self.profiles[indices], pairs=pairs, domains=domains)

    def named_after(self, queries: Sequence[Query]) -> "RawHits":
        """Give each profile the name, the accession and the description of the sequence that it was made for."""
        profiles = self.profiles.copy()
        for field in ("name", "accession", "description"):
            profiles[field] = [getattr(query, field) for query in queries]
        return dataclasses.replace(self, profiles=profiles)

    @functools.cached_property
    def first_domain(self) -> np.ndarray:
        """For each pair, the row of its first domain."""
        return np.cumsum(self.pairs["domains"]) - self.pairs["domains"]

    @functools.cached_property
    def pair_of_domain(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.pairs)), self.pairs["domains"])

    @functools.cached_property
    def name_rank(self) -> np.ndarray:
        """For each pair, the rank of its target's name. Python sorts text as hmmsearch sorts its UTF-8 bytes."""
        names = self.pairs["name"].tolist()
        ranks = {name: rank for rank, name in enumerate(sorted(set(names)))}
        return np.fromiter(map(ranks.__getitem__, names), np.int64, len(names))

    @functools.cached_property
    def is_duplicate(self) -> np.ndarray:
        """For each domain, whether a better one of its pair has the same ends. Overlapping envelopes can cause that."""
        overlapping = np.flatnonzero(self.pairs["overlaps"][self.pair_of_domain])
        keys = np.stack(
            [key[overlapping] for key in (self.domains["ali_to"], self.domains["ali_from"], self.pair_of_domain)]
        )
        order = np.lexsort((-self.domains["score"][overlapping], *keys))
        duplicate = np.zeros(len(self.domains), bool)
        duplicate[overlapping[order[1:]]] = ~np.diff(keys[:, order]).any(axis=0)
        return duplicate

    def require_consistent(self) -> None:
        """Raise ``ValueError`` if the arrays, which were loaded from a folder, do not fit together."""
        pairs = self.pairs
        limits = {"profile": len(self.profiles), "target": self.targets, "best_domain": pairs["domains"]}
        in_range = all(((pairs[name] >= 0) & (pairs[name] < limit)).all() for name, limit in limits.items())
        if not in_range or pairs["domains"].sum() != len(self.domains):
            raise ValueError("its pairs do not fit its profiles and domains")
        if self.sequences is not None and len(self.sequences) != self.targets:
            raise ValueError("its table of sequences is incomplete")
        for lines, annotations in self.domains[["lines", "annotations"]].tolist():
            widths = [len(line) for line in lines.split("\0")]
            if not widths[0] or widths != widths[:1] * (4 + annotations.bit_count()):
                raise ValueError("an alignment is incomplete")


def _profile_fields(hmm: "HMM") -> tuple[Any, ...]:
    cutoffs = (bits for kind in CUTOFF_TAGS for bits in getattr(hmm.cutoffs, kind) or (np.nan, np.nan))
    return hmm.name, hmm.accession or "", hmm.description or "", hmm.M, *cutoffs
