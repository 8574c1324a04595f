"""What the public functions share: reading their keywords, sampling or solving, and making the result."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpubio.pbn import sizing
from gpubio.pbn.data.arrays import Chains
from gpubio.pbn.data.circuit import Circuit
from gpubio.pbn.data.dynamics import Dynamics, node_numbers
from gpubio.pbn.method import estimator, exact
from gpubio.pbn.method.compiler import compile_model
from gpubio.pbn.method.estimator import Estimates, Goal
from gpubio.pbn.method.sampler import Clamps, Sampler, warm_up_steps
from gpubio.pbn.pieces import SpreadSampler
from gpubio.pbn.reading import expressions, read_model
from gpubio.pbn.result import Result
from gpubio.runtime import checks
from gpubio.runtime.compute import host
from gpubio.runtime.compute.devices import Device, choose_device
from gpubio.runtime.errors import InputError, counted, quoted
from gpubio.runtime.files.names import names_of
from gpubio.runtime.jobs import trials
from gpubio.runtime.jobs.job import Job
from gpubio.runtime.jobs.limits import Estimate
from gpubio.runtime.jobs.options import JobOptions
from gpubio.runtime.jobs.pieces import fingerprint
from gpubio.runtime.notes import issue_warnings, warning
from gpubio.runtime.plans import open_job

WIDE, NARROW = 32, 8  # chains in a group: for one model, and for each of a screen's many
MOST_WARM_UPS = 512


@dataclass(frozen=True)
class Queries:
    texts: list[str]
    circuit: Circuit
    literals: list[int]


class Study:
    """One call of a public function, whose keywords are ``given``."""

    def __init__(self, job: Job, given: Mapping[str, Any]) -> None:
        with job.stage("read"):
            self.model = read_model(given["model"])
        usual = {"perturbation": 0, "noise": "exclusive", "non_perturbed": (), "start": None}
        self.job = job
        self.dynamics = Dynamics.checked(self.model, usual | dict(given))
        self._is_noise_given = given.get("noise") != "auto"
        self.seed = checks.whole_number("seed", given["seed"] or 0, 0, 2**53)
        self.precision = checks.number("precision", given.get("precision", 0.01), 1e-7, 0.5)
        self.confidence = checks.number("confidence", given.get("confidence", 0.95), 0.5, 0.999999)
        most = given.get("max_steps")
        self._max_steps = None if most is None else checks.whole_number("max_steps", most, 16, 2**53)
        self.allow_long = checks.flag("allow_long", given.get("allow_long", False))
        self.notes = self.dynamics.notes()
        self.findings: dict[str, Any] = {"converged": True}
        self.parameters = self.dynamics.parameters()
        self.parameters |= {"precision": self.precision, "confidence": self.confidence} if "precision" in given else {}
        self.parameters |= {"max_steps": self._max_steps} if "max_steps" in given else {}

    def queries(self, given: str | Iterable[str] | None) -> Queries:
        """By default, every node."""
        model = self.model
        circuit = self.model._circuit.copy()
        texts = list(model.nodes) if given is None else names_of("queries", given)
        numbers = {n: i for i, n in enumerate(model.nodes)}
        if not texts:
            raise InputError("queries is empty. Name a node or an expression, or pass None for all nodes.")

        def literal(text: str) -> int:
            if text in numbers:
                return circuit.variable(numbers[text])
            return expressions.parse(
                text, circuit, lambda name: node_numbers(model, [name])[0], f"The query {quoted(text)}"
            )

        self.parameters["queries"] = None if given is None else texts
        return Queries(texts, circuit, [literal(text) for text in texts])

    def sampler(self, circuit: Circuit, literals: Sequence[int], variants: int = 1) -> Sampler:
        dynamics = self.dynamics
        width = WIDE if variants == 1 else NARROW
        compiled = compile_model(dynamics, circuit, literals)
        return Sampler(self.job, dynamics, compiled, self.seed, width, dynamics.depends_on_start)

    def estimate(self, asked: Queries, variants: Sequence[Clamps] = ((),)) -> Estimate:
        """What ``sample`` would take, from a trial."""
        sampler = self.sampler(asked.circuit, asked.literals, len(variants))
        return sizing.timed_estimate(sampler, variants, self.goal(sampler))

    def admit(self, rough: Estimate, timed: Callable[[], Estimate]) -> None:
        if not rough.fits:
            raise rough.too_big("Close other programs and results.")
        if not self.allow_long and trials.could_be_long(rough.seconds) and (cost := timed()).is_long:
            raise cost.too_long(
                "Twice the precision figure takes a quarter of the time, and ten times the noise a tenth."
            )

    def admit_sets(
        self, sampler: Sampler, steps: int, sets: float, run: Callable[[Sampler, Chains, int], object]
    ) -> None:
        self.admit(sizing.rough_estimate(sampler, steps, sets), lambda: sizing.timed_sets(sampler, steps, sets, run))

    def goal(self, sampler: Sampler) -> Goal:
        warm_up = warm_up_steps(self.dynamics)

        def admit(work: float) -> None:
            steps = math.ceil(min(estimator.USUAL_WARM_UPS * warm_up, work / sampler.trajectories_per_set))
            self.admit_sets(sampler, steps, work / steps / sampler.trajectories_per_set, Sampler.half_counted)

        return Goal(self.precision, self.confidence, self._max_steps or MOST_WARM_UPS * warm_up, admit)

    def sample(
        self,
        circuit: Circuit,
        literals: Sequence[int],
        variants: Sequence[Clamps] = ((),),
        show: Callable[[Estimates], None] = lambda _: None,
    ) -> Estimates:
        with self.job.stage("sampling"):
            sampler = self.sampler(circuit, literals, len(variants))
            warm_up = warm_up_steps(self.dynamics)
            goal = self.goal(sampler)
            steps, sets = goal.usual_size(warm_up, sampler.trajectories_per_set)
            rough = sizing.rough_estimate(sampler, steps, sets * len(variants))
            self.admit(rough, lambda: sizing.timed_estimate(sampler, variants, goal))
            found = Estimates(len(variants), sampler.queries, sampler.width, self.confidence)
            runner = self._runner(sampler, variants, goal)
            estimator.estimate(runner, found, goal, warm_up, show)
            self.job.report(1)
        if self._max_steps is None and not found.converged.all():
            self.notes += exact.solve_or_withhold(self.job, self.dynamics, circuit, literals, variants, found)
        elif failed := int((~found.converged).sum()):
            what = "The run" if len(variants) == 1 else f"{counted(failed, 'variant')} of {len(variants):,}"
            self.notes.append(
                warning(
                    f"{what} did not converge in {found.steps.max():,} steps, so the start may still bias the figures. "
                    "Raise max_steps or the perturbation."
                )
            )
        self.findings["converged"] &= bool(found.converged.all())
        self.findings["steps"] = int(found.steps.max())
        self.findings["trajectories"] = int(found.groups.sum()) * sampler.width * 32
        self.findings["trajectory_steps"] = self.findings.get("trajectory_steps", 0) + runner.updates
        self._note_on_start()
        return found

    def _runner(self, sampler: Sampler, variants: Sequence[Clamps], goal: Goal) -> estimator.Steps:
        if not (spread := self.job.spread):
            return estimator.LocalSteps(sampler, variants, goal)
        inputs = {"model": self.model._sha256, "seed": self.seed, "screened clamps": fingerprint(variants)}
        identity = {name: value for name, value in self.parameters.items() if name != "method"} | inputs
        # Method 1 knew no initial levels, and its default noise was always exclusive.
        has_other_noise = not self._is_noise_given and self.dynamics.noise != "exclusive"
        if has_other_noise:
            del identity["noise"]
        spread.begin("pbn", lambda: identity, method=2 if has_other_noise or self.model._initial_levels else 1)
        return SpreadSampler(sampler, self.seed, variants, goal)

    def solve(self, circuit: Circuit, literals: Sequence[int]) -> np.ndarray:
        from gpubio.pbn.method import exact

        with self.job.stage("exact solution"):
            values, residual = exact.long_run(self.job, self.dynamics, circuit, literals)
        self.findings["residual"] = float(residual)
        self._note_on_start()
        return values

    def long_run(self, circuit: Circuit, literals: Sequence[int], is_exact: bool) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and half-widths."""
        if is_exact:
            return self.solve(circuit, literals), np.zeros(len(literals))
        found = self.sample(circuit, literals)
        return found.mean[0], found.half_width[0]

    def result(self, kind: str, table: pd.DataFrame, what: str) -> Result:
        model = self.model
        notes = list(dict.fromkeys(self.notes))
        verdict = "" if self.findings["converged"] else "; INCOMPLETE" if kind == "attractors" else "; NOT CONVERGED"
        findings = self.findings | {"headline": f"{what} of {model.name} ({self.dynamics}{verdict})"}
        inputs = {"model": {"name": model.name, "sha256": model._sha256}}
        about = {
            "parameters": self.parameters,
            "seed": self.seed,
            "inputs": inputs,
            "notes": notes,
            "findings": findings,
        }
        issue_warnings(notes)
        return Result(self.job.record(analysis="pbn", **about), kind, table)

    def _note_on_start(self) -> None:
        if self.dynamics.depends_on_start:
            usual = "the file's initial levels" if self.model._initial_levels else "a uniform start"
            law = "the start given" if self.parameters["start"] else usual
            self.notes.append(f"Noise does not erase this network's start, so these are long-run averages from {law}.")


@contextlib.contextmanager
def studying(given: Mapping[str, Any], on_cpu: bool = False) -> Iterator[Study]:
    """``on_cpu``: for what only the CPU does. A ``device`` that is asked for by name must still exist."""
    device = given.get("device", "auto")
    if on_cpu:
        if given.get("client") is not None or given.get("checkpoint") is not None:
            raise InputError("The exact method runs in one piece. Leave out client and checkpoint, or sample.")
        choose_device("cpu" if device == "auto" else device)
        device = Device(host.processor_name(), "this method has no GPU version")
    settings = device, given["threads"], given["progress"]
    with open_job(JobOptions(*settings, client=given.get("client"), checkpoint=given.get("checkpoint"))) as job:
        yield Study(job, given)


def intervals(value: np.ndarray, half_width: np.ndarray, name: str = "probability") -> dict[str, np.ndarray]:
    return {name: value, "low": np.maximum(0, value - half_width), "high": np.minimum(1, value + half_width)}
