"""The options for simulated reads."""

from dataclasses import dataclass

from gpubio.align.options.alignment import LIBRARIES
from gpubio.align.options.limits import LONGEST_READ
from gpubio.runtime import checks, options
from gpubio.runtime.options import Options


@dataclass(frozen=True)
class SimulationOptions(Options):
    length: int = options.whole_number(150, 1, LONGEST_READ, help="The number of bases in each read.")
    insert: float = options.number(400, 1, help="The mean length of a fragment. It must be at least that of a read.")
    insert_sd: float = options.number(50, 0, help="The standard deviation of a fragment's length.")
    # The last cycle has 1.6 times the mean rate of errors, and a cell of 16 bases holds at most one variant.
    error: float = options.number(0.005, 0, 0.5, help="The mean rate of miscalled bases.")
    variants: float = options.number(
        0.001, 0, 0.05, help="The rate of the individual's differences from the reference."
    )
    indel_share: float = options.number(0.1, 0, 1, help="The share of those that are insertions or deletions.")
    bisulfite: str | None = options.choice(
        None, LIBRARIES[1:], "The kind of bisulfite library. Every C is converted, except in a methylated CpG."
    )
    methylation: float = options.number(0.7, 0, 1, help="The mean level of methylation at CpG, in a bisulfite library.")
    end_repair: int = options.whole_number(
        0, 0, LONGEST_READ, help="The bases at a bisulfite fragment's 3' end that were filled in without methylation."
    )
    seed: int = options.whole_number(0, 0, help="The seed of the random numbers.")

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("insert", self.insert, self.length)
