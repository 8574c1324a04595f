"""What is on screen, and the words for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gpubio import InputError
from gpubio_widgets.apps.hmmsearch.session import Plan, Result

PRESS_RUN = "Press Run to search."


@dataclass
class Shown:
    """Only the loop touches it."""

    plan: Plan | None = None
    result: Result | None = None
    totals_so_far: pd.Series | None = None
    """The funnel of a search that is under way."""
    profile: int = 0
    """The one whose logo is drawn."""

    def need_result(self) -> Result:
        if self.result is None:
            raise InputError(PRESS_RUN)
        return self.result


def abridged(name: str, most: int = 40) -> str:
    """Cut in the middle, since the names in a file tend to differ at the end."""
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-(most // 2) :]}"


def evalue(value: float) -> str:
    return f"{value:.2g}" if not 100 <= value < 1e6 else f"{value:,.0f}"


def bits(value: float) -> str:
    return f"{value:.1f}"


def count(value: float) -> str:
    return f"{value:,.0f}"


def rules(options: Mapping[str, Any]) -> dict[str, str]:
    """What a pair must do to pass each step of the funnel."""

    def threshold(by_evalue: str, by_score: str) -> str:
        if options["cutoffs"]:
            return f"{options['cutoffs']} cutoff"
        return f"E ≤ {options[by_evalue]:g}" if options[by_score] is None else f"at least {options[by_score]:g} bits"

    filters = {
        "passed_msv": f"without gaps: P ≤ {options['F1']:g}",
        "passed_bias": f"composition: P ≤ {options['F1']:g}" if options["bias_filter"] else "off",
        "passed_viterbi": f"best alignment: P ≤ {options['F2']:g}",
        "passed_forward": f"all alignments: P ≤ {options['F3']:g}",
    }
    hits = {"reported": threshold("E", "T"), "included": threshold("incE", "incT")}
    return (filters if options["filters"] else dict.fromkeys(filters, "off")) | hits
