"""Finding the text of a model and telling its format."""

import dataclasses
import hashlib
import math
import re
from pathlib import Path

from gpubio.cell.data.model import Model
from gpubio.cell.reading.lines import lines_of, read_text
from gpubio.cell.reading.native import is_native, read_native
from gpubio.cell.reading.smoldyn.reader import is_smoldyn, read_smoldyn
from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.file_types import WEB_PAGE, hint_on, what_it_looks_like
from gpubio.runtime.files.paths import AnyPath, as_path, is_path
from gpubio.runtime.files.text import FileContent

TYPED_MODEL = "The model"
UNITS = ("nM", "uM", "mM", "M", "molecules")


def read_model(
    source: Model | AnyPath, *, volume: float | None = None, diffusion: float | None = None, units: str | None = None
) -> Model:
    """Read a reaction model.

    The format is told from the content: sections named Regions, Reagents and Reactions, a Smoldyn configuration in
    three dimensions, or SBML. Files may be compressed.

    Args:
        source: The path of a file, its text (of more than one line), or a ``Model``.
        volume: The µm³ to which the model is scaled, at the same concentrations.
        diffusion: µm²/s for every species. In a file with Reagents it replaces D0, which each inertia divides.
        units: What an SBML file's levels are in, whatever it declares: "nM", "uM", "mM", "M" or "molecules".

    Returns:
        The model. Its ``notes`` say what was assumed or skipped.

    Raises:
        InputError: The file is missing, or holds what cannot be simulated. The message gives the line.
    """
    volume = None if volume is None else checks.number("volume", volume, 0, above_low=True)
    diffusion = None if diffusion is None else checks.number("diffusion", diffusion, 0)
    units = None if units is None else checks.choice("units", units, [one.lower() for one in UNITS])
    if isinstance(source, Model):
        _refuse_units(units, source.name)
        return _adjusted(source, volume, diffusion)
    if not is_path(source):
        raise InputError(f"The model is {quoted(source)}; give a file's path, its text, or a Model.")
    if isinstance(source, str) and ("\n" in source or "\r" in source):
        data = source.encode(errors="replace")
        content = FileContent(TYPED_MODEL, hashlib.sha256(data).hexdigest(), data)
        folder = None
    else:
        content = read_text(source)
        folder = as_path(source).parent
    model = _read_content(content, folder, volume, diffusion, units)
    if endless := [one.name for one in model.species if not math.isfinite(model._spread(one))]:
        raise InputError(f"{content.name}: {quoted(endless[0])} starts with more molecules than can be counted.")
    return dataclasses.replace(model, name=content.name if folder else "model", sha256=content.sha256)


def _read_content(
    content: FileContent, folder: Path | None, volume: float | None, diffusion: float | None, units: str | None
) -> Model:
    name = content.name
    lines = lines_of(content)
    first = next((text for line in lines if (text := line.strip()) and not text.startswith("#")), "")
    if not first:
        raise InputError(f"{name} is empty, or holds only comments.{hint_on(content.data)}")
    kind = what_it_looks_like(content.data)
    if first.startswith("<") and kind != WEB_PAGE:
        from gpubio.cell.reading.sbml.reader import read_sbml

        # XML allows only some kinds of blank before its first tag. The line ends stay, for the numbers in messages.
        blank, bracket, rest = "\n".join(lines).partition("<")
        text = re.sub(r"[^\S\n]", "", blank) + bracket + rest
        return read_sbml(text, name, volume=volume, diffusion=diffusion, units=units)
    _refuse_units(units, name)
    if is_native(lines):
        return _adjusted(read_native(lines, name, diffusion), volume, None)
    if is_smoldyn(lines):
        return _adjusted(read_smoldyn(lines, name, folder), volume, diffusion)
    verdict = f"looks like {kind}" if kind else "is not a reaction model"
    raise InputError(
        f"{name} begins with {quoted(first)} and {verdict}. Give SBML, a Smoldyn configuration, or a file "
        "with the sections Regions, Reagents and Reactions."
    )


def _refuse_units(units: str | None, name: str) -> None:
    if units:
        raise InputError(f"units (--units) is for SBML files, and {name} has its own. Leave it out.")


def _adjusted(model: Model, volume: float | None, diffusion: float | None) -> Model:
    if diffusion is not None:
        model = model.with_changes(diffusion={one.name: diffusion for one in model.species})
    return model if volume is None else model.with_volume(volume)
