"""The bundled example."""

from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent


class Example(NamedTuple):
    expression: Path
    traits: Path


def example() -> Example:
    """The leukaemia data of Golub et al. (1999): 3,051 genes in 27 ALL and 11 AML samples."""
    return Example(FOLDER / "golub_expression.csv.gz", FOLDER / "golub_traits.csv")
