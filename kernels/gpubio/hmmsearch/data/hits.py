"""All that is known of one profile's hit to one target, as plain values that no threshold has touched."""

import functools
import itertools
import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from gpubio.hmmsearch.options import CUTOFFS
from gpubio.runtime.files.result_folders import Saved

if TYPE_CHECKING:
    from pyhmmer.plan7 import Hit

# HMMER's serialised hit is the only place with ln P and the counts of regions. Each part starts with its own size.
_HIT = struct.Struct(">I12xff4xd16xf5i12xi")
_SERIALISED_DOMAIN = struct.Struct(">I4q24xfffd")
_ALIGNMENT = struct.Struct(">I3i20xqB")
_FLOAT32 = struct.Struct("f")
_BITS_PER_NAT = 1 / math.log(2)

ANNOTATIONS = {"RF": 1, "MM": 2, "CS": 4}
"""The lines of a profile's own that an alignment may start with, in order, and the flag of each."""
_ANY_ANNOTATION = sum(ANNOTATIONS.values())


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
    lines: str
    """The annotations, then the consensus, matches, target and posterior probabilities; a NUL between each two."""


class HitRecord(NamedTuple):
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


def record_of(hit: "Hit", profile: int, target: int, name: str, description: str) -> HitRecord:
    """``profile`` and ``target`` count from 0. The hit's own name is not used."""
    state = bytes(memoryview(hit.__getstate__()))  # type: ignore[arg-type]
    at, score, uncorrected, ln_p, expected, regions, clustered, overlaps, envelopes, count, best = _HIT.unpack_from(
        state
    )
    domains = []
    length = 0
    for _ in range(count):
        size, env_from, env_to, ali_from, ali_to, nats, correct, bits, domain_ln_p = _SERIALISED_DOMAIN.unpack_from(
            state, at
        )
        at += size
        size, columns, first, last, length, flags = _ALIGNMENT.unpack_from(state, at)
        annotations = flags & _ANY_ANNOTATION
        start = at + _ALIGNMENT.size
        lines = state[start : start + (4 + annotations.bit_count()) * (columns + 1) - 1].decode("latin-1")
        at += size
        accuracy = correct / (env_to - env_from + 1)
        ends = first, last, ali_from, ali_to, env_from, env_to
        domains.append(DomainRecord(bits, nats * _BITS_PER_NAT, domain_ln_p, *ends, accuracy, annotations, lines))
    (bias,) = _FLOAT32.unpack(_FLOAT32.pack(uncorrected - score))
    counts = regions, clustered, overlaps, envelopes
    return HitRecord(
        profile, target, name, description, length, score, bias, ln_p, expected, *counts, best, tuple(domains)
    )


if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

STAGES = ("passed_msv", "passed_bias", "passed_viterbi", "passed_forward")
TABLES = ("profiles", "all_pairs", "all_domains")


def _dtype(fields: Mapping[str, Any]) -> np.dtype:
    return np.dtype([(name, {int: "i8", float: "f8", str: "O"}[kind]) for name, kind in fields.items()])


_PROFILE = _dtype(
    {"name": str, "accession": str, "description": str, "length": int}
    | {f"{kind}_{level}": float for kind in CUTOFFS for level in ("target", "domain")}
    | dict.fromkeys(STAGES, int)
)
_PAIR = _dtype(HitRecord.__annotations__ | {"domains": int})
_DOMAIN = _dtype(DomainRecord.__annotations__)


