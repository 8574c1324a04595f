"""Domain architectures: the hits seen from the proteins' side, as hmmscan shows them."""

import itertools

import numpy as np

from gpubio.hmmsearch.method.selection import Columns, Selection, evalues, ranks_in_runs

_POSITIONS = ("ali_from", "ali_to", "env_from", "env_to", "profile_from", "profile_to")
_LAST_COLUMNS = ("included", "profile_coverage", "profile_length", "target_length", "profile_index", "target_index")


def protein_columns(selection: Selection, Z: float, max_overlap: int, included_only: bool) -> Columns:
    """Return the columns of ``Hits.by_protein``."""
    raw = selection.raw
    columns = selection.domain_columns()
    target = columns["target_index"]
    start = columns["ali_from"]
    end = columns["ali_to"]
    rows = np.flatnonzero(columns["included"]) if included_only else np.arange(len(target))
    rows = rows[np.lexsort((-columns["score"][rows], target[rows]))]
    rows = rows[_without_overlaps(target[rows], start[rows], end[rows], max_overlap)]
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
        "description": kept["description"],
    }


def _without_overlaps(targets: np.ndarray, starts: np.ndarray, ends: np.ndarray, max_overlap: int) -> np.ndarray:
    """Keep each domain that overlaps no better one that is kept. They come sorted by target, and then best first."""
    is_kept: list[bool] = []
    taken: list[tuple[int, int]] = []
    for rank, start, end in zip(ranks_in_runs(targets).tolist(), starts.tolist(), ends.tolist(), strict=True):
        if rank == 0:
            taken = []
        is_kept.append(not any(min(end, last) - max(start, first) >= max_overlap for first, last in taken))
        if is_kept[-1]:
            taken.append((start, end))
    return np.array(is_kept, bool)
