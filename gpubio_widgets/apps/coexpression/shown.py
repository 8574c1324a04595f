"""What is on screen."""

from dataclasses import dataclass, field

import pandas as pd

from gpubio import InputError
from gpubio.coexpression import Network
from gpubio_widgets.apps.coexpression.session import Result, Table

PRESS_RUN = "Press Run to build the network."


@dataclass
class Shown:
    """Only the loop touches it."""

    table: Table | None = None
    excluded: list[str] = field(default_factory=list)
    result: Result | None = None
    early_fit: pd.DataFrame | None = None

    @property
    def network(self) -> Network | None:
        return self.result.network if self.result else None

    def need_network(self) -> Network:
        if self.network is None:
            raise InputError(PRESS_RUN)
        return self.network
