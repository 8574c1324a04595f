"""Particles' positions over time, in files for ParaView or the Simularium viewer."""

import contextlib
from collections.abc import Callable

from gpubio.cell.data.history import Frame
from gpubio.cell.data.model import Model
from gpubio.cell.writing.simularium import open_simularium
from gpubio.cell.writing.vtk import open_pvd
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.paths import AnyPath, as_path


def open_trajectory(
    path: AnyPath, model: Model, frame_seconds: float
) -> contextlib.AbstractContextManager[Callable[[Frame], None]]:
    """Gives a function that adds a frame. The files appear, replacing an earlier run's, only if the block succeeds."""
    target = as_path(path)
    if target.suffix.lower() == ".pvd":
        return open_pvd(target, model)
    if target.suffix.lower() == ".simularium":
        return open_simularium(target, model, frame_seconds)
    raise InputError(f"The trajectory {quoted(target.name)} must end in .pvd (ParaView) or .simularium.")
