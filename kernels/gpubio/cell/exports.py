"""Counts and positions in the layouts of other simulators."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gpubio.cell.parts import Output
from gpubio.runtime import inputs, side_files
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files import AnyPath, as_path
from gpubio.runtime.output import opened
from gpubio.runtime.suffixes import Format

if TYPE_CHECKING:
    from gpubio.cell.simulation import Simulation

STEP_TABLE_STRIDE = 100
STEP_TABLE = Format("a table with blanks between its columns", (".txt", ".dat"))


def write_step_table(simulation: "Simulation", path: AnyPath) -> Path:
    """Every hundredth step if those were all recorded, and otherwise the steps that were."""
    steps, counts = simulation._history.steps, _first_counts(simulation)
    hundredths = steps % STEP_TABLE_STRIDE == 0
    shown = hundredths if hundredths.sum() == steps[-1] // STEP_TABLE_STRIDE + 1 > 1 else slice(None)
    with opened(path, STEP_TABLE, inputs.of_run(simulation._run.inputs)) as file:
        rows = np.column_stack([steps, counts])[shown]
        np.savetxt(file, rows, "%d", header=" ".join(["Step", *_words(simulation)]), comments="", encoding="utf-8")
    return as_path(path)


def output_name(output: Output) -> str:
    """A model may not write outside the folder, nor over a result's own files."""
    name = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", output.file)[-1]).lstrip(".")[:100] or "output"
    return name if name.lower().endswith((".txt", ".dat", ".out", ".csv")) else f"{name}.txt"


def write_smoldyn_outputs(simulation: "Simulation", folder: AnyPath) -> list[Path]:
    by_file: dict[str, list[tuple[int, int, Output]]] = defaultdict(list)
    for order, output in enumerate(simulation.model.outputs):
        steps = simulation._clock.of_output(output, 0, int(simulation._history.steps[-1]))
        by_file[output_name(output)] += [(step, order, output) for step in steps.tolist()]
    if by_file:
        with side_files.writing(folder, by_file, simulation._run) as draft:
            for name, commands in by_file.items():
                with (draft / name).open("w", encoding="utf-8") as file:
                    file.writelines(_lines(simulation, sorted(commands)))
    return [as_path(folder) / name for name in by_file]


def _lines(simulation: "Simulation", commands: list[tuple[int, int, Output]]) -> Iterator[str]:
    """Counts at steps that ``record_every`` skipped are left out."""
    history, names = simulation._history, _words(simulation)
    rows = dict(zip(history.steps.tolist(), _first_counts(simulation), strict=True))
    serials = np.unique(history.frames["id"])
    for step, _, output in commands:
        if output.command == "molcountheader":
            yield " ".join(["time", *names]) + "\n"
        elif output.command == "molcount" and step in rows:
            yield " ".join([f"{simulation._clock.times(step):g}", *map(str, rows[step])]) + "\n"
        elif output.command == "listmols":
            frame = history.frames[slice(*np.searchsorted(history.frames["step"], [step, step + 1]))]
            if step not in history.frame_steps or (frame["weight"] != 1).any():
                raise InputError(f"{quoted(output.file)} needs every particle at step {step:,}. Run to the end first.")
            for one, serial in zip(frame, np.searchsorted(serials, frame["id"]) + 1, strict=True):
                yield f"{names[one['species']]}(solution) {' '.join(f'{x:g}' for x in one['at'])} {serial}\n"


def _first_counts(simulation: "Simulation") -> np.ndarray:
    return simulation.counts.iloc[: len(simulation._history.steps), 2:].to_numpy()


def _words(simulation: "Simulation") -> list[str]:
    return ["_".join(one.name.split()) for one in simulation.model.species]
