"""ASSA-PBN's format with names and expressions."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpubio.pbn.data.circuit import Circuit
from gpubio.pbn.data.network import Model, Predictor
from gpubio.pbn.reading.builder import Draft, declared_input, normalised, probability, summing_to_one
from gpubio.runtime.errors import InputError, counted, quoted

_UPDATES = {"synchronous": "sync", "asynchronous": "async", "rog": "async"}
_ENDS = {"nodenames": "endNodeNames", "node": "endNode", "npnode": "endNpNode"}
_KEYWORDS = {*_ENDS, *(end.lower() for end in _ENDS.values())} - {"node"}
# Weights need not sum to 1, but their sum must stay finite.
_GREATEST_WEIGHT = 1e100


@dataclass
class _Block:
    kind: str
    node: str
    line: int
    rows: list[tuple[int, str]] = field(default_factory=list)


def read_assa_named(lines: list[str], name: str) -> Model:
    draft = Draft(name)
    settings, blocks = _sections(lines, draft)
    for line, node in _names(blocks, "nodenames"):
        if node in draft.numbers:
            raise InputError(f"{draft.where(line)}: {quoted(node)} is listed twice. Remove one.")
        draft.define(node)
    if "n" in settings and (size := settings["n"])[1].lstrip("0") != str(len(draft.numbers)):
        listing = counted(len(draft.numbers), "name")
        raise InputError(f"{draft.where(size[0])}: n is {quoted(size[1])}, but nodeNames lists {listing}.")
    ruled = [block for block in blocks if block.kind == "node"]
    quiet = _names(blocks, "npnode")
    for line, node in [*((block.line, block.node) for block in ruled), *quiet]:
        if node not in draft.numbers:
            raise InputError(f"{draft.where(line)}: {quoted(node)} is not listed under nodeNames. Add it there.")
    inputs = set(map(declared_input, lines))
    first_lines: dict[str, int] = {}
    for block in ruled:
        if (first := first_lines.setdefault(block.node, block.line)) != block.line:
            raise InputError(f"{draft.where(block.line)}: {quoted(block.node)} already has rules on line {first}.")
        predictors = normalised([_predictor(text, line, draft) for line, text in block.rows])
        itself = draft.circuit.variable(draft.numbers[block.node])
        if block.node not in inputs or predictors != (Predictor(1.0, itself),):
            draft.predictors[block.node] = predictors
    draft.read_starts(lines)
    noise = settings.get("perturbation")
    return draft.model(
        _perturbation=probability(noise[1], draft.where(noise[0])) if noise else None,
        _update=_update(*settings["type"], draft) if "type" in settings else None,
        _non_perturbed=tuple(sorted({draft.numbers[node] for _, node in quiet})),
    )


def _sections(lines: list[str], draft: Draft) -> tuple[dict[str, tuple[int, str]], list[_Block]]:
    """The settings, each with its line, and the blocks."""
    settings: dict[str, tuple[int, str]] = {}
    blocks = []
    block = None
    for number, line in enumerate(lines, 1):
        text = line.split("//")[0].split("#")[0].rstrip()
        if not (words := text.split()):
            continue
        word = words[0].lower()
        key, equals, value = text.partition("=")
        opens_node = word == "node" and len(words) > 1
        if block is not None:
            if word == _ENDS[block.kind].lower():
                block = None
            elif opens_node or word in _KEYWORDS:
                break
            else:
                block.rows.append((number, text))
        elif opens_node or word in ("nodenames", "npnode"):
            blocks.append(block := _Block(word, " ".join(words[1:]), number))
        elif equals and (key := key.strip().lower()) in ("type", "n", "perturbation"):
            if key in settings:
                raise InputError(f"{draft.where(number)}: {key} is already set on line {settings[key][0]}.")
            settings[key] = (number, value.strip())
        else:
            raise InputError(
                f"{draft.where(number)}, column {text.index(words[0]) + 1}, at {quoted(words[0])}: "
                "expected type=, n=, perturbation=, nodeNames, node or npNode."
            )
    if block is not None:
        raise InputError(f"{draft.where(block.line)}: this block lacks its {_ENDS[block.kind]}.")
    return settings, blocks


def _names(blocks: list[_Block], kind: str) -> list[tuple[int, str]]:
    return [(line, name) for block in blocks if block.kind == kind for line, row in block.rows for name in row.split()]


def _predictor(text: str, line: int, draft: Draft) -> Predictor:
    weight, colon, rule = text.partition(":")
    if not colon or not (value := probability(weight, draft.where(line), _GREATEST_WEIGHT)):
        raise InputError(f"{draft.where(line)}: expected a probability above 0, ':' and a rule, as in '0.3 : a & !b'.")
    return Predictor(value, draft.parse(rule, line, len(weight) + 1))


def _update(line: int, kind: str, draft: Draft) -> str:
    if kind.lower() not in _UPDATES:
        raise InputError(f"{draft.where(line)}: the type {quoted(kind)} is not supported. Use synchronous or rog.")
    return _UPDATES[kind.lower()]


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
