"""Plain, slow statements of what a network does, on all 2^n states. The first node is a state's highest bit."""

import itertools

import numpy as np

from gpubio.pbn.data.circuit import VARIABLE


def all_states(nodes):
    return np.array(list(itertools.product([False, True], repeat=nodes)))


def holds(circuit, literal, state):
    a, b = circuit.gates[literal >> 1]
    if literal < 2:
        value = False
    elif a == VARIABLE:
        value = bool(state[b])
    else:
        value = holds(circuit, a, state) and holds(circuit, b, state)
    return value != bool(literal & 1)


def chance_of_one(dynamics, node, state):
    if node in dynamics.clamps:
        return float(dynamics.clamps[node])
    if not (predictors := dynamics.network._predictors[node]):
        return float(state[node])
    true = sum(p.probability for p in predictors if holds(dynamics.network._circuit, p.literal, state))
    return true / sum(p.probability for p in predictors)


def product_distribution(chances):
    return np.where(all_states(len(chances)), chances, 1 - np.asarray(chances)).prod(axis=1)


def transition_matrix(dynamics):
    """From row to column. States that contradict a clamp are included, but no start leads to them."""
    n = len(dynamics.network.nodes)
    states = all_states(n)
    flip = np.array(
        [0 if i in dynamics.clamps or i in dynamics.non_perturbed else dynamics.perturbation for i in range(n)]
    )
    noise = np.array([product_distribution(np.where(state, 1 - flip, flip)) for state in states])
    rules = np.zeros(noise.shape)
    for row, state in zip(rules, states, strict=True):
        chances = np.array([chance_of_one(dynamics, node, state) for node in range(n)])
        if dynamics.noise == "rule":
            chances = chances * (1 - flip) + (1 - chances) * flip
        if dynamics.update == "sync":
            row += product_distribution(chances)
        else:
            for node in range(n):
                row += product_distribution(np.where(np.arange(n) == node, chances, state)) / n
    if dynamics.noise == "exclusive":
        return np.prod(1 - flip) * rules + noise * (1 - np.eye(len(states)))
    return rules @ noise if dynamics.noise == "after" else rules


def limit_matrix(matrix):
    """The long-run time average from each state. Staying put half of the time removes periods and nothing else."""
    power = (matrix + np.eye(len(matrix))) / 2
    for _ in range(60):
        power = power @ power
        power /= power.sum(axis=1, keepdims=True)
    return power


def long_run_distribution(dynamics):
    return product_distribution(dynamics.start) @ limit_matrix(transition_matrix(dynamics))
