"""A ParaView collection (.pvd), with one binary PolyData file (.vtp) a frame in a folder beside it."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np

from gpubio.cell.data.history import Frame
from gpubio.cell.data.model import Model
from gpubio.cell.writing.ownership import MARK, in_the_way, require_replaceable
from gpubio.runtime.files.atomic import move_together, scratch_in

_HEAD = (
    f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- {MARK} -->\n'
    '<VTKFile type="{}" version="1.0" byte_order="LittleEndian" header_type="UInt64">\n'
)
_TYPES = {"UInt8": "u1", "UInt16": "<u2", "Int64": "<i8", "Float64": "<f8"}


@contextlib.contextmanager
def open_pvd(target: Path, model: Model) -> Iterator[Callable[[Frame], None]]:
    folder = target.with_name(f"{target.stem}_frames")
    numbers = itertools.count()
    names = _names("species_names", [one.name for one in model.species]) + _names("region_names", model._space.names)
    with scratch_in(target.parent, target=target) as scratch:
        _require_replaceable(target, folder)
        (scratch / folder.name).mkdir(parents=True)
        with (scratch / target.name).open("w", encoding="utf-8", errors="surrogateescape") as index:

            def add(frame: Frame) -> None:
                name = f"frame_{next(numbers):06}.vtp"
                _write_frame(scratch / folder.name / name, frame, names)
                index.write(f'<DataSet timestep="{frame.time:.15g}" file={quoteattr(f"{folder.name}/{name}")}/>\n')

            index.write(_HEAD.format("Collection") + "<Collection>\n")
            yield add
            index.write("</Collection>\n</VTKFile>\n")
        _require_replaceable(target, folder)
        move_together(scratch, [folder.name, target.name])


def _require_replaceable(target: Path, folder: Path) -> None:
    require_replaceable(target)
    if os.path.lexists(folder):
        if folder.is_symlink() or not folder.is_dir():
            raise in_the_way(folder)
        for file in folder.iterdir():
            if not re.fullmatch(r"frame_\d+\.vtp", file.name):
                raise in_the_way(file)
            require_replaceable(file)


def _names(label: str, names: list[str]) -> str:
    """VTK spells text as the numbers of its bytes, each name ended by 0."""
    codes = " ".join(map(str, np.frombuffer("".join(f"{name}\0" for name in names).encode(), np.int8)))
    return f'<Array type="String" Name="{label}" NumberOfTuples="{len(names)}" format="ascii">{codes}</Array>\n'


def _write_frame(path: Path, frame: Frame, names: str) -> None:
    count = len(frame.ids)
    blocks = list[np.ndarray]()

    def array(name: str, kind: str, values: np.ndarray, components: int = 1) -> str:
        offset = sum(8 + block.nbytes for block in blocks)
        blocks.append(np.ascontiguousarray(values, _TYPES[kind]))
        return (
            f'<DataArray type="{kind}" Name="{name}" NumberOfComponents="{components}" '
            f'format="appended" offset="{offset}"/>\n'
        )

    head = [
        _HEAD.format("PolyData"),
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
