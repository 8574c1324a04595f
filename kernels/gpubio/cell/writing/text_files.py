"""Counts and positions in the layouts of other simulators."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gpubio.cell.data.components import Output
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files import inputs, side_files
from gpubio.runtime.files.output import Format, opened
from gpubio.runtime.files.paths import AnyPath, as_path

if TYPE_CHECKING:
    from gpubio.cell.result import Simulation

STEP_TABLE_STRIDE = 100
STEP_TABLE = Format("a table with blanks between its columns", (".txt", ".dat"))


def write_step_table(simulation: "Simulation", path: AnyPath) -> Path:
    """Every hundredth step if those were all recorded, and otherwise the steps that were."""
    steps = simulation._history.steps
    counts = _first_counts(simulation)
    hundredths = steps % STEP_TABLE_STRIDE == 0
    shown = hundredths if hundredths.sum() == steps[-1] // STEP_TABLE_STRIDE + 1 > 1 else slice(None)
    with opened(path, STEP_TABLE, inputs.of_run(simulation._run.inputs)) as file:
        rows = np.column_stack([steps, counts])[shown]
        np.savetxt(file, rows, "%d", header=" ".join(["Step", *_words(simulation)]), comments="", encoding="utf-8")
    return as_path(path)


def output_name(output: Output, increments: int = 0) -> str:
    """A model may not write outside the folder, nor over a result's own files."""
    name = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", output.file)[-1]).lstrip(".")[:100] or "output"
    if number := output.file_number + increments:
        name = f"{Path(name).stem}_{number:03}{Path(name).suffix}"
    return name if name.lower().endswith((".txt", ".dat", ".out", ".csv")) else f"{name}.txt"


def write_smoldyn_outputs(simulation: "Simulation", folder: AnyPath) -> list[Path]:
    by_file = _commands_by_file(simulation)
    if by_file:
        with side_files.writing(folder, by_file, simulation._run) as draft:
            for name, commands in by_file.items():
                with (draft / name).open("w", encoding="utf-8") as file:
                    file.writelines(_lines(simulation, commands))
    return [as_path(folder) / name for name in by_file]


def _commands_by_file(simulation: "Simulation") -> dict[str, list[tuple[int, Output]]]:
    """Each with its step, in the order in which they are obeyed."""
    outputs = simulation.model.outputs
    last = int(simulation._history.steps[-1])
    timed = [(step, one) for one in outputs for step in simulation._clock.of_output(one, 0, last).tolist()]
    names = {one.file: output_name(one) for one in outputs}
    increments = Counter[str]()
    by_file: dict[str, list[tuple[int, Output]]] = {name: [] for name in names.values()}
    for step, output in sorted(timed, key=lambda item: item[0]):
        if output.command == "incrementfile":
            increments[output.file] += 1
            names[output.file] = output_name(output, increments[output.file])
        if output.command in ("incrementfile", "overwrite"):
            by_file[names[output.file]] = []
        else:
            by_file[names[output.file]].append((step, output))
    return by_file


def _lines(simulation: "Simulation", commands: list[tuple[int, Output]]) -> Iterator[str]:
    """Counts at steps that ``record_every`` skipped are left out."""
    history = simulation._history
    names = _words(simulation)
    rows = dict(zip(history.steps.tolist(), _first_counts(simulation), strict=True))
    serials = np.unique(history.frames["id"])
    for step, output in commands:
        join = output.separator.join
        style = f".{output.digits}g"
        if output.command == "molcountheader":
            yield join(["time", *names]) + "\n"
        elif output.command == "molcount" and step in rows:
            yield join([format(simulation._clock.times(step), style), *map(str, rows[step])]) + "\n"
        elif output.command == "listmols":
            frame = history.frames[slice(*np.searchsorted(history.frames["step"], [step, step + 1]))]
            if step not in history.frame_steps or (frame["weight"] != 1).any():
                raise InputError(f"{quoted(output.file)} needs every particle at step {step:,}. Run to the end first.")
            for one, serial in zip(frame, np.searchsorted(serials, frame["id"]) + 1, strict=True):
                place = (format(x, style) for x in one["at"].tolist())
                yield join([f"{names[one['species']]}(solution)", *place, str(serial)]) + "\n"


def _first_counts(simulation: "Simulation") -> np.ndarray:
    return simulation.counts.iloc[: len(simulation._history.steps), 2:].to_numpy()


def _words(simulation: "Simulation") -> list[str]:
    return ["_".join(one.name.split()) for one in simulation.model.species]
