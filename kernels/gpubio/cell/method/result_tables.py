"""Recorded counts as tables: in molecules or nM, in total or by region."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpubio.cell.data.arrays import Particles
from gpubio.cell.data.components import PER_NANOMOLAR
from gpubio.cell.data.history import Clock
from gpubio.cell.data.model import Model
from gpubio.cell.method import fixed_point


def clamps_of(model: Model, moments: int) -> np.ndarray:
    """Moments x clamped species: the molecules at which the model holds each."""
    return np.tile(np.array([model._start(one) for one in model.species if one.clamped], float), (moments, 1))


def total_table(
    model: Model, times: np.ndarray, records: np.ndarray, clamps: np.ndarray, in_nanomolar: bool
) -> pd.DataFrame:
    """``records``: replicates x times x species x regions. ``clamps``: times x clamped species."""
    values = _in_units(model, _with_clamped(model, records, clamps, in_nanomolar).sum(axis=3), in_nanomolar)
    return _table(model, {"replicate": np.arange(len(records)), "time": times}, values)


def region_table(
    model: Model, times: np.ndarray, records: np.ndarray, clamps: np.ndarray, in_nanomolar: bool
) -> pd.DataFrame:
    values = _with_clamped(model, records, clamps, in_nanomolar).swapaxes(2, 3)
    names = model._space.names
    if len(names) == 1:
        labels = np.array([one.compartment or names[0] for one in model.species])
        names = list(dict.fromkeys(labels.tolist()))
        values = _in_units(model, values, in_nanomolar) * (labels == np.array(names)[:, None])
    elif in_nanomolar:
        values = values / (PER_NANOMOLAR * model._space.volumes[:, None])
    return _table(model, {"replicate": np.arange(len(records)), "time": times, "region": np.array(names)}, values)


def ode_table(model: Model, times: np.ndarray, counts: np.ndarray, in_nanomolar: bool) -> pd.DataFrame:
    return _table(model, {"time": times}, _in_units(model, counts, in_nanomolar))


def per_nanomolar(model: Model) -> pd.Series:
    """The molecules of each species at 1 nM."""
    return pd.Series({one.name: model._per_nanomolar(one.name) for one in model.species})


def _in_units(model: Model, counts: np.ndarray, in_nanomolar: bool) -> np.ndarray:
    return counts / per_nanomolar(model).to_numpy() if in_nanomolar else counts


def _with_clamped(model: Model, records: np.ndarray, clamps: np.ndarray, keeps_fractions: bool) -> np.ndarray:
    space = model._space
    values = records.astype(float if keeps_fractions else np.int64)
    for name, molecules in zip((one.name for one in model.species if one.clamped), clamps.T, strict=True):
        own = space.members(model._mask(name))
        held = molecules[:, None] * space.volumes[own] / space.volumes[own].sum()
        whole = np.diff(np.round(held.cumsum(axis=1)), prepend=0)
        values[:, :, model._numbers[name]][..., own] = held if keeps_fractions else whole
    return values


def _table(model: Model, axes: dict[str, np.ndarray], values: np.ndarray) -> pd.DataFrame:
    grids = np.meshgrid(*axes.values(), indexing="ij")
    labels = pd.DataFrame({name: grid.ravel() for name, grid in zip(axes, grids, strict=True)})
    return labels.join(
        pd.DataFrame(values.reshape(-1, len(model.species)), columns=[one.name for one in model.species])
    )


class Frame(NamedTuple):
    """In order of id. The first particles have ids from 0; a product's is a hash of its event, above 2^62."""

    time: float
    ids: np.ndarray
    """int64"""
    species: np.ndarray
    """uint16, the place in the model's species."""
    regions: np.ndarray
    """uint8, the place in the model's regions."""
    positions: np.ndarray
    """float64, particles x 3, in µm."""


# A particle in a frame that a result keeps; ``weight`` is the number of molecules that it stands for.
KEPT = np.dtype([("step", "i8"), ("id", "i8"), ("species", "u2"), ("region", "u1"), ("at", "f4", 3), ("weight", "f4")])


def frame_of(model: Model, particles: Particles, time: float) -> Frame:
    order = np.argsort(particles.ids)
    positions = fixed_point.positions(model._space, particles.points, particles.images)
    return Frame(time, particles.ids[order], particles.species[order], particles.regions[order], positions[order])


def sample_of(model: Model, particles: Particles, step: int, most: int) -> np.ndarray:
    """About ``most`` particles. Rare species are kept whole, and a particle once picked tends to stay picked."""
    counts = np.bincount(particles.species, minlength=len(model.species))
    ascending = np.sort(counts)
    quota = ((most - np.cumsum(ascending) + ascending) / np.arange(len(counts), 0, -1)).max()
    shares = np.minimum(1, quota / np.maximum(counts, 1)) if counts.sum() > most else np.ones(len(counts))
    lots = (particles.ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)).astype(np.float32)
    picked = np.flatnonzero(lots < (shares * 2**24).astype(np.float32)[particles.species])
    frame = frame_of(model, Particles(*(values[picked] if len(values) else values for values in particles)), 0.0)
    kept = np.zeros(len(picked), KEPT)
    kept["step"], kept["id"], kept["species"], kept["region"], kept["at"] = step, *frame[1:]
    kept["weight"] = counts[frame.species] / np.bincount(frame.species, minlength=len(counts))[frame.species]
    return kept


def particle_table(model: Model, frame: Frame) -> pd.DataFrame:
    species = pd.Categorical.from_codes(frame.species, [one.name for one in model.species])
    if len(model.regions) == 1 and any(one.compartment for one in model.species):
        regions = pd.Categorical([one.compartment or model.regions[0].name for one in model.species])[frame.species]
    else:
        regions = pd.Categorical.from_codes(frame.regions, model._space.names)
    axes = dict(zip("xyz", frame.positions.T, strict=True))
    return pd.DataFrame({"id": frame.ids, "species": species, "region": regions, **axes})


def sample_table(model: Model, clock: Clock, kept: np.ndarray) -> pd.DataFrame:
    table = particle_table(model, Frame(0.0, kept["id"], kept["species"], kept["region"], kept["at"]))
    table.insert(0, "time", clock.times(kept["step"]))
    return table.assign(weight=kept["weight"])
