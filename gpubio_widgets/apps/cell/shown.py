"""What the tabs draw from."""

from dataclasses import dataclass, field

from gpubio import InputError, cell
from gpubio_widgets.apps.cell.groups import Group
from gpubio_widgets.apps.cell.session import Plan, Simulating


@dataclass
class Shown:
    plan: Plan | None = None
    """What the controls ask for."""
    run: Simulating | None = None
    """The run on screen, finished or not."""
    groups: dict[str, Group] = field(default_factory=dict)
    units: str = "nM"

    @property
    def model(self) -> cell.Model | None:
        source = self.run or self.plan
        return source.recipe.model if source else None

    @property
    def result(self) -> cell.Simulation | None:
        return self.run.result if self.run else None

    def need_result(self) -> cell.Simulation:
        if self.result is None:
            raise InputError(self.why_no_result)
        return self.result

    @property
    def why_no_result(self) -> str:
        return "Pause the run, or wait for it to end." if self.run else "Press Run first."
