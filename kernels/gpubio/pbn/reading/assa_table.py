"""ASSA-PBN's format of truth tables, whose nodes have only numbers."""

import itertools
from collections.abc import Sequence

from gpubio.pbn.circuit import Circuit
from gpubio.pbn.model import Model, Predictor
from gpubio.pbn.reading.draft import Draft, probability, summing_to_one
from gpubio.runtime.errors import InputError, counted, quoted

MOST_PARENTS = 30


def table_literal(circuit: Circuit, parents: Sequence[int], bits: Sequence[int]) -> int:
    """A truth table as a tree of multiplexers. The first parent is the lowest bit of the row's number."""
    level = list(bits)
    for parent in parents:
        variable = circuit.variable(parent)
        level = [circuit.choose(variable, high, low) for low, high in zip(level[::2], level[1::2], strict=True)]
    return level[0]


class _Rows:
    def __init__(self, lines: list[str], draft: Draft) -> None:
        rows = ((number, line.split("//")[0].split("#")[0].split()) for number, line in enumerate(lines, 1))
        self.left = [(number, words) for number, words in rows if words][::-1]
        self._draft = draft
        self.where = draft.name

    def words(self, what: str, count: int | None) -> list[str]:
        if count == 0:
            return []
        if not self.left:
            raise InputError(f"{self.where}: the ASSA-PBN table ends here, without {what}.")
        line, words = self.left.pop()
        self.where = self._draft.where(line)
        if count is not None and len(words) != count:
            expected = counted(count, "number")
            raise InputError(f"{self.where}: an ASSA-PBN table has {what} here, {expected}, not {len(words):,}.")
        return words

    def whole_numbers(self, what: str, count: int | None, low: int, high: int = 10**9) -> list[int]:
        words = self.words(what, count)
        for word in words:
            if not (word.isdecimal() and len(word) < 12 and low <= int(word) <= high):
                raise InputError(f"{self.where}, at {quoted(word)}: {what} takes whole numbers from {low} to {high:,}.")
        return [int(word) for word in words]

    def probabilities(self, what: str, count: int) -> list[float]:
        return [probability(word, self.where) for word in self.words(what, count)]


def read_assa_table(lines: list[str], name: str) -> Model:
    draft = Draft(name)
    rows = _Rows(lines, draft)
    [size] = rows.whole_numbers("the number of nodes", 1, 1)
    counts = rows.whole_numbers("the list of predictor counts", size, 1)
    degrees = rows.whole_numbers("the list of parent counts", sum(counts), 0, MOST_PARENTS)
    tables = [rows.whole_numbers("a truth table", 2**degree, 0, 1) for degree in degrees]
    parents = [rows.whole_numbers("a list of parents", degree, 0, size - 1) for degree in degrees]
    literals = (table_literal(draft.circuit, own, table) for own, table in zip(parents, tables, strict=True))
    for number, count in enumerate(counts):
        draft.define(node := f"x{number}")
        weights = rows.probabilities(f"the probabilities of {node}", count)
        predictors = list(map(Predictor, weights, itertools.islice(literals, count)))
        draft.predictors[node] = summing_to_one(predictors, node, rows.where)
    [perturbation] = rows.probabilities("the perturbation rate", 1)
    quiet: set[int] = set()
    while rows.left:
        quiet.update(rows.whole_numbers("the list of non-perturbed nodes", None, 0, size - 1))
    return draft.model(_perturbation=perturbation, _non_perturbed=tuple(sorted(quiet)))
