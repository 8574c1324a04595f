"""Judging placements against the truth or against another aligner."""

import gzip
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd


def primary_records(lines: Iterable[str]) -> pd.DataFrame:
    """Of SAM, by name and mate. ``start`` is where the read would begin without its clip."""
    rows = []
    for line in lines:
        if not line.startswith("@"):
            name, flag, sequence, position, mapq, cigar, _ = line.split("\t", 6)
            if not int(flag) & 0x900:
                clip = re.match(r"(\d+)[SH]", cigar)
                start = int(position) - (int(clip[1]) if clip else 0)
                place = "*" if int(flag) & 4 else sequence, int(flag) >> 4 & 1, start, int(position)
                rows.append((name, int(flag) >> 7 & 1, *place, int(mapq), cigar, line))
    columns = ["name", "mate", "sequence", "strand", "start", "position", "mapq", "cigar", "line"]
    return pd.DataFrame(rows, columns=columns).set_index(["name", "mate"])


def read_sam(path: Path) -> pd.DataFrame:
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
        return primary_records(file)


def placed_alike(ours: pd.DataFrame, theirs: pd.DataFrame, within: int) -> pd.Series:
    """For each of ``theirs``."""
    ours = ours.loc[theirs.index]
    is_near = (ours["start"] - theirs["start"]).abs() <= within
    return is_near & (ours["sequence"] == theirs["sequence"]) & (ours["strand"] == theirs["strand"])


def dwgsim_truth(records: pd.DataFrame) -> pd.DataFrame:
    """From the names that dwgsim gives its reads."""
    parts = [(name.rsplit("_", 9), mate) for name, mate in records.index]
    rows = [(fields[0], int(fields[3 + mate]), int(fields[1 + mate])) for fields, mate in parts]
    return pd.DataFrame(rows, records.index, ["sequence", "strand", "start"])


def accuracy(ours: pd.DataFrame, truth: pd.DataFrame) -> tuple[float, float, int]:
    """The percentages placed within 20 bases of the truth and at MAPQ 30 or more, and how many of those are wrong."""
    is_right = placed_alike(ours, truth, 20)
    is_sure = ours.loc[truth.index, "mapq"] >= 30
    return 100 * is_right.mean(), 100 * is_sure.mean(), int((is_sure & ~is_right).sum())
