"""The formatter of rows against Python's own, which rounds as C does."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpubio.hmmsearch.writing.printf import formatted, formatted_text

NUMBERS = "%9.2g|%.2g|%6.1f|%.1f|%4.2f\n"


def assert_numbers_as_python(values):
    columns = [np.array(values, float)] * 5
    expected = [NUMBERS % ((value,) * 5) for value in values]
    assert list(formatted(NUMBERS, *columns)) == expected
    assert "".join(formatted_text(NUMBERS, *columns)) == "".join(expected)


@given(st.lists(st.floats() | st.floats(-1000, 1000, width=32)))
def test_any_numbers(values):
    assert_numbers_as_python(values)


def test_every_exponent_and_the_ties():
    starts = ["1", "1.05", "1.25", "9.94", "9.95", "9.96", "4.321"]
    values = np.array([float(f"{start}e{exponent}") for exponent in range(-310, 20) for start in starts])
    halves = np.arange(-2000, 2000) / 200
    assert_numbers_as_python([*values, *np.nextafter(values, 0), *halves, *halves.astype("f4").tolist(), -0.0])


@given(st.lists(st.tuples(st.integers(0, 12), st.text(), st.integers(-(10**12), 10**12), st.sampled_from([0.25, 0.3]))))
def test_widths_count_bytes_and_no_character_is_cut(rows):
    template = "%-*s|%*s|%.*s|%3d|%-*d|%.1f"
    whole = [(size, text, size, text, size, text, number, size, number, tie) for size, text, number, tie in rows]
    columns = [np.array(column, object if isinstance(column[0], str) else None) for column in zip(*whole, strict=True)]
    as_bytes = [tuple(value.encode() if isinstance(value, str) else value for value in row) for row in whole]
    expected = [(template.encode() % row).decode(errors="ignore") for row in as_bytes]
    assert list(formatted(template, *columns or [np.zeros(0)])) == expected
