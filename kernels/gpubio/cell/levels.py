"""Recorded counts as tables: in molecules or nM, in total or by region."""

import numpy as np
import pandas as pd

from gpubio.cell.model import Model
from gpubio.cell.parts import PER_NANOMOLAR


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
