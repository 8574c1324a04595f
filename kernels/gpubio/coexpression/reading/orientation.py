"""Making sure that what was read as genes are genes, and what was read as samples are samples."""

from dataclasses import replace

import numpy as np

from gpubio.coexpression.reading.dates import notes_on_dates
from gpubio.coexpression.reading.expression import Expression
from gpubio.coexpression.reading.traits import share_with_a_row
from gpubio.runtime.errors import InputError, listed
from gpubio.runtime.files.tables import Table

REMEDY = 'Set genes_in (--genes-in) to "columns" if each row is a sample, or to "rows" if each row is a gene.'


def oriented(expression: Expression, traits: Table | None) -> Expression:
    """The table, turned if the traits' IDs are those of its rows. One that is still in doubt is refused."""
    if traits is not None:
        if share_with_a_row(traits, expression.samples) > 0.5:
            return replace(expression, _looks_transposed=False)
        if share_with_a_row(traits, expression.genes) > 0.5:
            return _turned(expression, traits.name)
    if expression._looks_transposed:
        raise InputError(
            f"{expression.name} looks transposed. As read it has {len(expression.genes):,} genes "
            f"({listed(expression.genes, 2)}) x {len(expression.samples):,} samples "
            f"({listed(expression.samples, 2)}). {REMEDY}"
        )
    return expression


def _turned(expression: Expression, traits_name: str) -> Expression:
    if not expression._may_be_turned:
        raise InputError(
            f"The IDs in {traits_name} are those of what was read as the genes of {expression.name} "
            f"({listed(expression.genes, 3)}), and not of its samples ({listed(expression.samples, 3)}). {REMEDY}"
        )
    values = np.ascontiguousarray(expression.values.T)
    values.flags.writeable = False
    note = f"Read with genes in columns, since the rows have the sample IDs of {traits_name}."
    return replace(
        expression,
        genes=expression.samples,
        samples=expression.genes,
        values=values,
        alt_names=("",) * len(values),
        notes=(*expression.notes, note, *notes_on_dates(expression.samples, "gene names")),
        _genes_were_in="columns",
        _looks_transposed=False,
        _may_be_turned=False,
    )
