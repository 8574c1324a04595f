"""Every filter's score for chosen pairs, which shows why a sequence was dropped."""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral

import numpy as np
import pandas as pd

from gpubio.hmmsearch.data.hits import FILTERS
from gpubio.hmmsearch.data.sequences import Batch
from gpubio.hmmsearch.method.filters import FilterCascade, NullDistribution, bit_scores
from gpubio.runtime.errors import InputError, listed


class Chosen:
    """The profiles or the targets that a user chose by name or by index. None chooses them all."""

    def __init__(self, kind: str, choice: object) -> None:
        items = [choice] if isinstance(choice, str) or not isinstance(choice, Iterable) else list(choice)
        self._kind = kind
        self._takes_all = choice is None
        if not self._takes_all and not (items and all(isinstance(item, str | Integral) for item in items)):
            raise InputError(f"{kind} must be a name, an index, or a list of these.")
        self._items = set() if self._takes_all else set(items)
        self._missing = set(self._items)

    def among(self, indices: np.ndarray, names: Iterable[str]) -> np.ndarray:
        """Return the positions of the chosen ones among those with these indices and names."""
        if self._takes_all:
            return np.arange(len(indices))
        positions = []
        for position, keys in enumerate(zip(indices.tolist(), names, strict=True)):
            if matched := self._items & set(keys):
                positions.append(position)
                self._missing -= matched
        return np.array(positions, int)

    def require_found(self, source: str) -> None:
        if self._missing:
            raise InputError(
                f"There is no {self._kind} {listed(sorted(map(str, self._missing)))} in {source}. "
                "Give its whole name, up to the first blank, or its index, from 0."
            )


def target_names(batch: Batch) -> Iterator[str]:
    yield from (name for name, _ in batch.headers_of(slice(None)))


def score_table(
    cascade: FilterCascade,
    profile_names: Sequence[str],
    profile_indices: np.ndarray,
    batch: Batch,
    targets: np.ndarray,
    numbers: np.ndarray,
) -> pd.DataFrame:
    """Score the cascade's profiles against the targets that have these indices in the batch.

    ``numbers`` holds the index in the database of each of the batch's targets.
    """
    targets = targets[batch.lengths[targets] > 0]
    chosen = batch.take(targets)
    pairs, nats = cascade.all_scores(chosen)
    msv_p = _gumbel_p(bit_scores(nats["msv"], nats["null"]), cascade.msv_null, pairs.profiles)
    bias_p = _gumbel_p(bit_scores(nats["msv"], nats["bias_null"]), cascade.msv_null, pairs.profiles)
    viterbi_p = _gumbel_p(bit_scores(nats["viterbi"], nats["bias_null"]), cascade.viterbi_null, pairs.profiles)
    forward_p = _exponential_p(bit_scores(nats["forward"], nats["bias_null"]), cascade.forward_null, pairs.profiles)
    limits = cascade.options
    fails = [msv_p > limits.F1, bias_p > limits.F1, np.minimum(bias_p, viterbi_p) > limits.F2, forward_p > limits.F3]
    return pd.DataFrame(
        {
            "profile": pd.Series(np.array(profile_names, object)[pairs.profiles], dtype=str),
            "target": pd.Series(np.array(list(target_names(chosen)), object)[pairs.targets], dtype=str),
            "profile_index": profile_indices[pairs.profiles],
            "target_index": numbers[targets[pairs.targets]],
            "length": chosen.lengths[pairs.targets],
            **nats,
            "msv_p": msv_p,
            "bias_p": bias_p,
            "viterbi_p": viterbi_p,
            "forward_p": forward_p,
            "dropped_by": pd.Series(np.select(fails, FILTERS, ""), dtype=str),
        }
    )


def _gumbel_p(bits: np.ndarray, null: NullDistribution, profiles: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return -np.expm1(-np.exp(-null.slope[profiles] * (bits - null.location[profiles])))


def _exponential_p(bits: np.ndarray, null: NullDistribution, profiles: np.ndarray) -> np.ndarray:
    return np.exp(-null.slope[profiles] * np.maximum(0, bits - null.location[profiles]))
