"""Comparing networks by what their rules compute."""

import zlib

import numpy as np

WORDS = 64


def rule_values(model, rename=str):
    """By node: each rule's probability and its values on 4,096 states, in which a node's bits follow from its name."""
    names = [rename(node) for node in model.nodes]
    bits = [np.random.default_rng(zlib.crc32(name.encode())).integers(2**64, size=WORDS, dtype="u8") for name in names]
    literals = [literal for own in model._predictors for _, literal in own]
    values = iter(model._circuit.evaluate(literals, bits.__getitem__, np.zeros(WORDS, "u8")))
    return {
        name: [(round(probability, 12), next(values).tobytes()) for probability, _ in own]
        for name, own in zip(names, model._predictors, strict=True)
    }


def step(model, state):
    """The next state under each node's first rule."""
    literals = [own[0].literal if own else None for own in model._predictors]
    return tuple(
        value
        if literal is None
        else int(model._circuit.evaluate([literal], lambda n: np.bool_(state[n]), np.False_)[0])
        for value, literal in zip(state, literals, strict=True)
    )
