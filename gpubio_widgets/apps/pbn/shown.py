"""What the tabs draw from."""

from dataclasses import dataclass, field

from gpubio import InputError, pbn
from gpubio_widgets.apps.pbn.session import Call, Plan, Sampling


@dataclass
class Shown:
    plan: Plan | None = None
    """What the controls ask for."""
    sampling: Sampling | None = None
    """The steady state on screen, finished or not."""
    finished: dict[str, tuple[Call, pbn.Result]] = field(default_factory=dict)
    """The latest result of each analysis, by the name of its function."""

    def result_of(self, call: Call) -> pbn.Result | None:
        made_by, result = self.finished.get(call.analysis.__name__, (None, None))
        return result if made_by == call else None

    def need_result(self, analysis: str) -> pbn.Result:
        if analysis not in self.finished:
            raise InputError(f"There is no {analysis.replace('_', ' ')} result yet. Run it first.")
        return self.finished[analysis][1]
