"""What the readers share: a network under construction, and the checks on its probabilities."""

import math
import re
from collections.abc import Sequence
from typing import Any

from gpubio.pbn.data.circuit import FALSE, TRUE, Circuit
from gpubio.pbn.data.network import Model, Predictor
from gpubio.pbn.reading import expressions
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.notes import warning

INPUT_MARK = "gpubio input:"
FIXED_MARK = "gpubio fixed:"
START_MARK = "gpubio start:"
"""Neither text format can declare an input or a start, so comments do, which other programs skip. A fixed input also
has a constant rule, which they obey."""
SUM_TOLERANCE = 1e-3
MOST_GATES = 2_000_000

_INPUT_COMMENT = re.compile(rf"\s*(?:#|//)\s*{INPUT_MARK}\s*({expressions.PLAIN_NAME})\s*")
_FIXED_COMMENT = re.compile(rf"\s*(?:#|//)\s*{FIXED_MARK}\s*({expressions.PLAIN_NAME})\s*")
_START_COMMENT = re.compile(rf"\s*(?:#|//)\s*{START_MARK}([^=]*)=?(.*)")


class _LimitedCircuit(Circuit):
    """A short rule can stand for very many gates. Copies are not limited."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def _gate(self, a: int, b: int) -> int:
        if len(self.gates) > MOST_GATES:
            raise InputError(f"{self._name} is too large: its rules take over {MOST_GATES:,} gates. Reduce the model.")
        return super()._gate(a, b)


class Draft:
    """Define every node that the file declares before parsing any rule, so that undeclared names come last."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.circuit: Circuit = _LimitedCircuit(name)
        self.numbers: dict[str, int] = {}
        self.predictors: dict[str, tuple[Predictor, ...]] = {}
        self._initial_levels: dict[str, int] = {}
        self._undefined: list[str] = []

    def where(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def define(self, node: str) -> int:
        return self.numbers.setdefault(node, len(self.numbers))

    def parse(self, text: str, line: int, offset: int) -> int:
        """A rule that starts after ``offset`` characters of its line."""

        def number_of(node: str) -> int:
            if node not in self.numbers:
                # Otherwise a whole rule that a spreadsheet put in quotes would pass as an input.
                if re.search(r"[&|!]|\s(?i:and|or)\s|^(?i:not)\s|\w\(.*,|^[01]$", node):
                    raise InputError(f"{self.where(line)}: {quoted(node)} is no node. Remove the quotes around a rule.")
                self._undefined.append(node)
            return self.define(node)

        return expressions.parse(text, self.circuit, number_of, self.where(line), offset)

    def start(self, node: str, level: int, *, is_constant: bool = False) -> None:
        """Call it once the node's rule is known, since a constant loses that."""
        self._initial_levels[node] = level
        if is_constant:
            self.predictors.pop(node, None)

    def read_starts(self, lines: Sequence[str]) -> None:
        """From comments, once all rules are known."""
        for number, line in enumerate(lines, 1):
            if match := _FIXED_COMMENT.fullmatch(line):
                self._fix_if_constant(match[1])
            elif match := _START_COMMENT.fullmatch(line):
                node = match[1].strip()
                level = match[2].strip()
                if node not in self.numbers or level not in ("0", "1"):
                    raise InputError(
                        f"{self.where(number)}: cannot start {quoted(node)} at {quoted(level)}. "
                        f"Name a node and 0 or 1, as in '{START_MARK} a=1', or remove the line."
                    )
                self.start(node, int(level))

    def _fix_if_constant(self, node: str) -> None:
        """A fixed input that was since given a real rule is an ordinary node."""
        literals = {literal for _, literal in self.predictors.get(node, ())}
        if literals in ({FALSE}, {TRUE}):
            self.start(node, int(TRUE in literals), is_constant=True)

    def model(self, **settings: Any) -> Model:
        if not self.numbers:
            raise InputError(f"{self.name} has no rules. Give one a line, as in 'a, b & !c'.")
        notes = []
        if self._undefined:
            notes.append(f"These have no rule, so they are inputs: {listed(self._undefined, 12)}.")
        defined = {node.casefold(): node for node in self.predictors}
        for node in self._undefined:
            if twin := defined.get(node.casefold()):
                notes.append(warning(f"{quoted(node)} and {quoted(twin)} are two nodes, as letter case matters."))
        predictors = tuple(self.predictors.get(node, ()) for node in self.numbers)
        settings["_initial_levels"] = tuple(sorted((self.numbers[n], v) for n, v in self._initial_levels.items()))
        return Model(self.name, tuple(self.numbers), self.circuit, predictors, tuple(notes), **settings)


def declared_input(line: str) -> str | None:
    return match[1] if (match := _INPUT_COMMENT.fullmatch(line)) else None


def probability(text: str, where: str, most: float = 1.0) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= most:
        raise InputError(f"{where}: {quoted(text.strip())} is not a probability. Give a number such as 0.25.")
    return value


def normalised(predictors: Sequence[Predictor]) -> tuple[Predictor, ...]:
    total = math.fsum(weight for weight, _ in predictors)
    return tuple(Predictor(weight / total, literal) for weight, literal in predictors if weight / total)


def summing_to_one(predictors: Sequence[Predictor], node: str, where: str) -> tuple[Predictor, ...]:
    total = math.fsum(weight for weight, _ in predictors)
    if round(abs(total - 1), 12) > SUM_TOLERANCE:
        raise InputError(f"{where}: the probabilities of {quoted(node)} sum to {total:g}. Make them sum to 1.")
    return normalised(predictors)
