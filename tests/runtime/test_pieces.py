import itertools

from hypothesis import given
from hypothesis import strategies as st

from gpubio.runtime.compute.randomness import random_keys
from gpubio.runtime.jobs.scheduler import Pace, run_pieces


@given(st.integers(0, 3000), st.integers(1, 50), st.floats(1, 30), st.integers(1, 500))
def test_pieces_cover_the_units_in_order_and_keep_their_limit(units, first, growth, most):
    shares = []
    pieces = list(run_pieces(range, units, Pace(first, growth, most), shares.append))
    assert list(itertools.chain(*pieces)) == list(range(units))
    assert all(0 < len(piece) <= most for piece in pieces)
    assert shares == [piece.stop / units for piece in pieces]


def test_a_units_keys_depend_on_the_seed_and_the_unit_alone():
    assert list(random_keys(1, 7, 3)) == list(random_keys(1, 7, 100)[:3])
    assert len({key for seed in (-1, 0, 1) for unit in range(3) for key in random_keys(seed, unit, 50)}) == 450
