"""Recognising dates from spreadsheets, which turn gene names such as SEPT2 into dates and store dates as numbers."""

import re
from collections.abc import Sequence

import numpy as np

from gpubio.runtime.errors import listed
from gpubio.runtime.notes import warning

_MONTH = r"(m[aä]r[sz]?|mrz|mrt|sept?|set|o[ck]t|ott|out|d[eéi][cz]|feb|f[eé]vr?|nov|a[pbv]r|ago|aug)\.?"
_DATE = re.compile(
    rf"\d{{1,2}}[-./ ]+{_MONTH}([-/ ]\d+)?|{_MONTH}(-\d\d| \d{{1,2}}, \d{{4}})"
    r"|(\d{4}([-/])\d\d?[-/]\d\d?|\d\d?/\d\d?/\d\d(\d\d)?|\d\d\.\d\d\.\d{4})([ T][\d:]+)?",
    re.I,
)
_DAY_NUMBERS = range(36526, 51136)  # Excel's, for the years 2000 to 2039
_LIFETIME_DAY_NUMBERS = (2200, 54789)  # 1906 to 2049; lower numbers may be years
LONGEST_STUDY_DAYS = 3653
FEWEST_TO_TELL_BY_RANGE = 4

_DATE_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_DATE_WORDS = re.compile(r"\b((sac|birth|start|end)?dates?|\w*datum|fecha|do[bdsx]|born|birthday|(time)?stamp)\b|日")
_EVENT_WORDS = re.compile(
    r"\b(day|time|when|on|birth|death|visit|(collect|sampl|harvest|sacrific|enroll?|diagnos|extract|receiv)\w*)\b"
)
_MEASUREMENT_WORDS = re.compile(
    r"[(\[](?!.*(yy|date)).+[)\]]|\b([mnuµk]?g|[mudµ]l|per|weight|mass|size|count|reads|cells|platelets|income|salary)s?\b"
)


def notes_on_dates(names: Sequence[str], what: str) -> list[str]:
    """Return a warning if any of the names look like dates. ``what`` says in it what the names are."""
    dates = [name for name in names if _DATE.fullmatch(name)]
    numbers = [name for name in names if name.isdecimal()]
    # Entrez IDs are numbers too, but are neither rare among the names nor all in this range.
    if 2 * len(numbers) < len(names) and all(len(name) == 5 and int(name) in _DAY_NUMBERS for name in numbers):
        dates += numbers
    return [warning(f"A spreadsheet seems to have turned {what} into dates: {listed(dates)}.")] if dates else []


def are_date_numbers(heading: str, values: np.ndarray, file_name: str, among_written_dates: bool) -> bool:
    """Tell whether a column holds dates, as a spreadsheet's day numbers (43891) or as digits (20200301)."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.]", " ", heading).lower()
    low = values.min()
    high = values.max()
    is_whole = (values == np.floor(values)).all()
    may_be_days = _LIFETIME_DAY_NUMBERS[0] <= low and high <= _LIFETIME_DAY_NUMBERS[1]
    if may_be_days and among_written_dates:
        return True
    if _MEASUREMENT_WORDS.search(words):
        return False
    if is_whole and all(_DATE_DIGITS.fullmatch(f"{value:.0f}") for value in values):
        return len(values) >= FEWEST_TO_TELL_BY_RANGE or bool(_DATE_WORDS.search(words))
    if may_be_days and _DATE_WORDS.search(words):
        return True
    if not _DAY_NUMBERS.start <= low <= high < _DAY_NUMBERS.stop:
        return False
    # Hardly any measurement is whole in every sample and stays within a few percent of just these numbers.
    is_narrow = is_whole and high - low <= LONGEST_STUDY_DAYS and len(values) >= FEWEST_TO_TELL_BY_RANGE
    is_workbook = file_name.lower().endswith((".xlsx", ".xlsm", ".xls", ".ods"))
    return bool(_EVENT_WORDS.search(words)) or (is_narrow and is_workbook)
