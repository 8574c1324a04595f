"""The Simularium viewer's JSON, written a frame at a time."""

import contextlib
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpubio.cell.data.history import Frame
from gpubio.cell.data.model import Model
from gpubio.cell.writing.ownership import MARK, require_replaceable
from gpubio.runtime.errors import InputError
from gpubio.runtime.files.atomic import replacing

MOST_NUMBERS = 2**24  # the viewer holds ids in float32
PARTICLES_AT_ONCE = 20_000
DRAWN_RADIUS = 1 / 200  # of the longest edge


@contextlib.contextmanager
def open_simularium(target: Path, model: Model, frame_seconds: float) -> Iterator[Callable[[Frame], None]]:
    with replacing(target) as scratch, scratch.open("wb") as file:
        require_replaceable(target)
        writer = _Writer(file, model, frame_seconds)
        yield writer.add
        writer.finish()
        require_replaceable(target)


class _Writer:
    def __init__(self, file: BinaryIO, model: Model, frame_seconds: float) -> None:
        self._file = file
        self._model = model
        self._frame_seconds = frame_seconds
        self._frames = 0
        self._ids = np.empty(0, np.int64)
        self._species_numbers = np.empty(0, np.int64)
        longest = float(model._space.edges.max())
        # The camera looks at the origin, from a distance that suits a box of 10 to 100 units.
        self._unit = 10.0 ** math.floor(math.log10(longest / 10))
        self._centre = (model._space.low + model._space.high) / 2
        self._particle = f"1000,%d,%d,%.3f,%.3f,%.3f,0,0,0,{DRAWN_RADIUS * longest / self._unit:.3g},0"
        file.write(self._head())

    def add(self, frame: Frame) -> None:
        numbers = self._renumbered(frame.ids)
        self._write(f'{"," if self._frames else ""}\n{{"frameNumber":{self._frames},"time":{frame.time:.15g},"data":[')
        for start in range(0, len(numbers), PARTICLES_AT_ONCE):
            part = slice(start, start + PARTICLES_AT_ONCE)
            places = (frame.positions[part] - self._centre) / self._unit
            rows = np.column_stack([numbers[part], frame.species[part], places])
            self._write(("," if start else "") + ",".join([self._particle] * len(rows)) % tuple(rows.ravel().tolist()))
        self._write("]}")
        self._frames += 1

    def finish(self) -> None:
        self._write('\n]},"plotData":{"version":1,"data":[]}}\n')
        self._file.seek(0)
        self._file.write(self._head())

    def _write(self, text: str) -> None:
        self._file.write(text.encode())

    def _head(self) -> bytes:
        """Of one length whatever the number of frames, so that it can be written again at the end."""
        info = {
            "modelInfo": {"description": MARK, "title": self._model.name},
            "version": 3,
            "timeUnits": {"magnitude": 1.0, "name": "s"},
            "timeStepSize": float(self._frame_seconds),
            "spatialUnits": {"magnitude": self._unit, "name": "µm"},
            "size": dict(zip("xyz", (self._model._space.edges / self._unit).tolist(), strict=True)),
            # A plain # would start the viewer's state tags.
            "typeMapping": {
                number: {
                    "name": one.name.replace("#", "\N{FULLWIDTH NUMBER SIGN}"),
                    "geometry": {"displayType": "SPHERE"},
                }
                for number, one in enumerate(self._model.species)
            },
        }
        return (
            f'{{"trajectoryInfo":{json.dumps(info).removesuffix("}")},"totalSteps":{self._frames:12}}},\n'
            f'"spatialData":{{"version":1,"msgType":1,"bundleStart":0,"bundleSize":{self._frames:12},"bundleData":['
        ).encode()

    def _renumbered(self, ids: np.ndarray) -> np.ndarray:
        """A number that falls free rests for a frame, so that no particle seems to jump."""
        _, now, before = np.intersect1d(ids, self._ids, assume_unique=True, return_indices=True)
        numbers = np.full(len(ids), -1)
        numbers[now] = self._species_numbers[before]
        born = len(ids) - len(now)
        numbers[numbers < 0] = np.setdiff1d(
            np.arange(len(self._ids) + born), self._species_numbers, assume_unique=True
        )[:born]
        if numbers.max(initial=0) > MOST_NUMBERS:
            raise InputError(f"A .simularium file cannot tell {len(ids):,} particles apart. Write a .pvd file.")
        self._ids = ids.copy()
        self._species_numbers = numbers
        return numbers
