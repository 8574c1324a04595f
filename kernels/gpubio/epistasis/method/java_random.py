"""java.util.Random, used as Java MDR uses it, so that a seed gives the folds and permutations of that program."""

import numpy as np

from gpubio.runtime.compute.jit import exact_helper, kernel

MULTIPLIER = 0x5DEECE66D
MASK = 2**48 - 1


def new_state(seed: int) -> np.ndarray:
    """Return the state of a new generator. The other functions here advance it in place."""
    return np.array([(seed ^ MULTIPLIER) & MASK])


@exact_helper
def _step(state: np.ndarray) -> int:
    state[0] = (state[0] * MULTIPLIER + 11) & MASK
    return state[0] >> 17


@exact_helper
def _shuffle(state: np.ndarray, items: np.ndarray) -> None:
    for size in range(len(items), 1, -1):
        bits = _step(state)
        if size & (size - 1) == 0:
            drawn = size * bits >> 31
        else:
            while bits - bits % size + size - 1 >= 2**31:
                bits = _step(state)
            drawn = bits % size
        items[size - 1], items[drawn] = items[drawn], items[size - 1]


@kernel
def shuffle(state: np.ndarray, items: np.ndarray) -> None:
    _shuffle(state, items)


@kernel
def skip(state: np.ndarray, steps: int) -> None:
    for _ in range(steps):
        _step(state)


@kernel
def deal_folds(state: np.ndarray, in_first_class: np.ndarray, folds: int) -> np.ndarray:
    """Return each sample's fold. Each class in turn is shuffled, and then dealt out to the folds like cards."""
    fold_of = np.empty(len(in_first_class), np.int64)
    dealt = 0
    rows = np.empty(len(in_first_class) + 1, np.int64)
    for wanted in (True, False):
        count = 0
        for row in range(len(in_first_class)):
            rows[count] = row
            count += in_first_class[row] == wanted
        _shuffle(state, rows[:count])
        for row in rows[:count]:
            fold_of[row] = dealt
            dealt = 0 if dealt + 1 == folds else dealt + 1
    return fold_of


@kernel
def shuffle_columns(state: np.ndarray, packed: np.ndarray, owners: np.ndarray, snps: int, groups: tuple) -> None:
    """Shuffle each SNP in turn, within each of two groups of samples. A SNP's higher digits move with it."""
    codes = np.empty(4 * len(packed), np.uint8)
    order = np.empty(4 * len(packed), np.int64)
    for snp in range(snps):
        for members in groups:
            for place in range(len(members)):
                order[place] = members[place]
            _shuffle(state, order[: len(members)])
            for other in range(snps - 1, len(owners)):
                column = snp if other < snps else other
                if owners[column] == snp:
                    for place in range(len(members)):
                        codes[place] = packed[order[place] >> 2, column] >> 2 * (order[place] & 3) & 3
                    for place, sample in enumerate(members):
                        shift = 2 * (sample & 3)
                        packed[sample >> 2, column] = (
                            packed[sample >> 2, column] & ~(3 << shift) | codes[place] << shift
                        )
