"""Counts and positions as text files in the layouts of other simulators."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpubio.cell.data.components import Output
from gpubio.cell.data.history import Clock, History
from gpubio.cell.data.model import Model
from gpubio.cell.method import result_tables
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files import inputs, side_files
from gpubio.runtime.files.output import Format, opened
from gpubio.runtime.files.paths import AnyPath, as_path
from gpubio.runtime.files.runs import Run

STEP_TABLE_STRIDE = 100
STEP_TABLE = Format("a table with blanks between its columns", (".txt", ".dat"))


def write_step_table(path: AnyPath, model: Model, clock: Clock, history: History, run: Run) -> Path:
    """Write every hundredth step if those were all recorded, and otherwise every step that was."""
    steps = history.steps
    counts = _first_counts(model, clock, history)
    hundredths = steps % STEP_TABLE_STRIDE == 0
    has_all = hundredths.sum() == steps[-1] // STEP_TABLE_STRIDE + 1 > 1
    with opened(path, STEP_TABLE, inputs.of_run(run.inputs)) as file:
        rows = np.column_stack([steps, counts])[hundredths if has_all else slice(None)]
        np.savetxt(
            file,
            rows,
            "%d" if rows.dtype.kind == "i" else "%.15g",
            header=" ".join(["Step", *_species_words(model)]),
            comments="",
            encoding="utf-8",
        )
    return as_path(path)


def output_name(output: Output, increments: int = 0) -> str:
    """The name of a command's file. A model may not write outside the folder, nor over a result's own files."""
    name = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", output.file)[-1]).lstrip(".")[:100] or "output"
    if number := output.file_number + increments:
        name = f"{Path(name).stem}_{number:03}{Path(name).suffix}"
    return name if name.lower().endswith((".txt", ".dat", ".out", ".csv")) else f"{name}.txt"


def write_smoldyn_outputs(folder: AnyPath, model: Model, clock: Clock, history: History, run: Run) -> list[Path]:
    by_file = _commands_by_file(model, clock, int(history.steps[-1]))
    if by_file:
        with side_files.writing(folder, by_file, run) as draft:
            for name, commands in by_file.items():
                with (draft / name).open("w", encoding="utf-8") as file:
                    file.writelines(_lines(model, clock, history, commands))
    return [as_path(folder) / name for name in by_file]


def _commands_by_file(model: Model, clock: Clock, last: int) -> dict[str, list[tuple[int, Output]]]:
    """For each file, the commands that write to it, each with its step and in the order in which they act."""
    outputs = model.outputs
    timed = [(step, one) for one in outputs for step in clock.of_output(one, 0, last).tolist()]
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


def _lines(model: Model, clock: Clock, history: History, commands: list[tuple[int, Output]]) -> Iterator[str]:
    """Yield a file's lines. Counts at steps that ``record_every`` skipped are left out."""
    names = _species_words(model)
    rows = dict(zip(history.steps.tolist(), _first_counts(model, clock, history), strict=True))
    serials = np.unique(history.frames["id"])
    for step, output in commands:
        join = output.separator.join
        style = f".{output.digits}g"
        if output.command == "molcountheader":
            yield join(["time", *names]) + "\n"
        elif output.command == "molcount" and step in rows:
            yield join([format(clock.times(step), style), *map(str, rows[step])]) + "\n"
        elif output.command == "listmols":
            frame = history.frames[slice(*np.searchsorted(history.frames["step"], [step, step + 1]))]
            if step not in history.frame_steps or (frame["weight"] != 1).any():
                raise InputError(f"{quoted(output.file)} needs every particle at step {step:,}. Run to the end first.")
            for one, serial in zip(frame, np.searchsorted(serials, frame["id"]) + 1, strict=True):
                place = (format(x, style) for x in one["at"].tolist())
                yield join([f"{names[one['species']]}(solution)", *place, str(serial)]) + "\n"


def _first_counts(model: Model, clock: Clock, history: History) -> np.ndarray:
    """The first replicate's counts, as steps x species."""
    times = clock.times(history.steps)
    table = result_tables.total_table(
        model, times, history.records[:1], history.clamps, "counts", history.variables[:1]
    )
    return table.drop(columns=["replicate", "time"]).to_numpy()


def _species_words(model: Model) -> list[str]:
    """The species' names without blanks, which separate the columns."""
    return ["_".join(one.name.split()) for one in model.species]
