"""Reads ASSA-PBN's two formats: one with names and expressions, and one of truth tables over numbered nodes."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpubio.pbn.data.circuit import Circuit
from gpubio.pbn.data.network import Network, Predictor
from gpubio.pbn.reading.builder import NetworkBuilder, checked_predictors, declared_input, normalised, parse_probability
from gpubio.runtime.errors import InputError, counted, quoted

_UPDATES = {"synchronous": "sync", "asynchronous": "async", "rog": "async"}
_ENDS = {"nodenames": "endNodeNames", "node": "endNode", "npnode": "endNpNode"}
_KEYWORDS = {*_ENDS, *(end.lower() for end in _ENDS.values())} - {"node"}
# Weights need not sum to 1, but their sum must stay finite.
_GREATEST_WEIGHT = 1e100
MOST_PARENTS = 30  # a truth table doubles in length with each


@dataclass
class _Block:
    kind: str
    node: str
    line: int
    rows: list[tuple[int, str]] = field(default_factory=list)


def read_assa_named(lines: list[str], name: str) -> Network:
    builder = NetworkBuilder(name)
    settings, blocks = _sections(lines, builder)
    for line, node in _names(blocks, "nodenames"):
        if node in builder.numbers:
            raise InputError(f"{builder.where(line)}: {quoted(node)} is listed twice. Remove one.")
        builder.define(node)
    if "n" in settings:
        line, size = settings["n"]
        if size.lstrip("0") != str(len(builder.numbers)):
            listing = counted(len(builder.numbers), "name")
            raise InputError(f"{builder.where(line)}: n is {quoted(size)}, but nodeNames lists {listing}.")
    rule_blocks = [block for block in blocks if block.kind == "node"]
    non_perturbed = _names(blocks, "npnode")
    for line, node in [*((block.line, block.node) for block in rule_blocks), *non_perturbed]:
        if node not in builder.numbers:
            raise InputError(f"{builder.where(line)}: {quoted(node)} is not listed under nodeNames. Add it there.")
    inputs = set(map(declared_input, lines))
    first_lines: dict[str, int] = {}
    for block in rule_blocks:
        if (first := first_lines.setdefault(block.node, block.line)) != block.line:
            raise InputError(f"{builder.where(block.line)}: {quoted(block.node)} already has rules on line {first}.")
        predictors = normalised([_predictor(text, line, builder) for line, text in block.rows])
        itself = builder.circuit.variable(builder.numbers[block.node])
        if block.node not in inputs or predictors != (Predictor(1.0, itself),):
            builder.predictors[block.node] = predictors
    builder.read_initial_levels(lines)
    noise = settings.get("perturbation")
    return builder.build(
        perturbation=parse_probability(noise[1], builder.where(noise[0])) if noise else None,
        update=_update(*settings["type"], builder) if "type" in settings else None,
        non_perturbed=[builder.numbers[node] for _, node in non_perturbed],
    )


def _sections(lines: list[str], builder: NetworkBuilder) -> tuple[dict[str, tuple[int, str]], list[_Block]]:
    """Split the file into its settings, each with the number of its line, and its blocks."""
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
            block = _Block(word, " ".join(words[1:]), number)
            blocks.append(block)
        elif equals and (key := key.strip().lower()) in ("type", "n", "perturbation"):
            if key in settings:
                raise InputError(f"{builder.where(number)}: {key} is already set on line {settings[key][0]}.")
            settings[key] = (number, value.strip())
        else:
            raise InputError(
                f"{builder.where(number)}, column {text.index(words[0]) + 1}, at {quoted(words[0])}: "
                "expected type=, n=, perturbation=, nodeNames, node or npNode."
            )
    if block is not None:
        raise InputError(f"{builder.where(block.line)}: this block lacks its {_ENDS[block.kind]}.")
    return settings, blocks


def _names(blocks: list[_Block], kind: str) -> list[tuple[int, str]]:
    return [(line, name) for block in blocks if block.kind == kind for line, row in block.rows for name in row.split()]


def _predictor(text: str, line: int, builder: NetworkBuilder) -> Predictor:
    weight, colon, rule = text.partition(":")
    if not colon or not (value := parse_probability(weight, builder.where(line), _GREATEST_WEIGHT)):
        raise InputError(
            f"{builder.where(line)}: expected a probability above 0, ':' and a rule, as in '0.3 : a & !b'."
        )
    return Predictor(value, builder.parse(rule, line, len(weight) + 1))


def _update(line: int, kind: str, builder: NetworkBuilder) -> str:
    if kind.lower() not in _UPDATES:
        raise InputError(f"{builder.where(line)}: the type {quoted(kind)} is not supported. Use synchronous or rog.")
    return _UPDATES[kind.lower()]


def table_literal(circuit: Circuit, parents: Sequence[int], bits: Sequence[int]) -> int:
    """Add a truth table to the circuit as a tree of multiplexers. The first parent is a row's lowest bit."""
    level = list(bits)
    for parent in parents:
        variable = circuit.variable(parent)
        level = [circuit.choose(variable, high, low) for low, high in zip(level[::2], level[1::2], strict=True)]
    return level[0]


class _Rows:
    """Hands out the lines of a table file in turn. ``what`` names the next line in an error message."""

    def __init__(self, lines: list[str], builder: NetworkBuilder) -> None:
        rows = ((number, line.split("//")[0].split("#")[0].split()) for number, line in enumerate(lines, 1))
        self.left = [(number, words) for number, words in rows if words][::-1]
        self._builder = builder
        self.where = builder.name

    def words(self, what: str, count: int | None) -> list[str]:
        if count == 0:
            return []
        if not self.left:
            raise InputError(f"{self.where}: the ASSA-PBN table ends here, without {what}.")
        line, words = self.left.pop()
        self.where = self._builder.where(line)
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
        return [parse_probability(word, self.where) for word in self.words(what, count)]


def read_assa_table(lines: list[str], name: str) -> Network:
    builder = NetworkBuilder(name)
    rows = _Rows(lines, builder)
    [size] = rows.whole_numbers("the number of nodes", 1, 1)
    counts = rows.whole_numbers("the list of predictor counts", size, 1)
    degrees = rows.whole_numbers("the list of parent counts", sum(counts), 0, MOST_PARENTS)
    tables = [rows.whole_numbers("a truth table", 2**degree, 0, 1) for degree in degrees]
    parents = [rows.whole_numbers("a list of parents", degree, 0, size - 1) for degree in degrees]
    literals = (table_literal(builder.circuit, own, table) for own, table in zip(parents, tables, strict=True))
    for number, count in enumerate(counts):
        node = f"x{number}"
        builder.define(node)
        weights = rows.probabilities(f"the probabilities of {node}", count)
        predictors = list(map(Predictor, weights, itertools.islice(literals, count)))
        builder.predictors[node] = checked_predictors(predictors, node, rows.where)
    [perturbation] = rows.probabilities("the perturbation rate", 1)
    non_perturbed: set[int] = set()
    while rows.left:
        non_perturbed.update(rows.whole_numbers("the list of non-perturbed nodes", None, 0, size - 1))
    return builder.build(perturbation=perturbation, non_perturbed=non_perturbed)
