"""The hits seen from the proteins' side, as hmmscan shows them."""

import itertools

import numpy as np
import pandas as pd

from gpubio.hmmsearch.method.selection import Selection, evalues, places_in_runs

_POSITIONS = ("ali_from", "ali_to", "env_from", "env_to", "profile_from", "profile_to")
_CLOSING = ("included", "profile_coverage", "profile_length", "target_length", "profile_index", "target_index")


def protein_table(selection: Selection, Z: float, max_overlap: int, included_only: bool) -> pd.DataFrame:
    found = selection.candidates
    columns = selection.domain_columns()
    target = columns["target_index"]
    start = columns["ali_from"]
    end = columns["ali_to"]
    rows = np.flatnonzero(columns["included"] | (not included_only))
    rows = rows[np.lexsort((-columns["score"][rows], target[rows]))]
    rows = rows[_winners(target[rows], start[rows], end[rows], max_overlap)]
    rows = rows[np.lexsort((start[rows], target[rows]))]
    domains = selection.domain_rows[rows]
    kept = {name: column[rows] for name, column in columns.items()}
    places = places_in_runs(kept["target_index"])
    bounds = [*np.flatnonzero(places == 0).tolist(), len(rows)]
    names = kept["profile"].tolist()
    architectures = np.array([" + ".join(names[first:last]) for first, last in itertools.pairwise(bounds)], object)
    return pd.DataFrame(
        {
            "target": kept["target"],
            "architecture": np.repeat(architectures, np.diff(bounds)),
            "domain": places + 1,
            **{name: kept[name] for name in ("profile", "accession", *_POSITIONS, "score")},
            "i_evalue": evalues(found.domains["ln_p"][domains], Z),
            "target_score": kept["target_score"],
            "target_evalue": evalues(found.pairs["ln_p"][found.pair_of_domain[domains]], Z),
            "Z": np.full(len(rows), Z),
            **{name: kept[name] for name in _CLOSING},
            "domains_row": rows,
            "description": kept["description"],
        }
    )


def _winners(targets: np.ndarray, starts: np.ndarray, ends: np.ndarray, max_overlap: int) -> np.ndarray:
    """Of domains listed by target and then best first, those that no better winner overlaps."""
    wins: list[bool] = []
    taken: list[tuple[int, int]] = []
    for place, start, end in zip(places_in_runs(targets).tolist(), starts.tolist(), ends.tolist(), strict=True):
        if place == 0:
            taken = []
        wins.append(not any(min(end, last) - max(start, first) >= max_overlap for first, last in taken))
        if wins[-1]:
            taken.append((start, end))
    return np.array(wins, bool)
