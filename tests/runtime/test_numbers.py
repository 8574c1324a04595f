import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpubio.runtime.files.numbers import guess_decimal_mark, parse_number


@given(st.floats(allow_nan=False))
def test_any_float_is_read_exactly_with_either_mark(value):
    assert parse_number(repr(value), ".") == value
    assert parse_number(repr(value).replace(".", ","), ",") == value


@given(st.integers(-(10**12), 10**12), st.sampled_from([(",", "."), (".", ","), ("'", "."), ("\xa0", ",")]))
def test_thousands_separators(whole, marks):
    group, decimal = marks
    assert parse_number(f"{whole:,}".replace(",", group) + decimal + "5", decimal) == float(f"{whole}.5")


@pytest.mark.parametrize(("cell", "value"), [(" +1.5 ", 1.5), ("−2", -2), (".5", 0.5), ("1E-3", 0.001), ("5.", 5)])
def test_spellings(cell, value):
    assert parse_number(cell, ".") == value


@pytest.mark.parametrize("cell", ["", " ", "NA", "NaN", "n/a", "#N/A", "NULL", "<NA>", ".", "-"])
def test_missing(cell):
    assert math.isnan(parse_number(cell, "."))


@pytest.mark.parametrize("cell", ["1_000", "1,5", "0,123", "12,34.5", "1.2.3", "0x10", "<0.1", "#DIV/0!", "1552612_at"])
def test_text(cell):
    assert parse_number(cell, ".") is None


@pytest.mark.parametrize(
    ("column", "mark"), [(["1,234", "0,5"], ","), (["1,234", "0.5"], "."), (["1.234.567"], ","), (["1", "a.b"], "")]
)
def test_one_clear_cell_settles_the_mark(column, mark):
    assert guess_decimal_mark([column], "\t", "file", "") == mark
