"""How reads are to be placed."""

from dataclasses import dataclass
from typing import Any

from gpubio.align.backend import MOST_LOCATIONS
from gpubio.align.data import scoring, seed_tables
from gpubio.align.method import insert_size as inserts
from gpubio.runtime import checks


@dataclass(frozen=True)
class Settings:
    library: str | None
    check_library: bool
    costs: scoring.Costs
    repeat_cap: int
    inserts: inserts.Inserts | None
    parameters: dict[str, Any]
    """The last three as keywords of ``map_reads``, for the record."""

    @classmethod
    def of(
        cls,
        *,
        bisulfite: bool | str,
        check_library: bool,
        scores: scoring.Scores,
        end_to_end: bool,
        repeat_cap: int,
        insert_size: tuple[float, float] | None,
    ) -> "Settings":
        library = seed_tables.library_of(bisulfite)
        costs = scoring.Costs.of(scores, end_to_end)
        cap = checks.whole_number("repeat_cap", repeat_cap, 1, MOST_LOCATIONS)
        given = None if insert_size is None else inserts.given(insert_size)
        parameters: dict[str, Any] = {"scores": scoring.checked(scores), "end_to_end": costs.end_to_end}
        parameters |= {"repeat_cap": cap, "insert_size": insert_size and [*map(float, insert_size)]}
        return cls(library, checks.flag("check_library", check_library), costs, cap, given, parameters)