@dataclass(frozen=True, eq=False)
class Candidates:
    profiles: np.ndarray
    """Cutoffs that a profile lacks are NaN."""
    pairs: np.ndarray
    """HitRecords by profile and target, with the count of their domains."""
    domains: np.ndarray
    """DomainRecords by pair and position."""
    targets: int
    residues: int

    @classmethod
    def of(
        cls, hmms: Sequence["HMM"], records: Sequence[HitRecord], passed: np.ndarray, targets: int, residues: int
    ) -> "Candidates":
        profiles = [(*_about(hmm), *counts) for hmm, counts in zip(hmms, passed.tolist(), strict=True)]
        records = sorted(records, key=lambda record: record.profile * targets + record.target)
        pairs = np.fromiter(((*record[:-1], len(record.domains)) for record in records), _PAIR, len(records))
        domains = np.fromiter(itertools.chain.from_iterable(record.domains for record in records), _DOMAIN)
        return cls(np.array(profiles, _PROFILE), pairs, domains, int(targets), int(residues))

    @functools.cached_property
    def first_domain(self) -> np.ndarray:
        return np.cumsum(self.pairs["domains"]) - self.pairs["domains"]

    @functools.cached_property
    def pair_of_domain(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.pairs)), self.pairs["domains"])

    @functools.cached_property
    def name_rank(self) -> np.ndarray:
        """Of each pair's target. Python's order of text is that of its UTF-8 bytes."""
        _, first, target = np.unique(self.pairs["target"], return_index=True, return_inverse=True)
        return np.unique(self.pairs["name"][first], return_inverse=True)[1][target]

    @functools.cached_property
    def is_duplicate(self) -> np.ndarray:
        """Overlapping envelopes can give alignments with the same ends. All but the best of those are never shown."""
        suspects = np.flatnonzero(self.pairs["overlaps"][self.pair_of_domain])
        keys = np.stack(
            [key[suspects] for key in (self.domains["ali_to"], self.domains["ali_from"], self.pair_of_domain)]
        )
        order = np.lexsort((-self.domains["score"][suspects], *keys))
        duplicate = np.zeros(len(self.domains), bool)
        duplicate[suspects[order[1:]]] = ~np.diff(keys[:, order]).any(axis=0)
        return duplicate

    def to_save(self) -> tuple[dict[str, pd.DataFrame], dict[str, np.ndarray]]:
        frames = pd.DataFrame(self.profiles), pd.DataFrame(self.pairs), pd.DataFrame(self.domains).drop(columns="lines")
        text = "".join(lines + "\n" for lines in self.domains["lines"]).encode()
        return dict(zip(TABLES, frames, strict=True)), {"alignments": np.frombuffer(text, np.uint8)}

    @classmethod
    def restore(cls, saved: Saved) -> "Candidates":
        profiles, pairs, domains = (saved.tables[name] for name in TABLES)
        domains = domains.assign(lines=saved.arrays["alignments"].tobytes().decode().split("\n")[:-1])
        sizes = int(saved.run.findings["targets"]), int(saved.run.findings["residues"])
        found = cls(_array(profiles, _PROFILE), _array(pairs, _PAIR), _array(domains, _DOMAIN), *sizes)
        found._require_consistent()
        return found

    def _require_consistent(self) -> None:
        pairs = self.pairs
        limits = {"profile": len(self.profiles), "target": self.targets, "best_domain": pairs["domains"]}
        in_range = all(((pairs[name] >= 0) & (pairs[name] < limit)).all() for name, limit in limits.items())
        if not in_range or pairs["domains"].sum() != len(self.domains):
            raise ValueError("its pairs do not fit its profiles and domains")
        for lines, annotations in self.domains[["lines", "annotations"]].tolist():
            widths = [len(line) for line in lines.split("\0")]
            if not widths[0] or widths != widths[:1] * (4 + annotations.bit_count()):
                raise ValueError("an alignment is incomplete")


def _about(hmm: "HMM") -> tuple[Any, ...]:
    cutoffs = (bits for kind in CUTOFFS for bits in getattr(hmm.cutoffs, kind) or (np.nan, np.nan))
    return hmm.name, hmm.accession or "", hmm.description or "", hmm.M, *cutoffs


def _array(table: pd.DataFrame, dtype: np.dtype) -> np.ndarray:
    array = np.empty(len(table), dtype)
    for name in dtype.names or ():
        array[name] = table[name].to_numpy()
    return array
