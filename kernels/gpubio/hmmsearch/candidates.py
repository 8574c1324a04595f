"""Every pair that has a domain, before any threshold, in arrays with named fields."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpubio.hmmsearch.records import DomainRecord, HitRecord
from gpubio.hmmsearch.thresholds import CUTOFFS
from gpubio.runtime.files.result_folders import Saved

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
