"""Which nodes each rule names, and in which sense: the arrows of the wiring diagram."""

from collections.abc import Iterator

import numpy as np

from gpubio.pbn.circuit import VARIABLE, Circuit
from gpubio.pbn.model import Model

ACTIVATES = "activates"
INHIBITS = "inhibits"
EITHER = "can do either"
MOST_INPUTS_TABULATED = 10


def signed_links(model: Model) -> Iterator[tuple[int, int, str]]:
    """Source, target and sign, over all of the target's rules."""
    for target, predictors in enumerate(model._predictors):
        senses = {sense for predictor in predictors for sense in _senses(model._circuit, predictor.literal)}
        for source in sorted({source for source, _ in senses}):
            raises = (source, False) in senses
            lowers = (source, True) in senses
            yield source, target, EITHER if raises and lowers else ACTIVATES if raises else INHIBITS


def _senses(circuit: Circuit, rule: int) -> set[tuple[int, bool]]:
    """Each input, and whether it is negated."""
    senses = set()
    seen = set()
    waiting = [rule]
    while waiting:
        if (literal := waiting.pop()) > 1 and literal not in seen:
            seen.add(literal)
            a, b = circuit.gates[literal >> 1]
            if a == VARIABLE:
                senses.add((b, bool(literal & 1)))
            else:
                waiting += [a ^ literal & 1, b ^ literal & 1]
    inputs = sorted({source for source, _ in senses})
    # A rule that was read from a truth table names its inputs both ways, whatever they do.
    return (
        _tabulated(circuit, rule, inputs)
        if len(inputs) < len(senses) and len(inputs) <= MOST_INPUTS_TABULATED
        else senses
    )


def _tabulated(circuit: Circuit, rule: int, inputs: list[int]) -> set[tuple[int, bool]]:
    values = np.indices([2] * len(inputs)).astype(bool)
    [table] = circuit.evaluate([rule], lambda node: values[inputs.index(node)], np.zeros_like(values[0]))
    steps = (np.diff(table.astype(int), axis=axis) for axis in range(len(inputs)))
    return {(node, bool(step < 0)) for node, own in zip(inputs, steps, strict=True) for step in np.unique(own) if step}
