"""Where a Markov chain settles, found by GMRES from nothing but its step."""

from collections.abc import Callable

import numpy as np

Step = Callable[[np.ndarray], np.ndarray]

AIMED_RESIDUAL = 1e-14
ROUNDING_RESIDUAL = 1e-12
"""Below this, a residual that has stopped falling is put down to rounding."""
FIRST_STRIDE = 8
LONGEST_STRIDE = 1024
FEWEST_DIRECTIONS = 40
MOST_DIRECTIONS = 300
BASIS_ENTRIES = 2**24


def settle(step: Step, start: np.ndarray, most_steps: int) -> tuple[np.ndarray, float]:
    """The time average of the laws that follow ``start``, and |Pv - v|_1, which is large if the steps ran out.

    Every correction lies in the range of I - P, and the time average is the only stationary law that differs from the
    start by such a vector. So this holds for periodic chains, and for those with several closed classes, too.
    """
    directions = min(len(start), MOST_DIRECTIONS, max(FEWEST_DIRECTIONS, BASIS_ENTRIES // len(start)))
    basis = np.empty((directions, len(start)))
    stride = FIRST_STRIDE
    steps = 0

    def leap(law: np.ndarray) -> np.ndarray:
        """Steps cost less than directions do. The last is taken by half of the law, so that no cycle stands still."""
        nonlocal steps
        steps += stride
        for _ in range(stride - 1):
            law = step(law)
        return (law + step(law)) / 2

    law = start
    residual = float(np.abs(step(start) - start).sum())
    while residual > AIMED_RESIDUAL and steps < most_steps:
        better = law + _correction(leap, law, basis[: 1 + (most_steps - steps) // stride])
        remaining = float(np.abs(step(better) - better).sum())
        if remaining > residual / 4:
            if residual < ROUNDING_RESIDUAL:
                break
            stride = min(LONGEST_STRIDE, 2 * stride)
        law = better
        residual = remaining
    return law / law.sum(), residual


def _correction(leap: Step, law: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """One round of GMRES on (I - leap)(law + correction) = 0."""
    from scipy.linalg import solve_triangular

    direction = leap(law) - law
    if not (length := np.linalg.norm(direction)):
        return direction
    # The system is singular, so to aim below the rounding error would let mass drift between closed classes.
    aim = max(1e-11, AIMED_RESIDUAL / np.abs(direction).sum())
    first_length = length
    used = 0
    triangle = np.zeros((len(basis), len(basis)))
    rotation = np.eye(len(basis) + 1)
    for k in range(len(basis)):
        basis[k] = direction / length
        direction = basis[k] - leap(basis[k])
        column = np.zeros(k + 1)
        for _ in range(2):
            overlap = basis[: k + 1] @ direction
            direction -= overlap @ basis[: k + 1]
            column += overlap
        length = np.linalg.norm(direction)
        column = rotation[: k + 1, : k + 1] @ column
        if (diagonal := np.hypot(column[k], length)) < AIMED_RESIDUAL:
            break
        cosine = column[k] / diagonal
        sine = length / diagonal
        rotation[k : k + 2] = np.array([[cosine, sine], [-sine, cosine]]) @ rotation[k : k + 2]
        triangle[:k, k] = column[:k]
        triangle[k, k] = diagonal
        used = k + 1
        if abs(rotation[k + 1, 0]) <= aim or length < AIMED_RESIDUAL:
            break
    if not used:
        return np.zeros_like(law)
    return solve_triangular(triangle[:used, :used], first_length * rotation[:used, 0]) @ basis[:used]
