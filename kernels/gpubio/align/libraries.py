"""Which strand of a bisulfite library each read comes from."""

import numpy as np

from gpubio.align.tables import BOTTOM, CANONICAL, TOP
from gpubio.runtime import checks

AUTO, DIRECTIONAL, PBAT, NON_DIRECTIONAL = KINDS = ("auto", "directional", "pbat", "non-directional")
# Of each mate. A read of the converted strand is seen as it is, and a read of its copy is turned round.
_VIEWS = {
    None: (1 << CANONICAL, 1 << CANONICAL),
    DIRECTIONAL: (1 << TOP, 1 << BOTTOM),
    PBAT: (1 << BOTTOM, 1 << TOP),
    NON_DIRECTIONAL: (1 << TOP | 1 << BOTTOM, 1 << TOP | 1 << BOTTOM),
    AUTO: (1 << TOP | 1 << BOTTOM, 1 << TOP | 1 << BOTTOM),
}
CONVERSIONS = ("CT", "GA")


def library_of(bisulfite: object) -> str | None:
    if bisulfite is None or isinstance(bisulfite, bool | np.bool_):
        return AUTO if bisulfite else None
    return checks.choice("bisulfite", bisulfite, KINDS)


def conversion_of(name: str | None) -> int:
    allowed = [conversion.lower() for conversion in CONVERSIONS]
    return 0 if name is None else 1 + allowed.index(checks.choice("conversion", name, allowed))


def views_of(library: str | None, paired: bool) -> tuple[int, int]:
    return _VIEWS[library][0], _VIEWS[library][paired]


def views_of_single_reads(library: str | None, among_pairs: bool) -> int:
    """A read that has lost its mate may be either of the two."""
    first, second = views_of(library, among_pairs)
    return first | second
