"""Comparing a model's ODE with libRoadRunner's."""

import dataclasses

import numpy as np
import pandas as pd

from gpubio.cell.method.ode import Ode
from gpubio.cell.method.reaction_rules import channels_of


def counts_over_time(model, times):
    ode = Ode(dataclasses.replace(model, sbml=None), channels_of(model))  # This tests the reactions that were read.
    return ode.totals(ode.solve(ode.start(), np.asarray(times, float), tolerance=1e-9))


def nanomolar_over_time(model, times):
    counts = pd.DataFrame(counts_over_time(model, times), columns=[one.name for one in model.species])
    return counts / [model._per_nanomolar(name) for name in counts]


def worst_share_of_peak(model, reference_data, number, ids=None):
    expected = pd.read_csv(reference_data / "cell" / "biomodels" / f"BIOMD{number:010}.ode.csv.gz")
    found = nanomolar_over_time(model, expected.pop("time").to_numpy(float)).rename(columns=ids or {})
    return ((found[expected.columns] - expected).abs().max() / expected.max().clip(lower=1e-6)).max(skipna=False)
