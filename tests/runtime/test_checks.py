import math

import numpy as np
import pytest

from gpubio import InputError
from gpubio.runtime import checks

NOT_NUMBERS = [None, "1", True, math.nan, math.inf, pytest.param(10**400, id="huge"), [1], 1j]


@pytest.mark.parametrize("spelling", ["signed-hybrid", "Signed Hybrid", " signed_hybrid "])
def test_choices_forgive_case_and_joiners(spelling):
    assert checks.choice("type", spelling, ["signed", "signed-hybrid"]) == "signed-hybrid"


def test_a_wrong_choice_lists_the_right_ones():
    with pytest.raises(InputError, match="type is 'sined'; choose one of: signed, unsigned"):
        checks.choice("type", "sined", ["signed", "unsigned"])


@pytest.mark.parametrize("value", [6, 6.0, np.int8(6), np.float32(6)])
def test_numbers_become_plain_python_numbers(value):
    assert repr(checks.number("x", value, 0, 6)) == "6.0"
    assert repr(checks.whole_number("x", value, 6)) == "6"


def test_a_large_seed_keeps_every_digit():
    assert checks.whole_number("seed", 2**63 + 1, 0) == 2**63 + 1


@pytest.mark.parametrize("value", [*NOT_NUMBERS, 0, -1])
def test_bad_numbers(value):
    with pytest.raises(InputError, match=r"x is .*; give a number above 0\.$"):
        checks.number("x", value, 0, above_low=True)


@pytest.mark.parametrize("value", [*NOT_NUMBERS, -1, 1.5, 5])
def test_bad_whole_numbers(value):
    with pytest.raises(InputError, match="give a whole number from 0 to 4"):
        checks.whole_number("x", value, 0, 4)


def test_flags():
    assert checks.flag("x", np.True_) is True
    assert checks.flag("x", 0) is False
    for value in ("False", None, 2, np.array([True, False])):
        with pytest.raises(InputError, match="give True or False"):
            checks.flag("x", value)
