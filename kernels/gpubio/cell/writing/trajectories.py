"""Writing the particles' positions over time, for ParaView or for the Simularium viewer."""

import contextlib
import itertools
import json
import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO
from xml.sax.saxutils import quoteattr

import numpy as np

from gpubio.cell.data.history import Frame
from gpubio.cell.data.model import Model
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.atomic import move_together, replacing, scratch_in
from gpubio.runtime.files.paths import AnyPath, as_path

MARK = "Trajectory written by gpubio"
MARK_WITHIN = 200  # The mark lies within this many bytes of each file's start.

_VTK_HEAD = (
    f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- {MARK} -->\n'
    '<VTKFile type="{}" version="1.0" byte_order="LittleEndian" header_type="UInt64">\n'
)
_VTK_TYPES = {"UInt8": "u1", "UInt16": "<u2", "Int64": "<i8", "Float64": "<f8"}

MOST_NUMBERS = 2**24  # The Simularium viewer holds ids in float32.
PARTICLES_AT_ONCE = 20_000
DRAWN_RADIUS = 1 / 200  # of the longest edge


def open_trajectory(
    path: AnyPath, model: Model, frame_seconds: float
) -> contextlib.AbstractContextManager[Callable[[Frame], None]]:
    """Give a function that adds a frame. The files appear, and replace an earlier run's, only if the block succeeds."""
    target = as_path(path)
    if target.suffix.lower() == ".pvd":
        return _open_pvd(target, model)
    if target.suffix.lower() == ".simularium":
        return _open_simularium(target, model, frame_seconds)
    raise InputError(f"The trajectory {quoted(target.name)} must end in .pvd (ParaView) or .simularium.")


def _require_own_file(path: Path) -> None:
    """Refuse to replace a file unless its mark shows that it is from an earlier trajectory."""
    if not os.path.lexists(path):
        return
    if path.is_file():
        with path.open("rb") as file:
            if MARK.encode() in file.read(MARK_WITHIN):
                return
    raise _in_the_way(path)


def _in_the_way(path: Path) -> InputError:
    return InputError(f"{path} is in the way, and is not from a gpubio trajectory. Move it, or choose another name.")


@contextlib.contextmanager
def _open_pvd(target: Path, model: Model) -> Iterator[Callable[[Frame], None]]:
    """A ParaView collection (.pvd) lists one binary PolyData file (.vtp) for each frame, in a folder beside it."""
    folder = target.with_name(f"{target.stem}_frames")
    numbers = itertools.count()
    names = _vtk_names("species_names", [one.name for one in model.species]) + _vtk_names(
        "region_names", model._space.names
    )
    with scratch_in(target.parent, target=target) as scratch:
        _require_own_collection(target, folder)
        (scratch / folder.name).mkdir(parents=True)
        with (scratch / target.name).open("w", encoding="utf-8", errors="surrogateescape") as index:

            def add(frame: Frame) -> None:
                name = f"frame_{next(numbers):06}.vtp"
                _write_vtp(scratch / folder.name / name, frame, names)
                index.write(f'<DataSet timestep="{frame.time:.15g}" file={quoteattr(f"{folder.name}/{name}")}/>\n')

            index.write(_VTK_HEAD.format("Collection") + "<Collection>\n")
            yield add
            index.write("</Collection>\n</VTKFile>\n")
        _require_own_collection(target, folder)
        move_together(scratch, [folder.name, target.name])


def _require_own_collection(target: Path, folder: Path) -> None:
    _require_own_file(target)
    if os.path.lexists(folder):
        if folder.is_symlink() or not folder.is_dir():
            raise _in_the_way(folder)
        for file in folder.iterdir():
            if not re.fullmatch(r"frame_\d+\.vtp", file.name):
                raise _in_the_way(file)
            _require_own_file(file)


def _vtk_names(label: str, names: list[str]) -> str:
    """VTK spells text as the numbers of its bytes, each name ended by 0."""
    codes = " ".join(map(str, np.frombuffer("".join(f"{name}\0" for name in names).encode(), np.int8)))
    return f'<Array type="String" Name="{label}" NumberOfTuples="{len(names)}" format="ascii">{codes}</Array>\n'


def _write_vtp(path: Path, frame: Frame, names: str) -> None:
    count = len(frame.ids)
    blocks = list[np.ndarray]()

    def array(name: str, kind: str, values: np.ndarray, components: int = 1) -> str:
        offset = sum(8 + block.nbytes for block in blocks)
        blocks.append(np.ascontiguousarray(values, _VTK_TYPES[kind]))
        return (
            f'<DataArray type="{kind}" Name="{name}" NumberOfComponents="{components}" '
            f'format="appended" offset="{offset}"/>\n'
        )

    head = [
        _VTK_HEAD.format("PolyData"),
        f"<PolyData>\n<FieldData>\n{names}</FieldData>\n",
        f'<Piece NumberOfPoints="{count}" NumberOfVerts="{count}">\n<PointData Scalars="species">\n',
        array("species", "UInt16", frame.species),
        array("id", "Int64", frame.ids),
        array("region", "UInt8", frame.regions),
        "</PointData>\n<Points>\n",
        array("position", "Float64", frame.positions, 3),
        "</Points>\n<Verts>\n",
        array("connectivity", "Int64", np.arange(count)),
        array("offsets", "Int64", np.arange(1, count + 1)),
        '</Verts>\n</Piece>\n</PolyData>\n<AppendedData encoding="raw">\n_',
    ]
    with path.open("wb") as file:
        file.write("".join(head).encode())
        for block in blocks:
            file.write(block.nbytes.to_bytes(8, "little"))
            file.write(block.tobytes())
        file.write(b"\n</AppendedData>\n</VTKFile>\n")


@contextlib.contextmanager
def _open_simularium(target: Path, model: Model, frame_seconds: float) -> Iterator[Callable[[Frame], None]]:
    with replacing(target) as scratch, scratch.open("wb") as file:
        _require_own_file(target)
        writer = _SimulariumWriter(file, model, frame_seconds)
        yield writer.add
        writer.finish()
        _require_own_file(target)


class _SimulariumWriter:
    """Writes the Simularium viewer's JSON, one frame at a time."""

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
        """The head has the same length for any number of frames, so that it can be written again at the end."""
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
        """Give the particles small numbers. A freed one rests for a frame, so that no particle seems to jump."""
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
