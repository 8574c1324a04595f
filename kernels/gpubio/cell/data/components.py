"""What a model is made of. Lengths are in µm, times in s, and amounts in molecules unless a name says otherwise."""

import re
from dataclasses import KW_ONLY, dataclass

from gpubio.runtime import checks
from gpubio.runtime.errors import InputError, quoted

PER_NANOMOLAR = 0.602214076  # molecules in a µm³ at 1 nM
USUAL_DIFFUSION = 10.0
MOST_COPIES = 1000  # of one species on one side of a reaction

Point = tuple[float, float, float]


@dataclass(frozen=True)
class Box:
    """A region between two opposite corners."""

    name: str
    low: Point
    high: Point


@dataclass(frozen=True)
class Sphere:
    name: str
    centre: Point
    radius: float


@dataclass(frozen=True)
class Species:
    name: str
    _: KW_ONLY
    count: float = 0
    """Molecules at the start, spread evenly over its regions."""
    concentration: float = 0
    """More of them, in nM."""
    diffusion: float = USUAL_DIFFUSION
    """µm²/s."""
    regions: tuple[str, ...] = ()
    """Where it may be; by default, anywhere."""
    clamped: bool = False
    """Held at its starting level. It has no particles, and is folded into the constants of its reactions."""
    volume: float | None = None
    """The µm³ that its concentration refers to; by default, that of its regions."""
    compartment: str = ""
    """Its name in tables by region, for a model without geometry, whose compartments share one periodic cube."""


@dataclass(frozen=True)
class Reaction:
    """One direction. Events per µm³ and s are ``rate`` times each reactant's molecules per µm³, also for A + A."""

    reactants: tuple[str, ...]
    products: tuple[str, ...]
    rate: float = 1.0
    """In 1/(µm³ s), 1/s or µm³/s for none, one or two reactants. With a ``law``, a factor on it."""
    _: KW_ONLY
    name: str = ""
    law: str = ""
    """Instead of mass action: nM/s of the first reactant, or else product, such as "2 * [S] / (400 + [S])"."""
    regions: tuple[str, ...] = ()
    """Where it runs; by default, wherever its reactants meet."""
    probability: float | None = None
    """In a step, instead of ``rate``. Two reactants need a ``radius`` with it."""
    radius: float | None = None
    """Within which two reactants may react; by default, worked out from the rate."""

    @property
    def equation(self) -> str:
        return " -> ".join(" + ".join(side) or "0" for side in (self.reactants, self.products))


@dataclass(frozen=True)
class Release:
    """Molecules that start at the point ``low``, or spread evenly between ``low`` and ``high``."""

    species: str
    count: float
    low: Point
    high: Point | None = None
    _: KW_ONLY
    regions: tuple[str, ...] = ()
    """Only the part that lies in these; by default, in the species' own."""


@dataclass(frozen=True)
class Face:
    """What a species meets on its way from one region to the next. Without one it passes freely, if it may be there."""

    species: str
    source: str
    target: str
    permeability: float = 0.0
    """µm/s; at 0 the face reflects."""
    _: KW_ONLY
    absorbs: bool = False
    """It takes every molecule that touches it, or, with a permeability above 0, takes them at that rate."""


@dataclass(frozen=True)
class Output:
    """A Smoldyn command that writes at ``first``, and then each ``every`` seconds (0: each step) to ``last``."""

    command: str
    """molcount, molcountheader or listmols; or overwrite or incrementfile, which start the file afresh."""
    file: str
    first: float | None
    """None: the end of the run."""
    last: float | None
    every: float = 0.0
    _: KW_ONLY
    separator: str = " "
    digits: int = 6
    """Significant ones, of times and positions."""
    file_number: int = 0
    """At the start. Any but 0 goes into the file's name."""


def reactions(
    equation: str,
    rate: float = 1.0,
    reverse: float | None = None,
    *,
    units: str = "um",
    name: str = "",
    law: str = "",
    regions: tuple[str, ...] = (),
) -> tuple[Reaction, ...]:
    """The one or two directions of an equation such as "A + B <-> C", "2 A -> B" or "0 -> A".

    With ``units="nM"`` the constants are in nM/s, 1/s or 1/(nM s); with "um" they are as in ``Reaction``.
    """
    in_nanomolar = checks.choice("units", units, ("um", "nm")) == "nm"
    parts = re.split(r"(<->|->)", equation)
    if len(parts) != 3 or (parts[1] == "<->") != (reverse is not None):
        raise InputError(f"{quoted(equation)} needs '->' and one constant, or '<->' and two.")
    if law and reverse is not None:
        raise InputError(f"{quoted(equation)} has a law, so give each direction on its own.")
    left = _side(parts[0])
    right = _side(parts[2])

    def one_way(reactants: tuple[str, ...], products: tuple[str, ...], constant: float, label: str) -> Reaction:
        constant = checks.number(f"The constant of {quoted(equation)}", constant, 0)
        if in_nanomolar and not law:
            constant *= PER_NANOMOLAR ** (1 - len(reactants))
        return Reaction(reactants, products, constant, name=label, law=law, regions=regions)

    forward = one_way(left, right, rate, name)
    return (forward,) if reverse is None else (forward, one_way(right, left, reverse, name and f"{name} reverse"))


def _side(text: str) -> tuple[str, ...]:
    names: list[str] = []
    for term in re.split(r"\s\+\s", text.strip()):
        copies = re.fullmatch(r"(\d{1,9})\s+(.+)", term.strip())
        count = checks.whole_number(f"The number in {quoted(term)}", int(copies[1]), 1, MOST_COPIES) if copies else 1
        names += [copies[2] if copies else term.strip()] * count
    return tuple(name for name in names if name not in ("0", "", "∅"))
