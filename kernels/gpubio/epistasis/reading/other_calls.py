"""Values that stand among genotypes and are none: a code for missing, a typing error, a dosage, or a real category.

Taken for a level, a code for missing would let the search find the genotyping batch, so the user has to say which.
"""

from collections.abc import Mapping

from gpubio.runtime.errors import InputError, listed, quoted

CHOICES = ("auto", "missing", "level")
COPIES = {0.0, 1.0, 2.0}
RARE_SHARE = 0.2


def resolved(other_calls: str, missing: str) -> str:
    """Where a missing call is a level too, both readings give one answer."""
    return "level" if (other_calls, missing) == ("auto", "level") else other_calls


def numeric_codes(columns: Mapping[int, Mapping[float, int]], other_calls: str) -> dict[int, set[float]]:
    """For each column of 0, 1 and 2, the other number that may mean missing, as 3 and 9 often do.

    ``columns`` count each value of the columns of numbers. A fourth value that is common is rather a category, unless
    the user says otherwise.
    """
    codes = set()
    for counts in columns.values():
        if len(counts) == 4 and counts.keys() > COPIES:
            (code,) = counts.keys() - COPIES
            if other_calls == "missing" or counts[code] < RARE_SHARE * sum(counts.values()):
                codes.add(code)
    with_codes = {snp: counts.keys() - COPIES for snp, counts in columns.items()}
    return {snp: others for snp, others in with_codes.items() if others and others <= codes}


def refusal(place: str, value: str, other_snps: list[str]) -> InputError:
    others = f" The like is in {listed(other_snps)}." if other_snps else ""
    return InputError(
        f"{place}: {quoted(value)} stands among genotypes.{others} Correct it (round dosages to 0, 1 or 2), or set "
        "other_calls (--other-calls): 'missing' if such values are missing calls, 'level' if they are categories."
    )
