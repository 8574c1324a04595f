"""Figures of where the particles are, seen along one axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpubio import InputError, cell
from gpubio_widgets.plots.base import ColourScale, Figure, Key, figure, layers, quoted, theme
from gpubio_widgets.plots.cell.groups import Group, Species, groups_of, one_group, require_run

PLANES = ("xz", "xy", "yz")
SLICE_SHARE = 0.2
FRAMES_AVERAGED = 5
LEAST_BINS = 8
MOST_BINS = 36
MOST_DRAWN = 10_000
LARGEST_WIDTH = 560
LARGEST_HEIGHT = 340
SMALLEST_SIDE = 70

Frames = Mapping[float, pd.DataFrame]
"""The particles of each frame, by its time."""


def particles(
    result: cell.Simulation,
    *,
    species: Species = None,
    time: float | None = None,
    plane: str = "xz",
    cut: bool = False,
) -> Figure:
    """The particles of the first replicate, projected onto a plane, with the outlines of the regions.

    ``time`` chooses the nearest frame, if the run has frames; by default the end is shown. ``plane`` is "xz", "xy" or
    "yz". With ``cut``, only a slice through the middle is drawn.
    """
    require_run(result)
    axes = _axes(plane)
    groups = groups_of(result.model, species)
    moment, frame = [*_frames_until(result, time).items()][-1]
    title = f"At {moment:,.6g} s"
    if cut:
        frame = frame[frame[axes[2]].between(*_slice(result.model, axes[2]))]
        title += f", in the middle {SLICE_SHARE:.0%}"
    total = round(frame["weight"].sum())
    frame = frame.sample(min(len(frame), MOST_DRAWN), random_state=0)
    if len(frame) < total:
        title += f" ({len(frame):,} of {total:,})"
    colour_of = {name: group.colour for group in groups for name in group.species}
    is_chosen = frame["species"].isin(colour_of)
    chosen = frame[is_chosen]
    others = frame[~is_chosen]
    size = 4 if len(frame) < 2000 else 2.5
    legend = {group.label: Key(group.colour, "circle") for group in groups}
    if len(others):
        legend["others"] = Key(theme.SILVER, "circle")
    return figure(
        layers.lines(_outlines(result.model, axes), colour=theme.GREY, width=1),
        layers.points(others[axes[0]], others[axes[1]], fill=theme.SILVER, size=size - 1),
        layers.points(
            chosen[axes[0]], chosen[axes[1]], fill=[colour_of[name] for name in chosen["species"]], size=size
        ),
        title=title,
        legend=legend,
        **_to_scale(result.model, axes),
    )


def density(
    result: cell.Simulation, *, species: Species = None, time: float | None = None, plane: str = "xz"
) -> Figure:
    """The molecules of one species per µm³, in a slice through the middle of the first replicate.

    It is the mean of the five frames up to ``time``, or of the particles at the end if the run has no frames.
    ``plane`` is "xz", "xy" or "yz".
    """
    require_run(result)
    return draw_density(result.model, _frames_until(result, time), one_group(result.model, species), plane)


def draw_density(model: cell.Model, frames: Frames, group: Group, plane: str) -> Figure:
    """Draw the mean of the last few of the frames."""
    axes = _axes(plane)
    times = list(frames)[-FRAMES_AVERAGED:]
    found = pd.concat([frames[time] for time in times])
    found = found[found["species"].isin(group.species)]
    spans = np.array([_span(model, axes[0]), _span(model, axes[1]), _slice(model, axes[2])])
    edges = spans[:, 1] - spans[:, 0]
    # With many more bins than molecules, each molecule would look like a peak.
    along_the_longer = np.clip(np.sqrt(len(found)), LEAST_BINS, MOST_BINS)
    bins = [*np.maximum(2, np.round(along_the_longer * edges[:2] / edges[:2].max())).astype(int), 1]
    counts, _ = np.histogramdd(found[axes].to_numpy(), bins, spans.tolist(), weights=found["weight"])
    values = counts[..., 0].T[::-1] / len(times) / np.prod(edges / bins)
    scale = ColourScale("Molecules per µm³", 0, values.max() or 1)
    (left, right), (bottom, top), _ = spans
    when = f"at {times[0]:,.6g} s" if len(times) == 1 else f"from {times[0]:,.6g} to {times[-1]:,.6g} s"
    return figure(
        layers.image(values, (left, bottom, right, top), scale),
        layers.lines(_outlines(model, axes), colour="white", width=1, alpha=0.6),
        title=f"{group.label}, {when}",
        colour_bar=scale,
        **_to_scale(model, axes),
    )


def _frames_until(result: cell.Simulation, time: float | None) -> Frames:
    """The frames up to the one that is nearest to ``time``. The particles at the end stand in if there are none."""
    frames = dict(iter(result.frames.groupby("time")))
    if time is None or time == result.time:
        return frames if result.time in frames else {result.time: result.particles().assign(weight=1.0)}
    if not frames:
        raise InputError("This run has only its particles at the end. To keep earlier ones, give simulate frame_every.")
    nearest = min(frames, key=lambda moment: abs(moment - time))
    return {moment: frame for moment, frame in frames.items() if moment <= nearest}


def _axes(plane: str) -> list[str]:
    """The names of the horizontal axis, the vertical axis, and the axis along which one looks."""
    if plane not in PLANES:
        raise InputError(f"plane is {quoted(plane)}; choose one of: {', '.join(PLANES)}.")
    return [*plane, *(axis for axis in "xyz" if axis not in plane)]


def _span(model: cell.Model, axis: str) -> tuple[float, float]:
    low, high = model.corners[:, "xyz".index(axis)]
    return low, high


def _slice(model: cell.Model, axis: str) -> tuple[float, float]:
    low, high = _span(model, axis)
    margin = (high - low) * (1 - SLICE_SHARE) / 2
    return low + margin, high - margin


def _outlines(model: cell.Model, axes: list[str]) -> list[np.ndarray]:
    plane = ["xyz".index(axis) for axis in axes[:2]]
    angles = np.linspace(0, 2 * np.pi, 101)
    outlines = []
    for region in model.regions:
        if isinstance(region, cell.Sphere):
            outlines.append(np.take(region.centre, plane) + region.radius * np.c_[np.cos(angles), np.sin(angles)])
        else:
            (left, bottom), (right, top) = np.take([region.low, region.high], plane, axis=1)
            outlines.append(np.array([(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)]))
    return outlines


def _to_scale(model: cell.Model, axes: list[str]) -> dict[str, Any]:
    """The keywords of ``figure`` for the whole box, with equal scales on both axes unless it is very thin."""
    left, right = _span(model, axes[0])
    bottom, top = _span(model, axes[1])
    pixels = min(LARGEST_WIDTH / (right - left), LARGEST_HEIGHT / (top - bottom))
    height = max(SMALLEST_SIDE, round(pixels * (top - bottom)))
    return {
        "width": max(SMALLEST_SIDE, round(pixels * (right - left))),
        "height": height,
        "xlim": (left, right),
        "ylim": (bottom, top),
        "xlabel": f"{axes[0]} (µm)",
        "ylabel": f"{axes[1]} (µm)",
        "yticks": 6 if height > 2 * SMALLEST_SIDE else 2,
    }
