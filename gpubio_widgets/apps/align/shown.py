"""What is on screen."""

from dataclasses import dataclass

import pandas as pd

from gpubio import InputError
from gpubio_widgets.apps.align.session import Plan, Result

PRESS_RUN = "Press Run to map the reads."
SURE_MAPQ = 30


@dataclass
class Shown:
    """Only the loop touches it."""

    plan: Plan | None = None
    result: Result | None = None
    so_far: dict[str, pd.DataFrame] | None = None
    """The tables of a run that is under way; empty until the first arrive."""
    read: pd.Series | None = None
    """The row of ``Region.reads`` that was tapped."""

    def need_result(self) -> Result:
        if self.result is None:
            raise InputError(PRESS_RUN)
        return self.result
