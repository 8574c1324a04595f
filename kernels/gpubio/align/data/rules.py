"""The settings that turn a read's alignments into records, as the kernels take them."""

from typing import NamedTuple

from gpubio.align.data.scoring import MIN_REPORTED_SCORE, UNPAIRED_COST, Costs
from gpubio.align.options.alignment import PlacementOptions

# Both shares are BWA-MEM's, in percent of the score of the record that the other place competes with.
LISTED_SHARE = 80
SECONDARY_SHARE = 50
ANY_NUMBER = 2**30


class Rules(NamedTuple):
    """``PlacementOptions`` explains each field."""

    min_score: int
    unpaired_penalty: int
    rescue_mates: bool
    pair_mates: bool
    five_prime_primary: bool
    keep_split_mapq: bool
    secondary: bool
    max_xa: int
    max_xa_with_alt: int

    @classmethod
    def of(cls, options: PlacementOptions, costs: Costs) -> "Rules":
        return cls(
            MIN_REPORTED_SCORE * costs.match if options.min_score is None else min(options.min_score, ANY_NUMBER),
            UNPAIRED_COST * costs.match if options.unpaired_penalty is None else options.unpaired_penalty,
            options.rescue_mates,
            options.pair_mates,
            options.five_prime_primary,
            options.keep_split_mapq or options.five_prime_primary,
            options.secondary,
            min(options.max_xa, ANY_NUMBER),
            min(options.max_xa_with_alt, ANY_NUMBER),
        )

    @property
    def needs_insert_size(self) -> bool:
        return self.rescue_mates or self.pair_mates
