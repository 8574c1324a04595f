"""Applying the thresholds: which hits and domains are reported and included, and in what order, as in HMMER.

HMMER judges and lists the hits of one query at a time. The queries are the profiles, but in a scan the sequences.
"""

import functools
from dataclasses import dataclass

import numpy as np

from gpubio.hmmsearch.data.hits import PASSED_COLUMNS, RawHits
from gpubio.hmmsearch.options import SCORE_FOR_EVALUE, Thresholds

Columns = dict[str, np.ndarray]

_SMALLEST_NORMAL = np.finfo(np.float64).tiny


def evalues(ln_p: np.ndarray, comparisons: float | np.ndarray) -> np.ndarray:
    """Return E-values. hmmsearch flushes denormal numbers to 0, so such a P-value gives 0 whatever Z is."""
    with np.errstate(under="ignore"):
        p = np.exp(ln_p)
        expected = p * comparisons
    return np.where(np.minimum(p, expected) < _SMALLEST_NORMAL, 0.0, expected)


@dataclass(frozen=True, eq=False)
class Selection:
    """The raw hits of a search, seen through one set of thresholds."""

    raw: RawHits
    thresholds: Thresholds

    @property
    def is_scan(self) -> bool:
        return self.raw.sequences is not None

    @property
    def queries(self) -> np.ndarray:
        return self.raw.profiles if self.raw.sequences is None else self.raw.sequences

    @property
    def query_of_pair(self) -> np.ndarray:
        return self.raw.pairs["target" if self.is_scan else "profile"]

    @property
    def comparisons(self) -> int:
        """How many targets, or in a scan profiles, each query was compared with."""
        return len(self.raw.profiles) if self.is_scan else self.raw.targets

    @property
    def Z(self) -> float:
        return self.thresholds.Z or float(self.comparisons)

    @functools.cached_property
    def domZ(self) -> np.ndarray:
        """For each query, the number of comparisons that its conditional E-values count."""
        reported = np.bincount(self.query_of_pair[self._reported], minlength=len(self.queries)).astype(float)
        return np.full_like(reported, self.thresholds.domZ) if self.thresholds.domZ else reported

    def has_cutoffs(self) -> np.ndarray:
        """Return, for each profile, whether it is judged by cutoffs of its own."""
        return ~np.isnan(self._cutoffs("target"))

    def stored(self) -> np.ndarray:
        """Return which pairs HMMER would keep before it knows Z. Their names set the widths of its columns."""
        pairs = self.raw.pairs
        compared_so_far = pairs["profile" if self.is_scan else "target"] + 1
        return self._reaches("E", pairs, pairs["profile"], self.thresholds.Z or compared_so_far)

    @functools.cached_property
    def pair_rows(self) -> np.ndarray:
        """The rows of the reported pairs, in the order of the report."""
        raw = self.raw
        rows = np.flatnonzero(self._reported)
        return rows[self._best_first(rows, raw.pairs[["score", "ln_p"]][rows], raw.first_domain[rows])]

    def best_domains_first(self) -> np.ndarray:
        """Return the order of ``domain_rows`` that puts each query's best domain first, whatever its pair."""
        rows = self.domain_rows
        return self._best_first(self.raw.pair_of_domain[rows], self.raw.domains[["score", "ln_p"]][rows], rows)

    @functools.cached_property
    def domain_rows(self) -> np.ndarray:
        """The rows of the reported domains, in the order of the report."""
        return self._in_order(self._domain_reported)

    def included_domain_rows(self) -> np.ndarray:
        """Return the rows of the included domains. As in hmmsearch, a strict domE can leave one unreported."""
        return self._in_order(self._domain_included)

    def hit_columns(self) -> Columns:
        raw = self.raw
        rows = self.pair_rows
        pairs = _Rows(raw.pairs, rows)
        best = _Rows(raw.domains, (raw.first_domain + raw.pairs["best_domain"])[rows])
        names, numbers = self._identifying_columns(pairs)
        return {
            **names,
            "evalue": evalues(pairs["ln_p"], self.Z),
            **_fields(pairs, "score", "bias"),
            "best_domain_evalue": evalues(best["ln_p"], self.Z),
            "best_domain_score": best["score"],
            "best_domain_bias": best["bias"],
            **_fields(pairs, "expected_domains", "regions", "clustered_regions", "overlaps", "envelopes", "domains"),
            "reported_domains": self._per_pair(self._domain_reported)[rows],
            "included_domains": self._per_pair(self._domain_included)[rows],
            "included": self.included[rows],
            "profile_coverage": self._covered("profile_from", "profile_to")[rows] / numbers["profile_length"],
            "target_coverage": self._covered("ali_from", "ali_to")[rows] / numbers["target_length"],
            **numbers,
        }

    def domain_columns(self) -> Columns:
        raw = self.raw
        rows = self.domain_rows
        owners = raw.pair_of_domain[rows]
        pairs = _Rows(raw.pairs, owners)
        domains = _Rows(raw.domains, rows)
        names, numbers = self._identifying_columns(pairs)
        return {
            **names,
            "target_evalue": evalues(pairs["ln_p"], self.Z),
            "target_score": pairs["score"],
            "target_bias": pairs["bias"],
            "domain": ranks_in_runs(owners) + 1,
            "of": self._per_pair(self._domain_reported)[owners],
            "c_evalue": evalues(domains["ln_p"], self.domZ[self.query_of_pair[owners]]),
            "i_evalue": evalues(domains["ln_p"], self.Z),
            **_fields(domains, "score", "bias", "profile_from", "profile_to", "ali_from", "ali_to"),
            **_fields(domains, "env_from", "env_to", "accuracy"),
            "included": self._domain_included[rows],
            "profile_coverage": (domains["profile_to"] - domains["profile_from"] + 1) / numbers["profile_length"],
            "target_coverage": (domains["ali_to"] - domains["ali_from"] + 1) / numbers["target_length"],
            **numbers,
        }

    def funnel_columns(self) -> Columns:
        profiles = self.raw.profiles
        return {
            "profile": profiles["name"],
            "accession": profiles["accession"],
            "profile_length": profiles["length"],
            "targets": np.full(len(profiles), self.raw.targets),
            **_fields(profiles, *PASSED_COLUMNS),
            "reported": self._per_profile(self._reported),
            "included": self._per_profile(self.included),
            "profile_description": profiles["description"],
        }

    @functools.cached_property
    def _reported(self) -> np.ndarray:
        pairs = self.raw.pairs
        return self._reaches("E", pairs, pairs["profile"], self.Z)

    @functools.cached_property
    def included(self) -> np.ndarray:
        """For each pair, whether it is taken as significant."""
        pairs = self.raw.pairs
        return self._reported & self._reaches("incE", pairs, pairs["profile"], self.Z)

    @functools.cached_property
    def _domain_reported(self) -> np.ndarray:
        return self._domains_reaching("domE", self._reported)

    @functools.cached_property
    def _domain_included(self) -> np.ndarray:
        return self._domains_reaching("incdomE", self.included)

    def _best_first(self, pairs: np.ndarray, scored: np.ndarray, domains: np.ndarray) -> np.ndarray:
        """Return the order by query and significance. Ties go by name, and then by where the domain starts."""
        raw = self.raw
        profile = raw.pairs["profile"][pairs]
        if self.is_scan:
            name_rank = np.unique(raw.profiles["name"], return_inverse=True)[1][profile]
            has_cutoffs = self.has_cutoffs().any()  # one list needs one measure
        else:
            name_rank = raw.name_rank[pairs]
            has_cutoffs = self.has_cutoffs()[profile]
        key = np.where(has_cutoffs | (self.thresholds.incT is not None), -scored["score"], scored["ln_p"])
        return np.lexsort((raw.domains["ali_from"][domains], name_rank, key, self.query_of_pair[pairs]))

    def _domains_reaching(self, threshold: str, of_pairs: np.ndarray) -> np.ndarray:
        raw = self.raw
        profile = raw.pairs["profile"][raw.pair_of_domain]
        reached = self._reaches(threshold, raw.domains, profile, self.domZ[self.query_of_pair[raw.pair_of_domain]])
        return reached & of_pairs[raw.pair_of_domain] & ~raw.is_duplicate

    def _reaches(self, threshold: str, scored: np.ndarray, profile: np.ndarray, Z: float | np.ndarray) -> np.ndarray:
        """Return which rows reach the named E-value threshold, or the score or the cutoff that replaces it."""
        # Scores and cutoffs are float32 values held as float64, so they compare as hmmsearch's do.
        if (bits := getattr(self.thresholds, SCORE_FOR_EVALUE[threshold])) is not None:
            reached = scored["score"] >= bits
        else:
            reached = evalues(scored["ln_p"], Z) <= getattr(self.thresholds, threshold)
        cutoff = self._cutoffs("domain" if "dom" in threshold else "target")[profile]
        return np.where(np.isnan(cutoff), reached, scored["score"] >= cutoff)

    def _cutoffs(self, level: str) -> np.ndarray:
        profiles = self.raw.profiles
        kind = self.thresholds.cutoffs
        return profiles[f"{kind}_{level}"] if kind else np.full(len(profiles), np.nan)

    def _in_order(self, chosen: np.ndarray) -> np.ndarray:
        rank = np.zeros(len(self.raw.pairs), np.int64)
        rank[self.pair_rows] = np.arange(len(self.pair_rows))
        rows = np.flatnonzero(chosen)
        return rows[np.argsort(rank[self.raw.pair_of_domain[rows]], kind="stable")]

    def _per_profile(self, chosen: np.ndarray) -> np.ndarray:
        return np.bincount(self.raw.pairs["profile"][chosen], minlength=len(self.raw.profiles))

    def _per_pair(self, chosen: np.ndarray) -> np.ndarray:
        return np.bincount(self.raw.pair_of_domain[chosen], minlength=len(self.raw.pairs))

    def _covered(self, start: str, end: str) -> np.ndarray:
        """Count, for each pair, the positions that at least one reported domain spans."""
        raw = self.raw
        chosen = self._domain_reported
        owners = raw.pair_of_domain[chosen]
        # Each pair gets its own part of one long axis, so that a single running maximum serves them all.
        starts = raw.domains[start][chosen] + (owners << 32)
        ends = raw.domains[end][chosen] + (owners << 32)
        order = np.argsort(starts, kind="stable")
        reached = np.maximum.accumulate(np.r_[0, ends[order]])
        new = reached[1:] - np.maximum(reached[:-1], starts[order] - 1)
        return np.bincount(owners, new, minlength=len(raw.pairs))

    def _identifying_columns(self, pairs: "_Rows") -> tuple[Columns, Columns]:
        """Return the columns that start a table, and those that end it."""
        profiles = self.raw.profiles
        index = pairs["profile"]
        first = {"target": pairs["name"], "profile": profiles["name"][index], "accession": profiles["accession"][index]}
        lengths = {"profile_length": profiles["length"][index], "target_length": pairs["length"]}
        indices = {"profile_index": index, "target_index": pairs["target"]}
        return first, lengths | indices | {"target_accession": pairs["accession"], "description": pairs["description"]}


def ranks_in_runs(keys: np.ndarray) -> np.ndarray:
    """Count, for each key, the equal keys that come directly before it."""
    indices = np.arange(len(keys))
    return indices - np.maximum.accumulate(np.where(np.diff(keys, prepend=-1), indices, 0))


@dataclass(frozen=True)
class _Rows:
    """Some rows of an array with named fields. Taking one field at a time is far quicker than taking whole rows."""

    array: np.ndarray
    rows: np.ndarray

    def __getitem__(self, name: str) -> np.ndarray:
        return self.array[name][self.rows]


def _fields(array: "np.ndarray | _Rows", *names: str) -> Columns:
    return {name: array[name] for name in names}
