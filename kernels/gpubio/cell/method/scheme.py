"""What a run will do, worked out before it starts."""

import html
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gpubio.cell.data import passages
from gpubio.cell.data.components import PER_NANOMOLAR
from gpubio.cell.data.model import Model
from gpubio.cell.method import reaction_rules, time_step
from gpubio.cell.method.ode import Ode
from gpubio.cell.method.reaction_rules import Rule, channels_of
from gpubio.cell.method.time_step import NOTE, REFUSED, WARNING, Forecast
from gpubio.cell.reading.model_file import read_model
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.notes import warning

ROUGH_TOLERANCE = 1e-4
SHORTER_STEPS_TRIED = 10
MOST_STEPS = 2**53
CONVENTION = "Events per µm³ and s are k [A] [B], and for A + A they are k [A]², so that d[A]/dt = -2 k [A]²."


def plan(model: Any, *, time: float | None = None, dt: float | None = None, volume: float | None = None) -> "Plan":
    """Each reaction's constant, radius and probability, the validity checks and a proposed time step.

    The arguments are those of ``simulate``, which refuses a run if one of these checks does.
    """
    return Plan(read_model(model, volume=volume), time, dt)


class Plan:
    def __init__(
        self,
        model: Model,
        time: float | None,
        dt: float | None,
        *,
        _whole_steps_in: float | None = None,
        _start: tuple[float, np.ndarray] | None = None,
        _report: Callable[[], None] = lambda: None,
    ) -> None:
        time = model.time if time is None else time
        dt = model.dt if dt is None else dt
        if time is None:
            raise InputError(f"{model.name} does not say how long to run. Give time (--time), in seconds.")
        self.model = model
        self.time = checks.number("time", time, 0, above_low=True)
        self._channels = channels_of(model)
        if dt is not None:
            dt = checks.number("dt", dt, 0, above_low=True)
            self._channels = reaction_rules.with_rates(model, self._channels, dt)
        elif by_chance := [reaction.name for reaction in model.reactions if reaction.probability is not None]:
            raise InputError(f"{quoted(by_chance[0])} has a probability for each step, so give the step: dt (--dt).")
        ode = Ode(model, self._channels, _report)
        first, amounts = (_start[0], ode.continued(_start[1])) if _start else (model.start_time, ode.start())
        times = first + self.time * np.union1d(np.linspace(0, 1, 41), np.geomspace(1e-4, 0.02, 12))
        self._forecast = Forecast(ode, times, ode.solve(amounts, times, ROUGH_TOLERANCE))
        if dt is None:
            span = min(_whole_steps_in or self.time, self.time)
            dt = span / math.ceil(span / (self.proposed_dt or time_step.round_down(self.time / 100)) - 1e-9)
        if self.time / dt > MOST_STEPS:
            raise InputError(f"{self.time:g} s in steps of {dt:g} s are too many steps. Shorten the run.")
        self.dt: float = dt
        self._steps = max(1, math.ceil(self.time / dt * (1 - 1e-12) - 1e-6))
        self._rules = reaction_rules.rules_of(model, self._channels, dt)
        self._checks = time_step.checks_of(model, self._rules, dt, self._forecast)

    @property
    def proposed_dt(self) -> float | None:
        """A round step with a bias of about 1% or less that no check refuses, if there is one."""
        dt = time_step.longest_step(self.model, self.time, self._forecast)
        for _ in range(SHORTER_STEPS_TRIED):
            found = time_step.checks_of(
                self.model, reaction_rules.rules_of(self.model, self._channels, dt), dt, self._forecast
            )
            if not any(
                one.verdict == REFUSED or (one.verdict == WARNING and one.check != "radius / step") for one in found
            ):
                return dt
            dt = time_step.round_down(dt / 2)
        return None

    @property
    def can_run(self) -> bool:
        return all(one.verdict != REFUSED for one in self._checks)

    @property
    def checks(self) -> pd.DataFrame:
        """check, value, limit, verdict (ok, note, warning or refused) and detail."""
        return pd.DataFrame(self._checks)

    @property
    def reactions(self) -> pd.DataFrame:
        """k in µm³ and s, and in nM and s; the radius in µm; and the probability in a step."""
        columns = ["reaction", "equation", "kind", "k", "k_nM", "radius", "probability", "rebinding"]
        return pd.DataFrame(map(self._row, self._rules), columns=columns).astype(dict.fromkeys(columns[3:], float))

    def __repr__(self) -> str:
        return "\n\n".join([self._headline(), self.reactions.to_string(index=False), *(c.detail for c in self._checks)])

    def _repr_html_(self) -> str:
        options = {"index": False, "border": 0, "float_format": "{:.3g}".format, "na_rep": ""}
        with pd.option_context("display.max_colwidth", None):
            tables = self.checks.to_html(**options) + self.reactions.to_html(**options, max_rows=24)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(self._headline())}</b></p>{tables}</div>'

    def _headline(self) -> str:
        return f"{self.model!r}; {self._steps:,} steps of {self.dt:g} s"

    def _row(self, rule: Rule) -> tuple[Any, ...]:
        channel = rule.channel
        reaction = rule.channel.reaction
        kind = "well-mixed law" if reaction.law else ("source", "first order", "second order")[len(channel.reactants)]
        k = reaction.rate if reaction.probability is None else channel.rate
        in_nanomolar = math.nan if reaction.law else k * PER_NANOMOLAR ** (len(reaction.reactants) - 1)
        rebinding = rule.rebinding if channel.is_pair and channel.rate else math.nan
        return reaction.name, reaction.equation, kind, k, in_nanomolar, rule.radius, rule.probability, rebinding

    def _advice(self) -> str:
        if proposed := self.proposed_dt:
            return f"Use dt={proposed:g} (--dt {proposed:g}), which is the proposed step."
        return "No shorter step helps: use a larger volume, quicker diffusion or a lower rate."

    def _require_valid(self) -> None:
        if refusals := [one.detail for one in self._checks if one.verdict == REFUSED]:
            raise InputError(
                f"{self.model.name} cannot run with a step of {self.dt:g} s. {refusals[0]} {self._advice()}"
            )

    @property
    def _loses_molecules(self) -> bool:
        """In ways that the ODE leaves out."""
        return "absorbing" in self.model.walls or bool((self.model._permeabilities == passages.ABSORBS).any())

    def _notes(self) -> list[str]:
        model = self.model
        table = self.model._permeabilities
        notes = [*model.notes, *(one.detail for one in self._checks if one.verdict == NOTE)]
        for one in (one for one in self._checks if one.verdict == WARNING):
            rerun = f" Run again with dt={self.dt / 2:g} to see whether it matters." * (one.check != "radius / step")
            notes.append(warning(one.detail + rerun))
        if apart := [channel.reaction.name for channel in self._channels if not channel.site]:
            notes.append(warning(f"{listed(apart)} can never run: the reactants share no region in which it may."))
        returns_freely = table.swapaxes(1, 2) == passages.FREE
        for species, source, target in np.argwhere((table > 0) & (table < passages.FREE) & returns_freely)[:1]:
            name = model.species[species].name
            here = model._space.names[source]
            there = model._space.names[target]
            notes.append(
                warning(
                    f"{quoted(name)} has a permeability from {quoted(here)} to {quoted(there)}, but comes back freely, "
                    f"so none stays in {quoted(there)}. Add a Face for the way back, whose permeability may be 0."
                )
            )
        if any(channel.copies == 2 and channel.is_pair for channel in self._channels):
            notes.append(CONVENTION)
        one_way = (table == passages.FREE) & ~passages.both_ways_free(table)
        if self._loses_molecules or one_way.any() or "transparent" in model.walls:
            notes.append("The ODE leaves out absorbing, transparent and one-way walls and faces, so it will differ.")
        if not math.isclose(self._steps * self.dt, self.time, rel_tol=1e-6):
            notes.append(f"The run ends after {self._steps * self.dt:g} s, which is a whole number of steps.")
        return notes
