"""Domain architectures: the hits seen from the proteins' side, as hmmscan shows them."""

import itertools
from collections.abc import Callable

import numpy as np

from gpubio.hmmsearch.data.profiles import Clans
from gpubio.hmmsearch.method.selection import Columns, Selection, evalues, ranks_in_runs

_POSITIONS = ("ali_from", "ali_to", "env_from", "env_to", "profile_from", "profile_to")
_LAST_COLUMNS = ("included", "profile_coverage", "profile_length", "target_length", "profile_index", "target_index")


def protein_columns(
    selection: Selection, Z: float, max_overlap: int, included_only: bool, clans: Clans | None
) -> Columns:
    """Return the columns of ``Hits.by_protein``."""
    raw = selection.raw
    columns = selection.domain_columns()
    target = columns["target_index"]
    start = columns["ali_from"]
    end = columns["ali_to"]
    rows = np.flatnonzero(columns["included"]) if included_only else np.arange(len(target))
    best_first = [-columns["score"]] if clans is None else _order_of_pfam_scan(selection, columns, Z)
    rows = rows[np.lexsort([key[rows] for key in (*best_first, target)])]
    spans = zip(start[rows].tolist(), end[rows].tolist(), columns["profile"][rows].tolist(), strict=True)
    rows = rows[_without_overlaps(target[rows], list(spans), max_overlap, clans.compete if clans else lambda *_: True)]
    rows = rows[np.lexsort((start[rows], target[rows]))]
    domains = selection.domain_rows[rows]
    kept = {name: column[rows] for name, column in columns.items()}
    ranks = ranks_in_runs(kept["target_index"])
    bounds = [*np.flatnonzero(ranks == 0).tolist(), len(rows)]
    names = kept["profile"].tolist()
    architectures = np.array([" + ".join(names[first:last]) for first, last in itertools.pairwise(bounds)], object)
    return {
        "target": kept["target"],
        "architecture": np.repeat(architectures, np.diff(bounds)),
        "domain": ranks + 1,
        **{name: kept[name] for name in ("profile", "accession", *_POSITIONS, "score")},
        "i_evalue": evalues(raw.domains["ln_p"][domains], Z),
        "target_score": kept["target_score"],
        "target_evalue": evalues(raw.pairs["ln_p"][raw.pair_of_domain[domains]], Z),
        "Z": np.full(len(rows), Z),
        **{name: kept[name] for name in _LAST_COLUMNS},
        "domains_row": rows,
        **({"clan": np.array([clans.of_family.get(name, "") for name in names], object)} if clans else {}),
        "profile_description": raw.profiles["description"][kept["profile_index"]],
        "target_accession": kept["target_accession"],
        "description": kept["description"],
    }


def _order_of_pfam_scan(selection: Selection, columns: Columns, Z: float) -> list[np.ndarray]:
    """Return keys for ``lexsort``. pfam_scan goes by the E-values as hmmscan prints them, and ties keep their order."""
    exact = evalues(selection.raw.domains["ln_p"][selection.domain_rows], Z)
    printed = np.array([float(f"{evalue:.2g}") for evalue in exact.tolist()])
    names = np.unique(columns["profile"], return_inverse=True)[1]
    return [columns["domain"], names, -columns["target_score"], printed]


def _without_overlaps(
    targets: np.ndarray, domains: list[tuple[int, int, str]], max_overlap: int, compete: Callable[[str, str], bool]
) -> np.ndarray:
    """Keep each domain that overlaps no better one that is kept and competes with it.

    A domain is its start, its end and its profile. They come sorted by target, and then best first.
    """
    is_kept: list[bool] = []
    taken: list[tuple[int, int, str]] = []
    for rank, (start, end, profile) in zip(ranks_in_runs(targets).tolist(), domains, strict=True):
        if rank == 0:
            taken = []
        overlapping = (other for first, last, other in taken if min(end, last) - max(start, first) >= max_overlap)
        is_kept.append(not any(compete(profile, other) for other in overlapping))
        if is_kept[-1]:
            taken.append((start, end, profile))
    return np.array(is_kept, bool)
