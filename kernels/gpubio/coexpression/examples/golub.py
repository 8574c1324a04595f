"""The bundled leukaemia data. README.md gives their source and licence."""

from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent


class Example(NamedTuple):
    expression: Path
    traits: Path


def example() -> Example:
    """Return the paths of the leukaemia data of Golub et al. (1999): 3,051 genes in 27 ALL and 11 AML samples."""
    return Example(FOLDER / "golub_expression.csv.gz", FOLDER / "golub_traits.csv")
