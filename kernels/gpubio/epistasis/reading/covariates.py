"""Covariates as numbers: measurements as they are, and text as 0/1 columns."""

import numpy as np
import pandas as pd

from gpubio.epistasis.genotypes import MOST_LEVELS
from gpubio.epistasis.reading.columns import Column, word_levels
from gpubio.runtime.errors import InputError, listed


class Covariate:
    def __init__(self, column: Column, rows: np.ndarray) -> None:
        """``rows`` gives each sample's row of the column, or -1."""
        self.name = column.heading
        self.levels = list[str]()
        column = column.only(rows)
        values, text_rows = column.numbers()
        if len(text_rows):
            known = values[~np.isnan(values)]
            if len(known) > len(text_rows) and (len(np.unique(known)) > 10 or (known % 1).any()):
                raise column.error(text_rows[0], "is not a number, unlike the other values. Correct it, or write NA.")
            places, cells = pd.factorize(column.cells)
            names = word_levels(cells.tolist())
            self.levels = sorted(set(names) - {""}, key=lambda level: (level.casefold(), level))
            if len(self.levels) > min(MOST_LEVELS, max(5, len(values) / 2)):
                raise InputError(
                    f"{column.origin} has too many different values to adjust for: {listed(self.levels, 3)}. "
                    "Group them, write them as plain numbers, or leave the column out with ignore."
                )
            values = np.array([self.levels.index(name) if name else np.nan for name in names])[places]
        self.values = np.where(rows < 0, np.nan, values[rows])
        if np.isnan(self.values).all():
            raise InputError(f"{column.origin} is missing for every sample. Leave it out with ignore.")


def covariate_frame(covariates: list[Covariate], samples: np.ndarray, notes: list[str]) -> pd.DataFrame | None:
    """Coded over the ``samples`` that are kept, so that no level is left without any."""
    coded: dict[str, np.ndarray] = {}
    constant = []
    for covariate in covariates:
        values = covariate.values[samples]
        distinct = np.unique(values)
        if len(distinct) < 2:
            constant.append(covariate.name)
        elif covariate.levels:
            coded |= {f"{covariate.name}={covariate.levels[int(code)]}": values == code for code in distinct[1:]}
        else:
            coded[covariate.name] = values
    if constant:
        notes.append(f"The same in every sample, so not adjusted for: {listed(constant)}.")
    return pd.DataFrame(coded, dtype=np.float64) if coded else None
