"""The options of the virtual cell. The functions, the command and the app all take them from here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from gpubio.runtime import checks, options
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.paths import AnyPath
from gpubio.runtime.options import Without

METHODS = ("particles", "gillespie", "ode")
SBML_UNITS = ("nM", "uM", "mM", "M", "molecules")


def _checked_units(name: str, units: Any) -> str | None:
    spellings = {one.lower(): one for one in SBML_UNITS}
    return None if units is None else spellings[checks.choice(name, units, list(spellings))]


def _checked_thresholds(name: str, counts: Any) -> dict[str, int] | None:
    if not isinstance(counts or {}, Mapping):
        raise InputError(f"{name} is {quoted(counts)}; give species and counts, such as {{'mRNA': 1}}.")
    return dict(counts) if counts else None


@dataclass(frozen=True)
class ModelOptions(options.Options):
    """How a model is read."""

    volume: float | None = options.number(
        None,
        0,
        above_low=True,
        help="The volume in µm³ to which the model is scaled, at the same concentrations. For SBML it is the real "
        "size of the largest compartment.",
    )
    diffusion: float | None = options.number(
        None,
        0,
        help="The diffusion constant of every species, in µm²/s. In a file with Reagents it replaces D0, which each "
        "species' inertia divides.",
    )
    units: str | None = options.option(
        None,
        "The unit of an SBML file's levels, whatever the file declares: nM, uM, mM, M or molecules.",
        _checked_units,
        choices=SBML_UNITS,
    )


VolumeOption = Annotated[ModelOptions, Without({"diffusion", "units"})]


@dataclass(frozen=True)
class TimeOptions(options.Options):
    """How long a run is, how it is cut into steps, and what it times."""

    time: float | None = options.number(
        None, 0, above_low=True, help="The number of seconds to simulate. By default it is the model's."
    )
    dt: float | None = options.number(
        None,
        0,
        above_low=True,
        help="The time step of particles, in seconds. By default it is the model's, or else the "
        "step that the plan proposes.",
    )
    first_passage: Mapping[str, int] | None = options.option(
        None,
        'Species and counts, such as {"mRNA": 1}. The run times when each count is first reached. A count below the '
        "start is reached by falling to it.",
        _checked_thresholds,
        is_on_command=False,
    )


@dataclass(frozen=True)
class RunOptions(options.Options):
    """What stays the same when a run is resumed. A result stores these among its parameters."""

    method: str = options.choice(
        "particles",
        METHODS,
        'The level at which the model runs: "particles" that diffuse and meet, "gillespie" for the exact noise of a '
        'well-mixed volume, or the "ode", which has no noise.',
    )
    replicates: int = options.whole_number(1, 1, help="The number of independent runs. They advance together.")
    record_every: float | None = options.number(
        None,
        0,
        above_low=True,
        help="The seconds between rows of counts. By default they are the model's, or else there are 100 to 1,000 "
        "rows.",
        metavar="SECONDS",
    )
    frame_every: float | None = options.number(
        None,
        0,
        above_low=True,
        help="The seconds between frames of the first replicate's positions. By default there are no frames, or a "
        "hundred if ``trajectory`` is given.",
        metavar="SECONDS",
    )
    frame_particles: int = options.whole_number(
        20_000,
        1,
        help="About how many particles of each frame the result keeps. A trajectory has all of them.",
        is_on_command=False,
    )
    selection: str = options.choice(
        "random",
        ("random", "distance"),
        'Which of two reactions that need the same particle wins. With "distance" the closer pair does, which '
        "favours reactions with small radii.",
    )
    unwrap: bool = options.flag(
        False,
        "Report positions as if periodic walls were not there, so that displacements have no jumps.",
        flags=("--unwrap",),
    )


SweepRunOptions = Annotated[RunOptions, Without({"frame_every", "frame_particles", "selection", "unwrap"})]


@dataclass(frozen=True)
class SegmentOptions(options.Options):
    """What is given anew each time that a run is started or resumed."""

    trajectory: AnyPath | None = options.option(
        None, "A .pvd (VTK) or .simularium file, to which the frames are written as the run goes.", metavar="FILE"
    )
    pause: Callable[[], bool] | None = options.option(
        None,
        "A function that is called about twice a second. If it returns True, the run ends early and can be resumed.",
        is_on_command=False,
    )
    seed: int | None = options.whole_number(
        None,
        0,
        2**64 - 1,
        help="The seed of the random numbers, which repeats a run on the same kind of device. By default it is that "
        "of the model or of the run that is resumed, or else 0.",
    )


SeedOption = Annotated[SegmentOptions, Without({"trajectory", "pause"})]
