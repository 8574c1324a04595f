"""What is on screen, and the words for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from gpubio import InputError, bench
from gpubio.runtime.errors import counted
from gpubio_widgets.apps.speedup.comparison import ALL_THREADS, BASELINE, GPU, ONE_THREAD, RENTED, right_answers

LIVE = "This machine"
RECORDED = "Recorded H100"
NOT_RECORDED = "No run of this analysis is recorded."


@dataclass
class Shown:
    workload: Any
    """A row of ``bench.workloads``."""
    recorded: pd.DataFrame
    live: pd.DataFrame
    options: dict[str, Any] = field(default_factory=dict)
    """The keywords that ``live`` was measured with."""
    against: str = BASELINE

    @property
    def runs(self) -> dict[str, pd.DataFrame]:
        return {LIVE: self.live, RECORDED: self.recorded}

    def need_live(self) -> pd.DataFrame:
        if self.live.empty:
            raise InputError("Nothing has been measured yet. Press Run first.")
        return self.live


def rounded(value: float) -> str:
    """To three figures, without an exponent."""
    return f"{float(f'{value:.3g}'):,.12f}".rstrip("0").rstrip(".")


def duration(seconds: float) -> str:
    return f"{rounded(1000 * seconds)} ms" if seconds < 1 else f"{rounded(seconds)} s"


def amount(size: float, unit: str) -> str:
    """A unit such as "1 / precision" cannot follow a number."""
    return f"{unit} = {size:,.0f}" if unit[0].isdigit() else f"{size:,.0f} {unit}"


def provenance(curves: pd.DataFrame) -> str:
    if curves.empty:
        return ""
    # The other contestants' hardware is a part of these.
    widest = curves[curves["contestant"].isin(RENTED)]
    hardware = (curves if widest.empty else widest)["hardware"].unique()
    return f"{'; '.join(hardware)}; gpubio {', '.join(curves['version'].astype(str).unique())}"


def left_out(curves: pd.DataFrame, sizes: Iterable[int]) -> str:
    """What a finished run lacks altogether. Only these two contestants enter on every machine."""
    absent = [f"“{name}”" for name in (BASELINE, ONE_THREAD) if name not in set(curves["contestant"])]
    if skipped := set(sizes) - set(curves["size"]):
        absent.append(counted(len(skipped), "size"))
    return f" The time limit left out {' and '.join(absent)}: raise it to see more." if absent else ""


def overtaking(curves: pd.DataFrame) -> float | None:
    """Being quick with a wrong answer is not overtaking."""
    return bench.overtakes(right_answers(curves)) if len(_raced_sizes(curves)) else None


def verdict(curves: pd.DataFrame, unit: str) -> str:
    """Empty unless the GPU and all threads ran the same size."""
    sizes = _raced_sizes(curves)
    size = overtaking(curves)
    if sizes.empty:
        return ""
    if size is None:
        return f"The GPU has no clear lead over all threads at {amount(sizes.max(), unit)}."
    if size <= sizes.min():
        return f"The GPU beats all threads from the smallest size, {amount(sizes.min(), unit)}."
    return f"The GPU overtakes all threads at about {amount(float(f'{size:.2g}'), unit)}."


def _raced_sizes(curves: pd.DataFrame) -> pd.Series:
    right = right_answers(curves)
    on_gpu, on_cpu = (right.loc[right["contestant"] == name, "size"] for name in (GPU, ALL_THREADS))
    return on_gpu[on_gpu.isin(on_cpu)]
