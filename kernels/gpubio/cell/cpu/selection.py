"""Choosing among the proposals, so that no particle reacts twice in a step."""

import numpy as np

from gpubio.cell.cpu.memory import FREE, LOST, NONE, OPEN, TAKEN, WON
from gpubio.runtime.compute.jit import inlined, kernel


@inlined
def propose(proposals: np.ndarray, count: int, priority: int, first: int, second: int, channel: int) -> int:
    """Add a proposal and return the new count. One that does not fit is still counted, so that room can be made."""
    if count < len(proposals):
        proposal = proposals[count]
        proposal.priority = priority
        proposal.first = first
        proposal.second = second
        proposal.channel = channel
        proposal.state = OPEN
    return count + 1


@kernel
def select(proposals: np.ndarray, claims: np.ndarray) -> int:
    """Select by mutual choice, and return the number of rounds that this took.

    Each particle claims its open proposal of lowest priority, and a proposal that both its ends claim wins. All claims
    are ``FREE`` before and after.
    """
    rounds = 0
    while _claim(proposals, claims):
        rounds += 1
        for number, proposal in enumerate(proposals):
            if proposal.state == OPEN:
                wins = True
                for end in (proposal.first, proposal.second):
                    wins &= end == NONE or claims[end] == number
                for end in (proposal.first, proposal.second):
                    if end != NONE and claims[end] == number:
                        claims[end] = TAKEN if wins else FREE
                proposal.state = WON if wins else OPEN
    for proposal in proposals:
        for end in (proposal.first, proposal.second):
            if end != NONE:
                claims[end] = FREE
    return rounds


@inlined
def _claim(proposals: np.ndarray, claims: np.ndarray) -> bool:
    any_open = False
    for number, proposal in enumerate(proposals):
        for end in (proposal.first, proposal.second):
            if proposal.state == OPEN and end != NONE and claims[end] == TAKEN:
                proposal.state = LOST
        if proposal.state == OPEN:
            any_open = True
            for end in (proposal.first, proposal.second):
                if end != NONE and (claims[end] == FREE or proposal.priority < proposals[claims[end]].priority):
                    claims[end] = number
    return any_open
